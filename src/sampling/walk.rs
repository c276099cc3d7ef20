//! One batch: every hop from the seeds outwards, numbered as it is drawn.
//!
//! When each seed has a subgraph of its own, a node is numbered under a key that has the seed's
//! position above the bits of its id.

use std::ops::Range;

use super::column::Column;
use super::draw::{Drawer, Picks};
use super::hetero::entry_name;
use super::hop::Hop;
use super::ids::Ids;
use super::numbering::Numbering;
use super::random::Key;
use super::sampler::{Seeds, Setup};
use super::support::resize;
use crate::context::Context;
use crate::error::{Result, ensure};
use crate::tensor::{Tensor, TensorMap};

/// The memory that one call works in, kept for the next.
#[derive(Default)]
pub struct Scratch {
    pub hop: Hop,
    /// One for each type of node.
    numberings: Vec<Numbering>,
    /// The seeds' parts of a frontier's keys, and the seeds' times.
    tags: Vec<i64>,
    times: Vec<i64>,
    last: Sizes,
}

/// The room that a batch needed for each type. Starting with as much saves growing at each hop.
#[derive(Default)]
struct Sizes {
    seeds: usize,
    nodes: Vec<usize>,
    edges: Vec<usize>,
}

struct Nodes {
    keys: Column,
    /// The most keys that there was room for.
    room: usize,
    /// The local ids of those that this hop expands.
    frontier: Range<usize>,
    per_hop: Vec<i64>,
    local_seeds: Option<Column>,
}

struct Edges {
    rows: Column,
    cols: Column,
    ids: Option<Column>,
    per_hop: Vec<i64>,
}

pub struct Walk<'a> {
    setup: &'a Setup,
    context: &'a Context,
    scratch: &'a mut Scratch,
    /// The bits of a key that hold the id, and a bound on the keys.
    id_bits: u32,
    key_end: Option<usize>,
    nodes: Vec<Nodes>,
    edges: Vec<Edges>,
}

impl<'a> Walk<'a> {
    pub fn new(
        setup: &'a Setup,
        context: &'a Context,
        scratch: &'a mut Scratch,
        seed_count: usize,
    ) -> Result<Self> {
        let (graph, recycler) = (&setup.graph, &setup.recycler);
        let (id_bits, key_end) = key_layout(setup, seed_count)?;
        scratch.numberings.resize_with(graph.node_types.len(), Numbering::default);
        scratch.numberings.iter_mut().for_each(Numbering::clear);
        let last = &scratch.last;
        let column = |sizes: &[usize], index: usize| {
            let size = sizes
                .get(index)
                .map_or(0, |size| size / last.seeds.div_ceil(seed_count.max(1)).max(1));
            Column::with_capacity(recycler, size)
        };
        let nodes = (0..graph.node_types.len()).map(|index| {
            let keys = column(&last.nodes, index)?;
            Ok(Nodes { keys, room: 0, frontier: 0..0, per_hop: Vec::new(), local_seeds: None })
        });
        let edges = graph.edge_types.values().enumerate().map(|(index, edge_type)| {
            let column = || column(&last.edges, index);
            let ids = setup.options.edge_ids.wanted_of(&edge_type.csr).then(column).transpose()?;
            Ok(Edges { rows: column()?, cols: column()?, ids, per_hop: Vec::new() })
        });
        let (nodes, edges) = (nodes.collect::<Result<_>>()?, edges.collect::<Result<_>>()?);
        scratch.last.seeds = seed_count;
        Ok(Self { setup, context, scratch, id_bits, key_end, nodes, edges })
    }

    pub fn run(mut self, seeds: &[Seeds], key: Key) -> Result<TensorMap> {
        self.scratch.times.clear();
        seeds.iter().try_fold(0, |first, seeds| self.add_seeds(seeds, first))?;
        self.end_hop();
        for hop in 0..self.setup.hop_count {
            for edge_type in 0..self.edges.len() {
                self.expand(edge_type, hop, key.child(hop).child(edge_type))?;
            }
            self.end_hop();
        }
        self.scratch.last.nodes = self.nodes.iter().map(|nodes| nodes.room).collect();
        self.scratch.last.edges = self.edges.iter().map(|edges| edges.cols.len()).collect();
        self.into_batch()
    }

    /// Numbers the seeds of one type, which follow `first` others, and gives the count of both.
    fn add_seeds(&mut self, seeds: &Seeds, first: usize) -> Result<usize> {
        let ids = Ids::of(&seeds.ids);
        let mut local = Column::unwritten(&self.setup.recycler, ids.len())?;
        for (index, key) in local.values_mut().iter_mut().enumerate() {
            let tag = self.key_end.map_or(0, |_| (first + index) << self.id_bits);
            *key = tag as i64 | ids.at(index);
        }
        if let Some(times) = seeds.times.as_ref().map(Ids::of) {
            resize(&mut self.scratch.times, first + ids.len(), 0)?;
            times.copy_to(0, &mut self.scratch.times[first..]);
        }
        self.reserve(seeds.node_type, ids.len())?;
        let nodes = &mut self.nodes[seeds.node_type];
        self.scratch.numberings[seeds.node_type].number(local.values_mut(), &mut nodes.keys);
        nodes.local_seeds = Some(local);
        Ok(first + ids.len())
    }

    fn reserve(&mut self, node_type: usize, more: usize) -> Result<()> {
        let end = self.key_end.unwrap_or(self.setup.graph.node_types[node_type]);
        let (nodes, numbering) =
            (&mut self.nodes[node_type], &mut self.scratch.numberings[node_type]);
        nodes.room = nodes.room.max(nodes.keys.len().saturating_add(more).min(end) + 1);
        numbering.reserve(self.context, &self.setup.recycler, &mut nodes.keys, more, end)
    }

    /// The nodes that this hop found are those that the next one expands.
    fn end_hop(&mut self) {
        for nodes in &mut self.nodes {
            nodes.frontier = nodes.frontier.end..nodes.keys.len();
            nodes.per_hop.push(nodes.frontier.len() as i64);
        }
    }

    fn expand(&mut self, index: usize, hop: usize, key: Key) -> Result<()> {
        let (setup, pool) = (self.setup, self.context.pool());
        let edge_type = &setup.graph.edge_types[index];
        let fanout = setup.fanout(index, hop);
        let drawer = Drawer::new(
            self.context.cpu(),
            &edge_type.csr,
            &setup.tables[index],
            &setup.options,
            fanout,
        );
        let count = self.plan(&drawer, edge_type.source)?;
        self.edges[index].per_hop.push(count as i64);
        if count == 0 {
            return Ok(());
        }
        let first = self.nodes[edge_type.source].frontier.start;
        self.reserve(edge_type.target, count)?;
        let (edges, recycler) = (&mut self.edges[index], &setup.recycler);
        let edge_ids = edges.ids.as_mut().map(|ids| ids.extend(recycler, count)).transpose()?;
        let sources = Some((edges.rows.extend(recycler, count)?, first));
        let out = Picks { neighbors: edges.cols.extend(recycler, count)?, edge_ids, sources };

        let Scratch { hop, numberings, tags, .. } = &mut *self.scratch;
        let numbering = &mut numberings[edge_type.target];
        let keys = &mut self.nodes[edge_type.target].keys;
        hop.draw(pool, &drawer, key, out, |neighbors, sources| {
            if self.key_end.is_some() {
                let pairs = neighbors.iter_mut().zip(sources);
                pairs.for_each(|(id, &source)| *id |= tags[source as usize - first]);
            }
            numbering.number(neighbors, keys);
        })
    }

    /// Plans the picks of one type's frontier, and counts them.
    fn plan(&mut self, drawer: &Drawer<'_>, node_type: usize) -> Result<usize> {
        let Scratch { hop, tags, times, .. } = &mut *self.scratch;
        let (nodes, id_bits) = (&self.nodes[node_type], self.id_bits);
        let frontier = if drawer.fanout() == 0 { 0..0 } else { nodes.frontier.clone() };
        let (keys, mask) = (&nodes.keys.values()[frontier], id_mask(id_bits));
        if self.key_end.is_some() {
            resize(tags, keys.len(), 0)?;
            tags.iter_mut().zip(keys).for_each(|(tag, key)| *tag = key & !mask);
        }
        let node = |index: usize| (keys[index] & mask) as usize;
        let time = |index: usize| times.get((keys[index] >> id_bits) as usize).map_or(0, |&at| at);
        hop.plan(self.context.pool(), drawer, keys.len(), node, time)
    }

    fn into_batch(self) -> Result<TensorMap> {
        let (graph, mut batch) = (&self.setup.graph, TensorMap::new());
        let counts = |counts: Vec<i64>| Tensor::from_vec(&[counts.len()], counts);
        for (name, mut nodes) in graph.node_types.keys().zip(self.nodes) {
            let mut add = |array, tensor| batch.insert(entry_name(name, array), tensor);
            let split = |_| split_keys(self.setup, &mut nodes.keys, self.id_bits);
            let owners = self.key_end.map(split).transpose()?;
            add("nodes", nodes.keys.into_tensor()?);
            add("nodes_per_hop", counts(nodes.per_hop)?);
            if let Some(local_seeds) = nodes.local_seeds {
                add("local_seeds", local_seeds.into_tensor()?);
            }
            if let Some(owners) = owners {
                add("node_seeds", owners.into_tensor()?);
            }
        }
        for (name, edges) in graph.edge_types.keys().zip(self.edges) {
            let mut add = |array, tensor| batch.insert(entry_name(name, array), tensor);
            add("rows", edges.rows.into_tensor()?);
            add("cols", edges.cols.into_tensor()?);
            add("edges_per_hop", counts(edges.per_hop)?);
            if let Some(ids) = edges.ids {
                add("edge_ids", ids.into_tensor()?);
            }
        }
        Ok(batch)
    }
}

/// The bits of a key that hold the id, and if the seed's position is above them, a bound on keys.
pub fn key_layout(setup: &Setup, seed_count: usize) -> Result<(u32, Option<usize>)> {
    if !setup.options.disjoint {
        return Ok((i64::BITS - 1, None));
    }
    let node_count = setup.graph.node_types.values().copied().max().unwrap_or(0);
    let id_bits = node_count.next_power_of_two().ilog2();
    let end = (seed_count as u128) << id_bits;
    ensure!(
        end <= 1 << 63,
        Unsupported,
        "there are {seed_count} disjoint seeds among {node_count} nodes; expected at most {}",
        (1_u64 << 63) >> id_bits
    );
    Ok((id_bits, Some(end as usize)))
}

fn id_mask(id_bits: u32) -> i64 {
    ((1_u64 << id_bits) - 1) as i64
}

/// Leaves only the ids in `keys`, and gives the seeds' positions.
fn split_keys(setup: &Setup, keys: &mut Column, id_bits: u32) -> Result<Column> {
    let mut owners = Column::unwritten(&setup.recycler, keys.len())?;
    for (owner, key) in owners.values_mut().iter_mut().zip(keys.values_mut()) {
        (*owner, *key) = (*key >> id_bits, *key & id_mask(id_bits));
    }
    Ok(owners)
}
