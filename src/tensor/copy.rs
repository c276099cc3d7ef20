//! Copies elements between any two layouts of one shape.

use super::{DType, Layout, Patch, Walk};
use crate::device::cpu::{Shared, ThreadPool};
use crate::error::Result;

/// Columns copied from all rows of a patch before the next ones. In a transposing copy each column
/// has its own source line, and this many stay cached until the following rows have used them.
const TRANSPOSE_WIDTH: usize = 32;
/// So few bytes, such as a pixel's colours, that a loop over them costs more than its work.
const FEW_COLUMNS: usize = 4;

/// A copy that is planned once and run for any two addresses, aligned or not.
#[derive(Debug)]
pub(crate) struct StridedCopy {
    walk: Walk<2>,
    copy_patch: unsafe fn(Patch<2>, *mut u8, *const u8),
}

impl StridedCopy {
    /// `source` is broadcast to the shape of `target`.
    pub fn new(dtype: DType, target: &Layout, source: &Layout) -> Self {
        let copy_patch = super::with_element!(dtype, T => copy_patch::<{ size_of::<T>() }> as _);
        Self { walk: Walk::new([target, source]), copy_patch }
    }

    /// # Safety
    /// Both addresses must be valid for their layouts, and the two must share no element.
    pub unsafe fn run(&self, pool: &ThreadPool, target: *mut u8, source: *const u8) -> Result<()> {
        let addresses = Shared((target, source));
        self.walk.in_parallel(pool, |patch| {
            let (target, source) = addresses.get();
            // SAFETY: patches lie within the layouts and do not overlap.
            unsafe { (self.copy_patch)(patch, target, source) }
        })
    }

    /// # Safety
    /// As for [`Self::run`].
    pub unsafe fn run_here(&self, target: *mut u8, source: *const u8) {
        // SAFETY: patches lie within the layouts.
        self.walk.in_order(|patch| unsafe { (self.copy_patch)(patch, target, source) });
    }
}

unsafe fn copy_patch<const SIZE: usize>(patch: Patch<2>, target: *mut u8, source: *const u8) {
    let (target, source) = (target.cast::<[u8; SIZE]>(), source.cast::<[u8; SIZE]>());
    if patch.column_strides == [1, 1] {
        for [to, from] in (0..patch.rows).map(|row| patch.at(row, 0)) {
            // SAFETY: the caller vouches for the patch, and byte arrays need no alignment.
            unsafe { source.offset(from).copy_to_nonoverlapping(target.offset(to), patch.columns) };
        }
        return;
    }
    if SIZE == 4 && patch.column_strides[0] == 1 && patch.row_strides == [patch.columns as isize, 1]
    {
        let (target, source) = (target.cast(), source.cast());
        // SAFETY: as above.
        unsafe {
            match patch.columns {
                2 => return interleave::<2>(patch, target, source),
                3 => return interleave::<3>(patch, target, source),
                4 => return interleave::<4>(patch, target, source),
                _ => {}
            }
        }
    }
    if SIZE == 1 && patch.columns <= FEW_COLUMNS {
        for column in 0..patch.columns {
            let line = Patch {
                rows: 1,
                columns: patch.rows,
                offsets: patch.at(0, column),
                column_strides: patch.row_strides,
                ..patch
            };
            // SAFETY: as above.
            line.for_each(|[to, from]| unsafe { *target.offset(to) = *source.offset(from) });
        }
        return;
    }
    for first in (0..patch.columns).step_by(TRANSPOSE_WIDTH) {
        let columns = TRANSPOSE_WIDTH.min(patch.columns - first);
        let strip = Patch { columns, offsets: patch.at(0, first), ..patch };
        // SAFETY: as above.
        strip.for_each(|[to, from]| unsafe { *target.offset(to) = *source.offset(from) });
    }
}

/// Copies a patch whose columns are contiguous in the source and whose rows follow one another in
/// the target, as in a channel shuffle. With `COLUMNS` known, the compiler uses vector shuffles.
unsafe fn interleave<const COLUMNS: usize>(patch: Patch<2>, target: *mut u32, source: *const u32) {
    // SAFETY: the caller vouches for the patch.
    unsafe {
        let (target, source) = (target.offset(patch.offsets[0]), source.offset(patch.offsets[1]));
        for row in 0..patch.rows {
            for column in 0..COLUMNS {
                let element = source.offset(column as isize * patch.column_strides[1]).add(row);
                target.add(row * COLUMNS + column).write_unaligned(element.read_unaligned());
            }
        }
    }
}
