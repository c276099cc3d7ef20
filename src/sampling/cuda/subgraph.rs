//! The subgraph that some nodes induce, on a GPU.

use super::graph::PlacedCsr;
use super::hop::{Frontier, Hop, Picks};
use super::job::{Job, Span};
use super::numbering::Numbering;
use super::vectors::{IdLimit, named};
use crate::context::Context;
use crate::device::cuda::DevicePtr;
use crate::error::Result;
use crate::sampling::Key;
use crate::tensor::{Tensor, TensorMap};

/// Lists every edge of the nodes, and keeps those whose neighbour is one of them.
pub fn subgraph(
    context: &Context,
    (placed, node_count): (&PlacedCsr, usize),
    nodes: &Tensor,
    has_edge_ids: bool,
) -> Result<TensorMap> {
    let mut job = Job::new(context, 4)?;
    let keys = job.read_ids(nodes, IdLimit { name: "nodes", count: node_count }, None)?;
    let given = Span::of_length(keys.capacity());
    let mut numbering = Numbering::new(context, node_count, given.most)?;
    numbering.number(&mut job, &keys, given)?;

    let (law, key) = (Default::default(), Key::default());
    let hop = Hop { csr: placed.arrays, law, fanout: usize::MAX, key };
    let frontier = Frontier::untagged(&numbering.nodes, Span { end: numbering.count, ..given });
    let mut picks = Picks::new(context, 0, true, has_edge_ids)?;
    let (edges, _) = hop.draw(&mut job, &frontier, &mut picks)?;
    numbering.find(&job, &picks.neighbors, edges, DevicePtr::NULL)?;
    let columns = [&picks.neighbors].into_iter().chain(&picks.sources).chain(&picks.edge_ids);
    let (kept, count) = job.keep(&Vec::from_iter(columns), edges)?;
    job.wait()?;
    let count = job.value(count);
    Ok(named([
        ("nodes", Some(&numbering.nodes), job.value(numbering.count)),
        ("rows", kept.get(1), count),
        ("cols", kept.first(), count),
        ("edge_ids", kept.get(2), count),
    ]))
}
