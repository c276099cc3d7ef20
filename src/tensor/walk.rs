//! Visits the elements of several tensors of one shape together, whatever their strides.

use std::ops::Range;

use super::{Layout, MAX_RANK};
use crate::device::cpu::ThreadPool;
use crate::error::Result;

/// Elements that are worth a task: some microseconds of the cheapest work, a copy.
const GRAIN: usize = 8192;

/// A loop nest over `N` tensors, in the memory order of the first, with as few levels as possible.
#[derive(Debug)]
pub(crate) struct Walk<const N: usize> {
    /// Innermost first, and never fewer than two.
    axes: Vec<Axis<N>>,
    count: usize,
}

#[derive(Clone, Copy, Debug)]
struct Axis<const N: usize> {
    size: usize,
    strides: [isize; N],
}

/// A matrix of elements in each tensor. Offsets and strides count elements.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Patch<const N: usize> {
    pub rows: usize,
    pub columns: usize,
    pub offsets: [isize; N],
    pub row_strides: [isize; N],
    pub column_strides: [isize; N],
}

impl<const N: usize> Patch<N> {
    /// Where an element of the patch is in each tensor.
    #[inline(always)]
    pub fn at(&self, row: usize, column: usize) -> [isize; N] {
        let mut offsets = self.offsets;
        for (i, offset) in offsets.iter_mut().enumerate() {
            *offset += row as isize * self.row_strides[i];
            *offset += column as isize * self.column_strides[i];
        }
        offsets
    }

    /// Calls `visit` with each element's offsets.
    #[inline(always)]
    pub fn for_each(&self, mut visit: impl FnMut([isize; N])) {
        for row in 0..self.rows {
            (0..self.columns).for_each(|column| visit(self.at(row, column)));
        }
    }
}

impl<const N: usize> Walk<N> {
    /// The other layouts are broadcast to the shape of the first.
    pub fn new(layouts: [&Layout; N]) -> Self {
        let shape = &layouts[0].shape;
        let broadcast = layouts.map(|layout| layout.broadcast_to(shape));
        let mut axes: Vec<Axis<N>> = Vec::new();
        for axis in layouts[0].order().into_iter().rev().filter(|&axis| shape[axis] > 1) {
            let strides = broadcast.each_ref().map(|layout| layout.strides[axis]);
            match axes.last_mut() {
                Some(inner) if inner.strides.map(|s| s * inner.size as isize) == strides => {
                    inner.size *= shape[axis];
                }
                _ => axes.push(Axis { size: shape[axis], strides }),
            }
        }
        axes.resize(axes.len().max(2), Axis { size: 1, strides: [1; N] });
        Self { axes, count: layouts[0].count() }
    }

    /// The size and the strides of each level, innermost first.
    pub fn axes(&self) -> impl Iterator<Item = (usize, [isize; N])> {
        self.axes.iter().map(|axis| (axis.size, axis.strides))
    }

    /// Covers all elements with patches, on the pool's threads.
    pub fn in_parallel(&self, pool: &ThreadPool, visit: impl Fn(Patch<N>) + Sync) -> Result<()> {
        self.spread(pool, &visit)
    }

    /// The same for the walk of each of `parts`, in one dispatch. A task takes the same share of
    /// each, so where they are slices of one image it writes whole pixels of that.
    pub fn together<P: Sync>(
        pool: &ThreadPool,
        parts: &[P],
        walk_of: fn(&P) -> &Self,
        visit: impl Fn(&P, Patch<N>) + Sync,
    ) -> Result<()> {
        let total = parts.iter().map(|part| walk_of(part).count).sum();
        pool.for_ranges(total, GRAIN, |range, _| {
            for (part, walk) in parts.iter().map(|part| (part, walk_of(part))) {
                let scaled = |at: usize| (at as u128 * walk.count as u128 / total as u128) as usize;
                walk.cover(scaled(range.start)..scaled(range.end), &|patch| visit(part, patch));
            }
        })
    }

    /// Covers all elements with patches, in order, on this thread.
    pub fn in_order(&self, visit: impl Fn(Patch<N>)) {
        self.cover(0..self.count, &visit);
    }

    fn spread(&self, pool: &ThreadPool, visit: &(dyn Fn(Patch<N>) + Sync)) -> Result<()> {
        pool.for_ranges(self.count, GRAIN, |range, _| self.cover(range, visit))
    }

    fn cover(&self, mut range: Range<usize>, visit: &dyn Fn(Patch<N>)) {
        let (columns, rows) = (self.axes[0], self.axes[1]);
        while !range.is_empty() {
            let (index, offsets) = self.locate(range.start);
            let width = (columns.size - index[0]).min(range.len());
            let whole_rows = (range.len() / columns.size).min(rows.size - index[1]);
            let height = if width == columns.size { whole_rows } else { 1 };
            visit(Patch {
                rows: height,
                columns: width,
                offsets,
                row_strides: rows.strides,
                column_strides: columns.strides,
            });
            range.start += height * width;
        }
    }

    /// The index along each axis, and the offset in each tensor, of the walk's `position`.
    fn locate(&self, mut position: usize) -> ([usize; MAX_RANK], [isize; N]) {
        let (mut index, mut offsets) = ([0; MAX_RANK], [0; N]);
        for (index, axis) in index.iter_mut().zip(&self.axes) {
            (*index, position) = (position % axis.size, position / axis.size);
            for (offset, stride) in offsets.iter_mut().zip(axis.strides) {
                *offset += *index as isize * stride;
            }
        }
        (index, offsets)
    }
}
