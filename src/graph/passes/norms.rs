//! Finds the layer and RMS normalisations that exporters spell out in several nodes.

use std::sync::Arc;

use super::fusion::in_place_of;
use super::matcher::{Matcher, operands_of, rewrite};
use crate::context::Context;
use crate::error::Result;
use crate::gemm::Activation;
use crate::graph::{Operation, Program, ValueId};
use crate::ops::normalize::{Axes, BIAS, Function, Normalize, SCALE};
use crate::ops::{Arithmetic, Operand, Reduce, Unary};

/// Needs no shapes. The scale and the bias do, and are left for [`fuse_parameters`].
pub fn recognize(_: &Context, program: &mut Program) -> Result<()> {
    rewrite(program, |matcher, operation| {
        let (numerator, radicand) = over_root(matcher, operation)?;
        let (squares, epsilon) = matcher.with_number(radicand, Arithmetic::Add)?;
        let (squares, axes) = mean(matcher, matcher.sole_producer(squares)?)?;
        let base = square_root_of(matcher, squares)?;
        let (op_type, function, input) =
            match [numerator, base].map(|it| centred(matcher, it, &axes)) {
                [Some(x), Some(same)] if x == same => {
                    ("LayerNormalization", Function::LayerNorm { epsilon }, x)
                }
                _ if numerator == base => ("RMSNormalization", Function::RmsNorm { epsilon }, base),
                _ => return None,
            };
        Some(Operation {
            op_type: op_type.into(),
            operator: Arc::new(Normalize::new(function, Axes::List(axes))),
            inputs: vec![Some(input)],
            ..operation.clone()
        })
    });
    Ok(())
}

/// Has a normalisation do the `Mul` and then the `Add` that follow it, if all its rows share them.
pub fn fuse_parameters(_: &Context, program: &mut Program) -> Result<()> {
    rewrite(program, |matcher, follower| {
        let (place, [a, b]) = [(SCALE, Arithmetic::Mul), (BIAS, Arithmetic::Add)]
            .into_iter()
            .find_map(|(place, arithmetic)| Some((place, operands_of(follower, arithmetic)?)))?;
        [(a, b), (b, a)].into_iter().find_map(|(result, parameter)| {
            let mut fused = matcher
                .sole_producer(result)
                .filter(|it| takes(matcher, it, place, parameter))?
                .clone();
            fused.set_input(place, Some(parameter));
            matcher.keeps_shape(follower, result).then(|| in_place_of(follower, fused))
        })
    });
    Ok(())
}

fn takes(matcher: &Matcher, operation: &Operation, place: usize, parameter: ValueId) -> bool {
    let is_open = (place..=BIAS).all(|later| operation.input(later).is_none());
    operation.operator_as::<Normalize>().filter(|_| is_open).is_some_and(|norm| {
        let (inputs, shape) = (matcher.program.operands(operation), matcher.shape(parameter));
        matches!(norm.function, Function::LayerNorm { .. } | Function::RmsNorm { .. })
            && shape.len() <= inputs[0].rank()
            && norm.is_shared_by_rows(&inputs, shape).unwrap_or(false)
    })
}

/// The `x` and `y` of an operation that gives `x / sqrt(y)`.
fn over_root(matcher: &Matcher, operation: &Operation) -> Option<(ValueId, ValueId)> {
    if let Some([x, root]) = operands_of(operation, Arithmetic::Div) {
        return Some((x, argument(matcher, root, Activation::Sqrt)?));
    }
    let [a, b] = operands_of(operation, Arithmetic::Mul)?;
    [(a, b), (b, a)].into_iter().find_map(|(x, factor)| {
        let inverse = matcher.sole_producer(factor)?;
        if let Some((y, -0.5)) = matcher.power(inverse) {
            return Some((x, y));
        }
        let root = match operands_of(inverse, Arithmetic::Div) {
            Some([one, root]) if matcher.number(one) == Some(1.0) => root,
            _ => argument(matcher, factor, Activation::Reciprocal)?,
        };
        Some((x, argument(matcher, root, Activation::Sqrt)?))
    })
}

/// The `x` of a value that is `function(x)`.
fn argument(matcher: &Matcher, value: ValueId, function: Activation) -> Option<ValueId> {
    let operation = matcher.sole_producer(value)?;
    operation.operator_as::<Unary>().filter(|unary| unary.0 == function).and(operation.input(0))
}

/// The `x` of a value that is `x * x`.
fn square_root_of(matcher: &Matcher, value: ValueId) -> Option<ValueId> {
    let operation = matcher.sole_producer(value)?;
    match (matcher.power(operation), operands_of(operation, Arithmetic::Mul)) {
        (Some((x, 2.0)), _) => Some(x),
        (_, Some([x, same])) if x == same => Some(x),
        _ => None,
    }
}

/// The input and the axes of a mean that keeps its axes.
fn mean(matcher: &Matcher, operation: &Operation) -> Option<(ValueId, Vec<i64>)> {
    let listed = match operation.input(1) {
        Some(axes) => Some(Operand::constant(matcher.program.constant(axes)?)),
        None => None,
    };
    Some((operation.input(0)?, operation.operator_as::<Reduce>()?.kept_mean_axes(listed)?))
}

/// The `x` of a value that is `x - mean(x)` over these axes.
fn centred(matcher: &Matcher, value: ValueId, axes: &[i64]) -> Option<ValueId> {
    let [x, centre] = operands_of(matcher.producer(value)?, Arithmetic::Sub)?;
    let (averaged, own_axes) = mean(matcher, matcher.producer(centre)?)?;
    (averaged == x && own_axes == axes).then_some(x)
}
