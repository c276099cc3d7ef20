//! Running sums and products along an axis.

use std::ops::Range;

use super::Inputs;
use super::plain::{Plain, Work, around};
use super::scalar::{product, sum};
use super::table::{Built, Definition, Dtypes, NodeSpec};
use crate::error::{Result, ensure};
use crate::tensor::Scalar;

pub const DEFINITIONS: &[Definition] = &[
    Definition::new("CumProd", 2..=2, |spec| Scan::new(spec, 1, product)?.by_input().built())
        .attributes(&["exclusive", "reverse"])
        .dtypes(Dtypes::Any),
    Definition::new("CumSum", 2..=2, |spec| {
        Scan { is_sum: true, ..Scan::new(spec, 0, sum)? }.by_input().built()
    })
    .attributes(&["exclusive", "reverse"])
    .dtypes(Dtypes::Any),
    Definition::new("LogCumSumExp", 1..=1, log_cum_sum_exp)
        .attributes(&["axis"])
        .dtypes(Dtypes::Floats),
];

fn log_cum_sum_exp(spec: &NodeSpec) -> Built {
    let axis = spec.attributes.int("axis")?.unwrap_or(0);
    let scan = Scan { start: Scalar::Float(f64::NEG_INFINITY), ..Scan::new(spec, 0, log_add_exp)? };
    let rule = move |inputs: &Inputs| {
        let dtype = inputs[0].dtype;
        ensure!(dtype.is_float(), InvalidArgument, "the input is {dtype}; expected a float");
        scan.work(inputs, axis)
    };
    Plain::new("scan", rule).built()
}

fn log_add_exp(x: Scalar, y: Scalar) -> Scalar {
    let (x, y) = (x.to_f64(), y.to_f64());
    // Equal infinities have no difference.
    let gap = if x == y { 0.0 } else { (x - y).abs() };
    Scalar::Float(x.max(y) + (-gap).exp().ln_1p())
}

/// Adjacent lines that advance together, so that a strided axis is read in whole cache lines.
const BAND: usize = 64;

#[derive(Clone, Copy)]
struct Scan {
    start: Scalar,
    step: fn(Scalar, Scalar) -> Scalar,
    /// Whether the step adds, for which `float32` has a loop of its own.
    is_sum: bool,
    exclusive: bool,
    reverse: bool,
}

impl Scan {
    fn new(spec: &NodeSpec, start: i128, step: fn(Scalar, Scalar) -> Scalar) -> Result<Self> {
        let exclusive = spec.attributes.flag("exclusive", false)?;
        let reverse = spec.attributes.flag("reverse", false)?;
        Ok(Self { start: Scalar::Int(start), step, is_sum: false, exclusive, reverse })
    }

    /// The operator whose second input is the axis.
    fn by_input(self) -> Plain {
        Plain::new("scan", move |inputs| self.work(inputs, inputs.required_int(1, "the axis")?))
            .deciding(&[1])
    }

    fn work(self, inputs: &Inputs, axis: i64) -> Result<Work> {
        let [outer, size, inner] = around(inputs[0].shape(), inputs[0].axis(axis)?);
        let bands = inner.div_ceil(BAND);
        let work = Work::new(inputs[0].dtype, inputs[0].shape(), move |run, _| {
            let (input, output) = (run.input(0), run.output(0));
            for piece in run.pieces() {
                let (start, column) = (piece / bands * size * inner, piece % bands * BAND);
                let band =
                    Band { first: start + column..start + inner.min(column + BAND), size, inner };
                match input.as_slice::<f32>().filter(|_| self.is_sum) {
                    Some(values) => self.along(
                        band,
                        0.0,
                        |total, at| total + f64::from(values[at]),
                        |at, total| output.put(at, total as f32),
                    ),
                    None => self.along(
                        band,
                        self.start,
                        |total, at| (self.step)(total, input.get(at)),
                        |at, total| output.set(at, total),
                    ),
                }
            }
            Ok(())
        });
        // SAFETY: bands share no element.
        Ok(unsafe { work.in_pieces(outer * bands, size * inner.min(BAND)) })
    }

    #[inline(always)]
    fn along<T: Copy>(
        self,
        Band { first, size, inner }: Band,
        start: T,
        step: impl Fn(T, usize) -> T,
        write: impl Fn(usize, T),
    ) {
        let offsets =
            (0..size).map(|turn| inner * if self.reverse { size - 1 - turn } else { turn });
        let advance = |before: T, at: usize| {
            let total = step(before, at);
            write(at, if self.exclusive { before } else { total });
            total
        };
        // One line's total stays in a register.
        if first.len() == 1 {
            offsets.fold(start, |total, offset| advance(total, first.start + offset));
            return;
        }
        let mut totals = [start; BAND];
        for offset in offsets {
            for (total, at) in totals.iter_mut().zip(first.clone()) {
                *total = advance(*total, at + offset);
            }
        }
    }
}

/// Adjacent lines of `size` elements, which are `inner` apart.
struct Band {
    /// Where the lines start.
    first: Range<usize>,
    size: usize,
    inner: usize,
}
