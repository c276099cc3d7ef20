//! Operators that keep only some elements, so that just a run can tell their outputs' shapes.

use super::eager::{Eager, built_eager};
use super::elements::Reader;
use super::gather::Gather;
use super::inputs::checked_axis;
use super::plain::around;
use super::table::{Definition, Dtypes};
use super::{TensorType, evaluate};
use crate::context::Context;
use crate::error::{Result, ensure};
use crate::tensor::{DType, Layout, Tensor};

pub const DEFINITIONS: &[Definition] = &[
    Definition::new("Compress", 2..=2, |spec| built_eager(Compress(spec.attributes.int("axis")?)))
        .attributes(&["axis"])
        .dtypes(Dtypes::Any),
    Definition::new("NonZero", 1..=1, |_| built_eager(NonZero)).dtypes(Dtypes::Any),
    Definition::new("Unique", 1..=1, |spec| {
        let (axis, sorted) = (spec.attributes.int("axis")?, spec.attributes.flag("sorted", true)?);
        built_eager(Unique { axis, sorted })
    })
    .attributes(&["axis", "sorted"])
    .outputs(4)
    .dtypes(Dtypes::Any),
];

fn required(inputs: &[Option<Tensor>], index: usize) -> &Tensor {
    inputs[index].as_ref().expect("required inputs are checked when an operator is built")
}

/// A tensor and its checked axis. With no axis, it is taken as one list.
fn along(tensor: &Tensor, axis: Option<i64>) -> Result<(Tensor, usize)> {
    Ok(match axis {
        Some(axis) => (tensor.clone(), checked_axis(axis, tensor.shape().len())?),
        None => (tensor.view(Layout::row_major(&[tensor.element_count()]), 0), 0),
    })
}

fn list(context: &Context, values: impl Iterator<Item = usize> + Clone) -> Result<Tensor> {
    Tensor::filled_by(context, &[values.clone().count()], |list: &mut [i64]| {
        list.iter_mut().zip(values).for_each(|(entry, value)| *entry = value as i64);
        Ok(())
    })
}

fn entries(list: &Tensor) -> impl Iterator<Item = usize> + Clone {
    list.as_slice::<i64>().unwrap_or_default().iter().map(|&entry| entry as usize)
}

fn nonzero_places(tensor: &Tensor) -> impl Iterator<Item = usize> + Clone {
    let values = Reader::of(tensor);
    (0..values.count).filter(move |&at| values.float(at) != 0.0)
}

fn gather(context: &Context, (data, axis): (Tensor, usize), indices: Tensor) -> Result<Tensor> {
    Ok(evaluate(context, &Gather { axis: axis as i64 }, vec![Some(data), Some(indices)])?.remove(0))
}

#[derive(Debug)]
struct NonZero;

impl Eager for NonZero {
    fn compute(&self, context: &Context, inputs: &[Option<Tensor>]) -> Result<Vec<Tensor>> {
        let input = required(inputs, 0);
        let (shape, places) = (input.shape(), list(context, nonzero_places(input))?);
        let count = places.element_count();
        let indices = Tensor::filled_by(context, &[shape.len(), count], |indices: &mut [i64]| {
            for (column, mut place) in entries(&places).enumerate() {
                for (axis, size) in shape.iter().enumerate().rev() {
                    indices[axis * count + column] = (place % size) as i64;
                    place /= size;
                }
            }
            Ok(())
        });
        Ok(vec![indices?])
    }
}

#[derive(Debug)]
struct Compress(Option<i64>);

impl Eager for Compress {
    fn compute(&self, context: &Context, inputs: &[Option<Tensor>]) -> Result<Vec<Tensor>> {
        let ((data, axis), condition) = (along(required(inputs, 0), self.0)?, required(inputs, 1));
        ensure!(
            condition.dtype() == DType::Bool && condition.shape().len() == 1,
            InvalidArgument,
            "the condition is {}; expected a list of bool",
            TensorType::of(condition)
        );
        let (kept, size) = (list(context, nonzero_places(condition))?, data.shape()[axis]);
        let last = entries(&kept).last().filter(|&last| last >= size);
        ensure!(
            last.is_none(),
            InvalidArgument,
            "the condition is true beyond the axis's {size} entries"
        );
        Ok(vec![gather(context, (data, axis), kept)?])
    }
}

#[derive(Debug)]
struct Unique {
    axis: Option<i64>,
    sorted: bool,
}

impl Eager for Unique {
    fn compute(&self, context: &Context, inputs: &[Option<Tensor>]) -> Result<Vec<Tensor>> {
        let (data, axis) = along(required(inputs, 0), self.axis)?;
        let (values, [outer, size, inner]) = (Reader::of(&data), around(data.shape(), axis));
        let ranks = |entry: i64| {
            let place = move |at| (at / inner * size + entry as usize) * inner + at % inner;
            (0..outer * inner).map(move |at| values.rank_of(place(at)))
        };
        // For each entry, the first that equals it; and those firsts, in the output's order.
        let mut leaders = Tensor::zeros(context, DType::I64, &[0])?;
        let order = Tensor::filled_by(context, &[size], |order: &mut [i64]| {
            order.iter_mut().zip(0..).for_each(|(entry, index)| *entry = index);
            order.sort_unstable_by(|&a, &b| ranks(a).cmp(ranks(b)).then(a.cmp(&b)));
            leaders = Tensor::filled_by(context, &[size], |leaders: &mut [i64]| {
                for equals in order.chunk_by(|&a, &b| ranks(a).eq(ranks(b))) {
                    equals.iter().for_each(|&entry| leaders[entry as usize] = equals[0]);
                }
                Ok(())
            })?;
            if !self.sorted {
                order.sort_unstable();
            }
            Ok(())
        })?;
        let leaders = leaders.as_slice::<i64>().unwrap_or_default();
        let firsts =
            list(context, entries(&order).filter(|&entry| leaders[entry] == entry as i64))?;
        let inverse = Tensor::filled_by(context, &[size], |inverse: &mut [i64]| {
            entries(&firsts).zip(0..).for_each(|(first, number)| inverse[first] = number);
            (0..size).for_each(|entry| inverse[entry] = inverse[leaders[entry] as usize]);
            Ok(())
        })?;
        let counts = Tensor::filled_by(context, firsts.shape(), |counts: &mut [i64]| {
            entries(&inverse).for_each(|number| counts[number] += 1);
            Ok(())
        })?;
        Ok(vec![gather(context, (data.clone(), axis), firsts.clone())?, firsts, inverse, counts])
    }
}
