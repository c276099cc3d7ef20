//! Computes ahead of time what does not depend on the inputs.

use crate::context::Context;
use crate::error::Result;
use crate::graph::program::Content;
use crate::graph::{Operation, Program};
use crate::ops;
use crate::tensor::Tensor;

/// Has each reader of an `Identity` read its input, so that it stands in the way of no fusion.
pub fn remove_identities(_: &Context, program: &mut Program) -> Result<()> {
    let mut source = Vec::from_iter(0..program.values.len());
    for operation in &mut program.operations {
        operation.inputs.iter_mut().flatten().for_each(|value| *value = source[*value]);
        // A host may give its own operator any label.
        if let ("Identity", Some(input)) = (&*operation.op_type, operation.input(0))
            && operation.operator_as::<ops::Custom>().is_none()
        {
            source[operation.outputs[0]] = input;
        }
    }
    program.outputs.iter_mut().for_each(|value| *value = source[*value]);
    Ok(())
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
