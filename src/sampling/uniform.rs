//! Uniform draws without replacement, in time that does not depend on how much there is to choose.
//!
//! Floyd's method: for each `last` among the final `k` ranks, draw a rank up to `last`, and take
//! `last` itself if that one is already taken. Every set of `k` ranks is equally likely.

use super::random::Stream;
use super::support::resize;
use crate::error::Result;

/// Up to this many picks, comparing a draw with each earlier one beats a hash set.
pub const FEW_PICKS: usize = 32;

/// Up to this many choices, one word can note which are taken.
pub const FEW_CHOICES: usize = u64::BITS as usize;

/// The same picks as [`pick_few`] makes, from at most [`FEW_CHOICES`]. Repeats are common there.
#[inline(always)]
pub fn pick_among_few(stream: &mut Stream, first: usize, choices: usize, picks: &mut [i64]) {
    let (lowest, mut taken) = ((choices - picks.len()) as u64, 0_u64);
    for (pick, last) in picks.iter_mut().zip(lowest..) {
        let drawn = stream.below(last + 1);
        let rank = std::hint::select_unpredictable(taken >> drawn & 1 != 0, last, drawn);
        taken |= 1 << rank;
        *pick = first as i64 + rank as i64;
    }
}

/// Fills `picks` with distinct numbers from `first..first + choices`.
#[inline(always)]
pub fn pick_few(stream: &mut Stream, first: usize, choices: usize, picks: &mut [i64]) {
    let lowest = choices - picks.len();
    for index in 0..picks.len() {
        let last = lowest + index;
        let drawn = (first + stream.below(last as u64 + 1) as usize) as i64;
        // `contains` would use vector loads, which stall on the picks that were just stored.
        #[allow(clippy::manual_contains)]
        let is_taken = picks[..index].iter().any(|&pick| pick == drawn);
        picks[index] = if is_taken { (first + last) as i64 } else { drawn };
    }
}

/// The same picks as [`pick_few`] makes, for any count of them.
pub fn pick_many(
    stream: &mut Stream,
    first: usize,
    choices: usize,
    picks: &mut [i64],
    set: &mut Vec<u64>,
) -> Result<()> {
    set.clear();
    resize(set, (2 * picks.len()).next_power_of_two(), u64::MAX)?;
    let lowest = (choices - picks.len()) as u64;
    for (pick, last) in picks.iter_mut().zip(lowest..) {
        let drawn = stream.below(last + 1);
        let rank = if insert(set, drawn) { drawn } else { last };
        insert(set, rank);
        *pick = first as i64 + rank as i64;
    }
    Ok(())
}

/// Whether the rank is new. Ranks are uniform already, so they need no hashing.
fn insert(set: &mut [u64], rank: u64) -> bool {
    let mask = set.len() - 1;
    let mut slot = rank as usize & mask;
    while set[slot] != u64::MAX && set[slot] != rank {
        slot = (slot + 1) & mask;
    }
    std::mem::replace(&mut set[slot], rank) != rank
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sampling::random::Generator;

    #[test]
    fn all_ways_make_the_same_distinct_picks() {
        let key = Generator::new(1).advance(1, |ticket| Ok(ticket.key(0))).unwrap();
        for (choices, count) in [(2, 1), (9, 8), (64, 50), (100, 99), (1000, 300), (5 << 32, 70)] {
            let (mut few, mut many) = (vec![0; count], vec![0; count]);
            pick_few(&mut key.stream(), 7, choices, &mut few);
            pick_many(&mut key.stream(), 7, choices, &mut many, &mut Vec::new()).unwrap();
            assert_eq!(few, many);
            if choices <= FEW_CHOICES {
                pick_among_few(&mut key.stream(), 7, choices, &mut many);
                assert_eq!(few, many);
            }
            few.sort_unstable();
            assert!(few.is_sorted_by(|a, b| a < b));
            assert!(few[0] >= 7 && few[count - 1] < 7 + choices as i64);
            assert!(few[count - 1] >= choices as i64 * 9 / 10);
        }
    }
}
