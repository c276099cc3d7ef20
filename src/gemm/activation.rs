//! Functions of one `f32`, which run alone or at the end of another kernel.

use std::f32::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI};

use crate::device::cpu::simd::{Routine, Simd, Vector, math};

/// A function applied to each element. NaN stays NaN in all of them.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant's formula names its fields")]
pub enum Activation {
    /// `x`.
    #[default]
    Identity,
    /// `x`, but at least `low` and at most `high`.
    Clamp { low: f32, high: f32 },
    /// Below 0, `x * slope`.
    LeakyRelu { slope: f32 },
    /// Below 0, `(exp(x) - 1) * scale`.
    Elu { scale: f32 },
    /// `1 / (1 + exp(-x))`.
    Sigmoid,
    /// `x * sigmoid(x)`.
    Silu,
    /// `x * slope + offset`, clamped between 0 and 1.
    HardSigmoid { slope: f32, offset: f32 },
    /// `x * hard_sigmoid(x)`.
    HardSwish { slope: f32, offset: f32 },
    /// `hard_swish(x) * scale + shift`.
    ScaledHardSwish { slope: f32, offset: f32, scale: f32, shift: f32 },
    /// The hyperbolic tangent.
    Tanh,
    /// `x` times the normal distribution function of `x`.
    Gelu,
    /// The approximation of that which uses `tanh`.
    GeluTanh,
    /// The error function.
    Erf,
    /// `exp(x)`.
    Exp,
    /// The square root.
    Sqrt,
    /// `x * x`.
    Square,
    /// `1 / x`.
    Reciprocal,
    /// `-x`.
    Neg,
    /// The magnitude.
    Abs,
}

impl Activation {
    /// `max(x, 0)`.
    pub const RELU: Self = Self::Clamp { low: 0.0, high: f32::INFINITY };

    /// Splits it into a clamp, which kernels apply in registers, and the rest, which they apply to
    /// what they have just stored. The rest's constants would not fit beside a tile's accumulators.
    pub(crate) fn split(self) -> (Option<[f32; 2]>, Self) {
        match self {
            Self::Clamp { low, high } => (Some([low, high]), Self::Identity),
            other => (None, other),
        }
    }

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Identity => "Identity",
            Self::Clamp { .. } if self == Self::RELU => "Relu",
            Self::Clamp { .. } => "Clip",
            Self::LeakyRelu { .. } => "LeakyRelu",
            Self::Elu { .. } => "Elu",
            Self::Sigmoid => "Sigmoid",
            Self::Silu => "Silu",
            Self::HardSigmoid { .. } => "HardSigmoid",
            Self::HardSwish { .. } | Self::ScaledHardSwish { .. } => "HardSwish",
            Self::Tanh => "Tanh",
            Self::Gelu | Self::GeluTanh => "Gelu",
            Self::Erf => "Erf",
            Self::Exp => "Exp",
            Self::Sqrt => "Sqrt",
            Self::Square => "Pow",
            Self::Reciprocal => "Reciprocal",
            Self::Neg => "Neg",
            Self::Abs => "Abs",
        }
    }
}

/// Applies an activation to a matrix whose rows are contiguous. `source` may be `target`.
#[derive(Clone, Copy)]
pub struct Activate {
    pub activation: Activation,
    pub rows: usize,
    pub columns: usize,
    pub source: *const f32,
    pub source_stride: isize,
    pub target: *mut f32,
    pub target_stride: isize,
}

impl Activate {
    /// The work of applying `activation` to `[rows, columns]` in place, unless it is the identity.
    #[inline(always)]
    pub fn in_place(
        activation: Activation,
        data: *mut f32,
        [rows, columns]: [usize; 2],
        stride: isize,
    ) -> Option<Self> {
        let (source, source_stride, target, target_stride) = (data, stride, data, stride);
        let work = Self { activation, rows, columns, source, source_stride, target, target_stride };
        (!matches!(activation, Activation::Identity)).then_some(work)
    }

    #[inline(always)]
    unsafe fn map<S: Simd>(mut self, simd: S, function: impl Fn(S::Vector) -> S::Vector) {
        if [self.source_stride, self.target_stride] == [self.columns as isize; 2] {
            (self.rows, self.columns) = (1, self.rows * self.columns);
        }
        for row in 0..self.rows as isize {
            // SAFETY: every access is to the first `columns` elements of a row.
            unsafe {
                let source = self.source.offset(row * self.source_stride);
                let target = self.target.offset(row * self.target_stride);
                let mut done = 0;
                while done + S::LANES <= self.columns {
                    function(simd.load(source.add(done))).store(target.add(done));
                    done += S::LANES;
                }
                let left = self.columns - done;
                if left > 0 {
                    let values = simd.load_partial(source.add(done), left);
                    function(values).store_partial(target.add(done), left);
                }
            }
        }
    }
}

impl Routine for Activate {
    #[inline(always)]
    unsafe fn run<S: Simd>(self, simd: S) {
        // Each function gets a loop of its own, with nothing left to decide inside it.
        macro_rules! map {
            (|$x:ident| $body:expr) => {
                // SAFETY: the caller vouches for the matrices.
                unsafe {
                    self.map(
                        simd,
                        #[inline(always)]
                        |$x: S::Vector| $body,
                    )
                }
            };
        }
        let (zero, one) = (simd.splat(0.0), simd.splat(1.0));
        match self.activation {
            Activation::Identity => map!(|x| x),
            Activation::Clamp { low, high } => {
                map!(|x| x.at_least(simd.splat(low)).at_most(simd.splat(high)));
            }
            Activation::LeakyRelu { slope } => map!(|x| x.if_less(zero, x * simd.splat(slope), x)),
            Activation::Elu { scale } => {
                map!(|x| x.if_less(zero, math::exp_minus_one(simd, x) * simd.splat(scale), x));
            }
            Activation::Sigmoid => map!(|x| math::scaled_sigmoid(simd, x, one)),
            Activation::Silu => map!(|x| math::scaled_sigmoid(simd, x, x)),
            Activation::HardSigmoid { slope, offset } => map!(|x| ramp(simd, x, slope, offset)),
            Activation::HardSwish { slope, offset } => map!(|x| x * ramp(simd, x, slope, offset)),
            Activation::ScaledHardSwish { slope, offset, scale, shift } => {
                let (scale, shift) = (simd.splat(scale), simd.splat(shift));
                map!(|x| (x * ramp(simd, x, slope, offset)).mul_add(scale, shift));
            }
            Activation::Tanh => map!(|x| math::tanh(simd, x)),
            Activation::Gelu => map!(|x| math::gelu(simd, x)),
            Activation::GeluTanh => map!(|x| gelu_tanh(simd, x)),
            Activation::Erf => map!(|x| math::erf(simd, x)),
            Activation::Exp => map!(|x| math::exp(simd, x)),
            Activation::Sqrt => map!(|x| x.sqrt()),
            Activation::Square => map!(|x| x * x),
            Activation::Reciprocal => map!(|x| one / x),
            Activation::Neg => map!(|x| x * simd.splat(-1.0)),
            Activation::Abs => map!(|x| x.abs()),
        }
    }
}

#[inline(always)]
fn ramp<S: Simd>(simd: S, x: S::Vector, slope: f32, offset: f32) -> S::Vector {
    let line = x.mul_add(simd.splat(slope), simd.splat(offset));
    line.at_least(simd.splat(0.0)).at_most(simd.splat(1.0))
}

/// Uses `(1 + tanh(y)) / 2 = sigmoid(2y)`, with `y = sqrt(2 / pi) (x + 0.044715 x^3)`.
#[inline(always)]
fn gelu_tanh<S: Simd>(simd: S, x: S::Vector) -> S::Vector {
    const LINEAR: f32 = 2.0 * FRAC_2_SQRT_PI * FRAC_1_SQRT_2;
    let twice_y = x * (x * x).mul_add(simd.splat(0.044715 * LINEAR), simd.splat(LINEAR));
    math::scaled_sigmoid(simd, twice_y, x)
}

#[cfg(test)]
mod tests {
    use super::Activation::*;
    use super::*;
    use crate::device::cpu::simd::Cpu;

    // SAFETY: this is the C library's signature, and the function has no preconditions.
    unsafe extern "C" {
        safe fn erf(x: f64) -> f64;
    }

    fn reference(activation: Activation, x: f64) -> f64 {
        let sigmoid = |x: f64| 1.0 / (1.0 + (-x).exp());
        let ramp =
            |slope: f32, offset: f32| (x * f64::from(slope) + f64::from(offset)).clamp(0.0, 1.0);
        match activation {
            Identity => x,
            Clamp { low, high } => x.clamp(low.into(), high.into()),
            LeakyRelu { slope } if x < 0.0 => x * f64::from(slope),
            Elu { scale } if x < 0.0 => x.exp_m1() * f64::from(scale),
            LeakyRelu { .. } | Elu { .. } => x,
            Sigmoid => sigmoid(x),
            Silu => x * sigmoid(x),
            HardSigmoid { slope, offset } => ramp(slope, offset),
            HardSwish { slope, offset } => x * ramp(slope, offset),
            ScaledHardSwish { slope, offset, scale, shift } => {
                x * ramp(slope, offset) * f64::from(scale) + f64::from(shift)
            }
            Tanh => x.tanh(),
            Gelu if x == f64::NEG_INFINITY => 0.0,
            Gelu => x * 0.5 * (1.0 + erf(x / 2_f64.sqrt())),
            GeluTanh => {
                x * 0.5
                    * (1.0
                        + ((2.0 / std::f64::consts::PI).sqrt() * (x + 0.044715 * x.powi(3))).tanh())
            }
            Erf => erf(x),
            Exp => x.exp(),
            Sqrt => x.sqrt(),
            Square => x * x,
            Reciprocal => 1.0 / x,
            Neg => -x,
            Abs => x.abs(),
        }
    }

    fn apply(cpu: Cpu, activation: Activation, inputs: &[f32]) -> Vec<f32> {
        let mut outputs = vec![0.0; inputs.len()];
        let (source, target, columns) = (inputs.as_ptr(), outputs.as_mut_ptr(), inputs.len());
        // SAFETY: both are one row of `columns` values.
        unsafe {
            cpu.run(Activate {
                activation,
                rows: 1,
                columns,
                source,
                source_stride: 0,
                target,
                target_stride: 0,
            })
        };
        outputs
    }

    #[test]
    fn each_is_within_a_few_roundings_of_f64_over_the_whole_range() {
        let mut inputs = Vec::from_iter((-9100..=9100).map(|i| i as f32 * 0.01003));
        inputs.extend((-30..=30).flat_map(|power| [1.7_f32, -1.7].map(|x| x * 10_f32.powi(power))));
        inputs.extend([f32::INFINITY, f32::NEG_INFINITY, f32::NAN]);
        let (slope, offset) = (0.2, 0.5);
        let relative = [
            Identity,
            Activation::RELU,
            LeakyRelu { slope },
            Elu { scale: 2.0 },
            Sigmoid,
            Silu,
            Tanh,
            Erf,
            Exp,
            Sqrt,
            Square,
            Reciprocal,
            Neg,
            Abs,
        ];
        // These pass through 0 by cancellation, so their error is bounded only absolutely.
        let scaled = ScaledHardSwish { slope, offset, scale: -0.5, shift: 0.25 };
        let absolute =
            [HardSigmoid { slope, offset }, HardSwish { slope, offset }, scaled, Gelu, GeluTanh];
        for (activation, floor) in
            relative.map(|a| (a, 1e-35)).into_iter().chain(absolute.map(|a| (a, 4e-7)))
        {
            for cpu in Cpu::all() {
                for (&x, y) in inputs.iter().zip(apply(cpu, activation, &inputs)) {
                    let expected = reference(activation, x.into()) as f32;
                    let close = (y - expected).abs() <= floor + 6e-7 * expected.abs()
                        && expected.is_finite();
                    let same = y == expected || y.is_nan() && expected.is_nan();
                    assert!(
                        close || same,
                        "{activation:?}({x}) is {y}, not {expected}, on {cpu:?}"
                    );
                }
            }
        }
    }
}
