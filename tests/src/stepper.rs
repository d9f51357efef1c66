//! Runs a program for arm64 in QEMU, one instruction at a time, through gdb's remote protocol.

use std::io::{BufRead as _, BufReader, Read as _, Write as _};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::process::Command;

use crate::process::{Running, wait_for};
use crate::tools;

/// The protocol's number for the instruction pointer.
const IP: usize = 32;

pub struct Stepper {
    socket: BufReader<UnixStream>,
    _qemu: Running,
}

impl Stepper {
    /// Just after the program's first `brk`.
    pub fn start(program: &Path) -> Self {
        tools::apt(&["qemu-user"]);
        let socket = program.with_extension("socket");
        let _ = std::fs::remove_file(&socket);
        let mut qemu = Command::new("qemu-aarch64");
        let _qemu = Running::start(
            qemu.args(["-cpu", "max,pauth-impdef=on", "-g"]).arg(&socket).arg(program),
        );
        let socket = BufReader::new(wait_for("QEMU", || UnixStream::connect(&socket).ok()));
        let mut stepper = Self { socket, _qemu };
        stepper.ask("c");
        let next = stepper.registers()[IP] + 4;
        stepper.ask(&format!("s{next:x}"));
        stepper
    }

    fn ask(&mut self, question: &str) -> String {
        let sum = question.bytes().fold(0, u8::wrapping_add);
        self.socket.get_mut().write_all(format!("${question}#{sum:02x}").as_bytes()).expect("QEMU");
        let mut answer = Vec::new();
        self.socket.skip_until(b'$').expect("QEMU");
        self.socket.read_until(b'#', &mut answer).expect("QEMU");
        self.socket.read_exact(&mut [0; 2]).expect("a checksum");
        self.socket.get_mut().write_all(b"+").expect("QEMU");
        String::from_utf8(answer).expect("text")
    }

    pub fn step(&mut self) {
        self.ask("s");
    }

    /// `x0` to `x30`, `sp` and `pc`, and a zero.
    pub fn registers(&mut self) -> [u64; 34] {
        let answer = self.ask("g");
        std::array::from_fn(|nth| word(&answer[nth * 16..]).unwrap_or(0))
    }

    pub fn read(&mut self, address: u64) -> Option<u64> {
        word(&self.ask(&format!("m{address:x},8")))
    }
}

fn word(digits: &str) -> Option<u64> {
    u64::from_str_radix(digits.get(..16)?, 16).ok().map(u64::swap_bytes)
}
