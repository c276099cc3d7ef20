//! Uniform draws for several rows at once, one in each lane of the vectors. They are the draws of
//! [`super::uniform::pick`], with no branch that depends on a row.

use super::random::{Key, Stream};
use super::uniform::Row;
use crate::device::cpu::simd::{MAX_LANES, Routine, Simd, TRANSPOSE_SIDE, Vector};

/// The most rows at once.
pub const ROWS: usize = MAX_LANES;
/// Up to this many picks, comparing a draw with each earlier one beats a hash set.
pub const MOST_PICKS: usize = 32;
/// A rank is kept as the float that is this much greater, whose low bits are then the rank itself.
pub const MOST_CHOICES: usize = 1 << 23;
const RANK_ZERO: u32 = (MOST_CHOICES as f32).to_bits();

type Lanes = [u32; ROWS];

#[derive(Default)]
#[repr(align(64))]
pub struct Ranks {
    by_step: [Lanes; MOST_PICKS],
    by_row: [[u32; MOST_PICKS]; ROWS],
}

pub struct Abreast<'a> {
    pub rows: &'a [Row],
    /// The first row's random numbers are child `first` of `key`.
    pub key: Key,
    pub first: usize,
    pub replace: bool,
    /// Gets the positions of edges, row after row. What follows them may be overwritten.
    pub picks: &'a mut [i64],
    pub ranks: &'a mut Ranks,
}

impl Routine for Abreast<'_> {
    #[inline(always)]
    unsafe fn run<S: Simd>(mut self, simd: S) {
        // How many choices each row has at its first step, or 0 if chance has no part in it.
        let (mut counts, mut steps) = ([0; ROWS], 0);
        for (count, row) in counts.iter_mut().zip(self.rows) {
            let spare = row.choices.saturating_sub(if self.replace { 0 } else { row.picks });
            *count = spare as u32 + u32::from(spare > 0 && !self.replace);
            steps = steps.max(row.picks);
        }
        self.draw(counts, steps);
        self.replace_repeats(simd, counts, steps);
        self.write_picks(simd, steps);
    }
}

impl Abreast<'_> {
    #[inline(always)]
    fn draw(&mut self, mut counts: Lanes, steps: usize) {
        let mut streams = [self.key.stream(); ROWS];
        for (stream, lane) in streams.iter_mut().zip(0..) {
            *stream = self.key.child(self.first + lane).stream();
        }
        for ranks in &mut self.ranks.by_step[..steps] {
            draw_step(&mut streams, &mut counts, ranks, u32::from(!self.replace));
        }
    }

    /// Floyd's rule: a rank that is taken becomes the last of its step. So does each rank of a row
    /// with nothing to choose, which therefore gets its first edges.
    #[inline(always)]
    fn replace_repeats<S: Simd>(&mut self, simd: S, counts: Lanes, steps: usize) {
        let (by_step, one) = (&mut self.ranks.by_step[..steps], simd.splat(1.0));
        for lane in (0..ROWS).step_by(S::LANES) {
            // SAFETY: whole vectors make up the lanes.
            let load = |lanes: &Lanes| unsafe { simd.load(lanes.as_ptr().add(lane).cast()) };
            let counts = simd.to_floats(load(&counts));
            let mut last = counts.at_least(one) + simd.splat(MOST_CHOICES as f32 - 1.0);
            for step in 0..steps {
                let (drawn, mut nearest) = (load(&by_step[step]), counts);
                for earlier in &by_step[..if self.replace { 0 } else { step }] {
                    nearest = nearest.at_most((drawn - load(earlier)).abs());
                }
                let kept = nearest.if_less(one, last, drawn);
                // SAFETY: as above.
                unsafe { kept.store(by_step[step].as_mut_ptr().add(lane).cast()) };
                last = last + one;
            }
        }
    }

    #[inline(always)]
    fn write_picks<S: Simd>(self, simd: S, steps: usize) {
        const SIDE: usize = TRANSPOSE_SIDE;
        let (Ranks { by_step, by_row }, mut picks) = (self.ranks, self.picks);
        for step in (0..steps).step_by(SIDE) {
            for lane in (0..ROWS).step_by(SIDE) {
                let (source, target) = (by_step.as_flattened(), by_row.as_flattened_mut());
                let source = source[step * ROWS + lane..].as_ptr().cast();
                let target = target[lane * MOST_PICKS + step..].as_mut_ptr().cast();
                // SAFETY: whole squares make up both arrays.
                unsafe { simd.transpose(source, ROWS as isize, target, MOST_PICKS) };
            }
        }
        for (row, ranks) in self.rows.iter().zip(&*by_row) {
            let position =
                |rank: u32| (row.start as i64).wrapping_add(rank.wrapping_sub(RANK_ZERO).into());
            // Whole runs, for the next row to overwrite, so the loop's end can be predicted.
            let (runs, ranks_in_runs) = (steps.div_ceil(SIDE), ranks.as_chunks::<SIDE>().0);
            if let Some(places) = picks.as_chunks_mut::<SIDE>().0.get_mut(..runs) {
                for (run, ranks) in places.iter_mut().zip(ranks_in_runs) {
                    *run = std::array::from_fn(|at| position(ranks[at]));
                }
            } else {
                picks.iter_mut().zip(ranks).for_each(|(pick, &rank)| *pick = position(rank));
            }
            picks = &mut picks[row.picks..];
        }
    }
}

/// A plain loop, which the compiler makes vectors of 64-bit lanes.
#[inline(always)]
fn draw_step(streams: &mut [Stream; ROWS], counts: &mut Lanes, ranks: &mut Lanes, growth: u32) {
    for ((stream, count), rank) in streams.iter_mut().zip(counts).zip(ranks) {
        *rank = RANK_ZERO + stream.below_narrow(*count) as u32;
        *count += growth;
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::device::cpu::simd::Cpu;
    use crate::sampling::random::Generator;
    use crate::sampling::uniform::pick;

    fn key() -> Key {
        Generator::new(1).advance(1, |ticket| Ok(ticket.key(0))).unwrap()
    }

    fn alone(row: &Row, replace: bool, position: usize) -> Vec<i64> {
        let mut picks = Vec::from_iter((row.start as i64..).take(row.picks));
        if row.choices > if replace { 0 } else { row.picks } {
            let stream = key().child(position).stream();
            pick(row, replace, stream, &mut picks, &mut Vec::new()).unwrap();
        }
        picks
    }

    #[test]
    fn rows_abreast_get_what_each_would_alone() {
        let mut random = fastrand::Rng::with_seed(1);
        for first in 0..400 {
            let (replace, fanout) = (random.bool(), random.usize(1..=MOST_PICKS));
            let rows = Vec::from_iter((0..random.usize(1..=ROWS)).map(|_| {
                let sizes = [0, 1, fanout, fanout + 1, random.usize(..99), MOST_CHOICES];
                let choices = random.choice(sizes).unwrap();
                let picks = match choices {
                    0 => random.usize(..=fanout),
                    _ if replace => fanout,
                    _ => fanout.min(choices),
                };
                Row { start: random.usize(..1 << 40), choices, picks }
            }));
            let each = rows.iter().zip(first..).flat_map(|(row, at)| alone(row, replace, at));
            let expected = Vec::from_iter(each);
            for cpu in Cpu::all() {
                let (mut picks, ranks) = (vec![-1; expected.len()], &mut Ranks::default());
                let (rows, key) = (&rows[..], key());
                // SAFETY: it has no pointers.
                unsafe { cpu.run(Abreast { rows, key, first, replace, picks: &mut picks, ranks }) };
                assert_eq!(picks, expected);
            }
        }
    }
}
