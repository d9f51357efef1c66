//! How the native walk gets past code that an interpreter generates beside its loop, and that keeps no
//! frame pointer. The interpreter's own frames say what runs there.

use super::Span;
use crate::unwind::{Cursor, Memory, leave_regular_expression, leave_to_caller_in};

#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "bytemuck", derive(bytemuck::Pod, bytemuck::Zeroable))]
pub struct Generated {
    /// The loop jumps into such code, which goes on in the loop's frame. This address of the loop's
    /// stands for it; or 0.
    pub stand_in: u64,
    /// 1 if that does not hold for the innermost frame, whose code may be a library's.
    pub spares_leaf: u64,
    /// Or else the code is called from within this range, and pushes only a few registers.
    pub callers: Span,
}

impl Generated {
    /// For a cursor in generated code. Says whether it has put the cursor in the loop.
    #[inline(always)]
    pub fn stand_in(&self, cursor: &mut Cursor) -> bool {
        let applies = self.stand_in != 0 && (cursor.returns != 0 || self.spares_leaf == 0);
        if applies {
            cursor.put_at(self.stand_in);
        }
        applies
    }

    /// For a cursor in generated code. Says whether it has moved the cursor to the caller.
    #[inline(always)]
    pub fn leave(
        &self,
        cursor: &mut Cursor,
        mut is_call: impl FnMut(u64) -> bool,
        stack: &mut impl Memory,
    ) -> bool {
        let Span { address, len } = self.callers;
        leave_regular_expression(cursor, &mut is_call, stack)
            || (len != 0 && leave_to_caller_in(address, len, cursor, is_call, stack))
    }
}
