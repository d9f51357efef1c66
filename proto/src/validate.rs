//! Checks a batch once, so that readers can index its tables freely.

use crate::{BATCH_VERSION, Batch, BodyError, Change, CounterGroup, Process, Profile};

/// Readers expand every stack into its functions, inlined ones included. These bound that work.
const MAX_STACK_FUNCTIONS: usize = 1 << 16;
const MAX_BATCH_FUNCTIONS: usize = 1 << 25;

type Checked = Result<(), String>;

impl Batch {
    /// Checks the version, and that every index lies inside its table.
    pub fn validate(&self) -> Result<(), BodyError> {
        match self.version {
            0 => Err(BodyError::Invalid("it has no version".into())),
            1..=BATCH_VERSION => self.check().map_err(BodyError::Invalid),
            later => Err(BodyError::LaterVersion(later)),
        }
    }

    fn check(&self) -> Checked {
        if self.strings.first().is_none_or(|first| !first.is_empty()) {
            return Err("its first string is not empty".into());
        }
        if self.end_ns < self.start_ns {
            return Err("it ends before it starts".into());
        }
        for module in &self.modules {
            self.check_strings([
                module.path,
                module.build_id,
                module.content_hash,
                module.runtime,
            ])?;
        }
        for frame in &self.frames {
            inside(frame.module, self.modules.len(), "module")?;
            self.check_strings([frame.unnamed_reason])?;
            frame
                .lines
                .iter()
                .try_for_each(|line| self.check_strings([line.function, line.file]))?;
        }
        self.check_stacks()?;
        self.processes.iter().try_for_each(|process| self.check_process(process))?;
        let of_memory = self.memory.iter().flat_map(|memory| &memory.profiles);
        self.profiles
            .iter()
            .chain(of_memory)
            .try_for_each(|profile| self.check_profile(profile))?;
        self.counters.iter().try_for_each(|group| self.check_counters(group))
    }

    fn check_stacks(&self) -> Checked {
        let (mut longest, mut all) = (0, 0);
        for stack in &self.stacks {
            self.check_strings([stack.end, stack.runtime_gap, stack.wait_reason])?;
            for frames in [&stack.frames, &stack.waker_frames] {
                if let Some(highest) = frames.iter().copied().reduce(u32::max) {
                    inside(highest, self.frames.len(), "frame")?;
                }
                (longest, all) = (longest.max(frames.len()), all + frames.len());
            }
        }
        // Few batches are so large that their functions have to be counted.
        let most_lines = self.frames.iter().map(|frame| frame.lines.len()).fold(1, usize::max);
        let is_small =
            longest <= MAX_STACK_FUNCTIONS / most_lines && all <= MAX_BATCH_FUNCTIONS / most_lines;
        if is_small { Ok(()) } else { self.count_functions() }
    }

    fn count_functions(&self) -> Checked {
        let mut in_batch = 0;
        for frames in self.stacks.iter().flat_map(|it| [&it.frames, &it.waker_frames]) {
            let functions = |&frame: &u32| self.frames[frame as usize].lines.len().max(1);
            let in_stack: usize = frames.iter().map(functions).sum();
            in_batch += in_stack;
            if in_stack > MAX_STACK_FUNCTIONS {
                return Err(format!("a stack is more than {MAX_STACK_FUNCTIONS} functions deep"));
            }
            if in_batch > MAX_BATCH_FUNCTIONS {
                return Err(format!("its stacks hold more than {MAX_BATCH_FUNCTIONS} functions"));
            }
        }
        Ok(())
    }

    fn check_process(&self, process: &Process) -> Checked {
        self.check_strings([process.id, process.r#type, process.name, process.executable])?;
        let phases = process.phases.iter().chain(&process.parent_phases);
        self.check_strings(phases.map(|phase| phase.name))?;
        self.check_strings(process.attributes.iter().flat_map(|pair| [pair.key, pair.value]))
    }

    fn check_profile(&self, profile: &Profile) -> Checked {
        inside(profile.process, self.processes.len(), "process")?;
        let process = &self.processes[profile.process as usize];
        self.check_strings([profile.thread_name, profile.runtime_thread])?;
        self.check_strings([profile.thread_type, profile.trigger])?;
        self.check_strings(profile.markers.iter().map(|marker| marker.name))?;
        for sample in &profile.samples {
            inside(sample.stack, self.stacks.len(), "stack")?;
            self.check_strings([sample.waker, sample.wait_class])?;
            if let Some(change) = &sample.change {
                self.check_change(change, process)?;
            }
        }
        Ok(())
    }

    fn check_change(&self, change: &Change, process: &Process) -> Checked {
        for (reached, phases) in [
            (change.phases_reached, &process.phases),
            (change.parent_phases_reached, &process.parent_phases),
        ] {
            if let Some(last) = reached.and_then(|reached| reached.checked_sub(1)) {
                inside(last, phases.len(), "phase")?;
            }
        }
        let lists = [&change.activities_ended, &change.activities_begun, &change.values_cleared];
        self.check_strings(lists.into_iter().flatten().copied())?;
        if let Some(request) = &change.request {
            self.check_strings(request.labels.iter().flat_map(|pair| [pair.key, pair.value]))?;
            self.check_strings(request.within.iter().map(|within| within.name))?;
        }
        self.check_strings(change.values_set.iter().map(|value| value.name))
    }

    fn check_counters(&self, group: &CounterGroup) -> Checked {
        self.check_strings([group.name])?;
        self.check_strings(group.waits.iter().flat_map(|wait| [wait.waker, wait.wait_class]))?;
        group.children.iter().try_for_each(|child| self.check_counters(child))
    }

    fn check_strings(&self, indexes: impl IntoIterator<Item = u32>) -> Checked {
        indexes.into_iter().try_for_each(|index| inside(index, self.strings.len(), "string"))
    }
}

#[inline]
fn inside(index: u32, length: usize, table: &str) -> Checked {
    if (index as usize) < length {
        Ok(())
    } else {
        Err(format!("it refers to {table} {index}, in a table of {length}"))
    }
}
