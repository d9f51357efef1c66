//! Takes the hidden frames out of a batch's stacks, so that no reader of it need know of levels.

use profiler_proto::frame::Kind;
use profiler_proto::{Batch, Frame, Line, Module};

use super::{Frames, Level, OTHER_CODE, Place, Role, runtimes};

impl Frames {
    /// Samples and their weights stay as they are. Says whether any frame stayed for being the user's.
    pub fn thin(&self, batch: &mut Batch) -> bool {
        let level = self.level_or(Level::All);
        if level == Level::All || (level == Level::Code && !may_have_scripts(batch)) {
            return false;
        }
        let role_of = |place: Place<'_>| match level {
            Level::Mine => place.role(&self.mine),
            _ => place.role_in_runtime(),
        };
        let roles_of = |frame| Place::all_of(batch, frame).map(role_of).collect::<Vec<_>>();
        let roles: Vec<Vec<Role>> = batch.frames.iter().map(roles_of).collect();
        let unions: Vec<Role> = roles.iter().map(|it| it.iter().copied().collect()).collect();
        // A stack that loses frames at all loses the same ones as any other does.
        let thinned = |(index, roles): (usize, &Vec<Role>)| {
            let kept: Vec<_> = roles.iter().map(|&role| level.keeps(role, Role::SCRIPT)).collect();
            with_lines(batch, index, &kept)
        };
        let thinned: Vec<Option<u32>> = roles.iter().enumerate().map(thinned).collect();
        let other_code = (level == Level::Mine).then(|| add_other_code(batch));
        let thin = |frames: &mut Vec<u32>| {
            let role: Role = frames.iter().map(|&frame| unions[frame as usize]).collect();
            if level == Level::Code && level.keeps(Role::MACHINERY, role) {
                return;
            }
            frames.retain_mut(|frame| thinned[*frame as usize].map(|it| *frame = it).is_some());
            if frames.is_empty() {
                frames.extend(other_code);
            }
        };
        for stack in &mut batch.stacks {
            thin(&mut stack.frames);
            if !stack.waker_frames.is_empty() {
                thin(&mut stack.waker_frames);
            }
        }
        unions.iter().any(|role| role.has(Role::MINE))
    }
}

/// Most batches are of native code alone, and are not slowed down.
fn may_have_scripts(batch: &Batch) -> bool {
    batch.frames.iter().any(|frame| frame.kind() == Kind::Jit && !frame.lines.is_empty())
        || batch.modules.iter().any(|it| runtimes::is_runtime_module(batch.string(it.path)))
}

/// The frame with only the `kept` of its inlined calls, which is added where that is a new one.
fn with_lines(batch: &mut Batch, index: usize, kept: &[bool]) -> Option<u32> {
    if kept.iter().all(|&is_kept| is_kept) {
        return Some(index as u32);
    }
    let frame = &batch.frames[index];
    let lines = frame.lines.iter().zip(kept).filter(|(_, is_kept)| **is_kept);
    let lines: Vec<Line> = lines.map(|(line, _)| *line).collect();
    let frame = (!lines.is_empty()).then_some(Frame { lines, ..*frame })?;
    Some(append(&mut batch.frames, frame))
}

fn add_other_code(batch: &mut Batch) -> u32 {
    let function = append(&mut batch.strings, OTHER_CODE.into());
    let module = append(&mut batch.modules, Module::default());
    let lines = vec![Line { function, ..Line::default() }];
    append(&mut batch.frames, Frame { module, lines, ..Frame::default() })
}

fn append<T>(table: &mut Vec<T>, entry: T) -> u32 {
    table.push(entry);
    table.len() as u32 - 1
}
