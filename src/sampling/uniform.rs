//! Uniform draws, in time that does not depend on how much there is to choose.
//!
//! Without replacement it is Floyd's method: for each `last` among the final `k` ranks, draw a rank
//! up to `last`, and take `last` itself if that one is already taken. Every set of `k` ranks is
//! equally likely.

use super::random::Stream;
use super::support::resize;
use crate::error::Result;

/// What is drawn for one node.
#[derive(Clone, Copy, Default)]
pub struct Row {
    /// The position of the row's first edge.
    pub start: usize,
    /// How many edges it offers, or 0 if the picks are simply its first edges as they are stored.
    pub choices: usize,
    pub picks: usize,
}

/// Fills `picks` with positions of a row's edges. It has a choice, or with `replace` any edge.
pub fn pick(
    row: &Row,
    replace: bool,
    mut stream: Stream,
    picks: &mut [i64],
    set: &mut Vec<u64>,
) -> Result<()> {
    let (first, choices) = (row.start as i64, row.choices as u64);
    if replace {
        picks.fill_with(|| first + stream.below(choices) as i64);
        return Ok(());
    }
    set.clear();
    resize(set, (2 * picks.len()).next_power_of_two(), u64::MAX)?;
    let lowest = choices - picks.len() as u64;
    for (pick, last) in picks.iter_mut().zip(lowest..) {
        let drawn = stream.below(last + 1);
        let rank = if insert(set, drawn) { drawn } else { last };
        insert(set, rank);
        *pick = first + rank as i64;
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
    fn picks_are_distinct_and_reach_the_end_of_their_row() {
        let key = Generator::new(1).advance(1, |ticket| Ok(ticket.key(0))).unwrap();
        for (choices, count) in [(2, 1), (9, 8), (64, 50), (100, 99), (1000, 300), (5 << 32, 70)] {
            let (row, mut picks) = (Row { start: 7, choices, picks: count }, vec![0; count]);
            pick(&row, false, key.stream(), &mut picks, &mut Vec::new()).unwrap();
            picks.sort_unstable();
            assert!(picks.is_sorted_by(|a, b| a < b));
            assert!(picks[0] >= 7 && picks[count - 1] < 7 + choices as i64);
            assert!(picks[count - 1] >= choices as i64 * 9 / 10);
        }
    }
}
