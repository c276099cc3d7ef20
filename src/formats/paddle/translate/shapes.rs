//! Operators that reshape, join and cut tensors.

use super::call::Call;
use super::rule::Rule;
use crate::error::{Result, ensure};
use crate::ops::Attribute::Int;

pub const RULES: &[Rule] = &[
    Rule::new("concat", "X AxisTensor|axis", concat),
    Rule::new("expand_as_v2/expand_as", "X Y", expand_as),
    Rule::new("expand_v2/expand", "X Shape|expand_shapes_tensor|shape", expand),
    Rule::new("flatten flatten2/", "X", |c| {
        Ok(c.node_with("Flatten", &[c.input("X")?.name], &[("axis", Int(c.int("axis", 1)?))]))
    }),
    Rule::new("flatten_contiguous_range/flatten", "X", flatten),
    Rule::new("reshape reshape2", "X ShapeTensor|Shape|shape", |c| {
        Ok(c.node("Reshape", &[c.input("X")?.name, &c.list("shape")?]))
    }),
    Rule::several("split", "X SectionsTensorList|sections AxisTensor|axis", split),
    Rule::several("/split_with_num", "X axis", split),
    Rule::new("squeeze squeeze2", "X axes", squeeze),
    Rule::new("stack", "X", stack).outputs("Y"),
    Rule::new("tile", "X RepeatTimes|repeat_times_tensor|repeat_times", tile),
    Rule::new("transpose transpose2", "X", |c| {
        let x = c.input("X")?;
        let order = c.ints("axis|perm")?.into_iter().map(|axis| x.axis(axis));
        Ok(c.transpose(x.name, order.collect::<Result<Vec<_>>>()?))
    }),
    Rule::several("unbind unstack", "X", unstack).outputs("Out|Y"),
    Rule::new("unsqueeze unsqueeze2", "X AxesTensor|AxesTensorList|axes", |c| {
        // Each axis counts those before it in the list.
        let x = c.input("X")?.name.to_owned();
        Ok(c.ints("axes")?.into_iter().fold(x, |x, axis| c.unsqueeze(&x, &[axis])))
    }),
];

fn concat(c: &Call) -> Result<String> {
    let parts = Vec::from_iter(c.inputs("X")?.iter().map(|part| part.name));
    Ok(c.node_with("Concat", &parts, &[("axis", Int(c.int("axis", 0)?))]))
}

fn stack(c: &Call) -> Result<String> {
    let axis = c.int("axis", 0)?;
    let parts = Vec::from_iter(c.inputs("X")?.iter().map(|part| c.unsqueeze(part.name, &[axis])));
    Ok(c.concat(&parts, axis))
}

fn expand(c: &Call) -> Result<String> {
    // -1 keeps a size, as 1 does in ONNX.
    Ok(c.node("Expand", &[c.input("X")?.name, &c.node("Abs", &[&c.list("shape")?])]))
}

fn expand_as(c: &Call) -> Result<String> {
    let shape = c.optional("Y")?.map_or_else(|| c.list("target_shape"), |y| Ok(c.shape(y.name)))?;
    Ok(c.node("Expand", &[c.input("X")?.name, &shape]))
}

fn tile(c: &Call) -> Result<String> {
    // The input and the repeats line up at their ends.
    let (x, rank) = (c.input("X")?, c.output(0)?.rank());
    let padded = [c.constant_list(&vec![1; rank as usize]), c.list("repeat_times")?];
    let repeats = c.slice(&c.concat(&padded, 0), 0, -rank, i64::MAX);
    Ok(c.node("Tile", &[&c.unsqueeze(x.name, &Vec::from_iter(0..rank - x.rank())), &repeats]))
}

fn flatten(c: &Call) -> Result<String> {
    let x = c.input("X")?;
    if x.rank() == 0 {
        return Ok(c.reshape(x.name, &[1]));
    }
    let (start, stop) = (x.axis(c.int("start_axis", 1)?)?, x.axis(c.int("stop_axis", 1)?)?);
    // A -1 in the shape would fail for a tensor with no elements, such as no detections.
    let sizes = (start..=stop).map(|axis| c.sizes(x.name, axis, axis + 1));
    let joined =
        sizes.fold(c.constant_list(&[1]), |product, size| c.node("Mul", &[&product, &size]));
    let parts = [c.sizes(x.name, 0, start), joined, c.sizes(x.name, stop + 1, x.rank())];
    Ok(c.reshape_to(x.name, &c.concat(&parts, 0)))
}

fn squeeze(c: &Call) -> Result<String> {
    let (x, named) = (c.input("X")?, c.ints("axes")?);
    if named.is_empty() {
        return c.ranked_as_declared(c.node("Squeeze", &[x.name]));
    }
    let mut axes = named.into_iter().map(|axis| x.axis(axis)).collect::<Result<Vec<_>>>()?;
    axes.sort_unstable();
    axes.dedup();
    // Paddle passes over an axis whose size is not 1.
    axes.retain(|&axis| matches!(x.shape[axis as usize], None | Some(1)));
    if c.output(0)?.rank() == x.rank() {
        axes.clear();
    }
    Ok(c.squeeze(x.name, &axes))
}

fn split(c: &Call) -> Result<Vec<String>> {
    let (x, count) = (c.input("X")?, c.output_count());
    let axis = x.axis(c.int("axis", 0)?)?;
    if !c.is_computed("sections")? && c.ints("sections")?.is_empty() {
        return Ok(split_evenly(c, x.name, axis));
    }
    // One section may be -1, for whatever the others leave.
    let sections = c.list("sections")?;
    let total = c.sizes(x.name, axis, axis + 1);
    let parts = (0..count as i64).map(|index| c.slice(&sections, 0, index, index + 1));
    let surplus = parts.fold(total, |left, part| c.node("Sub", &[&left, &part]));
    let is_rest = c.node("Less", &[&sections, &c.constant_list(&[0])]);
    let sections = c.node("Where", &[&is_rest, &c.node("Add", &[&sections, &surplus]), &sections]);
    Ok(c.node_of_many("Split", &[x.name, &sections], &[("axis", Int(axis))], count))
}

fn split_evenly(c: &Call, x: &str, axis: i64) -> Vec<String> {
    let count = c.output_count();
    c.node_of_many("Split", &[x], &[("axis", Int(axis)), ("num_outputs", Int(count as i64))], count)
}

fn unstack(c: &Call) -> Result<Vec<String>> {
    let x = c.input("X")?;
    let axis = x.axis(c.int("axis", 0)?)?;
    ensure!(c.output(0)?.rank() < x.rank(), Unsupported, "its outputs keep the axis");
    Ok(split_evenly(c, x.name, axis).iter().map(|part| c.squeeze(part, &[axis])).collect())
}
