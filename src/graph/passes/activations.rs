//! Finds the activations that exporters spell out in several nodes.

use std::f32::consts::{FRAC_1_SQRT_2, SQRT_2};
use std::sync::Arc;

use super::matcher::{Matcher, rewrite};
use crate::context::Context;
use crate::error::Result;
use crate::gemm::Activation;
use crate::graph::{Operation, Program, ValueId};
use crate::ops::{Arithmetic, Unary};

/// Gives a node such as a `Clip` with constant bounds its vector kernel, which works in place.
pub fn specialize(_: &Context, program: &mut Program) -> Result<()> {
    replace(program, single)
}

pub fn recognize(_: &Context, program: &mut Program) -> Result<()> {
    replace(program, |matcher, operation| {
        gated(matcher, operation).or_else(|| gelu(matcher, operation))
    })
}

fn replace(program: &mut Program, find: fn(&Matcher, &Operation) -> Found) -> Result<()> {
    rewrite(program, |matcher, operation| {
        let (activation, input) = find(matcher, operation)?;
        // A scalar with more axes than the input would have changed the shape.
        (matcher.shape(input) == matcher.shape(operation.outputs[0])).then(|| Operation {
            op_type: activation.name().into(),
            operator: Arc::new(Unary(activation)),
            inputs: vec![Some(input)],
            ..operation.clone()
        })
    });
    Ok(())
}

/// An activation and its input.
type Found = Option<(Activation, ValueId)>;

fn single(matcher: &Matcher, operation: &Operation) -> Found {
    Some((
        operation.operator.as_activation(&matcher.program.operands(operation))?,
        operation.input(0)?,
    ))
}

/// `x * sigmoid(x)` or `x * hard_sigmoid(x)`.
fn gated(matcher: &Matcher, operation: &Operation) -> Found {
    let [a, b] = operands_of(operation, Arithmetic::Mul)?;
    [(a, b), (b, a)].into_iter().find_map(|(x, gate)| {
        match single(matcher, matcher.sole_producer(gate)?)? {
            (Activation::Sigmoid, input) if input == x => Some((Activation::Silu, x)),
            (Activation::HardSigmoid { slope, offset }, input) if input == x => {
                Some((Activation::HardSwish { slope, offset }, x))
            }
            _ => None,
        }
    })
}

/// The product of `x`, `0.5` and `1 + erf(x / sqrt(2))`, in any order.
fn gelu(matcher: &Matcher, operation: &Operation) -> Found {
    let [a, b] = operands_of(operation, Arithmetic::Mul)?;
    [(a, b), (b, a)].into_iter().find_map(|(outer, inner)| {
        let [first, second] = operands_of(matcher.sole_producer(inner)?, Arithmetic::Mul)?;
        let factors = [outer, first, second];
        let x = factors.into_iter().find_map(|factor| argument_of_erf_term(matcher, factor))?;
        let has_half = factors.into_iter().any(|factor| is_about(matcher, factor, 0.5));
        (has_half && factors.contains(&x) && matcher.program.constant(x).is_none())
            .then_some((Activation::Gelu, x))
    })
}

/// The `x` of a value that is `1 + erf(x / sqrt(2))`.
fn argument_of_erf_term(matcher: &Matcher, term: ValueId) -> Option<ValueId> {
    let erf = without_constant(matcher, term, Arithmetic::Add, 1.0)?;
    let (Activation::Erf, scaled) = single(matcher, matcher.sole_producer(erf)?)? else {
        return None;
    };
    without_constant(matcher, scaled, Arithmetic::Div, SQRT_2)
        .or_else(|| without_constant(matcher, scaled, Arithmetic::Mul, FRAC_1_SQRT_2))
}

/// The `x` of a value that is `x` combined with a given number.
fn without_constant(
    matcher: &Matcher,
    value: ValueId,
    arithmetic: Arithmetic,
    number: f32,
) -> Option<ValueId> {
    match operands_of(matcher.sole_producer(value)?, arithmetic)? {
        [x, constant] if is_about(matcher, constant, number) => Some(x),
        [constant, x] if arithmetic != Arithmetic::Div && is_about(matcher, constant, number) => {
            Some(x)
        }
        _ => None,
    }
}

fn operands_of(operation: &Operation, arithmetic: Arithmetic) -> Option<[ValueId; 2]> {
    operation.operator_as::<Arithmetic>().filter(|&&found| found == arithmetic)?;
    Some([operation.input(0)?, operation.input(1)?])
}

fn is_about(matcher: &Matcher, value: ValueId, number: f32) -> bool {
    let found = matcher.program.operand(value).float();
    found.is_some_and(|found| (found - number).abs() <= number * f32::EPSILON)
}
