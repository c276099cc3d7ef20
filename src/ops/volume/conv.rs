//! Convolution and its transpose, one output pixel at a time.

use super::{Side, for_each_tap, locate, offset, pixel_count};
use crate::error::Result;
use crate::gemm::{Activate, Activation};
use crate::ops::image::Slide;
use crate::ops::operator::{Io, Kernel, Site};
use crate::tensor::Layout;

const WEIGHTS: usize = 1;
const BIAS: usize = 2;
const RESIDUAL: usize = 3;

/// Multiply-adds that are worth a task: some microseconds.
const TASK_WORK: usize = 1 << 13;

/// The output's channels must be side by side, and so must the bias.
pub fn conv(site: &Site, slides: Vec<Slide>, groups: usize) -> Result<Box<dyn Kernel>> {
    Ok(Box::new(Convolution::new(site, slides, groups, Side::Output)))
}

/// The same, given the axes of the convolution that it is the transpose of.
pub fn conv_transpose(site: &Site, slides: Vec<Slide>, groups: usize) -> Result<Box<dyn Kernel>> {
    Ok(Box::new(Convolution::new(site, slides, groups, Side::Input)))
}

struct Convolution {
    slides: Vec<Slide>,
    groups: usize,
    /// The side of the slides that it writes.
    side: Side,
    input: Layout,
    weights: Layout,
    residual: Option<Layout>,
    output: Layout,
    activation: Activation,
}

impl Convolution {
    fn new(site: &Site, slides: Vec<Slide>, groups: usize, side: Side) -> Self {
        let [input, weights] = [0, WEIGHTS].map(|index| site.inputs[index].layout.clone());
        let output = site.output.clone();
        let residual = site.inputs.get(RESIDUAL).map(|r| r.layout.broadcast_to(&output.shape));
        Self { slides, groups, side, input, weights, residual, output, activation: site.activation }
    }

    unsafe fn compute(&self, io: Io, pixel: usize) {
        let Self { input, weights, output, .. } = self;
        let (image, place) = locate(&output.shape, pixel);
        let start =
            |layout: &Layout, place| image as isize * layout.strides[0] + offset(layout, place);
        let [channels, filters] = [input, output].map(|all| (all.shape[1] / self.groups) as isize);
        let (group_stride, filter_stride, channel_stride) = match self.side {
            Side::Output => (filters * weights.strides[0], weights.strides[0], weights.strides[1]),
            Side::Input => (channels * weights.strides[0], weights.strides[1], weights.strides[0]),
        };
        // SAFETY: each offset is of an element of its tensor. A residual that shares the output's
        // memory is read before that is written.
        unsafe {
            let sums = io.output::<f32>().offset(start(output, &place));
            for filter in 0..output.shape[1] as isize {
                let bias = io.optional_input::<f32>(BIAS).map_or(0.0, |bias| *bias.offset(filter));
                *sums.offset(filter) = self.residual.as_ref().map_or(bias, |residual| {
                    let at = start(residual, &place) + filter * residual.strides[1];
                    bias + *io.input::<f32>(RESIDUAL).offset(at)
                });
            }
            for_each_tap(&self.slides, (self.side, &place), &mut |tap, other| {
                let first = image as isize * input.strides[0] + offset(input, other);
                let taps = io.input::<f32>(WEIGHTS).offset(offset(weights, tap));
                for group in 0..self.groups as isize {
                    let values =
                        io.input::<f32>(0).offset(first + group * channels * input.strides[1]);
                    for filter in 0..filters {
                        let taps = taps.offset(group * group_stride + filter * filter_stride);
                        let product = |c: isize| {
                            *values.offset(c * input.strides[1]) * *taps.offset(c * channel_stride)
                        };
                        *sums.offset(group * filters + filter) +=
                            (0..channels).map(product).sum::<f32>();
                    }
                }
            });
            if let Some(activate) =
                Activate::in_place(self.activation, sums, [1, output.shape[1]], 0)
            {
                io.context.cpu().run(activate);
            }
        }
    }
}

impl Kernel for Convolution {
    fn name(&self) -> &'static str {
        "plain_conv"
    }

    fn flops(&self) -> u64 {
        let slid = if self.side == Side::Output { &self.output } else { &self.input };
        (2 * pixel_count(&slid.shape) as u64).saturating_mul(self.weights.count() as u64)
    }

    unsafe fn run(&self, io: Io) -> Result<()> {
        let grain = TASK_WORK / self.weights.count();
        io.context.pool().for_ranges(pixel_count(&self.output.shape), grain, |pixels, _| {
            // SAFETY: the caller vouches for the tensors, and tasks write separate pixels.
            pixels.for_each(|pixel| unsafe { self.compute(io, pixel) })
        })
    }
}
