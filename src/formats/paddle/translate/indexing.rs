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

const STEPS: &str = "strides|steps";

fn has_steps(c: &Call) -> Result<bool> {
    Ok(c.is_computed(STEPS)? || !c.ints(STEPS)?.is_empty())
}

/// The part of `x` that the operation's axes, starts and steps name with these ends.
fn cut(c: &Call, x: &str, mut ends: String) -> Result<String> {
    let steps = if has_steps(c)? { c.list(STEPS)? } else { String::new() };
    if has_steps(c)? && c.program().predates_paddle_3 {
        // Going backwards, -1 is the place before the first element, and not the last element.
        let is_before = c.node("And", &[&goes_backwards(c)?, &equals(c, &ends, -1)]);
        ends = c.node("Where", &[&is_before, &c.constant_list(&[i64::MIN]), &ends]);
    }
    Ok(c.node("Slice", &[x, &c.list("starts")?, &ends, &c.list("axes")?, &steps]))
}

fn goes_backwards(c: &Call) -> Result<String> {
    Ok(c.node("Less", &[&c.list(STEPS)?, &c.constant_list(&[0])]))
}

fn equals(c: &Call, list: &str, int: i64) -> String {
    c.node("Equal", &[list, &c.constant_list(&[int])])
}

/// The ends. An index that is computed runs to itself plus 1, which for the last element is 0.
fn ends(c: &Call, dropped_axes: &[i64]) -> Result<String> {
    let ends = c.list("ends")?;
    if dropped_axes.is_empty() || !c.is_computed("ends")? {
        return Ok(ends);
    }
    let end_of = |axis| if dropped_axes.contains(&axis) { i64::MAX } else { 0 };
    let in_place_of_zero = Vec::from_iter(c.ints("axes")?.into_iter().map(end_of));
    let is_last = c.node("And", &[&equals(c, &c.list("starts")?, -1), &equals(c, &ends, 0)]);
    Ok(c.node("Where", &[&is_last, &c.constant_list(&in_place_of_zero), &ends]))
}

fn slice(c: &Call) -> Result<String> {
    let (x, dropped_axes) = (c.input("Input")?.name, c.ints("decrease_axis")?);
    let mut ends = ends(c, &dropped_axes)?;
    if has_steps(c)? && c.program().predates_paddle_3 {
        // Going backwards, an end that is before the first element stops short of that.
        let first = c.node("Neg", &[&c.node("Gather", &[&c.shape(x), &c.list("axes")?])]);
        let is_beyond = c.node("And", &[&goes_backwards(c)?, &c.node("Less", &[&ends, &first])]);
        ends = c.node("Where", &[&is_beyond, &c.constant_list(&[0]), &ends]);
    }
    c.ranked_as_declared(c.squeeze(&cut(c, x, ends)?, &dropped_axes))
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
    let dropped_axes = c.ints("decrease_axes")?;
    let positions = c.squeeze(&cut(c, &positions, ends(c, &dropped_axes)?)?, &dropped_axes);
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
