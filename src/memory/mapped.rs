//! A file read through the page cache, without a copy.

use std::fs::File;
use std::io;
use std::ops::Range;

use memmap2::{Mmap, UncheckedAdvice};

use super::allocator::page_size;

/// A read-only mapping of a whole file, which must not be changed in place while this lives.
#[derive(Debug)]
pub struct MappedFile(Mmap);

impl MappedFile {
    pub fn new(file: &File) -> io::Result<Self> {
        // SAFETY: a file is mapped only for a caller of `Access::map` or of the C API, who has
        // promised to leave it unchanged.
        unsafe { Mmap::map(file) }.map(Self)
    }

    /// Stops the pages that hold these addresses from counting towards the process's memory.
    /// They stay readable, and come back from the page cache when touched.
    pub fn evict(&self, addresses: Range<usize>) {
        let base = self.0.as_ptr().addr();
        let start = addresses.start.saturating_sub(base) / page_size() * page_size();
        let end = addresses.end.saturating_sub(base).min(self.0.len());
        if start < end {
            // SAFETY: the mapping is shared and read-only, so its contents are unaffected. The
            // advice is only a hint, whose failure changes nothing.
            let _ = unsafe {
                self.0.unchecked_advise_range(UncheckedAdvice::DontNeed, start, end - start)
            };
        }
    }
}

/// Asks for huge pages under a range of a mapped file that will be read at random, where small ones
/// make each read several times as slow. A file that may not stay in memory is left alone, since
/// each miss would then fetch a whole huge page from the disk.
pub fn prefer_huge_pages(first: *const u8, size: usize) {
    /// The TLB reaches about this far with small pages.
    const SMALL: usize = 8 << 20;
    #[cfg(target_os = "linux")]
    // SAFETY: `sysconf` has no preconditions. The advice changes no contents, and is only a hint.
    unsafe {
        let memory = libc::sysconf(libc::_SC_PHYS_PAGES).max(0) as usize * page_size();
        let lead = first.addr() % page_size();
        if (SMALL..=memory / 2).contains(&size) {
            let start = first.wrapping_sub(lead).cast_mut();
            libc::madvise(start.cast(), lead + size, libc::MADV_HUGEPAGE);
        }
    }
    let _ = (first, size, SMALL);
}

impl AsRef<[u8]> for MappedFile {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}
