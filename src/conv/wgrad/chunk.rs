//! The vector work on one chunk of pixels: packing its patches, and multiplying by them.

use std::ops::Range;

use super::{Task, Wgrad};
use crate::device::cpu::simd::{Routine, Simd, Vector};
use crate::gemm::{Ahead, Direct, OuterTile, Panels, Span, Steps, Turn};

#[derive(Clone, Copy)]
pub enum Right {
    InPlace(Steps),
    /// The task's first panel.
    Packed(*mut f32),
}

/// Multiplies a chunk of `dy`, transposed, by the patches.
pub struct Chunk<'a> {
    pub plan: &'a Wgrad,
    pub task: &'a Task,
    pub pixels: usize,
    pub dy: Steps,
    pub x: Right,
    pub output: Direct<'a>,
    pub turn: Turn,
    pub ahead: [Span; 3],
}

impl Routine for Chunk<'_> {
    #[inline(always)]
    unsafe fn run<S: Simd>(self, simd: S) {
        /// Filters that meet every panel before the next do, so that few rows are written at a time.
        const BAND: usize = 24;
        let Task { filters, panels, .. } = self.task;
        let mut ahead = Ahead::new(self.ahead, panels.len() * filters.len().div_ceil(BAND));
        for first in (0..filters.len()).step_by(BAND) {
            for panel in panels.clone() {
                let tile = self.tile(first, panel);
                // SAFETY: the caller vouches for both operands, and these sums are the task's.
                unsafe { tile.sweep(simd, BAND.min(filters.len() - first), &mut ahead) };
            }
        }
    }
}

impl Chunk<'_> {
    /// `row` is counted from the task's first.
    #[inline(always)]
    fn tile(&self, row: usize, panel: usize) -> OuterTile {
        let (panels, task) = (&self.plan.panels, self.task);
        let (span, columns) = (panels.span(panel), panels.columns_of(panel..panel + 1));
        let right = match self.x {
            Right::InPlace(steps) => Steps { data: steps.data.wrapping_add(span.start), ..steps },
            Right::Packed(first) => Steps {
                data: first.wrapping_add(task.offset_of(panels, panel)),
                stride: span.len() as isize,
            },
        };
        OuterTile {
            left: Steps { data: self.dy.data.wrapping_add(row), ..self.dy },
            right,
            depth: self.pixels,
            output: self.output.tile((0, task.filters.start + row, columns), span.start, self.turn),
        }
    }
}

impl Task {
    /// Where a panel is among the task's packed ones.
    #[inline(always)]
    fn offset_of(&self, panels: &Panels, panel: usize) -> usize {
        (panels.span(panel).start - panels.span(self.panels.start).start) * panels.depth
    }
}

/// Packs a chunk of the patches into a task's panels.
pub struct Pack<'a> {
    pub plan: &'a Wgrad,
    pub task: &'a Task,
    pub pixels: usize,
    pub table: &'a [*const f32],
    pub packed: *mut f32,
}

impl Routine for Pack<'_> {
    #[inline(always)]
    unsafe fn run<S: Simd>(self, simd: S) {
        /// Pixels that are packed into every panel before the next, so each is read from end to end.
        const BAND: usize = 16;
        for first in (0..self.pixels).step_by(BAND) {
            for panel in self.task.panels.clone() {
                // SAFETY: the caller vouches for the table and the panels.
                unsafe { self.pack(simd, panel, first..self.pixels.min(first + BAND)) };
            }
        }
    }
}

impl Pack<'_> {
    /// Fills some rows of a panel, a vector at a time or less where a run of the patch ends.
    #[inline(always)]
    unsafe fn pack<S: Simd>(&self, simd: S, panel: usize, pixels: Range<usize>) {
        let (span, columns) = (self.plan.panels.span(panel), self.plan.panels.columns);
        let (run_length, width) = (self.plan.patches.runs().1, span.len());
        let (mut column, mut run, mut offset) =
            (span.start, span.start / run_length, span.start % run_length);
        while column < span.end.min(columns) {
            let count = (run_length - offset).min(S::LANES - column % S::LANES);
            let sources = &self.table[run * self.pixels..][pixels.clone()];
            let target = self.packed.wrapping_add(
                self.task.offset_of(&self.plan.panels, panel) + pixels.start * width + column
                    - span.start,
            );
            // The first store to each vector fills all of it, which zeroes the panel's padding.
            let stored = if column.is_multiple_of(S::LANES) { S::LANES } else { count };
            for (index, source) in sources.iter().enumerate() {
                // SAFETY: the run has `count` more values, and the store stays in one vector.
                unsafe {
                    simd.load_up_to(source.add(offset), count)
                        .store_up_to(target.add(index * width), stored)
                };
            }
            (column, offset) = (column + count, offset + count);
            if offset == run_length {
                (run, offset) = (run + 1, 0);
            }
        }
    }
}
