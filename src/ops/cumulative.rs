//! Running sums and products along an axis.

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
    Definition::new("CumSum", 2..=2, |spec| Scan::new(spec, 0, sum)?.by_input().built())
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

#[derive(Clone, Copy)]
struct Scan {
    start: Scalar,
    step: fn(Scalar, Scalar) -> Scalar,
    exclusive: bool,
    reverse: bool,
}

impl Scan {
    fn new(spec: &NodeSpec, start: i128, step: fn(Scalar, Scalar) -> Scalar) -> Result<Self> {
        let exclusive = spec.attributes.flag("exclusive", false)?;
        let reverse = spec.attributes.flag("reverse", false)?;
        Ok(Self { start: Scalar::Int(start), step, exclusive, reverse })
    }

    /// The operator whose second input is the axis.
    fn by_input(self) -> Plain {
        Plain::new("scan", move |inputs| self.work(inputs, inputs.required_int(1, "the axis")?))
            .deciding(&[1])
    }

    fn work(self, inputs: &Inputs, axis: i64) -> Result<Work> {
        let [outer, size, inner] = around(inputs[0].shape(), inputs[0].axis(axis)?);
        let work = Work::new(inputs[0].dtype, inputs[0].shape(), move |run, _| {
            let (input, output) = (run.input(0), run.output(0));
            for line in run.pieces() {
                let (first, mut total) = (line / inner * size * inner + line % inner, self.start);
                for turn in 0..size {
                    let at = first + inner * if self.reverse { size - 1 - turn } else { turn };
                    let before = total;
                    total = (self.step)(total, input.get(at));
                    output.set(at, if self.exclusive { before } else { total });
                }
            }
            Ok(())
        });
        // SAFETY: lines share no element.
        Ok(unsafe { work.in_pieces(outer * inner, size) })
    }
}
