//! Convolution and its transpose, one output pixel at a time.

use super::{ByPixel, Pixels, Place, Side, for_each_tap, offset, pixel_count, start};
use crate::error::Result;
use crate::gemm::{Activate, Activation};
use crate::ops::image::Slide;
use crate::ops::operator::{Io, Kernel, Site};
use crate::tensor::Layout;

const WEIGHTS: usize = 1;
const BIAS: usize = 2;
const RESIDUAL: usize = 3;

/// The output's channels must be side by side, and so must the bias.
pub fn conv(site: &Site, slides: Vec<Slide>, groups: usize) -> Result<Box<dyn Kernel>> {
    Ok(kernel(site, slides, groups, Side::Output))
}

/// The same, given the axes of the convolution that it is the transpose of.
pub fn conv_transpose(site: &Site, slides: Vec<Slide>, groups: usize) -> Result<Box<dyn Kernel>> {
    Ok(kernel(site, slides, groups, Side::Input))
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

fn kernel(site: &Site, slides: Vec<Slide>, groups: usize, side: Side) -> Box<dyn Kernel> {
    let [input, weights] = [0, WEIGHTS].map(|index| site.inputs[index].layout.clone());
    let (output, activation) = (site.output.clone(), site.activation);
    let residual = site.inputs.get(RESIDUAL).map(|r| r.layout.broadcast_to(&output.shape));
    let slid = if side == Side::Output { &output } else { &input };
    let flops = (2 * pixel_count(&slid.shape) as u64).saturating_mul(weights.count() as u64);
    let taps = weights.count() / output.shape[1];
    let pixels = Convolution { slides, groups, side, input, weights, residual, output, activation };
    Box::new(ByPixel { flops, ..ByPixel::new("plain_conv", site.output, taps, pixels) })
}

impl Pixels for Convolution {
    unsafe fn compute(&self, io: Io, image: usize, place: &Place) {
        let Self { input, weights, output, .. } = self;
        let [channels, filters] = [input, output].map(|all| (all.shape[1] / self.groups) as isize);
        let (group_stride, filter_stride, channel_stride) = match self.side {
            Side::Output => (filters * weights.strides[0], weights.strides[0], weights.strides[1]),
            Side::Input => (channels * weights.strides[0], weights.strides[1], weights.strides[0]),
        };
        // SAFETY: each offset is of an element of its tensor. A residual that shares the output's
        // memory is read before that is written.
        unsafe {
            let sums = io.output::<f32>().offset(start(output, image, place));
            for filter in 0..output.shape[1] as isize {
                let bias = io.optional_input::<f32>(BIAS).map_or(0.0, |bias| *bias.offset(filter));
                *sums.offset(filter) = self.residual.as_ref().map_or(bias, |residual| {
                    let at = start(residual, image, place) + filter * residual.strides[1];
                    bias + *io.input::<f32>(RESIDUAL).offset(at)
                });
            }
            for_each_tap(&self.slides, (self.side, place), &mut |tap, other| {
                let first = start(input, image, other);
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
