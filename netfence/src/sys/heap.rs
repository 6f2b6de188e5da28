//! What the allocator has handed out.

/// The bytes in use. Unlike the resident size, this falls as soon as they are freed.
pub fn heap_bytes() -> usize {
    // SAFETY: It takes no argument, and reads the allocator's state under the allocator's own locks.
    let heap = unsafe { libc::mallinfo2() };
    heap.uordblks + heap.hblkhd
}
