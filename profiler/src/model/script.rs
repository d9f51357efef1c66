//! What an interpreter was told to run: a script, a module or a main class.
//!
//! That name leaves the host, and no other argument may. So where in doubt, there is none.

use super::text_of;

/// An interpreter's options. Letters may be run together, as in `-uc`.
#[derive(Clone, Copy)]
struct Syntax {
    programs: &'static [&'static str],
    /// The code is in an argument, or comes from the standard input.
    inline: &'static str,
    /// The value is the name.
    naming: &'static str,
    /// The value is the rest of the word, or else the next word.
    valued: &'static str,
    /// The value is the rest of the word.
    attached: &'static str,
    /// Long options that surely take no next word. After any other with no `=`, a script is known
    /// only by its extension.
    switches: &'static [&'static str],
}

const PLAIN: Syntax =
    Syntax { programs: &[], inline: "", naming: "", valued: "", attached: "", switches: &[] };
const SHELLS: &[&str] = &["sh", "bash", "dash", "ash", "ksh", "zsh"];
#[rustfmt::skip]
const SYNTAXES: [Syntax; 6] = [
    Syntax { programs: &["python", "pypy"], inline: "c", naming: "m", valued: "WX", ..PLAIN },
    Syntax { programs: &["ruby"], inline: "e", valued: "CEIr", attached: "FiKWx", switches: &["--jit", "--yjit"], ..PLAIN },
    Syntax { programs: &["perl"], inline: "eE", valued: "I", attached: "CdDFimMVx", ..PLAIN },
    Syntax { programs: &["php"], inline: "aBERrS", naming: "f", valued: "cdtz", ..PLAIN },
    Syntax { programs: &["node", "nodejs"], inline: "ep", valued: "Cr", switches: &["--enable-source-maps", "--inspect"], ..PLAIN },
    Syntax { programs: SHELLS, inline: "cs", valued: "oO", switches: &["--login", "--noprofile", "--norc", "--posix"], ..PLAIN },
];
const LONG_INLINE: [&str; 3] = ["--eval", "--print", "--run"];
/// Their values look like scripts.
const PRELOADS: [&str; 4] = ["--require", "--import", "--loader", "--experimental-loader"];
const EXTENSIONS: [&str; 9] = ["py", "rb", "pl", "php", "js", "mjs", "cjs", "ts", "sh"];
#[rustfmt::skip]
const JAVA_VALUED: [&str; 16] = [
    "-cp", "-classpath", "--class-path", "-p", "--module-path", "--upgrade-module-path",
    "--add-modules", "--add-opens", "--add-exports", "--add-reads", "--limit-modules",
    "--patch-module", "--enable-native-access", "--source", "-d", "--describe-module",
];

pub fn file_name(path: &str) -> &str {
    path.trim_end_matches('/').rsplit('/').next().unwrap_or_default()
}

/// `python` for `/usr/bin/python3.11`, and nothing for `php-fpm`.
fn family(program: &str) -> Option<&str> {
    let name = file_name(program);
    let (family, version) =
        name.split_at(name.find(|it: char| !it.is_ascii_alphabetic()).unwrap_or(name.len()));
    version.chars().next().is_none_or(|first| first.is_ascii_digit()).then_some(family)
}

fn syntax_of(family: &str) -> Option<&'static Syntax> {
    SYNTAXES.iter().find(|syntax| syntax.programs.contains(&family))
}

pub fn is_interpreter(program: &str) -> bool {
    family(program).is_some_and(|family| family == "java" || syntax_of(family).is_some())
}

/// Takes arguments that each end in NUL. One that was cut short is not looked at.
pub fn script_of(arguments: &[u8]) -> Option<String> {
    let words = arguments.split_inclusive(|byte| *byte == 0);
    let mut words = words.filter_map(|word| word.strip_suffix(b"\0")).map(text_of);
    let found = match family(&words.next()?)? {
        "java" => main_class(words),
        family => script(syntax_of(family)?, words),
    };
    Some(file_name(&found?).to_owned()).filter(|name| !name.is_empty())
}

fn script(syntax: &Syntax, mut words: impl Iterator<Item = String>) -> Option<String> {
    let mut may_be_value = false;
    while let Some(word) = words.next() {
        if word == "-" || LONG_INLINE.contains(&word.split('=').next()?) {
            return None;
        } else if word == "--" {
            return words.next().filter(|word| word != "-");
        } else if PRELOADS.contains(&&*word) {
            words.next();
            may_be_value = false;
        } else if word.starts_with("--") {
            may_be_value = !word.contains('=') && !syntax.switches.contains(&&*word);
        } else if let Some(letters) = word.strip_prefix(['-', '+']) {
            may_be_value = false;
            let kinds = [syntax.inline, syntax.naming, syntax.valued, syntax.attached];
            let is_known =
                |(_, letter): &(usize, char)| kinds.iter().any(|it| it.contains(*letter));
            let Some((at, letter)) = letters.char_indices().find(is_known) else { continue };
            let rest = Some(letters[at + 1..].to_owned()).filter(|rest| !rest.is_empty());
            if syntax.inline.contains(letter) {
                return None;
            } else if syntax.naming.contains(letter) {
                return rest.or_else(|| words.next());
            } else if syntax.valued.contains(letter) && rest.is_none() {
                words.next();
            }
        } else {
            let is_script = word.rsplit_once('.').is_some_and(|(_, it)| EXTENSIONS.contains(&it));
            return Some(word).filter(|_| is_script || !may_be_value);
        }
    }
    None
}

fn main_class(mut words: impl Iterator<Item = String>) -> Option<String> {
    let mut has_file_of_arguments = false;
    while let Some(word) = words.next() {
        match word.as_str() {
            "-jar" | "-m" | "--module" => has_file_of_arguments = false,
            word if word.starts_with("--module=") => return Some(word["--module=".len()..].into()),
            word if JAVA_VALUED.contains(&word) => drop(words.next()),
            word if word.starts_with('-') => {}
            word if word.starts_with('@') => has_file_of_arguments = true,
            // That file may name the class, and this is then an argument of the program's.
            _ => return Some(word).filter(|_| !has_file_of_arguments),
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::script_of;

    fn script(words: &str) -> Option<String> {
        script_of(format!("{}\0", words.replace('|', "\0")).as_bytes())
    }

    #[test]
    fn finds_the_script_the_module_or_the_class() {
        for (words, wanted) in [
            ("/usr/bin/python3.11|-u|-X|dev|/srv/my shop/app.py|-m|x", "app.py"),
            ("python3|-um|http.server|80", "http.server"),
            ("python|-Wignore|-mcelery|worker", "celery"),
            ("/venv/bin/python|/venv/bin/gunicorn|shop:app", "gunicorn"),
            ("node|--require|./otel.js|--max-old-space-size=99|dist/server", "server"),
            ("node|--expose-gc|server.js", "server.js"),
            ("ruby3.1|-I|lib|-Ke|--yjit|bin/rails|server", "rails"),
            ("perl|-wT|-Mstrict|/usr/sbin/spamd", "spamd"),
            ("php8.2|-d|a=b|artisan|queue:work", "artisan"),
            ("/bin/bash|-eo|pipefail|backup.sh", "backup.sh"),
            ("java|-Dkey=a secret|-cp|a.jar:b.jar|com.shop.Main|x", "com.shop.Main"),
            ("java|@options|-jar|-Xmx1g|/opt/shop.jar", "shop.jar"),
            ("java|-p|mods|-m|shop/com.shop.Main", "com.shop.Main"),
        ] {
            assert_eq!(script(words).as_deref(), Some(wanted), "{words}");
        }
    }

    #[test]
    fn gives_no_other_argument_away() {
        for words in [
            "python3|-uc|print(1)|secret",
            "python3|-|secret",
            "sh|-ec|run|secret",
            "bash|-s|secret",
            "perl|-lne|print|secret",
            "node|--eval=1|secret",
            "node|--title|secret|server.js",
            "java|@arguments|secret",
            "php-fpm8.2|secret",
            "gzip|secret",
            "python3||",
        ] {
            assert_eq!(script(words), None, "{words}");
        }
        assert_eq!(script_of(b"java\0-cp\0a.jar\0com.sh"), None);
    }
}
