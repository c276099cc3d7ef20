//! Losses for classification: the negative log-likelihood, with or without a softmax before it.

use std::sync::Arc;

use super::gpu::{At, GpuKernel, Labels};
use super::gradient::{Backward, Gradients};
use super::indices::{Indices, ensure_integers, require_row_major};
use super::inputs::ensure_f32;
use super::normalize::Normalize;
use super::normalize_gradient::NormalizeGradient;
use super::operator::{Io, Kernel, Operator, Placement, Site};
use super::table::{Built, Definition, NodeSpec, built};
use super::{Inputs, TensorType};
use crate::device::cuda::kernels;
use crate::error::{Error, Result, bail, ensure, error};
use crate::tensor::{DType, Layout};

const ATTRIBUTES: &[&str] = &["ignore_index", "reduction"];

pub const DEFINITIONS: &[Definition] = &[
    Definition::new("NegativeLogLikelihoodLoss", 2..=3, |spec| class_loss(spec, false))
        .attributes(ATTRIBUTES)
        .gradient("yes, but not for the classes' weights"),
    Definition::new("SoftmaxCrossEntropyLoss", 2..=3, |spec| class_loss(spec, true))
        .attributes(ATTRIBUTES)
        .outputs(2)
        .gradient("yes, but not for the classes' weights"),
];

const LABELS: usize = 1;
const WEIGHTS: usize = 2;

/// How the samples' losses are put together.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reduction {
    None,
    Sum,
    Mean,
}

impl Reduction {
    pub fn of(spec: &NodeSpec) -> Result<Self> {
        Ok(match spec.attributes.string("reduction")?.unwrap_or("mean") {
            "none" => Self::None,
            "sum" => Self::Sum,
            "mean" => Self::Mean,
            other => bail!(InvalidArgument, "reduction is {other:?}; expected none, sum or mean"),
        })
    }

    /// The type of the loss, for samples of this shape.
    pub fn output(self, samples: &[usize]) -> TensorType {
        let shape = if self == Self::None { samples.to_vec() } else { Vec::new() };
        TensorType { dtype: DType::F32, shape }
    }
}

fn class_loss(spec: &NodeSpec, has_softmax: bool) -> Built {
    let ignored = spec.attributes.int("ignore_index")?;
    built(ClassLoss { has_softmax, reduction: Reduction::of(spec)?, ignored })
}

/// With a softmax, its second output is the log-probabilities.
#[derive(Clone, Copy, Debug)]
struct ClassLoss {
    has_softmax: bool,
    reduction: Reduction,
    ignored: Option<i64>,
}

impl ClassLoss {
    fn labels_on_gpu(&self, kernel: &mut GpuKernel, site: &Site, classes: usize) -> Labels {
        let labels = kernel.list((site, LABELS), classes, move |label| bad_label(label, classes));
        Labels { reduction: self.reduction, ignored: self.ignored, labels }
    }
}

fn bad_label(label: i64, classes: usize) -> Error {
    error!(InvalidArgument, "label {label} is out of range for {classes} classes")
}

impl Operator for ClassLoss {
    fn infer(&self, inputs: &Inputs) -> Result<Vec<TensorType>> {
        let (scores, labels) = (inputs[0].shape(), inputs[LABELS].shape());
        ensure_f32(inputs[0].dtype)?;
        ensure_integers("the labels", inputs[LABELS])?;
        ensure!(
            scores.len() >= 2 && [&scores[..1], &scores[2..]].concat() == labels,
            InvalidArgument,
            "the scores have shape {scores:?} and the labels {labels:?}; expected [N, C, ...] and [N, ...]"
        );
        if let Some(weights) = inputs.get(WEIGHTS).map(|weights| weights.tensor_type()) {
            let expected = TensorType { dtype: DType::F32, shape: vec![scores[1]] };
            ensure!(
                weights == expected,
                InvalidArgument,
                "the weights are {weights}; expected {expected}"
            );
        }
        let log_probabilities = self.has_softmax.then(|| inputs[0].tensor_type());
        Ok([self.reduction.output(labels)].into_iter().chain(log_probabilities).collect())
    }

    /// The classes' weights get none: training would only drive them to hide the hard classes.
    fn gradient(&self, backward: &mut Backward) -> Gradients {
        let mut inputs = backward.inputs.to_vec();
        inputs[0] = Some(backward.gradient(0)?);
        let operator = LabelGradient { loss: *self, shape: backward.shape(backward.input(0)) };
        let mut gradient = backward.builder.add("LossGrad", Arc::new(operator), inputs)?[0];
        if self.has_softmax {
            if let Some(direct) = backward.output_gradients[1] {
                gradient = backward.node("Add", &[gradient, direct], &[])?;
            }
            let operator = NormalizeGradient(Normalize::LOG_PROBABILITIES);
            gradient = backward.apply("SoftmaxGrad", operator, &[backward.outputs[1], gradient])?;
        }
        Ok(vec![Some(gradient)])
    }

    fn required_layout(
        &self,
        inputs: &Inputs,
        index: usize,
        output: &TensorType,
    ) -> Option<Layout> {
        match index {
            0 if self.has_softmax => {
                Normalize::LOG_PROBABILITIES.required_layout(inputs, 0, output)
            }
            0 => None,
            _ => require_row_major(inputs[index]),
        }
    }

    fn placement(&self, inputs: &Inputs, output: &TensorType) -> Result<Placement> {
        let loss = Layout::row_major(&output.shape);
        Ok(match self.has_softmax {
            true => Placement::Several(vec![loss, Normalize::LOG_PROBABILITIES.layout(inputs)?]),
            false => Placement::Fresh(loss),
        })
    }

    fn gpu_kernel(&self, site: &Site) -> Option<GpuKernel> {
        let layout = site.inputs[0].layout;
        GpuKernel::of("cuda class loss", |kernel| {
            let mut scores = At::Input(0);
            if self.has_softmax {
                let rows =
                    Normalize::LOG_PROBABILITIES.rows_on_gpu(site, kernels::ROWS_LOG_SOFTMAX)?;
                kernel.rows(rows, [scores, At::Null, At::Null], At::Output(1));
                scores = At::Output(1);
            }
            let labels = self.labels_on_gpu(kernel, site, layout.shape[1]);
            kernel.class_loss(&labels, (scores, layout))
        })
    }

    fn kernel(&self, site: &Site) -> Result<Box<dyn Kernel>> {
        let scores = site.inputs[0].layout;
        let softmax = (self.has_softmax && scores.count() > 0)
            .then(|| Normalize::LOG_PROBABILITIES.kernel(&Site { output: scores, ..*site }));
        let samples = Samples::new(*self, site, scores);
        Ok(Box::new(LossKernel { softmax: softmax.transpose()?, samples }))
    }
}

/// Finds each sample's own class among scores of some layout.
struct Samples {
    loss: ClassLoss,
    labels: Indices,
    /// Where each sample's scores start.
    starts: Layout,
    classes: (usize, isize),
}

impl Samples {
    fn new(loss: ClassLoss, site: &Site, scores: &Layout) -> Self {
        let starts = scores.select(&Vec::from_iter((0..scores.rank()).filter(|&axis| axis != 1)));
        let labels = Indices::new(LABELS, site.inputs[LABELS]);
        Self { loss, labels, starts, classes: scores.axis(1) }
    }

    /// Calls `visit(sample, offset of its score, weight)` for those that are not ignored, in order.
    /// Gives what their sum is to be divided by.
    ///
    /// # Safety
    /// `io` must be that of the site.
    unsafe fn for_each(&self, io: Io, mut visit: impl FnMut(usize, isize, f32)) -> Result<f64> {
        let ((classes, stride), mut total) = (self.classes, 0.0);
        for sample in 0..self.labels.count {
            // SAFETY: there is a label for each sample.
            let label = unsafe { self.labels.get(io, sample) };
            if Some(label) == self.loss.ignored {
                continue;
            }
            if !(0..classes as i64).contains(&label) {
                return Err(bad_label(label, classes));
            }
            // SAFETY: there is a weight for each class, and the label is one.
            let read = |weights: *const f32| unsafe { *weights.add(label as usize) };
            let weight = io.optional_input(WEIGHTS).map_or(1.0, read);
            visit(sample, self.starts.offset_of(sample) + label as isize * stride, weight);
            total += f64::from(weight);
        }
        Ok(if self.loss.reduction == Reduction::Mean { total } else { 1.0 })
    }
}

struct LossKernel {
    /// Its output has the layout of its input.
    softmax: Option<Box<dyn Kernel>>,
    samples: Samples,
}

impl Kernel for LossKernel {
    fn name(&self) -> &'static str {
        "class loss"
    }

    unsafe fn run(&self, io: Io) -> Result<()> {
        let (mut scores, output, mut sum) = (io.input::<f32>(0), io.output::<f32>(), 0.0);
        // SAFETY: the offsets are those of scores, and unreduced there is a loss for each sample.
        unsafe {
            if let Some(softmax) = &self.softmax {
                softmax.run(Io { outputs: &io.outputs[1..], ..io })?;
                scores = io.output_at(1);
            }
            if self.samples.loss.reduction == Reduction::None {
                output.write_bytes(0, self.samples.labels.count);
                self.samples.for_each(io, |sample, offset, weight| {
                    *output.add(sample) = -weight * *scores.offset(offset);
                })?;
            } else {
                let divisor = self.samples.for_each(io, |_, offset, weight| {
                    sum -= f64::from(weight * *scores.offset(offset));
                })?;
                *output = (sum / divisor) as f32;
            }
        }
        Ok(())
    }
}

/// Takes the loss's gradient, the labels and any weights, and gives the log-probabilities' gradient.
#[derive(Debug)]
struct LabelGradient {
    loss: ClassLoss,
    shape: Vec<usize>,
}

impl Operator for LabelGradient {
    fn infer(&self, _: &Inputs) -> Result<Vec<TensorType>> {
        TensorType::single(DType::F32, &*self.shape)
    }

    fn required_layout(&self, inputs: &Inputs, index: usize, _: &TensorType) -> Option<Layout> {
        require_row_major(inputs[index])
    }

    fn placement(&self, _: &Inputs, output: &TensorType) -> Result<Placement> {
        Ok(Placement::Fresh(super::image::channels_last(&output.shape)))
    }

    fn gpu_kernel(&self, site: &Site) -> Option<GpuKernel> {
        GpuKernel::of("cuda class loss gradient", |kernel| {
            let labels = self.loss.labels_on_gpu(kernel, site, self.shape[1]);
            kernel.class_loss_gradient(&labels, site.output)
        })
    }

    fn kernel(&self, site: &Site) -> Result<Box<dyn Kernel>> {
        Ok(Box::new(LabelGradientKernel(Samples::new(self.loss, site, site.output))))
    }
}

struct LabelGradientKernel(Samples);

impl Kernel for LabelGradientKernel {
    fn name(&self) -> &'static str {
        "class loss gradient"
    }

    unsafe fn run(&self, io: Io) -> Result<()> {
        let (samples, gradients, output) = (&self.0, io.input::<f32>(0), io.output::<f32>());
        let step = usize::from(samples.loss.reduction == Reduction::None);
        // SAFETY: the output has no gaps, and unreduced there is a gradient for each sample.
        unsafe {
            output.write_bytes(0, samples.labels.count * samples.classes.0);
            let divisor = samples.for_each(io, |_, _, _| {})? as f32;
            samples.for_each(io, |sample, offset, weight| {
                *output.offset(offset) = -weight * *gradients.add(sample * step) / divisor;
            })?;
        }
        Ok(())
    }
}
