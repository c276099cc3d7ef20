//! The kernels of reductions: one of vectors for `f32`, and one for any dtype.

use std::ops::Range;

use super::elements::{Reader, Writer, bounds};
use super::operator::{Io, Kernel};
use super::scalar::{maximum, minimum, product, sum};
use crate::device::cpu::share;
use crate::device::cpu::simd::{Routine, Simd, Vector};
use crate::error::Result;
use crate::tensor::{DType, Scalar};

/// A long reduction is cut into chunks of about this many values, whose results are then reduced.
/// That spreads it over threads, in an order that does not depend on how many there are, and keeps
/// rounding errors from piling up.
const CHUNK_VALUES: usize = 1 << 14;
/// Chunks have at least this many rows, so that their results are small beside the input.
const CHUNK_ROWS: usize = 32;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reduction {
    Sum,
    Mean,
    Max,
    Min,
    Norm,
    SumOfSquares,
    Product,
}

/// Reduces each of `outer` contiguous matrices to one row.
pub fn new(
    reduction: Reduction,
    dtype: DType,
    [outer, rows, columns]: [usize; 3],
) -> Box<dyn Kernel> {
    if dtype != DType::F32 || reduction == Reduction::Product {
        return Box::new(AnyKernel { reduction, dtype, outer, rows, columns });
    }
    let chunks = rows.div_ceil((CHUNK_VALUES / columns).max(CHUNK_ROWS)).max(1);
    Box::new(ReduceKernel { reduction, outer, rows, columns, chunks })
}

/// Accumulates in `f64` or `i128`.
struct AnyKernel {
    reduction: Reduction,
    dtype: DType,
    outer: usize,
    rows: usize,
    columns: usize,
}

impl AnyKernel {
    fn reduce(&self, values: impl Iterator<Item = Scalar>) -> Scalar {
        let (zero, [least, most]) = (Scalar::Int(0), bounds(self.dtype));
        match self.reduction {
            Reduction::Sum => values.fold(zero, sum),
            Reduction::Mean => match values.fold(zero, sum) {
                Scalar::Int(total) if self.rows > 0 => Scalar::Int(total / self.rows as i128),
                total => Scalar::Float(total.to_f64() / self.rows as f64),
            },
            Reduction::Max => values.fold(least, maximum),
            Reduction::Min => values.fold(most, minimum),
            Reduction::Norm => {
                Scalar::Float(values.fold(0.0, |all, x| all + x.to_f64().powi(2)).sqrt())
            }
            Reduction::SumOfSquares => values.map(|x| product(x, x)).fold(zero, sum),
            Reduction::Product => values.fold(Scalar::Int(1), product),
        }
    }
}

impl Kernel for AnyKernel {
    fn name(&self) -> &'static str {
        "scalar reduce"
    }

    unsafe fn run(&self, io: Io) -> Result<()> {
        let Self { dtype, rows, columns, .. } = *self;
        let count = self.outer * columns;
        io.context.pool().for_ranges(count, CHUNK_VALUES / rows.max(1), |results, _| {
            // SAFETY: both tensors are dense, and tasks write separate results.
            let (input, output) = unsafe {
                (
                    Reader::new(io.input(0), dtype, count * rows),
                    Writer::new(io.output(), dtype, count),
                )
            };
            for result in results {
                let first = result / columns * rows * columns + result % columns;
                output.set(
                    result,
                    self.reduce((0..rows).map(|row| input.get(first + row * columns))),
                );
            }
        })
    }
}

struct ReduceKernel {
    reduction: Reduction,
    outer: usize,
    rows: usize,
    columns: usize,
    chunks: usize,
}

impl ReduceKernel {
    /// Reduces the chunks numbered `chunks`, through all matrices, to a row of `partial` each.
    unsafe fn reduce_chunks(&self, io: Io, chunks: Range<usize>, partial: *mut f32) {
        let step = match self.reduction {
            Reduction::Sum | Reduction::Mean => Step::Add,
            Reduction::Max => Step::Max,
            Reduction::Min => Step::MaxOfNegative,
            Reduction::Norm | Reduction::SumOfSquares => Step::AddSquare,
            Reduction::Product => unreachable!("a product has the other kernel"),
        };
        for chunk in chunks {
            let rows = share(self.rows, self.chunks, chunk % self.chunks);
            let first = chunk / self.chunks * self.rows + rows.start;
            // SAFETY: the rows are in the input, and each chunk has its own row of results.
            unsafe {
                let (source, target) = (
                    io.input::<f32>(0).add(first * self.columns),
                    partial.add(chunk * self.columns),
                );
                io.context.cpu().run(Fold {
                    step,
                    source,
                    rows: rows.len(),
                    columns: self.columns,
                    target,
                });
            }
        }
    }

    unsafe fn finish(&self, io: Io, matrix: usize) {
        // SAFETY: this is the matrix's own row of the output, and its rows of the workspace.
        let row = unsafe {
            let target = io.output::<f32>().add(matrix * self.columns);
            if self.chunks > 1 {
                let source = io.workspace::<f32>().add(matrix * self.chunks * self.columns);
                let is_extreme = matches!(self.reduction, Reduction::Max | Reduction::Min);
                let step = if is_extreme { Step::Max } else { Step::Add };
                io.context.cpu().run(Fold {
                    step,
                    source,
                    rows: self.chunks,
                    columns: self.columns,
                    target,
                });
            }
            std::slice::from_raw_parts_mut(target, self.columns)
        };
        match self.reduction {
            Reduction::Mean => row.iter_mut().for_each(|value| *value /= self.rows as f32),
            Reduction::Norm => row.iter_mut().for_each(|value| *value = value.sqrt()),
            Reduction::Min => row.iter_mut().for_each(|value| *value = -*value),
            _ => {}
        }
    }
}

impl Kernel for ReduceKernel {
    fn name(&self) -> &'static str {
        "reduce"
    }

    fn workspace_bytes(&self) -> usize {
        if self.chunks > 1 { self.outer * self.chunks * self.columns * size_of::<f32>() } else { 0 }
    }

    unsafe fn run(&self, io: Io) -> Result<()> {
        let (pool, grain) = (io.context.pool(), CHUNK_VALUES / (self.rows * self.columns).max(1));
        pool.for_ranges(self.outer * self.chunks, grain, |chunks, _| {
            let partial = if self.chunks > 1 { io.workspace() } else { io.output() };
            // SAFETY: either has a row for each chunk.
            unsafe { self.reduce_chunks(io, chunks, partial) }
        })?;
        pool.for_ranges(self.outer, CHUNK_VALUES / (self.chunks * self.columns), |matrices, _| {
            // SAFETY: all chunks are reduced by now.
            matrices.for_each(|matrix| unsafe { self.finish(io, matrix) });
        })
    }
}

#[derive(Clone, Copy)]
enum Step {
    Add,
    AddSquare,
    Max,
    MaxOfNegative,
}

/// Reduces a contiguous matrix to one row.
struct Fold {
    step: Step,
    source: *const f32,
    rows: usize,
    columns: usize,
    target: *mut f32,
}

impl Routine for Fold {
    #[inline(always)]
    unsafe fn run<S: Simd>(self, simd: S) {
        // SAFETY: the caller vouches for the matrix and the row.
        unsafe {
            match self.step {
                Step::Add => self.fold(
                    simd,
                    0.0,
                    #[inline(always)]
                    |sum, x| sum + x,
                ),
                Step::AddSquare => self.fold(
                    simd,
                    0.0,
                    #[inline(always)]
                    |sum, x| x.mul_add(x, sum),
                ),
                Step::Max => self.fold(
                    simd,
                    f32::NEG_INFINITY,
                    #[inline(always)]
                    |most, x| most.maximum(x),
                ),
                Step::MaxOfNegative => self.fold(
                    simd,
                    f32::NEG_INFINITY,
                    #[inline(always)]
                    |most, x| most.maximum(x * simd.splat(-1.0)),
                ),
            }
        }
    }
}

impl Fold {
    #[inline(always)]
    unsafe fn fold<S: Simd>(
        &self,
        simd: S,
        start: f32,
        step: impl Fn(S::Vector, S::Vector) -> S::Vector,
    ) {
        /// Rows added for each trip of the running results through memory.
        const BAND: usize = 8;
        // SAFETY: every access is to `rows * columns` values of the source, or `columns` results.
        unsafe {
            if self.columns == 1 {
                let values = std::slice::from_raw_parts(self.source, self.rows);
                let lanes = simd.fold(values, start, step);
                *self.target = if matches!(self.step, Step::Max | Step::MaxOfNegative) {
                    simd.greatest(lanes)
                } else {
                    lanes.sum()
                };
                return;
            }
            std::slice::from_raw_parts_mut(self.target, self.columns).fill(start);
            for first in (0..self.rows).step_by(BAND) {
                for column in (0..self.columns).step_by(S::LANES) {
                    let count = self.columns - column;
                    let mut result = simd.load_up_to(self.target.add(column), count);
                    for row in first..self.rows.min(first + BAND) {
                        result = step(
                            result,
                            simd.load_up_to(self.source.add(row * self.columns + column), count),
                        );
                    }
                    result.store_up_to(self.target.add(column), count);
                }
            }
        }
    }
}
