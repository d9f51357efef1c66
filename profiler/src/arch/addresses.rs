use rustix::mm::{MapFlags, ProtFlags, mmap_anonymous, munmap};

/// How many bits a process's addresses can have under this kernel.
pub fn address_bits() -> u32 {
    // SAFETY: the call only reads what the kernel gave the program at its start.
    let on_first_stack = unsafe { libc::getauxval(libc::AT_RANDOM) };
    // That stack lies at the top, unless the kernel has larger addresses for those who ask.
    let far = std::ptr::without_provenance_mut(1 << 51);
    // SAFETY: the address is only a hint, so no memory is replaced; and nothing uses the page.
    let given = unsafe {
        let page = mmap_anonymous(far, 1, ProtFlags::empty(), MapFlags::PRIVATE);
        page.and_then(|page| munmap(page, 1).map(|()| page.addr() as u64))
    };
    u64::BITS - on_first_stack.max(given.unwrap_or(0)).leading_zeros()
}
