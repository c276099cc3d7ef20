//! The choice of a tile and of the slices of split-K, by a model of the time that each would take.
//!
//! Its constants come from the H100's published rates. They have not been fitted to a GPU's timings.

use super::geometry::Geometry;
use super::tiles::{self, Numbers, Tile};
use crate::conv::{Operator, PlanOptions, SplitK};
use crate::device::cuda::Gpu;
use crate::error::{Result, ensure};
use crate::sort;

/// The cycles from a block's start to its first product, and those that its last stores take.
const BLOCK_LATENCY: f32 = 2500.0;
/// The cycles that another launch adds.
const LAUNCH_LATENCY: f32 = 4500.0;
/// A multiprocessor's share of the bandwidth of L2, in bytes for each cycle.
const L2_RATE: f32 = 24.0;
/// A block with a multiprocessor to itself has no other to fill its waits.
const LONE_BLOCK_SLOWDOWN: f32 = 1.3;
/// Split-K aims for up to so many blocks on each multiprocessor.
const MOST_BLOCKS: usize = 4;

#[derive(Clone, Copy, Debug)]
pub struct Choice {
    pub tile: Tile,
    /// None is empty in the deepest phase.
    pub slices: usize,
    pub stages_per_slice: usize,
    pub is_serial: bool,
}

pub struct Chooser<'a> {
    pub gpu: &'a Gpu,
    pub geometry: &'a Geometry,
    pub options: &'a PlanOptions,
}

impl Chooser<'_> {
    /// Those worth a thought that the options allow, from the one that is expected to be fastest.
    pub fn candidates(&self) -> Result<Vec<Choice>> {
        if self.geometry.is_depthwise() {
            return self.depthwise().map(|choice| vec![choice]);
        }
        let mut choices = Vec::new();
        for tile in self.tiles()? {
            let filling = (0..=MOST_BLOCKS).map(|blocks| self.choice(tile, blocks));
            choices.extend(filling.map(|choice| (self.cycles(&choice), choice)));
        }
        choices.dedup_by_key(|(_, choice)| (choice.tile.size, choice.slices));
        sort::by(&mut choices, |(a, _), (b, _)| a.total_cmp(b));
        Ok(choices.into_iter().map(|(_, choice)| choice).collect())
    }

    fn numbers(&self) -> Numbers {
        Numbers::new(self.geometry, self.options)
    }

    fn depthwise(&self) -> Result<Choice> {
        ensure!(self.options.tile.is_none(), Unsupported, "depthwise has no choice of tile");
        let operator = self.geometry.operator;
        let blocks = if operator == Operator::Wgrad { MOST_BLOCKS } else { 0 };
        Ok(self.choice(tiles::depthwise(operator, self.numbers()), blocks))
    }

    fn tiles(&self) -> Result<Vec<Tile>> {
        let (operator, numbers) = (self.geometry.operator, self.numbers());
        let all = tiles::products(operator, numbers);
        let fits = |tile: &&Tile| tile.shared_bytes() <= self.gpu.max_shared_bytes;
        let is_wanted = |tile: &&Tile| self.options.tile.is_none_or(|size| size == tile.size);
        let tiles = Vec::from_iter(all.iter().filter(fits).filter(is_wanted).copied());
        ensure!(
            !tiles.is_empty(),
            Unsupported,
            "the tile is {:?}; for {} of {}, expected one of {:?}",
            self.options.tile.unwrap_or_default(),
            operator.name(),
            numbers.name(),
            Vec::from_iter(all.iter().filter(fits).map(|tile| tile.size))
        );
        Ok(tiles)
    }

    /// Those of one slice.
    fn blocks(&self, tile: Tile) -> usize {
        let Geometry { columns, groups, .. } = *self.geometry;
        let [down, across] = tile.counts(self.geometry.largest()[0], columns);
        down * across * groups * self.geometry.totals()[0]
    }

    /// With as many slices as give each multiprocessor `blocks`, unless the options say otherwise.
    fn choice(&self, tile: Tile, blocks: usize) -> Choice {
        let filling = (blocks * self.gpu.multiprocessors / self.blocks(tile)).max(1);
        let wanted = self.options.split_k_slices.unwrap_or(match self.options.split_k {
            SplitK::Auto => filling,
            SplitK::None => 1,
            SplitK::Serial => 2,
            SplitK::Parallel => filling.max(2),
        });
        let stages = tiles::stages(self.geometry, self.geometry.largest()[1]);
        let stages_per_slice = stages.div_ceil(wanted);
        let is_serial = self.options.split_k == SplitK::Serial;
        Choice { tile, slices: stages.div_ceil(stages_per_slice), stages_per_slice, is_serial }
    }

    fn cycles(&self, choice: &Choice) -> f32 {
        let (tile, multiprocessors) = (choice.tile, self.gpu.multiprocessors);
        let [phases, taps] = self.geometry.totals();
        let stages = tiles::stages(self.geometry, taps.div_ceil(phases)).div_ceil(choice.slices);
        let blocks = self.blocks(tile).saturating_mul(choice.slices);
        let (load, resident) =
            (blocks.div_ceil(multiprocessors), self.gpu.max_shared_bytes / tile.shared_bytes());
        let slowdown = if load.min(resident) == 1 { LONE_BLOCK_SLOWDOWN } else { 1.0 };
        let is_split = choice.slices > 1;
        let stored = if is_split { size_of::<f32>() } else { self.options.result_dtype().size() };
        let storing = (tile.size[0] * tile.size[1] * stored) as f32 / L2_RATE;
        let block = stages as f32 * self.stage_cycles(tile) * slowdown + storing;
        let product = load as f32 * block + load.div_ceil(resident) as f32 * BLOCK_LATENCY;
        let reduction = LAUNCH_LATENCY + storing * blocks as f32 / multiprocessors as f32;
        if is_split { product + reduction } else { product }
    }

    /// Shared memory moves a line of a stage in a cycle, and each is written once and read twice.
    /// That takes longer than tensor cores do, but not than 128 multiply-adds in a cycle.
    fn stage_cycles(&self, Tile { size: [rows, columns], .. }: Tile) -> f32 {
        let moving = 3.0 * (rows + columns) as f32;
        let multiplying = (rows * columns * 32 / 128) as f32;
        if self.numbers() == Numbers::F32 { moving + multiplying } else { moving }
    }
}
