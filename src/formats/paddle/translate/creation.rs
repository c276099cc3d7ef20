//! Operators that make tensors from numbers and shapes.

use super::call::Call;
use super::rule::Rule;
use crate::error::{Result, ensure, error};
use crate::tensor::{DType, MAX_RANK, Scalar, checked_shape};

pub const RULES: &[Rule] = &[
    Rule::new("assign_value", "", assign_value),
    Rule::new("fill_any_like/full_like", "X value", |c| fill(c, &c.shape(c.input("X")?.name))),
    Rule::new("fill_constant/full", "", full),
    Rule::new("fill_constant_batch_size_like/full_batch_size_like", "Input", full_batch),
    Rule::new("/full_int_array", "", |c| Ok(c.constant_list(&c.ints("value")?))),
    Rule::new("/full_with_tensor", "value shape", |c| fill(c, &c.list("shape")?)),
    Rule::new("linspace", "Start Stop Num", linspace),
    Rule::several("meshgrid", "X", meshgrid),
    Rule::new("one_hot_v2/one_hot", "X depth_tensor|depth", one_hot),
    Rule::new("range/arange", "Start End Step", range),
    Rule::new("shape/shape shape64", "Input", |c| measure(c, "Shape")),
    Rule::new("size/numel", "Input", |c| c.ranked_as_declared(measure(c, "Size")?)),
];

const VALUE: &str = "ValueTensor|value";

/// Older files have an attribute for each dtype.
pub const VALUES: &str = "values|fp32_values|fp64_values|int32_values|int64_values|bool_values";

fn measure(c: &Call, op_type: &str) -> Result<String> {
    Ok(c.cast(&c.node(op_type, &[c.input("Input")?.name]), c.output(0)?.dtype))
}

fn assign_value(c: &Call) -> Result<String> {
    let values = c.numbers(VALUES)?;
    Ok(c.constant(c.output(0)?.dtype, &checked_shape(&c.ints("shape")?)?, values))
}

/// The attribute `value` is a float, so it is also given as text, which is exact.
fn fixed_value(c: &Call) -> Result<Scalar> {
    let text = c.text("str_value", "");
    let parsed = text.parse().map(Scalar::Int).or_else(|_| text.parse().map(Scalar::Float));
    let numbers = c.numbers(VALUE)?;
    let exact = parsed.ok().filter(|_| !c.has_input(VALUE));
    exact.or(numbers.first().copied()).ok_or_else(|| error!(InvalidData, "it has no value"))
}

fn fill(c: &Call, shape: &str) -> Result<String> {
    let dtype = c.output(0)?.dtype;
    let value = match c.is_computed(VALUE)? {
        true => c.number(VALUE, dtype)?,
        false => c.constant(dtype, &[], vec![fixed_value(c)?]),
    };
    Ok(c.node("Expand", &[&value, shape]))
}

fn full(c: &Call) -> Result<String> {
    const SHAPE: &str = "ShapeTensor|ShapeTensorList|shape";
    // Axes and the like come as one element, which other rules must be able to see.
    if !c.is_computed(SHAPE)? && !c.is_computed(VALUE)? {
        let shape = checked_shape(&c.ints(SHAPE)?)?;
        if shape.iter().all(|&size| size == 1) {
            return Ok(c.constant(c.output(0)?.dtype, &shape, vec![fixed_value(c)?]));
        }
    }
    fill(c, &c.list(SHAPE)?)
}

/// One size of its shape is taken from the input.
fn full_batch(c: &Call) -> Result<String> {
    let input = c.input("Input")?;
    let (source, target) = (input.axis(c.int("input_dim_idx", 0)?)?, c.int("output_dim_idx", 0)?);
    let size = |(axis, size)| match axis == target {
        true => c.sizes(input.name, source, source + 1),
        false => c.constant_list(&[size]),
    };
    fill(c, &c.concat(&Vec::from_iter((0..).zip(c.ints("shape")?).map(size)), 0))
}

fn range(c: &Call) -> Result<String> {
    let dtype = c.output(0)?.dtype;
    let [start, end, step] = ["Start", "End", "Step"].map(|name| c.number(name, dtype));
    Ok(c.node("Range", &[&start?, &end?, &step?]))
}

fn linspace(c: &Call) -> Result<String> {
    let [start, stop, count] = ["Start", "Stop", "Num"].map(|name| c.number(name, DType::F64));
    let (start, one) = (start?, c.scalar(DType::F64, 1));
    let intervals = c.node("Max", &[&c.node("Sub", &[&count?, &one]), &one]);
    let step = c.node("Div", &[&c.node("Sub", &[&stop?, &start]), &intervals]);
    let steps = c.cast(&c.count_to(&c.number("Num", DType::I64)?), DType::F64);
    Ok(c.cast(&c.node("Add", &[&start, &c.node("Mul", &[&steps, &step])]), c.output(0)?.dtype))
}

fn meshgrid(c: &Call) -> Result<Vec<String>> {
    let lines = Vec::from_iter(c.inputs("X")?.iter().map(|line| c.reshape(line.name, &[-1])));
    let rank = lines.len();
    ensure!(rank <= MAX_RANK, InvalidData, "it has {rank} inputs; expected at most {MAX_RANK}");
    let shape = c.concat(&Vec::from_iter(lines.iter().map(|line| c.shape(line))), 0);
    let spread = |(axis, line): (i64, &String)| {
        let others = Vec::from_iter((0..lines.len() as i64).filter(|&other| other != axis));
        c.node("Expand", &[&c.unsqueeze(line, &others), &shape])
    };
    Ok((0..).zip(&lines).map(spread).collect())
}

fn one_hot(c: &Call) -> Result<String> {
    let ids = c.unsqueeze(&c.converted(c.input("X")?, DType::I64), &[-1]);
    let classes = c.count_to(&c.number("depth", DType::I64)?);
    Ok(c.cast(&c.node("Equal", &[&ids, &classes]), c.output(0)?.dtype))
}
