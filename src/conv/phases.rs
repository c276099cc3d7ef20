//! Fprop and dgrad as forward passes.
//!
//! Dgrad is a convolution of `dy` with the filter flipped, and its channels and filters swapped.
//! With a stride, the rows of `dx` fall into *phases* by their number modulo that stride, and so do
//! the columns. Each phase is reached by its own few taps, so it is a small convolution at stride 1
//! that multiplies no inserted zeros.

use std::ops::Range;

use super::{FilterShape, Sweep, Target, Window};
use crate::context::Context;
use crate::device::cpu::Shared;
use crate::device::cpu::simd::{Routine, Simd};
use crate::error::{Result, ensure};
use crate::tensor::Layout;

/// Each phase has a plan, and no network's filter and stride make more than a few thousand.
pub const MAX_PHASES: usize = 1 << 16;

/// Evenly spaced taps along one axis of a filter.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Taps {
    pub first: usize,
    pub count: usize,
    pub step: isize,
}

/// Some taps of weights that are by group, column, row of taps, tap and depth, and their offset.
pub fn select_taps(weights: &Layout, taps: [Taps; 2]) -> (Layout, isize) {
    let (mut layout, mut offset) = (weights.clone(), 0);
    for (axis, Taps { first, count, step }) in (2..).zip(taps) {
        let stride = weights.strides[axis];
        offset += first as isize * stride;
        layout.shape[axis] = count;
        layout.strides[axis] = if count > 1 { stride * step } else { 0 };
    }
    (layout, offset)
}

#[derive(Clone, Copy, Debug)]
pub struct Phase {
    pub shape: FilterShape,
    pub sweep: Sweep,
    pub taps: [Taps; 2],
    /// The first row and column that it reads, and the first that it writes.
    pub input_origin: [usize; 2],
    pub output_origin: [usize; 2],
}

/// The pixels of a result that no tap reaches.
#[derive(Debug)]
pub struct Gaps {
    batch: usize,
    size: [usize; 2],
    channels: usize,
    stride: [usize; 2],
    /// For each axis, the phases that are reached, in order.
    reached: [Vec<usize>; 2],
}

#[derive(Debug)]
pub struct Phases {
    pub list: Vec<Phase>,
    /// The distance between the rows, and between the columns, that a phase writes.
    pub step: [usize; 2],
    pub gaps: Option<Gaps>,
}

/// One phase along one axis.
#[derive(Clone, Copy)]
struct AxisPhase {
    taps: Taps,
    window: Window,
    input_origin: usize,
    output_origin: usize,
}

impl Phases {
    pub fn of_fprop(shape: FilterShape, sweep: Sweep) -> Self {
        let taps = shape.size.map(|count| Taps { first: 0, count, step: 1 });
        Self {
            list: vec![Phase { shape, sweep, taps, input_origin: [0; 2], output_origin: [0; 2] }],
            step: [1; 2],
            gaps: None,
        }
    }

    /// From the shape and sweep of the forward convolution.
    pub fn of_dgrad(shape: FilterShape, sweep: Sweep) -> Result<Self> {
        let (stride, most) = (
            sweep.windows.map(|w| w.stride),
            sweep.windows.map(|w| w.size.min(tap_period(w.stride, w.dilation))),
        );
        ensure!(
            most[0] * most[1] <= MAX_PHASES,
            Unsupported,
            "a filter of {:?} at stride {stride:?} has {} stride phases; dgrad takes at most {MAX_PHASES}",
            shape.size,
            most[0] * most[1]
        );
        let axes = [0, 1].map(|axis| {
            Vec::from_iter(
                (0..most[axis]).filter_map(|tap| AxisPhase::starting_at(tap, &sweep, axis)),
            )
        });
        let pairs =
            axes[0].iter().flat_map(|&down| axes[1].iter().map(move |&across| [down, across]));
        let list = Vec::from_iter(pairs.map(|pair| Phase::of_dgrad(shape, &sweep, pair)));
        let reached = axes.map(|phases| {
            let mut origins = Vec::from_iter(phases.iter().map(|phase| phase.output_origin));
            origins.sort_unstable();
            origins
        });
        let has_gaps = (0..2).any(|axis| reached[axis].len() < stride[axis].min(sweep.input[axis]));
        let gaps = Gaps {
            batch: sweep.batch,
            size: sweep.input,
            channels: shape.channels,
            stride,
            reached,
        };
        Ok(Self { list, step: stride, gaps: has_gaps.then_some(gaps) })
    }
}

/// The distance between taps that reach the same phase.
pub fn tap_period(stride: usize, dilation: usize) -> usize {
    let (mut divisor, mut rest) = (stride, dilation);
    while rest > 0 {
        (divisor, rest) = (rest, divisor % rest);
    }
    stride / divisor
}

impl AxisPhase {
    /// The phase whose lowest tap is `tap`, unless it has nothing to read or to write.
    fn starting_at(tap: usize, sweep: &Sweep, axis: usize) -> Option<Self> {
        let window = sweep.windows[axis];
        let (period, stride) = (tap_period(window.stride, window.dilation), window.stride as isize);
        let count = (window.size - tap).div_ceil(period);
        let highest = tap + (count - 1) * period;
        // The highest tap carries `dy[0]` to this position, so it comes first in the flipped filter.
        let landing = window.position(0, highest);
        let (output_origin, lead) =
            (landing.rem_euclid(stride) as usize, landing.div_euclid(stride));
        let (padding, input_origin) = (lead.max(0) as usize, (-lead).max(0) as usize);
        let dilation = window.dilation * period / window.stride;
        (output_origin < sweep.input[axis] && input_origin < sweep.output[axis]).then_some(Self {
            taps: Taps { first: highest, count, step: -(period as isize) },
            window: Window {
                size: count,
                stride: 1,
                dilation: if count > 1 { dilation } else { 1 },
                padding: [padding, 0],
            },
            input_origin,
            output_origin,
        })
    }
}

impl Phase {
    fn of_dgrad(shape: FilterShape, sweep: &Sweep, axes: [AxisPhase; 2]) -> Self {
        let (input_origin, output_origin) =
            (axes.map(|a| a.input_origin), axes.map(|a| a.output_origin));
        Self {
            shape: FilterShape {
                channels: shape.filters,
                filters: shape.channels,
                groups: shape.groups,
                size: axes.map(|a| a.taps.count),
            },
            sweep: Sweep {
                batch: sweep.batch,
                input: [0, 1].map(|axis| sweep.output[axis] - input_origin[axis]),
                output: [0, 1].map(|axis| {
                    (sweep.input[axis] - output_origin[axis]).div_ceil(sweep.windows[axis].stride)
                }),
                windows: axes.map(|a| a.window),
            },
            taps: axes.map(|a| a.taps),
            input_origin,
            output_origin,
        }
    }
}

impl Gaps {
    /// Stores what the epilogue makes of a sum of nothing.
    ///
    /// # Safety
    /// The target must be valid for the whole result.
    pub unsafe fn fill(&self, context: &Context, target: Target) -> Result<()> {
        /// Values that are worth a task: some microseconds of storing.
        const GRAIN: usize = 16384;
        let target = Shared(target);
        context.pool().for_ranges(
            self.batch * self.size[0],
            GRAIN / (self.size[1] * self.channels),
            |rows, _| {
                // SAFETY: tasks write separate rows.
                unsafe { context.cpu().run(FillRows { gaps: self, target: target.get(), rows }) }
            },
        )
    }

    fn is_reached(&self, axis: usize, position: usize) -> bool {
        self.reached[axis].binary_search(&(position % self.stride[axis])).is_ok()
    }
}

struct FillRows<'a> {
    gaps: &'a Gaps,
    target: Target<'a>,
    rows: Range<usize>,
}

impl Routine for FillRows<'_> {
    #[inline(always)]
    unsafe fn run<S: Simd>(self, simd: S) {
        let Self { gaps: gaps @ Gaps { size: [height, width], channels, .. }, target, rows } = self;
        for (image, y) in rows.map(|row| (row / height, row % height)) {
            let is_row_reached = gaps.is_reached(0, y);
            for x in (0..*width).filter(|&x| !(is_row_reached && gaps.is_reached(1, x))) {
                // SAFETY: the caller vouches for the target.
                unsafe { target.store(simd, ([image, y, x], 1), 0..*channels, None) };
            }
        }
    }
}
