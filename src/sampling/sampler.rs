//! The neighbour sampler: checks a request, and lends it a key and scratch memory.

use std::fmt;
use std::sync::Arc;

use super::column::{Column, named};
use super::csr::Csr;
use super::cuda::GpuSampler;
use super::draw::{Drawer, Picks};
use super::hetero::HeteroCsr;
use super::ids::{Ids, id_array};
use super::options::{self, SamplerOptions};
use super::random::{Generator, Key};
use super::tables::Tables;
use super::walk::{Scratch, Walk};
use crate::context::Context;
use crate::device::Device;
use crate::error::{Error, Result, bail, ensure};
use crate::memory::{Idle, Recycler};
use crate::tensor::{Tensor, TensorMap};

/// Idle buffers are kept for about this many batches, each with up to four arrays for a type.
const SPARE_BATCHES: usize = 4;

/// Samples neighbours hop by hop, and numbers the nodes that it finds.
///
/// Each call advances the generator. Calls may overlap, and clones share the generator. The arrays
/// of a result are int64, and their memory is reused once nothing refers to it.
#[derive(Clone)]
pub struct NeighborSampler(pub(super) Arc<Setup>);

pub(super) struct Setup {
    pub context: Context,
    pub graph: HeteroCsr,
    /// One for each type of edge.
    pub tables: Vec<Arc<Tables>>,
    /// `hop_count` for each type of edge.
    pub fanouts: Vec<usize>,
    pub hop_count: usize,
    pub options: SamplerOptions,
    pub recycler: Recycler,
    pub generator: Generator,
    idle: Idle<Scratch>,
    /// Present if the graph is on a GPU, which then does all the work.
    pub gpu: Option<GpuSampler>,
}

/// Seeds of one type. They have been checked, unless they are on a GPU, whose kernels do that.
#[derive(Clone)]
pub(super) struct Seeds {
    pub node_type: usize,
    pub ids: Tensor,
    pub times: Option<Tensor>,
}

impl NeighborSampler {
    /// A sampler that draws up to `fanouts[h]` neighbours of each node that hop `h` expands. The
    /// first for a graph's weights or times makes tables, which the graph keeps for later ones.
    pub fn new(
        context: &Context,
        csr: &Csr,
        fanouts: &[i64],
        options: &SamplerOptions,
    ) -> Result<Self> {
        Self::hetero(context, &HeteroCsr::homogeneous(csr), fanouts, options)
    }

    /// The same for several types. `fanouts` has those of the first type of edge, then as many for
    /// the second, and so on.
    pub fn hetero(
        context: &Context,
        graph: &HeteroCsr,
        fanouts: &[i64],
        options: &SamplerOptions,
    ) -> Result<Self> {
        options.check()?;
        let (count, types) = (fanouts.len(), graph.edge_types.len());
        ensure!(types > 0, InvalidArgument, "the graph has no edge types; expected one or more");
        ensure!(
            count.is_multiple_of(types),
            InvalidArgument,
            "there are {count} fanouts; expected equally many for each of {types} edge types"
        );
        let fanouts = fanouts.iter().map(|&given| options::fanout(given)).collect::<Result<_>>()?;
        let context = &graph.edge_types[0].csr.context_for(context)?;
        let tables = graph.edge_types.iter().map(|(name, edges)| {
            let tables = edges.csr.tables(&context.host(), options.weighted, options.temporal);
            tables.map_err(|error| about_type(error, "edge", name))
        });
        let arrays = 4 * (types + graph.node_types.len());
        let mut setup = Setup {
            context: context.clone(),
            graph: graph.clone(),
            tables: tables.collect::<Result<_>>()?,
            fanouts,
            hop_count: count / types,
            options: SamplerOptions { disjoint: options.disjoint || options.temporal, ..*options },
            recycler: context.new_recycler(SPARE_BATCHES * arrays),
            generator: Generator::new(options.seed),
            idle: context.new_idle(),
            gpu: None,
        };
        setup.gpu = GpuSampler::of(&setup)?;
        Ok(Self(Arc::new(setup)))
    }

    /// Starts the sequence of samples that a new sampler with this seed would give.
    pub fn set_seed(&self, seed: u64) {
        self.0.generator.set_seed(seed);
    }

    /// Samples every hop. Each expands only the nodes that the one before it saw first. A temporal
    /// sampler needs a time for each seed, and no other takes any.
    ///
    /// | Array | Holds |
    /// |---|---|
    /// | `nodes` | the distinct seeds, then the other nodes by first appearance |
    /// | `rows`, `cols` | each edge's node and its neighbour, as positions in `nodes` |
    /// | `nodes_per_hop`, `edges_per_hop` | how many each hop added; the seeds count first |
    /// | `local_seeds` | each seed's position in `nodes` |
    /// | `edge_ids` | each edge's id, if asked for |
    /// | `node_seeds` | if disjoint, the position of the seed that each node belongs to |
    pub fn sample(&self, seeds: &Tensor, times: Option<&Tensor>) -> Result<TensorMap> {
        self.0.ensure_homogeneous()?;
        self.sample_checked(&[self.0.check_seeds(0, seeds, times, "seeds")?])
    }

    /// Samples a graph with several types, from seeds and times that are named by their node types.
    /// Each array's name has its type and a dot in front, as in `paper.nodes`.
    pub fn sample_by_type(
        &self,
        seeds: &TensorMap,
        times: Option<&TensorMap>,
    ) -> Result<TensorMap> {
        let setup = &*self.0;
        setup.ensure_hetero()?;
        let mut timed = times.iter().flat_map(|times| times.iter());
        if let Some((name, _)) = timed.find(|(name, _)| seeds.get(name).is_none()) {
            bail!(InvalidArgument, "node type {name:?} has times; expected seeds for them");
        }
        let checked = seeds.iter().map(|(name, ids)| {
            let (node_type, times) =
                (setup.graph.node_type(name)?, times.and_then(|t| t.get(name)));
            setup
                .check_seeds(node_type, ids, times, "seeds")
                .map_err(|e| about_type(e, "node", name))
        });
        self.sample_checked(&checked.collect::<Result<Vec<_>>>()?)
    }

    fn sample_checked(&self, seeds: &[Seeds]) -> Result<TensorMap> {
        let setup = &*self.0;
        setup.generator.advance(1, |ticket| setup.walk(&setup.context, seeds, ticket.key(0)))
    }

    /// Draws up to `fanout` neighbours of each node, repeated ones afresh, and numbers nothing.
    /// It gives `neighbors`, node after node, their `counts`, and `edge_ids` if asked for.
    pub fn draw(&self, nodes: &Tensor, times: Option<&Tensor>, fanout: i64) -> Result<TensorMap> {
        let setup = &*self.0;
        setup.ensure_homogeneous()?;
        let (nodes, fanout) =
            (setup.check_seeds(0, nodes, times, "nodes")?, options::fanout(fanout)?);
        setup.generator.advance(1, |ticket| {
            let key = ticket.key(0).child(0).child(0);
            match &setup.gpu {
                Some(gpu) => gpu.draw(setup, &nodes, fanout, key),
                None => setup.with_scratch(|scratch| setup.draw(scratch, &nodes, fanout, key)),
            }
        })
    }
}

impl Setup {
    pub fn fanout(&self, edge_type: usize, hop: usize) -> usize {
        self.fanouts[edge_type * self.hop_count + hop]
    }

    pub fn ensure_hetero(&self) -> Result<()> {
        ensure!(
            !self.graph.is_homogeneous(),
            InvalidArgument,
            "the sampler's graph has no node types; expected seeds without one"
        );
        Ok(())
    }

    pub fn ensure_homogeneous(&self) -> Result<()> {
        ensure!(
            self.graph.is_homogeneous(),
            InvalidArgument,
            "the sampler's graph has the node types {:?}; expected seeds by type",
            Vec::from_iter(self.graph.node_types.keys())
        );
        Ok(())
    }

    pub fn check_seeds(
        &self,
        node_type: usize,
        ids: &Tensor,
        times: Option<&Tensor>,
        name: &str,
    ) -> Result<Seeds> {
        let context =
            if ids.device() == Device::CPU { &self.context.host() } else { &self.context };
        let ids = id_array(context, ids, name)?;
        if ids.device() == Device::CPU {
            Ids::of(&ids).check_below(context, self.graph.node_types[node_type], name)?;
        }
        let times = times.map(|times| id_array(context, times, "times")).transpose()?;
        let count = ids.element_count();
        match (times.as_ref().map(Tensor::element_count), self.options.temporal) {
            (None, true) => bail!(InvalidArgument, "the sampler is temporal; expected times"),
            (Some(_), false) => {
                bail!(InvalidArgument, "times are given; expected a temporal sampler")
            }
            (Some(given), true) if given != count => {
                bail!(InvalidArgument, "times has length {given}; expected {count}, that of {name}")
            }
            _ => Ok(Seeds { node_type, ids, times }),
        }
    }

    /// Samples one batch on the threads or the stream of `context`.
    pub fn walk(&self, context: &Context, seeds: &[Seeds], key: Key) -> Result<TensorMap> {
        if let Some(gpu) = &self.gpu {
            return gpu.walk(self, context, seeds, key);
        }
        let count = seeds.iter().map(|seeds| seeds.ids.element_count()).sum();
        self.with_scratch(|scratch| Walk::new(self, context, scratch, count)?.run(seeds, key))
    }

    /// Scratch memory that a failure may have left in disorder is not used again.
    fn with_scratch<T>(&self, body: impl FnOnce(&mut Scratch) -> Result<T>) -> Result<T> {
        let mut scratch = self.idle.take().unwrap_or_default();
        let result = body(&mut scratch)?;
        self.idle.put(scratch);
        Ok(result)
    }

    fn draw(
        &self,
        scratch: &mut Scratch,
        nodes: &Seeds,
        fanout: usize,
        key: Key,
    ) -> Result<TensorMap> {
        let (csr, pool) = (&self.graph.edge_types[0].csr, self.context.pool());
        let drawer = Drawer::new(self.context.cpu(), csr, &self.tables[0], &self.options, fanout);
        let (ids, times) = (Ids::of(&nodes.ids), nodes.times.as_ref().map(Ids::of));
        let time = |index| times.map_or(0, |times| times.at(index));
        let total = scratch.hop.plan(pool, &drawer, ids.len(), |at| ids.at(at) as usize, time)?;

        let column = |length| Column::unwritten(&self.recycler, length);
        let (mut neighbors, mut counts) = (column(total)?, column(ids.len())?);
        let mut edge_ids =
            self.options.edge_ids.wanted_of(csr).then(|| column(total)).transpose()?;
        let places = counts.values_mut().iter_mut();
        places.zip(scratch.hop.counts()).for_each(|(place, count)| *place = count as i64);
        let ids = edge_ids.as_mut().map(Column::values_mut);
        let picks = Picks { neighbors: neighbors.values_mut(), edge_ids: ids, sources: None };
        scratch.hop.draw(pool, &drawer, key, picks, |_, _| ())?;
        named([("neighbors", Some(neighbors)), ("counts", Some(counts)), ("edge_ids", edge_ids)])
    }
}

fn about_type(error: Error, kind: &str, name: &str) -> Error {
    if name.is_empty() { error } else { error.about(format_args!("{kind} type {name:?}")) }
}

impl fmt::Debug for NeighborSampler {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "NeighborSampler({} hops, {:?})", self.0.hop_count, self.0.options)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sampling::CsrOptions;

    /// Unlike the Python tests, this one also runs on other architectures.
    #[test]
    fn the_samples_of_a_seed_are_the_same_on_every_machine() -> Result<()> {
        let (context, mut options) = (Context::shared()?, CsrOptions::default());
        let vector = |values: Vec<i64>| Tensor::from_vec(&[values.len()], values);
        let weights = Tensor::from_vec(&[1000], Vec::from_iter((0..1000).map(f64::from)))?;
        (options.edge_data.weights, options.column_count) = (Some(weights), Some(1000));
        let (indptr, indices) = (vector(vec![0, 1000])?, vector((0..1000).collect())?);
        let csr = Csr::new(&context, &indptr, &indices, &options)?;
        for (replace, weighted, expected) in [
            (false, false, [176_i64, 282, 129]),
            (true, false, [176, 283, 129]),
            (false, true, [360, 420, 532]),
        ] {
            let law = SamplerOptions { seed: 1, replace, weighted, ..Default::default() };
            let sampler = NeighborSampler::new(&context, &csr, &[], &law)?;
            let draws = sampler.draw(&vector(vec![0])?, None, 3)?;
            assert_eq!(draws.get("neighbors").and_then(Tensor::as_slice), Some(&expected[..]));
        }
        Ok(())
    }
}
