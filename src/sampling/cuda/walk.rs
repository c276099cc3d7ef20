//! One batch on a GPU: every hop from the seeds outwards.

use super::hop::{Frontier, Hop, MOST_UNCOUNTED, Picks};
use super::job::{Count, Job, Span};
use super::numbering::Numbering;
use super::vectors::{IdLimit, Tags, Vector, named};
use crate::context::Context;
use crate::device::cuda::kernels::{self, CsrArrays, HopLaw, SplitKeysParams};
use crate::error::Result;
use crate::memory::Idle;
use crate::sampling::Key;
use crate::sampling::hetero::entry_name;
use crate::sampling::sampler::{Seeds, Setup};
use crate::sampling::walk::key_layout;
use crate::tensor::{Tensor, TensorMap};

/// What a sampler has for a GPU.
pub struct GpuSampler {
    /// One for each type of edge. The sampler's graphs keep their memory.
    laws: Vec<(CsrArrays, HopLaw)>,
    /// Contexts with streams of their own, for batches that are in flight together.
    lanes: Idle<Context>,
}

impl GpuSampler {
    /// Absent unless the sampler's graphs are on a GPU.
    pub(in crate::sampling) fn of(setup: &Setup) -> Result<Option<Self>> {
        let mut laws = Vec::new();
        for (edges, tables) in setup.graph.edge_types.values().zip(&setup.tables) {
            let Some(placed) = edges.csr.placed() else { return Ok(None) };
            laws.push((placed.arrays, placed.law(&edges.csr, tables, &setup.options)?));
        }
        Ok(Some(Self { laws, lanes: setup.context.new_idle() }))
    }

    /// Runs `body` on a stream that nothing else is queuing work on, and waits for that.
    pub fn in_lane<T>(
        &self,
        context: &Context,
        body: impl FnOnce(&Context) -> Result<T>,
    ) -> Result<T> {
        let new = || context.on_one_thread()?.beside(context.device());
        let lane = self.lanes.take().map_or_else(new, Ok)?;
        let result = body(&lane).and_then(|result| lane.synchronize().map(|()| result));
        self.lanes.put(lane);
        result
    }

    pub(in crate::sampling) fn walk(
        &self,
        setup: &Setup,
        context: &Context,
        seeds: &[Seeds],
        key: Key,
    ) -> Result<TensorMap> {
        let mut walk = Walk::new(setup, context, seeds)?;
        seeds.iter().try_fold(0, |first, seeds| walk.add_seeds(seeds, first))?;
        walk.end_hop();
        for hop in 0..setup.hop_count {
            for edge_type in 0..self.laws.len() {
                let (fanout, key) = (setup.fanout(edge_type, hop), key.child(hop).child(edge_type));
                walk.expand(edge_type, &self.hop(edge_type, fanout, key))?;
            }
            walk.end_hop();
        }
        walk.job.wait()?;
        walk.into_batch()
    }

    pub(in crate::sampling) fn draw(
        &self,
        setup: &Setup,
        nodes: &Seeds,
        fanout: usize,
        key: Key,
    ) -> Result<TensorMap> {
        let (context, length) = (&setup.context, nodes.ids.element_count());
        let mut job = Job::new(context, 2)?;
        let limit = IdLimit { name: "nodes", count: setup.graph.node_types[0] };
        let keys = job.read_ids(&nodes.ids, limit, None)?;
        let times = times_of(setup, context, std::slice::from_ref(nodes))?;
        let frontier = Frontier {
            times: times.as_ref(),
            ..Frontier::untagged(&keys, Span::of_length(length))
        };
        let has_ids = setup.options.edge_ids.wanted_of(&setup.graph.edge_types[0].csr);
        let mut picks = Picks::new(context, 0, false, has_ids)?;
        let (_, counts) = self.hop(0, fanout, key).draw(&mut job, &frontier, &mut picks)?;
        job.wait()?;
        let total = job.value(picks.count);
        Ok(named([
            ("neighbors", Some(&picks.neighbors), total),
            ("counts", Some(&counts), length),
            ("edge_ids", picks.edge_ids.as_ref(), total),
        ]))
    }

    fn hop(&self, edge_type: usize, fanout: usize, key: Key) -> Hop {
        let (csr, law) = self.laws[edge_type];
        Hop { csr, law, fanout, key }
    }
}

/// The times of all the seeds, if the sampler is temporal.
fn times_of(setup: &Setup, context: &Context, seeds: &[Seeds]) -> Result<Option<Vector>> {
    if !setup.options.temporal {
        return Ok(None);
    }
    let parts = || seeds.iter().filter_map(|seeds| seeds.times.as_ref());
    let all = Vector::unwritten(context, parts().map(Tensor::element_count).sum())?;
    parts().try_fold(0, |first, times| {
        let end = first + times.element_count();
        // SAFETY: the vector is new.
        unsafe { all.part(first, end).copy_from(context, times) }.map(|()| end)
    })?;
    Ok(Some(all))
}

struct Nodes {
    numbering: Numbering,
    frontier: Span,
    /// A bound on how many this hop has found so far.
    most_found: usize,
    /// The count after the seeds, and after each hop.
    ends: Vec<Count>,
    local_seeds: Option<Vector>,
}

struct Edges {
    picks: Picks,
    ends: Vec<Count>,
}

struct Walk<'a> {
    setup: &'a Setup,
    job: Job<'a>,
    id_bits: u32,
    key_end: Option<usize>,
    times: Option<Vector>,
    nodes: Vec<Nodes>,
    edges: Vec<Edges>,
}

impl<'a> Walk<'a> {
    fn new(setup: &'a Setup, context: &'a Context, seeds: &[Seeds]) -> Result<Self> {
        let seed_count = seeds.iter().map(|seeds| seeds.ids.element_count()).sum();
        let (id_bits, key_end) = key_layout(setup, seed_count)?;
        let (node_room, edge_room) = forecast(setup, seeds, key_end);
        let nodes = setup.graph.node_types.values().zip(node_room).map(|(&count, room)| {
            Ok(Nodes {
                numbering: Numbering::new(context, key_end.unwrap_or(count), room)?,
                frontier: Span::of_length(0),
                most_found: 0,
                ends: Vec::new(),
                local_seeds: None,
            })
        });
        let edges = setup.graph.edge_types.values().zip(edge_room).map(|(edges, room)| {
            let has_ids = setup.options.edge_ids.wanted_of(&edges.csr);
            Ok(Edges { picks: Picks::new(context, room, true, has_ids)?, ends: Vec::new() })
        });
        Ok(Self {
            setup,
            job: Job::new(context, 2 * (seeds.len() + setup.fanouts.len()))?,
            id_bits,
            key_end,
            times: times_of(setup, context, seeds)?,
            nodes: nodes.collect::<Result<_>>()?,
            edges: edges.collect::<Result<_>>()?,
        })
    }

    /// Numbers the seeds of one type, which follow `first` others, and gives the count of both.
    fn add_seeds(&mut self, seeds: &Seeds, first: usize) -> Result<usize> {
        let types = &self.setup.graph.node_types;
        let (name, &count) = types.get_index(seeds.node_type).expect("the type was checked");
        let name = match name.as_str() {
            "" => "seeds".to_owned(),
            _ => format!("node type {name:?}: seeds"),
        };
        let tags = self.key_end.map(|_| Tags { first, id_bits: self.id_bits });
        let local = self.job.read_ids(&seeds.ids, IdLimit { name: &name, count }, tags)?;
        let (nodes, length) = (&mut self.nodes[seeds.node_type], local.capacity());
        nodes.numbering.number(&mut self.job, &local, Span::of_length(length))?;
        (nodes.most_found, nodes.local_seeds) = (length, Some(local));
        Ok(first + length)
    }

    /// The nodes that this hop found are those that the next one expands.
    fn end_hop(&mut self) {
        for nodes in &mut self.nodes {
            let most = std::mem::take(&mut nodes.most_found).min(nodes.numbering.nodes.capacity());
            nodes.frontier = Span { first: nodes.frontier.end, end: nodes.numbering.count, most };
            nodes.ends.push(nodes.numbering.count);
        }
    }

    fn expand(&mut self, index: usize, hop: &Hop) -> Result<()> {
        let (edge_type, edges) = (&self.setup.graph.edge_types[index], &mut self.edges[index]);
        let Nodes { numbering, frontier: span, .. } = &self.nodes[edge_type.source];
        if span.most > 0 && hop.fanout > 0 {
            let (id_bits, times) = (self.id_bits, self.times.as_ref());
            let frontier = Frontier { keys: &numbering.nodes, span: *span, id_bits, times };
            let (added, _) = hop.draw(&mut self.job, &frontier, &mut edges.picks)?;
            let target = &mut self.nodes[edge_type.target];
            target.numbering.number(&mut self.job, &edges.picks.neighbors, added)?;
            target.most_found += added.most;
        }
        edges.ends.push(edges.picks.count);
        Ok(())
    }

    fn into_batch(self) -> Result<TensorMap> {
        let (graph, mut batch) = (&self.setup.graph, TensorMap::new());
        for (name, nodes) in graph.node_types.keys().zip(&self.nodes) {
            let mut add = |array, tensor| batch.insert(entry_name(name, array), tensor);
            let (keys, count) = (&nodes.numbering.nodes, self.job.value(nodes.numbering.count));
            add("nodes", keys.part(0, count));
            add("nodes_per_hop", self.per_hop(&nodes.ends)?);
            if let Some(local_seeds) = &nodes.local_seeds {
                add("local_seeds", local_seeds.part(0, local_seeds.capacity()));
            }
            if self.key_end.is_some() {
                add("node_seeds", self.split_keys(keys, count)?);
            }
        }
        for (name, Edges { picks, ends }) in graph.edge_types.keys().zip(&self.edges) {
            let mut add = |array, tensor| batch.insert(entry_name(name, array), tensor);
            let part = |vector: &Vector| vector.part(0, self.job.value(picks.count));
            picks.sources.iter().for_each(|sources| add("rows", part(sources)));
            add("cols", part(&picks.neighbors));
            add("edges_per_hop", self.per_hop(ends)?);
            picks.edge_ids.iter().for_each(|ids| add("edge_ids", part(ids)));
        }
        Ok(batch)
    }

    /// These stay on the host, where they are used to cut the other arrays.
    fn per_hop(&self, ends: &[Count]) -> Result<Tensor> {
        let values = ends.iter().map(|&end| self.job.value(end) as i64);
        let steps = values.scan(0, |last, end| Some(end - std::mem::replace(last, end)));
        Tensor::from_vec(&[ends.len()], steps.collect())
    }

    /// Leaves only the ids in `keys`, and gives the seeds' positions.
    fn split_keys(&self, keys: &Vector, count: usize) -> Result<Tensor> {
        let (tags, id_bits) = (Vector::unwritten(self.job.context, count)?, self.id_bits as i32);
        let params = SplitKeysParams { keys: keys.at, tags: tags.at, count: count as i64, id_bits };
        // SAFETY: both vectors have `count` values.
        unsafe { self.job.run(kernels::IDS_SPLIT_KEYS, count, &params) }?;
        Ok(tags.part(0, count))
    }
}

/// Bounds on the nodes and the edges of each type, so that nothing grows from hop to hop. They
/// leave out the hops that are too large to go uncounted.
fn forecast(setup: &Setup, seeds: &[Seeds], key_end: Option<usize>) -> (Vec<usize>, Vec<usize>) {
    let graph = &setup.graph;
    let (mut nodes, mut edges) = (vec![0; graph.node_types.len()], vec![0; graph.edge_types.len()]);
    seeds.iter().for_each(|seeds| nodes[seeds.node_type] = seeds.ids.element_count());
    let mut frontiers = nodes.clone();
    for hop in 0..setup.hop_count {
        let mut found = vec![0; nodes.len()];
        for (index, edge_type) in graph.edge_types.values().enumerate() {
            let key_count = key_end.unwrap_or(graph.node_types[edge_type.source]);
            let frontier = frontiers[edge_type.source].min(key_count);
            let most = frontier.saturating_mul(setup.fanout(index, hop));
            if most <= MOST_UNCOUNTED {
                edges[index] += most;
                nodes[edge_type.target] += most;
                found[edge_type.target] += most;
            }
        }
        frontiers = found;
    }
    (nodes, edges)
}
