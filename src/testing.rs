//! What the unit tests share.

use std::ops::Range;

/// Bytes that touch an inaccessible page at one end, so that going past it crashes the test.
pub struct Guarded {
    mapping: memmap2::MmapMut,
    bytes: Range<usize>,
}

#[derive(Clone, Copy, Debug)]
pub enum Guard {
    Before,
    Behind,
}

impl Guarded {
    /// Every byte starts as 0xFF, which in any float is NaN.
    pub fn new(size: usize, guard: Guard) -> Self {
        /// A multiple of every page size.
        const PAGE: usize = 64 << 10;
        let end = PAGE + size.next_multiple_of(PAGE);
        let mut mapping = memmap2::MmapMut::map_anon(end + PAGE).unwrap();
        let bytes = if let Guard::Before = guard { PAGE..PAGE + size } else { end - size..end };
        mapping[bytes.clone()].fill(0xFF);
        for start in [0, end] {
            // SAFETY: these are the mapping's own first and last pages, and nothing reads them.
            let status = unsafe {
                libc::mprotect(mapping.as_mut_ptr().add(start).cast(), PAGE, libc::PROT_NONE)
            };
            assert_eq!(status, 0);
        }
        Self { mapping, bytes }
    }

    pub fn bytes(&mut self) -> &mut [u8] {
        &mut self.mapping[self.bytes.clone()]
    }
}
