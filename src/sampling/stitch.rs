//! Puts the answers of a graph's partitions back in the order of the request.

use super::column::{Column, named};
use super::cuda;
use super::ids::{Ids, check_counts, id_array};
use super::support::filled;
use crate::context::Context;
use crate::device::Device;
use crate::error::{Error, Result, bail, ensure, error};
use crate::tensor::{Tensor, TensorMap};

/// Merges the draws for a request of `count` nodes into one, with `neighbors`, `counts` and perhaps
/// `edge_ids`.
///
/// Each part has those arrays for the nodes that it answered, and their `positions` in the request.
/// Either all parts have `edge_ids` or none does. A node that no part answered gets a count of 0.
/// It runs on the context's device, wherever the parts are.
pub fn stitch(context: &Context, count: usize, parts: &[&TensorMap]) -> Result<TensorMap> {
    match context.device() {
        Device::CPU => stitch_on_host(context, count, parts),
        _ => cuda::stitch(context, count, parts),
    }
}

pub fn stitch_on_host(context: &Context, count: usize, parts: &[&TensorMap]) -> Result<TensorMap> {
    let has_edge_ids = parts.iter().any(|part| part.get("edge_ids").is_some());
    let blame = |index: usize| move |error: Error| error.about(format_args!("part {index}"));
    let mut counts = filled(count, UNANSWERED)?;
    let mut checked = Vec::new();
    for (index, part) in parts.iter().enumerate() {
        let part = Part::new(context, part, has_edge_ids).map_err(blame(index))?;
        part.note_counts(context, &mut counts).map_err(blame(index))?;
        checked.push(part);
    }
    let (mut starts, mut total) = (filled(count, 0)?, 0);
    for (start, count) in starts.iter_mut().zip(&mut counts) {
        (*start, *count) = (total, (*count).max(0));
        total += *count as usize;
    }

    let recycler = context.new_recycler(0);
    let merge = |array: fn(&Part) -> Option<&Tensor>| {
        let mut merged = Column::unwritten(&recycler, total)?;
        for (part, values) in checked.iter().filter_map(|part| Some((part, array(part)?))) {
            part.scatter(Ids::of(values), &starts, merged.values_mut());
        }
        Ok(merged)
    };
    named([
        ("neighbors", Some(merge(|part| Some(&part.neighbors))?)),
        ("counts", Some(Column::copy_of(&recycler, &counts)?)),
        ("edge_ids", has_edge_ids.then(|| merge(|part| part.edge_ids.as_ref())).transpose()?),
    ])
}

const UNANSWERED: i64 = -1;

/// Arrays of the right lengths, on the context's device.
pub struct Part {
    pub positions: Tensor,
    pub neighbors: Tensor,
    pub counts: Tensor,
    pub edge_ids: Option<Tensor>,
}

impl Part {
    pub fn new(context: &Context, arrays: &TensorMap, has_edge_ids: bool) -> Result<Self> {
        let array = |name| {
            let array = arrays.get(name).ok_or_else(|| error!(InvalidArgument, "it has no {name}"));
            id_array(context, array?, name)
        };
        let like = |name, model: &Tensor| {
            let array = array(name)?;
            let (length, needed) = (array.element_count(), model.element_count());
            ensure!(
                length == needed,
                InvalidArgument,
                "{name} has length {length}; expected {needed}"
            );
            Ok(array)
        };
        let (positions, neighbors) = (array("positions")?, array("neighbors")?);
        let counts = like("counts", &positions)?;
        let edge_ids = has_edge_ids.then(|| like("edge_ids", &neighbors)).transpose()?;
        Ok(Self { positions, neighbors, counts, edge_ids })
    }

    fn note_counts(&self, context: &Context, all_counts: &mut [i64]) -> Result<()> {
        let (positions, counts) = (Ids::of(&self.positions), Ids::of(&self.counts));
        check_counts(counts, self.neighbors.element_count())?;
        positions.check_below(context, all_counts.len(), "positions")?;
        for index in 0..positions.len() {
            let at = positions.at(index);
            if std::mem::replace(&mut all_counts[at as usize], counts.at(index)) != UNANSWERED {
                bail!(InvalidArgument, "positions[{index}] is {at}; expected one not yet answered");
            }
        }
        Ok(())
    }

    fn scatter(&self, values: Ids<'_>, starts: &[usize], merged: &mut [i64]) {
        let (positions, counts, mut next) = (Ids::of(&self.positions), Ids::of(&self.counts), 0);
        for index in 0..positions.len() {
            let (start, count) = (starts[positions.at(index) as usize], counts.at(index) as usize);
            values.copy_to(next, &mut merged[start..start + count]);
            next += count;
        }
    }
}
