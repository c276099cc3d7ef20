//! Softmax and the row normalisations for `float64`, in plain loops.

use super::normalize::{BIAS, Function, GRAIN, SCALE};
use super::normalize_rows::NormalizeKernel;
use super::operator::{Io, Kernel};
use crate::error::Result;

/// The same rows as an `f32` kernel's.
pub struct DoublesKernel(pub NormalizeKernel);

impl Kernel for DoublesKernel {
    fn name(&self) -> &'static str {
        "normalize float64"
    }

    unsafe fn run(&self, io: Io) -> Result<()> {
        io.context.pool().for_ranges(self.0.rows, GRAIN / self.0.length.max(1), |rows, _| {
            // SAFETY: the caller vouches for the addresses, and tasks take separate rows.
            rows.for_each(|index| unsafe { self.row(io, index) });
        })
    }
}

impl DoublesKernel {
    unsafe fn row(&self, io: Io, index: usize) {
        let NormalizeKernel { function, length, parameter_strides, gives_statistics, .. } = self.0;
        // SAFETY: the tensors have this row, and the statistics a value for it. The input may be
        // the output, so it is copied before there is a slice.
        unsafe {
            let target = io.output::<f64>().add(index * length);
            target.copy_from(io.input::<f64>(0).add(index * length), length);
            let row = std::slice::from_raw_parts_mut(target, length);
            if let Function::Softmax | Function::LogSoftmax = function {
                return softmax(row, function == Function::LogSoftmax);
            }
            let (mean, factor) = statistics(function, row);
            for (at, x) in row.iter_mut().enumerate() {
                let parameter = |input: usize| {
                    let offset = index * parameter_strides[input - SCALE] + at;
                    io.optional_input::<f64>(input).map(|first| *first.add(offset))
                };
                *x = (*x - mean) * factor * parameter(SCALE).unwrap_or(1.0)
                    + parameter(BIAS).unwrap_or(0.0);
            }
            if gives_statistics {
                *io.output_at::<f32>(1).add(index) = mean as f32;
                *io.output_at::<f32>(2).add(index) = factor as f32;
            }
        }
    }
}

fn softmax(row: &mut [f64], is_logarithmic: bool) {
    let most = row.iter().copied().fold(f64::NEG_INFINITY, f64::max);
    row.iter_mut().for_each(|x| *x -= most);
    // One greatest term, which is 1, is kept apart lest it swamp the small ones.
    let peak = row.iter().position(|&x| x == 0.0);
    let others = row.iter().enumerate().filter(|&(at, _)| Some(at) != peak);
    let rest: f64 = others.map(|(_, x)| x.exp()).sum();
    for x in row {
        *x = if is_logarithmic { *x - rest.ln_1p() } else { x.exp() / (1.0 + rest) };
    }
}

/// The mean and the factor that make a row `(x - mean) * factor`.
fn statistics(function: Function, row: &[f64]) -> (f64, f64) {
    let count = row.len() as f64;
    let mean = if function.is_centred() { row.iter().sum::<f64>() / count } else { 0.0 };
    let term = |x: &f64| if function == Function::L1 { x.abs() } else { (x - mean).powi(2) };
    (mean, function.factor(row.iter().map(term).sum(), count))
}
