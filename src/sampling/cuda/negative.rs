//! Pairs of nodes that are not edges, on a GPU.

use super::graph::PlacedCsr;
use super::job::{Job, Span};
use super::vectors::{IdLimit, Vector, address_of, named};
use crate::context::Context;
use crate::device::cuda::kernels::{self, CsrArrays, NegativeParams};
use crate::error::Result;
use crate::sampling::negative::Request;
use crate::sampling::{Csr, Key};
use crate::tensor::TensorMap;

/// A graph's sorted rows, whose memory the graph keeps.
pub struct GpuNegatives(CsrArrays);

impl GpuNegatives {
    pub fn new(context: &Context, csr: &Csr, placed: &PlacedCsr) -> Result<Self> {
        placed.sorted_arrays(context, csr).map(Self)
    }

    pub(in crate::sampling) fn pairs(
        &self,
        context: &Context,
        csr: &Csr,
        request: &Request<'_>,
        key: Key,
    ) -> Result<TensorMap> {
        let Request { count, sources, options } = *request;
        let (mut job, limit) =
            (Job::new(context, 2)?, IdLimit { name: "sources", count: csr.node_count() });
        let ids = sources.map(|(ids, _)| job.read_ids(ids, limit, None)).transpose()?;
        let (rows, cols) = (Vector::unwritten(context, count)?, Vector::unwritten(context, count)?);
        let params = NegativeParams {
            csr: self.0,
            column_count: csr.column_count() as u64,
            random_key: key.bits(),
            trials: options.trials as u64,
            padding: options.padding.into(),
            exclude_self_loops: options.exclude_self_loops.into(),
            sources: address_of(ids.as_ref()),
            per_source: sources.map_or(0, |(_, per_source)| per_source as i64),
            count: count as i64,
            rows: rows.at,
            cols: cols.at,
        };
        // SAFETY: both vectors have `count` values, which is `per_source` for each source.
        unsafe { job.run(kernels::NEGATIVE_DRAW, count, &params) }?;
        let (kept, count) = job.keep(&[&rows, &cols], Span::of_length(count))?;
        job.wait()?;
        let count = job.value(count);
        Ok(named([("rows", kept.first(), count), ("cols", kept.get(1), count)]))
    }
}
