//! Keeps secrets out of memory that is no longer used.

use std::alloc::{GlobalAlloc, Layout, System};
use std::ffi::{CStr, c_char};
use std::sync::atomic::{AtomicBool, Ordering};

/// Parsers and TLS make copies that no wrapper of ours could reach.
struct Wiping;

#[global_allocator]
static ALLOCATOR: Wiping = Wiping;
static IS_WIPING: AtomicBool = AtomicBool::new(false);

/// Whether this process, and those that it forks, zero each block of memory as they free it.
pub fn wipe_freed_memory(wipes: bool) {
    IS_WIPING.store(wipes, Ordering::Relaxed);
}

// SAFETY: every block comes from `System` and returns to it, with the layout that it was given.
unsafe impl GlobalAlloc for Wiping {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promises are those that `System` asks.
        unsafe { System.alloc(layout) }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: as above.
        unsafe { System.alloc_zeroed(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the block has this size, and is the caller's until it is returned.
        unsafe {
            if IS_WIPING.load(Ordering::Relaxed) {
                libc::explicit_bzero(block.cast(), layout.size());
            }
            System.dealloc(block, layout);
        }
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: the caller promises that `size` is valid for this alignment; the copy fits both blocks.
        unsafe {
            if !IS_WIPING.load(Ordering::Relaxed) {
                return System.realloc(block, layout, size);
            }
            let moved = System.alloc(Layout::from_size_align_unchecked(size, layout.align()));
            if !moved.is_null() {
                moved.copy_from_nonoverlapping(block, layout.size().min(size));
                self.dealloc(block, layout);
            }
            moved
        }
    }
}

/// Empties each variable of this process whose name and value are chosen. Unlike removing it, that also clears what
/// `/proc/PID/environ` shows. The process must have one thread, as for [`super::fork`].
pub fn wipe_variables(is_chosen: impl Fn(&[u8], &[u8]) -> bool) {
    unsafe extern "C" {
        static environ: *const *mut c_char;
    }
    // SAFETY: `environ` is null, or lists writable C strings up to a null. No other thread reads or changes them.
    unsafe {
        let mut next = environ;
        while let Some(&entry) = next.as_ref().filter(|entry| !entry.is_null()) {
            let text = CStr::from_ptr(entry).to_bytes();
            let start = text.iter().position(|&byte| byte == b'=').map(|sign| sign + 1);
            if let Some(start) = start.filter(|&start| is_chosen(&text[..start - 1], &text[start..])) {
                libc::explicit_bzero(entry.add(start).cast(), text.len() - start);
            }
            next = next.add(1);
        }
    }
}
