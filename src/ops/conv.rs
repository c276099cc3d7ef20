//! ONNX's `Conv`. Beyond two dimensions it runs in plain loops.

use std::sync::Arc;

use super::conv_choice::{Chooser, Draft, WEIGHTS, Weights};
use super::gpu::{Convolve, GpuKernel};
use super::gradient::{Backward, Gradients};
use super::image::{self, WindowAttributes};
use super::indices::require_row_major;
use super::inputs::ensure_f32;
use super::operator::{Io, Kernel, Operator, Placement, Prepared, Site};
use super::table::{Built, Definition, NodeSpec, built};
use super::{Inputs, Operand, TensorType, Tuning, conv_gradient, reference};
use crate::context::Context;
use crate::conv::{
    Filter, FilterShape, Forward, Freedom, Geometry, ImageStrides, Images, Method, Sink, Sweep,
    Target, Window,
};
use crate::error::{Result, ensure};
use crate::gemm::{Activation, Epilogue, Storage};
use crate::memory::Scratch;
use crate::tensor::{DType, Layout, Tensor};

pub const ATTRIBUTES: &[&str] =
    &["auto_pad", "dilations", "group", "kernel_shape", "pads", "strides"];

pub const DEFINITIONS: &[Definition] = &[Definition::new("Conv", 2..=3, conv)
    .attributes(ATTRIBUTES)
    .gradient("yes, for one or two spatial axes")];

const BIAS: usize = 2;
/// Not ONNX's: fusion puts the other operand of a following `Add` here.
const RESIDUAL: usize = 3;

fn conv(spec: &NodeSpec) -> Built {
    let groups = spec.attributes.positive("group", Some(1))?;
    let window = WindowAttributes::new(spec.attributes)?;
    built(Conv { window, groups, packed: None })
}

#[derive(Clone, Debug)]
pub struct Conv {
    pub(super) window: WindowAttributes,
    pub(super) groups: usize,
    /// Constant weights, and the shape that they came in.
    packed: Option<(Arc<Filter>, Vec<usize>)>,
}

impl Conv {
    /// The convolution that equals this one after `zeros` are added to the sides of each axis.
    pub fn after_padding(&self, zeros: &[[usize; 2]]) -> Option<Self> {
        let window = self.window.with_more_padding(zeros.strip_prefix(&[[0; 2]; 2])?)?;
        Some(Self { window, ..self.clone() })
    }

    /// Whether, with weights of this shape, it multiplies each pixel by one matrix.
    pub fn is_pointwise(&self, weights: &[usize]) -> bool {
        let moves = self.window.has_strides() || self.window.has_padding();
        self.groups == 1 && !moves && weights.iter().skip(2).all(|&size| size == 1)
    }

    fn check_weights(&self, weights: Operand) -> Result<()> {
        ensure_f32(weights.dtype)?;
        self.check_shape(weights.shape())
    }

    /// Checks the weights' shape.
    pub(super) fn check_shape(&self, shape: &[usize]) -> Result<()> {
        self.window.check_weights(shape, self.groups, ["filters", "channels"])
    }

    pub(super) fn output_shape(&self, input: &[usize], weights: &[usize]) -> Result<Vec<usize>> {
        let slides = self.window.slides(input, &weights[2..])?;
        let channels = weights[1] * self.groups;
        ensure!(
            input[1] == channels,
            InvalidArgument,
            "the input has shape {input:?}, but weights of shape {weights:?} with group {} take {channels} channels",
            self.groups
        );
        Ok(image::output_shape(input[0], weights[0], &slides))
    }

    fn weights_shape<'a>(&'a self, inputs: &Inputs<'a>) -> &'a [usize] {
        self.packed.as_ref().map_or_else(|| inputs[WEIGHTS].shape(), |(_, shape)| shape)
    }

    fn filter_shape(&self, inputs: &Inputs) -> FilterShape {
        FilterShape::new(self.weights_shape(inputs), self.groups)
    }

    fn reads_any_layout(&self, inputs: &Inputs) -> bool {
        self.sweep(inputs)
            .is_ok_and(|sweep| Method::direct(self.filter_shape(inputs), sweep).reads_any_layout())
    }

    fn chooser<'a>(&'a self, site: &'a Site) -> Result<Chooser<'a>> {
        let (shape, sweep) = (self.filter_shape(site.inputs), self.sweep(site.inputs)?);
        Ok(Chooser { site, shape, sweep, filter: self.packed.as_ref().map(|(filter, _)| filter) })
    }

    fn sweep(&self, inputs: &Inputs) -> Result<Sweep> {
        self.window.sweep(inputs[0].shape(), &self.weights_shape(inputs)[2..])
    }
}

impl Operator for Conv {
    fn prepare(
        &self,
        context: &Context,
        tuning: &Tuning,
        constants: &[Option<&Tensor>],
    ) -> Result<Option<Prepared>> {
        let Some(weights) = constants[WEIGHTS].filter(|_| tuning.is_tuned()) else {
            return Ok(None);
        };
        self.check_weights(Operand::constant(weights))?;
        if weights.shape().len() > 4 {
            return Ok(None);
        }
        let filter = Arc::new(Filter::new(context, weights, self.groups, tuning.half_storage)?);
        let packed = Self { packed: Some((filter, weights.shape().to_vec())), ..self.clone() };
        Ok(Some(Prepared { operator: Arc::new(packed), absorbed: &[WEIGHTS] }))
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
        let (weights, input) = (self.weights_shape(inputs), inputs[0].shape());
        let shape = self.output_shape(input, weights)?;
        image::ensure_bias(inputs.get(BIAS), weights[0])?;
        TensorType::single(DType::F32, shape)
    }

    fn gradient(&self, backward: &mut Backward) -> Gradients {
        let [input, weights] = [0, WEIGHTS].map(|index| backward.shape(backward.input(index)));
        let shape = FilterShape::new(&weights, self.groups);
        let sweep = self.window.sweep(&input, &weights[2..])?;
        conv_gradient::gradients(Geometry { shape, sweep }, backward)
    }

    fn takes_activation(&self) -> bool {
        true
    }

    fn addend_input(&self) -> Option<usize> {
        Some(RESIDUAL)
    }

    fn required_layout(
        &self,
        inputs: &Inputs,
        index: usize,
        output: &TensorType,
    ) -> Option<Layout> {
        let layout = inputs[index].layout;
        match index {
            0 if !self.reads_any_layout(inputs) => image::require_adjacent_channels(layout),
            BIAS => require_row_major(inputs[BIAS]),
            RESIDUAL => image::require_even_pixels(layout, &output.shape),
            _ => None,
        }
    }

    fn placement(&self, _: &Inputs, output: &TensorType) -> Result<Placement> {
        Ok(Placement::Fresh(image::channels_last(&output.shape)))
    }

    fn can_write(&self, layout: &Layout) -> bool {
        image::pixel_stride(layout).is_some()
    }

    fn can_overwrite(&self, index: usize) -> bool {
        index == RESIDUAL
    }

    fn row_window(&self, inputs: &Inputs) -> Option<Window> {
        Some(self.sweep(inputs).ok()?.windows[0])
    }

    fn for_rows(&self, inputs: &Inputs, padding: [usize; 2]) -> Option<Arc<dyn Operator>> {
        let window = self.window.for_rows(&self.sweep(inputs).ok()?, padding);
        Some(Arc::new(Self { window, ..self.clone() }))
    }

    fn chained_sweep(&self, context: &Context, inputs: &Inputs) -> Option<Sweep> {
        self.packed.as_ref().filter(|(filter, _)| filter.storage() == Storage::Single)?;
        let freedom = Freedom { winograd_bytes: usize::MAX, changing_weights: false };
        let sweep = self.sweep(inputs).ok()?;
        let method = Method::fastest(context.cpu(), self.filter_shape(inputs), sweep, freedom);
        // Winograd's results depend on where its tiles begin.
        (!matches!(method, Method::Winograd(_))).then_some(sweep)
    }

    fn workspace_bytes(&self, site: &Site) -> Result<usize> {
        if self.packed.is_none() {
            return Ok(self.kernel(site)?.workspace_bytes());
        }
        Ok(self.chooser(site)?.draft()?.scratch.bytes())
    }

    fn gpu_kernel(&self, site: &Site) -> Option<GpuKernel> {
        let (shape, sweep) = (self.filter_shape(site.inputs), self.sweep(site.inputs).ok()?);
        let plain = Convolve::new(
            site,
            crate::conv::Operator::Fprop,
            Geometry { shape, sweep },
            Some(RESIDUAL),
        );
        Convolve { bias: Some(BIAS), ..plain }.kernel(site)
    }

    fn kernel(&self, site: &Site) -> Result<Box<dyn Kernel>> {
        let inputs = site.inputs;
        if inputs[0].rank() > 4 {
            let slides = self.window.slides(inputs[0].shape(), &self.weights_shape(inputs)[2..])?;
            return super::volume::conv(site, slides, self.groups);
        }
        let chooser @ Chooser { shape, sweep, .. } = &self.chooser(site)?;
        if !site.tuning.is_tuned() {
            return reference::Convolution::kernel(site, *shape, *sweep);
        }
        let (Draft { pass, scratch, .. }, weights) = chooser.choose()?;
        let residual =
            inputs.get(RESIDUAL).map(|residual| residual.layout.broadcast_to(&site.output.shape));
        Ok(Box::new(ConvKernel {
            pass,
            weights,
            filters: shape.filters,
            input: image::strides(inputs[0].layout),
            residual: residual.as_ref().map(image::strides),
            output: image::strides(site.output),
            activation: site.activation,
            scratch,
        }))
    }
}

struct ConvKernel {
    pass: Forward,
    weights: Weights,
    filters: usize,
    input: ImageStrides,
    residual: Option<ImageStrides>,
    output: ImageStrides,
    activation: Activation,
    scratch: Scratch,
}

impl Kernel for ConvKernel {
    fn name(&self) -> &'static str {
        self.pass.name()
    }

    fn flops(&self) -> u64 {
        self.pass.flops()
    }

    fn workspace_bytes(&self) -> usize {
        self.scratch.bytes()
    }

    unsafe fn run(&self, io: Io) -> Result<()> {
        // SAFETY: the pass, the weights and the strides all come from this site.
        unsafe {
            let bias =
                io.optional_input(BIAS).map(|bias| std::slice::from_raw_parts(bias, self.filters));
            let target = Target {
                output: Images { data: io.output(), strides: self.output },
                addend: self.residual.map(|strides| Images { data: io.input(RESIDUAL), strides }),
                epilogue: Epilogue { bias, activation: self.activation, ..Epilogue::PLAIN },
            };
            let input = Images { data: io.input(0), strides: self.input };
            self.pass.run(
                io.context,
                input.into(),
                self.weights.for_run(&self.pass, io)?,
                Sink::Target(target),
                io.workspace,
            )
        }
    }
}
