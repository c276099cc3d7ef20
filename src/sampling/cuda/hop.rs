//! One hop along one kind of edge, on a GPU.

use super::job::{Count, Job, Span};
use super::vectors::{Vector, address_of};
use crate::context::Context;
use crate::device::cuda::DevicePtr;
use crate::device::cuda::kernels::{self, CsrArrays, HopLaw, HopParams, HopRow, OffsetsParams};
use crate::error::Result;
use crate::sampling::Key;

/// Up to this bound on a hop's picks, room is made for the bound. Beyond it they are counted first,
/// which takes a wait.
pub const MOST_UNCOUNTED: usize = 1 << 23;
/// The bits of a key that has no tag.
pub const ALL_ID_BITS: u32 = i64::BITS - 1;

const ROW_WORDS: usize = size_of::<HopRow>() / size_of::<i64>();

/// The nodes that a hop expands.
pub struct Frontier<'a> {
    pub keys: &'a Vector,
    pub span: Span,
    pub id_bits: u32,
    /// For a temporal law: by the keys' tags if they have any, and else by position.
    pub times: Option<&'a Vector>,
}

impl<'a> Frontier<'a> {
    pub fn untagged(keys: &'a Vector, span: Span) -> Self {
        Self { keys, span, id_bits: ALL_ID_BITS, times: None }
    }
}

/// The edges that hops have drawn.
pub struct Picks {
    pub neighbors: Vector,
    /// The position among the frontier's keys of each one's node.
    pub sources: Option<Vector>,
    pub edge_ids: Option<Vector>,
    pub count: Count,
    /// A bound on the count.
    most: usize,
}

impl Picks {
    /// They grow if `expected` turns out to be too few.
    pub fn new(context: &Context, expected: usize, sources: bool, edge_ids: bool) -> Result<Self> {
        let vector = || Vector::unwritten(context, expected);
        Ok(Self {
            neighbors: vector()?,
            sources: sources.then(vector).transpose()?,
            edge_ids: edge_ids.then(vector).transpose()?,
            count: Count::Known(0),
            most: 0,
        })
    }

    /// Makes room for the picks of a hop, after which there are `count`, and gives their span.
    fn extend(&mut self, job: &mut Job<'_>, count: Count, bound: usize) -> Result<Span> {
        let mut added = Span { first: self.count, end: count, most: bound };
        if bound > MOST_UNCOUNTED {
            job.wait()?;
            self.most = job.value(added.first);
            added.most = job.value(count) - self.most;
        }
        let (kept, most) = (self.most, self.most + added.most);
        let others = self.sources.iter_mut().chain(&mut self.edge_ids);
        for vector in others.chain([&mut self.neighbors]) {
            vector.grow(job.context, most, kept)?;
        }
        (self.count, self.most) = (count, most);
        Ok(added)
    }
}

/// A graph and a law, whose memory must outlive the hop's kernels.
#[derive(Clone, Copy)]
pub struct Hop {
    pub csr: CsrArrays,
    pub law: HopLaw,
    pub fanout: usize,
    pub key: Key,
}

impl Hop {
    /// Adds the frontier's picks, and gives their span and each node's count. It takes a counter.
    pub fn draw(
        &self,
        job: &mut Job<'_>,
        frontier: &Frontier<'_>,
        picks: &mut Picks,
    ) -> Result<(Span, Vector)> {
        let nodes = frontier.span.most;
        let vector = |length| Vector::unwritten(job.context, length);
        let (rows, counts, offsets) =
            (vector(nodes * ROW_WORDS)?, vector(nodes)?, vector(nodes + 1)?);
        let plan = HopParams { rows: rows.at, counts: counts.at, ..self.params(job, frontier) };
        let (count, end) = job.counter();
        let sums = OffsetsParams {
            counts: counts.as_ids(),
            span: plan.frontier,
            block_sums: plan.block_sums,
            base: job.tally(picks.count),
            offsets: offsets.at,
            end,
            ..Default::default()
        };
        // SAFETY: the vectors have room for the frontier, whose ids are not negative.
        unsafe {
            job.run(kernels::HOP_PLAN, nodes, &plan)?;
            job.run(kernels::IDS_OFFSETS, nodes, &sums)?;
        }
        let added = picks.extend(job, count, nodes.saturating_mul(self.fanout))?;
        let params = HopParams {
            offsets: offsets.at,
            neighbors: picks.neighbors.at,
            sources: address_of(picks.sources.as_ref()),
            edge_ids: address_of(picks.edge_ids.as_ref()),
            ..plan
        };
        // SAFETY: the picks have room up to the last offset.
        unsafe {
            if self.law.sums != DevicePtr::NULL {
                job.run(kernels::HOP_WEIGH, nodes, &params)?;
            }
            job.run(kernels::HOP_DRAW, added.most, &params)?;
        }
        Ok((added, counts))
    }

    fn params(&self, job: &Job<'_>, frontier: &Frontier<'_>) -> HopParams {
        HopParams {
            csr: self.csr,
            law: self.law,
            fanout: self.fanout as u64,
            random_key: self.key.bits(),
            keys: frontier.keys.at,
            frontier: job.span(frontier.span),
            id_bits: frontier.id_bits as i32,
            times: address_of(frontier.times),
            times_are_by_tag: (frontier.id_bits < ALL_ID_BITS).into(),
            block_sums: job.block_sums(),
            ..Default::default()
        }
    }
}
