//! The whole screen, and keys as they are pressed. The terminal is restored on a panic too.

use std::io::{self, Write as _, stdin, stdout};
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::termios::{self, LocalModes, OptionalActions, SpecialCodeIndex, Termios};

/// The alternate screen, with no cursor, and with long lines cut and not wrapped.
const ENTER: &str = "\x1b[?1049h\x1b[?25l\x1b[?7l";
const LEAVE: &str = "\x1b[?7h\x1b[?25h\x1b[?1049l";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Key {
    Up,
    Down,
    Left,
    Right,
    Character(u8),
}

pub enum Style {
    Plain,
    Heading,
    Selected,
}

pub struct Terminal {
    before: Termios,
}

fn set_modes(modes: &Termios) -> io::Result<()> {
    Ok(termios::tcsetattr(stdin(), OptionalActions::Now, modes)?)
}

fn write(text: &str) -> io::Result<()> {
    stdout().write_all(text.as_bytes()).and_then(|()| stdout().flush())
}

impl Terminal {
    pub fn enter() -> io::Result<Self> {
        let mut modes = termios::tcgetattr(stdin())?;
        let terminal = Self { before: modes.clone() };
        modes.local_modes -= LocalModes::ICANON | LocalModes::ECHO;
        // A read never blocks, and Ctrl-Z does not leave the shell with these modes.
        for code in [SpecialCodeIndex::VMIN, SpecialCodeIndex::VTIME, SpecialCodeIndex::VSUSP] {
            modes.special_codes[code] = 0;
        }
        set_modes(&modes)?;
        write(ENTER).map(|()| terminal)
    }

    pub fn height(&self) -> usize {
        let rows = termios::tcgetwinsize(stdout()).map_or(0, |size| size.ws_row);
        if rows == 0 { 24 } else { rows.into() }
    }

    pub fn draw(&mut self, lines: &[(Style, String)]) -> io::Result<()> {
        let line = |(row, (style, text)): (usize, &(Style, String))| {
            let style = match style {
                Style::Plain => 0,
                Style::Heading => 1,
                Style::Selected => 7,
            };
            format!("\x1b[{};1H\x1b[K\x1b[{style}m{text}\x1b[m", row + 1)
        };
        write(&lines.iter().enumerate().map(line).collect::<String>())
    }

    /// Waits for `limit` at most.
    pub fn keys(&mut self, limit: Duration) -> io::Result<Vec<Key>> {
        let (input, mut bytes) = (stdin(), [0; 64]);
        let _ = poll(
            &mut [PollFd::new(&input, PollFlags::IN)],
            Timespec::try_from(limit).ok().as_ref(),
        );
        let len = rustix::io::read(&input, &mut bytes)?;
        Ok(keys_in(&bytes[..len]))
    }
}

fn keys_in(mut bytes: &[u8]) -> Vec<Key> {
    let mut keys = Vec::new();
    loop {
        let (key, rest) = match bytes {
            [0x1b, b'[' | b'O', arrow @ b'A'..=b'D', rest @ ..] => {
                ([Key::Up, Key::Down, Key::Right, Key::Left][usize::from(arrow - b'A')], rest)
            }
            [byte, rest @ ..] => (Key::Character(*byte), rest),
            [] => return keys,
        };
        keys.push(key);
        bytes = rest;
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        let _ = write(LEAVE);
        let _ = set_modes(&self.before);
    }
}
