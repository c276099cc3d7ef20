//! Elementwise operators for any dtype, one value at a time: comparisons, logic, and the integer
//! arithmetic that exporters write for shapes.

use std::cmp::Ordering;

use super::gradient::{Backward, Gradients, zeros};
use super::operator::{Kernel, Operator, Placement, Site};
pub use super::scalar_kernel::{Formula, Function, Mapped, Row, Rule, ScalarKernel};
use super::table::{Built, Definition, Dtypes, NodeSpec, built};
use super::{Halves, Inputs, TensorType, elementwise};
use crate::error::{Result, bail, ensure};
use crate::tensor::{DType, Scalar};

pub const DEFINITIONS: &[Definition] = &[
    Definition::new("And", 2..=2, |_| logic(|[x, y, _]| truth(is_true(x) && is_true(y))))
        .dtypes(Dtypes::Bool),
    Definition::new("BitShift", 2..=2, shift).attributes(&["direction"]).dtypes(Dtypes::Integers),
    Definition::new("BitwiseAnd", 2..=2, |_| bits(|[x, y, _]| on_bits(x, y, |x, y| x & y)))
        .dtypes(Dtypes::Integers),
    Definition::new("BitwiseNot", 1..=1, |_| bits(|[x, ..]| on_bits(x, x, |x, _| !x)))
        .dtypes(Dtypes::Integers),
    Definition::new("BitwiseOr", 2..=2, |_| bits(|[x, y, _]| on_bits(x, y, |x, y| x | y)))
        .dtypes(Dtypes::Integers),
    Definition::new("BitwiseXor", 2..=2, |_| bits(|[x, y, _]| on_bits(x, y, |x, y| x ^ y)))
        .dtypes(Dtypes::Integers),
    Definition::new("Equal", 2..=2, |_| test(|[x, y, _]| holds(x, y, Ordering::is_eq)))
        .dtypes(Dtypes::Any),
    Definition::new("Greater", 2..=2, |_| test(|[x, y, _]| holds(x, y, Ordering::is_gt)))
        .dtypes(Dtypes::Any),
    Definition::new("GreaterOrEqual", 2..=2, |_| test(|[x, y, _]| holds(x, y, Ordering::is_ge)))
        .dtypes(Dtypes::Any),
    Definition::new("IsInf", 1..=1, is_infinite)
        .attributes(&["detect_negative", "detect_positive"])
        .dtypes(Dtypes::Any),
    Definition::new("IsNaN", 1..=1, |_| test(|[x, ..]| truth(x.to_f64().is_nan())))
        .dtypes(Dtypes::Any),
    Definition::new("Less", 2..=2, |_| test(|[x, y, _]| holds(x, y, Ordering::is_lt)))
        .dtypes(Dtypes::Any),
    Definition::new("LessOrEqual", 2..=2, |_| test(|[x, y, _]| holds(x, y, Ordering::is_le)))
        .dtypes(Dtypes::Any),
    Definition::new("Mod", 2..=2, modulo)
        .attributes(&["fmod"])
        .dtypes(Dtypes::Any)
        .differentiable(),
    Definition::new("Not", 1..=1, |_| logic(|[x, ..]| truth(!is_true(x)))).dtypes(Dtypes::Bool),
    Definition::new("Or", 2..=2, |_| logic(|[x, y, _]| truth(is_true(x) || is_true(y))))
        .dtypes(Dtypes::Bool),
    Definition::new("Sign", 1..=1, |_| built(ScalarMap { types: Types::Step, function: sign }))
        .dtypes(Dtypes::Any)
        .gradient("zero"),
    Definition::new("Where", 3..=3, |_| {
        built(ScalarMap {
            types: Types::Choice,
            function: |[test, x, y]| Some(if is_true(test) { x } else { y }),
        })
    })
    .dtypes(Dtypes::Any)
    .differentiable(),
    Definition::new("Xor", 2..=2, |_| logic(|[x, y, _]| truth(is_true(x) != is_true(y))))
        .dtypes(Dtypes::Bool),
];

fn logic(function: Function) -> Built {
    built(ScalarMap { types: Types::Logic, function })
}

fn test(function: Function) -> Built {
    built(ScalarMap { types: Types::Comparison, function })
}

fn bits(function: Function) -> Built {
    built(ScalarMap { types: Types::Bits, function })
}

fn on_bits(x: Scalar, y: Scalar, function: fn(i128, i128) -> i128) -> Option<Scalar> {
    let (Scalar::Int(x), Scalar::Int(y)) = (x, y) else { unreachable!("floats are refused") };
    Some(Scalar::Int(function(x, y)))
}

/// A shift that is negative, or as wide as the dtype, leaves only what the sign fills in.
fn shift(spec: &NodeSpec) -> Built {
    fn places(count: i128) -> i128 {
        if count < 0 { 64 } else { count.min(64) }
    }
    match spec.attributes.string("direction")?.unwrap_or_default() {
        "LEFT" => bits(|[x, y, _]| on_bits(x, y, |x, y| x << places(y))),
        "RIGHT" => bits(|[x, y, _]| on_bits(x, y, |x, y| x >> places(y))),
        other => bail!(InvalidArgument, "direction is {other:?}; expected \"LEFT\" or \"RIGHT\""),
    }
}

fn is_infinite(spec: &NodeSpec) -> Built {
    let detects = |name| spec.attributes.flag(name, true);
    test(match [detects("detect_negative")?, detects("detect_positive")?] {
        [true, true] => |[x, ..]| truth(x.to_f64().is_infinite()),
        [true, false] => |[x, ..]| truth(x.to_f64() == f64::NEG_INFINITY),
        [false, true] => |[x, ..]| truth(x.to_f64() == f64::INFINITY),
        [false, false] => |_| truth(false),
    })
}

fn sign([x, ..]: [Scalar; 3]) -> Option<Scalar> {
    Some(compare(x, Scalar::Int(0)).map_or(x, |order| Scalar::Int(order as i128)))
}

/// With `fmod` the result has the dividend's sign, as in C; without, the divisor's, as in Python.
fn modulo(spec: &NodeSpec) -> Built {
    let as_in_c: Function = |[x, y, _]| combine(x, y, i128::checked_rem, |x, y| x % y);
    let as_in_python: Function = |[x, y, _]| {
        let float =
            |x: f64, y: f64| if x % y != 0.0 && (x < 0.0) != (y < 0.0) { x % y + y } else { x % y };
        combine(x, y, |x, y| (x.checked_rem(y)? + y).checked_rem(y), float)
    };
    let function = if spec.attributes.flag("fmod", false)? { as_in_c } else { as_in_python };
    built(ScalarMap { types: Types::Remainder, function })
}

fn truth(value: bool) -> Option<Scalar> {
    Some(Scalar::Int(value.into()))
}

fn is_true(value: Scalar) -> bool {
    value != Scalar::Int(0)
}

fn compare(x: Scalar, y: Scalar) -> Option<Ordering> {
    match (x, y) {
        (Scalar::Int(x), Scalar::Int(y)) => Some(x.cmp(&y)),
        _ => x.to_f64().partial_cmp(&y.to_f64()),
    }
}

fn holds(x: Scalar, y: Scalar, relation: fn(Ordering) -> bool) -> Option<Scalar> {
    truth(compare(x, y).is_some_and(relation))
}

/// Integers wrap.
pub fn sum(x: Scalar, y: Scalar) -> Scalar {
    combine(x, y, |x, y| Some(x.wrapping_add(y)), |x, y| x + y).unwrap_or(x)
}

/// Integers wrap.
pub fn product(x: Scalar, y: Scalar) -> Scalar {
    combine(x, y, |x, y| Some(x.wrapping_mul(y)), |x, y| x * y).unwrap_or(x)
}

/// The greater value, or NaN if either is.
pub fn maximum(x: Scalar, y: Scalar) -> Scalar {
    compare(x, y).map_or(Scalar::Float(f64::NAN), |order| if order.is_lt() { y } else { x })
}

/// The lesser value, or NaN if either is.
pub fn minimum(x: Scalar, y: Scalar) -> Scalar {
    compare(x, y).map_or(Scalar::Float(f64::NAN), |order| if order.is_gt() { y } else { x })
}

/// Applies one function to two integers, and the other to any other pair.
pub fn combine(
    x: Scalar,
    y: Scalar,
    int: fn(i128, i128) -> Option<i128>,
    float: fn(f64, f64) -> f64,
) -> Option<Scalar> {
    match (x, y) {
        (Scalar::Int(x), Scalar::Int(y)) => int(x, y).map(Scalar::Int),
        _ => Some(Scalar::Float(float(x.to_f64(), y.to_f64()))),
    }
}

/// How the output's dtype follows from the inputs'.
#[derive(Clone, Copy, Debug)]
enum Types {
    Remainder,
    /// That of the input, of which it is a step function.
    Step,
    Bits,
    Logic,
    Comparison,
    Choice,
}

#[derive(Debug)]
struct ScalarMap {
    types: Types,
    function: Function,
}

impl ScalarMap {
    fn output_dtype(&self, inputs: &Inputs) -> Result<DType> {
        let first = inputs[0].dtype;
        let needs_bool = matches!(self.types, Types::Logic | Types::Choice);
        ensure!(
            !needs_bool || first == DType::Bool,
            InvalidArgument,
            "the first input is {first}; expected bool"
        );
        let lacks_bits =
            matches!(self.types, Types::Bits) && (first.is_float() || first == DType::Bool);
        ensure!(!lacks_bits, InvalidArgument, "the first input is {first}; expected integers");
        match self.types {
            Types::Remainder | Types::Step | Types::Bits | Types::Logic => inputs.common_dtype(),
            Types::Comparison => inputs.common_dtype().and(Ok(DType::Bool)),
            Types::Choice => Inputs(inputs.0[1..].to_vec()).common_dtype(),
        }
    }
}

impl Operator for ScalarMap {
    fn halves(&self) -> Halves {
        if matches!(self.types, Types::Choice) { Halves::Moved } else { Halves::Exact }
    }

    fn infer(&self, inputs: &Inputs) -> Result<Vec<TensorType>> {
        TensorType::single(self.output_dtype(inputs)?, inputs.broadcast_shape()?)
    }

    fn gradient(&self, backward: &mut Backward) -> Gradients {
        let (first, gradient) = (backward.input(0), backward.gradient(0)?);
        backward.for_each_input(&|backward, index| match (self.types, index) {
            (Types::Choice, _) => {
                let mut values = [first, backward.float(0.0)?, backward.float(0.0)?];
                values[index] = gradient;
                backward.node("Where", &values, &[])
            }
            (Types::Remainder, 0) => Ok(gradient),
            (Types::Remainder, _) => {
                let multiple = backward.node("Sub", &[first, backward.outputs[0]], &[])?;
                let rule = Formula(|[multiple, y, g]| -g * (multiple / y).round());
                backward.apply("ModGrad", rule, &[multiple, backward.input(1), gradient])
            }
            (Types::Step, _) => Ok(backward.builder.constant(zeros(&backward.shape(first))?)),
            _ => unreachable!("only floats have gradients"),
        })
    }

    fn placement(&self, inputs: &Inputs, output: &TensorType) -> Result<Placement> {
        Ok(Placement::Fresh(elementwise::output_layout(inputs, &output.shape)))
    }

    fn kernel(&self, site: &Site) -> Result<Box<dyn Kernel>> {
        Ok(Box::new(ScalarKernel::new(site, self.output_dtype(site.inputs)?, self.function)))
    }
}
