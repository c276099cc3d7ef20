//! `GroupNormalization` and `InstanceNormalization`, on images with their channels first or last.
//!
//! A run measures each channel in chunks that stay in the cache, merges those measurements for each
//! group, and then scales the image.

use std::ops::Range;
use std::sync::Arc;

use super::gradient::{Backward, Gradients};
use super::normalize::{Axes, BIAS, Function, GRAIN, Normalize, SCALE};
use super::normalize_gradient::NormalizeGradient;
use super::normalize_rows::{Row, squared_distance, sum};
use super::operator::{Io, Kernel, Operator, Placement, Site};
use super::table::{Built, Definition, NodeSpec, built};
use super::{Inputs, TensorType};
use crate::device::cpu::share;
use crate::device::cpu::simd::{Routine, Simd, Vector};
use crate::error::{Result, ensure};
use crate::memory::{Region, Scratch};
use crate::tensor::Layout;

pub const DEFINITIONS: &[Definition] = &[
    Definition::new("GroupNormalization", 3..=3, group_norm)
        .attributes(&["epsilon", "num_groups", "stash_type"])
        .differentiable(),
    Definition::new("InstanceNormalization", 3..=3, |spec| with_groups(spec, None))
        .attributes(&["epsilon"])
        .differentiable(),
];

/// The values in a chunk, unless that would leave it fewer than [`LEAST_PIXELS`].
const CHUNK_VALUES: usize = 8192;
const LEAST_PIXELS: usize = 64;

fn group_norm(spec: &NodeSpec) -> Built {
    with_groups(spec, Some(spec.attributes.positive("num_groups", None)?))
}

fn with_groups(spec: &NodeSpec, groups: Option<usize>) -> Built {
    built(GroupNorm {
        groups,
        epsilon: spec.attributes.float("epsilon")?.unwrap_or(1e-5),
        has_group_parameters: spec.attributes.opset < 21,
    })
}

#[derive(Debug)]
struct GroupNorm {
    /// `None` for one to each channel.
    groups: Option<usize>,
    epsilon: f32,
    /// Whether the scale and the bias may have a value for each group, not for each channel.
    has_group_parameters: bool,
}

impl GroupNorm {
    /// The input's layout without gaps, and whether its channels are innermost.
    fn layout(inputs: &Inputs) -> (Layout, bool) {
        let input = inputs[0].layout;
        let is_channels_last = input.shape[1] > 1 && input.strides[1] == 1;
        let mut order = Vec::from_iter(0..input.rank());
        order[1..].rotate_left(is_channels_last.into());
        (Layout::dense(&input.shape, &order), is_channels_last)
    }
}

impl Operator for GroupNorm {
    fn infer(&self, inputs: &Inputs) -> Result<Vec<TensorType>> {
        inputs.ensure_f32()?;
        let shape = inputs[0].shape();
        ensure!(
            shape.len() >= 2,
            InvalidArgument,
            "the input has shape {shape:?}; expected [N, C, ...]"
        );
        let (channels, groups) = (shape[1], self.groups.unwrap_or(shape[1]));
        ensure!(
            channels.is_multiple_of(groups),
            InvalidArgument,
            "{channels} channels do not divide into {groups} groups"
        );
        for (index, name) in [(SCALE, "the scale"), (BIAS, "the bias")] {
            let found = inputs[index].shape();
            let fits = found == [channels] || self.has_group_parameters && found == [groups];
            ensure!(fits, InvalidArgument, "{name} has shape {found:?}; expected [{channels}]");
        }
        Ok(vec![inputs[0].tensor_type()])
    }

    /// Each group is a row of a layer normalisation.
    fn gradient(&self, backward: &mut Backward) -> Gradients {
        let (shape, gradient) = (backward.shape(backward.input(0)), backward.gradient(0)?);
        let groups = self.groups.unwrap_or(shape[1]).max(1);
        let grouped = [shape[0], groups, shape[1] / groups, shape[2..].iter().product()];
        let lengths = [0, SCALE, BIAS].map(|index| backward.shape(backward.input(index))[0]);
        let spread = |index: usize| [groups, lengths[index] / groups, 1];
        let values = [
            backward.reshape(backward.input(0), &grouped)?,
            backward.reshape(gradient, &grouped)?,
            backward.reshape(backward.input(SCALE), &spread(SCALE))?,
        ];
        let norm = Normalize::new(Function::LayerNorm { epsilon: self.epsilon }, Axes::From(2));
        let operator = Arc::new(NormalizeGradient(norm));
        let found = backward.builder.add("GroupNormGrad", operator, values.map(Some).to_vec())?;
        backward.for_each_input(&|backward, index| {
            let part = match index {
                0 => found[0],
                SCALE => backward.sum_to(found[1], &spread(SCALE))?,
                _ => backward.sum_to(values[1], &spread(BIAS))?,
            };
            backward.reshape(part, &backward.shape(backward.input(index)))
        })
    }

    fn required_layout(&self, inputs: &Inputs, index: usize, _: &TensorType) -> Option<Layout> {
        let wanted = match index {
            0 => Self::layout(inputs).0,
            _ => Layout::row_major(inputs[index].shape()),
        };
        (!inputs[index].layout.matches(&wanted)).then_some(wanted)
    }

    fn placement(&self, inputs: &Inputs, _: &TensorType) -> Result<Placement> {
        Ok(Placement::Fresh(Self::layout(inputs).0))
    }

    fn can_overwrite(&self, index: usize) -> bool {
        index == 0
    }

    fn kernel(&self, site: &Site) -> Result<Box<dyn Kernel>> {
        let (shape, is_channels_last) = (&site.output.shape, Self::layout(site.inputs).1);
        let (images, channels, pixels) = (shape[0], shape[1], shape[2..].iter().product::<usize>());
        let width = if is_channels_last { channels } else { 1 };
        let chunks = pixels.div_ceil((CHUNK_VALUES / width).max(LEAST_PIXELS));
        let mut scratch = Scratch::default();
        Ok(Box::new(GroupNormKernel {
            images,
            channels,
            pixels,
            width,
            chunks,
            group_size: channels / self.groups.unwrap_or(channels),
            epsilon: self.epsilon,
            parameter_lengths: [SCALE, BIAS].map(|index| site.inputs[index].shape()[0]),
            moments: scratch.reserve(&[images, chunks, 2, channels])?,
            lines: scratch.reserve(&[images, 3, channels])?,
            scratch,
        }))
    }
}

struct GroupNormKernel {
    images: usize,
    channels: usize,
    pixels: usize,
    /// The channels that lie side by side: all of them, or one.
    width: usize,
    chunks: usize,
    group_size: usize,
    epsilon: f32,
    parameter_lengths: [usize; 2],
    /// For each chunk, the channels' means and then their sums of squared distances from those.
    moments: Region<f32>,
    /// For each image, the channels' means, factors and biases.
    lines: Region<f32>,
    scratch: Scratch,
}

impl GroupNormKernel {
    unsafe fn for_each_chunk(&self, io: Io, is_measuring: bool) -> Result<()> {
        let count = self.images * (self.channels / self.width) * self.chunks;
        let grain = GRAIN / (self.pixels / self.chunks * self.width);
        // SAFETY: the caller vouches for the addresses, and tasks take separate chunks.
        io.context.pool().for_ranges(count, grain, |chunks, _| unsafe {
            io.context.cpu().run(Chunks { kernel: self, io, chunks, is_measuring })
        })
    }

    /// Turns the moments of a group, which is counted through all images, into its lines.
    unsafe fn merge(&self, io: Io, group: usize) {
        let Self { channels, chunks, group_size, .. } = *self;
        let (image, first) = (group * group_size / channels, group * group_size % channels);
        let moments = self.moments.at(io.workspace, 0).wrapping_add(image * chunks * 2 * channels);
        let parts = (0..chunks).flat_map(|chunk| {
            let count = share(self.pixels, chunks, chunk).len() as f64;
            (first..first + group_size).map(move |channel| {
                let mean = moments.wrapping_add(chunk * 2 * channels + channel);
                // SAFETY: every chunk has been measured.
                unsafe { (count, f64::from(*mean), f64::from(*mean.add(channels))) }
            })
        });
        let count = (self.pixels * group_size) as f64;
        let mean = parts.clone().map(|(count, mean, _)| count * mean).sum::<f64>() / count;
        let squares = parts.map(|(count, own, squares)| squares + count * (own - mean).powi(2));
        let factor = 1.0 / (squares.sum::<f64>() / count + f64::from(self.epsilon)).sqrt();
        for channel in first..first + group_size {
            // SAFETY: a parameter's length divides the channels, and this group's lines are its own.
            unsafe {
                let [scale, bias] = [SCALE, BIAS].map(|index| {
                    let repeats = channels / self.parameter_lengths[index - SCALE];
                    *io.input::<f32>(index).add(channel / repeats)
                });
                let line = self.lines.at(io.workspace, 0).add(image * 3 * channels + channel);
                *line = mean as f32;
                *line.add(channels) = factor as f32 * scale;
                *line.add(2 * channels) = bias;
            }
        }
    }
}

impl Kernel for GroupNormKernel {
    fn name(&self) -> &'static str {
        "group norm"
    }

    fn workspace_bytes(&self) -> usize {
        self.scratch.bytes()
    }

    unsafe fn run(&self, io: Io) -> Result<()> {
        let groups = self.images * self.channels / self.group_size;
        let grain = GRAIN / 8 / (self.chunks * self.group_size);
        // SAFETY: the caller vouches for the addresses, and each stage ends before the next.
        unsafe {
            self.for_each_chunk(io, true)?;
            io.context.pool().for_ranges(groups, grain, |groups, _| {
                groups.for_each(|group| self.merge(io, group));
            })?;
            self.for_each_chunk(io, false)
        }
    }
}

struct Chunks<'a> {
    kernel: &'a GroupNormKernel,
    io: Io<'a>,
    chunks: Range<usize>,
    is_measuring: bool,
}

impl Routine for Chunks<'_> {
    #[inline(always)]
    unsafe fn run<S: Simd>(self, simd: S) {
        let Self { kernel, io, .. } = self;
        let GroupNormKernel { channels, width, chunks, .. } = *kernel;
        for index in self.chunks {
            let (plane, pixels) = (index / chunks, share(kernel.pixels, chunks, index % chunks));
            let (image, channel) = (plane * width / channels, plane * width % channels);
            let start = (plane * kernel.pixels + pixels.start) * width;
            // SAFETY: the chunk lies within both tensors, and has its places in the workspace.
            unsafe {
                let (source, target) =
                    (io.input::<f32>(0).add(start), io.output::<f32>().add(start));
                let chunk =
                    Chunk { values: Row { source, target, length: pixels.len() * width }, width };
                if self.is_measuring {
                    let place = (image * chunks + index % chunks) * 2 * channels + channel;
                    let means = kernel.moments.at(io.workspace, 0).add(place);
                    chunk.measure(simd, means, means.add(channels));
                } else {
                    let means =
                        kernel.lines.at(io.workspace, 0).add(image * 3 * channels + channel);
                    chunk.apply(simd, [means, means.add(channels), means.add(2 * channels)]);
                }
            }
        }
    }
}

/// Pixels of `width` channels. Its methods take addresses with a value for each channel.
struct Chunk {
    values: Row,
    width: usize,
}

impl Chunk {
    #[inline(always)]
    unsafe fn measure<S: Simd>(&self, simd: S, means: *mut f32, squares: *mut f32) {
        let Self { values, width } = *self;
        let (count, pixels) = ((values.length / width) as f32, (0..values.length).step_by(width));
        // SAFETY: only the chunk's channels are touched.
        unsafe {
            if width == 1 {
                *means = sum(simd, values.values()) / count;
                return *squares = squared_distance(simd, values.values(), *means);
            }
            for channel in (0..width).step_by(S::LANES) {
                let (first, left) = (values.source.add(channel), width - channel);
                let (mut total, mut spread) = (simd.splat(0.0), simd.splat(0.0));
                for pixel in pixels.clone() {
                    total = total + simd.load_up_to(first.add(pixel), left);
                }
                let mean = total / simd.splat(count);
                for pixel in pixels.clone() {
                    let distance = simd.load_up_to(first.add(pixel), left) - mean;
                    spread = distance.mul_add(distance, spread);
                }
                mean.store_up_to(means.add(channel), left);
                spread.store_up_to(squares.add(channel), left);
            }
        }
    }

    #[inline(always)]
    unsafe fn apply<S: Simd>(&self, simd: S, [means, factors, biases]: [*mut f32; 3]) {
        let Self { values, width } = *self;
        // SAFETY: only the chunk's channels are touched.
        unsafe {
            if width == 1 {
                let (mean, factor) = (simd.splat(*means), simd.splat(*factors));
                let bias = simd.splat(*biases);
                return values.map(
                    simd,
                    #[inline(always)]
                    |x, _, _| (x - mean).mul_add(factor, bias),
                );
            }
            for start in (0..values.length).step_by(width) {
                let (source, target) = (values.source.add(start), values.target.add(start));
                Row { source, target, length: width }.map(
                    simd,
                    #[inline(always)]
                    |x, at, count| {
                        (x - simd.load_up_to(means.add(at), count)).mul_add(
                            simd.load_up_to(factors.add(at), count),
                            simd.load_up_to(biases.add(at), count),
                        )
                    },
                );
            }
        }
    }
}
