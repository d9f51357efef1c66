//! Reading the current task's memory. A page that is not resident cannot be read.

use aya_ebpf::helpers::generated as sys;

/// The smallest that a page can be, so a read that crosses no multiple of this needs only one.
pub const PAGE: usize = 4096;

/// `T` must be valid with any bits.
#[inline(always)]
pub fn read_into<T>(to: &mut T, address: u64) -> bool {
    // SAFETY: `to` has room for a `T`.
    unsafe { read_bytes(core::ptr::from_mut(to).cast(), size_of::<T>(), address) }
}

/// 0 where it cannot be read.
#[inline(always)]
pub fn word(address: u64) -> u64 {
    let mut word = 0;
    read_into(&mut word, address);
    word
}

/// # Safety
/// `to` must have room for `len` bytes, which the verifier checks too.
#[inline(always)]
pub unsafe fn read_bytes(to: *mut u8, len: usize, address: u64) -> bool {
    // SAFETY: as the caller promises.
    unsafe { sys::bpf_probe_read_user(to.cast(), len as u32, address as _) == 0 }
}

/// Gives how many bytes were written, with the NUL that ends them, or 0 where the read failed.
#[inline(always)]
pub fn read_string<const N: usize>(to: &mut [u8; N], address: u64) -> usize {
    // SAFETY: `to` has room for `N` bytes.
    let len =
        unsafe { sys::bpf_probe_read_user_str(to.as_mut_ptr().cast(), N as u32, address as _) };
    len.max(0) as usize
}
