//! What a plan tells its user about its steps and its memory.

use std::ops::Range;
use std::sync::Arc;

use super::lowering::{Block, BlockId};
use super::plan::Plan;

/// The memory that a run needs, apart from its inputs and outputs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct MemoryPlan {
    /// The size of the arena that holds all intermediate values.
    pub peak_bytes: usize,
    /// The greatest sum of the sizes of values that are live at once. Only wrap-around goes lower.
    pub lower_bound_bytes: usize,
    /// The kernels' scratch memory, which comes on top of the arena.
    pub workspace_bytes: usize,
    /// The packed weights and other constants, which all runs share.
    pub weight_bytes: usize,
}

/// One call of a kernel. Views need none, and fusion gives several nodes one.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct PlannedStep {
    /// The name of its first node, or for a copy, of the value.
    pub name: Arc<str>,
    /// The types of the nodes that it does the work of, as in `Conv+Add+Relu`, or `Copy`.
    pub op_type: Arc<str>,
    /// The position in the graph of that node, or of the node that it is the gradient of.
    pub node: Option<usize>,
    /// The kernel that runs.
    pub kernel: &'static str,
    /// Two for each multiply-add of a convolution or matrix product, and else 0.
    pub flops: u64,
    /// Its place in time. Only steps that a parallel executor may run together share one.
    pub time: usize,
    /// Whether it is part of backward.
    pub is_backward: bool,
}

/// A value's place in the arena. Its views, and the parts that it is joined from, lie within it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Allocation {
    /// The value's. A copy of it in another layout has the same.
    pub name: Arc<str>,
    /// From the start of the arena.
    pub bytes: Range<usize>,
    /// The [`PlannedStep::time`]s from its first use to its last.
    pub times: Range<usize>,
}

impl Plan {
    pub fn steps(&self) -> &[PlannedStep] {
        &self.descriptions
    }

    pub fn memory(&self, weight_bytes: usize) -> MemoryPlan {
        let (peak_bytes, lower_bound_bytes) = (self.arena.bytes, self.arena.lower_bound);
        MemoryPlan {
            peak_bytes,
            lower_bound_bytes,
            workspace_bytes: self.workspace_bytes,
            weight_bytes,
        }
    }

    pub fn allocations(&self) -> Vec<Allocation> {
        let allocation = |(index, block): (BlockId, &Block)| {
            let (Block::Arena { name, .. }, bytes) = (block, self.arena.bytes_of(index)) else {
                return None;
            };
            let times = self.arena.lifetimes[index].times.clone();
            (!bytes.is_empty()).then(|| Allocation { name: name.clone(), bytes, times })
        };
        self.blocks.iter().enumerate().filter_map(allocation).collect()
    }
}
