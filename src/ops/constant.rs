//! Operators whose output is known as soon as shapes are, so they never run in a plan.

use std::fmt;

use super::lists::list_of;
use super::operator::Operator;
use super::table::{Built, Definition, Dtypes, NodeSpec, built};
use super::{Halves, Inputs, TensorType};
use crate::error::{Result, bail, ensure};
use crate::memory::Ration;
use crate::tensor::{Element, Layout, Scalar, Tensor, checked_shape, element_count, with_element};

pub const DEFINITIONS: &[Definition] = &[
    Definition::new("Constant", 0..=0, constant)
        .attributes(&["value", "value_float", "value_floats", "value_int", "value_ints"])
        .dtypes(Dtypes::Any),
    Definition::new("ConstantOfShape", 1..=1, constant_of_shape)
        .attributes(&["value"])
        .dtypes(Dtypes::Any),
    Definition::new("Range", 3..=3, |_| known(&[0, 1, 2], range))
        .attributes(&["stash_type"])
        .dtypes(Dtypes::Any),
    Definition::new("Shape", 1..=1, shape).attributes(&["start", "end"]).dtypes(Dtypes::Any),
    Definition::new("Size", 1..=1, |_| {
        known(&[], |inputs| Tensor::from_vec(&[], vec![inputs[0].layout.count() as i64]))
    })
    .dtypes(Dtypes::Any),
];

type Rule = dyn Fn(&Inputs) -> Result<Tensor> + Send + Sync;

struct Known {
    rule: Box<Rule>,
    deciding_inputs: &'static [usize],
}

/// The operator whose one output `rule` gives when a plan is made.
pub fn known(
    deciding_inputs: &'static [usize],
    rule: impl Fn(&Inputs) -> Result<Tensor> + Send + Sync + 'static,
) -> Built {
    built(Known { rule: Box::new(rule), deciding_inputs })
}

/// The operator that gives this tensor.
pub fn fixed(tensor: Tensor) -> Built {
    known(&[], move |_| Ok(tensor.clone()))
}

impl fmt::Debug for Known {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Known")
    }
}

impl Operator for Known {
    fn halves(&self) -> Halves {
        Halves::Exact
    }

    fn deciding_inputs(&self) -> &'static [usize] {
        self.deciding_inputs
    }

    fn is_known_when_planned(&self) -> bool {
        true
    }

    fn constant(&self, inputs: &Inputs) -> Result<Option<Tensor>> {
        (self.rule)(inputs).map(Some)
    }

    fn infer(&self, inputs: &Inputs) -> Result<Vec<TensorType>> {
        Ok(vec![TensorType::of(&(self.rule)(inputs)?)])
    }
}

fn list<T: Element>(values: &[T]) -> Result<Tensor> {
    Tensor::from_vec(&[values.len()], list_of(values.len(), |index| values[index])?)
}

fn constant(spec: &NodeSpec) -> Built {
    let attributes = spec.attributes;
    let values = [
        attributes.tensor("value")?.cloned().map(Ok),
        attributes.float("value_float")?.map(|value| Tensor::from_vec(&[], vec![value])),
        attributes.int("value_int")?.map(|value| Tensor::from_vec(&[], vec![value])),
        attributes.floats("value_floats")?.map(list),
        attributes.ints("value_ints")?.map(list),
    ];
    let count = attributes.values.len();
    let Some(value) = values.into_iter().flatten().next().filter(|_| count == 1) else {
        bail!(InvalidArgument, "it has {count} values; expected one");
    };
    fixed(value?)
}

fn constant_of_shape(spec: &NodeSpec) -> Built {
    let value = spec.attributes.tensor("value")?.cloned().map_or_else(|| list(&[0.0_f32]), Ok)?;
    ensure!(
        value.element_count() == 1,
        InvalidArgument,
        "value has shape {:?}; expected one element",
        value.shape()
    );
    // Its own copy, so that a session does not keep the model's file mapped.
    let value = with_element!(value.dtype(), T => Tensor::from_vec(&[], value.to_vec::<T>()?))?;
    known(&[0], move |inputs| {
        let shape = checked_shape(&inputs.ints(0, "the shape")?.unwrap_or_default())?;
        Ok(value.view(Layout::row_major(&[]).broadcast_to(&shape), 0))
    })
}

fn shape(spec: &NodeSpec) -> Built {
    let start = spec.attributes.int("start")?.unwrap_or(0);
    let end = spec.attributes.int("end")?.unwrap_or(i64::MAX);
    known(&[], move |inputs| {
        let rank = inputs[0].rank() as i64;
        let position =
            |axis: i64| (if axis < 0 { axis + rank } else { axis }).clamp(0, rank) as usize;
        let sizes = inputs[0].shape().get(position(start)..position(end)).unwrap_or_default();
        list(&Vec::from_iter(sizes.iter().map(|&size| size as i64)))
    })
}

fn range(inputs: &Inputs) -> Result<Tensor> {
    let dtype = inputs.common_dtype()?;
    let (start, step) = (inputs.required_number(0, "start")?, inputs.required_number(2, "delta")?);
    let range = Progression { start, step };
    let count = range.count_before(inputs.required_number(1, "limit")?)?;
    Ration::take(count.saturating_mul(dtype.size()))?;
    with_element!(dtype, T => {
        Tensor::from_vec(&[count], list_of(count, |index| T::from_scalar(range.term(index)))?)
    })
}

struct Progression {
    start: Scalar,
    step: Scalar,
}

impl Progression {
    fn count_before(&self, limit: Scalar) -> Result<usize> {
        ensure!(self.step.to_f64() != 0.0, InvalidArgument, "delta is 0");
        let count = match (self.start, limit, self.step) {
            (Scalar::Int(start), Scalar::Int(limit), Scalar::Int(step)) => {
                ((limit - start + step - step.signum()) / step).clamp(0, usize::MAX as i128)
                    as usize
            }
            _ => ((limit.to_f64() - self.start.to_f64()) / self.step.to_f64()).ceil() as usize,
        };
        element_count(&[count])
    }

    fn term(&self, index: usize) -> Scalar {
        match (self.start, self.step) {
            (Scalar::Int(start), Scalar::Int(step)) => Scalar::Int(start + index as i128 * step),
            _ => Scalar::Float(self.start.to_f64() + index as f64 * self.step.to_f64()),
        }
    }
}
