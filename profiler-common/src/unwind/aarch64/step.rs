use super::rule::{Layout, kind};
use super::{Cursor, Rule, idioms};
use crate::stack_end::StackEnd;
use crate::unwind::{Memory, Step};

// Where a signal's frame keeps the interrupted `x29` and `x30`, and `sp` and `pc`.
const CONTEXT_RECORD: u64 = 544;
const CONTEXT_PLACE: u64 = 560;
/// A function that is stepped by its frame pointer is taken to have no more than this above its record.
const MOST_ABOVE_RECORD: u64 = 1024;
const UNREADABLE: Step = Step::End(StackEnd::Unreadable);

/// Moves `cursor` to its caller by `rule`, which is the one at [`Cursor::address`].
#[inline(always)]
pub fn step(cursor: &mut Cursor, mut rule: Rule, memory: &mut impl Memory) -> Step {
    if rule == Rule::UNCOVERED {
        rule = idioms::rule_for(cursor, memory);
    }
    match rule.kind() {
        kind::FROM_SP => leave_by_sp(cursor, rule.near_layout(), memory),
        kind::FAR => leave_by_sp(cursor, rule.far_layout(), memory),
        kind::FROM_BP => leave(cursor, cursor.bp, rule.near_layout(), memory),
        kind::UNCOVERED => leave_by_record(cursor, cursor.bp, memory),
        kind::RECORD_ON_TOP => leave_by_record(cursor, cursor.sp, memory),
        kind::SIGNAL => leave_signal_handler(cursor, memory),
        kind::INJECTED => leave_injected_call(cursor, rule.go_size(), memory),
        kind::GO_BY_BP => {
            leave(cursor, cursor.bp.wrapping_add(8), Layout::of_go(rule.go_size()), memory)
        }
        kind::GO_CALLED | kind::GO_RESUMES | kind::GO_BY_SAVED_SP | kind::GO_BY_DEPTH => {
            enter_goroutine(cursor, rule, memory)
        }
        kind::ROOT => Step::End(StackEnd::Root),
        _ => Step::Odd,
    }
}

#[inline(always)]
fn leave_by_sp(cursor: &mut Cursor, layout: Layout, memory: &mut impl Memory) -> Step {
    let mut sp = cursor.sp;
    if cursor.link == Cursor::LOOSE && layout.below == 8 {
        // This function has a record too, and `x29` says how much higher than thought.
        let gap = cursor.bp.wrapping_sub(sp.wrapping_add(layout.slot).wrapping_sub(8));
        sp = sp.wrapping_add(if gap <= MOST_ABOVE_RECORD && gap.is_multiple_of(16) {
            gap
        } else {
            0
        });
    }
    leave(cursor, sp, layout, memory)
}

#[inline(always)]
fn leave(cursor: &mut Cursor, base: u64, layout: Layout, memory: &mut impl Memory) -> Step {
    let (mut ip, mut bp) = (cursor.link, cursor.bp);
    if !layout.has_link && cursor.link().is_none() {
        // Either its address was put in a new stack's first registers, or its table is wrong.
        return if bp == 0 { Step::End(StackEnd::Root) } else { Step::Odd };
    }
    if layout.has_link || layout.has_bp {
        let slot = base.wrapping_add(layout.slot);
        let Some((low, high)) = memory.words(slot.wrapping_sub(layout.below), slot) else {
            return UNREADABLE;
        };
        (ip, bp) = (if layout.has_link { high } else { ip }, if layout.has_bp { low } else { bp });
    }
    // A coroutine begins with both at zero. A leaf's table may be wrong, and lead to any two zeros.
    if ip | bp == 0 && cursor.returns != 0 {
        return Step::End(StackEnd::Root);
    }
    *cursor = Cursor::returning(memory.unsigned(ip), base.wrapping_add(layout.size), bp);
    Step::Caller
}

#[inline(always)]
fn leave_by_record(cursor: &mut Cursor, record: u64, memory: &mut impl Memory) -> Step {
    if record < cursor.sp || !record.is_multiple_of(8) {
        return Step::End(StackEnd::NoFramePointer);
    }
    let Some((bp, ip)) = memory.words(record, record.wrapping_add(8)) else {
        return Step::End(StackEnd::NoFramePointer);
    };
    let caller = Cursor::returning(memory.unsigned(ip), record.wrapping_add(16), bp);
    *cursor = Cursor { link: Cursor::LOOSE, ..caller };
    Step::Caller
}

#[inline(always)]
fn leave_signal_handler(cursor: &mut Cursor, memory: &mut impl Memory) -> Step {
    let mut pair = |offset: u64| {
        let at = cursor.sp.wrapping_add(offset);
        memory.words(at, at.wrapping_add(8))
    };
    let Some((bp, link)) = pair(CONTEXT_RECORD) else { return UNREADABLE };
    let Some((sp, ip)) = pair(CONTEXT_PLACE) else { return UNREADABLE };
    *cursor = Cursor { ip, sp, bp, link, returns: 0 };
    Step::Interrupted
}

/// Go's handler has pushed the interrupted `x30` in 16 bytes of its own.
#[inline(always)]
fn leave_injected_call(cursor: &mut Cursor, size: u64, memory: &mut impl Memory) -> Step {
    let pushed = cursor.sp.wrapping_add(size);
    let Some(link) = memory.word(pushed) else { return UNREADABLE };
    let (bp, ip) = match size {
        0 => (cursor.bp, cursor.link),
        _ => match memory.words(cursor.sp.wrapping_sub(8), cursor.sp) {
            Some(record) => record,
            None => return UNREADABLE,
        },
    };
    *cursor = Cursor { ip, sp: pushed.wrapping_add(16), bp, link, returns: 0 };
    Step::Caller
}

#[inline(always)]
fn enter_goroutine(cursor: &mut Cursor, rule: Rule, memory: &mut impl Memory) -> Step {
    let Some((g, depth)) = memory.words(cursor.sp, cursor.sp.wrapping_add(8)) else {
        return UNREADABLE;
    };
    let Some(go) = memory.go_thread() else { return UNREADABLE };
    let sp = match rule.kind() {
        // With no `g`, the word is the stack pointer itself.
        kind::GO_BY_DEPTH if g == 0 => depth,
        kind::GO_BY_DEPTH if g == go.goroutine => go.stack.top.wrapping_sub(depth),
        kind::GO_BY_DEPTH => go.system.top.wrapping_sub(depth),
        _ if go.goroutine == 0 => return Step::End(StackEnd::Root),
        // Back on the goroutine's stack, the runtime clears what it had saved.
        _ if go.stack.contains(cursor.sp) => cursor.sp,
        _ => go.stack.saved_sp,
    };
    if rule.kind() >= kind::GO_BY_SAVED_SP {
        return leave(cursor, sp, Layout::of_go(rule.go_size()), memory);
    }
    let resumes = rule == Rule::GO_RESUMES;
    let link = if resumes && go.saved_link == 0 { cursor.link } else { go.saved_link };
    *cursor = Cursor {
        ip: go.saved_ip,
        sp,
        bp: go.saved_frame_pointer,
        link,
        returns: (!resumes).into(),
    };
    Step::Caller
}

#[cfg(test)]
mod tests {
    use super::super::Saved;
    use super::*;

    const SP: u64 = 0x10_0000;

    /// Every word holds its own address, with a signature.
    struct Addresses;

    impl Memory for Addresses {
        fn word(&mut self, address: u64) -> Option<u64> {
            Some(address | 0x2a << 48)
        }

        fn code(&mut self, _: u64) -> Option<u64> {
            None
        }

        fn unsigned(&self, address: u64) -> u64 {
            address % (1 << 48)
        }
    }

    fn stepped(mut cursor: Cursor, rule: Rule) -> (Step, [u64; 3]) {
        let step = step(&mut cursor, Rule::from_bits(rule.bits()), &mut Addresses);
        (step, [cursor.ip, cursor.sp, Addresses.unsigned(cursor.bp)])
    }

    #[test]
    fn a_row_gives_back_what_it_was_made_of_or_is_odd() {
        let (start, mut fitting) = (Cursor { link: 8, ..Cursor::interrupted(4, SP, 2 * SP) }, 0);
        for size in [0, 16, 24, 272, 4096, 0xfff0, 0x1_fff0, 0x2_0000, 0x7f_fff0, 0x80_0000] {
            let slots = || [-8, -16, -24, -248, -256, -size, 8 - size, 248 - size].map(Some);
            let pairs = slots().into_iter().chain([None]).flat_map(|link| {
                slots().into_iter().chain([None]).map(move |bp| Saved { link, bp })
            });
            for saved in pairs {
                for (base, rule) in
                    [(start.sp, Rule::from_sp(size, saved)), (start.bp, Rule::from_bp(size, saved))]
                {
                    let cfa = base + size as u64;
                    let value =
                        |at: Option<i64>, kept| at.map_or(kept, |at| cfa.wrapping_add_signed(at));
                    let right = [value(saved.link, start.link), cfa, value(saved.bp, start.bp)];
                    if rule != Rule::ODD {
                        assert_eq!(stepped(start, rule), (Step::Caller, right), "{size} {saved:?}");
                        fitting += 1;
                    }
                }
            }
        }
        assert!(fitting > 250, "{fitting}");
    }

    #[test]
    fn a_record_in_the_middle_of_a_frame_does_not_shift_the_callers() {
        let loose = Cursor { link: Cursor::LOOSE, ..Cursor::returning(4, SP, SP + 160) };
        let rule = Rule::from_sp(48, Saved { link: Some(-24), bp: Some(-32) });
        assert_eq!(stepped(loose, rule), (Step::Caller, [SP + 168, SP + 192, SP + 160]));
        assert_eq!(stepped(Cursor { link: 0, ..loose }, rule).1[1], SP + 48);
    }

    #[test]
    fn a_caller_has_no_link_register() {
        let end = |bp| stepped(Cursor::returning(4, SP, bp), Rule::FRAMELESS).0;
        assert_eq!([end(0), end(SP)], [Step::End(StackEnd::Root), Step::Odd]);
    }
}
