//! Estimates of where Winograd wins. They are in cycles of one core that can start two vector
//! multiply-adds in each, fitted to measurements with AVX-512 and AVX2.

use super::TileSize;
use crate::conv::{FilterShape, Sweep};
use crate::device::cpu::simd::Cpu;

/// Bytes of weights that arrive from memory in a cycle. A network's do not stay in any cache.
const READ_RATE: f64 = 5.0;
/// Bytes of weights that are packed or transformed in a cycle.
const WRITE_RATE: f64 = 4.0;
/// The cost of one position of one channel, in the input's or the output's transform.
const TRANSFORM_CYCLES: f64 = 0.44;
/// The cost of starting and storing a vector of sums, as so many more steps of depth.
const TILE_OVERHEAD: f64 = 8.0;
/// Winograd is less exact and takes more memory, so it must win by this much.
const MARGIN: f64 = 1.1;

pub struct Costs {
    pub cpu: Cpu,
    pub shape: FilterShape,
    pub sweep: Sweep,
    pub changing_weights: bool,
}

impl Costs {
    /// The tile size that is clearly faster than a direct kernel, if either is whose weights fit.
    pub fn winner(&self, most_bytes: usize) -> Option<TileSize> {
        let pairs = self.shape.filters.saturating_mul(self.shape.group_channels());
        let fits = |size: &TileSize| pairs <= most_bytes / size_of::<f32>() / size.positions();
        let size = [self.better_size(), TileSize::Two].into_iter().find(fits)?;
        self.wins(size).then_some(size)
    }

    pub fn wins(&self, size: TileSize) -> bool {
        self.winograd(size) * MARGIN < self.direct()
    }

    pub fn better_size(&self) -> TileSize {
        if self.winograd(TileSize::Four) * MARGIN < self.winograd(TileSize::Two) {
            TileSize::Four
        } else {
            TileSize::Two
        }
    }

    fn direct(&self) -> f64 {
        self.product(self.sweep.pixels(), self.shape.taps() * self.shape.group_channels())
    }

    fn winograd(&self, size: TileSize) -> f64 {
        let (tiles, channels) = (size.tiles(&self.sweep), self.shape.group_channels());
        let vectors = self.vectors(channels) + self.vectors(self.shape.group_filters());
        let lanes = vectors * self.cpu.lanes() as f64;
        size.positions() as f64
            * (self.product(tiles, channels) + tiles as f64 * lanes * TRANSFORM_CYCLES)
    }

    /// One group's product, which is as slow as the slower of its arithmetic and its weights.
    fn product(&self, rows: usize, depth: usize) -> f64 {
        let (vectors, depth) = (self.vectors(self.shape.group_filters()), depth as f64);
        let bytes = depth * vectors * (self.cpu.lanes() * size_of::<f32>()) as f64;
        // Fewer than four rows leave the multiply-adds waiting for one another.
        let arithmetic = rows.max(4) as f64 * (depth + TILE_OVERHEAD) * vectors / 2.0;
        arithmetic.max(bytes / READ_RATE)
            + if self.changing_weights { bytes / WRITE_RATE } else { 0.0 }
    }

    fn vectors(&self, values: usize) -> f64 {
        values.div_ceil(self.cpu.lanes()) as f64
    }
}
