//! Finds when each block of the arena is in use, and which can take another's place.

use super::lowering::{Block, BlockId, Lowered, Task};
use super::packer::{self, Lifetime};
use crate::error::Result;
use crate::memory::ALIGNMENT;

#[derive(Debug)]
pub struct ArenaLayout {
    /// For each block that is in the arena, where it starts.
    pub offsets: Vec<usize>,
    pub bytes: usize,
    /// The greatest sum of the sizes of blocks that are live at once.
    pub lower_bound: usize,
}

impl ArenaLayout {
    pub fn new(lowered: &Lowered) -> Result<Self> {
        let mut lifetimes = lifetimes(lowered);
        // The block whose memory each one uses.
        let mut hosts = Vec::from_iter(0..lowered.blocks.len());
        for (time, task) in lowered.tasks.iter().enumerate() {
            let block = lowered.slots[task.output].block;
            let ends_now = |block: BlockId| lifetimes[hosts[block]].times.end == time + 1;
            if let Some(input) = overwritable_input(lowered, task, ends_now) {
                let guest = std::mem::take(&mut lifetimes[block]);
                hosts[block] = hosts[input];
                lifetimes[hosts[input]].times.end = guest.times.end;
            }
        }
        let lower_bound = packer::lower_bound(&lifetimes)?;
        let (offsets, bytes) = packer::pack(&lifetimes, &[], packer::Effort::Quick);
        Ok(Self { offsets: hosts.iter().map(|&host| offsets[host]).collect(), bytes, lower_bound })
    }
}

/// From the first task that touches each block to the last. Other blocks have size 0.
fn lifetimes(lowered: &Lowered) -> Vec<Lifetime> {
    let mut lifetimes = vec![Lifetime::default(); lowered.blocks.len()];
    for (time, task) in lowered.tasks.iter().enumerate() {
        for block in task
            .inputs
            .iter()
            .flatten()
            .chain([&task.output])
            .map(|&slot| lowered.slots[slot].block)
        {
            if let Block::Arena { bytes } = lowered.blocks[block] {
                let times = &lifetimes[block].times;
                let start = if times.is_empty() { time } else { times.start };
                lifetimes[block] =
                    Lifetime { times: start..time + 1, size: bytes.next_multiple_of(ALIGNMENT) };
            }
        }
    }
    lifetimes
}

/// A block that a task reads last, element for element as it writes its output. Writing there
/// saves the memory, and the lines are in the cache already.
fn overwritable_input(
    lowered: &Lowered,
    task: &Task,
    ends_now: impl Fn(BlockId) -> bool,
) -> Option<BlockId> {
    let output = &lowered.slots[task.output];
    let inputs = || {
        task.inputs
            .iter()
            .enumerate()
            .filter_map(|(index, slot)| Some((index, &lowered.slots[(*slot)?])))
    };
    let every_read_allows = |block: BlockId| {
        inputs().filter(|(_, input)| input.block == block).all(|(index, input)| {
            let lines_up = input.dtype == output.dtype && input.layout.matches(&output.layout);
            task.operation.operator.can_overwrite(index)
                && lines_up
                && lowered.fills_arena_block(input)
        })
    };
    let mut blocks = inputs().map(|(_, input)| input.block);
    blocks.find(|&block| {
        lowered.fills_arena_block(output) && ends_now(block) && every_read_allows(block)
    })
}
