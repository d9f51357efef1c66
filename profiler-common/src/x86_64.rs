//! What the kernel programs must know of x86-64, apart from unwinding and system calls.

/// The member of `thread_struct` that starts with the thread pointer.
pub const THREAD_POINTER: &str = "fsbase";
/// A process gets larger addresses only if it asks for them.
pub const USER_ADDRESS_BITS: u32 = 47;

/// Whether this is the `pthread_t` of the thread that has this thread pointer.
#[inline(always)]
pub fn is_id_of_thread(id: u64, pointer: u64) -> bool {
    id == pointer
}
