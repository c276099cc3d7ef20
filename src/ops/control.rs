//! `If`, `Loop` and `Scan`, which run the graphs that they hold.

use std::any::Any;
use std::fmt::Debug;

use super::inputs::checked_axis;
use super::operator::Operator;
use super::table::{Built, Definition, Dtypes, NodeSpec, built};
use super::{Halves, Inputs, TensorType};
use crate::context::Context;
use crate::error::{Result, bail, ensure, error};
use crate::tensor::{Bool, Element, StridedCopy, Tensor};

/// As good as `ANY_NUMBER`, which would forbid leaving a `Loop`'s first two inputs out.
const MANY: usize = 1 << 20;

pub const DEFINITIONS: &[Definition] = &[
    Definition::new("If", 1..=1, branch).attributes(BRANCHES).any_outputs().dtypes(Dtypes::Any),
    Definition::new("Loop", 0..=MANY, repeat).attributes(BODY).any_outputs().dtypes(Dtypes::Any),
    Definition::new("Scan", 0..=MANY, scan)
        .attributes(&[
            "body",
            "directions",
            "num_scan_inputs",
            "scan_input_axes",
            "scan_input_directions",
            "scan_output_axes",
            "scan_output_directions",
        ])
        .any_outputs()
        .dtypes(Dtypes::Any)
        .limits("from opset 9 on"),
];

const BRANCHES: &[&str] = &["then_branch", "else_branch"];
const BODY: &[&str] = &["body"];

/// A graph as a node's attribute. Only [`crate::Graph`] is one.
pub trait Subgraph: Any + Debug + Send + Sync {
    /// How many inputs it declares.
    fn input_count(&self) -> usize;

    /// For each output, its type as far as that is declared, with 0 for any size that is not.
    fn declared_outputs(&self) -> Vec<Option<TensorType>>;
}

/// Runs a node's graphs for it.
pub trait Bodies {
    /// `body` is a position in [`Control::body_names`].
    fn run(&mut self, body: usize, inputs: Vec<Tensor>) -> Result<Vec<Tensor>>;

    /// Counts tensors that are kept from one turn to the next against the run's memory limit.
    fn keep(&mut self, tensors: &[Tensor]) -> Result<()>;
}

#[derive(Clone, Debug)]
pub enum Control {
    If,
    Loop { sequences: Vec<Sequence> },
    Scan { inputs: Vec<Along>, sequences: Vec<Sequence> },
}

/// An output that gains an element with each turn.
#[derive(Clone, Debug)]
pub struct Sequence {
    along: Along,
    /// All there is to go by if there are no turns.
    declared: Option<TensorType>,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Along {
    axis: i64,
    is_reversed: bool,
}

fn body<'a>(spec: &NodeSpec<'a>, name: &str, inputs: usize) -> Result<&'a dyn Subgraph> {
    let graph = spec.attributes.graph(name)?;
    let graph = graph.ok_or_else(|| error!(InvalidArgument, "attribute {name} is missing"))?;
    let given = graph.input_count();
    ensure!(given == inputs, InvalidArgument, "{name} has {given} inputs; expected {inputs}");
    Ok(graph)
}

fn ensure_outputs(name: &str, given: usize, expected: usize) -> Result<()> {
    ensure!(given == expected, InvalidArgument, "{name} has {given} outputs; expected {expected}");
    Ok(())
}

/// Checks that the inputs from `first` on are all there, and have an output each.
fn ensure_states(spec: &NodeSpec, first: usize, states: usize) -> Result<()> {
    if let Some(missing) = (first..spec.inputs.len()).find(|&index| !spec.has_input(index)) {
        bail!(InvalidArgument, "input {missing} is missing");
    }
    let outputs = spec.outputs;
    ensure!(outputs >= states, InvalidArgument, "it has {states} states but {outputs} outputs");
    Ok(())
}

fn branch(spec: &NodeSpec) -> Built {
    for name in BRANCHES {
        ensure_outputs(name, body(spec, name, 0)?.declared_outputs().len(), spec.outputs)?;
    }
    built(Control::If)
}

fn repeat(spec: &NodeSpec) -> Built {
    let states = spec.inputs.len().saturating_sub(2);
    ensure_states(spec, 2, states)?;
    let has_end = spec.has_input(0) || spec.has_input(1);
    ensure!(has_end, InvalidArgument, "it has neither a trip count nor a condition, so no end");
    let declared = body(spec, "body", states + 2)?.declared_outputs();
    ensure_outputs("body", declared.len(), spec.outputs + 1)?;
    let sequences = declared.into_iter().skip(1 + states);
    let sequences = sequences.map(|declared| Sequence { along: Along::default(), declared });
    built(Control::Loop { sequences: sequences.collect() })
}

fn scan(spec: &NodeSpec) -> Built {
    ensure!(spec.attributes.opset >= 9, Unsupported, "its form before opset 9 is not supported");
    let is_old = spec.attributes.ints("directions")?.is_some();
    ensure!(!is_old, InvalidArgument, "attribute directions ends with opset 8");
    let (given, count) = (spec.inputs.len(), spec.attributes.required_int("num_scan_inputs")?);
    let fits = (1..=given as i64).contains(&count);
    ensure!(fits, InvalidArgument, "num_scan_inputs is {count}; expected 1 to {given}");
    let states = given - count as usize;
    ensure_states(spec, 0, states)?;
    let declared = body(spec, "body", given)?.declared_outputs();
    ensure_outputs("body", declared.len(), spec.outputs)?;
    let outputs = axes_and_directions(spec, "output", spec.outputs - states)?;
    let sequences = outputs.into_iter().zip(declared.into_iter().skip(states));
    built(Control::Scan {
        inputs: axes_and_directions(spec, "input", count as usize)?,
        sequences: sequences.map(|(along, declared)| Sequence { along, declared }).collect(),
    })
}

fn axes_and_directions(spec: &NodeSpec, side: &str, count: usize) -> Result<Vec<Along>> {
    let list = |what: &str| {
        let name = format!("scan_{side}_{what}");
        let list = spec.attributes.ints(&name)?.map_or(vec![0; count], <[i64]>::to_vec);
        ensure!(list.len() == count, InvalidArgument, "{name} is {list:?}; expected {count} items");
        Ok(list)
    };
    let pairs = list("axes")?.into_iter().zip(list("directions")?);
    Ok(pairs.map(|(axis, direction)| Along { axis, is_reversed: direction != 0 }).collect())
}

impl Operator for Control {
    /// Its bodies decide what to widen.
    fn halves(&self) -> Halves {
        Halves::Exact
    }

    fn infer(&self, _: &Inputs) -> Result<Vec<TensorType>> {
        bail!(Internal, "it has not been given its graphs")
    }
}

impl Control {
    /// The attributes that hold its graphs.
    pub fn body_names(&self) -> &'static [&'static str] {
        if matches!(self, Self::If) { BRANCHES } else { BODY }
    }

    pub fn run(
        &self,
        context: &Context,
        inputs: &[Option<Tensor>],
        bodies: &mut dyn Bodies,
    ) -> Result<Vec<Tensor>> {
        let given = |index: usize| inputs.get(index).and_then(Option::as_ref);
        let from = |first: usize| Vec::from_iter(inputs.iter().skip(first).flatten().cloned());
        match self {
            Self::If => {
                let holds = is_true(given(0).expect("it is required"))?;
                bodies.run(usize::from(!holds), Vec::new())
            }
            Self::Loop { sequences } => {
                let trips = given(0).map(|trips| scalar(trips, "the trip count")).transpose()?;
                let mut turns = Turns::new(from(2), sequences);
                turns.repeat(trips, given(1).map(is_true).transpose()?, bodies)?;
                turns.finish(context)
            }
            Self::Scan { inputs: along, sequences } => {
                let mut states = from(0);
                let scanned = states.split_off(states.len() - along.len());
                let mut turns = Turns::new(states, sequences);
                turns.scan(&scanned, along, bodies)?;
                turns.finish(context)
            }
        }
    }
}

fn scalar<T: Element>(tensor: &Tensor, name: &str) -> Result<T> {
    let fits = tensor.dtype() == T::DTYPE && tensor.element_count() == 1;
    let found = TensorType::of(tensor);
    ensure!(fits, InvalidArgument, "{name} is {found}; expected one {}", T::DTYPE);
    Ok(tensor.to_vec()?[0])
}

fn is_true(condition: &Tensor) -> Result<bool> {
    Ok(scalar::<Bool>(condition, "the condition")?.0 != 0)
}

/// What a loop has computed so far.
struct Turns<'a> {
    states: Vec<Tensor>,
    sequences: &'a [Sequence],
    elements: Vec<Vec<Tensor>>,
}

impl<'a> Turns<'a> {
    fn new(states: Vec<Tensor>, sequences: &'a [Sequence]) -> Self {
        Self { states, sequences, elements: vec![Vec::new(); sequences.len()] }
    }

    /// With no first condition, those that the body gives are ignored too.
    fn repeat(
        &mut self,
        trips: Option<i64>,
        first_condition: Option<bool>,
        bodies: &mut dyn Bodies,
    ) -> Result<()> {
        let mut holds = first_condition.unwrap_or(true);
        for turn in 0..trips.unwrap_or(i64::MAX) {
            if !holds && first_condition.is_some() {
                break;
            }
            let condition = Tensor::from_vec(&[], vec![Bool(holds.into())])?;
            let mut inputs = vec![Tensor::from_vec(&[], vec![turn])?, condition];
            inputs.append(&mut self.states);
            let mut outputs = bodies.run(0, inputs)?;
            holds = is_true(&outputs.remove(0))?;
            self.take(outputs, bodies)?;
        }
        Ok(())
    }

    fn scan(&mut self, scanned: &[Tensor], along: &[Along], bodies: &mut dyn Bodies) -> Result<()> {
        let length = |(input, along): (&Tensor, &Along)| {
            Ok(input.shape()[checked_axis(along.axis, input.shape().len())?])
        };
        let lengths = scanned.iter().zip(along).map(length).collect::<Result<Vec<_>>>()?;
        let agree = lengths.iter().all(|&length| length == lengths[0]);
        ensure!(agree, InvalidArgument, "the scanned inputs have different lengths: {lengths:?}");
        for turn in 0..lengths[0] {
            let mut inputs = std::mem::take(&mut self.states);
            for (input, along) in scanned.iter().zip(along) {
                inputs.push(along.element(input, turn)?);
            }
            let outputs = bodies.run(0, inputs)?;
            self.take(outputs, bodies)?;
        }
        Ok(())
    }

    /// Takes a turn's states, and after them an element of each sequence.
    fn take(&mut self, mut outputs: Vec<Tensor>, bodies: &mut dyn Bodies) -> Result<()> {
        let new = outputs.split_off(outputs.len() - self.sequences.len());
        bodies.keep(&new)?;
        for (elements, element) in self.elements.iter_mut().zip(new) {
            elements.try_reserve(1).map_err(|_| error!(OutOfMemory, "cannot keep another turn"))?;
            elements.push(element);
        }
        self.states = outputs;
        Ok(())
    }

    fn finish(mut self, context: &Context) -> Result<Vec<Tensor>> {
        for (sequence, elements) in self.sequences.iter().zip(self.elements) {
            self.states.push(sequence.stack(context, &elements)?);
        }
        Ok(self.states)
    }
}

impl Along {
    /// A view of the element of a sequence that belongs to a turn.
    fn element(self, sequence: &Tensor, turn: usize) -> Result<Tensor> {
        let layout = sequence.layout();
        let axis = checked_axis(self.axis, layout.rank())?;
        let index = if self.is_reversed { layout.shape[axis] - 1 - turn } else { turn };
        let others = Vec::from_iter((0..layout.rank()).filter(|&other| other != axis));
        Ok(sequence.view(layout.select(&others), index as isize * layout.strides[axis]))
    }
}

impl Sequence {
    fn stack(&self, context: &Context, elements: &[Tensor]) -> Result<Tensor> {
        let Some(first) = elements.first().map(TensorType::of).or(self.declared.clone()) else {
            bail!(InvalidArgument, "it ran no turn, and its body declares no dtype for an output");
        };
        let mut shape = first.shape.clone();
        shape.insert(checked_axis(self.along.axis, shape.len() + 1)?, elements.len());
        let whole = Tensor::zeros(context, first.dtype, &shape)?;
        for (turn, element) in elements.iter().enumerate() {
            let found = TensorType::of(element);
            ensure!(found == first, InvalidArgument, "turn {turn} gives {found}; turn 0 {first}");
            let target = self.along.element(&whole, turn)?;
            let copy = StridedCopy::new(first.dtype, target.layout(), element.layout());
            // SAFETY: both have this dtype and shape, and the target is part of a new tensor.
            unsafe { copy.run_here(target.as_ptr(), element.as_ptr()) };
        }
        Ok(whole)
    }
}
