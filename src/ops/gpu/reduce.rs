//! Reductions, and functions of whole rows.

use super::{At, GpuKernel};
use crate::device::cuda::Launch;
use crate::device::cuda::kernels::{self, Divisor, ReduceParams, RowsParams};

const THREADS: usize = kernels::REDUCE_THREADS as usize;
const WARP: usize = 32;
/// Enough blocks to fill the largest GPUs a few times. It is fixed, so that sums are too.
const BLOCKS: usize = 512;
/// A thread with no more terms than this is done sooner than a second launch would be.
const FEW_TERMS: usize = 32;

/// Reduces the middle axis of a tensor without gaps.
#[derive(Clone, Copy)]
pub struct Fold {
    /// One of the `REDUCE_` kinds.
    pub kind: i32,
    pub input: At,
    pub sizes: [usize; 3],
    /// These four are as in [`ReduceParams`].
    pub centres: At,
    pub factors: At,
    pub divisor: f32,
    pub takes_root: bool,
}

impl Fold {
    pub fn sum(input: At, sizes: [usize; 3]) -> Self {
        let (kind, centres, factors) = (kernels::REDUCE_SUM, At::Null, At::Null);
        Self { kind, input, sizes, centres, factors, divisor: 1.0, takes_root: false }
    }

    /// The threads across columns and down rows, and the blocks of one slice.
    fn shape(&self) -> [usize; 3] {
        let [outer, rows, columns] = self.sizes;
        let width = columns.next_power_of_two().min(WARP);
        let height = rows.div_ceil(4).next_power_of_two().min(THREADS / width);
        [width, height, (outer * columns.div_ceil(width) * width * height).div_ceil(THREADS)]
    }
}

impl GpuKernel {
    pub fn fold(&mut self, fold: Fold, output: At) {
        let ([outer, rows, columns], [_, height, blocks]) = (fold.sizes, fold.shape());
        let slices = (BLOCKS / blocks).min(rows / (height * FEW_TERMS));
        if slices < 2 {
            return self.fold_slices(fold, rows, output);
        }
        let slice_rows = rows.div_ceil(slices);
        let sizes = [outer, rows.div_ceil(slice_rows), columns];
        let partial = self.scratch(sizes.iter().product());
        self.fold_slices(Fold { divisor: 1.0, takes_root: false, ..fold }, slice_rows, partial);
        let Fold { kind, divisor, takes_root, .. } = fold;
        let kind = if kind == kernels::REDUCE_SQUARES { kernels::REDUCE_SUM } else { kind };
        let second = Fold { kind, divisor, takes_root, ..Fold::sum(partial, sizes) };
        self.fold_slices(second, sizes[1], output);
    }

    fn fold_slices(&mut self, fold: Fold, slice_rows: usize, output: At) {
        let ([outer, rows, columns], [width, height, blocks]) = (fold.sizes, fold.shape());
        let launch =
            Launch { blocks: [blocks, rows.div_ceil(slice_rows), 1], ..Launch::new(0, THREADS) };
        self.add(move |stream, io| {
            let params = ReduceParams {
                output: io.at(output),
                input: io.at(fold.input),
                centres: io.at(fold.centres),
                factors: io.at(fold.factors),
                outer: outer as u32,
                rows: rows as u32,
                columns: columns as u32,
                slice_rows: slice_rows as u32,
                column_bits: width.trailing_zeros(),
                row_bits: height.trailing_zeros(),
                column_tiles: Divisor::new(columns.div_ceil(width)),
                kind: fold.kind,
                divisor: fold.divisor,
                takes_root: fold.takes_root,
            };
            // SAFETY: `queue` demands addresses that are valid for these sizes.
            unsafe { stream.launch(kernels::REDUCE_COLUMNS, launch, &params) }
        });
    }

    /// Adds a function of rows. Its inputs are those of [`RowsParams`], in order.
    pub fn rows(&mut self, params: RowsParams, inputs: [At; 3], output: At) {
        let launch = Launch::new((params.rows as usize).div_ceil(THREADS / WARP), THREADS);
        self.add(move |stream, io| {
            let [input, second, bias] = inputs.map(|at| io.at(at));
            let params = RowsParams { output: io.at(output), input, second, bias, ..params };
            // SAFETY: `queue` demands addresses that are valid for these rows.
            unsafe { stream.launch(kernels::NORMALIZE_ROWS, launch, &params) }
        });
    }
}
