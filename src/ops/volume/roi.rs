//! `RoiAlign`: pools each region of interest into a small image of a fixed size.

use super::samples::{Blend, for_each_corner};
use super::{ByPixel, Pixels, Place, channels};
use crate::error::{Result, ensure};
use crate::ops::indices::require_row_major;
use crate::ops::inputs::ensure_f32;
use crate::ops::operator::{Io, Kernel, Operator, Placement, Site};
use crate::ops::table::{Built, Definition, NodeSpec, built};
use crate::ops::{Inputs, TensorType, image};
use crate::tensor::{DType, Layout};

pub const ROI_ALIGN: Definition = Definition::new("RoiAlign", 3..=3, roi_align).attributes(&[
    "coordinate_transformation_mode",
    "mode",
    "output_height",
    "output_width",
    "sampling_ratio",
    "spatial_scale",
]);

const REGIONS: usize = 1;
const IMAGES: usize = 2;

/// The most samples along each side of a bin. A wild region would otherwise run for days.
const MAX_SAMPLES: i64 = 1 << 13;

fn roi_align(spec: &NodeSpec) -> Built {
    let attributes = spec.attributes;
    let size = |name, default, most| {
        let value = attributes.int(name)?.unwrap_or(default);
        let in_range = (default..=most).contains(&value);
        ensure!(in_range, InvalidArgument, "{name} is {value}; expected {default} to {most}");
        Ok(value as usize)
    };
    let mut transforms = [("half_pixel", true), ("output_half_pixel", false)];
    if attributes.opset < 16 {
        transforms.reverse();
    }
    built(RoiAlign {
        size: [size("output_height", 1, i64::MAX)?, size("output_width", 1, i64::MAX)?],
        samples: size("sampling_ratio", 0, MAX_SAMPLES)?,
        scale: attributes.float("spatial_scale")?.unwrap_or(1.0),
        is_maximum: attributes.choice("mode", &[("avg", false), ("max", true)])?,
        is_centred: attributes.choice("coordinate_transformation_mode", &transforms)?,
    })
}

#[derive(Clone, Copy, Debug)]
struct RoiAlign {
    size: [usize; 2],
    /// Along each side of a bin, or 0 for as many as it has pixels.
    samples: usize,
    scale: f32,
    is_maximum: bool,
    /// Whether a pixel's centre is at a half.
    is_centred: bool,
}

impl Operator for RoiAlign {
    fn infer(&self, inputs: &Inputs) -> Result<Vec<TensorType>> {
        let (input, images) = (inputs[0].shape(), inputs[IMAGES]);
        ensure_f32(inputs[0].dtype).and(ensure_f32(inputs[REGIONS].dtype))?;
        image::ensure_rank(input, 2)?;
        ensure!(
            images.dtype == DType::I64 && images.rank() == 1,
            InvalidArgument,
            "batch_indices is {}; expected a list of int64",
            images.tensor_type()
        );
        let count = images.shape()[0];
        image::ensure_shape("rois", inputs[REGIONS].shape(), &[count, 4])?;
        TensorType::single(DType::F32, [count, input[1], self.size[0], self.size[1]])
    }

    fn required_layout(&self, inputs: &Inputs, index: usize, _: &TensorType) -> Option<Layout> {
        require_row_major(inputs[index]).filter(|_| index > 0)
    }

    fn placement(&self, _: &Inputs, output: &TensorType) -> Result<Placement> {
        Ok(Placement::Fresh(image::channels_last(&output.shape)))
    }

    fn kernel(&self, site: &Site) -> Result<Box<dyn Kernel>> {
        let (input, output) = (site.inputs[0].layout.clone(), site.output.clone());
        let pixels = Bins { settings: *self, input, output };
        Ok(Box::new(ByPixel::new("roi_align", site.output, 16, pixels)))
    }
}

struct Bins {
    settings: RoiAlign,
    input: Layout,
    output: Layout,
}

/// How a region is cut up along one axis.
#[derive(Clone, Copy)]
struct Cut {
    start: f32,
    bin: f32,
    samples: usize,
}

impl Bins {
    unsafe fn cuts(&self, io: Io, region: usize) -> [Cut; 2] {
        let RoiAlign { size, samples, scale, is_centred, .. } = self.settings;
        // SAFETY: the caller vouches for the region.
        let corners = unsafe { *io.input::<[f32; 4]>(REGIONS).add(region) };
        let [left, top, right, bottom] =
            corners.map(|x| x * scale - if is_centred { 0.5 } else { 0.0 });
        [(top, bottom, size[0]), (left, right, size[1])].map(|(start, end, bins)| {
            let bin = if is_centred { end - start } else { (end - start).max(1.0) } / bins as f32;
            Cut { start, bin, samples: if samples > 0 { samples } else { bin.ceil() as usize } }
        })
    }
}

impl Cut {
    /// The taps of one of a bin's samples. One that is more than a pixel outside has none.
    fn blend(self, bin: usize, sample: usize, size: usize) -> Blend {
        let position = self.start
            + bin as f32 * self.bin
            + (sample as f32 + 0.5) * self.bin / self.samples as f32;
        if !(-1.0..=size as f32).contains(&position) {
            return Blend::default();
        }
        let inside = position.min(size as f32 - 1.0).max(0.0);
        Blend::linear(inside).within(size, |index| index.min(size as isize - 1))
    }
}

impl Pixels for Bins {
    unsafe fn check(&self, io: Io) -> Result<()> {
        for region in 0..self.output.shape[0] {
            // SAFETY: both lists have an entry for each region.
            let (image, cuts) =
                unsafe { (*io.input::<i64>(IMAGES).add(region), self.cuts(io, region)) };
            let batch = self.input.shape[0];
            let is_there = (0..batch as i64).contains(&image);
            ensure!(
                is_there,
                InvalidArgument,
                "region {region} is of image {image}, but there are {batch}"
            );
            let fits = cuts.iter().all(|cut| cut.samples <= MAX_SAMPLES as usize);
            ensure!(
                fits,
                InvalidArgument,
                "region {region} has bins of more than {MAX_SAMPLES} pixels a side"
            );
        }
        Ok(())
    }

    unsafe fn compute(&self, io: Io, region: usize, place: &Place) {
        let (input, is_maximum) = (&self.input, self.settings.is_maximum);
        // SAFETY: the region's image has been checked, and blends stay inside it.
        unsafe {
            let (cuts, image) = (self.cuts(io, region), *io.input::<i64>(IMAGES).add(region));
            let (count, results) = (
                cuts[0].samples * cuts[1].samples,
                channels(io.output(), &self.output, region, place),
            );
            results.fill(if is_maximum && count > 0 { f32::NEG_INFINITY } else { 0.0 });
            for sample in 0..count {
                let samples = [sample / cuts[1].samples, sample % cuts[1].samples];
                let blends =
                    [0, 1].map(|i| cuts[i].blend(place[i], samples[i], input.shape[i + 2]));
                let mut is_outside = true;
                for_each_corner(&blends, &input.strides[2..], &mut |offset, weight| {
                    let first =
                        io.input::<f32>(0).offset(image as isize * input.strides[0] + offset);
                    // ONNX takes the maximum of the weighted corners, and not of their sums.
                    for (channel, result) in (0..).zip(&mut *results) {
                        let term = weight * *first.offset(channel * input.strides[1]);
                        *result = if is_maximum {
                            term.max(*result)
                        } else {
                            *result + term / count as f32
                        };
                    }
                    is_outside = false;
                });
                if is_maximum && is_outside {
                    results.iter_mut().for_each(|result| *result = result.max(0.0));
                }
            }
        }
    }
}
