//! The BPF programs that are loaded now. Asking the kernel takes microseconds and gives sizes;
//! reading `/proc/kallsyms` again would take a tenth of a second and give none.

use std::os::fd::{AsRawFd as _, FromRawFd as _, OwnedFd};

use crate::model::text_of;
use crate::names::hex;

const PROG_GET_NEXT_ID: u32 = 11;
const PROG_GET_FD_BY_ID: u32 = 13;
const OBJ_GET_INFO_BY_FD: u32 = 15;
/// The kernel's limit for one program.
const MOST_FUNCTIONS: usize = 256;

pub struct Function {
    pub start: u64,
    pub size: u64,
    /// Of the whole program, in the kernel's form: `bpf_prog_TAG_NAME`.
    pub name: String,
}

/// The start of `struct bpf_prog_info`.
#[repr(C)]
#[derive(Default)]
struct ProgramInfo {
    _type_and_id: [u32; 2],
    tag: [u8; 8],
    _code_to_maps: [u64; 6],
    name: [u8; 16],
    _device: [u64; 3],
    address_count: u32,
    size_count: u32,
    addresses: u64,
    sizes: u64,
}

/// # Safety
/// `attributes` must be laid out as `command` takes them, and what they point to must be writable.
unsafe fn bpf<T>(command: u32, attributes: &mut T) -> Option<i32> {
    let attributes = std::ptr::from_mut(attributes);
    // SAFETY: the caller's promise.
    let result = unsafe { libc::syscall(libc::SYS_bpf, command, attributes, size_of::<T>()) };
    (result >= 0).then_some(result as i32)
}

pub fn loaded_functions() -> Vec<Function> {
    let ids = std::iter::successors(Some(0), |&id: &u32| {
        let mut attributes = [id, 0];
        // SAFETY: the command takes an id, and writes the next one after it.
        unsafe { bpf(PROG_GET_NEXT_ID, &mut attributes) }.map(|_| attributes[1])
    });
    ids.skip(1).filter_map(functions_of).flatten().collect()
}

fn functions_of(id: u32) -> Option<Vec<Function>> {
    // SAFETY: the command takes an id, and gives a new descriptor.
    let program = unsafe { OwnedFd::from_raw_fd(bpf(PROG_GET_FD_BY_ID, &mut [id, 0])?) };
    let (mut addresses, mut sizes) = ([0u64; MOST_FUNCTIONS], [0u32; MOST_FUNCTIONS]);
    let mut info = ProgramInfo {
        address_count: MOST_FUNCTIONS as u32,
        size_count: MOST_FUNCTIONS as u32,
        addresses: addresses.as_mut_ptr() as u64,
        sizes: sizes.as_mut_ptr() as u64,
        ..ProgramInfo::default()
    };
    #[repr(C)]
    struct Attributes(i32, u32, *mut ProgramInfo);
    let mut attributes = Attributes(program.as_raw_fd(), size_of_val(&info) as u32, &raw mut info);
    // SAFETY: `info` and its two arrays are as long as they are said to be.
    unsafe { bpf(OBJ_GET_INFO_BY_FD, &mut attributes) }?;
    let name = text_of(info.name.split(|&byte| byte == 0).next()?);
    let name = format!("bpf_prog_{}_{name}", hex(&info.tag));
    let functions = addresses.into_iter().zip(sizes).take_while(|&(start, _)| start != 0);
    let function = |(start, size)| Function { start, size: u64::from(size), name: name.clone() };
    Some(functions.map(function).collect())
}
