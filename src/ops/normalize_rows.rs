//! The vector code of softmax and the normalisations, a contiguous row at a time.

use std::ops::Range;

use super::normalize::{BIAS, Function, GRAIN, SCALE};
use super::operator::{Io, Kernel};
use crate::device::cpu::simd::{Routine, Simd, Vector, math};
use crate::error::Result;

/// A short row's statistics are one long chain of instructions. Those of this many rows overlap, if
/// no row is written between them, and if they have so few values that they stay in the L1 cache.
const TOGETHER: usize = 16;
const TOGETHER_VALUES: usize = 2048;

pub struct NormalizeKernel {
    pub function: Function,
    pub rows: usize,
    pub length: usize,
    /// Between the rows of the scale, and of the bias.
    pub parameter_strides: [usize; 2],
    pub gives_statistics: bool,
}

impl Kernel for NormalizeKernel {
    fn name(&self) -> &'static str {
        "normalize"
    }

    unsafe fn run(&self, io: Io) -> Result<()> {
        // SAFETY: the tensors are `rows` contiguous rows, and tasks take separate ones.
        io.context.pool().for_ranges(self.rows, GRAIN / self.length.max(1), |rows, _| unsafe {
            io.context.cpu().run(Rows { kernel: self, io, rows })
        })
    }
}

struct Rows<'a> {
    kernel: &'a NormalizeKernel,
    io: Io<'a>,
    rows: Range<usize>,
}

impl Routine for Rows<'_> {
    #[inline(always)]
    unsafe fn run<S: Simd>(self, simd: S) {
        // SAFETY: the caller vouches for the rows.
        unsafe {
            match self.kernel.function {
                Function::Softmax => {
                    for row in self.rows.clone().map(|index| self.row(index)) {
                        let total = row.exponentiate(simd, row.greatest(simd), true);
                        Row::in_place(row.target, row.length).scale(simd, 1.0 / total);
                    }
                }
                Function::LogSoftmax => {
                    for index in self.rows.clone() {
                        self.row(index).log_softmax(simd);
                    }
                }
                _ => self.standardize(simd),
            }
        }
    }
}

impl Rows<'_> {
    #[inline(always)]
    fn row(&self, index: usize) -> Row {
        let (source, target, length) =
            (self.io.input::<f32>(0), self.io.output::<f32>(), self.kernel.length);
        let start = index * length;
        Row { source: source.wrapping_add(start), target: target.wrapping_add(start), length }
    }

    #[inline(always)]
    unsafe fn standardize<S: Simd>(&self, simd: S) {
        let (Self { kernel, io, .. }, mut found) =
            (self, [Statistics { mean: 0.0, factor: 0.0 }; TOGETHER]);
        let together = (TOGETHER_VALUES / kernel.length.max(1)).clamp(1, TOGETHER);
        for first in self.rows.clone().step_by(together) {
            let rows = first..self.rows.end.min(first + together);
            for (statistics, index) in found.iter_mut().zip(rows.clone()) {
                let row = self.row(index);
                // SAFETY: the caller vouches for the row.
                *statistics = Statistics::of(simd, kernel.function, unsafe { row.values() });
            }
            for (&statistics, index) in found.iter().zip(rows) {
                let parameter = |input: usize| {
                    let offset = index * kernel.parameter_strides[input - SCALE];
                    io.optional_input::<f32>(input).map(|first| first.wrapping_add(offset))
                };
                // SAFETY: the parameters have a row for this one, and the statistics a value.
                unsafe {
                    self.row(index).standardize(
                        simd,
                        statistics,
                        [parameter(SCALE), parameter(BIAS)],
                    );
                    if kernel.gives_statistics {
                        *io.output_at::<f32>(1).add(index) = statistics.mean;
                        *io.output_at::<f32>(2).add(index) = statistics.factor;
                    }
                }
            }
        }
    }
}

/// Says that a row becomes `(x - mean) * factor`.
#[derive(Clone, Copy)]
pub struct Statistics {
    pub mean: f32,
    pub factor: f32,
}

impl Statistics {
    /// For any function but a softmax.
    #[inline(always)]
    pub fn of<S: Simd>(simd: S, function: Function, values: &[f32]) -> Self {
        let count = values.len() as f32;
        let mean = if function.is_centred() { sum(simd, values) / count } else { 0.0 };
        let total = match function {
            Function::L1 => absolute_sum(simd, values),
            _ => squared_distance(simd, values, mean),
        };
        Self { mean, factor: function.factor(total.into(), count.into()) as f32 }
    }
}

#[inline(always)]
pub fn sum<S: Simd>(simd: S, values: &[f32]) -> f32 {
    let sums = simd.fold(
        values,
        0.0,
        #[inline(always)]
        |sum, x| sum + x,
    );
    sums.sum()
}

#[inline(always)]
fn absolute_sum<S: Simd>(simd: S, values: &[f32]) -> f32 {
    let sums = simd.fold(
        values,
        0.0,
        #[inline(always)]
        |sum, x| sum + x.abs(),
    );
    sums.sum()
}

/// The sum of the squares of the values' distances from `centre`.
#[inline(always)]
pub fn squared_distance<S: Simd>(simd: S, values: &[f32], centre: f32) -> f32 {
    let centre = simd.splat(centre);
    let sums = simd.fold(
        values,
        0.0,
        #[inline(always)]
        |sum, x| (x - centre).mul_add(x - centre, sum),
    );
    sums.sum()
}

/// `length` values, and a place for as many, which may be the same memory. Its unsafe methods need
/// both to be valid.
#[derive(Clone, Copy)]
pub struct Row {
    pub source: *const f32,
    pub target: *mut f32,
    pub length: usize,
}

impl Row {
    #[inline(always)]
    pub fn in_place(data: *mut f32, length: usize) -> Self {
        Self { source: data, target: data, length }
    }

    /// The slice must not be kept across a write.
    #[inline(always)]
    pub unsafe fn values(&self) -> &[f32] {
        // SAFETY: the caller vouches for the row.
        unsafe { std::slice::from_raw_parts(self.source, self.length) }
    }

    /// Writes `function(values, position, count)` for each vector, of which `count` lanes are real.
    #[inline(always)]
    pub unsafe fn map<S: Simd>(
        self,
        simd: S,
        mut function: impl FnMut(S::Vector, usize, usize) -> S::Vector,
    ) {
        let (whole, left) = (self.length - self.length % S::LANES, self.length % S::LANES);
        // SAFETY: no access passes the row's end.
        unsafe {
            for at in (0..whole).step_by(S::LANES) {
                function(simd.load(self.source.add(at)), at, S::LANES).store(self.target.add(at));
            }
            if left > 0 {
                let values = simd.load_partial(self.source.add(whole), left);
                function(values, whole, left).store_partial(self.target.add(whole), left);
            }
        }
    }

    #[inline(always)]
    pub unsafe fn scale<S: Simd>(self, simd: S, factor: f32) {
        let factor = simd.splat(factor);
        // SAFETY: the caller vouches for the row.
        unsafe {
            self.map(
                simd,
                #[inline(always)]
                |x, _, _| x * factor,
            )
        }
    }

    /// It passes over NaN, which still reaches the sum of the exponentials.
    #[inline(always)]
    pub unsafe fn greatest<S: Simd>(self, simd: S) -> f32 {
        let greatest = simd.fold(
            // SAFETY: the caller vouches for the row.
            unsafe { self.values() },
            f32::NEG_INFINITY,
            #[inline(always)]
            |most, x| most.at_least(x),
        );
        greatest.reduce(|x, y| if x > y { x } else { y })
    }

    /// Writes a softmax's numerators, and gives their sum. This is the one pass that does not wait
    /// for memory, so with `has_next` it fetches the source and the target of the row that follows.
    #[inline(always)]
    pub unsafe fn exponentiate<S: Simd>(self, simd: S, greatest: f32, has_next: bool) -> f32 {
        let (mut sums, most) = (simd.splat(0.0), simd.splat(greatest));
        // SAFETY: the caller vouches for the row.
        unsafe {
            self.map(
                simd,
                #[inline(always)]
                |x, at, count| {
                    if has_next {
                        simd.prefetch_l2(self.source.wrapping_add(self.length + at));
                        simd.prefetch_l2(self.target.wrapping_add(self.length + at));
                    }
                    let power = math::exp_of_negative(simd, x - most);
                    sums = simd.first_lanes(count, sums + power, sums);
                    power
                },
            );
        }
        sums.sum()
    }

    #[inline(always)]
    unsafe fn log_softmax<S: Simd>(self, simd: S) {
        // SAFETY: the caller vouches for the row.
        unsafe {
            let most = simd.splat(self.greatest(simd));
            // The greatest terms are 1, and are counted apart lest they swamp the small ones.
            let (zero, edge) = (simd.splat(0.0), simd.splat(-f32::MIN_POSITIVE));
            let small = simd.fold(
                self.values(),
                0.0,
                #[inline(always)]
                |sum, x| {
                    sum + edge.if_less(x - most, zero, math::exp_early_overflow(simd, x - most))
                },
            );
            let ones = simd.fold(
                self.values(),
                0.0,
                #[inline(always)]
                |count, x| edge.if_less(x - most, count + simd.splat(1.0), count),
            );
            let log_total = simd.splat((ones.sum() - 1.0 + small.sum()).ln_1p());
            self.map(
                simd,
                #[inline(always)]
                |x, _, _| x - most - log_total,
            );
        }
    }

    /// The scale and the bias must be as long as the row.
    #[inline(always)]
    unsafe fn standardize<S: Simd>(
        self,
        simd: S,
        Statistics { mean, factor }: Statistics,
        [scale, bias]: [Option<*const f32>; 2],
    ) {
        let (mean, factor) = (simd.splat(mean), simd.splat(factor));
        // SAFETY: the caller vouches for the row and the parameters.
        unsafe {
            self.map(
                simd,
                #[inline(always)]
                |x, position, count| {
                    let mut result = (x - mean) * factor;
                    if let Some(scale) = scale {
                        result = result * simd.load_up_to(scale.add(position), count);
                    }
                    if let Some(bias) = bias {
                        result = result + simd.load_up_to(bias.add(position), count);
                    }
                    result
                },
            );
        }
    }
}
