//! Arithmetic on two tensors with broadcasting, vectorised for `f32`.

use super::activation_gradient::{of_activation, split_by_sign};
use super::builder::{Builder, Value};
use super::composite::{Arguments, Composite};
use super::elementwise::{self, Addresses, map_patch};
use super::gpu::{GpuKernel, Map};
use super::gradient::{Backward, Gradients};
use super::inputs::ensure_fits;
use super::operator::{Io, Kernel, Operator, Placement, Site};
use super::scalar::{self, ScalarKernel, combine, product};
use super::table::{ANY_NUMBER, Built, Definition, Dtypes, NodeSpec, built};
use super::{Halves, Inputs, TensorType};
use crate::device::cpu::simd::{Routine, Simd, Vector};
use crate::device::cuda::kernels;
use crate::error::{Result, ensure};
use crate::gemm::Activation;
use crate::tensor::{DType, Layout, Patch, Walk};

pub const DEFINITIONS: &[Definition] = &[
    Definition::new("Add", 2..=2, |_| built(Arithmetic::Add)).dtypes(Dtypes::Any).differentiable(),
    Definition::new("Div", 2..=2, |_| built(Arithmetic::Div)).dtypes(Dtypes::Any).differentiable(),
    Definition::new("Max", 1..=ANY_NUMBER, |spec| variadic(spec, Arithmetic::Max))
        .dtypes(Dtypes::Any)
        .differentiable(),
    Definition::new("Mean", 1..=ANY_NUMBER, |_| Composite::new(mean).built())
        .dtypes(Dtypes::Floats)
        .differentiable(),
    Definition::new("Min", 1..=ANY_NUMBER, |spec| variadic(spec, Arithmetic::Min))
        .dtypes(Dtypes::Any)
        .differentiable(),
    Definition::new("Mul", 2..=2, |_| built(Arithmetic::Mul)).dtypes(Dtypes::Any).differentiable(),
    Definition::new("PRelu", 2..=2, |_| built(Arithmetic::PRelu))
        .dtypes(Dtypes::Any)
        .differentiable(),
    Definition::new("Pow", 2..=2, |_| built(Power)).dtypes(Dtypes::Any).differentiable(),
    Definition::new("Sub", 2..=2, |_| built(Arithmetic::Sub)).dtypes(Dtypes::Any).differentiable(),
    Definition::new("Sum", 1..=ANY_NUMBER, |spec| variadic(spec, Arithmetic::Add))
        .dtypes(Dtypes::Any)
        .differentiable(),
];

/// Combines any number of inputs, from left to right.
fn variadic(spec: &NodeSpec, arithmetic: Arithmetic) -> Built {
    if spec.inputs.len() == 2 {
        return built(arithmetic);
    }
    Composite::new(move |builder, inputs| fold(builder, arithmetic, &inputs.present())).built()
}

fn fold(builder: &mut dyn Builder, arithmetic: Arithmetic, values: &[Value]) -> Result<Value> {
    let op_type = format!("{arithmetic:?}");
    values[1..]
        .iter()
        .try_fold(values[0], |all, &next| builder.apply(&op_type, arithmetic, &[all, next]))
}

fn mean(builder: &mut dyn Builder, inputs: &Arguments) -> Result<Value> {
    let (values, dtype) = (inputs.present(), inputs.operands(builder).common_dtype()?);
    ensure!(dtype.is_float(), InvalidArgument, "the inputs are {dtype}; expected floats");
    let sum = fold(builder, Arithmetic::Add, &values)?;
    let count = builder.number(values.len() as f64, sum)?;
    builder.node("Div", &[sum, count], &[])
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Arithmetic {
    Add,
    Sub,
    Mul,
    Div,
    Max,
    Min,
    PRelu,
}

impl Arithmetic {
    fn on_scalars(self) -> scalar::Function {
        match self {
            Self::Add => |[x, y, _]| Some(scalar::sum(x, y)),
            Self::Sub => |[x, y, _]| combine(x, y, i128::checked_sub, |x, y| x - y),
            Self::Mul => |[x, y, _]| Some(product(x, y)),
            Self::Div => |[x, y, _]| combine(x, y, i128::checked_div, |x, y| x / y),
            Self::Max => |[x, y, _]| Some(scalar::maximum(x, y)),
            Self::Min => |[x, y, _]| Some(scalar::minimum(x, y)),
            Self::PRelu => {
                |[x, slope, _]| if x.to_f64() < 0.0 { Some(product(x, slope)) } else { Some(x) }
            }
        }
    }
}

impl Operator for Arithmetic {
    fn halves(&self) -> Halves {
        Halves::Either
    }

    fn infer(&self, inputs: &Inputs) -> Result<Vec<TensorType>> {
        if *self == Self::PRelu {
            ensure_fits("the slope", inputs[1].shape(), inputs[0].shape())?;
        }
        TensorType::single(inputs.common_dtype()?, inputs.broadcast_shape()?)
    }

    fn gradient(&self, backward: &mut Backward) -> Gradients {
        let (x, y, gradient) = (backward.input(0), backward.input(1), backward.gradient(0)?);
        backward.for_each_input(&|backward, index| match (self, index) {
            (Self::Add, _) | (Self::Sub, 0) => Ok(gradient),
            (Self::Sub, _) => backward.node("Neg", &[gradient], &[]),
            (Self::Mul, _) => backward.node("Mul", &[[y, x][index], gradient], &[]),
            (Self::Div, 0) => backward.node("Div", &[gradient, y], &[]),
            (Self::Div, _) => {
                let product = backward.node("Mul", &[backward.outputs[0], gradient], &[])?;
                let negative = backward.node("Neg", &[y], &[])?;
                backward.node("Div", &[product, negative], &[])
            }
            (Self::Max | Self::Min, _) => {
                let pair = if *self == Self::Max { [y, x] } else { [x, y] };
                let lead_of_y = backward.node("Sub", &pair, &[])?;
                Ok(split_by_sign(backward, lead_of_y, gradient)?[index])
            }
            (Self::PRelu, _) => {
                let [negative, positive] = split_by_sign(backward, x, gradient)?;
                let scaled = backward.node("Mul", &[negative, [y, x][index]], &[])?;
                if index == 0 { backward.node("Add", &[scaled, positive], &[]) } else { Ok(scaled) }
            }
        })
    }

    fn takes_activation(&self) -> bool {
        true
    }

    fn required_layout(
        &self,
        inputs: &Inputs,
        index: usize,
        output: &TensorType,
    ) -> Option<Layout> {
        elementwise::required_for_vectors(inputs, index, &output.shape)
            .filter(|_| output.dtype == DType::F32)
    }

    fn placement(&self, inputs: &Inputs, output: &TensorType) -> Result<Placement> {
        Ok(Placement::Fresh(elementwise::output_layout(inputs, &output.shape)))
    }

    fn can_overwrite(&self, _: usize) -> bool {
        true
    }

    fn gpu_kernel(&self, site: &Site) -> Option<GpuKernel> {
        let function = match self {
            Self::Add => kernels::MAP_ADD,
            Self::Sub => kernels::MAP_SUB,
            Self::Mul => kernels::MAP_MUL,
            Self::Div => kernels::MAP_DIV,
            Self::Max => kernels::MAP_MAX,
            Self::Min => kernels::MAP_MIN,
            Self::PRelu => kernels::MAP_PRELU,
        };
        Map::new(function).then(site.activation).kernel(site, 2)
    }

    fn kernel(&self, site: &Site) -> Result<Box<dyn Kernel>> {
        let (x, y) = (site.inputs[0], site.inputs[1]);
        if x.dtype != DType::F32 {
            return Ok(Box::new(ScalarKernel::new(site, x.dtype, self.on_scalars())));
        }
        let walk = Walk::new([site.output, x.layout, y.layout]);
        Ok(Box::new(ArithmeticKernel { operation: *self, activation: site.activation, walk }))
    }
}

struct ArithmeticKernel {
    operation: Arithmetic,
    activation: Activation,
    walk: Walk<3>,
}

impl Kernel for ArithmeticKernel {
    fn name(&self) -> &'static str {
        "elementwise"
    }

    unsafe fn run(&self, io: Io) -> Result<()> {
        self.walk.in_parallel(io.context.pool(), |patch| {
            let addresses = [io.output::<f32>().cast_const(), io.input(0), io.input(1)];
            // SAFETY: the patch lies within the tensors, whose layouts were required to suit.
            unsafe { io.context.cpu().run(Combine { kernel: self, operands: (addresses, patch) }) }
        })
    }
}

struct Combine<'a> {
    kernel: &'a ArithmeticKernel,
    operands: (Addresses<3>, Patch<3>),
}

impl Routine for Combine<'_> {
    #[inline(always)]
    unsafe fn run<S: Simd>(self, simd: S) {
        macro_rules! map {
            (|$x:ident, $y:ident| $body:expr) => {
                // SAFETY: the caller vouches for the patch.
                unsafe {
                    map_patch(
                        simd,
                        self.operands,
                        self.kernel.activation,
                        #[inline(always)]
                        |[_, $x, $y]| $body,
                    )
                }
            };
        }
        let minus_one = simd.splat(-1.0);
        match self.kernel.operation {
            Arithmetic::Add => map!(|x, y| x + y),
            Arithmetic::Sub => map!(|x, y| x - y),
            Arithmetic::Mul => map!(|x, y| x * y),
            Arithmetic::Div => map!(|x, y| x / y),
            Arithmetic::Max => map!(|x, y| x.maximum(y)),
            Arithmetic::Min => map!(|x, y| (x * minus_one).maximum(y * minus_one) * minus_one),
            Arithmetic::PRelu => map!(|x, slope| x.if_less(simd.splat(0.0), x * slope, x)),
        }
    }
}

/// `Pow`, whose exponent may have another dtype than its base.
#[derive(Debug)]
struct Power;

impl Operator for Power {
    fn infer(&self, inputs: &Inputs) -> Result<Vec<TensorType>> {
        TensorType::single(inputs[0].dtype, inputs.broadcast_shape()?)
    }

    fn gradient(&self, backward: &mut Backward) -> Gradients {
        if let Some(activation) = self.as_activation(&backward.operands()) {
            return of_activation(backward, activation);
        }
        // The zeros are limits, where the formulas would multiply 0 by infinity.
        let rules: [scalar::Rule; 2] = [
            |[x, y, g]| if y == 0.0 { 0.0 } else { g * y * x.powf(y - 1.0) },
            |[x, y, g]| if x == 0.0 && y >= 0.0 { 0.0 } else { g * x.powf(y) * x.ln() },
        ];
        let values = [backward.input(0), backward.input(1), backward.gradient(0)?];
        backward.for_each_input(&|backward, index| {
            backward.apply("PowGrad", scalar::Formula(rules[index]), &values)
        })
    }

    fn as_activation(&self, inputs: &Inputs) -> Option<Activation> {
        let (base, exponent) = (inputs[0], inputs[1]);
        let squares = base.dtype == DType::F32
            && exponent.rank() <= base.rank()
            && exponent.float() == Some(2.0);
        squares.then_some(Activation::Square)
    }

    fn placement(&self, inputs: &Inputs, output: &TensorType) -> Result<Placement> {
        Ok(Placement::Fresh(elementwise::output_layout(inputs, &output.shape)))
    }

    fn gpu_kernel(&self, site: &Site) -> Option<GpuKernel> {
        Map::new(kernels::MAP_POW).kernel(site, 2)
    }

    fn kernel(&self, site: &Site) -> Result<Box<dyn Kernel>> {
        Ok(Box::new(ScalarKernel::new(site, site.inputs[0].dtype, |[x, y, _]| {
            combine(x, y, integer_power, f64::powf)
        })))
    }
}

fn integer_power(base: i128, exponent: i128) -> Option<i128> {
    let rounded = || (base as f64).powf(exponent as f64) as i128;
    Some(u32::try_from(exponent).map_or_else(|_| rounded(), |exponent| base.wrapping_pow(exponent)))
}
