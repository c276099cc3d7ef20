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
        // SAFETY: every public function that maps a file tells its caller to leave it unchanged.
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

impl AsRef<[u8]> for MappedFile {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}
