//! Memory for the microkernels to fetch, a little at a time, while they multiply.
//!
//! One core reads only about four bytes a cycle from beyond its own caches, and a burst of
//! prefetches stalls it just as the loads would. Spread among multiply-adds, they cost nothing.

use crate::device::cpu::CACHE_LINE;
use crate::device::cpu::simd::Simd;

/// Steps of depth in one turn of a microkernel's inner loop.
pub const UNROLL: usize = 4;
/// Lines fetched from one place in each turn. For a full tile that is about as fast as memory is.
const LINES: usize = 2;
/// A product of few rows waits for its weights, and fetches from up to this many places at once.
/// Each keeps a hardware prefetcher busy, which together read a quarter faster than one.
const MOST_PLACES: usize = 8;

/// Values side by side. They are only fetched, so the address need not be valid.
#[derive(Clone, Copy)]
pub struct Span {
    pub first: *const f32,
    pub count: usize,
}

impl Span {
    pub const EMPTY: Self = Self { first: std::ptr::null(), count: 0 };

    /// All that a matrix lies in, unless most of that is gaps.
    pub fn of_matrix(first: *const f32, [rows, columns]: [usize; 2], stride: isize) -> Self {
        let is_dense = (0..=2 * columns as isize).contains(&stride);
        Self { first, count: if is_dense { rows * stride as usize } else { 0 } }
    }
}

/// Some spans, shared out in order among the sweeps that run before they are needed.
#[derive(Clone, Copy)]
pub struct Ahead {
    spans: [Span; 3],
    /// How many values each sweep fetches, and how many have been.
    share: usize,
    done: usize,
    most_places: usize,
}

impl Ahead {
    /// For rows, which gain nothing from being fetched at several places.
    #[inline(always)]
    pub fn new(spans: [Span; 3], sweeps: usize) -> Self {
        let total: usize = spans.iter().map(|span| span.count).sum();
        Self { spans, share: total.div_ceil(sweeps), done: 0, most_places: 1 }
    }

    /// For the weights of one sweep.
    #[inline(always)]
    pub fn one(first: *const f32, count: usize) -> Self {
        Self {
            spans: [Span { first, count }, Span::EMPTY, Span::EMPTY],
            share: count,
            done: 0,
            most_places: MOST_PLACES,
        }
    }

    /// The pace for a sweep of `tiles` tiles, each of `depth` steps.
    #[inline(always)]
    pub fn pace(&self, tiles: usize, depth: usize) -> Pace {
        let values = self.share.div_ceil(tiles);
        let bytes = (values * size_of::<f32>()).div_ceil((depth / UNROLL).max(1));
        if bytes <= LINES * CACHE_LINE || self.most_places == 1 {
            return Pace { values, step: bytes.min(LINES * CACHE_LINE), last: 0, gap: 0 };
        }
        let places = bytes.div_ceil(LINES * CACHE_LINE).min(self.most_places);
        let step = bytes.div_ceil(places).min(LINES * CACHE_LINE);
        let gap = (values / places) as isize;
        Pace { values, step, last: (places as isize - 1) * gap, gap }
    }

    /// What the next tile fetches. `idle` is any cached address, for when nothing is left.
    #[inline(always)]
    pub fn next(&mut self, pace: Pace, idle: *const f32) -> Stream {
        let mut offset = self.done;
        self.done += pace.values;
        for span in self.spans {
            if offset < span.count {
                return Stream { next: span.first.wrapping_add(offset), pace };
            }
            offset -= span.count;
        }
        Stream { next: idle, pace: Pace::default() }
    }
}

#[derive(Clone, Copy, Default)]
pub struct Pace {
    /// For each tile.
    values: usize,
    /// In bytes, for each turn.
    step: usize,
    /// In values, from the first place to the last, and from one to the next.
    last: isize,
    gap: isize,
}

/// What one tile fetches.
#[derive(Clone, Copy)]
pub struct Stream {
    next: *const f32,
    pace: Pace,
}

impl Stream {
    /// One turn's part.
    #[inline(always)]
    pub fn fetch<S: Simd>(&mut self, simd: S) {
        fetch_lines(simd, self.next);
        let mut offset = self.pace.last;
        while offset > 0 {
            fetch_lines(simd, self.next.wrapping_offset(offset));
            offset -= self.pace.gap;
        }
        self.next = self.next.wrapping_byte_add(self.pace.step);
    }
}

#[inline(always)]
fn fetch_lines<S: Simd>(simd: S, first: *const f32) {
    for line in 0..LINES {
        simd.prefetch_l2(first.wrapping_byte_add(line * CACHE_LINE));
    }
}
