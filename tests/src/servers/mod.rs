//! Real programs, set up in a test's folder and kept on loopback.
//!
//! Each gives the `command` that runs it in the foreground. Start that with
//! [`Running`](crate::process::Running), or hand its [`words`] to `phaseprof record --`.

mod chromium;
mod nginx;
mod postgres;

use std::ffi::OsString;
use std::net::TcpListener;
use std::process::Command;

pub use chromium::Chromium;
pub use nginx::Nginx;
pub use postgres::Postgres;

/// The program and its arguments.
pub fn words(command: &Command) -> Vec<OsString> {
    std::iter::once(command.get_program()).chain(command.get_args()).map(Into::into).collect()
}

/// A loopback port that was free a moment ago.
pub fn free_port() -> u16 {
    let listener = TcpListener::bind("127.0.0.1:0").expect("a loopback port");
    listener.local_addr().expect("its address").port()
}
