//! Matrix products, normalisations and PReLU.

use super::call::{Call, Operand};
use super::images::{channels_first, is_channels_last};
use super::rule::Rule;
use crate::error::Result;
use crate::ops::Attribute::{self, Float, Int};

pub const RULES: &[Rule] = &[
    Rule::new("batch_norm sync_batch_norm", "X Mean Variance Scale Bias", batch_norm).outputs("Y"),
    Rule::new("bmm matmul matmul_v2", "X Y", matmul),
    Rule::new("group_norm", "X Scale Bias", |c| {
        per_channel(c, "GroupNormalization", &[("num_groups", Int(c.required_int("groups")?))], &[])
    })
    .outputs("Y"),
    Rule::new("instance_norm", "X Scale Bias", |c| {
        per_channel(c, "InstanceNormalization", &[], &[])
    })
    .outputs("Y"),
    Rule::new("layer_norm", "X Scale Bias", layer_norm).outputs("Y"),
    Rule::new("mul/", "X Y", flattened_product),
    Rule::new("prelu", "X Alpha", prelu),
];

fn matmul(c: &Call) -> Result<String> {
    let factor = |x: Operand, flag| -> Result<String> {
        let rank = x.rank();
        Ok(match rank >= 2 && c.flag(flag, false)? {
            true => c.transpose(x.name, (0..rank - 2).chain([rank - 1, rank - 2])),
            false => x.name.to_owned(),
        })
    };
    let x = factor(c.input("X")?, "trans_x|transpose_x|transpose_X")?;
    let y = factor(c.input("Y")?, "trans_y|transpose_y|transpose_Y")?;
    let (mut product, alpha) = (c.node("MatMul", &[&x, &y]), c.float("alpha", 1.0)?);
    if alpha != 1.0 {
        product = c.node("Mul", &[&product, &c.scalar(c.output(0)?.dtype, alpha)]);
    }
    c.ranked_as_declared(product)
}

/// Each factor's axes are first joined into two.
fn flattened_product(c: &Call) -> Result<String> {
    let (x, y) = (c.input("X")?, c.input("Y")?);
    let (x_axis, y_axis) = (c.int("x_num_col_dims", 1)?, c.int("y_num_col_dims", 1)?);
    let matrix = |x, axis| c.node_with("Flatten", &[x], &[("axis", Int(axis))]);
    let product = c.node("MatMul", &[&matrix(x.name, x_axis), &matrix(y.name, y_axis)]);
    let shape = [c.sizes(x.name, 0, x_axis), c.sizes(y.name, y_axis, y.rank())];
    Ok(c.reshape_to(&product, &c.concat(&shape, 0)))
}

/// An optional parameter, or else `default` in that shape.
fn parameter(c: &Call, name: &str, default: f32, shape: impl Fn() -> String) -> Result<String> {
    Ok(match c.optional(name)? {
        Some(given) => given.name.to_owned(),
        None => c.node("Expand", &[&c.scalar(c.input("X")?.dtype, default), &shape()]),
    })
}

fn batch_norm(c: &Call) -> Result<String> {
    per_channel(c, "BatchNormalization", &[], &[c.input("Mean")?.name, c.input("Variance")?.name])
}

fn per_channel(
    c: &Call,
    op_type: &str,
    settings: &[(&str, Attribute)],
    statistics: &[&str],
) -> Result<String> {
    channels_first(c, c.input("X")?, |x| {
        let channels = || c.sizes(x, 1, 2);
        let (scale, bias) =
            (parameter(c, "Scale", 1.0, channels)?, parameter(c, "Bias", 0.0, channels)?);
        let settings = [settings, &[("epsilon", Float(c.float("epsilon", 1e-5)?))]].concat();
        Ok(c.node_with(op_type, &[&[x, &scale, &bias], statistics].concat(), &settings))
    })
}

fn layer_norm(c: &Call) -> Result<String> {
    let x = c.input("X")?;
    let axis = x.axis(c.int("begin_norm_axis", 1)?)?;
    let shape = || c.sizes(x.name, axis, x.rank());
    // The parameters are flat, however many axes they span.
    let shaped = |name, default| -> Result<String> {
        let flat = parameter(c, name, default, shape)?;
        Ok(if axis + 1 == x.rank() { flat } else { c.reshape_to(&flat, &shape()) })
    };
    let settings = [("axis", Int(axis)), ("epsilon", Float(c.float("epsilon", 1e-5)?))];
    let inputs = [x.name, &shaped("Scale", 1.0)?, &shaped("Bias", 0.0)?];
    Ok(c.node_with("LayerNormalization", &inputs, &settings))
}

fn prelu(c: &Call) -> Result<String> {
    let (x, slopes) = (c.input("X")?, c.input("Alpha")?.name);
    let slopes = match c.text("mode", "all") {
        "all" => c.reshape(slopes, &[]),
        "channel" if !is_channels_last(c) => {
            c.reshape(slopes, &Vec::from_iter([-1].into_iter().chain((2..x.rank()).map(|_| 1))))
        }
        _ => slopes.to_owned(),
    };
    Ok(c.node("PRelu", &[x.name, &slopes]))
}
