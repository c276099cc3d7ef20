//! Finds the activations that exporters spell out in several nodes.

use std::f32::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI, SQRT_2};
use std::sync::Arc;

use super::matcher::{Matcher, operands_of, rewrite};
use super::ranks::{as_activation, float_ranks};
use crate::context::Context;
use crate::error::Result;
use crate::gemm::Activation;
use crate::graph::{Operation, Program, ValueId};
use crate::ops::{Arithmetic, Operand, Unary};

/// Gives a node such as a `Clip` with constant bounds its vector kernel, which works in place.
pub fn specialize(_: &Context, program: &mut Program) -> Result<()> {
    replace(program, single)
}

/// Before shapes are known, this finds those that follow convolutions.
pub fn recognize(_: &Context, program: &mut Program) -> Result<()> {
    replace(program, |matcher, operation| {
        [gated, gelu, hard_sigmoid, hard_swish].iter().find_map(|find| find(matcher, operation))
    })
}

fn replace(program: &mut Program, find: fn(&Matcher, &Operation) -> Found) -> Result<()> {
    let ranks = float_ranks(program);
    rewrite(program, |matcher, operation| {
        let (activation, input) = find(matcher, operation)?;
        // A scalar with more axes than the input would have changed the shape.
        (ranks[input]? == ranks[operation.outputs[0]]?).then(|| Operation {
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
    Some((as_activation(matcher.program, operation)?, operation.input(0)?))
}

/// `x * sigmoid(x)` or `x * hard_sigmoid(x)`.
fn gated(matcher: &Matcher, operation: &Operation) -> Found {
    let [a, b] = operands_of(operation, Arithmetic::Mul)?;
    [(a, b), (b, a)].into_iter().find_map(|(x, gate)| {
        match single(matcher, matcher.sole_producer(gate)?)? {
            (Activation::Sigmoid, input) if input == x => Some((Activation::Silu, x)),
            (Activation::Sigmoid, input) => without_constant(matcher, input, Arithmetic::Mul, 1.0)
                .filter(|&unscaled| unscaled == x)
                .map(|_| (Activation::Silu, x)),
            (Activation::HardSigmoid { slope, offset }, input) if input == x => {
                Some((Activation::HardSwish { slope, offset }, x))
            }
            _ => None,
        }
    })
}

/// `clip(x + b, 0, h) / h`.
fn hard_sigmoid(matcher: &Matcher, operation: &Operation) -> Found {
    let (clipped, factor) = scaled(matcher, operation)?;
    let (x, [slope, offset]) = ramp(matcher, clipped, factor)?;
    Some((Activation::HardSigmoid { slope, offset }, x))
}

/// The product of `x`, `clip(x + b, 0, h)` and `1 / h`, where the last is not applied to the second.
fn hard_swish(matcher: &Matcher, operation: &Operation) -> Found {
    let find = |x, clipped, factor| {
        let (input, [slope, offset]) = ramp(matcher, clipped, factor)?;
        (input == x).then_some((Activation::HardSwish { slope, offset }, x))
    };
    if let Some((product, factor)) = scaled(matcher, operation) {
        let [a, b] = operands_of(matcher.sole_producer(product)?, Arithmetic::Mul)?;
        return find(a, b, factor).or_else(|| find(b, a, factor));
    }
    let [a, b] = operands_of(operation, Arithmetic::Mul)?;
    [(a, b), (b, a)].into_iter().find_map(|(part, clipped)| {
        let (x, factor) = scaled(matcher, matcher.sole_producer(part)?)?;
        find(x, clipped, factor)
    })
}

/// The `x`, slope and offset of a hard sigmoid that equals `clipped * factor`.
fn ramp(matcher: &Matcher, clipped: ValueId, factor: f32) -> Option<(ValueId, [f32; 2])> {
    let (Activation::Clamp { low: 0.0, high }, sum) =
        single(matcher, matcher.sole_producer(clipped)?)?
    else {
        return None;
    };
    let (x, shift) = with_number(matcher, matcher.sole_producer(sum)?, Arithmetic::Add)?;
    let ends_at_one = high > 0.0 && (high * factor - 1.0).abs() <= f32::EPSILON;
    ends_at_one.then_some((x, [factor, shift / high]))
}

/// The value and the factor of a product with a number, or a quotient by one.
fn scaled(matcher: &Matcher, operation: &Operation) -> Option<(ValueId, f32)> {
    let quotient = with_number(matcher, operation, Arithmetic::Div);
    quotient
        .map(|(x, divisor)| (x, 1.0 / divisor))
        .or_else(|| with_number(matcher, operation, Arithmetic::Mul))
}

/// The product of `x`, `0.5` and either `1 + erf(x / sqrt(2))` or its approximation, in any order.
fn gelu(matcher: &Matcher, operation: &Operation) -> Found {
    let [a, b] = operands_of(operation, Arithmetic::Mul)?;
    [(a, b), (b, a)].into_iter().find_map(|(outer, inner)| {
        let [first, second] = operands_of(matcher.sole_producer(inner)?, Arithmetic::Mul)?;
        let factors = [outer, first, second];
        factors.into_iter().find(|&factor| is_about(matcher, factor, 0.5))?;
        let mut variables =
            factors.into_iter().filter(|&it| matcher.program.constant(it).is_none());
        let (first, second) = (variables.next()?, variables.next()?);
        [(first, second), (second, first)].into_iter().find_map(|(x, term)| {
            if argument_of_erf_term(matcher, term) == Some(x) {
                return Some((Activation::Gelu, x));
            }
            is_tanh_term(matcher, term, x)?.then_some((Activation::GeluTanh, x))
        })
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

/// Whether a value is `1 + tanh(sqrt(2 / pi) (x + 0.044715 x^3))`, however that is multiplied out.
fn is_tanh_term(matcher: &Matcher, term: ValueId, x: ValueId) -> Option<bool> {
    const LINEAR: f32 = FRAC_2_SQRT_PI * FRAC_1_SQRT_2;
    /// Deeper than any way of writing it.
    const DEPTH: usize = 6;
    let tanh = without_constant(matcher, term, Arithmetic::Add, 1.0)?;
    let (Activation::Tanh, argument) = single(matcher, matcher.sole_producer(tanh)?)? else {
        return None;
    };
    let mut pairs =
        cubic(matcher, argument, x, DEPTH)?.into_iter().zip([0.0, LINEAR, 0.0, 0.044715 * LINEAR]);
    Some(pairs.all(|(found, wanted)| (found - wanted).abs() <= wanted * 1e-6))
}

/// The coefficients of a value as a polynomial in `x`, from the constant one up.
fn cubic(matcher: &Matcher, value: ValueId, x: ValueId, depth: usize) -> Option<[f32; 4]> {
    if value == x {
        return Some([0.0, 1.0, 0.0, 0.0]);
    }
    if let Some(number) = number_of(matcher, value) {
        return Some([number, 0.0, 0.0, 0.0]);
    }
    let (operation, depth) = (matcher.producer(value)?, depth.checked_sub(1)?);
    if matcher.power(operation) == Some((x, 3.0)) {
        return Some([0.0, 0.0, 0.0, 1.0]);
    }
    let both =
        |[a, b]: [ValueId; 2]| Some((cubic(matcher, a, x, depth)?, cubic(matcher, b, x, depth)?));
    if let Some(terms) = operands_of(operation, Arithmetic::Add) {
        return both(terms).map(|(a, b)| std::array::from_fn(|power| a[power] + b[power]));
    }
    let (a, b) = match single(matcher, operation) {
        Some((Activation::Square, base)) => both([base; 2]),
        _ => both(operands_of(operation, Arithmetic::Mul)?),
    }?;
    let mut product = [0.0; 7];
    (0..16).for_each(|pair| product[pair / 4 + pair % 4] += a[pair / 4] * b[pair % 4]);
    product.first_chunk().copied().filter(|_| product[4..] == [0.0; 3])
}

/// The `x` of a value that is `x` combined with a given number.
fn without_constant(
    matcher: &Matcher,
    value: ValueId,
    arithmetic: Arithmetic,
    number: f32,
) -> Option<ValueId> {
    let (x, found) = with_number(matcher, matcher.sole_producer(value)?, arithmetic)?;
    are_close(found, number).then_some(x)
}

/// The value and the number that an operation combines. A quotient must be by the number.
fn with_number(
    matcher: &Matcher,
    operation: &Operation,
    arithmetic: Arithmetic,
) -> Option<(ValueId, f32)> {
    let [a, b] = operands_of(operation, arithmetic)?;
    let swapped = || Some(b).zip(number_of(matcher, a)).filter(|_| arithmetic != Arithmetic::Div);
    Some(a).zip(number_of(matcher, b)).or_else(swapped)
}

fn number_of(matcher: &Matcher, value: ValueId) -> Option<f32> {
    Operand::constant(matcher.program.constant(value)?).float()
}

fn is_about(matcher: &Matcher, value: ValueId, number: f32) -> bool {
    number_of(matcher, value).is_some_and(|found| are_close(found, number))
}

fn are_close(found: f32, number: f32) -> bool {
    (found - number).abs() <= number * f32::EPSILON
}
