//! Naming on files that gcc makes: against binutils, and after damage.

use std::fs::{self, File};
use std::os::unix::ffi::OsStrExt as _;
use std::path::Path;
use std::process::Command;

use super::*;
use crate::host::files::Root;
use crate::host::files::elf::Elf;

const SOURCE: &str = "
struct pair { int left, right; };
static inline int square(volatile int *x) {
  return *x * *x;
}
static inline int sum(struct pair *p) {
  return square(&p->left) + square(&p->right);
}
int length(struct pair *p) {
  return sum(p) / 3;
}
int main(void) { return 0; }
";

pub fn shell(folder: &Path, script: &str) -> String {
    let output = Command::new("sh").args(["-ec", script]).current_dir(folder).output().unwrap();
    assert!(output.status.success(), "{script}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

/// Makes `app`, and gives the offsets of `length`, which in it are also its addresses.
pub fn build(folder: &Path, flags: &str) -> Vec<u64> {
    fs::write(folder.join("app.c"), SOURCE).unwrap();
    shell(folder, &format!("gcc -O2 -g -pie -fpie {flags} app.c -o app"));
    offsets_of(folder, "length")
}

pub fn offsets_of(folder: &Path, function: &str) -> Vec<u64> {
    let symbol = shell(folder, &format!("nm -S app | grep ' {function}$'"));
    let number = |field| u64::from_str_radix(symbol.split(' ').nth(field).unwrap(), 16).unwrap();
    let start = Elf::parse(&File::open(folder.join("app")).unwrap()).unwrap().offset_of(number(0));
    (start.unwrap()..).take(number(1) as usize).collect()
}

pub fn mapped(path: &Path) -> Arc<MappedFile> {
    let file = File::open(path).unwrap();
    Arc::new(MappedFile::new(&file, path.as_os_str().as_bytes(), Root::ours()).unwrap())
}

pub fn as_addr2line_prints(namings: &[Naming]) -> String {
    let lines = namings.iter().flat_map(|naming| naming.lines.as_ref().unwrap());
    lines
        .map(|it| format!("{}\n{}:{}\n", it.function, it.file.as_deref().unwrap_or("??"), it.line))
        .collect()
}

#[test]
fn inlined_calls_files_and_lines_agree_with_addr2line() {
    for (flags, format) in [("-gdwarf-4", "zlib-gnu"), ("-gdwarf-5", "none"), ("", "zlib")] {
        let folder = tempfile::tempdir().unwrap();
        let offsets = build(folder.path(), flags);
        let addresses: String = offsets.iter().map(|offset| format!(" {offset:x}")).collect();
        let expected = shell(folder.path(), &format!("addr2line -fie app {addresses}"));
        assert!(expected.contains("square\n"), "{expected}");
        shell(folder.path(), &format!("objcopy --compress-debug-sections={format} app"));
        let file = mapped(&folder.path().join("app"));
        let namings = FileNames::new(Options::default()).name(&file, &offsets);
        assert_eq!(as_addr2line_prints(&namings), expected, "{flags}");
    }
}

#[test]
fn dwarf_stays_within_its_budget() {
    let folder = tempfile::tempdir().unwrap();
    let offsets = build(folder.path(), "");
    let files: Vec<_> = (0..5).map(|_| mapped(&folder.path().join("app"))).collect();
    let size = Sources::read(&files[0]).unwrap().dwarf_size();

    let mut names = FileNames::new(Options { dwarf_budget: size * 2, ..Options::for_recording() });
    for file in files.iter().chain(&files) {
        assert!(as_addr2line_prints(&names.name(file, &offsets)).contains("square"));
        assert!(
            names.files.values().map(|it| it.sources.loaded_dwarf_size()).sum::<u64>() <= size * 2
        );
    }

    let mut names = FileNames::new(Options { dwarf_budget: size - 1, ..Options::default() });
    assert_eq!(names.name(&files[0], &offsets)[0].lines, Ok(crate::names::only("length".into())));
    assert!(names.explain(&files[0]).advice.unwrap().contains("phaseprof symbolize"));
}

#[test]
fn the_agent_does_not_load_files_dwarf_in_turns() {
    let folder = tempfile::tempdir().unwrap();
    let offsets = build(folder.path(), "");
    let files: Vec<_> = (0..3).map(|_| mapped(&folder.path().join("app"))).collect();
    let size = Sources::read(&files[0]).unwrap().dwarf_size();
    let (dwarf_budget, shared_dwarf_budget) = (size, Some(2 * size));
    let mut names =
        FileNames::new(Options { dwarf_budget, shared_dwarf_budget, ..Options::default() });
    let mut has_lines = |nth: usize, next_reload_ns| {
        names.next_reload_ns = next_reload_ns;
        let namings = names.name(&files[nth], &offsets);
        assert!(namings.iter().all(|it| it.lines.is_ok()));
        (as_addr2line_prints(&namings).contains("square"), names.next_reload_ns != next_reload_ns)
    };
    let paused = [0, 1, 0, 1, 2, 0, 1, 2].map(|nth| has_lines(nth, u64::MAX).0);
    assert_eq!(paused, [true, true, true, true, true, false, true, true]);
    assert_eq!(has_lines(0, 0), (true, true));
}

#[test]
fn any_damage_gives_a_name_or_a_reason() {
    let folder = tempfile::tempdir().unwrap();
    let offsets = build(folder.path(), "-Wl,-z,noseparate-code");
    let good = fs::read(folder.path().join("app")).unwrap();
    let mut random = fastrand::Rng::with_seed(6);
    let mut names = FileNames::new(Options::default());
    let (mut named, mut unnamed) = (0, 0);
    for _ in 0..1500 {
        let mut bytes = good.clone();
        for _ in 0..random.usize(1..60) {
            let at = random.usize(..bytes.len() - 8);
            let values = [0, u64::MAX, i64::MAX as u64, random.u64(..)];
            let size = 1 << random.usize(..4);
            bytes[at..at + size].copy_from_slice(&values[random.usize(..4)].to_le_bytes()[..size]);
        }
        let path = folder.path().join("damaged");
        fs::write(&path, bytes).unwrap();
        let naming = names.name(&mapped(&path), &offsets).remove(0);
        *(if naming.lines.is_ok() { &mut named } else { &mut unnamed }) += 1;
        names.sweep();
    }
    assert!(named > 100 && unnamed > 100, "{named} named, {unnamed} unnamed");
}
