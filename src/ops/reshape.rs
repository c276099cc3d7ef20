//! Operators that give the same elements, in the same order, another shape.

use super::gradient::{Backward, Gradients};
use super::inputs::{IntList, checked_axes};
use super::operator::{Operator, Placement, View};
use super::table::{Built, Definition, Dtypes, NodeSpec, built};
use super::{Halves, Inputs, TensorType};
use crate::error::{Result, bail, ensure, error};
use crate::sort;
use crate::tensor::{Layout, MAX_RANK, checked_shape};

pub const DEFINITIONS: &[Definition] = &[
    Definition::new("Flatten", 1..=1, flatten)
        .attributes(&["axis"])
        .dtypes(Dtypes::Any)
        .differentiable(),
    Definition::new("Identity", 1..=1, |_| built(Reshape::Identity))
        .dtypes(Dtypes::Any)
        .differentiable(),
    Definition::new("Reshape", 2..=2, reshape)
        .attributes(&["allowzero"])
        .dtypes(Dtypes::Any)
        .differentiable(),
    Definition::new("Squeeze", 1..=2, |spec| {
        built(Reshape::Squeeze(IntList::new(spec, "axes", 1)?))
    })
    .attributes(&["axes"])
    .dtypes(Dtypes::Any)
    .differentiable(),
    Definition::new("Unsqueeze", 1..=2, |spec| {
        built(Reshape::Unsqueeze(IntList::new(spec, "axes", 1)?))
    })
    .attributes(&["axes"])
    .dtypes(Dtypes::Any)
    .differentiable(),
];

fn flatten(spec: &NodeSpec) -> Built {
    built(Reshape::Flatten { axis: spec.attributes.int("axis")?.unwrap_or(1) })
}

fn reshape(spec: &NodeSpec) -> Built {
    built(Reshape::To { allow_zero: spec.attributes.flag("allowzero", false)? })
}

#[derive(Debug)]
enum Reshape {
    Identity,
    Flatten { axis: i64 },
    To { allow_zero: bool },
    Squeeze(IntList),
    Unsqueeze(IntList),
}

impl Operator for Reshape {
    fn halves(&self) -> Halves {
        Halves::Moved
    }

    fn deciding_inputs(&self) -> &'static [usize] {
        &[1]
    }

    fn infer(&self, inputs: &Inputs) -> Result<Vec<TensorType>> {
        let old = inputs[0].shape();
        let shape = match self {
            Self::Identity => old.to_vec(),
            &Self::Flatten { axis } => {
                let axis =
                    if axis == old.len() as i64 { old.len() } else { inputs[0].axis(axis)? };
                vec![old[..axis].iter().product(), old[axis..].iter().product()]
            }
            &Self::To { allow_zero } => {
                complete(old, inputs.ints(1, "the shape")?.unwrap_or_default(), allow_zero)?
            }
            Self::Squeeze(axes) => squeeze(old, axes.get(inputs)?)?,
            Self::Unsqueeze(axes) => unsqueeze(old, &axes.require(inputs)?)?,
        };
        TensorType::single(inputs[0].dtype, shape)
    }

    fn gradient(&self, backward: &mut Backward) -> Gradients {
        let (shape, gradient) = (backward.shape(backward.input(0)), backward.gradient(0)?);
        Ok(vec![Some(backward.reshape(gradient, &shape)?)])
    }

    fn required_layout(
        &self,
        inputs: &Inputs,
        index: usize,
        output: &TensorType,
    ) -> Option<Layout> {
        let layout = inputs[0].layout;
        let needs_copy = index == 0 && layout.reshape(&output.shape).is_none();
        needs_copy.then(|| Layout::dense(&layout.shape, &order_for_reshape(layout, &output.shape)))
    }

    fn placement(&self, inputs: &Inputs, output: &TensorType) -> Result<Placement> {
        let layout = inputs[0].layout.reshape(&output.shape);
        let layout =
            layout.ok_or_else(|| error!(Internal, "the input's layout cannot be reshaped"))?;
        Ok(Placement::Views(vec![View { layout, offset: 0 }]))
    }
}

/// Fills in a `Reshape`'s request, where 0 keeps an axis's size and -1 takes what is left.
fn complete(old: &[usize], requested: Vec<i64>, allow_zero: bool) -> Result<Vec<usize>> {
    let mismatch = || error!(InvalidArgument, "cannot reshape {old:?} to {requested:?}");
    let open_axis = requested.iter().position(|&size| size == -1);
    let mut sizes = requested.clone();
    for (axis, size) in sizes.iter_mut().enumerate() {
        if *size == 0 && !allow_zero {
            *size = *old.get(axis).ok_or_else(mismatch)? as i64;
        } else if Some(axis) == open_axis {
            *size = 1;
        }
    }
    let mut shape = checked_shape(&sizes).map_err(|error| error.about(mismatch()))?;
    let count: usize = old.iter().product();
    if let Some(axis) = open_axis {
        shape[axis] = count.checked_div(shape.iter().product()).ok_or_else(mismatch)?;
    }
    if shape.iter().product::<usize>() == count { Ok(shape) } else { Err(mismatch()) }
}

fn squeeze(old: &[usize], axes: Option<Vec<i64>>) -> Result<Vec<usize>> {
    let Some(axes) = axes else {
        return Ok(old.iter().copied().filter(|&size| size != 1).collect());
    };
    let axes = checked_axes(&axes, old.len())?;
    if let Some(axis) = axes.iter().find(|&&axis| old[axis] != 1) {
        bail!(InvalidArgument, "axis {axis} of shape {old:?} does not have size 1");
    }
    Ok((0..old.len()).filter(|axis| !axes.contains(axis)).map(|axis| old[axis]).collect())
}

fn unsqueeze(old: &[usize], axes: &[i64]) -> Result<Vec<usize>> {
    let rank = old.len() + axes.len();
    ensure!(rank <= MAX_RANK, InvalidArgument, "the rank is {rank}; expected at most {MAX_RANK}");
    let mut axes = checked_axes(axes, rank)?;
    axes.sort_unstable();
    let mut shape = old.to_vec();
    for axis in axes {
        shape.insert(axis, 1);
    }
    Ok(shape)
}

/// An order of axes in which a reshape is a view, as close to the present one as can be. Only axes
/// that the reshape merges are brought together, so a channel shuffle stays channels-last.
fn order_for_reshape(layout: &Layout, shape: &[usize]) -> Vec<usize> {
    let mut boundaries = vec![1];
    boundaries.extend(shape.iter().scan(1, |count, size| {
        *count *= size;
        Some(*count)
    }));
    let (mut groups, mut count) = (Vec::<Vec<usize>>::new(), 1);
    for (axis, size) in layout.shape.iter().enumerate() {
        match groups.last_mut() {
            Some(group) if !boundaries.contains(&count) => group.push(axis),
            _ => groups.push(vec![axis]),
        }
        count *= size;
    }
    let order = layout.order();
    sort::by_key(&mut groups, |group| {
        order.iter().rposition(|axis| group.contains(axis) && layout.shape[*axis] > 1)
    });
    groups.concat()
}
