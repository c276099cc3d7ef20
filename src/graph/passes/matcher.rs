//! Finds patterns by looking back from an operation at those that feed it.

use crate::graph::{Operation, Program, ValueId};

pub struct Matcher<'a> {
    pub program: &'a Program,
    producers: &'a [Option<usize>],
    use_counts: &'a [usize],
    /// For each value, the position of its first reader.
    first_reads: &'a [usize],
    /// The position of the operation that is being looked back from.
    position: usize,
}

impl<'a> Matcher<'a> {
    /// The operation whose first output is `value`, if it can be moved here: nothing else reads
    /// that value, and nothing so far its other outputs.
    pub fn sole_producer(&self, value: ValueId) -> Option<&'a Operation> {
        let index = self.producers[value].filter(|_| self.use_counts[value] == 1)?;
        let producer = &self.program.operations[index];
        let is_unread = |&other: &ValueId| self.first_reads[other] > self.position;
        (producer.outputs[0] == value && producer.outputs[1..].iter().all(is_unread))
            .then_some(producer)
    }

    /// When a value is made, for comparing with another.
    pub fn time_of(&self, value: ValueId) -> Option<usize> {
        self.producers[value]
    }

    pub fn shape(&self, value: ValueId) -> &'a [usize] {
        self.program.operand(value).shape()
    }
}

/// Offers each operation to `rule` in order, and puts what it gives in that one's place. The
/// operations that a replacement has absorbed are left for pruning.
pub fn rewrite(program: &mut Program, rule: impl Fn(&Matcher, &Operation) -> Option<Operation>) {
    let (producers, use_counts) = (&program.producers(), &program.use_counts());
    let mut first_reads = vec![usize::MAX; program.values.len()];
    for (index, operation) in program.operations.iter().enumerate().rev() {
        operation.inputs.iter().flatten().for_each(|&value| first_reads[value] = index);
    }
    for index in 0..program.operations.len() {
        let matcher =
            Matcher { program, producers, use_counts, first_reads: &first_reads, position: index };
        if let Some(replacement) = rule(&matcher, &program.operations[index]) {
            program.operations[index] = replacement;
        }
    }
}
