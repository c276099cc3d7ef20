//! How a filter passes along one axis, for each operator.
//!
//! Dgrad with a stride is cut into phases, as on the CPU. The positions of `dx` with the same
//! remainder are reached by the same few taps, and so make a convolution of `dy` at stride 1.

use crate::conv::phases::tap_period;
use crate::conv::{Mode, Sweep};
use crate::device::cuda::kernels::{CONV_PHASES, ConvAxis, ConvPhase, ConvSpan, Divisor};
use crate::sort;

const PHASES: usize = CONV_PHASES as usize;

/// Tap `t` of output `o` reads the input at `origin + o * stride + t * dilation`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Line {
    pub input: usize,
    pub output: usize,
    pub taps: usize,
    pub stride: usize,
    /// Negative if the filter is flipped, so that the weights never are.
    pub dilation: isize,
    pub origin: isize,
}

impl Line {
    pub fn new(sweep: &Sweep, axis: usize, mode: Mode) -> Self {
        let window = sweep.windows[axis];
        let (first, sign) = if mode == Mode::Convolution { (window.size - 1, -1) } else { (0, 1) };
        Self {
            input: sweep.input[axis],
            output: sweep.output[axis],
            taps: window.size,
            stride: window.stride,
            dilation: sign * window.dilation as isize,
            origin: window.position(0, first),
        }
    }

    /// Each of `size` outputs reads the input in its own place.
    pub fn pointwise(size: usize) -> Self {
        Self { input: size, output: size, taps: 1, stride: 1, dilation: 1, origin: 0 }
    }

    /// One output reads all of `size` inputs.
    pub fn whole(size: usize) -> Self {
        Self { output: 1, taps: size, ..Self::pointwise(size) }
    }
}

/// As many phases along an axis as one launch takes.
#[derive(Clone, Copy, Debug)]
pub struct Phases {
    pub count: usize,
    pub axis: ConvAxis,
    /// Where each lies in the result.
    pub spans: [ConvSpan; PHASES],
}

impl Phases {
    /// The one phase of fprop. Wgrad walks it too, but its result has `rows` along this axis.
    pub fn forward(line: Line, rows: usize) -> Self {
        let mut axis = ConvAxis {
            input: line.input as u32,
            stride: line.stride as u32,
            dilation: line.dilation as i32,
            tap_step: 1,
            ..ConvAxis::default()
        };
        axis.phases[0] = phase(line.output, 0, line.taps, line.origin);
        Self {
            count: 1,
            axis,
            spans: [ConvSpan { count: Divisor::new(rows), first: 0, step: 1 }; PHASES],
        }
    }

    /// Those of dgrad, with those that no tap reaches. The deepest come first, to start first.
    pub fn backward(line: Line) -> Vec<Self> {
        let stride = line.stride as isize;
        let period = tap_period(line.stride, line.dilation.unsigned_abs());
        let outputs = |first: usize| (line.input - first).div_ceil(line.stride);
        let mut all = Vec::from_iter(
            (0..line.stride.min(line.input)).map(|first| (first, phase(outputs(first), 0, 0, 0))),
        );
        for tap in 0..line.taps.min(period) {
            let landing = line.origin + tap as isize * line.dilation;
            if let Some((first, reached)) = all.get_mut(landing.rem_euclid(stride) as usize) {
                let taps = (line.taps - tap).div_ceil(period);
                *reached = phase(outputs(*first), tap, taps, -landing.div_euclid(stride));
            }
        }
        sort::by_key(&mut all, |(_, phase)| std::cmp::Reverse(taps(phase)));
        let axis = ConvAxis {
            input: line.output as u32,
            stride: 1,
            dilation: (-line.dilation * period as isize / stride) as i32,
            tap_step: period as u32,
            ..ConvAxis::default()
        };
        Vec::from_iter(all.chunks(PHASES).map(|some| {
            let mut phases = Self { count: some.len(), axis, spans: Default::default() };
            for (index, &(first, phase)) in some.iter().enumerate() {
                phases.axis.phases[index] = phase;
                phases.spans[index] = ConvSpan {
                    count: phase.outputs,
                    first: first as u32,
                    step: line.stride as u32,
                };
            }
            phases
        }))
    }

    /// The rows of the result and the taps of each.
    pub fn sizes(&self) -> impl Iterator<Item = [usize; 2]> {
        let pairs = self.spans.iter().zip(&self.axis.phases).take(self.count);
        pairs.map(|(span, phase)| [span.count.value as usize, taps(phase)])
    }
}

fn phase(outputs: usize, first_tap: usize, taps: usize, origin: isize) -> ConvPhase {
    ConvPhase {
        outputs: Divisor::new(outputs),
        taps: Divisor::new(taps.max(1)),
        has_taps: taps > 0,
        first_tap: first_tap as u32,
        origin: origin as i32,
    }
}

fn taps(phase: &ConvPhase) -> usize {
    if phase.has_taps { phase.taps.value as usize } else { 0 }
}
