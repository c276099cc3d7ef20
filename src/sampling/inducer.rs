//! Numbers the nodes of hops that were drawn elsewhere, such as on other machines.

use std::fmt;

use super::cuda::GpuInducer;
use super::host_inducer::HostInducer;
use super::ids::id_array;
use crate::context::Context;
use crate::device::Device;
use crate::error::{Error, Result, ensure, error};
use crate::tensor::{Tensor, TensorMap};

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
        Ok(self.0.numberer.restart(&[("", seeds)])?.remove(0))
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
        let Induced { mut nodes, mut edges } = self.0.numberer.add_hops(&[hop])?;
        let ((rows, cols), mut result) = (edges.remove(0), TensorMap::new());
        for (name, array) in [("nodes", nodes.remove(0).1), ("rows", rows), ("cols", cols)] {
            result.insert(name, array);
        }
        Ok(result)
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
    device: Device,
    numberer: Box<dyn Numberer>,
}

/// An inducer's work on one device. A refusal leaves the numbering as it was.
pub(super) trait Numberer: Send + Sync {
    /// Forgets every node, and then numbers and gives the distinct seeds of each type.
    fn restart(&mut self, seeds: &[(&str, &Tensor)]) -> Result<Vec<Tensor>>;

    fn add_hops<'a>(&mut self, hops: &[HeteroHop<'a>]) -> Result<Induced<'a>>;
}

pub(super) struct Induced<'a> {
    /// The new nodes of each target type.
    pub nodes: Vec<(&'a str, Tensor)>,
    /// The rows and columns of each hop.
    pub edges: Vec<(Tensor, Tensor)>,
}

impl HeteroInducer {
    /// An inducer that knows no nodes, on the context's device. Its inputs may be on any.
    pub fn new(context: &Context) -> Self {
        let numberer: Box<dyn Numberer> = match context.device() {
            Device::CPU => Box::new(HostInducer::new(context)),
            _ => Box::new(GpuInducer::new(context)),
        };
        Self { device: context.device(), numberer }
    }

    /// Forgets every node, and then numbers and gives the distinct seeds of each named type.
    pub fn start(&mut self, seeds: &TensorMap) -> Result<TensorMap> {
        let (seeds, mut distinct) = (Vec::from_iter(seeds.iter()), TensorMap::new());
        for ((name, _), nodes) in seeds.iter().zip(self.numberer.restart(&seeds)?) {
            distinct.insert(*name, nodes);
        }
        Ok(distinct)
    }

    /// Numbers the neighbours of each hop in turn. It gives `TYPE.nodes`, the new nodes of each
    /// target type, and then `0.rows`, `0.cols`, `1.rows` and so on.
    pub fn induce(&mut self, hops: &[HeteroHop<'_>]) -> Result<TensorMap> {
        let (Induced { nodes, edges }, mut result) =
            (self.numberer.add_hops(hops)?, TensorMap::new());
        for (name, nodes) in nodes {
            result.insert(format!("{name}.nodes"), nodes);
        }
        for (index, (rows, cols)) in edges.into_iter().enumerate() {
            result.insert(format!("{index}.rows"), rows);
            result.insert(format!("{index}.cols"), cols);
        }
        Ok(result)
    }
}

pub(super) fn unknown_source(index: usize, id: i64) -> Error {
    error!(InvalidArgument, "sources[{index}] is {id}; expected a node of this batch")
}

impl HeteroHop<'_> {
    /// The counts on the context's device, if there are `needed` of them.
    pub(super) fn checked_counts(&self, context: &Context, needed: usize) -> Result<Tensor> {
        let counts = id_array(context, self.counts, "counts")?;
        let length = counts.element_count();
        ensure!(
            length == needed,
            InvalidArgument,
            "counts has length {length}; expected {needed}, that of sources"
        );
        Ok(counts)
    }

    pub(super) fn blame(&self, error: Error) -> Error {
        match (self.source_type, self.target_type) {
            ("", "") => error,
            (source, target) => error.about(format_args!("the hop from {source:?} to {target:?}")),
        }
    }
}

impl fmt::Debug for HeteroInducer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "HeteroInducer({})", self.device)
    }
}
