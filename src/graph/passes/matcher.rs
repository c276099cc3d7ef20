//! Finds patterns by looking back from an operation at those that feed it.

use crate::graph::{Operation, Program, ValueId};

/// For each value, the position of the operation that makes it.
pub fn producers(program: &Program) -> Vec<Option<usize>> {
    let mut producers = vec![None; program.values.len()];
    for (index, operation) in program.operations.iter().enumerate() {
        operation.outputs.iter().for_each(|&value| producers[value] = Some(index));
    }
    producers
}

pub struct Matcher<'a> {
    pub program: &'a Program,
    producers: &'a [Option<usize>],
    use_counts: &'a [usize],
}

impl<'a> Matcher<'a> {
    /// The operation that makes a value, if nothing else reads that value.
    pub fn sole_producer(&self, value: ValueId) -> Option<&'a Operation> {
        let index = self.producers[value].filter(|_| self.use_counts[value] == 1)?;
        Some(&self.program.operations[index])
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
    let (producers, use_counts) = (&producers(program), &program.use_counts());
    for index in 0..program.operations.len() {
        let matcher = Matcher { program, producers, use_counts };
        if let Some(replacement) = rule(&matcher, &program.operations[index]) {
            program.operations[index] = replacement;
        }
    }
}
