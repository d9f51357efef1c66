//! All of a batch but its symbols: what it takes to give the batch back.

use std::io::Read as _;

use anyhow::{Context as _, Result};
use profiler_proto::{Batch, CounterGroup, Spare, Stack};
use prost::Message;

use super::Span;
use super::columns::Columns;
use super::symbols::{Id, Symbols, Unpacker, push};

const COMPRESSION_LEVEL: i32 = 7;
pub const DAMAGED: &str = "a batch in the store is damaged";
const NO_USER_STACK: &str = "no_user_stack";

#[derive(Message)]
pub struct Detail {
    /// With no modules, frames or stacks, and with the names that only those have left empty. Its
    /// wall-clock window is in the store's own columns.
    #[prost(message, required, tag = "1")]
    rest: Batch,
    #[prost(fixed64, repeated, tag = "2")]
    pub stacks: Vec<Id>,
    /// Where those names stood in `Batch.strings`, each as a step from the one before.
    #[prost(sint32, repeated, tag = "3")]
    name_steps: Vec<i32>,
    /// Release 0.1 wrote neither of these, and left all of those names empty.
    #[prost(message, optional, tag = "4")]
    columns: Option<Columns>,
    /// One for each stack.
    #[prost(bool, repeated, tag = "5")]
    has_user_part: Vec<bool>,
    /// Its outline has the names of wakers and classes of waits, and so all that sums go by.
    #[prost(bool, tag = "6")]
    pub outlines_waits: bool,
}

/// A [`Detail`] as it is stored. Its stacks stand apart, for a store that has a shorter form of them.
pub struct PackedDetail {
    /// Empty where `bytes` holds them.
    pub stacks: Vec<Id>,
    pub bytes: Vec<u8>,
}

impl PackedDetail {
    pub fn from_whole(bytes: Vec<u8>) -> Self {
        Self { stacks: vec![], bytes }
    }

    pub fn all_stacks(&self) -> Result<Vec<Id>> {
        if self.stacks.is_empty() { Ok(self.unpack()?.stacks) } else { Ok(self.stacks.clone()) }
    }

    pub fn unpack(&self) -> Result<Detail> {
        let decode = || anyhow::Ok(Detail::decode(&zstd::decode_all(&self.bytes[..])?[..])?);
        let mut detail = decode().context(DAMAGED)?;
        detail.stacks.extend(&self.stacks);
        Ok(detail)
    }
}

/// Makes outlines, and keeps its room from one to the next.
#[derive(Default)]
pub struct Outliner {
    context: zstd::zstd_safe::DCtx<'static>,
    bytes: Vec<u8>,
    pub spare: Spare,
}

/// The fields of a [`Detail`] that an outline needs.
#[derive(Message)]
struct OutlineParts {
    #[prost(bytes, tag = "1")]
    rest: Vec<u8>,
    #[prost(message, optional, tag = "4")]
    columns: Option<Columns>,
    #[prost(bool, repeated, tag = "5")]
    has_user_part: Vec<bool>,
}

impl Outliner {
    /// As [`Detail::outline`], with the bytes that it was decoded from.
    pub fn outline(&mut self, detail: &PackedDetail, span: Span) -> Result<Option<(Batch, usize)>> {
        self.bytes.clear();
        let mut decoder = zstd::Decoder::with_context(&detail.bytes[..], &mut self.context);
        decoder.read_to_end(&mut self.bytes).context(DAMAGED)?;
        let OutlineParts { rest, columns, has_user_part } =
            Message::decode(&self.bytes[..]).context(DAMAGED)?;
        let rest = self.spare.decode(&rest).context(DAMAGED)?;
        let outline = Detail { rest, columns, has_user_part, ..Detail::default() }.outline(span)?;
        Ok(outline.map(|batch| (batch, self.bytes.len())))
    }
}

impl Detail {
    pub fn new(mut batch: Batch, stacks: Vec<Id>, name_places: &[u32]) -> Self {
        let has_user_part = batch.stacks.iter().map(|it| batch.string(it.end) != NO_USER_STACK);
        let (has_user_part, is_kept) = (has_user_part.collect(), strings_of_outline(&batch));
        let columns = Some(Columns::take_from(&mut batch));
        (batch.start_unix_ns, batch.end_unix_ns) = (0, 0);
        let mut rest = Batch { modules: vec![], frames: vec![], stacks: vec![], ..batch };
        let mut previous = 0;
        let step = |&place: &u32| {
            if !is_kept[place as usize] {
                rest.strings[place as usize] = String::new();
            }
            place.wrapping_sub(std::mem::replace(&mut previous, place)) as i32
        };
        let name_steps = name_places.iter().map(step).collect();
        Self { rest, stacks, name_steps, columns, has_user_part, outlines_waits: true }
    }

    pub fn pack(mut self) -> PackedDetail {
        PackedDetail {
            stacks: std::mem::take(&mut self.stacks),
            bytes: compress(&self.encode_to_vec()),
        }
    }

    /// The batch as it came, but for entries of its tables that no stack refers to.
    pub fn restore(mut self, span: Span, symbols: &Symbols) -> Result<Batch> {
        (self.rest.start_unix_ns, self.rest.end_unix_ns) = (span.start_ns, span.end_ns);
        self.columns.map(|it| it.put_into(&mut self.rest)).transpose().context(DAMAGED)?;
        let places = self.name_steps.iter().scan(0_u32, |place, &step| {
            *place = place.wrapping_add_signed(step);
            Some(*place)
        });
        let mut unpacker = Unpacker::new(symbols, self.rest, places.collect());
        for stack in self.stacks {
            unpacker.push_stack(stack)?;
        }
        unpacker.batch.validate().context(DAMAGED)?;
        Ok(unpacker.batch)
    }

    /// The batch with no frames, which needs no symbols. A stack says only whether it has a user
    /// part. `None` for a detail of release 0.1.
    pub fn outline(self, span: Span) -> Result<Option<Batch>> {
        let (Some(columns), mut batch) = (self.columns, self.rest) else { return Ok(None) };
        columns.put_into(&mut batch).context(DAMAGED)?;
        (batch.start_unix_ns, batch.end_unix_ns) = (span.start_ns, span.end_ns);
        let no_user_stack = push(&mut batch.strings, NO_USER_STACK.into());
        let stack = |has| Stack { end: if has { 0 } else { no_user_stack }, ..Stack::default() };
        batch.stacks = self.has_user_part.into_iter().map(stack).collect();
        batch.validate().context(DAMAGED)?;
        Ok(Some(batch))
    }
}

pub fn compress(bytes: &[u8]) -> Vec<u8> {
    zstd::bulk::compress(bytes, COMPRESSION_LEVEL).expect("compressing in memory at a valid level")
}

/// For each string, whether an outline needs it. A thread can have the name of a function.
fn strings_of_outline(batch: &Batch) -> Vec<bool> {
    let mut is_needed = vec![false; batch.strings.len()];
    let mut keep = |indexes: &[u32]| indexes.iter().for_each(|&it| is_needed[it as usize] = true);
    for process in &batch.processes {
        keep(&[process.id, process.r#type]);
        process.phases.iter().chain(&process.parent_phases).for_each(|it| keep(&[it.name]));
        process.attributes.iter().for_each(|it| keep(&[it.key, it.value]));
    }
    for profile in &batch.profiles {
        keep(&[profile.thread_name, profile.thread_type, profile.runtime_thread, profile.trigger]);
        profile.markers.iter().for_each(|it| keep(&[it.name]));
        profile.samples.iter().for_each(|it| keep(&[it.waker, it.wait_class]));
        for change in profile.samples.iter().filter_map(|sample| sample.change.as_ref()) {
            keep(&change.activities_begun);
            change.values_set.iter().for_each(|it| keep(&[it.name]));
            if let Some(request) = &change.request {
                request.labels.iter().for_each(|it| keep(&[it.key, it.value]));
                request.within.iter().for_each(|it| keep(&[it.name]));
            }
        }
    }
    let mut groups = Vec::<&CounterGroup>::from_iter(&batch.counters);
    while let Some(group) = groups.pop() {
        keep(&[group.name]);
        group.waits.iter().for_each(|it| keep(&[it.waker, it.wait_class]));
        groups.extend(&group.children);
    }
    is_needed
}
