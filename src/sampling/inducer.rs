//! Numbers the nodes of hops that were drawn elsewhere, such as on other machines.

use std::fmt;

use indexmap::IndexMap;

use super::column::{Column, named};
use super::hetero::entry_name;
use super::ids::{ANY_COUNT, Ids, check_counts, id_array};
use super::numbering::Numbering;
use crate::context::Context;
use crate::error::{Error, Result, bail, ensure};
use crate::memory::Recycler;
use crate::tensor::{Tensor, TensorMap};

/// Enough for the arrays of a few batches of a few hops.
const SPARE_BUFFERS: usize = 64;

/// Keeps the local ids of one batch from hop to hop. Any id that is not negative will do.
#[derive(Debug)]
pub struct Inducer(HeteroInducer);

impl Inducer {
    /// An inducer that knows no nodes.
    pub fn new(context: &Context) -> Self {
        Self(HeteroInducer::new(context))
    }

    /// Forgets every node, and then numbers the distinct seeds from 0 and gives them.
    pub fn start(&mut self, seeds: &Tensor) -> Result<Tensor> {
        Ok(self.0.restart(&[("", seeds)])?.remove(0))
    }

    /// Takes `counts[i]` neighbours for each of `sources`, which have numbers by then. It gives the
    /// `nodes` that are new, and each edge's source and neighbour by number in `rows` and `cols`.
    pub fn induce(
        &mut self,
        sources: &Tensor,
        neighbors: &Tensor,
        counts: &Tensor,
    ) -> Result<TensorMap> {
        let hop = HeteroHop { source_type: "", target_type: "", sources, neighbors, counts };
        let Induced { mut nodes, mut edges } = self.0.add_hops(&[hop])?;
        let (rows, cols) = edges.pop().unzip();
        named([("nodes", nodes.pop().map(|(_, nodes)| nodes)), ("rows", rows), ("cols", cols)])
    }
}

/// What one hop drew along one type of edge.
#[derive(Clone, Copy, Debug)]
pub struct HeteroHop<'a> {
    /// The node type of `sources`.
    pub source_type: &'a str,
    /// The node type of `neighbors`.
    pub target_type: &'a str,
    /// The nodes that were expanded.
    pub sources: &'a Tensor,
    /// Their neighbours, source after source.
    pub neighbors: &'a Tensor,
    /// How many neighbours each source has.
    pub counts: &'a Tensor,
}

/// An [`Inducer`] with a numbering for each type of node. A type exists once it is mentioned.
pub struct HeteroInducer {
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

struct Induced<'a> {
    nodes: IndexMap<&'a str, Column>,
    /// The rows and columns of each hop.
    edges: Vec<(Column, Column)>,
}

impl HeteroInducer {
    /// An inducer that knows no nodes.
    pub fn new(context: &Context) -> Self {
        let recycler = context.new_recycler(SPARE_BUFFERS);
        Self { context: context.clone(), recycler, types: IndexMap::new() }
    }

    /// Forgets every node, and then numbers and gives the distinct seeds of each named type.
    pub fn start(&mut self, seeds: &TensorMap) -> Result<TensorMap> {
        let (seeds, mut distinct) = (Vec::from_iter(seeds.iter()), TensorMap::new());
        for ((name, _), nodes) in seeds.iter().zip(self.restart(&seeds)?) {
            distinct.insert(*name, nodes);
        }
        Ok(distinct)
    }

    /// Numbers the neighbours of each hop in turn. It gives `TYPE.nodes`, the new nodes of each
    /// target type, and then `0.rows`, `0.cols`, `1.rows` and so on.
    pub fn induce(&mut self, hops: &[HeteroHop<'_>]) -> Result<TensorMap> {
        let (Induced { nodes, edges }, mut result) = (self.add_hops(hops)?, TensorMap::new());
        for (name, nodes) in nodes {
            result.insert(format!("{name}.nodes"), nodes.into_tensor()?);
        }
        for (index, (rows, cols)) in edges.into_iter().enumerate() {
            result.insert(format!("{index}.rows"), rows.into_tensor()?);
            result.insert(format!("{index}.cols"), cols.into_tensor()?);
        }
        Ok(result)
    }

    fn restart(&mut self, seeds: &[(&str, &Tensor)]) -> Result<Vec<Tensor>> {
        let read = |&(name, ids): &(&str, &Tensor)| self.read(ids, &entry_name(name, "seeds"));
        let checked = seeds.iter().map(read).collect::<Result<Vec<_>>>()?;
        for known in self.types.values_mut() {
            known.numbering.clear();
            known.nodes.set_len(0);
        }
        let number = |(&(name, _), (mut ids, end)): (&(&str, _), (Column, usize))| {
            self.number(name, &mut ids, end)?;
            self.nodes_from(name, 0)?.into_tensor()
        };
        seeds.iter().zip(checked).map(number).collect()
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

    fn nodes_from(&self, node_type: &str, first: usize) -> Result<Column> {
        Column::copy_of(&self.recycler, &self.types[node_type].nodes.values()[first..])
    }

    /// A failure leaves the numbering as it was.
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
            Ok((self.rows(hop, cols.len()).map_err(|error| hop.blame(error))?, cols))
        });
        let nodes = before.iter().map(|(&name, &first)| Ok((name, self.nodes_from(name, first)?)));
        Ok(Induced { nodes: nodes.collect::<Result<_>>()?, edges: edges.collect::<Result<_>>()? })
    }

    /// Each source's number, once for each of its neighbours.
    fn rows(&self, hop: &HeteroHop<'_>, edge_count: usize) -> Result<Column> {
        let (mut sources, _) = self.read(hop.sources, "sources")?;
        let counts = id_array(&self.context, hop.counts, "counts")?;
        let (counts, needed) = (Ids::of(&counts), sources.len());
        ensure!(
            counts.len() == needed,
            InvalidArgument,
            "counts has length {}; expected {needed}, that of sources",
            counts.len()
        );
        check_counts(counts, edge_count)?;
        match self.types.get(hop.source_type) {
            Some(known) => known.numbering.find(sources.values_mut()),
            None => sources.values_mut().fill(-1),
        }
        let (mut rows, mut start) = (Column::unwritten(&self.recycler, edge_count)?, 0);
        for (index, &source) in sources.values().iter().enumerate() {
            if source < 0 {
                let id = self.read(hop.sources, "sources")?.0.values()[index];
                bail!(InvalidArgument, "sources[{index}] is {id}; expected a node of this batch");
            }
            let count = counts.at(index) as usize;
            rows.values_mut()[start..start + count].fill(source);
            start += count;
        }
        Ok(rows)
    }
}

impl HeteroHop<'_> {
    fn blame(&self, error: Error) -> Error {
        match (self.source_type, self.target_type) {
            ("", "") => error,
            (source, target) => error.about(format_args!("the hop from {source:?} to {target:?}")),
        }
    }
}

impl fmt::Debug for HeteroInducer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map()
            .entries(self.types.iter().map(|(name, known)| (name, known.nodes.len())))
            .finish()
    }
}
