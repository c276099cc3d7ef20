//! Reductions along axes, global pooling among them.

use std::sync::Arc;

use super::builder::{Builder, Value};
use super::composite::{Arguments, Composite};
use super::functions::Function;
use super::gpu::{At, Fold, GpuKernel};
use super::gradient::{Backward, Gradients};
use super::inputs::{IntList, checked_axes};
use super::operator::{Kernel, Operator, Placement, Site};
use super::reduce_kernel::{self, Reduction};
use super::scalar::Formula;
use super::table::{Built, Definition, Dtypes, NodeSpec, built};
use super::{Inputs, Operand, TensorType};
use crate::device::cuda::kernels;
use crate::error::{Result, bail, ensure};
use crate::tensor::{DType, Layout};

const ATTRIBUTES: &[&str] = &["axes", "keepdims", "noop_with_empty_axes"];

pub const DEFINITIONS: &[Definition] = &[
    Definition::new("GlobalAveragePool", 1..=1, |_| global(Reduction::Mean))
        .dtypes(Dtypes::Any)
        .differentiable(),
    Definition::new("GlobalMaxPool", 1..=1, |_| global(Reduction::Max))
        .dtypes(Dtypes::Any)
        .differentiable(),
    row("ReduceL1", |spec| composed(spec, sum_of_magnitudes)),
    row("ReduceL2", |spec| built(Reduce::new(spec, Reduction::Norm)?)),
    row("ReduceLogSum", |spec| composed(spec, log_sum)),
    row("ReduceLogSumExp", |spec| composed(spec, log_sum_exp)),
    row("ReduceMax", |spec| built(Reduce::new(spec, Reduction::Max)?)),
    row("ReduceMean", |spec| built(Reduce::new(spec, Reduction::Mean)?)),
    row("ReduceMin", |spec| built(Reduce::new(spec, Reduction::Min)?)),
    row("ReduceProd", |spec| built(Reduce::new(spec, Reduction::Product)?)).gradient(""),
    row("ReduceSum", |spec| built(Reduce::new(spec, Reduction::Sum)?)),
    row("ReduceSumSquare", |spec| built(Reduce::new(spec, Reduction::SumOfSquares)?)),
];

const fn row(op_type: &'static str, build: fn(&NodeSpec) -> Built) -> Definition {
    Definition::new(op_type, 1..=2, build)
        .attributes(ATTRIBUTES)
        .dtypes(Dtypes::Any)
        .differentiable()
}

fn global(reduction: Reduction) -> Built {
    built(Reduce { reduction, axes: None, keep_axes: true, empty_means_none: false })
}

/// Takes the node's own reduction as a sum.
type Rule = fn(&mut dyn Builder, &Reduce, &Arguments) -> Result<Value>;

fn composed(spec: &NodeSpec, rule: Rule) -> Built {
    built(Reduce::new(spec, Reduction::Sum)?.composed(rule))
}

fn sum_of_magnitudes(builder: &mut dyn Builder, sum: &Reduce, inputs: &Arguments) -> Result<Value> {
    let magnitudes = builder.node("Abs", &[inputs.at(0)], &[])?;
    sum.apply(builder, magnitudes, inputs)
}

/// The data as floats, and its own dtype.
fn as_floats(builder: &mut dyn Builder, inputs: &Arguments) -> Result<(Value, DType)> {
    let dtype = builder.operand(inputs.at(0)).dtype;
    Ok((builder.cast(inputs.at(0), if dtype.is_float() { dtype } else { DType::F64 })?, dtype))
}

fn log_sum(builder: &mut dyn Builder, sum: &Reduce, inputs: &Arguments) -> Result<Value> {
    let (x, dtype) = as_floats(builder, inputs)?;
    let total = sum.apply(builder, x, inputs)?;
    let logarithm = builder.node("Log", &[total], &[])?;
    builder.cast(logarithm, dtype)
}

/// The greatest value is taken out first, so that nothing overflows. Its term, which is then 1, is
/// kept out of the sum, where it would swamp the small ones.
fn log_sum_exp(builder: &mut dyn Builder, sum: &Reduce, inputs: &Arguments) -> Result<Value> {
    let (x, dtype) = as_floats(builder, inputs)?;
    let max = Reduce { reduction: Reduction::Max, keep_axes: true, ..sum.clone() };
    let most = max.apply(builder, x, inputs)?;
    let finite = Function::flat(|x, _| if x.is_finite() { x } else { 0.0 });
    let shift = builder.apply("Finite", finite, &[most])?;
    let shifted = builder.node("Sub", &[x, shift], &[])?;
    let terms = builder.node("Exp", &[shifted], &[])?;
    let ones = builder.apply("IsOne", Function::flat(|x, _| f64::from(x == 1.0)), &[terms])?;
    let small = builder.node("Sub", &[terms, ones], &[])?;
    let count = [sum.apply(builder, ones, inputs)?, builder.number(1.0, x)?];
    let rest = [sum.apply(builder, small, inputs)?, builder.node("Sub", &count, &[])?];
    let rest = builder.node("Add", &rest, &[])?;
    let shape = builder.shape(rest);
    let parts = [builder.node("Log1p", &[rest], &[])?, builder.reshape(shift, &shape)?];
    let result = builder.node("Add", &parts, &[])?;
    builder.cast(result, dtype)
}

#[derive(Clone, Debug)]
pub struct Reduce {
    reduction: Reduction,
    /// `None` for all the spatial axes of an image.
    axes: Option<IntList>,
    keep_axes: bool,
    empty_means_none: bool,
}

impl Reduce {
    fn new(spec: &NodeSpec, reduction: Reduction) -> Result<Self> {
        Ok(Self {
            reduction,
            axes: Some(IntList::new(spec, "axes", 1)?),
            keep_axes: spec.attributes.flag("keepdims", true)?,
            empty_means_none: spec.attributes.flag("noop_with_empty_axes", false)?,
        })
    }

    fn composed(self, rule: Rule) -> Composite {
        Composite::new(move |builder, inputs| rule(builder, &self, inputs)).deciding(&[1])
    }

    /// If it is a sum, `ReduceLogSumExp` along the same axes.
    pub fn as_log_sum_exp(&self) -> Option<Arc<dyn Operator>> {
        (self.reduction == Reduction::Sum)
            .then(|| Arc::new(self.clone().composed(log_sum_exp)) as _)
    }

    /// Reduces a value along the axes that a composite's inputs give.
    fn apply(&self, builder: &mut dyn Builder, value: Value, inputs: &Arguments) -> Result<Value> {
        let operands = Vec::from_iter([value].into_iter().chain(inputs.get(1)));
        builder.apply(&format!("Reduce{:?}", self.reduction), self.clone(), &operands)
    }

    /// The axes as its node lists them, if it is a mean that keeps them. `listed` is its second input.
    pub fn kept_mean_axes(&self, listed: Option<Operand>) -> Option<Vec<i64>> {
        let axes = self.axes.as_ref()?.get(&Inputs(vec![None, listed])).ok()??;
        (self.reduction == Reduction::Mean && self.keep_axes && !axes.is_empty()).then_some(axes)
    }

    fn axes(&self, inputs: &Inputs) -> Result<Vec<usize>> {
        let (shape, rank) = (inputs[0].shape(), inputs[0].rank());
        let Some(axes) = &self.axes else {
            ensure!(
                rank >= 2,
                InvalidArgument,
                "the input has shape {shape:?}; expected [N, C, ...]"
            );
            return Ok((2..rank).collect());
        };
        let axes = checked_axes(&axes.get(inputs)?.unwrap_or_default(), rank)?;
        Ok(if axes.is_empty() && !self.empty_means_none { (0..rank).collect() } else { axes })
    }

    /// The input's axes in three groups, outermost first: kept, reduced and kept. They are as the
    /// input has them in memory, unless kept axes lie between reduced ones.
    fn groups(&self, inputs: &Inputs) -> Result<[Vec<usize>; 3]> {
        let (layout, axes) = (inputs[0].layout, self.axes(inputs)?);
        let order = layout.order();
        let innermost =
            order.iter().rposition(|axis| axes.contains(axis) && layout.shape[*axis] != 1);
        let mut groups: [Vec<usize>; 3] = Default::default();
        for (place, &axis) in order.iter().enumerate() {
            let kept_group =
                if innermost.is_none_or(|innermost| place > innermost) { 2 } else { 0 };
            groups[if axes.contains(&axis) { 1 } else { kept_group }].push(axis);
        }
        Ok(groups)
    }
}

impl Operator for Reduce {
    fn deciding_inputs(&self) -> &'static [usize] {
        &[1]
    }

    fn infer(&self, inputs: &Inputs) -> Result<Vec<TensorType>> {
        let axes = self.axes(inputs)?;
        let size = |(axis, &size)| {
            if axes.contains(&axis) { self.keep_axes.then_some(1) } else { Some(size) }
        };
        TensorType::single(
            inputs[0].dtype,
            Vec::from_iter(inputs[0].shape().iter().enumerate().filter_map(size)),
        )
    }

    fn gradient(&self, backward: &mut Backward) -> Gradients {
        let (input, gradient) = (backward.input(0), backward.gradient(0)?);
        let shape = backward.shape(input);
        let (mut kept, mut count) = (shape.clone(), 1);
        for axis in self.axes(&backward.operands())? {
            count *= std::mem::replace(&mut kept[axis], 1);
        }
        let gradient = backward.reshape(gradient, &kept)?;
        Ok(vec![Some(match self.reduction {
            Reduction::Sum | Reduction::Mean => {
                let divisor = if self.reduction == Reduction::Mean { count } else { 1 };
                let part = backward.scale(gradient, 1.0 / divisor as f32)?;
                let shape = backward.ints(shape)?;
                backward.node("Expand", &[part, shape], &[])?
            }
            Reduction::SumOfSquares => {
                let factor = backward.scale(gradient, 2.0)?;
                backward.node("Mul", &[input, factor], &[])?
            }
            Reduction::Product => bail!(Unsupported, "it has no gradient"),
            Reduction::Max | Reduction::Min => {
                // Values that tie share the gradient.
                let most = backward.reshape(backward.outputs[0], &kept)?;
                let equal = Formula(|[x, most, _]| (x == most).into());
                let winners = backward.apply("Equal", equal, &[input, most])?;
                let ties = backward.sum_to(winners, &kept)?;
                let part = backward.node("Div", &[gradient, ties], &[])?;
                backward.node("Mul", &[winners, part], &[])?
            }
            Reduction::Norm => {
                let norm = backward.reshape(backward.outputs[0], &kept)?;
                let divide = Formula(|[g, norm, _]| if norm == 0.0 { 0.0 } else { g / norm });
                let factor = backward.apply("Div", divide, &[gradient, norm])?;
                backward.node("Mul", &[input, factor], &[])?
            }
        })])
    }

    fn required_layout(&self, inputs: &Inputs, index: usize, _: &TensorType) -> Option<Layout> {
        let (layout, order) = (inputs[0].layout, self.groups(inputs).ok()?.concat());
        (index == 0 && !layout.is_dense_in(&order)).then(|| Layout::dense(&layout.shape, &order))
    }

    fn placement(&self, inputs: &Inputs, output: &TensorType) -> Result<Placement> {
        let [outer, reduced, inner] = self.groups(inputs)?;
        let order = if self.keep_axes {
            [outer, reduced, inner].concat()
        } else {
            let renumber =
                |axis: usize| axis - reduced.iter().filter(|&&other| other < axis).count();
            outer.into_iter().chain(inner).map(renumber).collect()
        };
        Ok(Placement::Fresh(Layout::dense(&output.shape, &order)))
    }

    fn gpu_kernel(&self, site: &Site) -> Option<GpuKernel> {
        let layout = site.inputs[0].layout;
        let sizes = self.groups(site.inputs).ok()?.map(|axes| layout.select(&axes).count());
        let kind = match self.reduction {
            Reduction::Sum | Reduction::Mean => kernels::REDUCE_SUM,
            Reduction::Norm | Reduction::SumOfSquares => kernels::REDUCE_SQUARES,
            Reduction::Max => kernels::REDUCE_MAX,
            Reduction::Min => kernels::REDUCE_MIN,
            Reduction::Product => return None,
        };
        let divisor = if self.reduction == Reduction::Mean { sizes[1] as f32 } else { 1.0 };
        let takes_root = self.reduction == Reduction::Norm;
        GpuKernel::of("cuda reduce", |kernel| {
            kernel.fold(
                Fold { kind, divisor, takes_root, ..Fold::sum(At::Input(0), sizes) },
                At::Output(0),
            );
            Some(())
        })
    }

    fn kernel(&self, site: &Site) -> Result<Box<dyn Kernel>> {
        let layout = site.inputs[0].layout;
        let sizes = self.groups(site.inputs)?.map(|axes| layout.select(&axes).count());
        Ok(reduce_kernel::new(self.reduction, site.inputs[0].dtype, sizes))
    }
}
