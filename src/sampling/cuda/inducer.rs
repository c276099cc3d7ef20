//! Numbers the nodes of hops that were drawn elsewhere, on a GPU.

use indexmap::IndexMap;

use super::job::{Count, Job, Span};
use super::numbering::Numbering;
use super::vectors::{IdLimit, Vector, fetch_id};
use crate::context::Context;
use crate::device::cuda::kernels::{self, RepeatParams};
use crate::error::Result;
use crate::sampling::HeteroHop;
use crate::sampling::hetero::entry_name;
use crate::sampling::ids::{ANY_COUNT, id_array};
use crate::sampling::inducer::{Induced, Numberer, unknown_source};
use crate::tensor::Tensor;

/// Two for the neighbours, two for the sources and two for the counts.
const COUNTERS_PER_HOP: usize = 6;

pub struct GpuInducer {
    context: Context,
    types: Types,
}

/// Between calls, every count is known.
#[derive(Default)]
struct Types(IndexMap<String, Numbering>);

impl GpuInducer {
    pub fn new(context: &Context) -> Self {
        Self { context: context.clone(), types: Types::default() }
    }

    /// A failure leaves the numbering as it was.
    fn attempt<T>(&mut self, body: impl FnOnce(&Context, &mut Types) -> Result<T>) -> Result<T> {
        let before = Vec::from_iter(self.types.0.keys().map(|name| self.types.count(name)));
        body(&self.context, &mut self.types).inspect_err(|_| {
            for (index, numbering) in self.types.0.values_mut().enumerate() {
                numbering.truncate(before.get(index).copied().unwrap_or(0));
            }
        })
    }
}

impl Numberer for GpuInducer {
    fn restart(&mut self, seeds: &[(&str, &Tensor)]) -> Result<Vec<Tensor>> {
        let (mut job, mut types) = (Job::new(&self.context, 2 * seeds.len())?, Types::default());
        for &(name, ids) in seeds {
            types.number(&mut job, name, ids, &entry_name(name, "seeds"))?;
        }
        types.settle(&mut job)?;
        let nodes = seeds.iter().map(|&(name, _)| types.nodes_from(&self.context, name, 0));
        let nodes = nodes.collect::<Result<_>>()?;
        self.types = types;
        Ok(nodes)
    }

    fn add_hops<'a>(&mut self, hops: &[HeteroHop<'a>]) -> Result<Induced<'a>> {
        self.attempt(|context, types| {
            let firsts = hops.iter().map(|hop| (hop.target_type, types.count(hop.target_type)));
            let firsts = IndexMap::<_, _>::from_iter(firsts);
            let mut job = Job::new(context, COUNTERS_PER_HOP * hops.len())?;
            let mut number = |hop: &HeteroHop<'a>| {
                blamed(&mut job, hop, |job| {
                    types.number(job, hop.target_type, hop.neighbors, "neighbors")
                })
            };
            let all_cols = hops.iter().map(&mut number).collect::<Result<Vec<_>>>()?;
            let edges = hops.iter().zip(all_cols).map(|(hop, cols)| {
                let count = cols.capacity();
                let rows = blamed(&mut job, hop, |job| types.rows(job, hop, count))?;
                Ok((rows.part(0, count), cols.part(0, count)))
            });
            let edges = edges.collect::<Result<_>>()?;
            types.settle(&mut job)?;
            let nodes = firsts
                .into_iter()
                .map(|(name, first)| Ok((name, types.nodes_from(context, name, first)?)));
            Ok(Induced { nodes: nodes.collect::<Result<_>>()?, edges })
        })
    }
}

/// Has the failures of `body`, and the faults of its kernels, name their hop.
fn blamed<'a, T>(
    job: &mut Job<'a>,
    hop: &HeteroHop<'a>,
    body: impl FnOnce(&mut Job<'a>) -> Result<T>,
) -> Result<T> {
    let hop = *hop;
    job.rewording(move |error| hop.blame(error), body)
}

impl Types {
    fn count(&self, name: &str) -> usize {
        match self.0.get(name).map(|numbering| numbering.count) {
            Some(Count::Known(count)) => count,
            _ => 0,
        }
    }

    fn numbering(&mut self, context: &Context, name: &str) -> Result<&mut Numbering> {
        if !self.0.contains_key(name) {
            self.0.insert(name.to_owned(), Numbering::new(context, ANY_COUNT, 0)?);
        }
        Ok(&mut self.0[name])
    }

    /// The numbers of some ids, of which the new ones get the next.
    fn number(
        &mut self,
        job: &mut Job<'_>,
        name: &str,
        ids: &Tensor,
        what: &str,
    ) -> Result<Vector> {
        let keys = job.read_ids(ids, IdLimit { name: what, count: ANY_COUNT }, None)?;
        self.numbering(job.context, name)?.number(job, &keys, Span::of_length(keys.capacity()))?;
        Ok(keys)
    }

    /// Each source's number, once for each of its neighbours.
    fn rows(
        &mut self,
        job: &mut Job<'_>,
        hop: &HeteroHop<'_>,
        edge_count: usize,
    ) -> Result<Vector> {
        let context = job.context;
        let ids = id_array(context, hop.sources, "sources")?;
        let sources = job.read_ids(&ids, IdLimit { name: "sources", count: ANY_COUNT }, None)?;
        let length = sources.capacity();
        let offsets = job.read_counts(&hop.checked_counts(context, length)?, edge_count)?;
        let fault = job.fault(move |at| Ok(unknown_source(at, fetch_id(context, &ids, at)?)));
        let numbering = self.numbering(context, hop.source_type)?;
        numbering.find(job, &sources, Span::of_length(length), fault)?;
        let rows = Vector::unwritten(context, edge_count)?;
        let params = RepeatParams {
            values: sources.at,
            offsets: offsets.at,
            value_count: length as i64,
            out: rows.at,
            out_count: if length > 0 { edge_count as i64 } else { 0 },
        };
        // SAFETY: whatever the offsets are, each row is read from one of the sources.
        unsafe { job.run(kernels::IDS_REPEAT, edge_count, &params) }.map(|()| rows)
    }

    fn settle(&mut self, job: &mut Job<'_>) -> Result<()> {
        job.wait()?;
        self.0.values_mut().for_each(|numbering| numbering.settle(job));
        Ok(())
    }

    /// A copy, since the caller may write to it.
    fn nodes_from(&self, context: &Context, name: &str, first: usize) -> Result<Tensor> {
        self.0[name].nodes.part(first, self.count(name)).copy(context)
    }
}
