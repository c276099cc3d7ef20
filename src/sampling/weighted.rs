//! Weighted draws, from running sums of the weights in fixed point.
//!
//! An edge owns the points from the sum before it up to its own, so a draw is a random point and a
//! search. A guide narrows that search to a cache line or two, whatever the degree. Draws are exact
//! integer arithmetic, and the weights are kept to about one part in 2^63 of their row's total.

use std::ops::Range;

use super::random::Stream;
use super::support::resize;
use crate::error::Result;

/// What every row's weights add up to.
pub const TOTAL: u64 = 1 << 63;

/// Edges for each entry of the guide: one cache line of sums.
pub const GUIDE_STEP: usize = 8;

/// Writes the running sums of `weight(0)`, `weight(1)` and so on, one of which must be positive.
/// However small a positive weight is, it gets a point.
pub fn fill_sums(sums: &mut [u64], weight: impl Fn(usize) -> f64) {
    let ranks = 0..sums.len();
    let heavier = |best: usize, rank| if weight(rank) > weight(best) { rank } else { best };
    let heaviest = ranks.clone().fold(0, heavier);
    // Dividing by the largest keeps the total finite.
    let largest = weight(heaviest);
    let scale = TOTAL as f64 / kahan_sum(ranks.map(|rank| weight(rank) / largest));
    let mut sum = 0;
    for (rank, place) in sums.iter_mut().enumerate() {
        let weight = weight(rank);
        sum += ((weight / largest * scale) as u64).max(u64::from(weight > 0.0));
        *place = sum;
    }
    // What rounding left over goes where it matters least.
    let slack = TOTAL.wrapping_sub(sum);
    sums[heaviest..].iter_mut().for_each(|sum| *sum = sum.wrapping_add(slack));
}

/// A sum whose error does not grow with the count of terms.
fn kahan_sum(terms: impl Iterator<Item = f64>) -> f64 {
    let add = |(sum, lost): (f64, f64), term: f64| {
        let next = sum + (term - lost);
        (next, (next - sum) - (term - lost))
    };
    terms.fold((0.0, 0.0), add).0
}

/// The entries of a graph's guide that belong to the row with these edges.
#[inline(always)]
pub fn guide_range(edges: Range<usize>) -> Range<usize> {
    let end = edges.end / GUIDE_STEP;
    edges.start.div_ceil(GUIDE_STEP).min(end)..end
}

/// Cuts the points into equal parts, and notes the first rank that reaches into each.
pub fn fill_guide(guide: &mut [u32], sums: &[u64]) {
    let (parts, mut rank) = (guide.len(), 0);
    for (part, entry) in guide.iter_mut().enumerate() {
        while part_of(sums[rank] - 1, parts) < part {
            rank += 1;
        }
        *entry = rank as u32;
    }
}

#[inline(always)]
fn part_of(point: u64, parts: usize) -> usize {
    ((u128::from(point) * parts as u128) >> TOTAL.ilog2()) as usize
}

/// The sums of the edges that one row offers, and their guide, which may be empty.
#[derive(Clone, Copy)]
pub struct Wheel<'a> {
    pub sums: &'a [u64],
    pub guide: &'a [u32],
}

impl Wheel<'_> {
    /// Where a search for this point looks first.
    #[inline(always)]
    pub fn guide_address(&self, point: u64) -> *const u32 {
        self.guide.as_ptr().wrapping_add(part_of(point, self.guide.len()))
    }

    /// The first and last ranks that may own a point.
    #[inline(always)]
    pub fn candidates(&self, point: u64) -> (usize, usize) {
        let part = part_of(point, self.guide.len());
        let entry = |part, absent| self.guide.get(part).map_or(absent, |&rank: &u32| rank as usize);
        (entry(part, 0), entry(part + 1, self.sums.len() - 1))
    }

    #[inline(always)]
    fn owner(&self, point: u64) -> i64 {
        let (first, last) = self.candidates(point);
        (first + self.sums[first..last].partition_point(|&sum| sum <= point)) as i64
    }

    fn points(&self, rank: i64) -> Range<u64> {
        let rank = rank as usize;
        rank.checked_sub(1).map_or(0, |before| self.sums[before])..self.sums[rank]
    }

    /// Whether so many points share out among the edges with an error below one in a million.
    fn is_precise(&self, points: u64) -> bool {
        points >> 20 >= self.sums.len() as u64
    }

    /// Draws one of the ranks that `taken`, which ascends, lacks, if that can be done precisely.
    fn draw_other(&self, stream: &mut Stream, taken: &[i64]) -> Option<i64> {
        let taken = taken.iter().map(|&rank| self.points(rank));
        let left = self.sums.last()? - taken.clone().map(|run| run.end - run.start).sum::<u64>();
        let skip = |point, run: Range<u64>| {
            if point >= run.start { point + (run.end - run.start) } else { point }
        };
        self.is_precise(left).then(|| self.owner(taken.fold(stream.below(left), skip)))
    }
}

/// One row's draws. Those without replacement follow the law of drawing one edge after another,
/// each in proportion to its weight among those that are left.
pub struct WeightedDraw<'a, W> {
    pub wheel: Wheel<'a>,
    /// The weight of a rank, as the graph has it.
    pub weight: W,
    pub replace: bool,
    /// It has already given the first points.
    pub stream: Stream,
}

impl<W: Fn(usize) -> f64> WeightedDraw<'_, W> {
    /// Turns independent points into ranks. Dropping a repeat and drawing again from the rest has
    /// the same law as never offering it, so all first tries can wait for memory together.
    #[inline]
    pub fn resolve(&mut self, picks: &mut [i64], scratch: &mut Vec<u64>) -> Result<()> {
        let (wheel, mut count) = (self.wheel, 0);
        if wheel.is_precise(wheel.sums[wheel.sums.len() - 1]) {
            picks.iter_mut().for_each(|pick| *pick = wheel.owner(*pick as u64));
            count = self.keep(picks);
        }
        while count < picks.len() {
            // Each single draw passes over all that are taken, and new sums over the whole row.
            let few_left = (picks.len() - count).saturating_mul(count) <= 16 * wheel.sums.len();
            let drawn = few_left.then(|| wheel.draw_other(&mut self.stream, &picks[..count]));
            if let Some(rank) = drawn.flatten() {
                let place = picks[..count].partition_point(|&taken| taken < rank);
                picks.copy_within(place..count, place + 1);
                picks[place] = rank;
                count += 1;
            } else {
                self.draw_afresh(picks, count, scratch)?;
                count = self.keep(picks);
            }
        }
        Ok(())
    }

    /// Draws all but the first `count` picks from new sums, in which those have no weight.
    #[cold]
    fn draw_afresh(&mut self, picks: &mut [i64], count: usize, sums: &mut Vec<u64>) -> Result<()> {
        let (taken, missing) = picks.split_at_mut(count);
        resize(sums, self.wheel.sums.len(), 0)?;
        fill_sums(sums, |rank| match taken.binary_search(&(rank as i64)) {
            Ok(_) => 0.0,
            Err(_) => (self.weight)(rank),
        });
        let wheel = Wheel { sums, guide: &[] };
        missing.fill_with(|| wheel.owner(self.stream.below(TOTAL)));
        Ok(())
    }

    /// Counts the picks that stand. Without replacement, it first sorts them and drops repeats.
    #[inline]
    fn keep(&self, picks: &mut [i64]) -> usize {
        if self.replace {
            return picks.len();
        }
        picks.sort_unstable();
        let mut count = 1;
        for index in 1..picks.len() {
            picks[count] = picks[index];
            count += usize::from(picks[count] != picks[count - 1]);
        }
        count
    }
}
