//! Imports point one way.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

/// A module may use those in the rows above it, and no others.
const LAYERS: &[&[&str]] = &[
    &["arch", "model", "signals", "usage", "workers"],
    &["agenda", "books", "config", "host"],
    &["delivery", "kubernetes"],
    &["kernel"],
    &["names"],
    &["processes", "runtimes"],
    &["context"],
    &["discovery", "stacks"],
    &["labels"],
    &["memory", "stalls"],
    &["window"],
    &["pipeline"],
    &["control", "session"],
    &["agent"],
    &["cli", "fuzz"],
];

fn sources(path: &Path) -> Vec<PathBuf> {
    let Ok(entries) = fs::read_dir(path) else { return vec![path.to_owned()] };
    let all = entries.flat_map(|entry| sources(&entry.unwrap().path()));
    // Tests and fuzz targets put their own pipelines together.
    let is_product =
        |path: &PathBuf| !["tests", "fuzz"].iter().any(|it| path.file_stem().unwrap() == *it);
    all.filter(|path| path.extension().is_some_and(|it| it == "rs") && is_product(path)).collect()
}

fn used_modules(file: &Path) -> BTreeSet<String> {
    let text = fs::read_to_string(file).unwrap();
    let product = text.split("#[cfg(test)]\nmod tests {").next().unwrap();
    let code = product.lines().filter(|line| !line.trim_start().starts_with("//"));
    let paths = code.flat_map(|line| line.split("crate::").skip(1));
    paths
        .map(|path| path.chars().take_while(|it| it.is_alphanumeric() || *it == '_').collect())
        .collect()
}

#[test]
fn a_module_uses_only_those_of_earlier_layers() {
    let layer_of = |module: &str| LAYERS.iter().position(|layer| layer.contains(&module));
    let (mut wrong, mut uses) = (Vec::new(), 0);
    for entry in fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("src")).unwrap() {
        let path = entry.unwrap().path();
        let module = path.file_stem().unwrap().to_str().unwrap();
        if module == "lib" || module == "main" {
            continue;
        }
        let own = layer_of(module).unwrap_or_else(|| panic!("give `{module}` its layer"));
        for file in sources(&path) {
            for used in used_modules(&file).into_iter().filter(|used| used != module) {
                uses += 1;
                if layer_of(&used).is_none_or(|layer| layer >= own) {
                    wrong.push(format!("{} uses `{used}`", file.display()));
                }
            }
        }
    }
    assert!(uses > 100 && wrong.is_empty(), "{wrong:#?}");
}
