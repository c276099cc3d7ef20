//! Allocators that soon run out.

use std::alloc::{self, GlobalAlloc, Layout, System};
use std::ptr::{self, NonNull};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use tenon::memory::{ALIGNMENT, Allocator};

const MAX_BUFFER_BYTES: usize = 4 << 20;
const MAX_BLOCK_BYTES: usize = 64 << 20;

/// For tensors, weights and arenas.
#[derive(Default)]
pub struct Buffers {
    live_bytes: AtomicUsize,
}

// SAFETY: each block is a new one from the global allocator.
unsafe impl Allocator for Buffers {
    fn allocate(&self, size: usize) -> Option<NonNull<u8>> {
        let take = |live: usize| live.checked_add(size).filter(|&sum| sum <= MAX_BUFFER_BYTES);
        self.live_bytes.fetch_update(Relaxed, Relaxed, take).ok()?;
        // SAFETY: Tenon never asks for 0 bytes.
        NonNull::new(unsafe { alloc::alloc(layout_of(size)) })
    }

    unsafe fn deallocate(&self, block: NonNull<u8>, size: usize) {
        self.live_bytes.fetch_sub(size, Relaxed);
        // SAFETY: `allocate` made it with this layout.
        unsafe { alloc::dealloc(block.as_ptr(), layout_of(size)) };
    }
}

fn layout_of(size: usize) -> Layout {
    Layout::from_size_align(size, ALIGNMENT).unwrap()
}

/// Refuses large blocks. Code that takes a size from its input and cannot cope with a refusal then
/// aborts, and so is found.
struct SmallBlocks;

#[global_allocator]
static GLOBAL: SmallBlocks = SmallBlocks;

// SAFETY: it refuses, or does as the system's allocator does.
unsafe impl GlobalAlloc for SmallBlocks {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        if layout.size() > MAX_BLOCK_BYTES {
            return ptr::null_mut();
        }
        // SAFETY: the caller vouches for the layout.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: every block is the system's.
        unsafe { System.dealloc(block, layout) }
    }
}
