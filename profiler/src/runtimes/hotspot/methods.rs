//! A method's name, file and lines.

use std::sync::Arc;

use profiler_common::runtime::MAX_NAME;

use super::layout::{Layout, SourceFile};
use crate::model::{Line, text_of};
use crate::runtimes::Pages;

const HAS_LINES: u16 = 1;
const MOST_LINE_BYTES: u64 = 256 << 10;
/// In a table of lines: the next step is too large for one byte.
const LONG_STEP: u8 = 0xff;

pub struct Method {
    name: Arc<str>,
    file: Option<Arc<str>>,
    /// The offset in the bytecode from which each line runs, in order.
    lines: Box<[(u16, u16)]>,
}

impl Method {
    pub fn read(layout: &Layout, method: u64, memory: &mut Pages) -> Option<Self> {
        let constant: u64 = memory.member(method, layout.method_const)?;
        let pool: u64 = memory.member(constant, layout.const_pool)?;
        let class: u64 = memory.member(pool, layout.pool_class)?;
        let class_name = text(&layout.name_of_class(class, memory)?);
        let index = memory.member(constant, layout.const_name)?;
        let own_name = text(&layout.symbol_in_pool(pool, index, memory)?);
        let index = match layout.source_file {
            SourceFile::InPool(at) => memory.member(pool, at)?,
            SourceFile::InClass(at) => memory.member(class, at)?,
        };
        // A method that the VM has made has a small pool of its own, with its class's index.
        let count: u32 = memory.member(pool, layout.pool_count)?;
        let file = match (1..count).contains(&u32::from(index)) {
            true => Some(text(&layout.symbol_in_pool(pool, index, memory)?)),
            false => None,
        };
        let package = &class_name[..class_name.rfind('/').map_or(0, |slash| slash + 1)];
        Some(Self {
            name: format!("{}.{own_name}", lasting(&class_name).replace('/', ".")).into(),
            file: file.map(|file| format!("{package}{file}").into()),
            lines: read_lines(layout, constant, memory)?.into(),
        })
    }

    pub fn bytes(&self) -> usize {
        let file = self.file.as_deref().map_or(0, str::len);
        2 * size_of::<Self>() + self.name.len() + file + size_of_val(&*self.lines)
    }

    /// Before its first instruction, a method is on its first line.
    pub fn line_at(&self, position: i32) -> Line {
        let count = self.lines.partition_point(|(from, _)| i32::from(*from) <= position);
        let line = self.lines.get(count.saturating_sub(1)).map_or(0, |(_, line)| (*line).into());
        Line { file: self.file.clone(), line, ..Line::of(self.name.clone()) }
    }
}

fn text(bytes: &[u8]) -> String {
    let (kept, cut) = bytes.split_at(bytes.len().min(MAX_NAME));
    let text = cesu8::from_java_cesu8(kept).map_or_else(|_| text_of(kept), Into::into);
    text + if cut.is_empty() { "" } else { "…" }
}

/// The VM adds an address to the name of a class that was made at run time, and until 20 also numbers
/// those of lambdas. Both differ from run to run.
fn lasting(class: &str) -> &str {
    let class = class.rsplit_once("+0x").map_or(class, |(name, _)| name);
    let unnumbered = class.trim_end_matches(|it: char| it.is_ascii_digit()).strip_suffix('$');
    unnumbered.filter(|name| name.ends_with("$$Lambda")).unwrap_or(class)
}

fn read_lines(layout: &Layout, constant: u64, memory: &mut Pages) -> Option<Vec<(u16, u16)>> {
    if memory.member::<u16>(constant, layout.const_flags)? & HAS_LINES == 0 {
        return Some(Vec::new());
    }
    let code_len: u16 = memory.member(constant, layout.const_code_len)?;
    let start = layout.const_len.checked_add(code_len.into())?;
    let len =
        (u64::from(memory.member::<u32>(constant, layout.const_words)?) * 8).checked_sub(start)?;
    let table = memory.bytes(constant.checked_add(start)?, len.min(MOST_LINE_BYTES) as usize)?;
    let (mut rest, mut lines, mut last) = (&table[..], Vec::new(), (0u16, 0u16));
    let signed = |rest: &mut &[u8]| {
        layout.take_number(rest).map(|it| (it >> 1 ^ (it & 1).wrapping_neg()) as u16)
    };
    loop {
        let (offset, line) = match *rest.split_off_first()? {
            0 => break,
            LONG_STEP => (signed(&mut rest)?, signed(&mut rest)?),
            both => ((both >> 3).into(), (both & 7).into()),
        };
        last = (last.0.wrapping_add(offset), last.1.wrapping_add(line));
        lines.push(last);
    }
    lines.sort_by_key(|(from, _)| *from);
    lines.dedup_by_key(|(from, _)| *from);
    Some(lines)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_has_nothing_that_differs_between_runs() {
        assert_eq!(lasting("shop/Cart$$Lambda$14+0x00007f3c0c000a08"), "shop/Cart$$Lambda");
        assert_eq!(lasting("shop/Cart$$Lambda+0x00007f3c0c000a08"), "shop/Cart$$Lambda");
        assert_eq!(lasting("shop/Cart$1"), "shop/Cart$1");
    }

    #[test]
    fn the_jvms_own_utf_8_is_read() {
        assert_eq!(text(b"caf\xc3\xa9\xed\xa1\x80\xed\xb0\x80"), "café𠀀");
        assert_eq!(text(b"a\xff"), "a\\xff");
    }
}
