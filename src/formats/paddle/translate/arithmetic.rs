//! Operators that work element by element.

use super::call::{Call, Operand};
use super::rule::Rule;
use crate::error::{Result, ensure};
use crate::formats::paddle::program::Dialect;
use crate::ops::Attribute::{self, Float};
use crate::tensor::DType;

pub const RULES: &[Rule] = &[
    Rule::same("abs", "X", "Abs"),
    Rule::same("ceil", "X", "Ceil"),
    Rule::same("cos", "X", "Cos"),
    Rule::same("erf", "X", "Erf"),
    Rule::same("exp", "X", "Exp"),
    Rule::same("floor", "X", "Floor"),
    Rule::same("log", "X", "Log"),
    Rule::same("mish", "X", "Mish"),
    Rule::same("reciprocal", "X", "Reciprocal"),
    Rule::same("relu", "X", "Relu"),
    Rule::same("sigmoid", "X", "Sigmoid"),
    Rule::same("sign", "X", "Sign"),
    Rule::same("sin", "X", "Sin"),
    Rule::same("softsign", "X", "Softsign"),
    Rule::same("sqrt", "X", "Sqrt"),
    Rule::same("tanh", "X", "Tanh"),
    Rule::same("where", "Condition X Y", "Where"),
    Rule::new("assign share_data memcpy", "X", |c| Ok(c.input("X")?.name.into())),
    Rule::new("bitwise_and", "X Y", |c| bitwise(c, "And")),
    Rule::new("bitwise_not", "X", |c| bitwise(c, "Not")),
    Rule::new("bitwise_or", "X Y", |c| bitwise(c, "Or")),
    Rule::new("brelu/hardtanh", "X", |c| clamp(c, c.float("t_min", 0.0)?, c.float("t_max", 24.0)?)),
    Rule::new("cast", "X", |c| Ok(c.cast(c.input("X")?.name, c.output(0)?.dtype))),
    Rule::new("clip", "X Min|min Max|max", clip),
    Rule::new("dropout", "X Seed dropout_prob", dropout),
    Rule::new("elementwise_add/add", "X Y", |c| arithmetic(c, "Add")),
    Rule::new("elementwise_div/divide", "X Y", |c| arithmetic(c, "Div")),
    Rule::new("elementwise_floordiv/floor_divide", "X Y", floor_divide),
    Rule::new("elementwise_max/maximum", "X Y", |c| arithmetic(c, "Max")),
    Rule::new("elementwise_min/minimum", "X Y", |c| arithmetic(c, "Min")),
    Rule::new("elementwise_mod/remainder", "X Y", |c| {
        let dtype = c.output(0)?.dtype;
        Ok(remainder(c, &operands(c, dtype)?, dtype))
    }),
    Rule::new("elementwise_mul/multiply", "X Y", |c| arithmetic(c, "Mul")),
    Rule::new("elementwise_pow", "X Y", |c| arithmetic(c, "Pow")),
    Rule::new("elementwise_sub/subtract", "X Y", |c| arithmetic(c, "Sub")),
    Rule::new("elu", "X", |c| unary(c, "Elu", &[("alpha", "alpha", 1.0)])),
    Rule::new("equal", "X Y", |c| comparison(c, "Equal")),
    Rule::new("gelu", "X", gelu),
    Rule::new("greater_equal", "X Y", |c| comparison(c, "GreaterOrEqual")),
    Rule::new("greater_than", "X Y", |c| comparison(c, "Greater")),
    Rule::new("hard_sigmoid/hardsigmoid", "X", |c| {
        unary(c, "HardSigmoid", &[("alpha", "slope", 0.2), ("beta", "offset", 0.5)])
    }),
    Rule::new("hard_swish/hardswish", "X", hard_swish),
    Rule::new("leaky_relu", "X", |c| {
        unary(c, "LeakyRelu", &[("alpha", "alpha|negative_slope", 0.02)])
    }),
    Rule::new("less_equal", "X Y", |c| comparison(c, "LessOrEqual")),
    Rule::new("less_than", "X Y", |c| comparison(c, "Less")),
    Rule::new("logical_and", "X Y", |c| arithmetic(c, "And")),
    Rule::new("logical_not", "X", |c| {
        Ok(c.node("Not", &[&c.converted(c.input("X")?, DType::Bool)]))
    }),
    Rule::new("logical_or", "X Y", |c| arithmetic(c, "Or")),
    Rule::new("logical_xor", "X Y", |c| arithmetic(c, "Xor")),
    Rule::new("not_equal", "X Y", |c| Ok(c.node("Not", &[&comparison(c, "Equal")?]))),
    Rule::new("pow", "X FactorTensor|factor", power),
    Rule::new("relu6", "X", |c| clamp(c, 0.0, c.float("threshold", 6.0)?)),
    Rule::new("round", "X", round),
    Rule::new("rsqrt", "X", |c| Ok(c.node("Reciprocal", &[&unary(c, "Sqrt", &[])?]))),
    Rule::new("scale", "X ScaleTensor|scale BiasTensor|bias", scale),
    Rule::new("selu", "X", |c| {
        unary(c, "Selu", &[("alpha", "alpha", 1.673_263_2), ("gamma", "scale", 1.050_701)])
    }),
    Rule::new("silu swish", "X", swish),
    Rule::new("softplus", "X", softplus),
    Rule::new("square", "X", |c| Ok(c.node("Mul", &[c.input("X")?.name; 2]))),
    Rule::new("sum/add_n", "X", add_all),
];

/// Each setting is ONNX's name, Paddle's name and the default.
fn unary(c: &Call, op_type: &str, settings: &[(&str, &str, f32)]) -> Result<String> {
    let mut attributes = Vec::new();
    for &(name, source, default) in settings {
        attributes.push((name, Float(c.float(source, default)?)));
    }
    Ok(c.node_with(op_type, &[c.input("X")?.name], &attributes))
}

/// `X` and `Y` in that dtype. The one of lower rank lines up with the other at `axis`.
fn operands(c: &Call, dtype: DType) -> Result<[String; 2]> {
    let (x, y, axis) = (c.input("X")?, c.input("Y")?, c.int("axis", -1)?);
    let rank = x.rank().max(y.rank());
    Ok([x, y].map(|operand| {
        let missing = if axis < 0 { 0 } else { (rank - operand.rank()).saturating_sub(axis) };
        let trailing = Vec::from_iter((0..missing).map(|index| operand.rank() + index));
        c.unsqueeze(&c.converted(operand, dtype), &trailing)
    }))
}

fn arithmetic(c: &Call, op_type: &str) -> Result<String> {
    let [x, y] = operands(c, c.output(0)?.dtype)?;
    Ok(c.node(op_type, &[&x, &y]))
}

fn comparison(c: &Call, op_type: &str) -> Result<String> {
    let width = |dtype: &DType| (dtype.is_float(), dtype.size());
    let [x, y] =
        operands(c, std::cmp::max_by_key(c.input("X")?.dtype, c.input("Y")?.dtype, width))?;
    Ok(c.node(op_type, &[&x, &y]))
}

fn bitwise(c: &Call, logical: &str) -> Result<String> {
    let (x, y) = (c.input("X")?, c.optional("Y")?);
    let prefix = if x.dtype == DType::Bool { "" } else { "Bitwise" };
    let inputs = Vec::from_iter([x].into_iter().chain(y).map(|operand| operand.name));
    Ok(c.node(&format!("{prefix}{logical}"), &inputs))
}

/// The floor of the exact quotient, which a rounded one may have passed.
fn floor_divide(c: &Call) -> Result<String> {
    let dtype = c.output(0)?.dtype;
    let pair @ [x, y] = &operands(c, dtype)?;
    let whole = c.node("Div", &[&c.node("Sub", &[x, &remainder(c, pair, dtype)]), y]);
    if !dtype.is_float() {
        return Ok(whole);
    }
    let by_zero = c.node("Equal", &[y, &c.scalar(dtype, 0)]);
    Ok(c.node("Where", &[&by_zero, &c.node("Div", &[x, y]), &c.node("Round", &[&whole])]))
}

/// It has the divisor's sign.
fn remainder(c: &Call, [x, y]: &[String; 2], dtype: DType) -> String {
    if !dtype.is_float() {
        return c.node("Mod", &[x, y]);
    }
    let rest = c.node_with("Mod", &[x, y], &[("fmod", Attribute::Int(1))]);
    let signed = c.node("Mul", &[&rest, &c.node("Sign", &[y])]);
    let differs = c.node("Less", &[&signed, &c.scalar(dtype, 0)]);
    c.node("Where", &[&differs, &c.node("Add", &[&rest, y]), &rest])
}

fn add_all(c: &Call) -> Result<String> {
    let add = |sum: String, term: &Operand| c.node("Add", &[&sum, term.name]);
    Ok(c.inputs("X")?.iter().skip(1).fold(c.input("X")?.name.to_owned(), add))
}

fn power(c: &Call) -> Result<String> {
    let x = c.input("X")?;
    Ok(c.node("Pow", &[x.name, &c.number("factor|y", x.dtype)?]))
}

fn scale(c: &Call) -> Result<String> {
    let x = c.input("X")?;
    let mut steps = [("Mul", "scale", 1.0), ("Add", "bias", 0.0)];
    if !c.flag("bias_after_scale", true)? {
        steps.reverse();
    }
    let mut result = x.name.to_owned();
    for (op_type, name, neutral) in steps {
        if c.is_computed(name)? || c.float(name, neutral)? != neutral {
            result = c.node(op_type, &[&result, &c.number(name, x.dtype)?]);
        }
    }
    Ok(result)
}

fn clip(c: &Call) -> Result<String> {
    let x = c.input("X")?;
    Ok(c.node("Clip", &[x.name, &c.number("min", x.dtype)?, &c.number("max", x.dtype)?]))
}

fn clamp(c: &Call, least: f32, most: f32) -> Result<String> {
    let x = c.input("X")?;
    Ok(c.node("Clip", &[x.name, &c.scalar(x.dtype, least), &c.scalar(x.dtype, most)]))
}

/// A half goes away from zero in a `.pdmodel`, and in a `.json` to the even neighbour, as in Paddle 3.3.
fn round(c: &Call) -> Result<String> {
    let (x, decimals) = (c.input("X")?, c.int("decimals", 0)?);
    ensure!(decimals == 0, Unsupported, "decimals is {decimals}; only 0 is supported");
    if c.program().dialect == Dialect::Json {
        return Ok(c.node("Round", &[x.name]));
    }
    // A whole half would carry a sum that is itself rounded up to the next integer.
    let half = if x.dtype == DType::F64 { 0.5_f64.next_down() } else { 0.5_f32.next_down().into() };
    let raised = c.node("Add", &[&c.node("Abs", &[x.name]), &c.scalar(x.dtype, half)]);
    Ok(c.node("Mul", &[&c.node("Sign", &[x.name]), &c.node("Floor", &[&raised])]))
}

fn dropout(c: &Call) -> Result<String> {
    let x = c.input("X")?;
    if c.text("dropout_implementation|mode", "downgrade_in_infer") == "upscale_in_train" {
        return Ok(x.name.into());
    }
    Ok(c.node("Mul", &[x.name, &c.scalar(x.dtype, 1.0 - c.float("dropout_prob|p", 0.5)?)]))
}

fn gelu(c: &Call) -> Result<String> {
    let form = if c.flag("approximate", false)? { "tanh" } else { "none" };
    Ok(c.node_with(
        "Gelu",
        &[c.input("X")?.name],
        &[("approximate", Attribute::String(form.into()))],
    ))
}

fn hard_swish(c: &Call) -> Result<String> {
    let settings = [c.float("offset", 3.0)?, c.float("threshold", 6.0)?, c.float("scale", 6.0)?];
    ensure!(
        settings == [3.0, 6.0, 6.0],
        Unsupported,
        "offset, threshold and scale are {settings:?}; only 3, 6 and 6 are supported"
    );
    unary(c, "HardSwish", &[])
}

/// `X` times the attribute `beta`, and that factor unless it is 1.
fn times_beta(c: &Call) -> Result<(String, Option<String>)> {
    let (x, beta) = (c.input("X")?, c.float("beta", 1.0)?);
    let beta = (beta != 1.0).then(|| c.scalar(x.dtype, beta));
    Ok((beta.as_ref().map_or(x.name.into(), |beta| c.node("Mul", &[x.name, beta])), beta))
}

fn swish(c: &Call) -> Result<String> {
    Ok(c.node("Mul", &[c.input("X")?.name, &c.node("Sigmoid", &[&times_beta(c)?.0])]))
}

fn softplus(c: &Call) -> Result<String> {
    let (x, (scaled, beta)) = (c.input("X")?, times_beta(c)?);
    let smooth = c.node("Softplus", &[&scaled]);
    let smooth = beta.map_or(smooth.clone(), |beta| c.node("Div", &[&smooth, &beta]));
    let threshold = c.scalar(x.dtype, c.float("threshold", 20.0)?);
    Ok(c.node("Where", &[&c.node("Greater", &[&scaled, &threshold]), x.name, &smooth]))
}
