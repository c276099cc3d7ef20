//! The subgraph that some nodes induce.

use super::column::{Column, named};
use super::csr::Csr;
use super::cuda;
use super::ids::{Ids, id_array, with_ids};
use super::numbering::Numbering;
use super::options::EdgeIds;
use super::support::{Parts, filled, prefetch, try_ranges};
use crate::context::Context;
use crate::error::{Result, error};
use crate::tensor::{Tensor, TensorMap};

/// Nodes whose edges one task lists.
const CHUNK_NODES: usize = 256;
/// Neighbours that are looked up together.
const RUN: usize = 1024;
/// How many nodes ahead a row is asked for.
const AHEAD: usize = 8;

/// An edge's two ends by number, and its position.
type Edge = (u32, u32, usize);

impl Csr {
    /// Gives the distinct `nodes` by first appearance, and every edge between two of them: `rows`
    /// and `cols` as positions in `nodes`, and `edge_ids` if asked for. The edges are in the order
    /// of `rows`, and then as they are stored.
    pub fn subgraph(
        &self,
        context: &Context,
        nodes: &Tensor,
        edge_ids: EdgeIds,
    ) -> Result<TensorMap> {
        let context = &self.context_for(context)?;
        if let Some(placed) = self.placed() {
            let graph = (placed, self.node_count());
            return cuda::subgraph(context, graph, nodes, edge_ids.wanted_of(self));
        }
        let given = id_array(context, nodes, "nodes")?;
        let (given, recycler) = (Ids::of(&given), context.new_recycler(0));
        let end = given.check_below(context, self.node_count(), "nodes")?;
        let (mut numbering, mut nodes) =
            (Numbering::default(), Column::with_capacity(&recycler, 0)?);
        let mut ids = filled(given.len(), 0)?;
        given.copy_to(0, &mut ids);
        // Most lookups fail, which takes long in a table that is not nearly empty.
        numbering.reserve(context, &recycler, &mut nodes, 4 * ids.len(), end)?;
        numbering.number(&mut ids, &mut nodes);

        let mut chunks = filled(nodes.len().div_ceil(CHUNK_NODES), Vec::new())?;
        let (count, parts) = (chunks.len(), Parts::new(&mut chunks));
        try_ranges(context, count, 1, |mut range| {
            range.try_for_each(|chunk| {
                let edges = self.edges_among(nodes.values(), chunk * CHUNK_NODES, &numbering)?;
                // SAFETY: each chunk is listed once.
                unsafe { parts.set(chunk, edges) };
                Ok(())
            })
        })?;

        let column = |value: &dyn Fn(&Edge) -> i64| {
            let mut column = Column::unwritten(&recycler, chunks.iter().map(Vec::len).sum())?;
            let pairs = column.values_mut().iter_mut().zip(chunks.iter().flatten());
            pairs.for_each(|(place, edge)| *place = value(edge));
            Ok(column)
        };
        let stored = self.edge_data().edge_ids.as_ref().map(Ids::of);
        let id = |&(.., position): &Edge| stored.map_or(position as i64, |ids| ids.at(position));
        named([
            ("nodes", Some(nodes)),
            ("rows", Some(column(&|edge| edge.0.into())?)),
            ("cols", Some(column(&|edge| edge.1.into())?)),
            ("edge_ids", edge_ids.wanted_of(self).then(|| column(&id)).transpose()?),
        ])
    }

    /// The edges from one chunk of the nodes to any of them.
    fn edges_among(&self, nodes: &[i64], first: usize, numbering: &Numbering) -> Result<Vec<Edge>> {
        let (indptr, indices) = (Ids::of(self.indptr()), Ids::of(self.indices()));
        let span = |&node: &i64| {
            if (node as usize) < self.row_count() { indptr.span(node as usize) } else { 0..0 }
        };
        let spans = Vec::from_iter(nodes[first..].iter().take(CHUNK_NODES).map(span));
        let (mut edges, mut run) = (Vec::new(), [0; RUN]);
        for (index, span) in spans.iter().enumerate() {
            if let Some(later) = spans.get(index + AHEAD) {
                with_ids!(indices, indices => prefetch(indices, later.start));
            }
            for start in span.clone().step_by(RUN) {
                let run = &mut run[..RUN.min(span.end - start)];
                indices.copy_to(start, run);
                numbering.find(run);
                let no_room = |_| error!(OutOfMemory, "cannot allocate the edges of a subgraph");
                edges.try_reserve(run.len()).map_err(no_room)?;
                let found = run.iter().zip(start..).filter(|(column, _)| **column >= 0);
                edges
                    .extend(found.map(|(&column, at)| ((first + index) as u32, column as u32, at)));
            }
        }
        Ok(edges)
    }
}
