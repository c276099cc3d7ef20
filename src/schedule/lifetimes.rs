//! Finds when each block of the arena is in use, which can take another's place, and where each goes.

use std::collections::HashMap;
use std::ops::Range;

use super::PlanOptions;
use super::bands::Bands;
use super::lowering::{Block, BlockId, Lowered, Task};
use super::packer::{self, Lifetime, Overlap};
use crate::error::Result;
use crate::memory::ALIGNMENT;

#[derive(Debug, Default)]
pub struct ArenaLayout {
    /// For each block, where it starts, and when it is used. Those elsewhere have a size of 0.
    pub offsets: Vec<usize>,
    pub lifetimes: Vec<Lifetime>,
    pub bytes: usize,
    /// The greatest sum of the sizes of blocks that are live at once.
    pub lower_bound: usize,
    /// The tasks whose outputs overlap their inputs, with their bands in a safe order.
    pub wrapped: HashMap<usize, Bands>,
}

impl ArenaLayout {
    pub fn new(lowered: &Lowered, options: &PlanOptions) -> Result<Self> {
        let usage = Usage::new(lowered);
        let (hosts, merged) = usage.in_place();
        let lower_bound = packer::lower_bound(&merged)?;
        if !options.reuse_memory {
            return Self::end_to_end(usage.lifetimes, lower_bound);
        }
        let tasks = 0..if options.wrap_around { lowered.tasks.len() } else { 0 };
        let (overlaps, candidates): (Vec<_>, Vec<_>) =
            tasks.filter_map(|task| usage.overlap(task, &hosts)).unzip();
        let (offsets, bytes) = packer::pack(&merged, &overlaps, options.effort);
        let mut wrapped = HashMap::new();
        for (Overlap { blocks: [input, output], .. }, (task, mut bands)) in
            overlaps.into_iter().zip(candidates)
        {
            if offsets[output] > offsets[input] {
                bands.reverse();
            }
            if offsets[output] < offsets[input] + merged[input].size
                && offsets[input] < offsets[output] + merged[output].size
            {
                wrapped.insert(task, bands);
            }
        }
        let offsets = hosts.iter().map(|&host| offsets[host]).collect();
        Ok(Self { offsets, lifetimes: usage.lifetimes, bytes, lower_bound, wrapped })
    }

    fn end_to_end(lifetimes: Vec<Lifetime>, lower_bound: usize) -> Result<Self> {
        // This checks that the sum of all sizes does not overflow.
        packer::lower_bound(&lifetimes)?;
        let mut bytes = 0;
        let offsets = Vec::from_iter(lifetimes.iter().map(|block| {
            bytes += block.size;
            bytes - block.size
        }));
        Ok(Self { offsets, lifetimes, bytes, lower_bound, wrapped: HashMap::new() })
    }

    pub fn bytes_of(&self, block: BlockId) -> Range<usize> {
        self.offsets[block]..self.offsets[block] + self.lifetimes[block].size
    }
}

struct Usage<'a> {
    lowered: &'a Lowered,
    /// From the first task that touches each block to the last. Other blocks have size 0.
    lifetimes: Vec<Lifetime>,
    /// The task that uses each block last, unless several do at one time.
    last_users: Vec<Option<usize>>,
}

impl<'a> Usage<'a> {
    fn new(lowered: &'a Lowered) -> Self {
        let (mut lifetimes, mut last_users) =
            (vec![Lifetime::default(); lowered.blocks.len()], vec![None; lowered.blocks.len()]);
        for (index, task) in lowered.tasks.iter().enumerate() {
            for block in lowered.blocks_used(task) {
                let Block::Arena { bytes, .. } = lowered.blocks[block] else { continue };
                let times = lifetimes[block].times.clone();
                let is_alone = times.end <= task.time || last_users[block] == Some(index);
                last_users[block] = is_alone.then_some(index);
                let start = if times.is_empty() { task.time } else { times.start };
                lifetimes[block] = Lifetime {
                    times: start..task.time + 1,
                    size: bytes.next_multiple_of(ALIGNMENT),
                };
            }
        }
        Self { lowered, lifetimes, last_users }
    }

    /// The block whose memory each one uses, and the lifetimes of those hosts with their guests.
    fn in_place(&self) -> (Vec<BlockId>, Vec<Lifetime>) {
        let (mut hosts, mut merged) =
            (Vec::from_iter(0..self.lifetimes.len()), self.lifetimes.clone());
        for (index, task) in self.lowered.tasks.iter().enumerate() {
            if let Some(input) = self.overwritable_input(index, task) {
                let block = self.lowered.slots[task.outputs[0]].block;
                let guest = std::mem::take(&mut merged[block]);
                hosts[block] = hosts[input];
                merged[hosts[input]].times.end = guest.times.end;
            }
        }
        (hosts, merged)
    }

    /// A block that a task reads last, element for element as it writes its first output. Writing
    /// there saves the memory, and the lines are in the cache already.
    fn overwritable_input(&self, index: usize, task: &Task) -> Option<BlockId> {
        let (lowered, operator) = (self.lowered, &task.operation.operator);
        let output = &lowered.slots[task.outputs[0]];
        let inputs = || {
            task.inputs
                .iter()
                .enumerate()
                .filter_map(|(place, slot)| Some((place, &lowered.slots[(*slot)?])))
        };
        let every_read_allows = |block: BlockId| {
            inputs().filter(|(_, input)| input.block == block).all(|(place, input)| {
                let lines_up = input.dtype == output.dtype && input.layout.matches(&output.layout);
                operator.can_overwrite(place) && lines_up && lowered.fills_arena_block(input)
            })
        };
        let mut blocks = inputs()
            .filter(|&(place, _)| operator.can_overwrite(place))
            .map(|(_, input)| input.block);
        blocks.find(|&block| {
            self.last_users[block] == Some(index)
                && lowered.fills_arena_block(output)
                && every_read_allows(block)
        })
    }

    /// How a task's first input and its output may overlap, and the bands that it then runs in.
    fn overlap(&self, index: usize, hosts: &[BlockId]) -> Option<(Overlap, (usize, Bands))> {
        let (lowered, task) = (self.lowered, &self.lowered.tasks[index]);
        let [input, output] =
            [(*task.inputs.first()?)?, task.outputs[0]].map(|slot| &lowered.slots[slot]);
        let is_consumed = self.last_users[input.block] == Some(index)
            && lowered.blocks_read(task).filter(|&block| block == input.block).count() == 1;
        let are_whole = lowered.fills_arena_block(input) && lowered.fills_arena_block(output);
        (is_consumed && are_whole && hosts[output.block] == output.block).then_some(())?;
        let bands = Bands::new(lowered, task)?;
        let [above, below] = bands.distances([input.dtype.size(), output.dtype.size()]);
        let distances = [
            above.min(self.lifetimes[input.block].size),
            below.min(self.lifetimes[output.block].size),
        ];
        Some((Overlap { blocks: [hosts[input.block], output.block], distances }, (index, bands)))
    }
}
