//! An owned, aligned block of bytes.

use std::fmt;
use std::ptr::NonNull;
use std::sync::Arc;

use bytemuck::Pod;

use super::{ALIGNMENT, Allocator, Charge, Heap, MemoryKind, Ration};
use crate::error::{Result, bail, ensure};

pub struct Buffer {
    block: NonNull<u8>,
    size: usize,
    allocator: Arc<dyn Allocator>,
    _charge: Charge,
}

// SAFETY: a buffer owns its block, as a `Vec<u8>` does.
unsafe impl Send for Buffer {}
// SAFETY: as above.
unsafe impl Sync for Buffer {}

impl Buffer {
    /// Allocates `size` bytes of zeros, or reports that there is no room.
    pub fn zeroed(heap: &Heap, size: usize) -> Result<Self> {
        // SAFETY: the block is writable for `size` bytes, all of which end up as zeros.
        unsafe {
            let buffer = Self::unwritten(heap, size)?;
            if !heap.allocator.gives_zeros(size) {
                buffer.block.write_bytes(0, size);
            }
            Ok(buffer)
        }
    }

    /// Allocates `wanted` bytes of zeros, or if there is no room for those, just `needed`.
    pub fn with_room(heap: &Heap, wanted: usize, needed: usize) -> Result<Self> {
        match Self::zeroed(heap, wanted.max(needed)) {
            Err(_) if wanted > needed => Self::zeroed(heap, needed),
            outcome => outcome,
        }
    }

    /// # Safety
    /// Each byte must be written before it is read, or is in a slice of the buffer.
    pub unsafe fn unwritten(heap: &Heap, size: usize) -> Result<Self> {
        Ration::take(size)?;
        let fits = isize::try_from(size).is_ok();
        // An empty buffer still gets a real address, which other libraries expect of a tensor.
        let block = fits.then(|| heap.allocator.allocate(size.max(1))).flatten();
        let Some(block) = block else {
            Ration::give_back(size);
            bail!(OutOfMemory, "cannot allocate {size} bytes");
        };
        let _charge = heap.account.charge(MemoryKind::Host, size);
        let buffer = Self { block, size, allocator: heap.allocator.clone(), _charge };
        ensure!(
            block.addr().get().is_multiple_of(ALIGNMENT),
            InvalidArgument,
            "the host's allocator returned {block:p}, which is not aligned to {ALIGNMENT} bytes"
        );
        Ok(buffer)
    }

    pub fn size(&self) -> usize {
        self.size
    }

    /// The block's address. Whoever writes through it must have the only access to those bytes.
    pub fn as_ptr(&self) -> *mut u8 {
        self.block.as_ptr()
    }

    /// The block as values of `T`, whose size must divide the buffer's.
    pub fn as_slice<T: Pod>(&self) -> &[T] {
        // SAFETY: the block holds `size` initialised bytes.
        bytemuck::cast_slice(unsafe { std::slice::from_raw_parts(self.as_ptr(), self.size) })
    }

    /// The block as values of `T`, whose size must divide the buffer's.
    pub fn as_mut_slice<T: Pod>(&mut self) -> &mut [T] {
        // SAFETY: the block holds `size` initialised bytes, and `self` is borrowed mutably.
        let bytes = unsafe { std::slice::from_raw_parts_mut(self.as_ptr(), self.size) };
        bytemuck::cast_slice_mut(bytes)
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        Ration::give_back(self.size);
        // SAFETY: the block came from this allocator with this size.
        unsafe { self.allocator.deallocate(self.block, self.size.max(1)) }
    }
}

impl fmt::Debug for Buffer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Buffer({} bytes)", self.size)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ErrorKind;

    #[test]
    fn buffers_are_aligned_zeroed_and_fallible() {
        let heap = Heap::for_tests();
        for size in [0, 1, 4097, 4097, 2 << 20, (5 << 20) + 3] {
            let mut buffer = Buffer::zeroed(&heap, size).unwrap();
            assert!(buffer.as_ptr().addr().is_multiple_of(ALIGNMENT));
            assert!(buffer.as_slice::<u8>().iter().all(|&byte| byte == 0));
            buffer.as_mut_slice::<u8>().fill(7);
        }
        for size in [1 << 60, usize::MAX] {
            let error = Buffer::zeroed(&heap, size).unwrap_err();
            assert_eq!(error.kind(), ErrorKind::OutOfMemory);
        }
    }

    #[test]
    fn room_that_was_refused_does_not_count_against_a_limit() {
        let ration = Ration { limit_bytes: 1 << 60, held_bytes: 0 };
        let buffer = ration.apply(|| Buffer::with_room(&Heap::for_tests(), 1 << 60, 8));
        assert_eq!(buffer.unwrap().size(), 8);
    }
}
