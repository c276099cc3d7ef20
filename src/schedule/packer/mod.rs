//! Places blocks in one arena, so that no two which are live at once overlap.

use std::cmp::Reverse;
use std::ops::Range;

use crate::error::{Result, error};

#[derive(Clone, Debug, Default)]
pub struct Lifetime {
    pub times: Range<usize>,
    pub size: usize,
}

/// Two blocks that may share addresses while both are live, as in a wrap-around buffer.
#[derive(Clone, Debug)]
#[allow(dead_code)]
pub struct Overlap {
    pub blocks: [usize; 2],
    /// If `blocks[i]` is the lower one, the other starts at least `distances[i]` above its start.
    pub distances: [usize; 2],
}

/// How many steps the search for a smaller arena may take.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(dead_code)]
pub enum Effort {
    /// For a plan that is made whenever a shape changes.
    Quick,
    /// For a plan that is made once.
    Thorough,
}

/// The greatest sum of live sizes, which no arena can be smaller than.
///
/// It fails if all the sizes together overflow; otherwise no offset in [`pack`] can.
pub fn lower_bound(lifetimes: &[Lifetime]) -> Result<usize> {
    let total =
        lifetimes.iter().try_fold(0_isize, |total, block| total.checked_add_unsigned(block.size));
    total.ok_or_else(|| error!(OutOfMemory, "the size of the intermediate values overflows"))?;
    let changes = lifetimes.iter().flat_map(|block| {
        [(block.times.start, block.size as isize), (block.times.end, -(block.size as isize))]
    });
    let mut changes = Vec::from_iter(changes);
    changes.sort_unstable();
    let live = changes.into_iter().scan(0, |live, (_, change)| {
        *live += change;
        Some(*live)
    });
    Ok(live.max().unwrap_or(0) as usize)
}

/// Gives each block's offset, and the arena's size. The largest go first, each as low as it fits.
pub fn pack(lifetimes: &[Lifetime], _: &[Overlap], _: Effort) -> (Vec<usize>, usize) {
    let mut order = Vec::from_iter((0..lifetimes.len()).filter(|&block| lifetimes[block].size > 0));
    order.sort_by_key(|&block| (Reverse(lifetimes[block].size), lifetimes[block].times.start));
    let (mut offsets, mut end) = (vec![0; lifetimes.len()], 0);
    // The blocks placed so far, from the lowest offset up.
    let mut placed: Vec<usize> = Vec::new();
    for block in order {
        let Lifetime { times, size } = &lifetimes[block];
        let meets = |other: &&usize| {
            lifetimes[**other].times.start < times.end && times.start < lifetimes[**other].times.end
        };
        let mut offset = 0;
        for &other in placed.iter().filter(meets) {
            if offset + size <= offsets[other] {
                break;
            }
            offset = offset.max(offsets[other] + lifetimes[other].size);
        }
        offsets[block] = offset;
        end = end.max(offset + size);
        placed.insert(placed.partition_point(|&other| offsets[other] <= offset), block);
    }
    (offsets, end)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::testing::seeded(200))]

        #[test]
        fn live_blocks_never_overlap(blocks in prop::collection::vec((0..20_usize, 1..8_usize, 0..50_usize), 0..40)) {
            let lifetimes = Vec::from_iter(blocks.iter().map(|&(start, length, size)| Lifetime { times: start..start + length, size }));
            let (offsets, end) = pack(&lifetimes, &[], Effort::Quick);
            let mut most_live = 0;
            for time in 0..30 {
                let mut taken = vec![false; end];
                for (block, &offset) in lifetimes.iter().zip(&offsets).filter(|(block, _)| block.times.contains(&time)) {
                    prop_assert!(!taken[offset..offset + block.size].contains(&true));
                    taken[offset..offset + block.size].fill(true);
                }
                most_live = most_live.max(taken.iter().filter(|&&byte| byte).count());
            }
            prop_assert_eq!(lower_bound(&lifetimes).unwrap(), most_live);
        }
    }
}
