//! Turns the ring buffer's records into events.

use std::mem::offset_of;

use bytemuck::Pod;
use profiler_common::memory::Released;
use profiler_common::record::{self, Header, annotated, kind};
use profiler_common::request::{Label, Text};
use profiler_common::runtime::family;
use profiler_common::stack_end::StackEnd;
use profiler_common::uprobe::Hit;

use super::event::{
    Announcement, Description, Event, EventKind, MemorySample, RawFunction, RawSample,
    RuntimeStack, StackCopy, UserStack,
};
use super::pieces::Pieces;
use crate::model::{Annotated, Request, text_of};

struct Reader<'a>(&'a [u8]);

impl<'a> Reader<'a> {
    fn bytes(&mut self, len: usize) -> Option<&'a [u8]> {
        self.0.split_off(..len)
    }

    fn value<T: Pod>(&mut self) -> Option<T> {
        self.bytes(size_of::<T>()).map(bytemuck::pod_read_unaligned)
    }

    fn values<T: Pod>(&mut self, count: usize) -> Option<Vec<T>> {
        let values = self.bytes(count * size_of::<T>())?.chunks_exact(size_of::<T>());
        Some(values.map(bytemuck::pod_read_unaligned).collect())
    }
}

/// `None` for a piece of a later record too.
pub fn event(bytes: &[u8], pieces: &mut Pieces) -> Option<Event> {
    let header: Header = Reader(bytes).value()?;
    let mut reader = Reader(bytes);
    let kind = match header.kind {
        kind::WAIT_ENDED => EventKind::WaitEnded(Box::new(reader.value()?)),
        kind::QUEUED => EventKind::Queued(Box::new(reader.value()?)),
        kind::HANG_SEEN => EventKind::HangSeen(Box::new(reader.value()?)),
        kind::SAMPLE
        | kind::WAIT_BEGAN
        | kind::WAKER
        | kind::TASK_WAITED
        | kind::TOUCHED
        | kind::ALLOCATED => EventKind::Sample(Box::new(sample(reader, pieces)?)),
        kind::FUNCTION => EventKind::Function(Box::new(function(reader, pieces)?)),
        kind::FORK => EventKind::Forked { parent: reader.value::<record::Fork>()?.parent },
        kind::EXEC => EventKind::Execed(Box::new(description(bytes)?)),
        kind::DESCRIPTION => EventKind::Described(Box::new(description(bytes)?)),
        kind::EXEC_BEGAN => EventKind::ExecBegan,
        kind::RENAME => {
            let record::Rename { tid, name, .. } = reader.value()?;
            let mut name: [u8; 16] = bytemuck::cast(name);
            // The kernel cuts a name there after it has told of it.
            name[15] = 0;
            EventKind::Renamed { tid, name }
        }
        kind::LIMITED => EventKind::Limited { events: reader.value::<record::Limited>()?.events },
        kind::EXIT => EventKind::Exited,
        kind::ANNOUNCEMENT => {
            let record::Announcement { tid, inner_tid, thread_name, message, .. } =
                reader.value()?;
            let thread_name = bytemuck::cast(thread_name);
            EventKind::Announced(Box::new(Announcement { tid, inner_tid, thread_name, message }))
        }
        kind::PROBE_HIT => EventKind::ProbeHit(reader.value::<Hit>()?.cookie),
        kind::PROBE_HOT => EventKind::ProbeHot(reader.value::<Hit>()?.cookie),
        kind::RELEASED => EventKind::Released { block: reader.value::<Released>()?.block },
        kind::HEAP_HOT => EventKind::HeapHot,
        kind::PIECE => return pieces.add(bytes).and(None),
        _ => return None,
    };
    Some(Event { time_ns: header.time_ns, pid: header.pid, image: header.image, kind })
}

fn sample(mut reader: Reader, pieces: &mut Pieces) -> Option<RawSample> {
    let sample: record::Sample = reader.value()?;
    let annotated = match sample.annotated {
        annotated::READ => Annotated::Read(Box::new(reader.value()?)),
        annotated::UNREADABLE => Annotated::Unreadable,
        _ => Annotated::NoRegion,
    };
    let has_request = sample.span[..2] != [0; 2] || sample.labels > 0 || sample.labels_left_off > 0;
    let request = if has_request { Some(request(&sample, &mut reader)?.into()) } else { None };
    let kernel_frames = usize::from(sample.kernel_frames);
    let frames = reader.values(kernel_frames + usize::from(sample.user_frames))?;
    let runtime =
        if sample.has_runtime == 0 { None } else { Some(runtime_stack(&mut reader)?.into()) };
    let user_stack = if sample.end == record::Sample::UNFINISHED {
        let copy: record::StackCopy = reader.value()?;
        let len = (copy.first_len + copy.second_len) as usize;
        let bytes = pieces.complete(reader.0, len, copy.room as u32)?;
        let mut reader = Reader(&bytes);
        UserStack::Unfinished(Box::new(StackCopy {
            registers: copy.registers,
            stopped_at: copy.stopped_at,
            go: copy.go,
            probes: copy.probes,
            first: reader.bytes(copy.first_len as usize)?.to_vec(),
            second_start: copy.second_start,
            second: reader.bytes(copy.second_len as usize)?.to_vec(),
        }))
    } else {
        UserStack::Walked(*StackEnd::ALL.get(usize::from(sample.end))?)
    };
    Some(RawSample {
        tid: sample.tid,
        inner_tid: sample.inner_tid,
        thread_start_ns: sample.thread_start_ns,
        thread_name: bytemuck::cast(sample.thread_name),
        weight_ns: sample.weight_ns,
        annotated,
        request,
        frames,
        kernel_frames,
        generation: sample.generation,
        user_stack,
        activation: sample.activation,
        wait_class: matches!(sample.header.kind, kind::WAIT_BEGAN | kind::TASK_WAITED)
            .then_some(sample.wait_class.into()),
        waited_since_ns: (sample.header.kind == kind::TASK_WAITED).then_some(sample.wait_began_ns),
        creator: sample.creator.checked_sub(1),
        wakes: (sample.header.kind == kind::WAKER)
            .then_some((sample.waiter_tid, sample.wait_began_ns)),
        runtime,
        memory: match sample.header.kind {
            kind::TOUCHED => Some(MemorySample::Page),
            kind::ALLOCATED => Some(MemorySample::Allocation),
            _ => None,
        },
    })
}

fn request(sample: &record::Sample, reader: &mut Reader) -> Option<Request> {
    let text = |Text { len, bytes }: Text| match bytes.get(..len as usize) {
        Some(whole) => text_of(whole),
        None => text_of(&bytes) + "…",
    };
    let labels = reader.values::<Label>(sample.labels.into())?.into_iter();
    let [high, low, span_id] = sample.span.map(u64::from_be);
    Some(Request {
        trace_id: u128::from(high) << 64 | u128::from(low),
        span_id,
        labels: labels.map(|label| (text(label.key), text(label.value))).collect(),
        labels_left_off: sample.labels_left_off,
        unread_label: sample.unread_label,
    })
}

fn runtime_stack(reader: &mut Reader) -> Option<RuntimeStack> {
    let head: record::RuntimeStack = reader.value()?;
    let (frames, jit_frames) = match family::is_jit(head.tag) {
        true => (Vec::new(), reader.values(head.frames.into())?),
        false => (reader.values(head.frames.into())?, Vec::new()),
    };
    let mut stack_pointers = reader.values(head.stack_pointers.next_multiple_of(2) as usize)?;
    stack_pointers.truncate(head.stack_pointers as usize);
    Some(RuntimeStack { head, frames, jit_frames, stack_pointers })
}

fn function(mut reader: Reader, pieces: &mut Pieces) -> Option<RawFunction> {
    let head: record::Function = reader.value()?;
    let len = head.lens.iter().sum::<u32>() as usize;
    let bytes = pieces.complete(reader.0, len, head.room.into())?;
    let mut reader = Reader(&bytes);
    let mut parts: [Vec<u8>; _] = Default::default();
    for (part, len) in parts.iter_mut().zip(head.lens) {
        *part = reader.bytes(len as usize)?.into();
    }
    let record::Function { identity, tag, first_line, name_width, file_width, flags, .. } = head;
    Some(RawFunction {
        identity,
        tag,
        parts,
        widths: (name_width, file_width),
        first_line,
        flags: flags as u8,
    })
}

/// The record is cut short after its title, so it is read field by field.
fn description(bytes: &[u8]) -> Option<Description> {
    macro_rules! at {
        ($field:ident) => {
            Reader(bytes.get(offset_of!(record::Description, $field)..)?)
        };
    }
    let environment_type = until_nul(at!(environment_type).bytes(record::MAX_ENVIRONMENT_TYPE)?);
    Some(Description {
        cgroup_id: at!(cgroup_id).value()?,
        name: until_nul(at!(name).bytes(16)?).to_vec(),
        uid: at!(uid).value()?,
        title: at!(title).bytes(at!(title_len).value::<u32>()? as usize)?.to_vec(),
        environment_type: (!environment_type.is_empty()).then(|| environment_type.to_vec()),
    })
}

pub fn until_nul(bytes: &[u8]) -> &[u8] {
    bytes.split(|byte| *byte == 0).next().unwrap_or_default()
}
