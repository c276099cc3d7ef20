//! A prepared program as segments that run in turn, with what no plan can hold between them.

use std::collections::HashMap;
use std::sync::Arc;

use super::planner::{Planner, Planning};
use super::run::{Run, bytes_of};
use crate::error::Result;
use crate::graph::{self, Nested, Operation, Program, ValueId};
use crate::memory::Ration;
use crate::ops::{self, Bodies};
use crate::tensor::Tensor;

pub struct Network {
    program: Program,
    /// There is at least one, and the last has nothing unplanned.
    segments: Vec<Segment>,
}

struct Segment {
    planner: Planner,
    reads: Vec<ValueId>,
    writes: Vec<ValueId>,
    /// Each with the graphs that it holds.
    unplanned: Vec<(Operation, Vec<Network>)>,
    expired: Vec<ValueId>,
}

/// The values that pass between segments.
type Values = HashMap<ValueId, Tensor>;

impl Network {
    pub fn new(planning: &Arc<Planning>, program: Program) -> Self {
        let with_bodies = |operation: Operation| {
            let bodies = operation.operator_as::<Nested>().into_iter().flat_map(|n| &n.bodies);
            let bodies = bodies.map(|body| Self::new(planning, body.clone())).collect();
            (operation, bodies)
        };
        let segments = graph::cut(&program).into_iter().map(|segment| Segment {
            planner: Planner::new(planning, segment.program, segment.is_deciding),
            reads: segment.reads,
            writes: segment.writes,
            unplanned: segment.unplanned.into_iter().map(with_bodies).collect(),
            expired: segment.expired,
        });
        Self { segments: segments.collect(), program }
    }

    pub fn weight_bytes(&self) -> usize {
        self.program.weight_bytes()
    }

    pub fn is_one_segment(&self) -> bool {
        self.segments.len() == 1
    }

    /// Whether its inputs' shapes alone decide all others.
    pub fn has_static_shapes(&self) -> bool {
        self.is_one_segment() && !self.first().is_deciding.contains(&true)
    }

    /// The planner whose inputs are the network's.
    pub fn first(&self) -> &Planner {
        &self.segments[0].planner
    }

    /// The planner whose outputs are the network's.
    pub fn last(&self) -> &Planner {
        &self.segments[self.segments.len() - 1].planner
    }

    /// All of them, with those of the graphs within.
    pub fn planners(&self) -> Vec<&Planner> {
        let unplanned = self.segments.iter().flat_map(|segment| &segment.unplanned);
        let within = unplanned.flat_map(|(_, bodies)| bodies).flat_map(Self::planners);
        self.segments.iter().map(|segment| &segment.planner).chain(within).collect()
    }

    /// Runs all but the last segment on contiguous inputs, and gives that segment's.
    pub fn lead_up(&self, run: &mut Run, inputs: Vec<Tensor>) -> Result<Vec<Tensor>> {
        let (last, leading) = self.segments.split_last().expect("there is at least one");
        let mut values = Values::from_iter(self.program.inputs.iter().copied().zip(inputs));
        let held_outside = run.held_bytes;
        for segment in leading {
            let outputs = run.plan_and_run(&segment.planner, &segment.inputs(&values))?;
            values.extend(segment.writes.iter().copied().zip(outputs));
            for (operation, bodies) in &segment.unplanned {
                run.hold(held_outside + self.made_bytes(&values))?;
                let outputs = self.run_unplanned(run, (operation, bodies), &values);
                let outputs = outputs.map_err(|error| operation.blame(error))?;
                for (&value, output) in operation.outputs.iter().zip(outputs) {
                    values.insert(value, output.to_contiguous(run.context)?);
                }
            }
            segment.expired.iter().for_each(|value| drop(values.remove(value)));
            run.hold(held_outside + self.made_bytes(&values))?;
        }
        Ok(last.inputs(&values))
    }

    fn made_bytes(&self, values: &Values) -> usize {
        let made = values.iter().filter(|(value, _)| !self.program.inputs.contains(value));
        bytes_of(made.map(|(_, tensor)| tensor))
    }

    fn run_unplanned(
        &self,
        run: &mut Run,
        (operation, bodies): (&Operation, &[Self]),
        values: &Values,
    ) -> Result<Vec<Tensor>> {
        // What a body only captures may stay on a GPU.
        let captured = operation.operator_as::<Nested>().map_or(0, |nested| nested.captured);
        let mut inputs = Vec::new();
        for (index, input) in operation.inputs.iter().enumerate() {
            let tensor = |value: ValueId| match self.program.constant(value) {
                Some(constant) => Ok(constant.clone()),
                None if index + captured >= operation.inputs.len() => Ok(values[&value].clone()),
                None => run.on_host(&self.program.values[value].name, &values[&value]),
            };
            inputs.push(input.map(tensor).transpose()?);
        }
        let context = run.context;
        let Some(nested) = operation.operator_as::<Nested>() else {
            let ration = Ration { limit_bytes: run.limit_bytes, held_bytes: run.held_bytes };
            let evaluate = || ops::evaluate(context, &*operation.operator, inputs);
            return run.time(operation, || ration.apply(evaluate));
        };
        let captured = inputs.split_off(inputs.len() - nested.captured);
        let captured = captured.into_iter().flatten().collect();
        let names = nested.control.body_names();
        nested.control.run(context, &inputs, &mut Within { run, bodies, names, captured })
    }
}

impl Segment {
    fn inputs(&self, values: &Values) -> Vec<Tensor> {
        self.reads.iter().map(|value| values[value].clone()).collect()
    }
}

/// The graphs of a node that is running.
struct Within<'a, 'b> {
    run: &'a mut Run<'b>,
    bodies: &'a [Network],
    names: &'static [&'static str],
    captured: Vec<Tensor>,
}

impl Bodies for Within<'_, '_> {
    fn run(&mut self, body: usize, inputs: Vec<Tensor>) -> Result<Vec<Tensor>> {
        let (run, network) = (&mut *self.run, &self.bodies[body]);
        let held_outside = run.held_bytes;
        // The states of a loop are no value of the graph around it, so nothing else counts them.
        run.hold(held_outside + bytes_of(&inputs))?;
        let inputs = inputs.iter().chain(&self.captured);
        let inputs = inputs.map(|input| input.compacted(run.home)).collect::<Result<_>>()?;
        let outputs = (network.lead_up(run, inputs))
            .and_then(|inputs| run.plan_and_run(network.last(), &inputs));
        run.held_bytes = held_outside;
        let mut outputs = outputs.map_err(|error| error.about(self.names[body]))?;
        outputs.iter_mut().try_for_each(|output| run.move_to_host(self.names[body], output))?;
        Ok(outputs)
    }

    fn keep(&mut self, tensors: &[Tensor]) -> Result<()> {
        // Each is there twice when the sequence is put together, and has a handle until then.
        let bytes = 2 * bytes_of(tensors) + size_of_val(tensors);
        self.run.hold(self.run.held_bytes + bytes)
    }
}
