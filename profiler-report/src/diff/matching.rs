//! The names by which functions are matched. They leave out what a rebuild changes.

use std::borrow::Cow;

/// What compilers append to a copy or a part of a function, after a dot.
const CLONE_WORDS: &[&str] =
    &["cold", "constprop", "isra", "llvm", "localalias", "lto_priv", "part", "__uniq"];
/// V8 names a function anew in each tier.
const V8_PREFIXES: &[&str] = &["JS:", "LazyCompile:", "Function:"];

pub fn stable_function(name: &str) -> Cow<'_, str> {
    for prefix in V8_PREFIXES {
        if let Some(rest) = name.strip_prefix(prefix) {
            let function = rest.trim_start_matches(['~', '^', '+', '*']);
            return format!("JS:{}", without_position(function)).into();
        }
    }
    without_rust_hash(without_clone_suffix(name)).into()
}

/// Stands for all the code of a file that has no names, since offsets do not survive a rebuild.
pub fn stable_module(path: &str) -> String {
    let file = crate::stacks::file_name(path);
    let file = file.find(".so.").map_or(file, |at| &file[..at + ".so".len()]);
    match file.trim_matches(['[', ']']) {
        "" => "[unknown]".into(),
        file => format!("[{file}]"),
    }
}

fn without_clone_suffix(name: &str) -> &str {
    let name = name.split(" [clone .").next().unwrap_or(name);
    let (mut rest, mut stable) = (name, name);
    // Go has dots in its names too, so a word counts only with its number, except a last `.cold`.
    let mut is_numbered = false;
    while let Some((head, tail)) = rest.rsplit_once('.').filter(|(head, _)| !head.is_empty()) {
        if CLONE_WORDS.contains(&tail) && (is_numbered || matches!(tail, "cold" | "localalias")) {
            (stable, is_numbered) = (head, false);
        } else if is_number(tail) && !is_numbered {
            is_numbered = true;
        } else {
            break;
        }
        rest = head;
    }
    stable
}

fn without_rust_hash(name: &str) -> &str {
    let is_hash = |text: &str| text.len() == 16 && text.bytes().all(|it| it.is_ascii_hexdigit());
    name.rsplit_once("::h").filter(|(_, hash)| is_hash(hash)).map_or(name, |(path, _)| path)
}

/// Drops `:line:column`, which an edit above the function moves.
fn without_position(mut name: &str) -> &str {
    while let Some((head, _)) = name.rsplit_once(':').filter(|(_, tail)| is_number(tail)) {
        name = head;
    }
    name
}

fn is_number(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rebuild_does_not_change_a_name() {
        for (name, stable) in [
            ("ServerLoop.isra.0", "ServerLoop"),
            ("parse.constprop.3.part.0.cold", "parse"),
            ("parse.llvm.123456789", "parse"),
            ("Tree::walk(int) [clone .isra.0] [clone .cold]", "Tree::walk(int)"),
            ("app::run::h0123456789abcdef.llvm.7", "app::run"),
            ("JS:*render /srv/app.js:10:3", "JS:render /srv/app.js"),
            ("JS:~render /srv/app.js:12:3", "JS:render /srv/app.js"),
        ] {
            assert_eq!(stable_function(name), stable);
        }
        assert_eq!(stable_module("/usr/lib/libz.so.1.3"), "[libz.so]");
        assert_eq!(stable_module("[vdso]"), "[vdso]");
    }

    #[test]
    fn different_functions_stay_apart() {
        for name in ["main.part", "main.run.func1.2", "app::handle", ".cold", "Vec<u8>::push", ""] {
            assert_eq!(stable_function(name), name);
        }
    }
}
