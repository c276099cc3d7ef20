//! Softmax and the normalisations that scale each row of a tensor by statistics of its own.

use std::sync::Arc;

use super::gpu::{At, GpuKernel};
use super::gradient::{Backward, Gradients};
use super::inputs::{checked_axes, ensure_fits};
use super::normalize_doubles::DoublesKernel;
use super::normalize_gradient::NormalizeGradient;
use super::normalize_rows::NormalizeKernel;
use super::operator::{Kernel, Operator, Placement, Site};
use super::table::{Built, Definition, Dtypes, NodeSpec, built};
use super::{Inputs, TensorType};
use crate::device::cuda::kernels::{self, RowsParams};
use crate::error::{Result, bail, ensure};
use crate::sort;
use crate::tensor::{DType, Layout};

// `stash_type` asks for statistics in at least some precision, and they are never in less than `f32`.
const LAYER_ATTRIBUTES: &[&str] = &["axis", "epsilon", "stash_type"];

pub const DEFINITIONS: &[Definition] = &[
    Definition::new("LayerNormalization", 2..=3, layer_norm)
        .attributes(LAYER_ATTRIBUTES)
        .outputs(3)
        .dtypes(Dtypes::Floats)
        .gradient("of `Y`"),
    Definition::new("LogSoftmax", 1..=1, |spec| softmax(spec, Function::LogSoftmax))
        .attributes(&["axis"])
        .dtypes(Dtypes::Floats)
        .differentiable(),
    Definition::new("LpNormalization", 1..=1, lp_norm)
        .attributes(&["axis", "p"])
        .dtypes(Dtypes::Floats)
        .differentiable(),
    Definition::new("MeanVarianceNormalization", 1..=1, mean_variance)
        .attributes(&["axes", "epsilon"])
        .dtypes(Dtypes::Floats)
        .differentiable(),
    Definition::new("RMSNormalization", 2..=2, rms_norm)
        .attributes(LAYER_ATTRIBUTES)
        .dtypes(Dtypes::Other("floats, but float64 only for both inputs"))
        .differentiable(),
    Definition::new("Softmax", 1..=1, |spec| softmax(spec, Function::Softmax))
        .attributes(&["axis"])
        .dtypes(Dtypes::Floats)
        .differentiable(),
];

pub const SCALE: usize = 1;
pub const BIAS: usize = 2;

/// Values that are worth a task: a few microseconds.
pub const GRAIN: usize = 4096;

fn epsilon(spec: &NodeSpec, default: f32) -> Result<f32> {
    Ok(spec.attributes.float("epsilon")?.unwrap_or(default))
}

fn trailing_axes(spec: &NodeSpec) -> Result<Axes> {
    Ok(Axes::From(spec.attributes.int("axis")?.unwrap_or(-1)))
}

fn layer_norm(spec: &NodeSpec) -> Built {
    let function = Function::LayerNorm { epsilon: epsilon(spec, 1e-5)? };
    let gives_statistics = spec.used_outputs > 1;
    let stash_type = spec.attributes.int("stash_type")?.unwrap_or(DType::F32 as i64);
    ensure!(
        !gives_statistics || stash_type == DType::F32 as i64,
        Unsupported,
        "stash_type is {stash_type}; the statistics can only be float32"
    );
    built(Normalize { gives_statistics, ..Normalize::new(function, trailing_axes(spec)?) })
}

fn rms_norm(spec: &NodeSpec) -> Built {
    built(Normalize::new(Function::RmsNorm { epsilon: epsilon(spec, 1e-5)? }, trailing_axes(spec)?))
}

fn lp_norm(spec: &NodeSpec) -> Built {
    let function = match spec.attributes.int("p")?.unwrap_or(2) {
        1 => Function::L1,
        2 => Function::L2,
        other => bail!(InvalidArgument, "p is {other}; expected 1 or 2"),
    };
    built(Normalize::new(function, Axes::One(spec.attributes.int("axis")?.unwrap_or(-1))))
}

fn mean_variance(spec: &NodeSpec) -> Built {
    let axes = Axes::List(spec.attributes.ints("axes")?.unwrap_or(&[0, 2, 3]).to_vec());
    built(Normalize::new(Function::MeanVariance { epsilon: epsilon(spec, 1e-9)? }, axes))
}

/// Before opset 13, a softmax spans every axis from the given one on.
fn softmax(spec: &NodeSpec, function: Function) -> Built {
    let axis = spec.attributes.int("axis")?;
    let axes = match spec.attributes.opset {
        ..13 => Axes::From(axis.unwrap_or(1)),
        _ => Axes::One(axis.unwrap_or(-1)),
    };
    built(Normalize::new(function, axes))
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Function {
    Softmax,
    LogSoftmax,
    /// `(x - mean) / sqrt(variance + epsilon)`.
    LayerNorm {
        epsilon: f32,
    },
    /// `x / sqrt(mean(x^2) + epsilon)`.
    RmsNorm {
        epsilon: f32,
    },
    /// `(x - mean) / (sqrt(variance) + epsilon)`.
    MeanVariance {
        epsilon: f32,
    },
    /// These divide by a norm, and leave a row of zeros as it is.
    L1,
    L2,
}

impl Function {
    /// Whether a row's mean is taken off first.
    #[inline(always)]
    pub fn is_centred(self) -> bool {
        matches!(self, Self::LayerNorm { .. } | Self::MeanVariance { .. })
    }

    /// What then scales `count` values whose squares, or for `L1` magnitudes, add up to `total`.
    #[inline(always)]
    pub fn factor(self, total: f64, count: f64) -> f64 {
        let divisor = match self {
            Self::LayerNorm { epsilon } | Self::RmsNorm { epsilon } => {
                (total / count + f64::from(epsilon)).sqrt()
            }
            Self::MeanVariance { epsilon } => (total / count).sqrt() + f64::from(epsilon),
            _ if total == 0.0 => f64::INFINITY,
            Self::L1 => total,
            _ => total.sqrt(),
        };
        1.0 / divisor
    }
}

/// The axes that make up a row.
#[derive(Clone, Debug)]
pub enum Axes {
    One(i64),
    /// This one and all after it.
    From(i64),
    /// An empty list means all.
    List(Vec<i64>),
}

/// Layer and RMS normalisation may go on to apply a [`SCALE`] and a [`BIAS`].
#[derive(Clone, Debug)]
pub struct Normalize {
    pub function: Function,
    axes: Axes,
    /// Whether each row's mean and the reciprocal of its deviation are outputs too.
    gives_statistics: bool,
}

impl Normalize {
    /// Over the classes of a tensor `[N, C, ...]`.
    pub const LOG_PROBABILITIES: Self = Self::new(Function::LogSoftmax, Axes::One(1));

    pub const fn new(function: Function, axes: Axes) -> Self {
        Self { function, axes, gives_statistics: false }
    }

    pub fn axes(&self, inputs: &Inputs) -> Result<Vec<usize>> {
        let input = inputs[0];
        match &self.axes {
            Axes::One(axis) => Ok(vec![input.axis(*axis)?]),
            Axes::From(axis) => Ok((input.axis(*axis)?..input.rank()).collect()),
            Axes::List(axes) if axes.is_empty() => Ok((0..input.rank()).collect()),
            Axes::List(axes) => checked_axes(axes, input.rank()),
        }
    }

    pub fn row_length(&self, inputs: &Inputs) -> Result<usize> {
        Ok(self.axes(inputs)?.into_iter().map(|axis| inputs[0].shape()[axis]).product())
    }

    /// The input's order of axes, but with those of a row innermost.
    fn order(&self, inputs: &Inputs) -> Result<Vec<usize>> {
        let (mut order, axes) = (inputs[0].layout.order().into_vec(), self.axes(inputs)?);
        sort::by_key(&mut order, |axis| axes.contains(axis));
        Ok(order)
    }

    /// The input's layout, but with rows contiguous and no gaps.
    pub fn layout(&self, inputs: &Inputs) -> Result<Layout> {
        Ok(Layout::dense(inputs[0].shape(), &self.order(inputs)?))
    }

    /// Whether a scale or a bias of this shape is the same for all rows.
    pub fn is_shared_by_rows(&self, inputs: &Inputs, shape: &[usize]) -> Result<bool> {
        let (axes, first) = (self.axes(inputs)?, inputs[0].rank() - shape.len());
        Ok(shape.iter().zip(first..).all(|(&size, axis)| size == 1 || axes.contains(&axis)))
    }

    /// What a scale or a bias must be copied to, if anything: one row, or else every row.
    pub fn required_for_parameter(&self, inputs: &Inputs, index: usize) -> Option<Layout> {
        let (parameter, mut shape) = (inputs[index].layout, inputs[0].shape().to_vec());
        if shape.contains(&0) {
            return None;
        }
        if self.is_shared_by_rows(inputs, &parameter.shape).ok()? {
            let axes = self.axes(inputs).ok()?;
            (0..shape.len()).filter(|axis| !axes.contains(axis)).for_each(|axis| shape[axis] = 1);
        }
        let wanted = Layout::dense(&shape, &self.order(inputs).ok()?);
        (!parameter.broadcast_to(&shape).matches(&wanted)).then_some(wanted)
    }

    /// The sizes of a site's rows, for one of the `ROWS_` functions.
    pub fn rows_on_gpu(&self, site: &Site, function: i32) -> Option<RowsParams> {
        let length = self.row_length(site.inputs).ok()?;
        let stride = |index| match site.inputs.get(index) {
            Some(parameter) if parameter.layout.count() > length => length as u32,
            _ => 0,
        };
        Some(RowsParams {
            rows: (site.inputs[0].layout.count() / length) as u32,
            length: length as u32,
            second_stride: stride(SCALE),
            bias_stride: stride(BIAS),
            function,
            ..Default::default()
        })
    }

    fn statistics_shape(&self, inputs: &Inputs) -> Result<Vec<usize>> {
        let mut shape = inputs[0].shape().to_vec();
        self.axes(inputs)?.into_iter().for_each(|axis| shape[axis] = 1);
        Ok(shape)
    }
}

impl Operator for Normalize {
    fn infer(&self, inputs: &Inputs) -> Result<Vec<TensorType>> {
        let dtype = inputs.common_dtype()?;
        ensure!(dtype.is_float(), InvalidArgument, "the input is {dtype}; expected a float");
        let statistics = TensorType { dtype: DType::F32, shape: self.statistics_shape(inputs)? };
        for (index, name) in [(SCALE, "the scale"), (BIAS, "the bias")] {
            if let Some(parameter) = inputs.get(index) {
                ensure_fits(name, parameter.shape(), inputs[0].shape())?;
            }
        }
        let mut outputs = vec![inputs[0].tensor_type()];
        outputs.resize(if self.gives_statistics { 3 } else { 1 }, statistics);
        Ok(outputs)
    }

    fn stays_float32(&self, output: usize) -> bool {
        output > 0
    }

    fn gradient(&self, backward: &mut Backward) -> Gradients {
        let is_through_statistics = backward.output_gradients[1..].iter().any(Option::is_some);
        ensure!(!is_through_statistics, Unsupported, "its statistics have no gradient");
        let (operator, gradient) = (NormalizeGradient(self.clone()), backward.gradient(0)?);
        if let Function::Softmax | Function::LogSoftmax = self.function {
            let values = [backward.outputs[0], gradient];
            return Ok(vec![Some(backward.apply("SoftmaxGrad", operator, &values)?)]);
        }
        let mut values = vec![Some(backward.input(0)), Some(gradient)];
        values.extend(backward.inputs.get(SCALE));
        let found = backward.builder.add("LayerNormalizationGrad", Arc::new(operator), values)?;
        backward.for_each_input(&|_, index| Ok(if index == BIAS { gradient } else { found[index] }))
    }

    fn required_layout(&self, inputs: &Inputs, index: usize, _: &TensorType) -> Option<Layout> {
        match index {
            0 => self.layout(inputs).ok().filter(|wanted| !inputs[0].layout.matches(wanted)),
            _ => self.required_for_parameter(inputs, index),
        }
    }

    fn placement(&self, inputs: &Inputs, _: &TensorType) -> Result<Placement> {
        let layout = self.layout(inputs)?;
        if !self.gives_statistics {
            return Ok(Placement::Fresh(layout));
        }
        let statistics = Layout::dense(&self.statistics_shape(inputs)?, &self.order(inputs)?);
        Ok(Placement::Several(vec![layout, statistics.clone(), statistics]))
    }

    fn can_overwrite(&self, index: usize) -> bool {
        index == 0
    }

    fn gpu_kernel(&self, site: &Site) -> Option<GpuKernel> {
        let (function, epsilon) = match self.function {
            _ if self.gives_statistics => return None,
            Function::Softmax => (kernels::ROWS_SOFTMAX, 0.0),
            Function::LogSoftmax => (kernels::ROWS_LOG_SOFTMAX, 0.0),
            Function::LayerNorm { epsilon } => (kernels::ROWS_LAYER_NORM, epsilon),
            Function::RmsNorm { epsilon } => (kernels::ROWS_RMS_NORM, epsilon),
            _ => return None,
        };
        let params = RowsParams { epsilon, ..self.rows_on_gpu(site, function)? };
        GpuKernel::of("cuda rows", |kernel| {
            kernel.rows(params, [0, SCALE, BIAS].map(At::Input), At::Output(0));
            Some(())
        })
    }

    fn kernel(&self, site: &Site) -> Result<Box<dyn Kernel>> {
        let (inputs, length) = (site.inputs, self.row_length(site.inputs)?);
        let stride = |index| match inputs.get(index) {
            Some(parameter) if parameter.layout.count() > length => length,
            _ => 0,
        };
        let kernel = NormalizeKernel {
            function: self.function,
            rows: self.statistics_shape(inputs)?.iter().product(),
            length,
            parameter_strides: [stride(SCALE), stride(BIAS)],
            gives_statistics: self.gives_statistics,
        };
        Ok(match inputs[0].dtype {
            DType::F64 => Box::new(DoublesKernel(kernel)),
            _ => Box::new(kernel),
        })
    }
}
