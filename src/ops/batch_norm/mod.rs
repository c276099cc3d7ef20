//! Batch normalisation with stored statistics, where no convolution has absorbed it. Training mode
//! and the gradients are in the modules below.

mod columns;
mod gradient;
mod joined;
mod on_gpu;
mod training;

use std::sync::Arc;

use gradient::NormGradient;
pub use joined::JoinedNorm;
pub use training::TrainingNorm;

use super::elementwise::{self, Addresses, map_patch};
use super::gpu::GpuKernel;
use super::gradient::{Backward, Gradients, Value};
use super::operator::{Io, Kernel, Operator, Placement, Recomputation, Site};
use super::table::{Built, Definition, NodeSpec, built};
use super::{Inputs, TensorType};
use crate::device::cpu::simd::{Routine, Simd, Vector};
use crate::error::{Result, ensure};
use crate::gemm::Activation;
use crate::tensor::{Layout, Patch, Walk};

pub const DEFINITIONS: &[Definition] = &[Definition::new("BatchNormalization", 5..=5, batch_norm)
    .attributes(&["epsilon", "momentum", "spatial", "training_mode"])
    .outputs(3)
    .differentiable()
    .limits("not with `spatial` 0")];

const SCALE: usize = 1;
const BIAS: usize = 2;
const MEAN: usize = 3;
const VARIANCE: usize = 4;
/// Not ONNX's: fusion puts the other operand of a following `Add` here.
const ADDEND: usize = 5;

fn batch_norm(spec: &NodeSpec) -> Built {
    let attributes = spec.attributes;
    ensure!(attributes.flag("spatial", true)?, Unsupported, "spatial = 0 is not supported");
    let stored = BatchNorm {
        epsilon: attributes.float("epsilon")?.unwrap_or(1e-5),
        repeats_statistics: spec.used_outputs > 1,
    };
    // Before opset 14, it is the further outputs that ask for training.
    if attributes.flag("training_mode", attributes.opset < 14 && spec.outputs > 1)? {
        return built(TrainingNorm::new(stored, attributes.float("momentum")?.unwrap_or(0.9)));
    }
    ensure!(spec.used_outputs <= 1, InvalidArgument, "only training mode has running statistics");
    built(stored)
}

/// Gives the first output's type.
fn check_inputs(inputs: &Inputs) -> Result<TensorType> {
    inputs.ensure_f32()?;
    let shape = inputs[0].shape();
    ensure!(
        shape.len() >= 2,
        InvalidArgument,
        "the input has shape {shape:?}; expected [N, C, ...]"
    );
    for (name, input) in ["scale", "bias", "mean", "variance"].iter().zip(inputs.present().skip(1))
    {
        let (given, expected) = (input.shape(), [shape[1]]);
        ensure!(
            given == expected,
            InvalidArgument,
            "the {name} has shape {given:?}; expected {expected:?}"
        );
    }
    Ok(inputs[0].tensor_type())
}

#[derive(Clone, Copy, Debug)]
pub struct BatchNorm {
    epsilon: f32,
    /// Whether it stands in for training mode, and gives the stored statistics as the running ones.
    repeats_statistics: bool,
}

impl BatchNorm {
    /// The inputs that are measured rather than learnt.
    pub const STATISTICS: [usize; 2] = [MEAN, VARIANCE];

    /// Whether it has only the one output, which a convolution could give in its place.
    pub fn is_plain(self) -> bool {
        !self.repeats_statistics
    }

    /// The `[factor, shift]` that it amounts to for one channel, from that channel's inputs.
    pub fn line(self, [scale, bias, mean, variance]: [f32; 4]) -> [f32; 2] {
        let factor = scale / (variance + self.epsilon).sqrt();
        [factor, bias - mean * factor]
    }
}

impl Operator for BatchNorm {
    fn infer(&self, inputs: &Inputs) -> Result<Vec<TensorType>> {
        let mut outputs = vec![check_inputs(inputs)?];
        if self.repeats_statistics {
            outputs.extend(Self::STATISTICS.map(|index| inputs[index].tensor_type()));
        }
        Ok(outputs)
    }

    fn gradient(&self, backward: &mut Backward) -> Gradients {
        let rule =
            NormGradient { stored: *self, is_measured: false, clamp: None, is_clamped_sum: false };
        let statistics = Self::STATISTICS.map(|index| backward.input(index));
        Ok(rule.apply(backward, statistics)?.into_iter().map(Some).collect())
    }

    fn recomputation(&self, inputs: &[Option<Value>], _: &[Value]) -> Option<Recomputation> {
        Some(Recomputation { operator: Arc::new(*self), inputs: inputs.to_vec() })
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
        (index == 0)
            .then(|| elementwise::required_for_vectors(&inputs.first(), 0, &output.shape))?
    }

    fn placement(&self, inputs: &Inputs, output: &TensorType) -> Result<Placement> {
        Ok(Placement::Several(vec![elementwise::output_layout(&inputs.first(), &output.shape)]))
    }

    fn can_overwrite(&self, index: usize) -> bool {
        index == 0
    }

    fn gpu_kernel(&self, site: &Site) -> Option<GpuKernel> {
        self.is_plain().then(|| on_gpu::forward(site, *self, None, site.activation))?
    }

    fn kernel(&self, site: &Site) -> Result<Box<dyn Kernel>> {
        Ok(Box::new(BatchNormKernel::new(*self, site)))
    }
}

struct BatchNormKernel {
    norm: BatchNorm,
    channels: usize,
    /// Those of the four inputs that have a value for each channel.
    strides: [isize; 4],
    activation: Activation,
    parts: Vec<Part>,
}

/// An input that has some of the channels.
struct Part {
    input: usize,
    first_channel: usize,
    output_offset: isize,
    walk: Walk<4>,
}

impl BatchNormKernel {
    fn new(norm: BatchNorm, site: &Site) -> Self {
        let mut channels = 0;
        let parts = Vec::from_iter(JoinedNorm::images(site.inputs).map(|input| {
            let (image, first_channel) = (site.inputs[input], channels);
            channels += image.shape()[1];
            let mut per_channel = vec![1; image.rank() - 1];
            per_channel[0] = image.shape()[1];
            let per_channel = Layout::row_major(&per_channel);
            let (output, output_offset) = site.output.slice(1, first_channel..channels);
            let walk = Walk::new([&output, image.layout, &per_channel, &per_channel]);
            Part { input, first_channel, output_offset, walk }
        }));
        let strides = [1, 2, 3, 4].map(|index| site.inputs[index].layout.strides[0]);
        Self { norm, channels, strides, activation: site.activation, parts }
    }
}

impl Kernel for BatchNormKernel {
    fn name(&self) -> &'static str {
        "batch_norm"
    }

    /// The factors, and then the shifts.
    fn workspace_bytes(&self) -> usize {
        2 * self.channels * size_of::<f32>()
    }

    unsafe fn run(&self, io: Io) -> Result<()> {
        let lines = || (io.workspace::<f32>(), io.workspace::<f32>().wrapping_add(self.channels));
        let (factors, shifts) = lines();
        for channel in 0..self.channels {
            // SAFETY: each of these arrays has a value for each channel.
            unsafe {
                let read =
                    |i: usize| *io.input::<f32>(i + 1).offset(channel as isize * self.strides[i]);
                [*factors.add(channel), *shifts.add(channel)] =
                    self.norm.line([0, 1, 2, 3].map(read));
                if self.norm.repeats_statistics {
                    *io.output_at::<f32>(1).add(channel) = read(2);
                    *io.output_at::<f32>(2).add(channel) = read(3);
                }
            }
        }
        Walk::together(
            io.context.pool(),
            &self.parts,
            |part| &part.walk,
            |part, patch| {
                let (factors, shifts) = lines();
                let addresses = [
                    io.output::<f32>().wrapping_offset(part.output_offset).cast_const(),
                    io.input(part.input),
                    factors.wrapping_add(part.first_channel),
                    shifts.wrapping_add(part.first_channel),
                ];
                // SAFETY: the patch lies within the tensors, whose layouts were required to suit.
                unsafe { io.context.cpu().run(Normalize(self.activation, (addresses, patch))) }
            },
        )
    }
}

struct Normalize(Activation, (Addresses<4>, Patch<4>));

impl Routine for Normalize {
    #[inline(always)]
    unsafe fn run<S: Simd>(self, simd: S) {
        // SAFETY: the caller vouches for the patch.
        unsafe {
            map_patch(
                simd,
                self.1,
                self.0,
                #[inline(always)]
                |[_, x, factor, shift]| x.mul_add(factor, shift),
            )
        }
    }
}
