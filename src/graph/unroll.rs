//! Writes a recurrent program's loops out, so that everything after sees a plain one.
//!
//! A value is *repeated* if it comes from a `Pop` or a `Memorize`, other than through a `Stack`. An
//! operation that reads repeated values runs once for each turn that all of them have, and may read
//! other values as often as it likes. A program's output is its value's last turn.

use std::sync::Arc;

use super::program::{Content, Operation, Origin, Program, Recipe, ValueId};
use crate::error::{Result, bail, ensure, error};
use crate::memory::ensure_room_to_grow;
use crate::ops::{Element, Recurrence, Sequence, State};

/// The most runs that loops may add.
const MAX_RUNS: usize = 1 << 20;
/// About what a run takes while it is planned, and what each of its inputs and outputs adds.
const RUN_BYTES: usize = 1024;
const VALUE_BYTES: usize = 128;

/// Is shown each operation in order, before any that reads from it is made.
pub type Visit<'a> = &'a mut dyn FnMut(&mut Program, &mut Operation) -> Result<()>;

/// A `Pop` whose length `visit` leaves unknown is taken to have as many elements as are asked of it.
pub fn unroll(program: &mut Program, visit: Visit) -> Result<()> {
    let is_recurrent = program.is_recurrent();
    let mut operations = std::mem::take(&mut program.operations);
    if !is_recurrent {
        for operation in &mut operations {
            visit(program, operation).map_err(|error| operation.blame(error))?;
        }
        program.operations = operations;
        return Ok(());
    }
    let mut unroller = Unroller::new(program, &operations, visit);
    unroller.ensure_loops_end()?;
    let mut pending = Vec::from_iter(0..operations.len());
    while unroller.take_turn(&pending)? || unroller.close_stacks(&pending)? {
        pending.retain(|&index| unroller.runs[index] == 0 || unroller.repeats(&operations[index]));
    }
    unroller.finish()
}

struct Unroller<'a, 'b> {
    program: &'a mut Program,
    visit: Visit<'b>,
    operations: &'a [Operation],
    runs: Vec<usize>,
    is_repeated: Vec<bool>,
    /// What stands for each value in each turn so far.
    turns: Vec<Vec<ValueId>>,
    assumed_length: usize,
    /// What the runs so far take.
    bytes: usize,
}

impl<'a, 'b> Unroller<'a, 'b> {
    fn new(program: &'a mut Program, operations: &'a [Operation], visit: Visit<'b>) -> Self {
        let mut turns = Vec::from_iter((0..program.values.len()).map(|value| vec![value]));
        let (mut is_repeated, mut assumed_length) = (vec![false; turns.len()], 1);
        for operation in operations {
            let repeats = match operation.recurrence() {
                Some(Recurrence::Memorize { end_step }) => {
                    assumed_length = assumed_length.max(end_step.unwrap_or(0));
                    true
                }
                Some(other) => other == Recurrence::Pop,
                None => operation.inputs.iter().flatten().any(|&value| is_repeated[value]),
            };
            for &output in &operation.outputs {
                (is_repeated[output], turns[output]) = (repeats, Vec::new());
            }
        }
        let runs = vec![0; operations.len()];
        Self { program, visit, operations, runs, is_repeated, turns, assumed_length, bytes: 0 }
    }

    /// A `Memorize` with no end of its own must get its turns from something that has one.
    fn ensure_loops_end(&self) -> Result<()> {
        let is_endless = |operation: &Operation| {
            operation.recurrence() == Some(Recurrence::Memorize { end_step: None })
        };
        let has_end = |&index: &usize| {
            let operation = &self.operations[index];
            operation.recurrence().is_some() && self.repeats(operation) && !is_endless(operation)
        };
        // Turns pass only along repeated values, and into a `Memorize` only as its new state.
        let passes_turns = |operation: &Operation, place, value: ValueId| {
            self.is_repeated[value] && (place == 0 || operation.recurrence().is_none())
        };
        let ends = self.values_after(
            &Vec::from_iter((0..self.operations.len()).filter(has_end)),
            passes_turns,
        );
        let is_fed_for_ever = |operation: &&Operation| {
            operation.input(0).is_some_and(|state| !(ends[state] && self.is_repeated[state]))
        };
        match self.operations.iter().filter(is_fed_for_ever).find(|operation| is_endless(operation))
        {
            Some(endless) => Err(endless.blame(error!(
                InvalidArgument,
                "its loop has no end; give it a Pop or an end_step"
            ))),
            None => Ok(()),
        }
    }

    fn repeats(&self, operation: &Operation) -> bool {
        self.is_repeated[operation.outputs[0]]
    }

    fn in_turn(&self, value: ValueId, turn: usize) -> Option<ValueId> {
        self.turns[value].get(if self.is_repeated[value] { turn } else { 0 }).copied()
    }

    /// Runs each operation once if it can, and says whether any did.
    fn take_turn(&mut self, pending: &[usize]) -> Result<bool> {
        let before = self.program.operations.len();
        for &index in pending {
            let operation = &self.operations[index];
            let next = self.next_run(operation, self.runs[index]);
            if let Some(recipe) = next.map_err(|error| operation.blame(error))? {
                self.emit(index, recipe)?;
            }
        }
        Ok(self.program.operations.len() > before)
    }

    fn next_run(&self, operation: &Operation, run: usize) -> Result<Option<Recipe>> {
        let input = |index: usize, turn| self.in_turn(operation.input(index)?, turn);
        Ok(match operation.recurrence() {
            Some(Recurrence::Stack) => None,
            Some(Recurrence::Pop) => {
                let sequence = operation.input(0).expect("a Pop has an input");
                ensure!(
                    !self.is_repeated[sequence],
                    Unsupported,
                    "its input changes with each turn; Stack it first"
                );
                match input(0, 0) {
                    Some(sequence) if run < self.length_of(sequence)? => {
                        Some((Arc::new(Element(run)), vec![Some(sequence)]))
                    }
                    _ => None,
                }
            }
            Some(Recurrence::Memorize { end_step }) => {
                let state = if run == 0 { input(1, 0) } else { input(0, run - 1) };
                state
                    .filter(|_| end_step.is_none_or(|end| run <= end))
                    .map(|state| (Arc::new(State) as _, vec![Some(state)]))
            }
            None => {
                let inputs = operation.inputs.iter().map(|&input| match input {
                    Some(value) => self.in_turn(value, run).map(Some),
                    None => Some(None),
                });
                inputs.collect::<Option<_>>().map(|inputs| (operation.operator.clone(), inputs))
            }
        })
    }

    fn length_of(&self, sequence: ValueId) -> Result<usize> {
        if matches!(self.program.values[sequence].content, Content::Unknown) {
            return Ok(self.assumed_length);
        }
        match self.program.operand(sequence).shape() {
            &[length, ..] if length > 0 => Ok(length),
            shape => bail!(
                InvalidArgument,
                "the input has shape {shape:?}; expected a sequence of one element or more"
            ),
        }
    }

    fn emit(&mut self, index: usize, (operator, inputs): Recipe) -> Result<()> {
        let (original, run) = (&self.operations[index], self.runs[index]);
        if self.program.operations.len() >= self.operations.len() + MAX_RUNS {
            return Err(original
                .blame(error!(Unsupported, "its loop takes more than {MAX_RUNS} runs of nodes")));
        }
        let before = self.bytes;
        self.bytes += RUN_BYTES + VALUE_BYTES * (inputs.len() + original.outputs.len());
        ensure_room_to_grow(before, self.bytes, "loops")?;
        let origin = original.origin.map(|origin| Origin { run, ..origin });
        let mut operation = Operation { operator, inputs, origin, ..original.clone() };
        let is_last_state =
            original.recurrence() == Some(Recurrence::Memorize { end_step: Some(run) });
        for (place, output) in operation.outputs.iter_mut().enumerate() {
            let fresh = self.program.add_namesake(*output, Content::Unknown);
            // The second output is the feedback, which the last run does not give.
            if !(is_last_state && place == 1) {
                self.turns[*output].push(fresh);
            }
            *output = fresh;
        }
        (self.visit)(self.program, &mut operation).map_err(|error| original.blame(error))?;
        self.program.operations.push(operation);
        self.runs[index] += 1;
        Ok(())
    }

    /// Runs the `Stack`s whose inputs can get no further turns, and says whether there were any.
    fn close_stacks(&mut self, pending: &[usize]) -> Result<bool> {
        let is_stack =
            |&index: &usize| self.operations[index].recurrence() == Some(Recurrence::Stack);
        let open = Vec::from_iter(pending.iter().copied().filter(is_stack));
        let (waits, before) =
            (self.values_after(&open, |_, _, _| true), self.program.operations.len());
        for index in open {
            let input = self.operations[index].input(0).expect("a Stack has an input");
            if !waits[input] && !self.turns[input].is_empty() {
                let turns = self.turns[input].iter().copied().map(Some).collect();
                self.emit(index, (Arc::new(Sequence), turns))?;
            }
        }
        Ok(self.program.operations.len() > before)
    }

    /// Marks the values that depend on some operations, through the inputs that `follows` accepts.
    fn values_after(
        &self,
        sources: &[usize],
        follows: impl Fn(&Operation, usize, ValueId) -> bool,
    ) -> Vec<bool> {
        let (mut marked, mut readers) =
            (vec![false; self.turns.len()], vec![Vec::new(); self.turns.len()]);
        for (index, operation) in self.operations.iter().enumerate() {
            for (place, input) in operation.inputs.iter().enumerate() {
                if let Some(value) = input.filter(|&value| follows(operation, place, value)) {
                    readers[value].push(index);
                }
            }
        }
        let mut reached = sources.to_vec();
        while let Some(index) = reached.pop() {
            for &value in &self.operations[index].outputs {
                marked[value] = true;
                reached.append(&mut readers[value]);
            }
        }
        marked
    }

    fn finish(self) -> Result<()> {
        for (operation, &runs) in self.operations.iter().zip(&self.runs) {
            let fault = match operation.recurrence() {
                _ if runs == 0 => error!(InvalidArgument, "it waits for a Stack of its own loop"),
                Some(Recurrence::Memorize { end_step: Some(end) }) if runs <= end => {
                    error!(
                        InvalidArgument,
                        "end_step is {end}, but its state is updated only {} times",
                        runs - 1
                    )
                }
                _ => continue,
            };
            return Err(operation.blame(fault));
        }
        for output in &mut self.program.outputs {
            *output = *self.turns[*output].last().expect("every operation has run");
        }
        Ok(())
    }
}
