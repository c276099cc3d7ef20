//! ONNX's `Conv`, in one or two dimensions.

use std::sync::Arc;

use super::image::{self, WindowAttributes};
use super::operator::{Io, Kernel, Operator, Placement, Prepared, Site};
use super::table::{Built, Definition, NodeSpec, built};
use super::{Inputs, Operand, TensorType};
use crate::context::Context;
use crate::conv::{Convolution, Filter, FilterShape, Operands, Pixels, Sweep};
use crate::error::{Result, ensure, error};
use crate::gemm::Activation;
use crate::tensor::{DType, Layout, RawParts, Tensor};

pub const DEFINITIONS: &[Definition] = &[Definition::new("Conv", 2..=3, conv).attributes(&[
    "auto_pad",
    "dilations",
    "group",
    "kernel_shape",
    "pads",
    "strides",
])];

const WEIGHTS: usize = 1;
const BIAS: usize = 2;
/// Not ONNX's: fusion puts the other operand of a following `Add` here.
const RESIDUAL: usize = 3;

fn conv(spec: &NodeSpec) -> Built {
    let groups = spec.attributes.int("group")?.unwrap_or(1);
    ensure!(groups > 0, InvalidArgument, "group is {groups}; expected at least 1");
    let window = WindowAttributes::new(spec.attributes)?;
    built(Conv { window, groups: groups as usize, has_bias: spec.has_input(BIAS), packed: None })
}

#[derive(Clone, Debug)]
pub struct Conv {
    window: WindowAttributes,
    groups: usize,
    has_bias: bool,
    /// Constant weights, and the shape that they came in.
    packed: Option<(Arc<Filter>, Vec<usize>)>,
}

impl Conv {
    /// The same convolution, with a bias input.
    pub fn with_bias(&self) -> Self {
        Self { has_bias: true, ..self.clone() }
    }

    /// The convolution that equals this one after `zeros` are added to the sides of each axis.
    pub fn after_padding(&self, zeros: &[[usize; 2]]) -> Option<Self> {
        let window = self.window.with_more_padding(zeros.strip_prefix(&[[0; 2]; 2])?)?;
        Some(Self { window, ..self.clone() })
    }

    fn check_weights(&self, weights: Operand, bias: Option<Operand>) -> Result<()> {
        Inputs(vec![Some(weights), bias]).ensure_f32()?;
        let (shape, groups, size) = (weights.shape(), self.groups, &self.window.size);
        ensure!(
            shape.len() <= 4,
            Unsupported,
            "the weights have shape {shape:?}; only 1-D and 2-D are supported"
        );
        ensure!(
            shape.len() >= 3 && !shape.contains(&0),
            InvalidArgument,
            "the weights have shape {shape:?}; expected [filters, channels / group, height, width], none of them 0"
        );
        ensure!(
            shape[0].is_multiple_of(groups),
            InvalidArgument,
            "{} filters do not divide into {groups} groups",
            shape[0]
        );
        let agrees = size.is_empty() || *size == shape[2..];
        ensure!(
            agrees,
            InvalidArgument,
            "kernel_shape is {size:?}, but the weights have shape {shape:?}"
        );
        let bias = bias.map_or(&shape[..1], |bias| bias.shape());
        ensure!(
            bias == &shape[..1],
            InvalidArgument,
            "the bias has shape {bias:?}; expected [{}]",
            shape[0]
        );
        Ok(())
    }

    fn weights_shape<'a>(&'a self, inputs: &Inputs<'a>) -> &'a [usize] {
        self.packed.as_ref().map_or_else(|| inputs[WEIGHTS].shape(), |(_, shape)| shape)
    }

    fn sweep(&self, inputs: &Inputs) -> Result<Sweep> {
        self.window.sweep(inputs[0].shape(), &self.weights_shape(inputs)[2..])
    }
}

impl Operator for Conv {
    fn prepare(
        &self,
        context: &Context,
        constants: &[Option<&Tensor>],
    ) -> Result<Option<Prepared>> {
        let bias = constants.get(BIAS).copied().flatten();
        let Some(weights) = constants[WEIGHTS].filter(|_| bias.is_some() == self.has_bias) else {
            return Ok(None);
        };
        self.check_weights(Operand::constant(weights), bias.map(Operand::constant))?;
        let filter = Arc::new(Filter::new(context, weights, bias, self.groups)?);
        let packed = Self { packed: Some((filter, weights.shape().to_vec())), ..self.clone() };
        Ok(Some(Prepared { operator: Arc::new(packed), absorbed: &[WEIGHTS, BIAS] }))
    }

    fn weight_bytes(&self) -> usize {
        self.packed.as_ref().map_or(0, |(filter, _)| filter.bytes())
    }

    fn infer(&self, inputs: &Inputs) -> Result<Vec<TensorType>> {
        inputs.ensure_f32()?;
        if self.packed.is_none() {
            self.check_weights(inputs[WEIGHTS], inputs.get(BIAS))?;
        }
        let (sweep, weights, input) =
            (self.sweep(inputs)?, self.weights_shape(inputs), inputs[0].shape());
        let channels = weights[1] * self.groups;
        ensure!(
            input[1] == channels,
            InvalidArgument,
            "the input has shape {input:?}, but weights of shape {weights:?} with group {} take {channels} channels",
            self.groups
        );
        TensorType::single(DType::F32, image::output_shape(&sweep, weights[0], input.len()))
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
            0 if !FilterShape::new(self.weights_shape(inputs), self.groups).reads_any_layout() => {
                image::require_adjacent_channels(layout)
            }
            RESIDUAL if image::pixel_stride(&layout.broadcast_to(&output.shape)).is_none() => {
                Some(image::channels_last(&output.shape))
            }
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

    fn kernel(&self, site: &Site) -> Result<Box<dyn Kernel>> {
        let inputs = site.inputs;
        let pixel_stride = |layout: &Layout| {
            let stride = image::pixel_stride(&layout.broadcast_to(&site.output.shape));
            stride.ok_or_else(|| error!(Internal, "the pixels are not evenly spaced"))
        };
        let shape = FilterShape::new(self.weights_shape(inputs), self.groups);
        let weights = match &self.packed {
            Some((filter, _)) => Weights::Packed(filter.clone()),
            None => Weights::Inputs {
                weights: inputs[WEIGHTS].layout.clone(),
                bias: inputs.get(BIAS).map(|bias| bias.layout.clone()),
                groups: self.groups,
            },
        };
        Ok(Box::new(ConvKernel {
            plan: Convolution::new(
                site.context,
                shape,
                self.sweep(inputs)?,
                image::strides(inputs[0].layout),
            )?,
            weights,
            residual_stride: inputs
                .get(RESIDUAL)
                .map(|residual| pixel_stride(residual.layout))
                .transpose()?,
            activation: site.activation,
            output_stride: pixel_stride(site.output)?,
        }))
    }
}

enum Weights {
    Packed(Arc<Filter>),
    /// They may change, so each run packs them.
    Inputs {
        weights: Layout,
        bias: Option<Layout>,
        groups: usize,
    },
}

struct ConvKernel {
    plan: Convolution,
    weights: Weights,
    residual_stride: Option<isize>,
    activation: Activation,
    output_stride: isize,
}

impl ConvKernel {
    unsafe fn filter(&self, io: Io) -> Result<Arc<Filter>> {
        let (weights, bias, groups) = match &self.weights {
            Weights::Packed(filter) => return Ok(filter.clone()),
            Weights::Inputs { weights, bias, groups } => (weights, bias, *groups),
        };
        let borrow = |index: usize, layout: &Layout| {
            let (data, shape, strides) =
                (io.inputs[index].cast_mut(), &layout.shape[..], Some(&layout.strides[..]));
            // SAFETY: the input is valid during this call, which the tensor does not outlive.
            unsafe {
                Tensor::from_raw_parts(
                    RawParts { data, dtype: DType::F32, shape, strides, read_only: true },
                    Arc::new(()),
                )
            }
        };
        let bias = bias.as_ref().map(|bias| borrow(BIAS, bias)).transpose()?;
        Filter::new(io.context, &borrow(WEIGHTS, weights)?, bias.as_ref(), groups).map(Arc::new)
    }
}

impl Kernel for ConvKernel {
    fn name(&self) -> &'static str {
        self.plan.kernel_name()
    }

    fn flops(&self) -> u64 {
        self.plan.flops()
    }

    fn workspace_bytes(&self) -> usize {
        self.plan.workspace_bytes()
    }

    unsafe fn run(&self, io: Io) -> Result<()> {
        // SAFETY: the plan, the filter and the strides all come from this site.
        unsafe {
            let operands = Operands {
                input: io.input(0),
                filter: &*self.filter(io)?,
                residual: self
                    .residual_stride
                    .map(|stride| Pixels { data: io.input(RESIDUAL), stride }),
                activation: self.activation,
                output: Pixels { data: io.output(), stride: self.output_stride },
            };
            self.plan.run(io.context, operands, io.workspace)
        }
    }
}
