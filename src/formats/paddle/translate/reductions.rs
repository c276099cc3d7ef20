//! Operators that reduce or sort along axes.

use super::call::Call;
use super::rule::Rule;
use crate::error::{Result, bail};
use crate::ops::Attribute::Int;
use crate::tensor::DType;

pub const RULES: &[Rule] = &[
    Rule::new("arg_max/argmax", "X axis", |c| position(c, "ArgMax")),
    Rule::new("arg_min/argmin", "X axis", |c| position(c, "ArgMin")),
    Rule::several("argsort", "X", sort).outputs("Out Indices"),
    Rule::new("cumsum", "X axis", cumsum),
    Rule::new("log_softmax", "X", |c| softmax(c, "LogSoftmax")),
    Rule::new("p_norm", "X", norm),
    Rule::new("reduce_all/all", REDUCED, |c| logical(c, "ReduceMin")),
    Rule::new("reduce_any/any", REDUCED, |c| logical(c, "ReduceMax")),
    Rule::new("reduce_max/max", REDUCED, |c| numeric(c, "ReduceMax")),
    Rule::new("reduce_mean mean/mean", REDUCED, |c| numeric(c, "ReduceMean")),
    Rule::new("reduce_min/min", REDUCED, |c| numeric(c, "ReduceMin")),
    Rule::new("reduce_prod/prod", REDUCED, |c| numeric(c, "ReduceProd")),
    Rule::new("reduce_sum/sum", REDUCED, |c| numeric(c, "ReduceSum")),
    Rule::new("softmax", "X", |c| softmax(c, "Softmax")),
    Rule::several("top_k top_k_v2/topk", "X K|k", top).outputs("Out Indices"),
];

const REDUCED: &str = "X AxisTensor|AxisTensorList|dim";

fn reduce(c: &Call, op_type: &str, x: &str) -> Result<String> {
    const AXES: &str = "dim|axis";
    let all = c.flag("reduce_all|asvector", false)? || c.ints(AXES)?.is_empty();
    let axes = if all { String::new() } else { c.list(AXES)? };
    let keeps = Int(c.int("keep_dim|keepdim", 0)?);
    c.ranked_as_declared(c.node_with(op_type, &[x, &axes], &[("keepdims", keeps)]))
}

fn numeric(c: &Call, op_type: &str) -> Result<String> {
    reduce(c, op_type, &c.converted(c.input("X")?, c.output(0)?.dtype))
}

fn logical(c: &Call, op_type: &str) -> Result<String> {
    let flags = c.cast(&c.converted(c.input("X")?, DType::Bool), DType::I32);
    Ok(c.cast(&reduce(c, op_type, &flags)?, DType::Bool))
}

fn norm(c: &Call) -> Result<String> {
    let x = c.input("X")?.name;
    match c.float("porder", 2.0)? {
        1.0 => reduce(c, "ReduceL1", x),
        2.0 => reduce(c, "ReduceL2", x),
        order => bail!(Unsupported, "its order is {order}; only 1 and 2 are supported"),
    }
}

/// The input and the axis, or the flattened input if the operation asks for that.
fn line(c: &Call) -> Result<(String, i64)> {
    let x = c.input("X")?.name;
    Ok(match c.flag("flatten", false)? {
        true => (c.reshape(x, &[-1]), 0),
        false => (x.to_owned(), c.int("axis", -1)?),
    })
}

fn position(c: &Call, op_type: &str) -> Result<String> {
    let ((x, axis), output) = (line(c)?, c.output(0)?);
    let settings = [("axis", Int(axis)), ("keepdims", Int(c.int("keepdims", 0)?))];
    let mut found = c.cast(&c.node_with(op_type, &[&x], &settings), output.dtype);
    if c.flag("flatten", false)? {
        found = c.reshape(&found, &vec![1; output.shape.len()]);
    }
    c.ranked_as_declared(found)
}

fn cumsum(c: &Call) -> Result<String> {
    let (x, axis) = line(c)?;
    let settings =
        [("exclusive", Int(c.int("exclusive", 0)?)), ("reverse", Int(c.int("reverse", 0)?))];
    Ok(c.node_with("CumSum", &[&x, &c.scalar(DType::I64, axis as f64)], &settings))
}

fn softmax(c: &Call, op_type: &str) -> Result<String> {
    Ok(c.node_with(op_type, &[c.input("X")?.name], &[("axis", Int(c.int("axis", -1)?))]))
}

fn top(c: &Call) -> Result<Vec<String>> {
    let settings = [("axis", Int(c.int("axis", -1)?)), ("largest", Int(c.int("largest", 1)?))];
    Ok(c.node_of_many("TopK", &[c.input("X")?.name, &c.list("k")?], &settings, 2))
}

fn sort(c: &Call) -> Result<Vec<String>> {
    let x = c.input("X")?;
    let axis = x.axis(c.int("axis", -1)?)?;
    let settings = [("axis", Int(axis)), ("largest", Int(c.int("descending", 0)?))];
    Ok(c.node_of_many("TopK", &[x.name, &c.sizes(x.name, axis, axis + 1)], &settings, 2))
}
