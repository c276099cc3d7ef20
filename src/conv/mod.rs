//! Forward 2-D convolution on channels-last images, with bias, residual and activation fused.

mod depthwise;
mod implicit;
mod problem;
mod staging;
#[cfg(test)]
mod tests;

use depthwise::Depthwise;
use implicit::ImplicitGemm;
pub use problem::{FilterShape, ImageStrides, Sweep, Window};
use staging::Staging;

use crate::context::Context;
use crate::error::Result;
use crate::gemm::{Activation, PackedWeights};
use crate::memory::Buffer;
use crate::tensor::Tensor;

/// Weights and bias, packed once in a form that serves every size of input.
#[derive(Debug)]
pub struct Filter {
    shape: FilterShape,
    weights: Weights,
    bias: Tensor,
}

#[derive(Debug)]
enum Weights {
    Panels { packed: PackedWeights, zeros: Buffer },
    Depthwise(Buffer),
}

impl Filter {
    /// Packs `f32` weights of shape `[filters, channels / groups, height, width]`, with any
    /// strides and perhaps no height, and a bias of shape `[filters]`. `groups` must divide `filters`.
    pub fn new(
        context: &Context,
        weights: &Tensor,
        bias: Option<&Tensor>,
        groups: usize,
    ) -> Result<Self> {
        let shape = FilterShape::new(weights.shape(), groups);
        let (FilterShape { filters, size: [height, width], .. }, channels) =
            (shape, shape.group_channels());
        let zero_bias = || Tensor::zeros(context, weights.dtype(), &[filters]);
        let bias = bias.map_or_else(zero_bias, |bias| bias.copy(context))?;
        let weights = if shape.is_depthwise() {
            Weights::Depthwise(depthwise::pack(context, weights)?)
        } else {
            let by_group =
                weights.layout().reshape(&[groups, filters / groups, channels, height, width]);
            let by_group = by_group.expect("splitting an axis is a view").select(&[0, 1, 3, 4, 2]);
            Weights::Panels {
                packed: PackedWeights::new(context, &weights.view(by_group, 0), 1.0)?,
                zeros: context.allocate(channels * size_of::<f32>())?,
            }
        };
        Ok(Self { shape, weights, bias })
    }

    /// The memory that it holds.
    pub fn bytes(&self) -> usize {
        let weights = match &self.weights {
            Weights::Panels { packed, zeros } => packed.bytes() + zeros.size(),
            Weights::Depthwise(packed) => packed.size(),
        };
        weights + self.shape.filters * size_of::<f32>()
    }

    fn bias(&self) -> &[f32] {
        self.bias.as_slice().expect("the bias was copied as contiguous f32")
    }
}

/// The operands of `output = activation(convolve(input) + bias + residual)`.
#[derive(Clone, Copy)]
pub struct Operands<'a> {
    pub input: *const f32,
    pub filter: &'a Filter,
    /// It may be the output itself, but must not overlap it otherwise.
    pub residual: Option<Pixels<*const f32>>,
    pub activation: Activation,
    pub output: Pixels<*mut f32>,
}

/// A batch of images whose pixels are evenly spaced, each with its channels side by side.
#[derive(Clone, Copy, Debug)]
pub struct Pixels<Pointer> {
    pub data: Pointer,
    pub stride: isize,
}

/// A convolution of one size, planned once and run by any number of threads at once.
#[derive(Debug)]
pub struct Convolution {
    shape: FilterShape,
    pixels: usize,
    algorithm: Algorithm,
}

#[derive(Debug)]
enum Algorithm {
    Implicit(ImplicitGemm),
    FewChannels(Staging, ImplicitGemm),
    Depthwise(Depthwise),
}

impl Convolution {
    pub fn new(
        context: &Context,
        shape: FilterShape,
        sweep: Sweep,
        input: ImageStrides,
    ) -> Result<Self> {
        let algorithm = if shape.is_depthwise() {
            Algorithm::Depthwise(Depthwise::new(context, shape.channels, sweep, input)?)
        } else if shape.reads_any_layout() {
            let staging = Staging::new(shape.channels, sweep, input)?;
            let (shape, sweep, strides) = staging.problem(shape);
            Algorithm::FewChannels(staging, ImplicitGemm::new(context, shape, sweep, strides)?)
        } else {
            Algorithm::Implicit(ImplicitGemm::new(context, shape, sweep, input)?)
        };
        Ok(Self { shape, pixels: sweep.pixels(), algorithm })
    }

    pub fn kernel_name(&self) -> &'static str {
        match &self.algorithm {
            Algorithm::Implicit(gemm) if gemm.is_pointwise() => "pointwise",
            Algorithm::Implicit(_) => "implicit_gemm",
            Algorithm::FewChannels(..) => "few_channels",
            Algorithm::Depthwise(_) => "depthwise",
        }
    }

    /// Two for each multiply-add, those with padding included.
    pub fn flops(&self) -> u64 {
        let shape = self.shape;
        let sizes = [self.pixels, shape.filters, shape.taps(), shape.group_channels()];
        sizes.into_iter().fold(2, |flops, size| flops.saturating_mul(size as u64))
    }

    pub fn workspace_bytes(&self) -> usize {
        match &self.algorithm {
            Algorithm::Implicit(gemm) => gemm.workspace_bytes(),
            Algorithm::FewChannels(staging, gemm) => gemm.workspace_bytes() + staging.bytes(),
            Algorithm::Depthwise(depthwise) => depthwise.workspace_bytes(),
        }
    }

    /// # Safety
    /// `context` must be the one it was planned for, the operands valid for its sizes, and
    /// `workspace` aligned, initialised and writable for [`Self::workspace_bytes`].
    pub unsafe fn run(
        &self,
        context: &Context,
        operands: Operands,
        workspace: *mut u8,
    ) -> Result<()> {
        // SAFETY: the caller vouches for everything, and the staged image has its own part of the
        // workspace.
        unsafe {
            match &self.algorithm {
                Algorithm::Implicit(gemm) => gemm.run(context, operands, workspace),
                Algorithm::FewChannels(staging, gemm) => {
                    let staged = workspace.add(gemm.workspace_bytes()).cast();
                    staging.run(context.pool(), operands.input, staged)?;
                    gemm.run(context, Operands { input: staged, ..operands }, workspace)
                }
                Algorithm::Depthwise(depthwise) => depthwise.run(context, operands, workspace),
            }
        }
    }
}
