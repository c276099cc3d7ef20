//! What is known of `f32` values before any shape is: the rank that a convolution's weights imply.

use crate::gemm::Activation;
use crate::graph::{Content, Operation, Program, ValueId};
use crate::ops::{Arithmetic, BatchNorm, Conv, ConvTranspose, Inputs, Operand};
use crate::tensor::{DType, Layout};

/// For each value, its rank, if it is certain to be computed in `f32`.
pub fn float_ranks(program: &Program) -> Vec<Option<usize>> {
    let own = |value: ValueId| match program.values[value].content {
        Content::Unknown => None,
        _ => Some(program.operand(value)).filter(|x| x.dtype == DType::F32).map(|x| x.rank()),
    };
    let mut ranks = Vec::from_iter((0..program.values.len()).map(own));
    for operation in &program.operations {
        let output = operation.outputs[0];
        if matches!(program.values[output].content, Content::Unknown) {
            ranks[output] = implied(program, operation, |index| ranks[operation.input(index)?]);
        }
    }
    ranks
}

fn implied(
    program: &Program,
    operation: &Operation,
    rank_of: impl Fn(usize) -> Option<usize>,
) -> Option<usize> {
    if is_convolution(operation) {
        return rank_of(1);
    }
    let first = rank_of(0)?;
    if operation.operator_as::<Arithmetic>().is_some() {
        return (0..operation.inputs.len()).try_fold(first, |most, i| Some(most.max(rank_of(i)?)));
    }
    let is_norm = operation.operator_as::<BatchNorm>().is_some();
    (is_norm || as_activation(program, operation).is_some()).then_some(first)
}

pub fn is_convolution(operation: &Operation) -> bool {
    operation.operator_as::<Conv>().is_some() || operation.operator_as::<ConvTranspose>().is_some()
}

/// The activation that an operation is, provided that any inputs of unknown type are `f32`.
pub fn as_activation(program: &Program, operation: &Operation) -> Option<Activation> {
    let layout = &Layout::row_major(&[]);
    let operand = |value: ValueId| match program.values[value].content {
        Content::Unknown => Operand { dtype: DType::F32, layout, constant: None },
        _ => program.operand(value),
    };
    let inputs = operation.inputs.iter().map(|input| input.map(operand));
    operation.operator.as_activation(&Inputs(inputs.collect()))
}
