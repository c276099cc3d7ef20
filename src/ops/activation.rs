//! Activations and other vectorised functions of one tensor.

use super::activation_gradient::{of_activation, split_by_sign};
use super::functions::Function;
use super::gpu::{GpuKernel, Map};
use super::gradient::{Backward, Gradients};
use super::operator::{Io, Kernel, Operator, Placement, Site};
use super::scalar::{self, ScalarKernel};
use super::table::{Built, Definition, Dtypes, NodeSpec, built};
use super::{Halves, Inputs, TensorType, elementwise};
use crate::device::cuda::kernels;
use crate::error::{Result, bail, ensure};
use crate::gemm::{Activate, Activation};
use crate::tensor::{DType, Layout, Scalar, Walk};

pub const DEFINITIONS: &[Definition] = &[
    Definition::new("Abs", 1..=1, |_| unary(Activation::Abs)).dtypes(Dtypes::Any).differentiable(),
    Definition::new("Clip", 1..=3, clip)
        .attributes(&["min", "max"])
        .dtypes(Dtypes::Any)
        .differentiable(),
    Definition::new("Elu", 1..=1, |spec| unary(Activation::Elu { scale: alpha(spec, 1.0)? }))
        .attributes(&["alpha"])
        .dtypes(Dtypes::Floats)
        .differentiable(),
    Definition::new("Erf", 1..=1, |_| unary(Activation::Erf))
        .dtypes(Dtypes::Floats)
        .differentiable(),
    Definition::new("Exp", 1..=1, |_| unary(Activation::Exp))
        .dtypes(Dtypes::Floats)
        .differentiable(),
    Definition::new("Gelu", 1..=1, |spec| unary(gelu_form(spec)?))
        .attributes(&["approximate"])
        .dtypes(Dtypes::Floats)
        .differentiable(),
    Definition::new("HardSigmoid", 1..=1, hard_sigmoid)
        .attributes(&["alpha", "beta"])
        .dtypes(Dtypes::Floats)
        .differentiable(),
    Definition::new("HardSwish", 1..=1, |_| {
        unary(Activation::HardSwish { slope: 1.0 / 6.0, offset: 0.5 })
    })
    .dtypes(Dtypes::Floats)
    .differentiable(),
    Definition::new("LeakyRelu", 1..=1, |spec| {
        unary(Activation::LeakyRelu { slope: alpha(spec, 0.01)? })
    })
    .attributes(&["alpha"])
    .dtypes(Dtypes::Floats)
    .differentiable(),
    Definition::new("Neg", 1..=1, |_| unary(Activation::Neg)).dtypes(Dtypes::Any).differentiable(),
    Definition::new("Reciprocal", 1..=1, |_| unary(Activation::Reciprocal))
        .dtypes(Dtypes::Floats)
        .differentiable(),
    Definition::new("Relu", 1..=1, |_| unary(Activation::RELU))
        .dtypes(Dtypes::Any)
        .differentiable(),
    Definition::new("Sigmoid", 1..=1, |_| unary(Activation::Sigmoid))
        .dtypes(Dtypes::Floats)
        .differentiable(),
    Definition::new("Sqrt", 1..=1, |_| unary(Activation::Sqrt))
        .dtypes(Dtypes::Floats)
        .differentiable(),
    Definition::new("Tanh", 1..=1, |_| unary(Activation::Tanh))
        .dtypes(Dtypes::Floats)
        .differentiable(),
];

fn unary(activation: Activation) -> Built {
    built(Unary(activation))
}

fn alpha(spec: &NodeSpec, default: f32) -> Result<f32> {
    Ok(spec.attributes.float("alpha")?.unwrap_or(default))
}

fn hard_sigmoid(spec: &NodeSpec) -> Built {
    let offset = spec.attributes.float("beta")?.unwrap_or(0.5);
    unary(Activation::HardSigmoid { slope: alpha(spec, 0.2)?, offset })
}

pub fn gelu_form(spec: &NodeSpec) -> Result<Activation> {
    match spec.attributes.string("approximate")?.unwrap_or("none") {
        "none" => Ok(Activation::Gelu),
        "tanh" => Ok(Activation::GeluTanh),
        other => bail!(InvalidArgument, "approximate is {other:?}; expected \"none\" or \"tanh\""),
    }
}

/// The bounds are attributes before opset 11, and inputs from then on.
fn clip(spec: &NodeSpec) -> Built {
    if spec.attributes.values.is_empty() {
        return built(Clip);
    }
    ensure!(
        spec.inputs.len() == 1,
        InvalidArgument,
        "the bounds are given both as attributes and as inputs"
    );
    clamp(spec.attributes.float("min")?, spec.attributes.float("max")?)
        .map_or_else(|| bail!(InvalidArgument, "a bound is NaN"), unary)
}

fn clamp(low: Option<f32>, high: Option<f32>) -> Option<Activation> {
    let (low, high) = (low.unwrap_or(f32::NEG_INFINITY), high.unwrap_or(f32::INFINITY));
    (!low.is_nan() && !high.is_nan()).then_some(Activation::Clamp { low, high })
}

#[derive(Debug)]
pub struct Unary(pub Activation);

impl Unary {
    /// The function for other dtypes than `f32`, as shape arithmetic needs.
    fn on_scalars(&self) -> Option<scalar::Function> {
        match self.0 {
            Activation::Neg => Some(|[x, ..]| scalar::combine(x, x, |x, _| Some(-x), |x, _| -x)),
            Activation::Abs => {
                Some(|[x, ..]| scalar::combine(x, x, |x, _| Some(x.abs()), |x, _| x.abs()))
            }
            Activation::RELU => Some(|[x, ..]| Some(scalar::maximum(x, Scalar::Int(0)))),
            _ => None,
        }
    }
}

impl Operator for Unary {
    fn infer(&self, inputs: &Inputs) -> Result<Vec<TensorType>> {
        let dtype = inputs[0].dtype;
        let is_taken = dtype.is_float() || self.on_scalars().is_some();
        ensure!(is_taken, Unsupported, "the input is {dtype}; expected a float");
        TensorType::single(dtype, inputs[0].shape())
    }

    fn gradient(&self, backward: &mut Backward) -> Gradients {
        of_activation(backward, self.0)
    }

    fn as_activation(&self, inputs: &Inputs) -> Option<Activation> {
        (inputs[0].dtype == DType::F32).then_some(self.0)
    }

    fn required_layout(&self, inputs: &Inputs, _: usize, output: &TensorType) -> Option<Layout> {
        elementwise::required_for_rows(inputs, &output.shape)
    }

    fn placement(&self, inputs: &Inputs, output: &TensorType) -> Result<Placement> {
        Ok(Placement::Fresh(elementwise::output_layout(inputs, &output.shape)))
    }

    fn can_overwrite(&self, _: usize) -> bool {
        true
    }

    fn gpu_kernel(&self, site: &Site) -> Option<GpuKernel> {
        Map::new(kernels::MAP_COPY).then(self.0).kernel(site, 1)
    }

    fn kernel(&self, site: &Site) -> Result<Box<dyn Kernel>> {
        let input = site.inputs[0];
        Ok(match self.on_scalars().filter(|_| input.dtype != DType::F32) {
            Some(function) => Box::new(ScalarKernel::new(site, input.dtype, function)),
            None if input.dtype == DType::F64 => Function::of(self.0).kernel(site)?,
            None => Box::new(UnaryKernel {
                activation: self.0,
                walk: Walk::new([site.output, input.layout]),
            }),
        })
    }
}

struct UnaryKernel {
    activation: Activation,
    walk: Walk<2>,
}

impl Kernel for UnaryKernel {
    fn name(&self) -> &'static str {
        "activation"
    }

    unsafe fn run(&self, io: Io) -> Result<()> {
        // SAFETY: patches lie within both tensors, whose rows were required to be contiguous.
        self.walk.in_parallel(io.context.pool(), |patch| unsafe {
            io.context.cpu().run(Activate {
                activation: self.activation,
                rows: patch.rows,
                columns: patch.columns,
                target: io.output::<f32>().offset(patch.offsets[0]),
                target_stride: patch.row_strides[0],
                source: io.input::<f32>(0).offset(patch.offsets[1]),
                source_stride: patch.row_strides[1],
            });
        })
    }
}

/// `Clip` with its bounds as inputs. Where they are `f32` constants, it becomes a [`Unary`].
#[derive(Debug)]
struct Clip;

impl Operator for Clip {
    fn halves(&self) -> Halves {
        Halves::Either
    }

    fn infer(&self, inputs: &Inputs) -> Result<Vec<TensorType>> {
        for bound in inputs.present().skip(1) {
            let is_scalar = bound.layout.count() == 1;
            ensure!(
                is_scalar,
                InvalidArgument,
                "a bound has shape {:?}; expected a scalar",
                bound.shape()
            );
        }
        TensorType::single(inputs.common_dtype()?, inputs[0].shape())
    }

    fn gradient(&self, backward: &mut Backward) -> Gradients {
        if let Some(activation) = self.as_activation(&backward.operands()) {
            return of_activation(backward, activation);
        }
        let mut bound = |index: usize, default| match backward.inputs.get(index) {
            Some(&Some(bound)) => backward.reshape(bound, &[]),
            _ => backward.float(default),
        };
        let (low, high) = (bound(1, f32::NEG_INFINITY)?, bound(2, f32::INFINITY)?);
        let (x, gradient) = (backward.input(0), backward.gradient(0)?);
        let raised = backward.node("Max", &[x, low], &[])?;
        let excess = backward.node("Sub", &[raised, high], &[])?;
        let [to_raised, to_high] = split_by_sign(backward, excess, gradient)?;
        let margin = backward.node("Sub", &[x, low], &[])?;
        let [to_low, to_x] = split_by_sign(backward, margin, to_raised)?;
        backward.for_each_input(&|backward, index| match index {
            0 => Ok(to_x),
            _ => {
                let total = backward.sum_to([to_low, to_high][index - 1], &[])?;
                backward.reshape(total, &backward.shape(backward.input(index)))
            }
        })
    }

    fn as_activation(&self, inputs: &Inputs) -> Option<Activation> {
        let bound = |index| inputs.get(index).map_or(Some(None), |bound| bound.float().map(Some));
        clamp(bound(1)?, bound(2)?).filter(|_| inputs[0].dtype == DType::F32)
    }

    fn kernel(&self, site: &Site) -> Result<Box<dyn Kernel>> {
        // A bound that is left out reads as the value itself.
        let function = match site.inputs.get(2) {
            Some(_) => {
                |[x, low, high]: [Scalar; 3]| Some(scalar::minimum(scalar::maximum(x, low), high))
            }
            None => |[x, low, _]: [Scalar; 3]| Some(scalar::maximum(x, low)),
        };
        Ok(Box::new(ScalarKernel::new(site, site.inputs[0].dtype, function)))
    }
}
