//! What must wait for what, when tasks run side by side.

use std::collections::BTreeMap;
use std::ops::Range;

use super::lifetimes::ArenaLayout;
use super::lowering::{Block, BlockId, Lowered};
use crate::sort;

/// Gives each task the first time after those that it reads from, and sorts the tasks by that. The
/// planner then keeps apart the memory of tasks that share a time.
pub fn share_times(lowered: &mut Lowered) {
    let (mut written, mut phase_start, mut end) = (vec![0; lowered.blocks.len()], 0, 0);
    for index in 0..lowered.tasks.len() {
        if index == lowered.forward_tasks {
            phase_start = end;
        }
        let task = &lowered.tasks[index];
        let time =
            lowered.blocks_read(task).map(|block| written[block]).fold(phase_start, usize::max);
        lowered
            .blocks_written(task)
            .for_each(|block| written[block] = written[block].max(time + 1));
        (lowered.tasks[index].time, end) = (time, end.max(time + 1));
    }
    delay_copies(lowered);
    sort::by_key(&mut lowered.tasks, |task| task.time);
}

/// A copy of a weight or an input waits for nothing, but should take no memory until it is needed.
fn delay_copies(lowered: &mut Lowered) {
    let mut first_reads = vec![usize::MAX; lowered.blocks.len()];
    let forward_end =
        lowered.tasks[..lowered.forward_tasks].iter().map(|task| task.time + 1).max().unwrap_or(0);
    for index in (0..lowered.tasks.len()).rev() {
        let task = &lowered.tasks[index];
        let (needed, mut time) = (first_reads[lowered.slots[task.outputs[0]].block], task.time);
        let is_source =
            |block: BlockId| matches!(lowered.blocks[block], Block::Constant(_) | Block::Input(_));
        let is_in_phase =
            needed < if index < lowered.forward_tasks { forward_end } else { usize::MAX };
        if task.operation.origin.is_none()
            && lowered.blocks_read(task).all(is_source)
            && is_in_phase
        {
            time = needed - 1;
        }
        lowered
            .blocks_read(task)
            .for_each(|block| first_reads[block] = first_reads[block].min(time));
        lowered.tasks[index].time = time;
    }
}

/// For each task, the later ones of its phase that read what it writes, or overwrite what it uses.
/// With these kept, any order gives the same results.
pub fn successors(lowered: &Lowered, arena: &ArenaLayout) -> Vec<Vec<usize>> {
    let count = lowered.blocks.len();
    let (mut writers, mut users, mut evicted) =
        (vec![Vec::new(); count], vec![Vec::new(); count], vec![Vec::new(); count]);
    let (mut successors, mut tenants) = (vec![Vec::new(); lowered.tasks.len()], Tenants::default());
    for (index, task) in lowered.tasks.iter().enumerate() {
        let mut before = Vec::new();
        lowered.blocks_read(task).for_each(|block| before.extend(&writers[block]));
        for block in lowered.blocks_written(task) {
            if writers[block].is_empty() {
                evicted[block] = tenants.move_in(block, arena.bytes_of(block));
            }
            writers[block].push(index);
            evicted[block].iter().for_each(|&old| before.extend(&users[old]));
        }
        lowered.blocks_used(task).for_each(|block| users[block].push(index));
        before.sort_unstable();
        before.dedup();
        let is_in_phase =
            |&other: &usize| (other < lowered.forward_tasks) == (index < lowered.forward_tasks);
        before
            .into_iter()
            .filter(is_in_phase)
            .for_each(|other: usize| successors[other].push(index));
    }
    successors
}

/// The block that last had each part of the arena: by its start, a part's end and its block.
#[derive(Default)]
struct Tenants(BTreeMap<usize, (usize, BlockId)>);

impl Tenants {
    /// Gives the blocks that had those bytes before.
    fn move_in(&mut self, block: BlockId, bytes: Range<usize>) -> Vec<BlockId> {
        let mut evicted = Vec::new();
        if bytes.is_empty() {
            return evicted;
        }
        while let Some((&start, &(end, old))) = self.0.range(..bytes.end).next_back()
            && end > bytes.start
        {
            self.0.remove(&start);
            if start < bytes.start {
                self.0.insert(start, (bytes.start, old));
            }
            if end > bytes.end {
                self.0.insert(bytes.end, (end, old));
            }
            evicted.push(old);
        }
        self.0.insert(bytes.start, (bytes.end, block));
        evicted
    }
}
