//! Tensors of indices, which are `int32` or `int64`.

use std::ops::Range;

use super::Operand;
use super::operator::Io;
use crate::error::{Error, Result, ensure, error};
use crate::fork::Lock;
use crate::tensor::{DType, Layout};

pub fn ensure_integers(name: &str, operand: Operand) -> Result<()> {
    let dtype = operand.dtype;
    let are_integers = matches!(dtype, DType::I32 | DType::I64);
    ensure!(are_integers, InvalidArgument, "{name} are {dtype}; expected int32 or int64");
    Ok(())
}

/// Checks an index, which counts from the end if negative.
#[inline]
pub fn checked_index(index: i64, size: usize) -> Result<usize> {
    let in_range = (-(size as i64)..size as i64).contains(&index);
    if !in_range {
        return Err(out_of_range(index, size));
    }
    Ok(if index < 0 { index + size as i64 } else { index } as usize)
}

#[cold]
pub fn out_of_range(index: i64, size: usize) -> Error {
    error!(InvalidArgument, "index {index} is out of range for an axis of size {size}")
}

/// Shares `count` indices among the threads. The earliest range's failure is the result, so that the
/// message does not depend on the threads.
pub fn try_ranges(
    io: Io,
    [count, grain]: [usize; 2],
    work: &(dyn Fn(Range<usize>) -> Result<()> + Sync),
) -> Result<()> {
    let failure = Lock::new(None);
    io.context.pool().for_ranges(count, grain, |range, _| {
        let start = range.start;
        let Err(error) = work(range) else { return };
        failure.with(|first: &mut Option<(usize, Error)>| {
            if first.as_ref().is_none_or(|(at, _)| start < *at) {
                *first = Some((start, error));
            }
        });
    })?;
    failure.with(Option::take).map_or(Ok(()), |(_, error)| Err(error))
}

/// Asks for a row-major copy, unless it is one.
pub fn require_row_major(operand: Operand) -> Option<Layout> {
    (!operand.layout.is_row_major()).then(|| Layout::row_major(operand.shape()))
}

/// Reads one of a kernel's inputs, which is row-major.
#[derive(Clone, Copy, Debug)]
pub struct Indices {
    input: usize,
    dtype: DType,
    pub count: usize,
}

impl Indices {
    pub fn new(input: usize, operand: Operand) -> Self {
        Self { input, dtype: operand.dtype, count: operand.layout.count() }
    }

    #[inline]
    pub fn in_run(self, io: Io) -> IndexList {
        IndexList { data: io.input(self.input), dtype: self.dtype }
    }

    /// # Safety
    /// `io` must be that of the kernel, and `position` below the count.
    #[inline]
    pub unsafe fn get(self, io: Io, position: usize) -> i64 {
        // SAFETY: the caller vouches for both.
        unsafe { self.in_run(io).get(position) }
    }
}

/// The same with their address, which a tight loop can then keep in a register.
#[derive(Clone, Copy)]
pub struct IndexList {
    data: *const u8,
    dtype: DType,
}

impl IndexList {
    /// # Safety
    /// The run must still be going, and `position` below the count.
    #[inline]
    pub unsafe fn get(self, position: usize) -> i64 {
        // SAFETY: the indices are contiguous, and read as their own dtype.
        unsafe {
            match self.dtype {
                DType::I32 => i64::from(*self.data.cast::<i32>().add(position)),
                _ => *self.data.cast::<i64>().add(position),
            }
        }
    }
}
