//! Puts a runtime's frames among the native ones.
//!
//! Each time that native code calls into an interpreter, its loop gets one native frame, and runs a
//! *group* of the interpreter's frames. The group goes just outside that native frame, so whatever
//! the loop calls counts as called by the group's innermost function.
//!
//! ```text
//! native    leaf  loop ······ list_sort  loop ················ main
//! runtime              key               sort_cart  <module>
//! ```

use std::ops::Range;

use profiler_common::runtime::{Frame, mark};

/// The loop's frame is far smaller. A larger step is one to another stack.
const LARGEST_FRAME: u32 = 1 << 20;

#[derive(Clone, Copy, Debug, Default)]
pub struct Native {
    pub is_loop: bool,
    /// See [`super::Reader::begins_stacks`].
    pub begins_stack: bool,
    /// Its low half. It is needed only if there are anchors.
    pub stack_pointer: u32,
}

/// An index into one of the two lists.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Slot {
    Native(usize),
    Runtime(usize),
}

#[derive(Debug, PartialEq, Eq)]
pub struct Interleaved {
    /// Leaf first.
    pub slots: Vec<Slot>,
    /// The stack begins at its last native frame here, and the walk's further frames were not its own.
    pub is_cut: bool,
    /// Every group has its loop, and every loop its group.
    pub fits: bool,
}

/// Both lists are leaf first. Groups that find no place come last.
pub fn interleave(native: &[Native], frames: &[Frame]) -> Interleaved {
    let Some(own) = frames.iter().position(|frame| frame.mark == mark::AWAITED) else {
        return of_thread(native, frames);
    };
    let mut woven = of_thread(native, &frames[..own]);
    let awaited = Slot::Runtime(frames[own].position as usize);
    let at =
        woven.slots.iter().position(|slot| *slot == awaited).map_or(woven.slots.len(), |at| at + 1);
    let awaiters = (own..frames.len()).filter(|it| mark::is_function(frames[*it].mark));
    woven.slots.splice(at..at, awaiters.map(Slot::Runtime));
    woven
}

fn of_thread(mut native: &[Native], frames: &[Frame]) -> Interleaved {
    let mut groups: Vec<Range<usize>> = Vec::with_capacity(frames.len());
    for group in frames.split_inclusive(|frame| frame.mark != mark::CALL) {
        let start = groups.last().map_or(0, |last| last.end);
        groups.push(start..start + group.len());
    }
    let anchors = frames.iter().filter(|frame| frame.mark == mark::ANCHOR);
    let mut places = places_of(anchors, native);
    let is_anchored = frames.iter().any(|frame| frame.mark == mark::ANCHOR);
    let loops =
        |native: &[Native]| Vec::from_iter((0..native.len()).filter(|it| native[*it].is_loop));
    if !is_anchored {
        places = loops(native);
    }

    let outermost = groups.len().checked_sub(1).and_then(|last| places.get(last));
    let start = outermost.and_then(|at| (*at..native.len()).find(|it| native[*it].begins_stack));
    native = &native[..start.map_or(native.len(), |start| start + 1)];
    // The innermost loop may not have linked its first frame yet, or have unlinked its last.
    let mut idle = loops(native);
    if !is_anchored {
        places = idle[usize::from(idle.len() == groups.len() + 1)..].to_vec();
        places.truncate(groups.len());
    }
    idle.retain(|at| places.binary_search(at).is_err());
    let is_innermost = |at: &usize| places.first().is_none_or(|first| at < first);
    let fits = places.len() == groups.len() && idle.len() <= 1 && idle.iter().all(is_innermost);

    let (mut slots, mut groups) =
        (Vec::with_capacity(native.len() + frames.len()), groups.into_iter());
    let shown = |group: Range<usize>| {
        group.filter(|it| mark::is_function(frames[*it].mark)).map(Slot::Runtime)
    };
    let mut places = places.into_iter().peekable();
    for at in 0..native.len() {
        slots.push(Slot::Native(at));
        slots
            .extend(places.next_if_eq(&at).and_then(|_| groups.next()).into_iter().flat_map(shown));
    }
    slots.extend(groups.flat_map(shown));
    Interleaved { slots, is_cut: start.is_some(), fits }
}

/// The native frames that hold these addresses, up to the first that none does.
fn places_of<'a>(anchors: impl Iterator<Item = &'a Frame>, native: &[Native]) -> Vec<usize> {
    let mut frames = native.windows(2).enumerate();
    let place_of = |anchor: &Frame| {
        let holds = |(_, pair): &(usize, &[Native])| {
            let size = pair[1].stack_pointer.wrapping_sub(pair[0].stack_pointer);
            (anchor.identity as u32).wrapping_sub(pair[0].stack_pointer) < size
                && size < LARGEST_FRAME
        };
        Some(frames.find(holds)?.0)
    };
    anchors.map_while(place_of).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Native frames are `L` for the loop, `G` for a stack's beginning, or `.`. Of the runtime's, a
    /// capital enters the loop, and a digit is an anchor in the native frame of that number.
    fn woven(native: &str, runtime: &str) -> String {
        let natives = (0u32..).zip(native.chars()).map(|(at, it)| Native {
            is_loop: it == 'L',
            begins_stack: it == 'G',
            stack_pointer: (at * 256).wrapping_sub(600),
        });
        let frames = runtime.chars().map(|it| match it.to_digit(10) {
            Some(at) => Frame {
                identity: (1 << 40) + u64::from(at) * 256 - 590,
                position: 0,
                mark: mark::ANCHOR,
            },
            None => Frame { mark: it.is_uppercase().into(), ..Frame::default() },
        });
        let result = interleave(&Vec::from_iter(natives), &Vec::from_iter(frames));
        let letter = |slot: &Slot| match *slot {
            Slot::Native(at) => native.as_bytes()[at] as char,
            Slot::Runtime(at) => runtime.as_bytes()[at] as char,
        };
        let notes = [(result.is_cut, '|'), (!result.fits, '?')];
        result
            .slots
            .iter()
            .map(letter)
            .chain(notes.into_iter().filter(|it| it.0).map(|it| it.1))
            .collect()
    }

    #[test]
    fn each_group_goes_outside_its_loop() {
        assert_eq!(woven(".L..L.", "aBcdE"), ".LaB..LcdE.");
        assert_eq!(woven(".L..L.", "ab1cd4"), ".Lab..Lcd.");
        assert_eq!(woven("......", "ab1cd4"), "..ab...cd.", "anchors need no known loop");
    }

    #[test]
    fn the_innermost_loop_may_have_no_group() {
        assert_eq!(woven("L.L.", "aB"), "L.LaB.");
        assert_eq!(woven("L.L.", "ab2"), "L.Lab.");
        assert_eq!(woven("L.L.", "0ab2"), "L.Lab.");
        assert_eq!(woven("L.", ""), "L.");
    }

    #[test]
    fn no_frame_is_lost_where_the_two_do_not_fit() {
        assert_eq!(woven(".L.", "AbC"), ".LA.bC?");
        assert_eq!(woven(".L.", "a1b7"), ".La.b?");
        assert_eq!(woven("L.L.L.", "A"), "LA.L.L.?");
        assert_eq!(woven("L.L.", "a0"), "La.L.?");
    }

    #[test]
    fn a_greenlet_ends_where_it_was_started() {
        assert_eq!(woven(".L.GG.L.L", "aB"), ".LaB.G|");
        assert_eq!(woven("L.L.G.L.", "A"), "L.LA.G|");
        assert_eq!(woven("G.L.G.L.", "a2"), "G.La.G|");
        assert_eq!(woven("G.L.", "A"), "G.LA.", "the main one is switching");
    }
}
