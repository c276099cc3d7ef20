//! `Col2Im`: adds up overlapping blocks into the image that they were cut from.

use super::{ByPixel, Pixels, Place, Side, channels, for_each_tap, number};
use crate::error::{Result, ensure};
use crate::ops::image::{self, Slide, WindowAttributes};
use crate::ops::inputs::ensure_f32;
use crate::ops::operator::{Io, Kernel, Operator, Placement, Site};
use crate::ops::table::{Definition, built};
use crate::ops::{Inputs, TensorType};
use crate::tensor::{DType, Layout, checked_shape, element_count};

pub const COL2IM: Definition =
    Definition::new("Col2Im", 3..=3, |spec| built(Col2Im(WindowAttributes::new(spec.attributes)?)))
        .attributes(&["dilations", "pads", "strides"]);

#[derive(Debug)]
struct Col2Im(WindowAttributes);

impl Col2Im {
    /// The output's shape, and how a block slides over it.
    fn geometry(&self, inputs: &Inputs) -> Result<(Vec<usize>, Vec<Slide>)> {
        let sizes = |index, name| checked_shape(&inputs.ints(index, name)?.unwrap_or_default());
        let (image, block) = (sizes(1, "image_shape")?, sizes(2, "block_shape")?);
        ensure!(
            !image.is_empty() && image.len() == block.len(),
            InvalidArgument,
            "image_shape is {image:?} and block_shape {block:?}; expected a size for each axis in both"
        );
        let (input, mut shape) = (inputs[0].shape(), [&[1, 1], &image[..]].concat());
        let slides = self.0.slides(&shape, &block)?;
        let (taps, blocks) =
            (element_count(&block)?, element_count(&image::output_shape(1, 1, &slides))?);
        ensure!(
            matches!(*input, [_, rows, columns] if rows.is_multiple_of(taps) && columns == blocks),
            InvalidArgument,
            "the input has shape {input:?}; expected [N, C * {taps}, {blocks}]"
        );
        (shape[0], shape[1]) = (input[0], input[1] / taps);
        Ok((shape, slides))
    }
}

impl Operator for Col2Im {
    fn deciding_inputs(&self) -> &'static [usize] {
        &[1, 2]
    }

    fn infer(&self, inputs: &Inputs) -> Result<Vec<TensorType>> {
        ensure_f32(inputs[0].dtype)?;
        TensorType::single(DType::F32, self.geometry(inputs)?.0)
    }

    fn placement(&self, _: &Inputs, output: &TensorType) -> Result<Placement> {
        Ok(Placement::Fresh(image::channels_last(&output.shape)))
    }

    fn kernel(&self, site: &Site) -> Result<Box<dyn Kernel>> {
        let (input, output) = (site.inputs[0].layout.clone(), site.output.clone());
        let (slides, taps) = (self.geometry(site.inputs)?.1, input.shape[1] / output.shape[1]);
        Ok(Box::new(ByPixel::new(
            "col2im",
            site.output,
            taps,
            Fold { slides, taps, input, output },
        )))
    }
}

struct Fold {
    slides: Vec<Slide>,
    taps: usize,
    input: Layout,
    output: Layout,
}

impl Pixels for Fold {
    unsafe fn compute(&self, io: Io, image: usize, place: &Place) {
        let strides = &self.input.strides;
        // SAFETY: each channel has a row for each tap, and each block a column.
        unsafe {
            let sums = channels(io.output::<f32>(), &self.output, image, place);
            sums.fill(0.0);
            for_each_tap(&self.slides, (Side::Input, place), &mut |tap, block| {
                let tap = number(self.slides.iter().map(|slide| slide.window.size), tap);
                let block = number(self.slides.iter().map(|slide| slide.output), block);
                let column = image as isize * strides[0] + block as isize * strides[2];
                for (row, sum) in (tap..).step_by(self.taps).zip(&mut *sums) {
                    *sum += *io.input::<f32>(0).offset(column + row as isize * strides[1]);
                }
            });
        }
    }
}
