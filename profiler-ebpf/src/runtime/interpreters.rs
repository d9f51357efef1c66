//! Runs the step of whichever interpreter a process has.

use profiler_common::runtime::{
    Gap, Interpreter, MAX_FRAMES, Parts, Span, Step, Table, Thread, family, mark, perl, php,
    python, ruby,
};
use profiler_common::unwind::SavedRegisters;

use super::{LiveHeap, Pass, Section};
use crate::repeat::{DONE, GO_ON};
use crate::sample;
use crate::task::Task;

/// Beside [`GO_ON`] and [`DONE`]: no frame has come of this step.
pub const AGAIN: u32 = 2;

/// Each gets functions of its own, which the verifier checks one by one.
macro_rules! interpreters {
    ($($name:ident: $family:ident, $start:ident, $step:ident, $locate:ident;)*) => {
        #[repr(C)]
        pub struct Walks {
            $($name: $name::Walk,)*
        }

        impl Walks {
            #[inline(always)]
            pub fn table(&mut self, tag: u16) -> Option<*mut Table> {
                match family::of(tag) {
                    $(family::$family => Some(self.$name.table()),)*
                    _ => None,
                }
            }

            /// Also says whether the walk has come to its end.
            #[inline(always)]
            pub fn unread(&self, tag: u16) -> (Span, bool) {
                match family::of(tag) {
                    $(family::$family => (self.$name.unread(), self.$name.is_at_end()),)*
                    _ => (Span::default(), true),
                }
            }
        }

        interpreters!(@by_tag start: $($family $start)*);
        interpreters!(@by_tag step: $($family $step)*);
        interpreters!(@by_tag locate: $($family $locate)*);
        $(
            interpreters!(@global $start: start_with $name);
            interpreters!(@global $step: step_with $name);
            interpreters!(@global $locate: locate_with $name);
        )*
    };
    (@by_tag $name:ident: $($family:ident $function:ident)*) => {
        #[inline(always)]
        pub fn $name(room: u32, tag: u16) -> u32 {
            match family::of(tag) {
                $(family::$family => $function(room),)*
                _ => DONE,
            }
        }
    };
    (@global $function:ident: $body:ident $name:ident) => {
        #[unsafe(no_mangle)]
        #[inline(never)]
        extern "C" fn $function(room: u32) -> u32 {
            $body(room, |walks| &mut walks.$name)
        }
    };
}

interpreters! {
    python: PYTHON, python_start, python_step, python_locate;
    ruby: RUBY, ruby_start, ruby_step, ruby_locate;
    php: PHP, php_start, php_step, php_locate;
    perl: PERL, perl_start, perl_step, perl_locate;
}

/// Before the native walk.
#[inline(always)]
fn start_with<I: Interpreter>(room: u32, walk: impl Fn(&mut Walks) -> &mut I) -> u32 {
    let Some(capture) = sample::capture(room) else { return DONE };
    let (task, sample, pass) = (Task::current(), &capture.sample, &mut capture.runtime);
    let thread = Thread {
        salt: super::salt_of(&sample.header),
        pointer: task.thread_pointer(),
        is_main: sample.tid == sample.header.pid,
        wants_tasks: crate::maps::setting!(follows_tasks) != 0,
        frame_register: task.user_registers().get(SavedRegisters::INTERPRETER_FRAME),
        place_register: task.user_registers().get(SavedRegisters::INTERPRETER_PLACE),
    };
    let walk = walk(&mut pass.walks);
    pass.thread_state = walk.start(&thread, &mut LiveHeap);
    capture.walk.generated = walk.generated();
    DONE
}

#[inline(always)]
fn step_with<I: Interpreter>(room: u32, walk: impl Fn(&mut Walks) -> &mut I) -> u32 {
    let Some(capture) = sample::capture(room) else { return DONE };
    let (pass, Section { stack, frames, .. }) = capture.runtime_parts();
    let frame = &mut frames[usize::from(stack.frames) % MAX_FRAMES];
    match walk(&mut pass.walks).step(frame, &mut LiveHeap) {
        Step::Frame => {
            stack.frames += 1;
            stack.stack_pointers |= u32::from(frame.mark == mark::ANCHOR);
            return GO_ON;
        }
        Step::Again => return AGAIN,
        Step::End => {}
        // What led to such a place may be anything.
        Step::Damaged => (stack.frames, stack.gap) = (0, Gap::Unreadable as u32),
    }
    DONE
}

/// Gives [`GO_ON`] if it has found the parts of the last frame's function.
#[inline(always)]
fn locate_with<I: Interpreter>(room: u32, walk: impl Fn(&mut Walks) -> &mut I) -> u32 {
    let Some(capture) = sample::capture(room) else { return DONE };
    let Pass { walks, parts, .. } = &mut capture.runtime;
    *parts = Parts::default();
    if walk(walks).locate(parts, &mut LiveHeap) { GO_ON } else { DONE }
}
