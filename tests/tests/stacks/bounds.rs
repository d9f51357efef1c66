//! Very much of something, and files that are damaged.

use std::collections::HashSet;
use std::fs;

use profiler_tests::chain::{Case, Mode, has_chain};
use profiler_tests::recording::{count, whole_share};

use crate::{FIRST, SECOND, from_main, plain};

#[test]
fn two_thousand_programs_with_256_descriptors() {
    let case = plain("-DMS=2").with_wrapper("ulimit -n 256; exec");
    let program = fs::read(case.path("app")).unwrap();
    let name = program.windows(11).position(|bytes| bytes == b"first_inner").unwrap();
    for number in 0..2000 {
        let mut copy = program.clone();
        copy[name..name + 5].copy_from_slice(format!("f{number:04}").as_bytes());
        fs::write(case.path(&format!("app{number:04}")), copy).unwrap();
    }
    case.shell("chmod +x app*");
    for recording in case.record_both("for app in app????; do ./$app; done") {
        assert!(whole_share(&recording.rows) >= 0.99, "{}", recording.commonest());
        let working: Vec<_> =
            recording.rows.iter().filter(|row| has_chain(row, "... *_inner")).collect();
        for row in &working {
            let number = &row.text("thread")[3..];
            assert!(has_chain(row, &from_main(&format!("first_outer f{number}_inner"))), "{row:?}");
        }
        let programs: HashSet<_> = working.iter().map(|row| row.text("thread")).collect();
        assert!(programs.len() > 1900, "{}\n{}", programs.len(), recording.commonest());
    }
}

#[test]
fn three_million_unwind_rows_in_many_functions_or_in_one() {
    for flags in ["", "-DONE_ENTRY"] {
        // On a busy machine, making that many rows takes longer than the usual ring lasts at this rate.
        let case = Case::of("rows.c", flags).with_flags(&["--ring-size", "256MiB"]);
        case.record(Mode::Command, "./app").check(&[&from_main("rows")]);
    }
}

#[test]
fn sixty_thousand_mappings() {
    let case = Case::of("large.c", "").with_flags(&["--ordered"]);
    case.check("./app mappings", &[&from_main("mappings leaf")]);
}

#[test]
fn five_thousand_threads() {
    for mut recording in Case::of("large.c", "").record_both("./app threads") {
        assert!(whole_share(&recording.rows) >= 0.99, "{}", recording.commonest());
        recording.rows.retain(|row| row.calls("worker"));
        recording.check(&["[libc] worker [libc]? [vdso]?"]);
        let threads: HashSet<_> = recording.rows.iter().map(|row| row.number("tid")).collect();
        assert!(threads.len() > 500, "{}", threads.len());
    }
}

#[test]
fn names_that_are_not_text() {
    let case = Case::of("large.c", "");
    let odd = "\"$(printf 'app\\377\\n (deleted)')\"";
    case.shell(&format!("objcopy --redefine-sym leaf=$(printf 'le\\344f') app {odd}"));
    for recording in case.check(&format!("./{odd} odd_name"), &[&from_main("odd_name le\\xe4f")]) {
        let row = recording.rows.iter().find(|row| row.calls("le\\xe4f")).unwrap();
        assert_eq!(row.text("thread"), "app\\xff\n\x1b[2J");
        assert_eq!(row.frames().last().unwrap()["module"], "app\\xff\n (deleted)");
    }
}

/// A program that still runs after `damage` keeps its samples, and a sound one after it its names.
#[track_caller]
fn check_damaged(case: &Case, damage: &str, chain: &str) {
    case.compile("plain.c", "app-sound", "-DNAME=second");
    case.shell(damage);
    case.check("./app; ./app-sound", &[chain, SECOND]);
}

/// A shell command that fills a section of `app` with a byte.
fn fill(section: &str, octal: &str) -> String {
    format!(
        "set -- $(readelf -SW app | sed -n 's/.*] \\{section} //p')
         head -c $((0x$4)) /dev/zero | tr '\\0' '\\{octal}' |
         dd of=app bs=1 seek=$((0x$3)) conv=notrunc"
    )
}

#[test]
fn damaged_sections() {
    let unnamed = "(no_symbols) [libc] (no_symbols) (no_symbols) (no_symbols)";
    check_damaged(&plain(""), &fill(".symtab", "377"), unnamed);
    check_damaged(&plain("-g"), &fill(".debug_info", "377"), FIRST);
    check_damaged(&plain(""), &fill(".eh_frame_hdr", "377"), FIRST);
    check_damaged(&plain(""), &fill(".eh_frame", "377"), FIRST);
}

#[test]
fn a_program_that_is_gigabytes_long() {
    check_damaged(&plain("-Wl,--build-id=none"), "truncate -s 100G app", FIRST);
}

#[test]
fn dwarf_nested_a_million_deep() {
    let case = Case::default();
    case.shell("gcc -O2 -DNAME=first -I$SOURCES/.. $SOURCES/plain.c $SOURCES/nested.s -o app");
    check_damaged(&case, "true", FIRST);
}

#[test]
fn a_library_that_is_truncated_while_it_is_read() {
    let case = Case::of("loading.c", "");
    case.compile("plain.c", "first.so", "-g -shared -fPIC -DLIBRARY -DNAME=first -DMS=10");
    let script = "for turn in 1 2 3 4; do cp first.so cut.so; ./app truncated ./cut.so; done";
    for recording in case.record_both(script) {
        let survived =
            count(&recording.rows, |row| has_chain(row, &from_main("truncated survives")));
        assert!(survived >= 340, "{}", recording.commonest());
    }
}
