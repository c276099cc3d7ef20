//! The gradients of `Conv`.

use super::gpu::{Convolve, GpuKernel};
use super::gradient::{Backward, Gradients};
use super::operator::{Io, Kernel, Operator, Placement, Site};
use super::{Attribute, Inputs, TensorType, image};
use crate::conv::{FilterGradient, Geometry, ImageStrides, Images, InputGradient, Method, Target};
use crate::error::Result;
use crate::gemm::Epilogue;
use crate::memory::Scratch;
use crate::tensor::{DType, Layout};

/// Fusion puts the input's other gradient here.
const ADDEND: usize = 2;

/// Those of the input, the weights and the bias.
pub fn gradients(geometry: Geometry, backward: &mut Backward) -> Gradients {
    let (x, weights, dy) = (backward.input(0), backward.input(1), backward.gradient(0)?);
    let (x_shape, mut gradients) = (backward.shape(x), vec![None; 3]);
    if backward.wanted.get(2) == Some(&true) {
        let axes = backward.ints((0..x_shape.len()).filter(|&axis| axis != 1))?;
        let drop_axes = [("keepdims", Attribute::Int(0))];
        gradients[2] = Some(backward.node("ReduceSum", &[dy, axes], &drop_axes)?);
    }
    if x_shape.contains(&0) {
        return Ok(gradients);
    }
    if backward.wanted[1] {
        let operator = OfWeights { geometry, shape: backward.shape(weights) };
        gradients[1] = Some(backward.apply("ConvWeightGradient", operator, &[dy, x])?);
    }
    if backward.wanted[0] {
        let operator = OfInput { geometry, shape: x_shape };
        gradients[0] = Some(backward.apply("ConvInputGradient", operator, &[dy, weights])?);
    }
    Ok(gradients)
}

/// Takes the output's gradient and the weights.
#[derive(Debug)]
struct OfInput {
    geometry: Geometry,
    shape: Vec<usize>,
}

impl Operator for OfInput {
    fn infer(&self, _: &Inputs) -> Result<Vec<TensorType>> {
        TensorType::single(DType::F32, self.shape.clone())
    }

    fn addend_input(&self) -> Option<usize> {
        Some(ADDEND)
    }

    fn required_layout(&self, inputs: &Inputs, index: usize, _: &TensorType) -> Option<Layout> {
        match index {
            0 => image::require_even_pixels(inputs[0].layout, inputs[0].shape()),
            ADDEND => image::require_even_pixels(inputs[ADDEND].layout, &self.shape),
            _ => None,
        }
    }

    fn placement(&self, _: &Inputs, _: &TensorType) -> Result<Placement> {
        Ok(Placement::Fresh(image::channels_last(&self.shape)))
    }

    fn can_overwrite(&self, index: usize) -> bool {
        index == ADDEND
    }

    fn gpu_kernel(&self, site: &Site) -> Option<GpuKernel> {
        Convolve::new(site, crate::conv::Operator::Dgrad, self.geometry, Some(ADDEND)).kernel(site)
    }

    fn kernel(&self, site: &Site) -> Result<Box<dyn Kernel>> {
        let freedom = site.budget.freedom(true);
        let (weights, mut scratch) = ((site.inputs[1].layout, freedom), Scratch::default());
        let addend = site.inputs.get(ADDEND).map(|addend| addend.layout.broadcast_to(&self.shape));
        Ok(Box::new(InputKernel {
            pass: InputGradient::new(site.context, self.geometry, weights, &mut scratch)?,
            geometry: self.geometry,
            dy: image::strides(site.inputs[0].layout),
            addend: addend.as_ref().map(image::strides),
            output: image::strides(site.output),
            scratch,
        }))
    }
}

struct InputKernel {
    pass: InputGradient,
    geometry: Geometry,
    dy: ImageStrides,
    addend: Option<ImageStrides>,
    output: ImageStrides,
    scratch: Scratch,
}

impl Kernel for InputKernel {
    fn name(&self) -> &'static str {
        self.pass.name()
    }

    fn flops(&self) -> u64 {
        self.geometry.shape.flops(&self.geometry.sweep)
    }

    fn workspace_bytes(&self) -> usize {
        self.scratch.bytes()
    }

    unsafe fn run(&self, io: Io) -> Result<()> {
        let target = Target {
            output: Images { data: io.output(), strides: self.output },
            addend: self.addend.map(|strides| Images { data: io.input(ADDEND), strides }),
            epilogue: Epilogue::PLAIN,
        };
        let dy = Images { data: io.input(0), strides: self.dy };
        // SAFETY: the pass and the strides all come from this site.
        unsafe { self.pass.run(io.context, (dy, io.input(1)), target, io.workspace) }
    }
}

/// Takes the output's gradient and the input.
#[derive(Debug)]
struct OfWeights {
    geometry: Geometry,
    shape: Vec<usize>,
}

impl Operator for OfWeights {
    fn infer(&self, _: &Inputs) -> Result<Vec<TensorType>> {
        TensorType::single(DType::F32, self.shape.clone())
    }

    fn required_layout(&self, inputs: &Inputs, index: usize, _: &TensorType) -> Option<Layout> {
        let (Geometry { shape, sweep }, layout) = (self.geometry, inputs[index].layout);
        match index {
            0 => image::require_even_pixels(layout, &layout.shape),
            _ if Method::direct(shape, sweep).reads_any_layout() => None,
            _ => image::require_adjacent_channels(layout),
        }
    }

    fn placement(&self, _: &Inputs, _: &TensorType) -> Result<Placement> {
        Ok(Placement::Fresh(image::channels_last(&self.shape)))
    }

    fn gpu_kernel(&self, site: &Site) -> Option<GpuKernel> {
        Convolve::new(site, crate::conv::Operator::Wgrad, self.geometry, None).kernel(site)
    }

    fn kernel(&self, site: &Site) -> Result<Box<dyn Kernel>> {
        let mut scratch = Scratch::default();
        Ok(Box::new(WeightsKernel {
            pass: FilterGradient::new(site.context, self.geometry, &mut scratch)?,
            geometry: self.geometry,
            strides: [0, 1].map(|index| image::strides(site.inputs[index].layout)),
            scratch,
        }))
    }
}

struct WeightsKernel {
    pass: FilterGradient,
    geometry: Geometry,
    strides: [ImageStrides; 2],
    scratch: Scratch,
}

impl Kernel for WeightsKernel {
    fn name(&self) -> &'static str {
        self.pass.name()
    }

    fn flops(&self) -> u64 {
        self.geometry.shape.flops(&self.geometry.sweep)
    }

    fn workspace_bytes(&self) -> usize {
        self.scratch.bytes()
    }

    unsafe fn run(&self, io: Io) -> Result<()> {
        let inputs =
            [0, 1].map(|index| Images { data: io.input(index), strides: self.strides[index] });
        // SAFETY: the pass and the strides all come from this site.
        unsafe { self.pass.run(io.context, inputs, io.output(), io.workspace) }
    }
}
