//! The source of every large allocation: the system, or the host.

use std::alloc::Layout;
use std::ptr::NonNull;

use crate::device::cpu::CACHE_LINE;

/// Every buffer starts at a multiple of this many bytes, so no vector load straddles two lines.
pub const ALIGNMENT: usize = CACHE_LINE;

/// Supplies the memory for tensors, weights and arenas.
///
/// # Safety
/// A block must be writable for `size` bytes, and used by nothing else until it is handed back.
pub unsafe trait Allocator: Send + Sync {
    /// Gives `size` bytes, never zero, at a multiple of [`ALIGNMENT`], or `None` if it cannot.
    fn allocate(&self, size: usize) -> Option<NonNull<u8>>;

    /// Takes a block back.
    ///
    /// # Safety
    /// `block` must have come from `allocate(size)` on this allocator, and not be used again.
    unsafe fn deallocate(&self, block: NonNull<u8>, size: usize);

    /// Whether a new block of `size` bytes holds zeros already.
    fn gives_zeros(&self, size: usize) -> bool {
        let _ = size;
        false
    }
}

/// Takes small blocks from the heap, and large ones straight from the kernel, so that they go back
/// to it when freed and can sit on huge pages.
pub(crate) struct SystemAllocator;

/// A huge page costs one fault and one TLB entry where small pages cost 512.
const HUGE_PAGE: usize = 2 << 20;

// SAFETY: blocks come from the global allocator or from private anonymous mappings.
unsafe impl Allocator for SystemAllocator {
    fn allocate(&self, size: usize) -> Option<NonNull<u8>> {
        if size >= HUGE_PAGE {
            return map_huge(size);
        }
        let layout = Layout::from_size_align(size.max(1), ALIGNMENT).ok()?;
        // SAFETY: the layout's size is not zero.
        NonNull::new(unsafe { std::alloc::alloc(layout) })
    }

    unsafe fn deallocate(&self, block: NonNull<u8>, size: usize) {
        // SAFETY: the size tells which way the block was made, and with what layout.
        unsafe {
            if size >= HUGE_PAGE {
                libc::munmap(block.as_ptr().cast(), size);
            } else {
                let layout = Layout::from_size_align_unchecked(size.max(1), ALIGNMENT);
                std::alloc::dealloc(block.as_ptr(), layout);
            }
        }
    }

    fn gives_zeros(&self, size: usize) -> bool {
        size >= HUGE_PAGE
    }
}

/// Gives the system the heap's free pages, which glibc keeps if any block lies above them.
pub(super) fn trim_heap() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: `malloc_trim` has no preconditions.
    unsafe {
        libc::malloc_trim(0);
    }
}

pub(super) fn page_size() -> usize {
    // SAFETY: `sysconf` has no preconditions.
    unsafe { libc::sysconf(libc::_SC_PAGESIZE) as usize }
}

/// Maps `size` bytes that start on a huge page. The tail stays on small pages, wasting nothing.
fn map_huge(size: usize) -> Option<NonNull<u8>> {
    let size = size.checked_next_multiple_of(page_size())?;
    let padded = size.checked_add(HUGE_PAGE)?;
    let access = libc::PROT_READ | libc::PROT_WRITE;
    let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
    // SAFETY: this makes a new mapping, and then trims and advises only pages inside it.
    unsafe {
        let start = libc::mmap(std::ptr::null_mut(), padded, access, flags, -1, 0);
        if start == libc::MAP_FAILED {
            return None;
        }
        let lead = start.addr().next_multiple_of(HUGE_PAGE) - start.addr();
        let block = start.byte_add(lead);
        if lead > 0 {
            libc::munmap(start, lead);
        }
        libc::munmap(block.byte_add(size), HUGE_PAGE - lead);
        #[cfg(target_os = "linux")]
        libc::madvise(block, size, libc::MADV_HUGEPAGE);
        NonNull::new(block.cast())
    }
}
