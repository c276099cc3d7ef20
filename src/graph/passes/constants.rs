//! Computes ahead of time what does not depend on the inputs.

use crate::context::Context;
use crate::error::Result;
use crate::graph::program::Content;
use crate::graph::{Operation, Program};
use crate::ops;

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

pub fn fold(context: &Context, program: &mut Program) -> Result<()> {
    let mut use_counts = program.use_counts();
    for operation in std::mem::take(&mut program.operations) {
        if fold_one(context, program, &operation).map_err(|error| operation.blame(error))? {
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
