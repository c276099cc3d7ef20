//! Takes apart the blocks that overlap without need, since an overlap slows its kernel.

use super::conflicts::{Conflicts, Neighbour};
use super::first_fit::Fitter;
use super::problem::Layout;
use super::search::{Outcome, Search};
use super::{Lifetime, Overlap, first_fit, sections};
use crate::sort;

/// Gives a layout that is no larger. It tries to forbid all the doubtful overlaps at once, and
/// where that fails each half of them in turn, until the steps are spent.
pub fn separate(
    blocks: &[Lifetime],
    overlaps: &[Overlap],
    mut layout: Layout,
    mut steps: usize,
) -> Layout {
    let conflicts = Conflicts::new(blocks, overlaps);
    move_apart(&conflicts, &mut layout);
    let doubtful = doubtful(blocks, overlaps, layout.size);
    let mut is_allowed = vec![true; overlaps.len()];
    let mut groups = vec![&doubtful[..]];
    while let Some(group) = groups.pop().filter(|_| steps > conflicts.steps()) {
        group.iter().for_each(|&index| is_allowed[index] = false);
        if !group.iter().any(|&index| is_used(blocks, &overlaps[index], &layout)) {
            continue;
        }
        let allowed = overlaps.iter().zip(&is_allowed).filter(|(_, is_allowed)| **is_allowed);
        let allowed = Vec::from_iter(allowed.map(|(&overlap, _)| overlap));
        if let Some(found) = fit(&Conflicts::new(blocks, &allowed), layout.size, &mut steps) {
            layout = found;
            continue;
        }
        group.iter().for_each(|&index| is_allowed[index] = true);
        if group.len() > 1 {
            let (first, second) = group.split_at(group.len() / 2);
            groups.extend([second, first]);
        }
    }
    layout
}

/// Moves each block that overlaps another to free room, if there is some. This takes no search, so
/// it is done however few the steps.
fn move_apart(conflicts: &Conflicts<'_>, layout: &mut Layout) {
    let (blocks, mut fitter) = (conflicts.blocks, Fitter::default());
    for (block, &Lifetime { size, .. }) in blocks.iter().enumerate() {
        if conflicts.overlaps_of.of(block).iter().any(|overlap| is_used(blocks, overlap, layout)) {
            let taken =
                conflicts.neighbours.of(block).iter().map(|&Neighbour { block, .. }| {
                    first_fit::barred(layout.offsets[block], size, blocks[block].size)
                });
            let offset = fitter.lowest_outside(taken);
            if offset + size <= layout.size {
                layout.offsets[block] = offset;
            }
        }
    }
}

/// The overlaps without which each section might still fit, from the one that leaves most room.
fn doubtful(blocks: &[Lifetime], overlaps: &[Overlap], capacity: usize) -> Vec<usize> {
    let loads = sections::loads(blocks, overlaps);
    let load_without = |overlap: &Overlap| {
        let peak = loads[sections::shared(blocks, overlap)].iter().max().unwrap_or(&0);
        peak + sections::saving(blocks, overlap) as isize
    };
    let mut ranked = Vec::from_iter(overlaps.iter().map(load_without).zip(0..));
    ranked.retain(|&(load, _)| load <= capacity as isize);
    sort::ascending(&mut ranked);
    ranked.into_iter().map(|(_, index)| index).collect()
}

fn is_used(blocks: &[Lifetime], overlap: &Overlap, layout: &Layout) -> bool {
    let [first, second] = overlap.blocks.map(|block| {
        let offset = layout.offsets[block];
        offset..offset + blocks[block].size
    });
    first.start < second.end && second.start < first.end
}

/// Spends at most a third of the steps on a search, which leaves some for the other groups.
fn fit(conflicts: &Conflicts<'_>, capacity: usize, steps: &mut usize) -> Option<Layout> {
    *steps = steps.saturating_sub(conflicts.steps());
    if sections::bound(conflicts.blocks, conflicts.overlaps) > capacity {
        return None;
    }
    let greedy = first_fit::layout(conflicts);
    if greedy.size <= capacity {
        return Some(greedy);
    }
    let mut search = Search::new(conflicts);
    let outcome = search.fit(capacity, *steps / 3);
    *steps = steps.saturating_sub(search.steps());
    if let Outcome::Found(layout) = outcome { Some(layout) } else { None }
}
