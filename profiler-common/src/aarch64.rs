//! What the kernel programs must know of arm64, apart from unwinding and system calls.

/// The member of `thread_struct` that starts with the thread pointer. The kernel saves the pointer
/// when the thread leaves a CPU, so a new program's first thread has none until then.
pub const THREAD_POINTER: &str = "uw";
/// A process gets larger addresses only if it asks for them.
pub const USER_ADDRESS_BITS: u32 = 48;

/// Whether this is the `pthread_t` of the thread that has this thread pointer. It is the address of the
/// C library's struct, which ends at the pointer.
#[inline(always)]
pub fn is_id_of_thread(id: u64, pointer: u64) -> bool {
    id != 0 && pointer.wrapping_sub(id) < 4096
}
