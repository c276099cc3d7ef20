//! Numbers keys by first appearance, on a GPU.

use super::job::{Count, Job, Span};
use super::vectors::Vector;
use crate::context::Context;
use crate::device::cuda::DevicePtr;
use crate::device::cuda::kernels::{self, NumberingParams, NumberingSlot};
use crate::error::Result;

const SLOT_WORDS: usize = size_of::<NumberingSlot>() / size_of::<i64>();

pub struct Numbering {
    /// The key of each number.
    pub nodes: Vector,
    pub count: Count,
    /// A bound on the count.
    most: usize,
    /// How many keys there are to choose from.
    key_count: usize,
    /// Absent until it is next needed, when it is made from the nodes.
    slots: Option<Vector>,
}

impl Numbering {
    /// It grows if `expected` nodes turn out to be too few.
    pub fn new(context: &Context, key_count: usize, expected: usize) -> Result<Self> {
        // A bad id has become 0, even where there are no nodes.
        let key_count = key_count.max(1);
        let nodes = Vector::unwritten(context, expected.min(key_count))?;
        Ok(Self { nodes, count: Count::Known(0), most: 0, key_count, slots: None })
    }

    /// Replaces the keys in a span of a vector by their numbers. It takes a counter.
    pub fn number(&mut self, job: &mut Job<'_>, keys: &Vector, span: Span) -> Result<()> {
        let most = self.most.saturating_add(span.most).min(self.key_count);
        if most > self.nodes.capacity() {
            self.nodes.grow(job.context, most.max(2 * self.nodes.capacity()), self.most)?;
            self.slots = None;
        }
        let (count, known_after) = job.counter();
        let params = NumberingParams { known_after, ..self.params(job, keys, span)? };
        let steps = [
            kernels::NUMBERING_CLAIM,
            kernels::NUMBERING_COUNT,
            kernels::NUMBERING_ASSIGN,
            kernels::NUMBERING_FINISH,
        ];
        // SAFETY: the span is in the keys, and the nodes and the table have room for them all.
        steps.into_iter().try_for_each(|step| unsafe { job.run(step, span.most, &params) })?;
        (self.count, self.most) = (count, most);
        Ok(())
    }

    /// The same, but a key with no number becomes -1, and is reported unless `fault` is NULL.
    pub fn find(
        &mut self,
        job: &Job<'_>,
        keys: &Vector,
        span: Span,
        fault: DevicePtr,
    ) -> Result<()> {
        let params = NumberingParams { fault, ..self.params(job, keys, span)? };
        // SAFETY: the span is in the keys.
        unsafe { job.run(kernels::NUMBERING_FIND, span.most, &params) }
    }

    /// Takes the count from a job that has been waited for, so that it serves the next job too.
    pub fn settle(&mut self, job: &Job<'_>) {
        self.most = job.value(self.count);
        self.count = Count::Known(self.most);
    }

    /// Forgets all but the first `count` nodes, of which there must be as many.
    pub fn truncate(&mut self, count: usize) {
        (self.count, self.most, self.slots) = (Count::Known(count), count, None);
    }

    fn params(&mut self, job: &Job<'_>, keys: &Vector, span: Span) -> Result<NumberingParams> {
        let slot_count = (2 * self.nodes.capacity()).next_power_of_two();
        let mut params = NumberingParams {
            slot_bits: slot_count.ilog2() as i32,
            keys: keys.at,
            span: job.span(span),
            nodes: self.nodes.at,
            known: job.tally(self.count),
            block_sums: job.block_sums(),
            ..Default::default()
        };
        if let Some(slots) = &self.slots {
            return Ok(NumberingParams { slots: slots.at, ..params });
        }
        let slots = Vector::filled(job.context, slot_count * SLOT_WORDS, u8::MAX)?;
        params.slots = slots.at;
        if self.most > 0 {
            // SAFETY: the table has two slots for each node.
            unsafe { job.run(kernels::NUMBERING_RESTORE, self.most, &params) }?;
        }
        self.slots = Some(slots);
        Ok(params)
    }
}
