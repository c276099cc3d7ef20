//! Finds attention: a matrix product, any scaling and masks, a softmax, and a second product.

use std::sync::Arc;

use super::matcher::{Matcher, is_node, operands_of, rewrite};
use crate::context::Context;
use crate::error::Result;
use crate::graph::{Operation, Program, ValueId};
use crate::ops::attention::{Effect, FusedAttention, Masking};
use crate::ops::normalize::{Function, Normalize};
use crate::ops::{Arithmetic, MatMul};
use crate::tensor::DType;

/// More masks than any network has. It bounds the search, which tries both sides of each `Add`.
const MOST_MASKS: usize = 4;

pub fn fuse(_: &Context, program: &mut Program) -> Result<()> {
    rewrite(program, |matcher, operation| {
        let [weights, values] = plain_product(matcher, operation)?;
        let output_shape = matcher.shape(operation.outputs[0]);
        // If the values' stack were the larger, each softmax would be computed several times.
        let stack = |shape: &[usize]| shape[..shape.len() - 2].iter().product::<usize>();
        (stack(matcher.shape(weights)) == stack(output_shape)).then_some(())?;
        let (softmax, replaces_nan) = softmax_behind(matcher, before_regrouping(matcher, weights))?;
        let found = scores(matcher, softmax.input(0)?, MOST_MASKS)?;
        let (masks, mask_inputs): (_, Vec<_>) = found.masks.into_iter().unzip();
        let operator = FusedAttention {
            scale: found.scale,
            scores_shape: found.shape.to_vec(),
            output_shape: output_shape.to_vec(),
            masks,
            replaces_nan,
        };
        let inputs = found.operands.into_iter().chain([values]).chain(mask_inputs);
        Some(Operation {
            op_type: "Attention".into(),
            operator: Arc::new(operator),
            inputs: inputs.map(Some).collect(),
            ..operation.clone()
        })
    });
    Ok(())
}

/// Scores that are `scale * queries * keys`, with some masks then applied in order.
struct Scores<'a> {
    operands: [ValueId; 2],
    shape: &'a [usize],
    scale: f32,
    masks: Vec<(Masking, ValueId)>,
}

/// The operands of a product of two stacks of `f32` matrices, which does nothing more.
fn plain_product(matcher: &Matcher, operation: &Operation) -> Option<[ValueId; 2]> {
    operation.operator_as::<MatMul>().filter(|product| product.is_plain())?;
    let operands = [operation.input(0)?, operation.input(1)?];
    let is_stack = |value| {
        let operand = matcher.program.operand(value);
        operand.rank() >= 2 && operand.dtype == DType::F32
    };
    operands.into_iter().all(is_stack).then_some(operands)
}

/// Goes back through reshapes that change only how the matrices are stacked.
fn before_regrouping(matcher: &Matcher, mut value: ValueId) -> ValueId {
    let matrix = |value| matcher.shape(value).last_chunk::<2>();
    while let Some(reshape) = matcher.sole_producer(value).filter(|it| is_node(it, "Reshape"))
        && let Some(input) = reshape.input(0).filter(|&input| matrix(input) == matrix(value))
    {
        value = input;
    }
    value
}

/// The softmax over the last axis that gives a value, and whether its NaNs are replaced with zeros
/// on the way.
fn softmax_behind<'a>(matcher: &Matcher<'a>, value: ValueId) -> Option<(&'a Operation, bool)> {
    let mut operation = matcher.sole_producer(value)?;
    let replaces_nan = is_node(operation, "Where");
    if replaces_nan {
        let (test, probabilities) =
            (matcher.sole_producer(operation.input(0)?)?, operation.input(2)?);
        let is_guard = is_node(test, "IsNaN")
            && test.input(0) == Some(probabilities)
            && matcher.number(operation.input(1)?) == Some(0.0)
            && matcher.uses(probabilities) == 2;
        operation = matcher.producer(probabilities).filter(|_| is_guard)?;
    }
    let softmax =
        operation.operator_as::<Normalize>().filter(|it| it.function == Function::Softmax)?;
    let inputs = matcher.program.operands(operation);
    (softmax.axes(&inputs).ok()? == [inputs[0].rank() - 1]).then_some((operation, replaces_nan))
}

fn scores<'a>(matcher: &Matcher<'a>, value: ValueId, masks_left: usize) -> Option<Scores<'a>> {
    let value = before_regrouping(matcher, value);
    let (product, scale) = unscaled(matcher, value);
    if let Some(operands) = plain_product(matcher, matcher.sole_producer(product)?) {
        let [(queries, first), (keys, second)] = operands.map(|operand| unscaled(matcher, operand));
        let (shape, scale) = (matcher.shape(product), scale * first * second);
        let found = Scores { operands: [queries, keys], shape, scale, masks: Vec::new() };
        return scale.is_normal().then_some(found);
    }
    let (operation, masks_left) = (matcher.sole_producer(value)?, masks_left.checked_sub(1)?);
    maskings(matcher, operation)?.into_iter().flatten().find_map(|(earlier, mask, effect)| {
        matcher.keeps_shape(operation, earlier).then_some(())?;
        let mut found = scores(matcher, earlier, masks_left)?;
        found.masks.push((Masking { effect, shape: matcher.shape(value).to_vec() }, mask));
        Some(found)
    })
}

/// The ways to read an operation as a masking: its scores, its mask, and what that does.
fn maskings(
    matcher: &Matcher,
    operation: &Operation,
) -> Option<[Option<(ValueId, ValueId, Effect)>; 2]> {
    if let Some([a, b]) = operands_of(operation, Arithmetic::Add) {
        return Some([Some((a, b, Effect::Add)), Some((b, a, Effect::Add))]);
    }
    let mask = operation.input(0).filter(|_| is_node(operation, "Where"))?;
    let (if_true, if_false) = (operation.input(1)?, operation.input(2)?);
    Some([(if_false, true, if_true), (if_true, false, if_false)].map(|(scores, when, fill)| {
        Some((scores, mask, Effect::Replace { when, fill: matcher.program.operand(fill).float()? }))
    }))
}

/// Goes back through products and quotients with single numbers, and gives what they come to.
fn unscaled(matcher: &Matcher, mut value: ValueId) -> (ValueId, f32) {
    let mut scale = 1.0;
    loop {
        let quotient = || matcher.with_number(value, Arithmetic::Div).map(|(x, by)| (x, 1.0 / by));
        match matcher.with_number(value, Arithmetic::Mul).or_else(quotient) {
            Some((x, factor)) => (value, scale) = (x, scale * factor),
            None => return (value, scale),
        }
    }
}
