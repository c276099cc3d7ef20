//! Cuts a program wherever a shape depends on values that only running it can give.
//!
//! Each segment can be planned once those before it have run. Most programs are one segment.

use std::collections::HashMap;

use indexmap::IndexSet;

use super::{Nested, Operation, Program, ValueId};

#[derive(Debug)]
pub struct Segment {
    /// It numbers its values in its own way.
    pub program: Program,
    /// For each of its inputs, whether a plan depends on its values.
    pub is_deciding: Vec<bool>,
    /// Its inputs and outputs, as values of the whole program. The first segment reads that
    /// program's inputs, and the last writes its outputs.
    pub reads: Vec<ValueId>,
    pub writes: Vec<ValueId>,
    /// The operations that no plan can hold. They run after this segment's plan.
    pub unplanned: Vec<Operation>,
    /// The values that nothing needs after that.
    pub expired: Vec<ValueId>,
}

/// What holds of a value.
#[derive(Clone, Copy, Default)]
struct Facts {
    /// The first segment that can read it.
    segment: usize,
    /// The operation of that segment which computes it, unless it is there from the start.
    producer: Option<usize>,
    /// Whether it follows from constants and shapes.
    is_known_when_planned: bool,
    /// The last segment that reads it, and whether anything does so outside the plan that makes it.
    last_reader: usize,
    escapes: bool,
}

pub fn cut(program: &Program) -> Vec<Segment> {
    let mut cutter = Cutter::new(program);
    (0..program.operations.len()).for_each(|index| cutter.place(index));
    let last = cutter.members.len() - 1;
    program.outputs.iter().for_each(|&value| cutter.note_read(value, last, false));
    (0..=last).map(|index| cutter.segment(index)).collect()
}

fn is_unplanned(operation: &Operation) -> bool {
    operation.operator.as_eager().is_some() || operation.operator_as::<Nested>().is_some()
}

fn deciding_inputs(operation: &Operation) -> impl Iterator<Item = ValueId> {
    operation.operator.deciding_inputs().iter().filter_map(|&index| operation.input(index))
}

struct Cutter<'a> {
    program: &'a Program,
    facts: Vec<Facts>,
    /// The positions of each segment's operations.
    members: Vec<Vec<usize>>,
    /// A loop of `Pop` and `Memorize` is written out within one plan, so it cannot be cut.
    is_whole: bool,
}

impl<'a> Cutter<'a> {
    fn new(program: &'a Program) -> Self {
        let facts = (0..program.values.len()).map(|value| Facts {
            is_known_when_planned: program.constant(value).is_some(),
            ..Facts::default()
        });
        let (facts, is_whole) = (facts.collect(), program.is_recurrent());
        Self { program, facts, members: vec![Vec::new()], is_whole }
    }

    /// Puts an operation into the earliest segment that it can be in.
    fn place(&mut self, index: usize) {
        let operation = &self.program.operations[index];
        let inputs = || operation.inputs.iter().flatten().map(|&value| self.facts[value]);
        let decided_in = deciding_inputs(operation).map(|value| {
            let Facts { segment, producer, is_known_when_planned, .. } = self.facts[value];
            segment + usize::from(producer.is_some() && !is_known_when_planned)
        });
        let earliest = inputs().map(|input| input.segment).chain(decided_in).max();
        let segment = earliest.filter(|_| !self.is_whole).unwrap_or(0);
        let is_unplanned = self.is_unplanned(operation);
        let operator = &operation.operator;
        let folds = operator.can_fold() && inputs().all(|input| input.is_known_when_planned);
        let made = Facts {
            segment: segment + usize::from(is_unplanned),
            producer: (!is_unplanned).then_some(index),
            is_known_when_planned: !is_unplanned && (folds || operator.is_known_when_planned()),
            last_reader: segment,
            escapes: false,
        };
        operation.outputs.iter().for_each(|&value| self.facts[value] = made);
        for &value in operation.inputs.iter().flatten() {
            self.note_read(value, segment, is_unplanned);
        }
        self.members.resize(self.members.len().max(made.segment + 1), Vec::new());
        self.members[segment].push(index);
    }

    fn is_unplanned(&self, operation: &Operation) -> bool {
        !self.is_whole && is_unplanned(operation)
    }

    fn note_read(&mut self, value: ValueId, segment: usize, is_unplanned: bool) {
        let facts = &mut self.facts[value];
        facts.last_reader = facts.last_reader.max(segment);
        facts.escapes |= is_unplanned || segment > facts.segment;
    }

    fn is_made_in(&self, value: ValueId, segment: usize) -> bool {
        self.facts[value].segment == segment && self.facts[value].producer.is_some()
    }

    fn segment(&self, index: usize) -> Segment {
        let members = self.members[index].iter().map(|&member| &self.program.operations[member]);
        let (unplanned, planned): (Vec<_>, Vec<_>) = members.partition(|m| self.is_unplanned(m));
        let writes = if index + 1 == self.members.len() {
            self.program.outputs.clone()
        } else {
            let made = planned.iter().flat_map(|operation| &operation.outputs).copied();
            made.filter(|&value| self.facts[value].escapes).collect()
        };
        let used = planned.iter().flat_map(|operation| operation.inputs.iter().flatten());
        let mut reads = IndexSet::<_>::from_iter(self.program.inputs.iter().filter(|_| index == 0));
        reads.extend(used.chain(&writes).filter(|&&value| {
            !self.is_made_in(value, index) && self.program.constant(value).is_none()
        }));
        let reads = Vec::from_iter(reads.into_iter().copied());
        let touched = unplanned
            .iter()
            .flat_map(|operation| operation.inputs.iter().flatten().chain(&operation.outputs));
        let expired = touched.chain(&reads).filter(|&&v| self.facts[v].last_reader == index);
        let deciding = self.deciding_values(index, &planned);
        Segment {
            program: extract(self.program, &planned, [&reads, &writes]),
            is_deciding: reads.iter().map(|value| deciding.contains(value)).collect(),
            expired: expired.copied().collect(),
            unplanned: unplanned.into_iter().cloned().collect(),
            reads,
            writes,
        }
    }

    /// The values that must be known to plan a segment.
    fn deciding_values(&self, segment: usize, planned: &[&Operation]) -> IndexSet<ValueId> {
        let direct = planned.iter().flat_map(|operation| deciding_inputs(operation));
        let mut deciding = IndexSet::from_iter(direct.filter(|_| !self.is_whole));
        let mut next = 0;
        while let Some(&value) = deciding.get_index(next) {
            let producer = self.facts[value].producer.filter(|_| self.is_made_in(value, segment));
            if let Some(producer) = producer.map(|index| &self.program.operations[index])
                && !producer.operator.is_known_when_planned()
            {
                deciding.extend(producer.inputs.iter().flatten());
            }
            next += 1;
        }
        deciding
    }
}

/// A program of some operations, with only the values that they use.
fn extract(whole: &Program, operations: &[&Operation], ends: [&[ValueId]; 2]) -> Program {
    let (mut part, mut numbers) = (whole.without_contents(), HashMap::new());
    let mut number = |value: ValueId| {
        *numbers.entry(value).or_insert_with(|| {
            part.values.push(whole.values[value].clone());
            part.values.len() - 1
        })
    };
    [part.inputs, part.outputs] = ends.map(|end| end.iter().map(|&value| number(value)).collect());
    for &operation in operations {
        let inputs = operation.inputs.iter().map(|input| input.map(&mut number)).collect();
        let outputs = operation.outputs.iter().map(|&value| number(value)).collect();
        part.operations.push(Operation { inputs, outputs, ..operation.clone() });
    }
    part
}
