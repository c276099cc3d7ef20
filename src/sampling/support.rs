//! Small tools that the loops of this module share.

use std::marker::PhantomData;
use std::ops::Range;

use crate::context::Context;
pub use crate::device::cpu::prefetch::to_l1 as prefetch_address;
use crate::error::{Error, Result, error};
use crate::fork::Lock;
use crate::memory::prefer_huge_pages;
use crate::tensor::{Element, Tensor};

/// Elements in one task of a loop that only streams through memory: some tens of microseconds.
pub const STREAM_GRAIN: usize = 1 << 16;

/// How many elements ahead an array that is walked in order is asked for. The hardware's own
/// prefetcher stops at each page, and falls behind among the reads from all over.
pub const STREAM_AHEAD: usize = 256;

/// Starts moving an element, which may be past the end, into the cache.
#[inline(always)]
pub fn prefetch<T>(values: &[T], index: usize) {
    prefetch_address(values.as_ptr().wrapping_add(index));
}

/// Prepares for reads all over an array. One that is read-only is usually a mapped file.
pub fn expect_random_reads(array: &Tensor) {
    if array.is_read_only() && array.layout().is_row_major() {
        prefer_huge_pages(array.as_ptr(), array.element_count() * array.dtype().size());
    }
}

/// Makes `values` hold `count` items, or reports that there is no room. Old items stay.
pub fn resize<T: Clone>(values: &mut Vec<T>, count: usize, fill: T) -> Result<()> {
    make_room(values, count)?;
    values.resize(count, fill);
    Ok(())
}

/// Makes room for `count` items in all.
pub fn make_room<T>(values: &mut Vec<T>, count: usize) -> Result<()> {
    values.try_reserve(count.saturating_sub(values.len())).map_err(|_| {
        error!(OutOfMemory, "cannot allocate {count} values of {} bytes", size_of::<T>())
    })
}

pub fn filled<T: Clone>(count: usize, fill: T) -> Result<Vec<T>> {
    let mut values = Vec::new();
    resize(&mut values, count, fill)?;
    Ok(values)
}

/// Keeps the failure of the earliest task, so that a message does not depend on the threads.
#[derive(Default)]
pub struct FirstFailure(Lock<Option<(usize, Error)>>);

impl FirstFailure {
    pub fn note(&self, task: usize, outcome: Result<()>) {
        if let Err(error) = outcome {
            self.0.with(|first| {
                if first.as_ref().is_none_or(|(earliest, _)| task < *earliest) {
                    *first = Some((task, error));
                }
            });
        }
    }

    pub fn into_result(self) -> Result<()> {
        self.0.into_inner().map_or(Ok(()), |(_, error)| Err(error))
    }
}

/// Calls `body` in parallel on ranges that cover `0..count`, of about `grain` items or more each.
pub fn try_ranges(
    context: &Context,
    count: usize,
    grain: usize,
    body: impl Fn(Range<usize>) -> Result<()> + Sync,
) -> Result<()> {
    let failure = FirstFailure::default();
    context.pool().for_ranges(count, grain, |range, _| failure.note(range.start, body(range)))?;
    failure.into_result()
}

/// A slice whose parts are written by different tasks.
pub struct Parts<'a, T> {
    first: *mut T,
    count: usize,
    borrow: PhantomData<&'a mut [T]>,
}

// SAFETY: each user of `get` promises that no other task has the same elements.
unsafe impl<T: Send> Sync for Parts<'_, T> {}

impl<'a, T> Parts<'a, T> {
    pub fn new(values: &'a mut [T]) -> Self {
        Self { first: values.as_mut_ptr(), count: values.len(), borrow: PhantomData }
    }

    /// # Safety
    /// Nothing else may use these elements while the result lives.
    #[inline]
    pub unsafe fn get(&self, range: Range<usize>) -> &'a mut [T] {
        assert!(range.start <= range.end && range.end <= self.count);
        // SAFETY: the range is within the slice, and the caller has it alone.
        unsafe { std::slice::from_raw_parts_mut(self.first.add(range.start), range.len()) }
    }

    /// # Safety
    /// Nothing else may use this element meanwhile.
    #[inline]
    pub unsafe fn set(&self, index: usize, value: T) {
        // SAFETY: the caller has the element alone.
        unsafe { self.get(index..index + 1)[0] = value };
    }
}

/// A new tensor's elements, for its maker to fill in.
pub fn elements_mut<T: Element>(tensor: &mut Tensor) -> &mut [T] {
    assert!(tensor.is_private() && tensor.is_contiguous() && tensor.dtype() == T::DTYPE);
    // SAFETY: the tensor is contiguous, holds `T`, and is the only way to its memory.
    unsafe { std::slice::from_raw_parts_mut(tensor.as_ptr().cast(), tensor.element_count()) }
}
