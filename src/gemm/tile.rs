//! The microkernel: a few rows times one panel, summed in registers.
//!
//! The left-hand matrix is never packed. The kernel reads it in place through a table of row
//! pointers, one set for each *run* of contiguous values, which is what makes convolution an
//! implicit GEMM: a run is one filter tap's channels, and padding is a pointer to zeros.

use std::ptr::{null, null_mut};

use crate::device::cpu::CACHE_LINE;
use crate::device::cpu::simd::{Routine, Simd, Vector};

/// Six rows of two vectors fill 16 registers, and six of four nearly fill 32.
pub const MAX_ROWS: usize = 6;

/// Steps of depth in one turn of the inner loop, which issues one round of prefetches.
const UNROLL: usize = 4;

/// The most rows whose accumulators fit in registers beside a row of the panel and one factor.
#[inline(always)]
fn max_rows<S: Simd>(vectors: usize) -> usize {
    if S::REGISTERS < 32 && vectors > 2 { 4 } else { MAX_ROWS }
}

/// Computes `output = clamp(alpha * rows * weights + bias + beta * addend)`.
#[derive(Clone, Copy)]
pub struct Tile {
    /// The rows' pointers for the first run; those for the next are `table_stride` further on.
    pub table: *const *const f32,
    pub table_stride: usize,
    pub runs: usize,
    /// The part of each run to multiply.
    pub start: usize,
    pub length: usize,
    /// A run in which every row points here is skipped.
    pub zeros: *const f32,
    /// `runs * length` rows of a panel.
    pub weights: *const f32,
    /// How many of the panel's columns are real.
    pub columns: usize,
    pub alpha: f32,
    /// One value for each column, or null.
    pub bias: *const f32,
    /// A matrix or null. It may be the output itself.
    pub addend: *const f32,
    pub addend_stride: isize,
    pub beta: f32,
    pub clamp: Option<[f32; 2]>,
    pub output: *mut f32,
    pub output_stride: isize,
    /// Weights that will be wanted soon, and how many bytes of them to fetch in each turn.
    pub upcoming: *const f32,
    pub upcoming_step: usize,
}

impl Tile {
    /// One run, with no epilogue and nothing to multiply yet.
    pub const EMPTY: Self = Self {
        table: null(),
        table_stride: 0,
        runs: 1,
        start: 0,
        length: 0,
        zeros: null(),
        weights: null(),
        columns: 0,
        alpha: 1.0,
        bias: null(),
        addend: null(),
        addend_stride: 0,
        beta: 1.0,
        clamp: None,
        output: null_mut(),
        output_stride: 0,
        upcoming: null(),
        upcoming_step: 0,
    };

    /// The same, continuing the sums that are in the output.
    #[inline(always)]
    pub fn adding_to_output(self) -> Self {
        Self { addend: self.output, addend_stride: self.output_stride, ..self }
    }

    /// Multiplies `rows` rows from this tile's first on, and meanwhile fetches as many upcoming
    /// weights as it uses.
    ///
    /// # Safety
    /// The pointers must be valid for that many rows, and the columns those of one panel.
    #[inline(always)]
    pub unsafe fn sweep<S: Simd>(mut self, simd: S, rows: usize) {
        // Tiles of nearly equal height: a last one of one or two rows would run at half speed.
        let vectors = self.columns.div_ceil(S::LANES);
        let tiles = rows.div_ceil(max_rows::<S>(vectors));
        let (height, taller) = (rows / tiles, rows % tiles);
        self.upcoming_step =
            (UNROLL * vectors * size_of::<S::Vector>()).div_ceil(tiles.max(UNROLL));
        let share = self.upcoming_step * self.runs * self.length / UNROLL;
        for index in 0..tiles {
            let rows = height + usize::from(index < taller);
            // SAFETY: these are some of the rows that the caller vouches for.
            unsafe { self.multiply(simd, rows, vectors) };
            self.table = self.table.wrapping_add(rows);
            self.output = self.output.wrapping_offset(rows as isize * self.output_stride);
            self.addend = self.addend.wrapping_offset(rows as isize * self.addend_stride);
            self.upcoming = self.upcoming.wrapping_byte_add(share);
        }
    }

    /// # Safety
    /// The pointers must be valid for `rows` rows, at most [`max_rows`], and `vectors` vectors.
    #[inline(always)]
    unsafe fn multiply<S: Simd>(&self, simd: S, rows: usize, vectors: usize) {
        macro_rules! by_rows {
            ($vectors:literal: $($rows:literal)+) => {
                match rows {
                    // SAFETY: the caller vouches for a tile of this size.
                    $($rows => unsafe { simd.run(Sized::<$rows, $vectors>(self)) },)+
                    _ => unreachable!("no tile has {rows} rows of {vectors} vectors"),
                }
            };
        }
        match vectors {
            1 => by_rows!(1: 1 2 3 4 5 6),
            2 => by_rows!(2: 1 2 3 4 5 6),
            3 if S::REGISTERS < 32 => by_rows!(3: 1 2 3 4),
            3 => by_rows!(3: 1 2 3 4 5 6),
            4 if S::REGISTERS >= 32 => by_rows!(4: 1 2 3 4 5 6),
            _ => unreachable!("no tile has {vectors} vectors"),
        }
    }
}

struct Sized<'a, const ROWS: usize, const VECTORS: usize>(&'a Tile);

type Sums<S, const ROWS: usize, const VECTORS: usize> = [[<S as Simd>::Vector; VECTORS]; ROWS];

impl<const ROWS: usize, const VECTORS: usize> Routine for Sized<'_, ROWS, VECTORS> {
    #[inline(always)]
    unsafe fn run<S: Simd>(self, simd: S) {
        self.prefetch_output(simd);
        // SAFETY: the caller vouches for the tile's pointers.
        unsafe {
            // The bias costs nothing as the sums' first value, but must not be scaled.
            let is_scaled = self.0.alpha != 1.0;
            let mut sums =
                [if is_scaled { [simd.splat(0.0); VECTORS] } else { self.bias(simd) }; ROWS];
            self.accumulate(simd, &mut sums);
            if is_scaled {
                self.scale(simd, &mut sums);
            }
            self.finish(simd, sums);
        }
    }
}

// Indexing keeps the loops in the plain form that the compiler unrolls into registers.
#[allow(clippy::needless_range_loop)]
impl<const ROWS: usize, const VECTORS: usize> Sized<'_, ROWS, VECTORS> {
    /// How many lanes of a vector are real columns, or more than it has if all are.
    #[inline(always)]
    fn filled<S: Simd>(&self, vector: usize) -> usize {
        if vector + 1 < VECTORS { S::LANES } else { self.0.columns - vector * S::LANES }
    }

    /// The tile's rows are far apart, which hardware prefetchers do not follow.
    #[inline(always)]
    fn prefetch_output<S: Simd>(&self, simd: S) {
        let tile = self.0;
        for row in 0..ROWS as isize {
            for column in (0..VECTORS * S::LANES).step_by(CACHE_LINE / size_of::<f32>()) {
                let output = tile.output.wrapping_offset(row * tile.output_stride);
                simd.prefetch_l1(output.wrapping_add(column));
            }
        }
    }

    #[inline(always)]
    unsafe fn bias<S: Simd>(&self, simd: S) -> [S::Vector; VECTORS] {
        let mut bias = [simd.splat(0.0); VECTORS];
        if !self.0.bias.is_null() {
            for v in 0..VECTORS {
                // SAFETY: only real columns are read.
                bias[v] =
                    unsafe { simd.load_up_to(self.0.bias.add(v * S::LANES), self.filled::<S>(v)) };
            }
        }
        bias
    }

    #[inline(always)]
    unsafe fn accumulate<S: Simd>(&self, simd: S, sums: &mut Sums<S, ROWS, VECTORS>) {
        let tile = self.0;
        let width = VECTORS * S::LANES;
        let (mut weights, mut upcoming) = (tile.weights, tile.upcoming);
        let end = tile.start + tile.length;
        for run in 0..tile.runs {
            // SAFETY: the table has `ROWS` pointers for each run, each valid up to `end`, and the
            // panel has one row for each step.
            unsafe {
                let rows =
                    tile.table.add(run * tile.table_stride).cast::<[*const f32; ROWS]>().read();
                if rows[0] == tile.zeros && rows.iter().all(|&row| row == tile.zeros) {
                    weights = weights.add(tile.length * width);
                    continue;
                }
                let mut depth = tile.start;
                while depth + UNROLL <= end {
                    for line in 0..width.div_ceil(32) {
                        simd.prefetch_l2(upcoming.wrapping_byte_add(line * CACHE_LINE));
                    }
                    upcoming = upcoming.wrapping_byte_add(tile.upcoming_step);
                    for i in 0..UNROLL {
                        Self::step(simd, sums, &rows, depth + i, weights.add(i * width));
                    }
                    (depth, weights) = (depth + UNROLL, weights.add(UNROLL * width));
                }
                while depth < end {
                    Self::step(simd, sums, &rows, depth, weights);
                    (depth, weights) = (depth + 1, weights.add(width));
                }
            }
        }
    }

    #[inline(always)]
    unsafe fn step<S: Simd>(
        simd: S,
        sums: &mut Sums<S, ROWS, VECTORS>,
        rows: &[*const f32; ROWS],
        depth: usize,
        weights: *const f32,
    ) {
        let mut panel_row = [simd.splat(0.0); VECTORS];
        for v in 0..VECTORS {
            // SAFETY: panels are padded to whole vectors.
            panel_row[v] = unsafe { simd.load(weights.add(v * S::LANES)) };
        }
        for r in 0..ROWS {
            // SAFETY: the caller keeps `depth` within the run.
            let factor = simd.splat(unsafe { *rows[r].add(depth) });
            for v in 0..VECTORS {
                sums[r][v] = simd.dot(factor, panel_row[v], sums[r][v]);
            }
        }
    }

    #[inline(always)]
    unsafe fn scale<S: Simd>(&self, simd: S, sums: &mut Sums<S, ROWS, VECTORS>) {
        // SAFETY: the caller vouches for the bias.
        let (alpha, bias) = (simd.splat(self.0.alpha), unsafe { self.bias(simd) });
        for r in 0..ROWS {
            for v in 0..VECTORS {
                sums[r][v] = sums[r][v].mul_add(alpha, bias[v]);
            }
        }
    }

    #[inline(always)]
    unsafe fn finish<S: Simd>(&self, simd: S, mut sums: Sums<S, ROWS, VECTORS>) {
        let tile = *self.0;
        let filled = self.filled::<S>(VECTORS - 1);
        if !tile.addend.is_null() {
            let scale = simd.splat(tile.beta);
            for r in 0..ROWS {
                for v in 0..VECTORS {
                    let offset = r as isize * tile.addend_stride + (v * S::LANES) as isize;
                    let count = if v + 1 < VECTORS { S::LANES } else { filled };
                    // SAFETY: only real columns of the tile's rows are read.
                    let addend = unsafe { simd.load_up_to(tile.addend.offset(offset), count) };
                    sums[r][v] = simd.add_sums(addend, scale, sums[r][v]);
                }
            }
        }
        if let Some([low, high]) = tile.clamp {
            let (low, high) = (simd.splat(low), simd.splat(high));
            for r in 0..ROWS {
                for v in 0..VECTORS {
                    sums[r][v] = sums[r][v].at_least(low).at_most(high);
                }
            }
        }
        for r in 0..ROWS {
            for v in 0..VECTORS {
                let offset = r as isize * tile.output_stride + (v * S::LANES) as isize;
                let count = if v + 1 < VECTORS { S::LANES } else { filled };
                // SAFETY: only real columns of the tile's rows are written.
                unsafe { sums[r][v].store_up_to(tile.output.offset(offset), count) };
            }
        }
    }
}
