//! Merges cheap operations into the kernels beside them, which saves a trip through memory each.

use std::sync::Arc;

use super::matcher::{Matcher, rewrite};
use crate::context::Context;
use crate::error::Result;
use crate::gemm::Activation;
use crate::graph::{Operation, Program, ValueId};
use crate::ops::{Arithmetic, BatchNorm, Conv, JoinedNorm, MatMul, Pad, TrainingNorm};
use crate::sort;
use crate::tensor::DType;

/// Has a convolution add the zeros that a `Pad` before it did.
pub fn fuse_padding(_: &Context, program: &mut Program) -> Result<()> {
    rewrite(program, |matcher, operation| {
        let (conv, pad) =
            (operation.operator_as::<Conv>()?, matcher.sole_producer(operation.input(0)?)?);
        let zeros = pad.operator_as::<Pad>()?.zeros_added(&matcher.program.operands(pad))?;
        let mut fused =
            Operation { operator: Arc::new(conv.after_padding(&zeros)?), ..operation.clone() };
        fused.inputs[0] = pad.inputs[0];
        Some(fused)
    });
    Ok(())
}

/// Makes a row that is added to a matrix product its bias, which leaves room for another `Add`.
pub fn fuse_bias(_: &Context, program: &mut Program) -> Result<()> {
    rewrite(program, |matcher, operation| {
        let place_for = |producer: &Operation, addend| {
            let inputs = matcher.program.operands(producer);
            producer.operator_as::<MatMul>()?.bias_input(&inputs, matcher.shape(addend))
        };
        let Some(product) = operation.operator_as::<MatMul>() else {
            return Some(in_place_of(operation, with_addend(matcher, operation, place_for)?));
        };
        let mut moved = operation.clone();
        let addend = moved.inputs.get_mut(product.unscaled_addend()?)?.take()?;
        moved.set_input(place_for(operation, addend)?, Some(addend));
        Some(moved)
    });
    Ok(())
}

/// Saves the copy of parts that others read too. The rest are written in their places anyway.
pub fn fuse_concat_norm(_: &Context, program: &mut Program) -> Result<()> {
    rewrite(program, |matcher, operation| {
        let norm = operation.operator_as::<BatchNorm>().filter(|norm| norm.is_plain())?;
        let concat = matcher.sole_producer(operation.input(0)?)?;
        let parts = matcher.program.operands(concat);
        let fits = concat.operator.joins_along(&parts) == Some(1)
            && concat.inputs.iter().all(Option::is_some)
            && parts.present().all(JoinedNorm::takes)
            && concat.inputs.iter().flatten().any(|&part| matcher.uses(part) > 1);
        fits.then(|| Operation {
            op_type: format!("{}+{}", concat.op_type, operation.op_type).into(),
            operator: Arc::new(JoinedNorm(*norm)),
            inputs: [&concat.inputs[..1], &operation.inputs[1..], &concat.inputs[1..]].concat(),
            ..operation.clone()
        })
    });
    Ok(())
}

/// Has a kernel do the `Add` and then the activation that follow it.
pub fn fuse_epilogues(_: &Context, program: &mut Program) -> Result<()> {
    rewrite(program, |matcher, operation| {
        let fused = with_addend(matcher, operation, |producer, _| producer.operator.addend_input());
        Some(in_place_of(operation, fused.or_else(|| with_activation(matcher, operation))?))
    });
    Ok(())
}

/// The same for batch normalisation in training mode, whose gradient then covers all three.
pub fn fuse_training_norm(_: &Context, program: &mut Program) -> Result<()> {
    rewrite(program, |matcher, operation| {
        let fused = with_addend(matcher, operation, |producer, addend| {
            let place = producer.operator_as::<TrainingNorm>()?.open_addend();
            place.filter(|_| matcher.shape(addend) == matcher.shape(producer.outputs[0]))
        });
        Some(in_place_of(operation, fused.or_else(|| norm_with_clamp(matcher, operation))?))
    });
    Ok(())
}

pub fn in_place_of(follower: &Operation, mut fused: Operation) -> Operation {
    fused.op_type = format!("{}+{}", fused.op_type, follower.op_type).into();
    fused.outputs[0] = follower.outputs[0];
    fused
}

fn norm_with_clamp(matcher: &Matcher, follower: &Operation) -> Option<Operation> {
    let activation = follower.operator.as_activation(&matcher.program.operands(follower))?;
    let producer = open_producer(matcher, follower.input(0)?, follower)?;
    let norm = producer.operator_as::<TrainingNorm>()?.followed_by(activation)?;
    Some(Operation { operator: Arc::new(norm), ..producer.clone() })
}

/// The operation that makes `value`, if its result can still be changed into `follower`'s.
fn open_producer<'a>(
    matcher: &Matcher<'a>,
    value: ValueId,
    follower: &Operation,
) -> Option<&'a Operation> {
    let result = matcher.program.operand(value);
    let fits = result.dtype == DType::F32 && result.shape() == matcher.shape(follower.outputs[0]);
    matcher
        .sole_producer(value)
        .filter(|producer| fits && producer.activation == Activation::Identity)
}

/// `place_for` says which input of a producer would take an addend.
fn with_addend(
    matcher: &Matcher,
    add: &Operation,
    place_for: impl Fn(&Operation, ValueId) -> Option<usize>,
) -> Option<Operation> {
    add.operator_as::<Arithmetic>().filter(|&&arithmetic| arithmetic == Arithmetic::Add)?;
    // The later operand is tried first: its producer then stays next to its own input's.
    let mut operands = [add.input(0)?, add.input(1)?];
    sort::by_key(&mut operands, |&value| matcher.time_of(value));
    let [earlier, later] = operands;
    [(later, earlier), (earlier, later)].into_iter().find_map(|(result, addend)| {
        let producer = open_producer(matcher, result, add)?;
        let place = place_for(producer, addend).filter(|&place| producer.input(place).is_none())?;
        let mut fused = producer.clone();
        fused.set_input(place, Some(addend));
        Some(fused)
    })
}

fn with_activation(matcher: &Matcher, follower: &Operation) -> Option<Operation> {
    let activation = follower.operator.as_activation(&matcher.program.operands(follower))?;
    let producer = open_producer(matcher, follower.input(0)?, follower)?;
    producer.operator.takes_activation().then(|| Operation { activation, ..producer.clone() })
}
