//! The gradients of activations, and of the choices that `Max`, `Min` and `Clip` make.

use std::f32::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI};

use super::elementwise::{self, Addresses, map_patch};
use super::gpu::{GpuKernel, Map};
use super::gradient::{Backward, Gradients, Value};
use super::operator::{Io, Kernel, Operator, Placement, Site};
use super::{Inputs, TensorType};
use crate::device::cpu::simd::{Routine, Simd, Vector, math};
use crate::device::cuda::kernels;
use crate::error::Result;
use crate::gemm::Activation;
use crate::tensor::{DType, Layout, Patch, Walk};

/// The gradient rule of an operator that is `activation` of its first input.
pub fn of_activation(backward: &mut Backward, activation: Activation) -> Gradients {
    let (operator, gradient) = (ActivationGradient(activation), backward.gradient(0)?);
    let saved = if operator.reads_output() { backward.outputs[0] } else { backward.input(0) };
    Ok(vec![Some(match activation {
        Activation::Identity => gradient,
        Activation::Neg => backward.node("Neg", &[gradient], &[])?,
        _ => backward.apply(&format!("{}Grad", activation.name()), operator, &[saved, gradient])?,
    })])
}

/// Divides a gradient in two: where `test` is not positive, and where it is.
pub fn split_by_sign(backward: &mut Backward, test: Value, gradient: Value) -> Result<[Value; 2]> {
    let operator = ActivationGradient(Activation::RELU);
    let positive = backward.apply("ReluGrad", operator, &[test, gradient])?;
    Ok([backward.node("Sub", &[gradient, positive], &[])?, positive])
}

/// Multiplies its second input, a gradient, by an activation's slope. Its first input is the
/// activation's output where that tells the slope, as with ReLU, and else the activation's input.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ActivationGradient(pub Activation);

impl ActivationGradient {
    /// The next layer keeps the output anyway, and with the input unread the activation can fuse.
    fn reads_output(self) -> bool {
        use Activation::*;
        match self.0 {
            Clamp { .. } | HardSigmoid { .. } | Sigmoid | Tanh | Exp | Sqrt | Reciprocal => true,
            LeakyRelu { slope } => slope >= 0.0,
            _ => false,
        }
    }
}

impl Operator for ActivationGradient {
    fn infer(&self, inputs: &Inputs) -> Result<Vec<TensorType>> {
        TensorType::single(DType::F32, inputs.broadcast_shape()?)
    }

    fn required_layout(
        &self,
        inputs: &Inputs,
        index: usize,
        output: &TensorType,
    ) -> Option<Layout> {
        elementwise::required_for_vectors(inputs, index, &output.shape)
    }

    fn placement(&self, inputs: &Inputs, output: &TensorType) -> Result<Placement> {
        Ok(Placement::Fresh(elementwise::output_layout(inputs, &output.shape)))
    }

    fn can_overwrite(&self, _: usize) -> bool {
        true
    }

    fn gpu_kernel(&self, site: &Site) -> Option<GpuKernel> {
        Map::slope(kernels::MAP_SLOPE, self.0).kernel(site, 2)
    }

    fn kernel(&self, site: &Site) -> Result<Box<dyn Kernel>> {
        let walk = Walk::new([site.output, site.inputs[0].layout, site.inputs[1].layout]);
        Ok(Box::new(SlopeKernel { activation: self.0, walk }))
    }
}

struct SlopeKernel {
    activation: Activation,
    walk: Walk<3>,
}

impl Kernel for SlopeKernel {
    fn name(&self) -> &'static str {
        "activation gradient"
    }

    unsafe fn run(&self, io: Io) -> Result<()> {
        self.walk.in_parallel(io.context.pool(), |patch| {
            let addresses = [io.output::<f32>().cast_const(), io.input(0), io.input(1)];
            let work = Slopes { activation: self.activation, operands: (addresses, patch) };
            // SAFETY: the patch lies within the tensors, whose layouts were required to suit.
            unsafe { io.context.cpu().run(work) }
        })
    }
}

struct Slopes {
    activation: Activation,
    operands: (Addresses<3>, Patch<3>),
}

impl Routine for Slopes {
    #[inline(always)]
    unsafe fn run<S: Simd>(self, simd: S) {
        macro_rules! map {
            (|$saved:pat_param, $gradient:ident| $body:expr) => {
                // SAFETY: the caller vouches for the patch.
                unsafe {
                    map_patch(
                        simd,
                        self.operands,
                        Activation::Identity,
                        #[inline(always)]
                        |[_, $saved, $gradient]| $body,
                    )
                }
            };
        }
        let (zero, one) = (simd.splat(0.0), simd.splat(1.0));
        // Here `x` is an activation's input and `y` its output.
        match self.activation {
            Activation::Identity | Activation::Neg => unreachable!("they need no saved value"),
            Activation::ScaledHardSwish { .. } => unreachable!("only inference makes it"),
            Activation::RELU => map!(|y, g| zero.if_less(y, g, zero)),
            Activation::Clamp { low, high } => map!(|y, g| within(simd, y, [low, high], g)),
            Activation::LeakyRelu { slope } => {
                map!(|either, g| zero.if_less(either, g, g * simd.splat(slope)));
            }
            Activation::Elu { scale } => map!(|x, g| {
                zero.if_less(x, g, g * simd.splat(scale) * math::exp_early_overflow(simd, x))
            }),
            Activation::Sigmoid => map!(|y, g| g * y * (one - y)),
            Activation::Silu => map!(|x, g| g * gated_slope(simd, x, x)),
            Activation::HardSigmoid { slope, .. } => {
                map!(|y, g| within(simd, y, [0.0, 1.0], g * simd.splat(slope)));
            }
            Activation::HardSwish { slope, offset } => map!(|x, g| {
                let line = x.mul_add(simd.splat(slope), simd.splat(offset));
                let rising = x.mul_add(simd.splat(slope), line);
                zero.if_less(line, line.if_less(one, g * rising, g), zero)
            }),
            Activation::Tanh => map!(|y, g| g * (one - y * y)),
            Activation::Gelu => map!(|x, g| g * gelu_slope(simd, x)),
            Activation::GeluTanh => map!(|x, g| g * gelu_tanh_slope(simd, x)),
            Activation::Erf => map!(|x, g| g * erf_slope(simd, x)),
            Activation::Exp => map!(|y, g| g * y),
            Activation::Sqrt => map!(|y, g| g / (y + y)),
            Activation::Square => map!(|x, g| g * (x + x)),
            Activation::Reciprocal => map!(|y, g| zero - g * y * y),
            Activation::Abs => map!(|x, g| zero.if_less(x, g, x.if_less(zero, zero - g, zero))),
        }
    }
}

/// `value` where `y` is strictly between the bounds, and zero elsewhere.
#[inline(always)]
fn within<S: Simd>(simd: S, y: S::Vector, [low, high]: [f32; 2], value: S::Vector) -> S::Vector {
    let zero = simd.splat(0.0);
    simd.splat(low).if_less(y, y.if_less(simd.splat(high), value, zero), zero)
}

/// The slope of `x * sigmoid(u)`, where `growth` is `x` times the slope of `u`.
#[inline(always)]
fn gated_slope<S: Simd>(simd: S, u: S::Vector, growth: S::Vector) -> S::Vector {
    let one = simd.splat(1.0);
    let gate = math::scaled_sigmoid(simd, u, one);
    gate * growth.mul_add(one - gate, one)
}

#[inline(always)]
fn erf_slope<S: Simd>(simd: S, x: S::Vector) -> S::Vector {
    simd.splat(FRAC_2_SQRT_PI) * math::exp_early_overflow(simd, simd.splat(0.0) - x * x)
}

#[inline(always)]
fn gelu_slope<S: Simd>(simd: S, x: S::Vector) -> S::Vector {
    let (u, half) = (x * simd.splat(FRAC_1_SQRT_2), simd.splat(0.5));
    u.mul_add(erf_slope(simd, u), math::erf(simd, u)).mul_add(half, half)
}

#[inline(always)]
fn gelu_tanh_slope<S: Simd>(simd: S, x: S::Vector) -> S::Vector {
    const LINEAR: f32 = 2.0 * FRAC_2_SQRT_PI * FRAC_1_SQRT_2;
    let (linear, cubic) = (x * simd.splat(LINEAR), x * x * x * simd.splat(0.044715 * LINEAR));
    gated_slope(simd, linear + cubic, cubic.mul_add(simd.splat(3.0), linear))
}
