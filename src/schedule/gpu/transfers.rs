//! Rewrites tasks so that each touches only its own space's memory, and adds the copies between.
//!
//! A block is copied whole to a space when a task there first reads it, and later ones share that
//! copy. Inputs and constants are put wherever they are read, and need no task.

use std::collections::HashMap;
use std::sync::Arc;

use super::{HOST, Space, transfer_type};
use crate::graph::{Operation, Program};
use crate::ops::Relayout;
use crate::ops::gpu::GpuKernel;
use crate::schedule::lowering::{Block, BlockId, Lowered, Slot, SlotId, Task};
use crate::tensor::{DType, Layout};

pub enum Role {
    Host,
    Gpu(Box<GpuKernel>),
    /// A copy within a GPU, whose kernel is still to be made.
    Merge,
    Transfer {
        from: Space,
    },
}

pub struct Spread {
    /// The space and the role of each task.
    pub tasks: Vec<(Space, Role)>,
    /// The space of each block that tasks write.
    pub homes: Vec<Space>,
}

pub fn add(
    program: &Program,
    lowered: &mut Lowered,
    placed: impl Iterator<Item = (Space, Option<GpuKernel>)>,
) -> Spread {
    let tasks = Vec::from_iter(std::mem::take(&mut lowered.tasks).into_iter().zip(placed));
    let mut homes = vec![HOST; lowered.blocks.len()];
    for (task, (space, _)) in &tasks {
        lowered.blocks_written(task).for_each(|block| homes[block] = homes[block].max(*space));
    }
    let (forward_tasks, spread) = (lowered.forward_tasks, Spread { tasks: Vec::new(), homes });
    let mut mover = Mover { program, lowered, spread, twins: HashMap::new() };
    for (index, (task, (space, kernel))) in tasks.into_iter().enumerate() {
        mover.add_placed(task, space, kernel.map(Box::new).map_or(Role::Host, Role::Gpu));
        if index < forward_tasks {
            mover.lowered.forward_tasks = mover.lowered.tasks.len();
        }
    }
    mover.spread
}

struct Mover<'a> {
    program: &'a Program,
    lowered: &'a mut Lowered,
    spread: Spread,
    /// The copies that a block has had since it was last written, and their spaces.
    twins: HashMap<BlockId, Vec<(Space, BlockId)>>,
}

impl Mover<'_> {
    fn add_placed(&mut self, mut task: Task, space: Space, role: Role) {
        task.inputs.iter_mut().flatten().for_each(|slot| *slot = self.bring(*slot, space));
        // The host may write a part of a concatenation whose other parts a GPU writes.
        let mut merges = Vec::new();
        for output in &mut task.outputs {
            let Slot { block, dtype, layout, .. } = self.lowered.slots[*output].clone();
            self.twins.remove(&block);
            if self.spread.homes[block] != space {
                let dense = Layout::dense(&layout.shape, &layout.order());
                let own = self.new_block(task.operation.name.clone(), (dtype, dense), space);
                merges.push((own, std::mem::replace(output, own)));
            }
        }
        let name = task.operation.name.clone();
        self.push(task, space, role);
        for (own, part) in merges {
            let home = self.spread.homes[self.lowered.slots[part].block];
            let copy = copy_task(&name, "Copy", [self.bring(own, home), part]);
            self.push(copy, home, Role::Merge);
        }
    }

    /// The same value in a space.
    fn bring(&mut self, slot: SlotId, space: Space) -> SlotId {
        let found = self.lowered.slots[slot].clone();
        let (name, bytes) = match &self.lowered.blocks[found.block] {
            _ if self.spread.homes[found.block] == space => return slot,
            Block::Input(_) | Block::Constant(_) => return slot,
            Block::Arena { name, bytes } => (name.clone(), *bytes),
            &Block::Output(index) => {
                let (dtype, layout) = &self.lowered.outputs[index];
                let name = self.program.values[self.program.outputs[index]].name.clone();
                (name, layout.count() * dtype.size())
            }
        };
        let twins = self.twins.get(&found.block).into_iter().flatten();
        let twin = twins.copied().find(|&(other, _)| other == space).map(|(_, twin)| twin);
        let block = twin.unwrap_or_else(|| self.transfer(found.block, (name, bytes), space));
        self.lowered.add_slot(Slot { block, ..found })
    }

    fn transfer(&mut self, block: BlockId, (name, bytes): (Arc<str>, usize), to: Space) -> BlockId {
        let (from, layout) = (self.spread.homes[block], Layout::row_major(&[bytes]));
        let target = self.new_block(name.clone(), (DType::U8, layout.clone()), to);
        let source = self.lowered.add_slot(Slot { block, offset: 0, dtype: DType::U8, layout });
        if bytes > 0 {
            let task = copy_task(&name, transfer_type(from == HOST, to == HOST), [source, target]);
            self.push(task, to, Role::Transfer { from });
        }
        let twin = self.lowered.slots[target].block;
        self.twins.entry(block).or_default().push((to, twin));
        twin
    }

    fn new_block(
        &mut self,
        name: Arc<str>,
        (dtype, layout): (DType, Layout),
        home: Space,
    ) -> SlotId {
        self.spread.homes.push(home);
        self.lowered.add_to_arena(name, dtype, layout)
    }

    fn push(&mut self, task: Task, space: Space, role: Role) {
        self.lowered.tasks.push(Task { time: self.lowered.tasks.len(), ..task });
        self.spread.tasks.push((space, role));
    }
}

fn copy_task(name: &str, op_type: &str, [source, target]: [SlotId; 2]) -> Task {
    let operation = Operation::new(name, op_type, Arc::new(Relayout));
    Task { operation, inputs: vec![Some(source)], outputs: vec![target], time: 0 }
}
