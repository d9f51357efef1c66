//! TypeScript shows its own files and lines.

use std::fs;
use std::process::Command;

use profiler_tests::jits::{self, NODES};
use profiler_tests::process::stdout_of;
use profiler_tests::recording::{rows, share};
use profiler_tests::{phaseprof, web};

use crate::{calls, record};

const CART: &str = "interface Item {
  price: number;
}

function total(items: Item[]): number {
  let sum = 0;
  for (let turn = 0; turn < 4e8; turn++) sum += items[turn & 1].price;
  return sum;
}

[1].map((price: number) => total([{ price }, { price }]));
";

#[test]
fn a_map_is_applied_however_it_was_built_and_saved() {
    web::install_packages();
    let node = jits::node(NODES[2]);
    for build in [
        "typescript/lib/tsc.js --noCheck --outDir dist --sourceMap",
        "typescript/lib/tsc.js --noCheck --outDir dist --inlineSourceMap --emitBOM --newLine crlf",
    ] {
        let folder = tempfile::tempdir().unwrap();
        let path = |name: &str| folder.path().join(name);
        fs::create_dir(path("src")).unwrap();
        fs::write(path("src/cart.ts"), CART).unwrap();
        let (tool, flags) = build.split_once(' ').unwrap();
        let mut compile = Command::new(&node);
        compile.current_dir(folder.path()).arg(web::folder().join("node_modules").join(tool));
        stdout_of(compile.args(flags.split(' ')).arg("src/cart.ts"));
        let recorded = record("", Command::new(&node).arg(path("dist/cart.js")));

        let wanted = [("total", 7), ("(anonymous cart.ts:11:9)", 11)]
            .map(|(name, line)| (name.into(), "cart.ts".into(), line));
        let is_mapped = |row: &profiler_tests::recording::Row| calls(row).starts_with(&wanted);
        assert!(share(&recorded.rows, is_mapped) > 0.3, "{build}");
        assert!(recorded.read("report --source total").contains("sum += items[turn & 1].price;"));
        let Ok(map) = fs::read_to_string(path("dist/cart.js.map")) else { continue };

        let warnings = || {
            String::from_utf8(
                phaseprof().arg("report").arg(recorded.path()).output().unwrap().stderr,
            )
            .unwrap()
        };
        let is_used = || share(&rows(&recorded.path(), &[]), is_mapped) > 0.3;
        fs::write(path("dist/cart.js.map"), format!("\u{feff}{map}\r\n")).unwrap();
        assert!(is_used() && warnings().is_empty());
        fs::write(path("dist/cart.js.map"), &map[..map.len() / 2]).unwrap();
        assert!(
            !is_used() && warnings().contains("its source map cannot be read"),
            "{}",
            warnings()
        );
        fs::write(path("dist/cart.js.map"), map).unwrap();
        fs::write(path("dist/cart.js"), "// Another build").unwrap();
        assert!(!is_used() && warnings().contains("changed after the recording"), "{}", warnings());
    }
}
