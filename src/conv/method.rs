//! The kernels that a convolution can run on, and the choice among them.

use super::patches::Walk;
use super::winograd::{self, TileSize};
use super::{Algorithm, FilterShape, Sweep};
use crate::device::cpu::simd::{Cpu, MAX_LANES};
use crate::gemm::Blocks;

/// Below this many channels, a filter tap is too short a run for the microkernel.
const FEW_CHANNELS: usize = 8;
/// From this many pixels on, stepping along a row is faster than testing each pixel's taps.
const LONG_ROW: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Method {
    Gemm(Walk),
    Depthwise,
    /// The depthwise kernel, once for each channel of a group.
    NarrowGroups,
    Winograd(TileSize),
}

/// What the choice of a method may assume.
#[derive(Clone, Copy, Debug)]
pub struct Freedom {
    /// The most that Winograd's weights may take.
    pub winograd_bytes: usize,
    /// Whether each run packs the weights anew.
    pub changing_weights: bool,
}

impl FilterShape {
    /// Whether each tap is a run of its own in a direct kernel, on any input and any CPU.
    pub fn has_long_taps(&self) -> bool {
        self.group_channels() >= FEW_CHANNELS && !self.has_narrow_groups(MAX_LANES)
    }

    /// Whether a vector holds whole groups, each with as many filters as channels. A product for
    /// each group would leave lanes idle, or have too little depth to be worth its start.
    pub fn has_narrow_groups(&self, lanes: usize) -> bool {
        let width = self.group_channels();
        let fits = matches!(width, 2 | 4 | 8) && width <= lanes;
        fits && self.groups > 1 && self.filters == self.channels
    }
}

impl Method {
    /// The fastest for a forward pass. It depends on sizes and the instruction set alone, never on
    /// timing or threads, so results repeat.
    pub fn fastest(cpu: Cpu, shape: FilterShape, sweep: Sweep, freedom: Freedom) -> Self {
        if shape.has_narrow_groups(cpu.lanes()) {
            return Self::NarrowGroups;
        }
        let direct = Self::direct(shape, sweep);
        let may_win =
            matches!(direct, Self::Gemm(Walk::Masked | Walk::Stepped)) && winograd::fits(&sweep);
        let costs =
            winograd::Costs { cpu, shape, sweep, changing_weights: freedom.changing_weights };
        may_win
            .then(|| costs.winner(freedom.winograd_bytes))
            .flatten()
            .map_or(direct, Self::Winograd)
    }

    /// The fastest, and then those that may need less workspace and read the same layouts.
    pub fn by_speed(
        cpu: Cpu,
        shape: FilterShape,
        sweep: Sweep,
        freedom: Freedom,
    ) -> impl Iterator<Item = Self> {
        std::iter::successors(Some(Self::fastest(cpu, shape, sweep, freedom)), move |last| {
            let changing_weights = freedom.changing_weights;
            let costs = winograd::Costs { cpu, shape, sweep, changing_weights };
            match last {
                Self::Winograd(TileSize::Four) if costs.wins(TileSize::Two) => {
                    Some(Self::Winograd(TileSize::Two))
                }
                Self::Winograd(_) => Some(Self::direct(shape, sweep)),
                Self::Gemm(Walk::FewChannels) => Some(Self::Gemm(Walk::Gathered)),
                _ => None,
            }
        })
    }

    /// Those that it is still worth running with, the fastest first.
    pub fn block_sizes(self) -> &'static [Blocks] {
        match self {
            Self::Gemm(_) => Blocks::BY_SPEED,
            // With the smallest it would do little but read its weights.
            Self::Winograd(_) => &Blocks::BY_SPEED[..Blocks::BY_SPEED.len() - 1],
            Self::Depthwise | Self::NarrowGroups => &[Blocks::FASTEST],
        }
    }

    /// The fastest of those that do every multiplication.
    pub fn direct(shape: FilterShape, sweep: Sweep) -> Self {
        if shape.is_depthwise() {
            Self::Depthwise
        } else {
            Self::Gemm(Self::best_walk(shape, sweep))
        }
    }

    pub fn best_walk(shape: FilterShape, sweep: Sweep) -> Walk {
        /// How much larger than the input and the output together a staged image may be. Wide
        /// padding, strides or dilation would otherwise make one that is nearly all unread.
        const STAGING_GROWTH: usize = 4;
        let area = |[height, width]: [usize; 2]| height.saturating_mul(width);
        let is_compact =
            area(sweep.reach()) / STAGING_GROWTH <= area(sweep.input) + area(sweep.output);
        if shape.groups == 1 && shape.channels < FEW_CHANNELS && is_compact {
            Walk::FewChannels
        } else if shape.size.iter().all(|&size| size <= Walk::MASK_BITS)
            && sweep.output[1] < LONG_ROW
        {
            Walk::Masked
        } else {
            Walk::Stepped
        }
    }

    /// Whether the input may have any strides. Other methods need a pixel's channels side by side.
    pub fn reads_any_layout(self) -> bool {
        matches!(self, Self::Gemm(Walk::FewChannels | Walk::Gathered))
    }

    pub fn algorithm(self) -> Algorithm {
        match self {
            Self::Gemm(Walk::Analytic) => Algorithm::Analytic,
            Self::Gemm(Walk::Masked | Walk::Stepped) | Self::NarrowGroups => Algorithm::Optimized,
            Self::Gemm(Walk::FixedChannels) => Algorithm::FixedChannels,
            Self::Gemm(Walk::FewChannels | Walk::Gathered) => Algorithm::FewChannels,
            Self::Depthwise => Algorithm::Depthwise,
            Self::Winograd(_) => Algorithm::Winograd,
        }
    }
}
