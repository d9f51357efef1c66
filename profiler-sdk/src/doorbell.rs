//! Tells any profiler that is listening. With none, a ring is three cheap system calls.

use profiler_common::region::doorbell::{MAX_TEXT, Message, PREFIX};
use profiler_common::region::{NameId, VERSION, layout};

use crate::os;

/// What a [`Message`] says beside where the region is.
#[derive(Default)]
pub struct News<'a> {
    pub name: NameId,
    pub index: u32,
    pub time_ns: u64,
    pub text: &'a [u8],
    pub value: &'a [u8],
}

pub fn ring(region: usize, kind: u32, news: News<'_>) {
    let mut message = Message {
        version: VERSION,
        kind,
        region: region as u64,
        // The names follow in a mapping of their own.
        region_len: layout::NAMES as u64,
        time_ns: news.time_ns,
        name: news.name,
        index: news.index,
        text_len: news.text.len() as u16,
        value_len: news.value.len() as u16,
        text: [0; MAX_TEXT],
        value: [0; MAX_TEXT],
    };
    for (field, text) in [(&mut message.text, news.text), (&mut message.value, news.value)] {
        field.iter_mut().zip(text).for_each(|(to, from)| *to = *from);
    }

    // The kernel reads the message by its address, unknown to the compiler.
    let address = std::hint::black_box(&raw const message).expose_provenance();
    let mut name = [0; 16];
    name[..PREFIX.len()].copy_from_slice(&PREFIX);
    for (place, digit) in name[PREFIX.len()..15].iter_mut().rev().enumerate() {
        *digit = b"0123456789abcdef"[address >> (4 * place) & 0xf];
    }
    os::keeping_errno(|| os::flash_thread_name(&name));
    std::hint::black_box(&message);
}
