//! Computes ahead of time what does not depend on the inputs.

use super::matcher::is_node;
use crate::context::Context;
use crate::error::Result;
use crate::graph::{Content, Operation, Program, ValueId};
use crate::ops::{self, Arithmetic};
use crate::tensor::Tensor;

/// Has each reader of an `Identity` read its input, so that it stands in the way of no fusion.
pub fn remove_identities(_: &Context, program: &mut Program) -> Result<()> {
    bypass(program, |_, operation| operation.input(0).filter(|_| is_node(operation, "Identity")));
    Ok(())
}

/// The same for operations that turn out to change nothing, once dtypes and shapes are known.
pub fn remove_no_ops(_: &Context, program: &mut Program) -> Result<()> {
    bypass(program, |program, operation| {
        let is = |index, number| {
            operation.input(index).is_some_and(|it| program.operand(it).float() == Some(number))
        };
        let kept = match operation.operator_as::<Arithmetic>() {
            Some(Arithmetic::Add | Arithmetic::Sub) if is(1, 0.0) => 0,
            Some(Arithmetic::Mul | Arithmetic::Div) if is(1, 1.0) => 0,
            Some(Arithmetic::Add) if is(0, 0.0) => 1,
            Some(Arithmetic::Mul) if is(0, 1.0) => 1,
            _ if ["Cast", "CastLike", "Expand", "Reshape"]
                .iter()
                .any(|it| is_node(operation, it)) =>
            {
                0
            }
            _ => return None,
        };
        let [input, output] =
            [operation.input(kept)?, operation.outputs[0]].map(|it| program.operand(it));
        operation
            .input(kept)
            .filter(|_| (input.dtype, input.shape()) == (output.dtype, output.shape()))
    });
    Ok(())
}

/// Where `same_as` gives a value that equals an operation's output, has its readers read that.
fn bypass(program: &mut Program, same_as: fn(&Program, &Operation) -> Option<ValueId>) {
    let mut source = Vec::from_iter(0..program.values.len());
    for index in 0..program.operations.len() {
        let inputs = program.operations[index].inputs.iter_mut().flatten();
        inputs.for_each(|value| *value = source[*value]);
        let operation = &program.operations[index];
        if let Some(input) = same_as(program, operation) {
            source[operation.outputs[0]] = input;
        }
    }
    program.outputs.iter_mut().for_each(|value| *value = source[*value]);
}

/// Folds what the later steps must see even if nothing else is folded: `Constant` nodes, whose
/// memory is the graph's, and switches such as a `Dropout`'s mode.
pub fn fold_settings(context: &Context, program: &mut Program) -> Result<()> {
    fold_from(context, program, |input| input.element_count() == 1)
}

pub fn fold(context: &Context, program: &mut Program) -> Result<()> {
    fold_from(context, program, |_| true)
}

/// Folds the operations whose inputs are all constants of some kind.
fn fold_from(
    context: &Context,
    program: &mut Program,
    is_of_kind: fn(&Tensor) -> bool,
) -> Result<()> {
    let mut use_counts = program.use_counts();
    for operation in std::mem::take(&mut program.operations) {
        let mut inputs = operation.inputs.iter().flatten();
        if inputs.all(|&value| program.constant(value).is_some_and(is_of_kind))
            && fold_one(context, program, &operation).map_err(|error| operation.blame(error))?
        {
            operation
                .inputs
                .iter()
                .flatten()
                .for_each(|&value| program.release(value, &mut use_counts));
        } else {
            program.operations.push(operation);
        }
    }
    Ok(())
}

/// If all of an operation's inputs are constants, makes its outputs constants too, and says so.
pub fn fold_one(context: &Context, program: &mut Program, operation: &Operation) -> Result<bool> {
    let varies = operation.inputs.iter().flatten().any(|&value| program.constant(value).is_none());
    if varies || !operation.operator.can_fold() {
        return Ok(false);
    }
    let inputs = operation.inputs.iter().map(|&input| program.constant(input?).cloned()).collect();
    for (&value, tensor) in
        operation.outputs.iter().zip(ops::evaluate(context, &*operation.operator, inputs)?)
    {
        program.values[value].content = Content::Constant(tensor);
    }
    Ok(true)
}
