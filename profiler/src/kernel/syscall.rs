//! The `bpf` system call, for the commands that aya does not offer.

use std::io;
use std::os::fd::{AsFd as _, AsRawFd as _, BorrowedFd, FromRawFd as _, OwnedFd};

use aya::maps::{HashMap, IterableMap as _, MapData};
use bytemuck::Pod;

use super::programs::Shared;

/// The values of `enum bpf_cmd`.
#[derive(Clone, Copy)]
pub(super) enum Command {
    MapCreate = 0,
    ProgramLoad = 5,
    ProgramRun = 10,
    ProgramNextId = 11,
    ProgramById = 13,
    ObjectInfo = 15,
    MapLookupBatch = 24,
}

/// # Safety
/// `attributes` must be laid out as `command` takes them, and what they point to must be valid.
unsafe fn bpf<T>(command: Command, attributes: &mut T) -> io::Result<i32> {
    let attributes = std::ptr::from_mut(attributes);
    // SAFETY: the caller's promise.
    let result =
        unsafe { libc::syscall(libc::SYS_bpf, command as i32, attributes, size_of::<T>()) };
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(result as i32) }
}

/// # Safety
/// As for [`bpf`], and the command must give a new descriptor.
pub(super) unsafe fn open<T>(command: Command, attributes: &mut T) -> io::Result<OwnedFd> {
    // SAFETY: the caller's promise.
    unsafe { Ok(OwnedFd::from_raw_fd(bpf(command, attributes)?)) }
}

/// Runs a raw tracepoint's program once, with one argument.
pub(super) fn run_program(program: BorrowedFd, argument: u64) -> io::Result<()> {
    #[repr(C)]
    #[derive(Default)]
    struct Attributes {
        program: i32,
        _result_to_duration: [u32; 9],
        context_len: u32,
        _context_out_len: u32,
        context: u64,
    }
    let mut attributes = Attributes {
        program: program.as_raw_fd(),
        context_len: size_of::<u64>() as u32,
        context: &raw const argument as u64,
        ..Attributes::default()
    };
    // SAFETY: these are the command's first attributes, and the context outlives the call.
    unsafe { bpf(Command::ProgramRun, &mut attributes) }.map(drop)
}

/// Everyone's programs, but for those that are unloaded while this runs.
pub fn loaded_programs() -> impl Iterator<Item = OwnedFd> {
    let ids = std::iter::successors(Some(0), |&id: &u32| {
        let mut attributes = [id, 0];
        // SAFETY: the command takes an id, and writes the next one after it.
        unsafe { bpf(Command::ProgramNextId, &mut attributes) }.ok().map(|_| attributes[1])
    });
    // SAFETY: the command takes an id, and gives a new descriptor.
    ids.skip(1).filter_map(|id| unsafe { open(Command::ProgramById, &mut [id, 0]) }.ok())
}

/// Members that this kernel does not have must be 0, and stay so.
///
/// # Safety
/// `info` must be the start of a `bpf_prog_info`, whose arrays are as long as it says.
pub unsafe fn read_program_info<T>(program: BorrowedFd, info: &mut T) -> io::Result<()> {
    #[repr(C)]
    struct Attributes<T>(i32, u32, *mut T);
    let mut attributes = Attributes(program.as_raw_fd(), size_of::<T>() as u32, info);
    // SAFETY: the caller's promise.
    unsafe { bpf(Command::ObjectInfo, &mut attributes) }.map(drop)
}

/// aya's iterator makes two system calls for each entry, and starts again when one is deleted.
pub fn read_all<K: Pod, V: Pod>(map: &HashMap<MapData, Shared<K>, Shared<V>>) -> Vec<(K, V)> {
    const BATCH: usize = 256;
    #[repr(C)]
    struct Attributes<K, V> {
        from: *const u64,
        next: *mut u64,
        keys: *mut K,
        values: *mut V,
        count: u32,
        map: i32,
        flags: [u64; 2],
    }
    let (mut keys, mut values) = (vec![K::zeroed(); BATCH], vec![V::zeroed(); BATCH]);
    let (mut entries, mut from) = (Vec::new(), 0);
    loop {
        let mut next = 0;
        let mut attributes = Attributes {
            from: &raw const from,
            next: &raw mut next,
            keys: keys.as_mut_ptr(),
            values: values.as_mut_ptr(),
            count: BATCH as u32,
            map: map.map().fd().as_fd().as_raw_fd(),
            flags: [0; 2],
        };
        // SAFETY: aya has checked the sizes of `K` and `V`, and there is room for `count` of each.
        let error = unsafe { bpf(Command::MapLookupBatch, &mut attributes) }.err();
        // The last batch comes with ENOENT.
        if error.as_ref().is_none_or(|error| error.kind() == io::ErrorKind::NotFound) {
            let batch = keys.iter().copied().zip(values.iter().copied());
            entries.extend(batch.take(attributes.count as usize));
        }
        if error.is_some() {
            return entries;
        }
        from = next;
    }
}
