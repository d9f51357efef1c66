use super::rule::kind;
use super::{Cursor, Rule, idioms};
use crate::stack_end::StackEnd;
use crate::unwind::{Memory, Step};

// Where `ucontext_t` keeps the interrupted registers.
const CONTEXT_BP: u64 = 120;
const CONTEXT_SP: u64 = 160;
const CONTEXT_IP: u64 = 168;

const FRAME_POINTER: Rule = Rule::from_bp(16, Some(-16));

/// Moves `cursor` to its caller by `rule`, which is the one at [`Cursor::address`].
#[inline(always)]
pub fn step(cursor: &mut Cursor, mut rule: Rule, memory: &mut impl Memory) -> Step {
    if rule == Rule::UNCOVERED {
        rule = idioms::rule_for(cursor, memory);
    }
    let mut failure = StackEnd::Unreadable;
    let base = match rule.kind() {
        kind::FROM_SP => cursor.sp,
        kind::FROM_BP => cursor.bp,
        kind::PLT => {
            rule = Rule::FRAMELESS;
            cursor.sp.wrapping_add(if cursor.ip % 16 >= 11 { 8 } else { 0 })
        }
        kind::UNCOVERED | kind::STACK_SWITCH => {
            failure = StackEnd::NoFramePointer;
            let leads_down = rule == Rule::UNCOVERED && cursor.bp < cursor.sp;
            if leads_down || cursor.bp == 0 || !cursor.bp.is_multiple_of(8) {
                return Step::End(failure);
            }
            rule = FRAME_POINTER;
            cursor.bp
        }
        // A new thread's stack has nothing on it, and often no page yet.
        kind::CLONED if memory.word(cursor.sp).unwrap_or(0) == 0 => {
            return Step::End(StackEnd::Root);
        }
        kind::CLONED => {
            rule = Rule::FRAMELESS;
            cursor.sp
        }
        kind::SIGNAL => return leave_signal_handler(cursor, memory),
        kind::INJECTED => return leave_injected_call(cursor, rule.offset(), memory),
        kind::REALIGNED => return leave_realigned(cursor, rule.offset(), memory),
        kind::GO_CALLED..=kind::GO_RETURNS => return enter_goroutine(cursor, rule, memory),
        kind::ROOT => return Step::End(StackEnd::Root),
        _ => return Step::Odd,
    };

    let cfa = base.wrapping_add(rule.offset());
    let return_slot = cfa.wrapping_sub(8);
    // The slot may be in the red zone: a leaf saves registers there, and a pop leaves its value there.
    let bp_slot = return_slot.wrapping_sub(rule.bp_distance());
    let Some((bp, ip)) = memory.words(bp_slot, return_slot) else {
        return Step::End(failure);
    };
    if bp_slot != return_slot {
        cursor.bp = bp;
    }
    // A coroutine begins with both at zero. A leaf's table may be wrong, and lead to any two zeros.
    if ip | cursor.bp == 0 && cursor.returns != 0 && failure == StackEnd::Unreadable {
        return Step::End(StackEnd::Root);
    }
    (cursor.ip, cursor.sp, cursor.returns) = (ip, cfa, 1);
    Step::Caller
}

#[inline(always)]
fn leave_signal_handler(cursor: &mut Cursor, memory: &mut impl Memory) -> Step {
    let at = |offset: u64| cursor.sp.wrapping_add(offset);
    let Some(ip) = memory.word(at(CONTEXT_IP)) else {
        return Step::End(StackEnd::Unreadable);
    };
    let Some((bp, sp)) = memory.words(at(CONTEXT_BP), at(CONTEXT_SP)) else {
        return Step::End(StackEnd::Unreadable);
    };
    *cursor = Cursor { ip, sp, bp, returns: 0 };
    Step::Interrupted
}

#[inline(always)]
fn leave_injected_call(cursor: &mut Cursor, offset: u64, memory: &mut impl Memory) -> Step {
    let sp = cursor.sp.wrapping_add(offset);
    let Some((bp, ip)) = memory.words(sp.wrapping_sub(16), sp.wrapping_sub(8)) else {
        return Step::End(StackEnd::Unreadable);
    };
    *cursor = Cursor { ip, sp, bp: if offset > 8 { bp } else { cursor.bp }, returns: 0 };
    Step::Caller
}

#[inline(always)]
fn leave_realigned(cursor: &mut Cursor, below_bp: u64, memory: &mut impl Memory) -> Step {
    let Some((sp, bp)) = memory.words(cursor.bp.wrapping_sub(below_bp), cursor.bp) else {
        return Step::End(StackEnd::Unreadable);
    };
    let Some(ip) = memory.word(sp.wrapping_sub(8)) else { return Step::End(StackEnd::Unreadable) };
    *cursor = Cursor { ip, sp, bp, returns: 1 };
    Step::Caller
}

#[inline(always)]
fn enter_goroutine(cursor: &mut Cursor, rule: Rule, memory: &mut impl Memory) -> Step {
    let Some(on_top) = memory.word(cursor.sp) else { return Step::End(StackEnd::Unreadable) };
    let Some(go) = memory.go_thread() else { return Step::End(StackEnd::Unreadable) };
    if go.goroutine == 0 || (rule == Rule::GO_PARKS && on_top != go.goroutine) {
        return Step::End(StackEnd::Root);
    }
    // Back on the goroutine's stack, the runtime clears what it had saved.
    let sp = if go.stack.contains(cursor.sp) { cursor.sp } else { go.stack.saved_sp };
    let (ip, bp) = (go.saved_ip, go.saved_frame_pointer);
    *cursor = Cursor { ip, sp, bp, returns: u64::from(rule != Rule::GO_RESUMES) };
    if rule == Rule::GO_RETURNS {
        let Some(ip) = memory.word(sp) else { return Step::End(StackEnd::Unreadable) };
        (cursor.ip, cursor.sp) = (ip, sp.wrapping_add(8));
    }
    Step::Caller
}

#[cfg(test)]
mod tests {
    use super::*;

    const BASE: u64 = 0x7000;

    struct Stack<'a> {
        words: &'a [u64],
        code: Option<[u8; 8]>,
    }

    impl Memory for Stack<'_> {
        fn word(&mut self, address: u64) -> Option<u64> {
            self.words.get(address.checked_sub(BASE)? as usize / 8).copied()
        }

        fn code(&mut self, _: u64) -> Option<u64> {
            self.code.map(u64::from_le_bytes)
        }
    }

    fn stepped(bp: u64, rule: Rule, words: &[u64], code: Option<[u8; 8]>) -> (Step, [u64; 3]) {
        let mut cursor = Cursor { ip: 0x100b, sp: BASE, bp, returns: 0 };
        let step = step(&mut cursor, rule, &mut Stack { words, code });
        (step, [cursor.ip, cursor.sp - BASE, cursor.bp])
    }

    #[test]
    fn rows_restore_the_return_address_and_the_frame_pointer() {
        let words = [10, 11, 12, 13];
        let by = |rule| stepped(BASE + 8, rule, &words, None);
        assert_eq!(by(Rule::FRAMELESS), (Step::Caller, [10, 8, BASE + 8]));
        assert_eq!(by(Rule::from_sp(32, Some(-24))), (Step::Caller, [13, 32, 11]));
        assert_eq!(by(Rule::from_bp(16, Some(-16))), (Step::Caller, [12, 24, 11]));
        assert_eq!(by(Rule::PLT), (Step::Caller, [11, 16, BASE + 8]));
        assert_eq!(by(Rule::from_sp(40, None)).0, Step::End(StackEnd::Unreadable));
    }

    #[test]
    fn a_realigned_frame_has_its_callers_stack_pointer_stored() {
        let stepped = stepped(BASE + 8, Rule::realigned(8), &[BASE + 32, 11, 12, 13], None);
        assert_eq!(stepped, (Step::Caller, [13, 32, 11]));
    }

    #[test]
    fn a_frame_pointer_is_read_from_the_red_zone() {
        let mut cursor = Cursor { ip: 0x100b, sp: BASE + 8, bp: 5, returns: 0 };
        step(&mut cursor, Rule::from_sp(8, Some(-16)), &mut Stack { words: &[10, 11], code: None });
        assert_eq!(cursor, Cursor { ip: 11, sp: BASE + 16, bp: 10, returns: 1 });
    }

    #[test]
    fn a_zero_frame_pointer_is_no_root() {
        let (step, _) = stepped(0, Rule::UNCOVERED, &[10, 11], None);
        assert_eq!(step, Step::End(StackEnd::NoFramePointer));
    }

    #[test]
    fn a_prologue_in_uncovered_code_does_not_skip_its_caller() {
        let push_bp = [0x55, 0x48, 0x89, 0xe5, 0, 0, 0, 0];
        let (_, [ip, ..]) = stepped(BASE + 8, Rule::UNCOVERED, &[10, 11, 12], Some(push_bp));
        assert_eq!(ip, 10);
    }

    #[test]
    fn what_does_not_fit_a_row_is_odd() {
        for offset in [(256 << 10) + 8, 512 << 10, (1 << 20) + 16, (8 << 20) - 16] {
            let rule = Rule::from_bits(Rule::from_sp(offset, Some(-56)).bits());
            let parts = (rule.kind(), rule.offset(), rule.bp_distance());
            assert_eq!(parts, (kind::FROM_SP, offset as u64, 48));
        }
        for (offset, bp) in [(8 << 20, None), (12, None), (0, None), (256, Some(-136))] {
            assert_eq!(Rule::from_sp(offset, bp), Rule::ODD);
        }
    }
}
