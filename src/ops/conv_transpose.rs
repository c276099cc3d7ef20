//! ONNX's `ConvTranspose`: the gradient of a convolution with respect to its input.

use std::sync::Arc;

use super::gpu::{Convolve, GpuKernel};
use super::image::{self, Slide, WindowAttributes};
use super::indices::require_row_major;
use super::inputs::ensure_f32;
use super::operator::{Io, Kernel, Operator, Placement, Prepared, Site};
use super::table::{Built, Definition, NodeSpec, built};
use super::{Inputs, Kernels, Operand, TensorType, Tuning, volume};
use crate::context::Context;
use crate::conv::{
    FilterShape, Geometry, ImageStrides, Images, InputGradient, Target, Transposed,
    TransposedFilter,
};
use crate::error::{Result, ensure};
use crate::gemm::{Activation, Blocks, Epilogue, Storage};
use crate::memory::Scratch;
use crate::tensor::{DType, Layout, Tensor};

pub const DEFINITIONS: &[Definition] = &[Definition::new("ConvTranspose", 2..=3, conv_transpose)
    .attributes(&[
        "auto_pad",
        "dilations",
        "group",
        "kernel_shape",
        "output_padding",
        "output_shape",
        "pads",
        "strides",
    ])];

const WEIGHTS: usize = 1;
const BIAS: usize = 2;

fn conv_transpose(spec: &NodeSpec) -> Built {
    let groups = spec.attributes.positive("group", Some(1))?;
    built(ConvTranspose {
        window: WindowAttributes::new(spec.attributes)?,
        groups,
        output_padding: image::sizes(spec.attributes, "output_padding")?,
        output_shape: image::sizes(spec.attributes, "output_shape")?,
        packed: None,
    })
}

#[derive(Clone, Debug)]
pub struct ConvTranspose {
    window: WindowAttributes,
    pub groups: usize,
    output_padding: Vec<usize>,
    output_shape: Vec<usize>,
    /// Constant weights, and the shape that they came in.
    packed: Option<(Arc<TransposedFilter>, Vec<usize>)>,
}

impl ConvTranspose {
    fn check_weights(&self, weights: Operand) -> Result<()> {
        ensure_f32(weights.dtype)?;
        self.window.check_weights(weights.shape(), self.groups, ["channels", "filters"])
    }

    fn weights_shape<'a>(&'a self, inputs: &Inputs<'a>) -> &'a [usize] {
        self.packed.as_ref().map_or_else(|| inputs[WEIGHTS].shape(), |(_, shape)| shape)
    }

    /// The axes of the convolution that it is the transpose of, whose input is its output.
    fn slides(&self, inputs: &Inputs) -> Result<Vec<Slide>> {
        let (shape, size) = (inputs[0].shape(), &self.weights_shape(inputs)[2..]);
        image::ensure_rank(shape, size.len())?;
        // Some exporters give the batch and the channels too.
        let wanted = match &self.output_shape[..] {
            [_, _, spatial @ ..] if spatial.len() == size.len() => spatial,
            all => all,
        };
        image::ensure_count("output_shape", wanted, size.len())?;
        image::ensure_count("output_padding", &self.output_padding, size.len())?;
        let slide = |(axis, window)| {
            let extra = self.output_padding.get(axis).copied().unwrap_or(0);
            self.window.transposed(window, shape[axis + 2], extra, wanted.get(axis).copied())
        };
        self.window.windows(size)?.into_iter().enumerate().map(slide).collect()
    }

    /// Whether the plain N-D loops run it.
    fn is_plain(&self, rank: usize, tuning: &Tuning) -> bool {
        rank > 4 || tuning.kernels == Kernels::Reference
    }
}

impl Operator for ConvTranspose {
    fn prepare(
        &self,
        context: &Context,
        tuning: &Tuning,
        constants: &[Option<&Tensor>],
    ) -> Result<Option<Prepared>> {
        let weights = constants[WEIGHTS].filter(|weights| weights.dtype() == DType::F32);
        let Some(weights) = weights.filter(|w| !self.is_plain(w.shape().len(), tuning)) else {
            return Ok(None);
        };
        self.check_weights(Operand::constant(weights))?;
        let windows = image::as_pair(&self.window.windows(&weights.shape()[2..])?);
        let is_exact = self.output_shape.is_empty()
            && self.output_padding.iter().all(|&extra| extra == 0)
            && windows.iter().all(|window| window.padding == [0; 2]);
        let filter = TransposedFilter::new(
            context,
            (weights, self.groups),
            windows,
            is_exact,
            tuning.half_storage,
        )?;
        let packed = Some((Arc::new(filter), weights.shape().to_vec()));
        let operator = Arc::new(Self { packed, ..self.clone() });
        Ok(Some(Prepared { operator, absorbed: &[WEIGHTS] }))
    }

    fn packs_on_gpu(&self) -> bool {
        true
    }

    fn weight_bytes(&self) -> usize {
        self.packed.as_ref().map_or(0, |(filter, _)| filter.bytes())
    }

    fn storage(&self) -> Storage {
        self.packed.as_ref().map_or(Storage::Single, |(filter, _)| filter.storage())
    }

    fn infer(&self, inputs: &Inputs) -> Result<Vec<TensorType>> {
        inputs.ensure_f32()?;
        if self.packed.is_none() {
            self.check_weights(inputs[WEIGHTS])?;
        }
        let (slides, weights, input) =
            (self.slides(inputs)?, self.weights_shape(inputs), inputs[0].shape());
        ensure!(
            input[1] == weights[0],
            InvalidArgument,
            "the input has shape {input:?}, but weights of shape {weights:?} take {} channels",
            weights[0]
        );
        let filters = weights[1] * self.groups;
        image::ensure_bias(inputs.get(BIAS), filters)?;
        let sizes = slides.iter().map(|slide| slide.input);
        TensorType::single(DType::F32, Vec::from_iter([input[0], filters].into_iter().chain(sizes)))
    }

    fn takes_activation(&self) -> bool {
        true
    }

    fn required_layout(&self, inputs: &Inputs, index: usize, _: &TensorType) -> Option<Layout> {
        let layout = inputs[index].layout;
        match index {
            0 => image::require_even_pixels(layout, &layout.shape),
            BIAS => require_row_major(inputs[BIAS]),
            _ => None,
        }
    }

    fn placement(&self, _: &Inputs, output: &TensorType) -> Result<Placement> {
        Ok(Placement::Fresh(image::channels_last(&output.shape)))
    }

    fn can_write(&self, layout: &Layout) -> bool {
        image::pixel_stride(layout).is_some()
    }

    fn gpu_kernel(&self, site: &Site) -> Option<GpuKernel> {
        let slides = self.slides(site.inputs).ok().filter(|slides| slides.len() <= 2)?;
        let shape = crate::conv::FilterShape::new(self.weights_shape(site.inputs), self.groups);
        let geometry =
            crate::conv::Geometry { shape, sweep: image::sweep_of(site.output.shape[0], &slides) };
        let plain = Convolve::new(site, crate::conv::Operator::Dgrad, geometry, None);
        Convolve { bias: Some(BIAS), ..plain }.kernel(site)
    }

    fn kernel(&self, site: &Site) -> Result<Box<dyn Kernel>> {
        let (inputs, slides, mut scratch) =
            (site.inputs, self.slides(site.inputs)?, Scratch::default());
        if self.packed.is_none() && self.is_plain(inputs[0].rank(), site.tuning) {
            return volume::conv_transpose(site, slides, self.groups);
        }
        let shape = FilterShape::new(self.weights_shape(inputs), self.groups);
        let geometry = Geometry { shape, sweep: image::sweep_of(inputs[0].shape()[0], &slides) };
        let pass = match &self.packed {
            Some((filter, _)) => {
                let plans = Blocks::BY_SPEED.iter().map(|&blocks| {
                    let mut own = Scratch::default();
                    Ok((Transposed::new(site.context, geometry, filter, blocks, &mut own)?, own))
                });
                let (pass, own) = site.tuning.first_that_fits(plans, |(_, own)| own.bytes())?;
                scratch.cover(own);
                Pass::Packed(pass)
            }
            None => {
                let weights = (inputs[WEIGHTS].layout, site.budget.freedom(true));
                Pass::Changing(InputGradient::new(site.context, geometry, weights, &mut scratch)?)
            }
        };
        Ok(Box::new(TransposeKernel {
            pass,
            geometry,
            input: image::strides(inputs[0].layout),
            output: image::strides(site.output),
            activation: site.activation,
            scratch,
        }))
    }
}

#[allow(clippy::large_enum_variant, reason = "it is boxed with its kernel")]
enum Pass {
    Packed(Transposed),
    /// Each run packs the weights.
    Changing(InputGradient),
}

struct TransposeKernel {
    pass: Pass,
    geometry: Geometry,
    input: ImageStrides,
    output: ImageStrides,
    activation: Activation,
    scratch: Scratch,
}

impl Kernel for TransposeKernel {
    fn name(&self) -> &'static str {
        match &self.pass {
            Pass::Packed(pass) => pass.name(),
            Pass::Changing(pass) => pass.name(),
        }
    }

    fn flops(&self) -> u64 {
        self.geometry.shape.flops(&self.geometry.sweep)
    }

    fn workspace_bytes(&self) -> usize {
        self.scratch.bytes()
    }

    unsafe fn run(&self, io: Io) -> Result<()> {
        let filters = self.geometry.shape.channels;
        // SAFETY: the pass and the strides all come from this site.
        unsafe {
            let bias =
                io.optional_input(BIAS).map(|bias| std::slice::from_raw_parts(bias, filters));
            let target = Target {
                output: Images { data: io.output(), strides: self.output },
                addend: None,
                epilogue: Epilogue { bias, activation: self.activation, ..Epilogue::PLAIN },
            };
            let input = Images { data: io.input(0), strides: self.input };
            match &self.pass {
                Pass::Packed(pass) => pass.run(io.context, input, target, io.workspace),
                Pass::Changing(pass) => {
                    pass.run(io.context, (input, io.input(WEIGHTS)), target, io.workspace)
                }
            }
        }
    }
}
