//! `DeformConv`: a convolution whose taps are each moved, and perhaps scaled, for every output.

use super::samples::{Blend, MAX_AXES, for_each_corner};
use super::{ByPixel, Pixels, Place, channels, locate, offset, pixel_count, start};
use crate::error::{Result, ensure};
use crate::ops::image::{self, Slide, WindowAttributes};
use crate::ops::indices::require_row_major;
use crate::ops::operator::{Io, Kernel, Operator, Placement, Site};
use crate::ops::table::{Built, Definition, NodeSpec, built};
use crate::ops::{Inputs, TensorType};
use crate::tensor::{DType, Layout};

pub const DEFORM_CONV: Definition = Definition::new("DeformConv", 3..=5, deform_conv)
    .attributes(&["dilations", "group", "kernel_shape", "offset_group", "pads", "strides"])
    .limits("at most six spatial axes");

const WEIGHTS: usize = 1;
const OFFSETS: usize = 2;
const BIAS: usize = 3;
const MASK: usize = 4;

fn deform_conv(spec: &NodeSpec) -> Built {
    let count = |name| spec.attributes.positive(name, Some(1));
    let window = WindowAttributes::new(spec.attributes)?;
    built(DeformConv { window, groups: count("group")?, offset_groups: count("offset_group")? })
}

#[derive(Debug)]
struct DeformConv {
    window: WindowAttributes,
    groups: usize,
    /// The channels fall into this many groups that move alike.
    offset_groups: usize,
}

impl Operator for DeformConv {
    fn infer(&self, inputs: &Inputs) -> Result<Vec<TensorType>> {
        inputs.ensure_f32()?;
        let (input, weights, size) =
            (inputs[0].shape(), inputs[WEIGHTS].shape(), &self.window.size);
        image::ensure_image(input)?;
        let (axes, groups, offset_groups) = (input.len() - 2, self.groups, self.offset_groups);
        ensure!(
            axes <= MAX_AXES,
            Unsupported,
            "it has {axes} spatial axes; at most {MAX_AXES} are supported"
        );
        let fits = weights.len() == input.len()
            && !weights.contains(&0)
            && weights[1].checked_mul(groups) == Some(input[1])
            && weights[0].is_multiple_of(groups)
            && input[1].is_multiple_of(offset_groups)
            && (size.is_empty() || *size == weights[2..]);
        ensure!(
            fits,
            InvalidArgument,
            "weights of shape {weights:?} do not fit an input of shape {input:?} with group {groups}, offset_group {offset_groups} and kernel_shape {size:?}"
        );
        let slides = self.window.slides(input, &weights[2..])?;
        let shape = |channels| image::output_shape(input[0], channels, &slides);
        let moves = offset_groups.saturating_mul(weights[2..].iter().product());
        for (index, name, expected) in [
            (OFFSETS, "the offset", shape(moves.saturating_mul(axes))),
            (BIAS, "the bias", vec![weights[0]]),
            (MASK, "the mask", shape(moves)),
        ] {
            inputs
                .get(index)
                .map_or(Ok(()), |given| image::ensure_shape(name, given.shape(), &expected))?;
        }
        TensorType::single(DType::F32, shape(weights[0]))
    }

    fn required_layout(&self, inputs: &Inputs, index: usize, _: &TensorType) -> Option<Layout> {
        let layout = inputs[index].layout;
        match index {
            // With the filters innermost, each sample is added to all of them in one sweep.
            WEIGHTS if layout.shape[0] > 1 && layout.strides[0] != 1 => Some(Layout::dense(
                &layout.shape,
                &Vec::from_iter((2..layout.rank()).chain([1, 0])),
            )),
            BIAS => require_row_major(inputs[BIAS]),
            _ => None,
        }
    }

    fn placement(&self, _: &Inputs, output: &TensorType) -> Result<Placement> {
        Ok(Placement::Fresh(image::channels_last(&output.shape)))
    }

    fn kernel(&self, site: &Site) -> Result<Box<dyn Kernel>> {
        let [input, weights, offsets] =
            [0, WEIGHTS, OFFSETS].map(|i| site.inputs[i].layout.clone());
        let flops =
            (2 * pixel_count(&site.output.shape) as u64).saturating_mul(weights.count() as u64);
        let taps = weights.count() / weights.shape[0];
        let pixels = Deformed {
            slides: self.window.slides(&input.shape, &weights.shape[2..])?,
            moved_together: input.shape[1] / self.offset_groups,
            group_filters: weights.shape[0] / self.groups,
            input,
            weights,
            offsets,
            mask: site.inputs.get(MASK).map(|mask| mask.layout.clone()),
            output: site.output.clone(),
        };
        Ok(Box::new(ByPixel { flops, ..ByPixel::new("deform_conv", site.output, taps, pixels) }))
    }
}

struct Deformed {
    slides: Vec<Slide>,
    /// The channels in an offset group.
    moved_together: usize,
    group_filters: usize,
    input: Layout,
    weights: Layout,
    offsets: Layout,
    mask: Option<Layout>,
    output: Layout,
}

impl Deformed {
    /// Sets the pixels that a tap reads, and gives their count. `index` is its channel in the mask.
    unsafe fn corners(
        &self,
        io: Io,
        (image, place): (usize, &Place),
        (tap, index): (&Place, usize),
        corners: &mut [(isize, f32)],
    ) -> usize {
        // SAFETY: the caller vouches for the pixel and the index.
        let read = |input, layout: &Layout, channel: usize| unsafe {
            *io.input::<f32>(input)
                .offset(start(layout, image, place) + channel as isize * layout.strides[1])
        };
        let (axes, mut blends, mut count) = (self.slides.len(), [Blend::default(); MAX_AXES], 0);
        for (axis, Slide { window, input, .. }) in self.slides.iter().enumerate() {
            let shift = read(OFFSETS, &self.offsets, index * axes + axis);
            let position = window.position(place[axis], tap[axis]) as f32 + shift;
            blends[axis] = Blend::linear(position).within(*input, |index| index);
        }
        let scale = self.mask.as_ref().map_or(1.0, |mask| read(MASK, mask, index));
        for_each_corner(&blends[..axes], &self.input.strides[2..], &mut |offset, weight| {
            corners[count] = (image as isize * self.input.strides[0] + offset, weight * scale);
            count += 1;
        });
        count
    }
}

impl Pixels for Deformed {
    unsafe fn compute(&self, io: Io, image: usize, place: &Place) {
        let Self { input, weights, group_filters, moved_together, .. } = self;
        let (taps, mut corners) =
            (weights.shape[2..].iter().product::<usize>(), [(0, 0.0); 1 << MAX_AXES]);
        // SAFETY: corners lie inside the input, and a tap's filters are side by side.
        unsafe {
            let sums = channels(io.output::<f32>(), &self.output, image, place);
            let bias = io.optional_input::<f32>(BIAS);
            sums.iter_mut()
                .enumerate()
                .for_each(|(i, sum)| *sum = bias.map_or(0.0, |bias| *bias.add(i)));
            for index in 0..input.shape[1] / moved_together * taps {
                let (offset_group, tap) = locate(&weights.shape, index);
                let count = self.corners(io, (image, place), (&tap, index), &mut corners);
                for channel in offset_group * moved_together..(offset_group + 1) * moved_together {
                    let plane =
                        io.input::<f32>(0).wrapping_offset(channel as isize * input.strides[1]);
                    let value: f32 =
                        corners[..count].iter().map(|&(at, share)| share * *plane.offset(at)).sum();
                    let first = channel / weights.shape[1] * group_filters;
                    let row = offset(weights, &tap)
                        + (channel % weights.shape[1]) as isize * weights.strides[1];
                    let row = std::slice::from_raw_parts(
                        io.input::<f32>(WEIGHTS).offset(row).add(first),
                        *group_filters,
                    );
                    sums[first..]
                        .iter_mut()
                        .zip(row)
                        .for_each(|(sum, weight)| *sum += value * weight);
                }
            }
        }
    }
}
