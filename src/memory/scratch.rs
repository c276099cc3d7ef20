//! Divides one workspace among its users before there is any memory behind it.

use std::marker::PhantomData;

use super::ALIGNMENT;
use crate::error::{Result, error};

/// A workspace that grows as regions are reserved in it. Its start must be aligned.
#[derive(Clone, Copy, Debug, Default)]
pub struct Scratch {
    bytes: usize,
}

/// Aligned room for some values of `T`, once or in several copies.
#[derive(Clone, Copy, Debug)]
pub struct Region<T> {
    offset: usize,
    count: usize,
    /// The distance in bytes between copies.
    stride: usize,
    values: PhantomData<fn() -> T>,
}

impl Scratch {
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Reserves as many values as the product of `sizes`.
    pub fn reserve<T>(&mut self, sizes: &[usize]) -> Result<Region<T>> {
        self.reserve_copies(1, sizes)
    }

    /// Reserves them several times, such as once for each thread, on separate cache lines.
    pub fn reserve_copies<T>(&mut self, copies: usize, sizes: &[usize]) -> Result<Region<T>> {
        let offset = self.bytes;
        let sized = || {
            let count = sizes.iter().try_fold(1_usize, |count, &size| count.checked_mul(size))?;
            let stride = count.checked_mul(size_of::<T>())?.checked_next_multiple_of(ALIGNMENT)?;
            let end =
                stride.checked_mul(copies)?.checked_add(offset).filter(|&end| end < 1 << 62)?;
            Some((Region { offset, count, stride, values: PhantomData }, end))
        };
        let (region, end) =
            sized().ok_or_else(|| error!(OutOfMemory, "the workspace's size overflows"))?;
        self.bytes = end;
        Ok(region)
    }

    /// Also covers what `other` does, for a user that runs at another time.
    pub fn cover(&mut self, other: Self) {
        self.bytes = self.bytes.max(other.bytes);
    }
}

impl<T> Region<T> {
    /// The bytes before it, in a workspace that is not the host's.
    pub fn offset(&self) -> usize {
        self.offset
    }

    /// The address of one copy within a workspace.
    #[inline(always)]
    pub fn at(&self, workspace: *mut u8, copy: usize) -> *mut T {
        workspace.wrapping_add(self.offset + copy * self.stride).cast()
    }

    /// # Safety
    /// The workspace must be valid for `'a`, and nothing else may use this copy meanwhile. What it
    /// holds is left from other uses, so write each value before reading it.
    #[inline(always)]
    pub unsafe fn slice<'a>(&self, workspace: *mut u8, copy: usize) -> &'a mut [T] {
        // SAFETY: the region lies inside the workspace, aligned, and the caller has it alone.
        unsafe { std::slice::from_raw_parts_mut(self.at(workspace, copy), self.count) }
    }
}
