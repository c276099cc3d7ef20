//! Loops. `Pop` yields a sequence one element at a time, `Memorize` carries a state from one turn
//! to the next, and `Stack` collects every turn's value.
//!
//! None of the three runs as it is: a pass writes their loop out, with the other operators here.

use super::concat::join_kernel;
use super::gradient::{Backward, Gradients};
use super::operator::{Kernel, Operator, Placement, Site, View};
use super::table::{Built, Definition, Dtypes, NodeSpec, built};
use super::{Halves, Inputs, TensorType};
use crate::error::{Result, bail, ensure, error};

pub const DEFINITIONS: &[Definition] = &[
    Definition::new("tenon.Memorize", 2..=2, memorize)
        .attributes(&["end_step"])
        .outputs(2)
        .dtypes(Dtypes::Any)
        .differentiable()
        .limits("see [Scheduling](scheduling.md)"),
    Definition::new("tenon.Pop", 1..=1, |_| built(Recurrence::Pop))
        .dtypes(Dtypes::Any)
        .differentiable()
        .limits("see [Scheduling](scheduling.md)"),
    Definition::new("tenon.Stack", 1..=1, |_| built(Recurrence::Stack))
        .dtypes(Dtypes::Any)
        .differentiable()
        .limits("see [Scheduling](scheduling.md)"),
];

fn memorize(spec: &NodeSpec) -> Built {
    let given = spec.attributes.int("end_step")?.unwrap_or(0);
    let end_step = usize::try_from(given)
        .map_err(|_| error!(InvalidArgument, "end_step is {given}; expected 0 or more"))?;
    built(Recurrence::Memorize { end_step: (end_step > 0).then_some(end_step) })
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Recurrence {
    Pop,
    /// Its inputs are the new state and the initial one. With no end, it runs while it is fed.
    Memorize {
        end_step: Option<usize>,
    },
    Stack,
}

impl Operator for Recurrence {
    fn halves(&self) -> Halves {
        Halves::Moved
    }

    fn can_fold(&self) -> bool {
        false
    }

    fn infer(&self, _: &Inputs) -> Result<Vec<TensorType>> {
        bail!(Internal, "its loop has not been written out")
    }
}

/// One run of a `Pop`.
#[derive(Debug)]
pub struct Element(pub usize);

impl Operator for Element {
    fn halves(&self) -> Halves {
        Halves::Moved
    }

    fn infer(&self, inputs: &Inputs) -> Result<Vec<TensorType>> {
        TensorType::single(inputs[0].dtype, &inputs[0].shape()[1..])
    }

    fn placement(&self, inputs: &Inputs, _: &TensorType) -> Result<Placement> {
        let sequence = inputs[0].layout;
        let layout = sequence.select(&Vec::from_iter(1..sequence.rank()));
        Ok(Placement::Views(vec![View { layout, offset: self.0 as isize * sequence.strides[0] }]))
    }

    fn gradient(&self, backward: &mut Backward) -> Gradients {
        let (shape, gradient) = (backward.shape(backward.input(0)), backward.gradient(0)?);
        let mut pads = vec![0; 2 * shape.len()];
        (pads[0], pads[shape.len()]) = (self.0, shape[0] - 1 - self.0);
        let (first_axis, pads) = (backward.ints([0])?, backward.ints(pads)?);
        let element = backward.node("Unsqueeze", &[gradient, first_axis], &[])?;
        Ok(vec![Some(backward.node("Pad", &[element, pads], &[])?)])
    }
}

/// One run of a `Memorize`. Both its outputs are its input.
#[derive(Debug)]
pub struct State;

impl Operator for State {
    fn halves(&self) -> Halves {
        Halves::Moved
    }

    fn infer(&self, inputs: &Inputs) -> Result<Vec<TensorType>> {
        Ok(vec![inputs[0].tensor_type(); 2])
    }

    fn placement(&self, inputs: &Inputs, _: &TensorType) -> Result<Placement> {
        let view = || View { layout: inputs[0].layout.clone(), offset: 0 };
        Ok(Placement::Views(vec![view(), view()]))
    }

    fn gradient(&self, backward: &mut Backward) -> Gradients {
        Ok(vec![match *backward.output_gradients {
            [Some(first), Some(second), ..] => Some(backward.node("Add", &[first, second], &[])?),
            _ => backward.output_gradients.iter().find_map(|&gradient| gradient),
        }])
    }
}

/// A `Stack`, with an input for each turn.
#[derive(Debug)]
pub struct Sequence;

impl Operator for Sequence {
    fn halves(&self) -> Halves {
        Halves::Moved
    }

    fn infer(&self, inputs: &Inputs) -> Result<Vec<TensorType>> {
        let first = inputs[0].shape();
        for other in inputs.present().map(|input| input.shape()) {
            ensure!(
                other == first,
                InvalidArgument,
                "shapes {first:?} and {other:?} cannot be stacked"
            );
        }
        TensorType::single(inputs.common_dtype()?, [&[inputs.0.len()], first].concat())
    }

    fn kernel(&self, site: &Site) -> Result<Box<dyn Kernel>> {
        Ok(join_kernel(
            site,
            (0..site.inputs.0.len()).map(|turn| site.output.slice(0, turn..turn + 1)),
        ))
    }

    fn gradient(&self, backward: &mut Backward) -> Gradients {
        let gradient = backward.gradient(0)?;
        (0..backward.inputs.len())
            .map(|turn| backward.apply("Pop", Element(turn), &[gradient]).map(Some))
            .collect()
    }
}
