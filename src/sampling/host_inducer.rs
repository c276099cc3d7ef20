//! Numbers the nodes of hops that were drawn elsewhere, on the CPU.

use indexmap::IndexMap;

use super::column::Column;
use super::hetero::entry_name;
use super::ids::{ANY_COUNT, Ids, check_counts, id_array};
use super::inducer::{HeteroHop, Induced, Numberer, unknown_source};
use super::numbering::Numbering;
use crate::context::Context;
use crate::error::Result;
use crate::memory::Recycler;
use crate::tensor::Tensor;

/// Enough for the arrays of a few batches of a few hops.
const SPARE_BUFFERS: usize = 64;

pub struct HostInducer {
    context: Context,
    recycler: Recycler,
    types: IndexMap<String, Known>,
}

struct Known {
    numbering: Numbering,
    nodes: Column,
    /// More than any id so far. It only grows, so that a table seldom has to be replaced.
    end: usize,
}

impl Numberer for HostInducer {
    fn restart(&mut self, seeds: &[(&str, &Tensor)]) -> Result<Vec<Tensor>> {
        let read = |&(name, ids): &(&str, &Tensor)| self.read(ids, &entry_name(name, "seeds"));
        let checked = seeds.iter().map(read).collect::<Result<Vec<_>>>()?;
        for known in self.types.values_mut() {
            known.numbering.clear();
            known.nodes.set_len(0);
        }
        let number = |(&(name, _), (mut ids, end)): (&(&str, _), (Column, usize))| {
            self.number(name, &mut ids, end)?;
            self.nodes_from(name, 0)
        };
        seeds.iter().zip(checked).map(number).collect()
    }

    fn add_hops<'a>(&mut self, hops: &[HeteroHop<'a>]) -> Result<Induced<'a>> {
        let count = |name| self.types.get(name).map_or(0, |known: &Known| known.nodes.len());
        let before =
            IndexMap::from_iter(hops.iter().map(|hop| (hop.target_type, count(hop.target_type))));
        self.try_hops(hops, &before).inspect_err(|_| {
            for (&name, &count) in &before {
                if let Some(known) = self.types.get_mut(name) {
                    known.numbering.truncate(&mut known.nodes, count);
                }
            }
        })
    }
}

impl HostInducer {
    pub fn new(context: &Context) -> Self {
        let recycler = context.new_recycler(SPARE_BUFFERS);
        Self { context: context.clone(), recycler, types: IndexMap::new() }
    }

    /// A copy of some ids to number in place, and the largest plus one.
    fn read(&self, ids: &Tensor, name: &str) -> Result<(Column, usize)> {
        let ids = id_array(&self.context, ids, name)?;
        let end = Ids::of(&ids).check_below(&self.context, ANY_COUNT, name)?;
        let mut copy = Column::unwritten(&self.recycler, ids.element_count())?;
        Ids::of(&ids).copy_to(0, copy.values_mut());
        Ok((copy, end))
    }

    fn number(&mut self, node_type: &str, ids: &mut Column, end: usize) -> Result<()> {
        if !self.types.contains_key(node_type) {
            let nodes = Column::with_capacity(&self.recycler, 0)?;
            let known = Known { numbering: Numbering::default(), nodes, end: 0 };
            self.types.insert(node_type.to_owned(), known);
        }
        let Known { numbering, nodes, end: known_end } = &mut self.types[node_type];
        *known_end = end.next_power_of_two().max(*known_end);
        numbering.reserve(&self.context, &self.recycler, nodes, ids.len(), *known_end)?;
        numbering.number(ids.values_mut(), nodes);
        Ok(())
    }

    fn nodes_from(&self, node_type: &str, first: usize) -> Result<Tensor> {
        Column::copy_of(&self.recycler, &self.types[node_type].nodes.values()[first..])?
            .into_tensor()
    }

    fn try_hops<'a>(
        &mut self,
        hops: &[HeteroHop<'a>],
        before: &IndexMap<&'a str, usize>,
    ) -> Result<Induced<'a>> {
        let mut all_cols = Vec::new();
        for hop in hops {
            let (mut cols, end) =
                self.read(hop.neighbors, "neighbors").map_err(|e| hop.blame(e))?;
            self.number(hop.target_type, &mut cols, end)?;
            all_cols.push(cols);
        }
        let edges = hops.iter().zip(all_cols).map(|(hop, cols)| {
            let rows = self.rows(hop, cols.len()).map_err(|error| hop.blame(error))?;
            Ok((rows.into_tensor()?, cols.into_tensor()?))
        });
        let nodes = before.iter().map(|(&name, &first)| Ok((name, self.nodes_from(name, first)?)));
        Ok(Induced { nodes: nodes.collect::<Result<_>>()?, edges: edges.collect::<Result<_>>()? })
    }

    /// Each source's number, once for each of its neighbours.
    fn rows(&self, hop: &HeteroHop<'_>, edge_count: usize) -> Result<Column> {
        let (mut sources, _) = self.read(hop.sources, "sources")?;
        let counts = hop.checked_counts(&self.context, sources.len())?;
        let counts = Ids::of(&counts);
        check_counts(counts, edge_count)?;
        match self.types.get(hop.source_type) {
            Some(known) => known.numbering.find(sources.values_mut()),
            None => sources.values_mut().fill(-1),
        }
        let (mut rows, mut start) = (Column::unwritten(&self.recycler, edge_count)?, 0);
        for (index, &source) in sources.values().iter().enumerate() {
            if source < 0 {
                let id = self.read(hop.sources, "sources")?.0.values()[index];
                return Err(unknown_source(index, id));
            }
            let count = counts.at(index) as usize;
            rows.values_mut()[start..start + count].fill(source);
            start += count;
        }
        Ok(rows)
    }
}
