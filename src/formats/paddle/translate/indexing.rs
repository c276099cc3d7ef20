//! Operators that pick elements, or replace them.

use super::call::Call;
use super::rule::Rule;
use crate::error::{Result, ensure};
use crate::ops::Attribute::Int;
use crate::tensor::{DType, checked_shape};

pub const RULES: &[Rule] = &[
    Rule::new("flip", "X", flip),
    Rule::new("gather", "X Index Axis|axis", gather),
    Rule::new("gather_nd", "X Index", |c| {
        Ok(c.node("GatherND", &[c.input("X")?.name, &c.converted(c.input("Index")?, DType::I64)]))
    }),
    Rule::new("index_select", "X Index", gather),
    Rule::new("lookup_table_v2/embedding", "Ids W", embedding),
    Rule::new("masked_select", "X Mask", masked_select).outputs("Y"),
    Rule::new("roll", "X ShiftsTensor|shifts", roll),
    Rule::new("set_value", SET_VALUE, set_value),
    Rule::new("/set_value_with_tensor", "Input ValueTensor starts ends steps", set_value),
    Rule::new("slice strided_slice", SLICE, slice),
    Rule::new("take_along_axis", "Input Index", |c| {
        let inputs = [c.input("Input")?.name, c.input("Index")?.name];
        Ok(c.node_with("GatherElements", &inputs, &[("axis", Int(c.required_int("Axis|axis")?))]))
    })
    .outputs("Result"),
    Rule::new("tril_triu/tril", "X", |c| triangle(c, !c.flag("lower", true)?)),
    Rule::new("/triu", "X", |c| triangle(c, true)),
    Rule::new("where_index/nonzero", "Condition", |c| Ok(nonzero(c, c.input("Condition")?.name))),
];

const SLICE: &str = "Input StartsTensor|StartsTensorList|starts EndsTensor|EndsTensorList|ends \
                     StridesTensor|StridesTensorList|strides|steps";
const SET_VALUE: &str = "Input StartsTensorList|starts EndsTensorList|ends StepsTensorList|steps";

/// The part of `x` that the operation's axes, starts, ends and steps name.
fn cut(c: &Call, x: &str) -> Result<String> {
    const STEPS: &str = "strides|steps";
    let has_steps = c.is_computed(STEPS)? || !c.ints(STEPS)?.is_empty();
    let steps = if has_steps { c.list(STEPS)? } else { String::new() };
    let mut ends = c.list("ends")?;
    if has_steps && c.program().predates_paddle_3 {
        // Going backwards, -1 is the place before the first element, and not the last element.
        let [zero, before, least] = [0, -1, i64::MIN].map(|int| c.constant_list(&[int]));
        let tests = [c.node("Less", &[&steps, &zero]), c.node("Equal", &[&ends, &before])];
        ends = c.node("Where", &[&c.node("And", &[&tests[0], &tests[1]]), &least, &ends]);
    }
    Ok(c.node("Slice", &[x, &c.list("starts")?, &ends, &c.list("axes")?, &steps]))
}

fn slice(c: &Call) -> Result<String> {
    let part = cut(c, c.input("Input")?.name)?;
    c.ranked_as_declared(c.squeeze(&part, &c.ints("decrease_axis")?))
}

/// Cuts a tensor of the elements' positions, and scatters the value to those that are left.
fn set_value(c: &Call) -> Result<String> {
    let x = c.input("Input")?;
    ensure!(c.ints("none_axes")?.is_empty(), Unsupported, "its index adds axes");
    let value = match c.optional("ValueTensor")? {
        Some(value) => c.converted(value, x.dtype),
        None => {
            let values = c.numbers(super::creation::VALUES)?;
            c.constant(x.dtype, &checked_shape(&c.ints("shape")?)?, values)
        }
    };
    let shape = c.shape(x.name);
    let positions = c.reshape_to(&c.count_to(&c.node("Size", &[x.name])), &shape);
    let positions = c.squeeze(&cut(c, &positions)?, &c.ints("decrease_axes")?);
    let value = c.node("Expand", &[&value, &c.shape(&positions)]);
    let [x, positions, value] = [x.name, &positions, &value].map(|x| c.reshape(x, &[-1]));
    Ok(c.reshape_to(&c.node("ScatterElements", &[&x, &positions, &value]), &shape))
}

fn flip(c: &Call) -> Result<String> {
    let axes = c.ints("axis")?;
    let [back, end] = [-1, i64::MIN].map(|int| c.constant_list(&vec![int; axes.len()]));
    Ok(c.node("Slice", &[c.input("X")?.name, &back, &end, &c.constant_list(&axes), &back]))
}

fn roll(c: &Call) -> Result<String> {
    let (x, shifts) = (c.input("X")?, c.list("shifts")?);
    let along = |x: &str, index: i64, axis: i64| {
        let size = c.sizes(x, axis, axis + 1);
        let moved = c.node("Sub", &[&c.count_to(&size), &c.slice(&shifts, 0, index, index + 1)]);
        c.node_with("Gather", &[x, &c.node("Mod", &[&moved, &size])], &[("axis", Int(axis))])
    };
    let axes = c.ints("axis")?;
    if axes.is_empty() {
        return Ok(c.reshape_to(&along(&c.reshape(x.name, &[-1]), 0, 0), &c.shape(x.name)));
    }
    let step = |rolled: String, (index, axis)| Ok(along(&rolled, index, x.axis(axis)?));
    (0..).zip(axes).try_fold(x.name.to_owned(), step)
}

fn gather(c: &Call) -> Result<String> {
    let index = c.input("Index")?;
    // A column of indices passes for a list.
    let index = c.squeeze(index.name, if index.rank() == 2 { &[1] } else { &[] });
    Ok(c.node_with(
        "Gather",
        &[c.input("X")?.name, &index],
        &[("axis", Int(c.int("axis|dim", 0)?))],
    ))
}

fn embedding(c: &Call) -> Result<String> {
    let (ids, table, padding) = (c.input("Ids")?, c.input("W")?, c.int("padding_idx", -1)?);
    let rows = c.node("Gather", &[table.name, ids.name]);
    if padding < 0 {
        return Ok(rows);
    }
    let is_padding = c.node("Equal", &[ids.name, &c.scalar(ids.dtype, padding as f64)]);
    Ok(c.node("Where", &[&c.unsqueeze(&is_padding, &[-1]), &c.scalar(table.dtype, 0), &rows]))
}

fn nonzero(c: &Call, x: &str) -> String {
    c.transpose(&c.node("NonZero", &[x]), [1, 0])
}

fn masked_select(c: &Call) -> Result<String> {
    let (x, mask) = (c.input("X")?.name, c.input("Mask")?.name);
    let spread = |x, other| c.node("Expand", &[x, &c.shape(other)]);
    Ok(c.node("GatherND", &[&spread(x, mask), &nonzero(c, &spread(mask, x))]))
}

fn triangle(c: &Call, upper: bool) -> Result<String> {
    let inputs = [c.input("X")?.name, &c.number("diagonal", DType::I64)?];
    Ok(c.node_with("Trilu", &inputs, &[("upper", Int(upper.into()))]))
}
