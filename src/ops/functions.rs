//! Functions of one float that have no vector kernel. They are computed in `f64`.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI};

use super::gradient::{Backward, Gradients};
use super::operator::{Io, Kernel, Operator, Placement, Site};
use super::table::{Built, Definition, Dtypes, NodeSpec, built};
use super::waves::Wave;
use super::{Inputs, TensorType, elementwise};
use crate::error::{Result, ensure};
use crate::gemm::Activation;
use crate::tensor::{DType, Element, Patch, Scalar, Walk};

/// The definition of a function and its slope, each an expression in `x` and any attributes.
macro_rules! function {
    ($name:literal, $x:ident => $value:expr, $slope:expr) => {
        Definition::new($name, 1..=1, |_| built(Function::new(|$x, _| $value, |$x, _| $slope)))
            .dtypes(Dtypes::Floats)
            .differentiable()
    };
    ($name:literal, $x:ident, $($attribute:ident = $default:expr),+ => $value:expr, $slope:expr) => {
        Definition::new($name, 1..=1, |spec| {
            #[allow(unused_variables)]
            let function =
                Function::new(|$x, [$($attribute,)+ ..]| $value, |$x, [$($attribute,)+ ..]| $slope);
            function.with_attributes(spec, &[$((stringify!($attribute), $default)),+])
        })
        .attributes(&[$(stringify!($attribute)),+])
        .dtypes(Dtypes::Floats)
        .differentiable()
    };
}

pub const DEFINITIONS: &[Definition] = &[
    function!("Acos", x => x.acos(), -1.0 / (1.0 - x * x).sqrt()),
    function!("Acosh", x => x.acosh(), 1.0 / (x * x - 1.0).sqrt()),
    function!("Asin", x => x.asin(), 1.0 / (1.0 - x * x).sqrt()),
    function!("Asinh", x => x.asinh(), 1.0 / x.hypot(1.0)),
    function!("Atan", x => x.atan(), 1.0 / (1.0 + x * x)),
    function!("Atanh", x => x.atanh(), 1.0 / (1.0 - x * x)),
    wave("Cos", |_| Function::new(|x, _| x.cos(), |x, _| -x.sin()).with_wave(Wave::COSINE)),
    function!("Cosh", x => x.cosh(), x.sinh()),
    function!("Expm1", x => x.exp_m1(), x.exp()),
    function!("Log", x => x.ln(), 1.0 / x),
    function!("Log1p", x => x.ln_1p(), 1.0 / (1.0 + x)),
    function!("Mish", x => x * softplus(x).tanh(), mish_slope(x)),
    wave("Sin", |_| Function::new(|x, _| x.sin(), |x, _| x.cos()).with_wave(Wave::SINE)),
    function!("Sinh", x => x.sinh(), x.cosh()),
    function!("Softplus", x => softplus(x), sigmoid(x)),
    function!("Softsign", x => x / (1.0 + x.abs()), (1.0 + x.abs()).powi(-2)),
    function!("Tan", x => x.tan(), x.cos().powi(-2)),
    function!("Celu", x, alpha = 1.0 =>
        if x > 0.0 { x } else { alpha * (x / alpha).exp_m1() },
        if x > 0.0 { 1.0 } else { (x / alpha).exp() }),
    function!("Selu", x, alpha = 1.673_263_2, gamma = 1.050_701 =>
        gamma * if x > 0.0 { x } else { alpha * x.exp_m1() },
        gamma * if x > 0.0 { 1.0 } else { alpha * x.exp() }),
    function!("Shrink", x, bias = 0.0, lambd = 0.5 =>
        if x < -lambd { x + bias } else if x > lambd { x - bias } else { 0.0 },
        f64::from(x.abs() > lambd)),
    function!("ThresholdedRelu", x, alpha = 1.0 =>
        if x > alpha { x } else { 0.0 },
        f64::from(x > alpha)),
    step("Ceil", |_| built(Function::flat(|x, _| x.ceil()))),
    step("Floor", |_| built(Function::flat(|x, _| x.floor()))),
    step("Round", |_| built(Function::flat(|x, _| x.round_ties_even()))),
];

const fn step(op_type: &'static str, build: fn(&NodeSpec) -> Built) -> Definition {
    Definition::new(op_type, 1..=1, build).dtypes(Dtypes::Floats).gradient("zero")
}

const fn wave(op_type: &'static str, build: fn(&NodeSpec) -> Built) -> Definition {
    Definition::new(op_type, 1..=1, build).dtypes(Dtypes::Floats).differentiable()
}

fn softplus(x: f64) -> f64 {
    x.max(0.0) + (-x.abs()).exp().ln_1p()
}

fn sigmoid(x: f64) -> f64 {
    1.0 / (1.0 + (-x).exp())
}

fn mish_slope(x: f64) -> f64 {
    let gate = softplus(x).tanh();
    gate + x * (1.0 - gate * gate) * sigmoid(x)
}

// SAFETY: these are the C library's, which Rust's own float functions link already.
unsafe extern "C" {
    safe fn erf(x: f64) -> f64;
    safe fn erfc(x: f64) -> f64;
}

/// Takes the element and the function's parameters.
type Rule = fn(f64, [f64; 2]) -> f64;

#[derive(Clone, Copy, Debug)]
pub struct Function {
    value: Rule,
    slope: Rule,
    parameters: [f64; 2],
    /// A faster form of `value`, for `float32`.
    wave: Option<Wave>,
}

impl Function {
    fn new(value: Rule, slope: Rule) -> Self {
        Self { value, slope, parameters: [0.0; 2], wave: None }
    }

    /// One whose gradient is zero.
    pub fn flat(value: Rule) -> Self {
        Self::new(value, |_, _| 0.0)
    }

    fn with_wave(self, wave: Wave) -> Built {
        built(Self { wave: Some(wave), ..self })
    }

    fn with_attributes(mut self, spec: &NodeSpec, defaults: &[(&str, f32)]) -> Built {
        for (parameter, &(name, default)) in self.parameters.iter_mut().zip(defaults) {
            *parameter = spec.attributes.float(name)?.unwrap_or(default).into();
        }
        built(self)
    }

    /// An activation in double precision, which has no gradients.
    pub fn of(activation: Activation) -> Self {
        let (value, parameters): (Rule, [f32; 2]) = match activation {
            Activation::Clamp { low, high } => {
                (|x, [low, high]| if x.is_nan() { x } else { x.max(low).min(high) }, [low, high])
            }
            Activation::LeakyRelu { slope } => {
                (|x, [slope, _]| if x < 0.0 { slope * x } else { x }, [slope; 2])
            }
            Activation::Elu { scale } => {
                (|x, [scale, _]| if x < 0.0 { scale * x.exp_m1() } else { x }, [scale; 2])
            }
            Activation::HardSigmoid { slope, offset } => {
                (|x, [slope, offset]| (slope * x + offset).clamp(0.0, 1.0), [slope, offset])
            }
            // The slope is 1/6 for ONNX's own, which its reciprocal holds exactly.
            Activation::HardSwish { slope, offset } => (
                |x, [width, offset]| x * (x / width + offset).clamp(0.0, 1.0),
                [slope.recip(), offset],
            ),
            other => (without_parameters(other), [0.0; 2]),
        };
        Self { parameters: parameters.map(f64::from), ..Self::flat(value) }
    }
}

fn without_parameters(activation: Activation) -> Rule {
    match activation {
        Activation::Sigmoid => |x, _| sigmoid(x),
        Activation::Silu => |x, _| x * sigmoid(x),
        Activation::Tanh => |x, _| x.tanh(),
        Activation::Gelu => |x, _| 0.5 * x * erfc(-x * FRAC_1_SQRT_2),
        Activation::GeluTanh => {
            |x, _| x * sigmoid(2.0 * FRAC_2_SQRT_PI * FRAC_1_SQRT_2 * (x + 0.044715 * x.powi(3)))
        }
        Activation::Erf => |x, _| erf(x),
        Activation::Exp => |x, _| x.exp(),
        Activation::Sqrt => |x, _| x.sqrt(),
        Activation::Reciprocal => |x, _| x.recip(),
        other => unreachable!("no node of float64 becomes {other:?}"),
    }
}

impl Operator for Function {
    fn infer(&self, inputs: &Inputs) -> Result<Vec<TensorType>> {
        let dtype = inputs[0].dtype;
        ensure!(dtype.is_float(), Unsupported, "the input is {dtype}; expected a float");
        TensorType::single(dtype, inputs[0].shape())
    }

    fn gradient(&self, backward: &mut Backward) -> Gradients {
        let slope = Self { value: self.slope, wave: None, ..*self };
        let values = [backward.apply("Slope", slope, &[backward.input(0)])?, backward.gradient(0)?];
        Ok(vec![Some(backward.node("Mul", &values, &[])?)])
    }

    fn placement(&self, inputs: &Inputs, output: &TensorType) -> Result<Placement> {
        Ok(Placement::Fresh(elementwise::output_layout(inputs, &output.shape)))
    }

    fn can_overwrite(&self, _: usize) -> bool {
        true
    }

    fn kernel(&self, site: &Site) -> Result<Box<dyn Kernel>> {
        let input = site.inputs[0];
        let apply = match input.dtype {
            DType::F32 if self.wave.is_some() => apply_wave,
            DType::F32 => apply::<f32>,
            DType::F64 => apply::<f64>,
            other => unreachable!("{other} is widened"),
        };
        let walk = Walk::new([site.output, input.layout]);
        Ok(Box::new(FunctionKernel { function: *self, walk, apply }))
    }
}

struct FunctionKernel {
    function: Function,
    walk: Walk<2>,
    apply: unsafe fn(&Function, Patch<2>, Io),
}

unsafe fn apply<T: Element>(function: &Function, patch: Patch<2>, io: Io) {
    let (target, source) = (io.output::<T>(), io.input::<T>(0));
    // SAFETY: the caller vouches for the patch and the dtype.
    patch.for_each(|[to, from]| unsafe {
        let x = (*source.offset(from)).to_scalar().to_f64();
        *target.offset(to) =
            T::from_scalar(Scalar::Float((function.value)(x, function.parameters)));
    });
}

/// Goes through a buffer, since the output may be the input, and either may be strided.
unsafe fn apply_wave(function: &Function, patch: Patch<2>, io: Io) {
    const CHUNK: usize = 256;
    let wave = function.wave.expect("it is chosen only for a wave");
    let exact = |x: f32| (function.value)(x.into(), function.parameters) as f32;
    let (target, source, mut buffer) = (io.output::<f32>(), io.input::<f32>(0), [0.0; CHUNK]);
    for row in 0..patch.rows {
        for first in (0..patch.columns).step_by(CHUNK) {
            let values = &mut buffer[..CHUNK.min(patch.columns - first)];
            // SAFETY: the caller vouches for the patch and the dtype.
            unsafe {
                for (column, value) in (first..).zip(&mut *values) {
                    *value = *source.offset(patch.at(row, column)[1]);
                }
                wave.apply(values, &exact);
                for (column, value) in (first..).zip(values) {
                    *target.offset(patch.at(row, column)[0]) = *value;
                }
            }
        }
    }
}

impl Kernel for FunctionKernel {
    fn name(&self) -> &'static str {
        "function"
    }

    unsafe fn run(&self, io: Io) -> Result<()> {
        // SAFETY: patches lie within both tensors, and `apply` was chosen for their dtype.
        self.walk.in_parallel(io.context.pool(), |patch| unsafe {
            (self.apply)(&self.function, patch, io)
        })
    }
}
