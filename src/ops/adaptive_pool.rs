//! Pooling to a given size, with windows that differ where that size does not divide the input's.

use std::ops::Range;

use super::detector::MANUAL;
use super::operator::{Io, Kernel, Operator, Placement, Site};
use super::table::{Built, Definition, NodeSpec, built};
use super::{Inputs, TensorType, image};
use crate::error::{Result, bail, ensure};
use crate::tensor::{DType, Layout, checked_shape};

pub const DEFINITIONS: &[Definition] = &[
    Definition::new("tenon.AdaptiveAveragePool", 1..=1, |spec| pool(spec, true))
        .attributes(&["size"])
        .limits(MANUAL),
    Definition::new("tenon.AdaptiveMaxPool", 1..=1, |spec| pool(spec, false))
        .attributes(&["size"])
        .limits(MANUAL),
];

/// Values read that are worth a task.
const TASK_WORK: usize = 1 << 15;

fn pool(spec: &NodeSpec, averages: bool) -> Built {
    match checked_shape(spec.attributes.ints("size")?.unwrap_or_default())?[..] {
        [height @ 1..=usize::MAX, width @ 1..=usize::MAX] => {
            built(AdaptivePool { size: [height, width], averages })
        }
        ref size => {
            bail!(InvalidArgument, "size is {size:?}; expected a height and a width from 1")
        }
    }
}

#[derive(Clone, Copy, Debug)]
struct AdaptivePool {
    size: [usize; 2],
    averages: bool,
}

impl Operator for AdaptivePool {
    fn infer(&self, inputs: &Inputs) -> Result<Vec<TensorType>> {
        inputs.ensure_f32()?;
        let shape = inputs[0].shape();
        ensure!(
            shape.len() == 4 && !shape[2..].contains(&0),
            InvalidArgument,
            "the input has shape {shape:?}; expected [N, C, H, W] with some pixels"
        );
        TensorType::single(DType::F32, [shape[0], shape[1], self.size[0], self.size[1]])
    }

    fn required_layout(&self, inputs: &Inputs, _: usize, _: &TensorType) -> Option<Layout> {
        image::require_adjacent_channels(inputs[0].layout)
    }

    fn placement(&self, _: &Inputs, output: &TensorType) -> Result<Placement> {
        Ok(Placement::Fresh(image::channels_last(&output.shape)))
    }

    fn kernel(&self, site: &Site) -> Result<Box<dyn Kernel>> {
        Ok(Box::new(AdaptiveKernel { pool: *self, input: site.inputs[0].layout.clone() }))
    }
}

struct AdaptiveKernel {
    pool: AdaptivePool,
    input: Layout,
}

impl AdaptiveKernel {
    fn window(&self, axis: usize, position: usize) -> Range<usize> {
        let (input, output) = (self.input.shape[2 + axis] as u128, self.pool.size[axis] as u128);
        let start = position as u128 * input;
        (start / output) as usize..(start + input).div_ceil(output) as usize
    }

    /// # Safety
    /// `input` must hold the layout's elements, and `pixel` be one of the output's.
    unsafe fn reduce(&self, input: *const f32, pixel: usize, results: &mut [f32]) {
        let (AdaptivePool { size: [height, width], averages }, strides) =
            (self.pool, &self.input.strides);
        let (rows, columns) =
            (self.window(0, pixel / width % height), self.window(1, pixel % width));
        let share = 1.0 / (rows.len() * columns.len()) as f32;
        results.fill(if averages { 0.0 } else { f32::NEG_INFINITY });
        for (y, x) in rows.flat_map(|y| columns.clone().map(move |x| (y as isize, x as isize))) {
            let offset =
                (pixel / width / height) as isize * strides[0] + y * strides[2] + x * strides[3];
            // SAFETY: the pixel is inside the image, and its channels are adjacent.
            let values = unsafe { std::slice::from_raw_parts(input.offset(offset), results.len()) };
            let pairs = results.iter_mut().zip(values);
            if averages {
                pairs.for_each(|(sum, value)| *sum += value * share);
            } else {
                pairs.for_each(|(most, value)| *most = most.max(*value));
            }
        }
    }
}

impl Kernel for AdaptiveKernel {
    fn name(&self) -> &'static str {
        "adaptive pool"
    }

    unsafe fn run(&self, io: Io) -> Result<()> {
        let (channels, [height, width]) = (self.input.shape[1], self.pool.size);
        let pixels = self.input.shape[0] * height * width;
        let grain = TASK_WORK / (self.input.count() / pixels).max(channels);
        io.context.pool().for_ranges(pixels, grain, |range, _| {
            for pixel in range {
                // SAFETY: the caller vouches for the tensors, and tasks write separate pixels.
                unsafe {
                    let first = io.output::<f32>().add(pixel * channels);
                    self.reduce(
                        io.input(0),
                        pixel,
                        std::slice::from_raw_parts_mut(first, channels),
                    );
                }
            }
        })
    }
}
