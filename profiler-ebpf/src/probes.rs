//! Reads what the kernel keeps of the uprobes that a thread has met.

use profiler_common::settings::{Field, Settings};
use profiler_common::unwind::probes::Probes;

use crate::task::{Task, offset, probe_member};

#[inline(always)]
pub fn read(probes: &mut Probes) {
    (probes.has_met_one, probes.page, probes.return_count) = (0, 0, 0);
    if offset(Field::ReturnAddress) == Settings::ABSENT as usize {
        return;
    }
    let task = Task::current();
    let state: u64 = probe_member(task.0 as u64, Field::TaskUprobes);
    if state == 0 {
        return;
    }
    let area = probe_member(task.mm().0 + offset(Field::MmUprobes) as u64, Field::UprobesArea);
    (probes.has_met_one, probes.page) = (1, probe_member(area, Field::AreaAddress));
    probes.copy_address = probe_member(state, Field::SteppedCopy);
    probes.original_address = probe_member(state, Field::SteppedAddress);
    let mut pending: u64 = probe_member(state, Field::UprobesReturns);
    for diverted in &mut probes.returns {
        if pending == 0 {
            break;
        }
        diverted.entry_sp = probe_member(pending, Field::ReturnStack);
        diverted.return_address = probe_member(pending, Field::ReturnAddress);
        probes.return_count += 1;
        pending = probe_member(pending, Field::ReturnNext);
    }
}

/// Whether a return probe has taken the place of the return address at `sp`.
#[inline(always)]
pub fn is_diverted(task: Task, sp: u64) -> bool {
    let steps = [Field::TaskUprobes, Field::UprobesReturns, Field::ReturnStack];
    steps.into_iter().fold(task.0 as u64, probe_member) == sp
}
