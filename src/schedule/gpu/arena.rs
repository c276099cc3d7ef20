//! The memory that runs on GPUs take turns to use, and the CUDA graphs that have its addresses.

use std::ops::Range;
use std::sync::atomic::Ordering;
use std::sync::{Arc, Weak};

use super::plan::{GpuPlan, Room};
use super::{HOST, Space};
use crate::device::cuda::{CapturedGraph, Event, Stream};
use crate::error::Result;
use crate::memory::{HeldPolicy, MemoryKind, Shrinking, Sizing};
use crate::tensor::{DType, Tensor};

/// A block for each space. Work that is still queued on one comes before the next run's, since each
/// GPU has one stream.
pub struct GpuArena {
    policy: HeldPolicy,
    shrinking: Shrinking,
    cap: usize,
    blocks: Vec<Block>,
    graphs: Vec<Graph>,
    /// With several GPUs, where the last run ends on each. Until then they read one another's blocks.
    ends: Vec<Event>,
}

struct Block {
    sizing: Sizing,
    memory: Option<Tensor>,
    /// The most that a plan has needed since `sizing` last heard of a run.
    largest_need: usize,
}

struct Graph {
    plan: Weak<GpuPlan>,
    first_step: usize,
    /// Steps are captured when they come again, since many a shape never does.
    captured: Option<CapturedGraph>,
}

impl GpuArena {
    /// Growth takes no block past `cap`.
    pub fn new(policy: HeldPolicy, may_shrink: bool, cap: Option<usize>) -> Self {
        let shrinking = if may_shrink { Shrinking::AfterDelay } else { Shrinking::Never };
        let (blocks, graphs, ends) = Default::default();
        Self { policy, shrinking, cap: cap.unwrap_or(usize::MAX), blocks, graphs, ends }
    }

    /// Gives each space's block. All plans up to one that `ends_run` count as one use.
    pub fn reserve(&mut self, plan: &GpuPlan, ends_run: bool) -> Result<Vec<Tensor>> {
        for room in &plan.spaces[HOST + 1..] {
            self.ends.iter().try_for_each(|end| room.context.stream()?.wait(end))?;
        }
        let block =
            |(space, room)| self.fit(space, room, ends_run).map_err(|e| e.about("the arena"));
        plan.spaces.iter().enumerate().map(block).collect()
    }

    fn fit(&mut self, space: Space, room: &Room, ends_run: bool) -> Result<Tensor> {
        if space == self.blocks.len() {
            let kind = if space == HOST { MemoryKind::Host } else { MemoryKind::Device };
            let mut sizing = Sizing::new(self.policy, kind, self.shrinking);
            sizing.limit = self.cap;
            self.blocks.push(Block { sizing, memory: None, largest_need: 0 });
        }
        let Block { sizing, memory, largest_need } = &mut self.blocks[space];
        let (need, had) =
            (room.fault_bytes().end, memory.as_ref().map_or(0, Tensor::element_count));
        *largest_need = need.max(*largest_need);
        let capacity =
            if ends_run || need > had { sizing.next_capacity(had, *largest_need) } else { had };
        if ends_run {
            *largest_need = 0;
        }
        // The old block goes first, so that both are never held at once.
        if let Some(kept) = memory.take().filter(|_| capacity == had) {
            return Ok(memory.insert(kept).clone());
        }
        self.graphs.retain(|_| space == HOST);
        let allocate = |bytes| Tensor::zeros(&room.context, DType::U8, &[bytes]);
        Ok(memory.insert(allocate(capacity).or_else(|_| allocate(need))?).clone())
    }

    pub(super) fn note_end(&mut self, plan: &GpuPlan) -> Result<()> {
        let later = plan.spaces[HOST + 2..].iter().map(|room| room.context.stream()?.record());
        self.ends = later.collect::<Result<_>>()?;
        Ok(())
    }

    /// Queues some steps with one call, or by `queue` if they have not come before.
    ///
    /// # Safety
    /// `queue` must queue those steps, in the blocks that were last reserved.
    pub(super) unsafe fn replay(
        &mut self,
        (plan, steps): (&Arc<GpuPlan>, &Range<usize>),
        stream: &Stream,
        queue: impl FnOnce(&Stream) -> Result<()>,
    ) -> Result<()> {
        let is_it = |graph: &&mut Graph| {
            graph.plan.as_ptr() == Arc::as_ptr(plan) && graph.first_step == steps.start
        };
        let Some(Graph { captured, .. }) = self.graphs.iter_mut().find(is_it) else {
            self.graphs.retain(|graph| graph.plan.strong_count() > 0);
            let (plan, first_step) = (Arc::downgrade(plan), steps.start);
            self.graphs.push(Graph { plan, first_step, captured: None });
            return queue(stream);
        };
        let graph = match captured {
            Some(graph) => graph,
            None => {
                let graph = CapturedGraph::capture(stream.gpu(), queue)?;
                plan.setup.graphs_captured.fetch_add(1, Ordering::Relaxed);
                captured.insert(graph)
            }
        };
        plan.setup.graphs_replayed.fetch_add(1, Ordering::Relaxed);
        // SAFETY: graphs go when a block does, and the plan keeps its constants.
        unsafe { graph.replay(stream) }
    }
}
