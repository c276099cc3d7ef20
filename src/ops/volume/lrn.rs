//! `LRN`: divides each value by a power of the mean square of the channels around it.

use super::{ByPixel, Pixels, Place, channels, start};
use crate::error::Result;
use crate::ops::operator::{Io, Kernel, Operator, Placement, Site};
use crate::ops::table::{Built, Definition, NodeSpec, built};
use crate::ops::{Inputs, TensorType, image};
use crate::tensor::{DType, Layout};

pub const LRN: Definition =
    Definition::new("LRN", 1..=1, lrn).attributes(&["alpha", "beta", "bias", "size"]);

fn lrn(spec: &NodeSpec) -> Built {
    let attributes = spec.attributes;
    built(Lrn {
        size: attributes.positive("size", None)?,
        alpha: attributes.float("alpha")?.unwrap_or(1e-4),
        beta: attributes.float("beta")?.unwrap_or(0.75),
        bias: attributes.float("bias")?.unwrap_or(1.0),
    })
}

#[derive(Clone, Copy, Debug)]
struct Lrn {
    size: usize,
    alpha: f32,
    beta: f32,
    bias: f32,
}

impl Operator for Lrn {
    fn infer(&self, inputs: &Inputs) -> Result<Vec<TensorType>> {
        inputs.ensure_f32()?;
        image::ensure_image(inputs[0].shape())?;
        TensorType::single(DType::F32, inputs[0].shape())
    }

    fn placement(&self, _: &Inputs, output: &TensorType) -> Result<Placement> {
        Ok(Placement::Fresh(image::channels_last(&output.shape)))
    }

    fn kernel(&self, site: &Site) -> Result<Box<dyn Kernel>> {
        let (input, output) = (site.inputs[0].layout.clone(), site.output.clone());
        let pixels = Normalize { settings: *self, input, output };
        Ok(Box::new(ByPixel::new("lrn", site.output, self.size, pixels)))
    }
}

struct Normalize {
    settings: Lrn,
    input: Layout,
    output: Layout,
}

impl Pixels for Normalize {
    unsafe fn compute(&self, io: Io, image: usize, place: &Place) {
        let (Lrn { size, alpha, beta, bias }, (count, stride)) =
            (self.settings, self.input.axis(1));
        // SAFETY: these are the channels of one pixel of each tensor.
        unsafe {
            let first = io.input::<f32>(0).offset(start(&self.input, image, place));
            let value = |channel: usize| *first.offset(channel as isize * stride);
            for (channel, result) in
                channels(io.output(), &self.output, image, place).iter_mut().enumerate()
            {
                let around =
                    channel.saturating_sub((size - 1) / 2)..count.min(channel + size / 2 + 1);
                let squares: f32 = around.map(|other| value(other).powi(2)).sum();
                *result = value(channel) / (bias + alpha / size as f32 * squares).powf(beta);
            }
        }
    }
}
