//! Finds patterns by looking back from an operation at those that feed it.

use crate::graph::{Operation, Program, ValueId};
use crate::ops::{Arithmetic, Custom};
use crate::tensor::{DType, Tensor};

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
        (!is_excluded(self.program, producer)).then_some(())?;
        let is_unread = |&other: &ValueId| self.first_reads[other] > self.position;
        (producer.outputs[0] == value && producer.outputs[1..].iter().all(is_unread))
            .then_some(producer)
    }

    /// The operation whose first output is `value`, whatever else reads that.
    pub fn producer(&self, value: ValueId) -> Option<&'a Operation> {
        let producer = &self.program.operations[self.producers[value]?];
        (producer.outputs[0] == value).then_some(producer)
    }

    pub fn uses(&self, value: ValueId) -> usize {
        self.use_counts[value]
    }

    /// A constant of one `f32` that adds no axis to a vector. This needs no shapes.
    pub fn number(&self, value: ValueId) -> Option<f32> {
        Some(self.single(value)?.to_vec().ok()?[0])
    }

    fn single(&self, value: ValueId) -> Option<&'a Tensor> {
        self.program.constant(value).filter(|tensor| matches!(tensor.shape(), [] | [1]))
    }

    /// The `x` and the [`Self::number`] that give a value that nothing else reads. The number is
    /// second, unless their order does not matter.
    pub fn with_number(&self, value: ValueId, arithmetic: Arithmetic) -> Option<(ValueId, f32)> {
        let [a, b] = operands_of(self.sole_producer(value)?, arithmetic)?;
        let commutes = matches!(arithmetic, Arithmetic::Add | Arithmetic::Mul);
        let turned = || Some((b, self.number(a).filter(|_| commutes)?));
        self.number(b).map(|number| (a, number)).or_else(turned)
    }

    /// The base and the constant exponent of a `Pow`.
    pub fn power(&self, operation: &Operation) -> Option<(ValueId, f32)> {
        let exponent = operation.input(1).filter(|_| is_node(operation, "Pow"))?;
        let exponent = match self.single(exponent)? {
            whole if whole.dtype() == DType::I64 => whole.to_vec::<i64>().ok()?[0] as f32,
            _ => self.number(exponent)?,
        };
        Some((operation.input(0)?, exponent))
    }

    /// Whether an operation's result has the shape of this input.
    pub fn keeps_shape(&self, operation: &Operation, input: ValueId) -> bool {
        self.shape(input) == self.shape(operation.outputs[0])
    }

    /// When a value is made, for comparing with another.
    pub fn time_of(&self, value: ValueId) -> Option<usize> {
        self.producers[value]
    }

    pub fn shape(&self, value: ValueId) -> &'a [usize] {
        self.program.operand(value).shape()
    }
}

/// Whether an operation is one of ONNX's of this type. A host may give its own any label.
pub fn is_node(operation: &Operation, op_type: &str) -> bool {
    &*operation.op_type == op_type && operation.operator_as::<Custom>().is_none()
}

/// A node that must stay off the GPU is fused with no other.
fn is_excluded(program: &Program, operation: &Operation) -> bool {
    program.tuning.excludes(&operation.name, &operation.op_type)
}

pub fn operands_of(operation: &Operation, arithmetic: Arithmetic) -> Option<[ValueId; 2]> {
    operation.operator_as::<Arithmetic>().filter(|&&found| found == arithmetic)?;
    Some([operation.input(0)?, operation.input(1)?])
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
        if is_excluded(program, &program.operations[index]) {
            continue;
        }
        let matcher =
            Matcher { program, producers, use_counts, first_reads: &first_reads, position: index };
        if let Some(replacement) = rule(&matcher, &program.operations[index]) {
            program.operations[index] = replacement;
        }
    }
}
