//! The forward depthwise kernel, which dgrad uses too.

use std::ops::Range;

use super::{Line, STRIP, Strip, StripKernel, Strips, TASK_WORK};
use crate::context::Context;
use crate::conv::{Images, Sweep, Target};
use crate::device::cpu::Shared;
use crate::device::cpu::simd::{Cpu, Simd, Vector};
use crate::error::Result;
use crate::gemm::Unpacked;
use crate::memory::{Region, Scratch};

/// Packs weights by vector of channels, and then by tap.
///
/// # Safety
/// `data` must be valid for `source`, which has one channel and one column in each group.
pub unsafe fn pack(cpu: Cpu, source: &Unpacked, data: *const f32, target: &mut [f32]) {
    let (lanes, taps, (channels, channel_stride)) =
        (cpu.lanes(), source.taps.count(), source.groups.axis(0));
    for tap in 0..taps {
        let first = data.wrapping_offset(source.taps.offset_of(tap));
        for (vector, block) in target.chunks_exact_mut(taps * lanes).enumerate() {
            for (channel, value) in (vector * lanes..).zip(&mut block[tap * lanes..][..lanes]) {
                let address = first.wrapping_offset(channel as isize * channel_stride);
                // SAFETY: this is one tap of one of the channels.
                *value = if channel < channels { unsafe { address.read_unaligned() } } else { 0.0 };
            }
        }
    }
}

#[derive(Debug)]
pub struct Depthwise {
    channels: usize,
    taps: usize,
    sweep: Sweep,
    lines: Region<Line>,
}

impl Depthwise {
    pub fn new(
        context: &Context,
        channels: usize,
        sweep: Sweep,
        scratch: &mut Scratch,
    ) -> Result<Self> {
        let taps = sweep.windows[0].size * sweep.windows[1].size;
        Ok(Self {
            channels,
            taps,
            sweep,
            lines: scratch.reserve_copies(context.threads(), &[taps])?,
        })
    }

    /// Runs passes over one batch together, a row of each in turn. The phases of a strided dgrad
    /// read the same rows and write neighbouring pixels, which so cross the memory bus only once.
    ///
    /// # Safety
    /// As for [`crate::conv::Forward::run`], for each. They must not share their workspace.
    pub unsafe fn run(context: &Context, passes: &[Pass], workspace: *mut u8) -> Result<()> {
        let kernels = || passes.iter().map(|pass| pass.kernel);
        let Some(Self { sweep: Sweep { batch, output: [height, width], .. }, channels, .. }) =
            kernels().max_by_key(|kernel| kernel.sweep.output)
        else {
            return Ok(());
        };
        let grain = TASK_WORK
            / (width * channels).saturating_mul(kernels().map(|kernel| kernel.taps).sum());
        let shared = Shared((passes, workspace));
        context.pool().for_ranges(batch * height, grain, |rows, slot| {
            let (passes, workspace) = shared.get();
            // SAFETY: a slot's lines are its own, and tasks write separate rows of the outputs.
            let run = |pass: &Pass, rows| unsafe {
                pass.run_rows(context.cpu(), rows, pass.kernel.lines.slice(workspace, slot))
            };
            if let [only] = passes {
                return run(only, rows);
            }
            for (image, y) in rows.map(|row| (row / height, row % height)) {
                for pass in passes.iter().filter(|pass| y < pass.kernel.sweep.output[0]) {
                    let row = image * pass.kernel.sweep.output[0] + y;
                    run(pass, row..row + 1);
                }
            }
        })
    }
}

/// A kernel with its operands.
pub struct Pass<'a> {
    pub kernel: &'a Depthwise,
    pub input: Images<*const f32>,
    pub weights: *const f32,
    pub target: Target<'a>,
}

impl Pass<'_> {
    unsafe fn run_rows(&self, cpu: Cpu, rows: Range<usize>, lines: &mut [Line]) {
        let Self { kernel: Depthwise { channels, taps, sweep, .. }, input, weights, target } =
            *self;
        let kernel = Convolve { channels: *channels, taps: *taps, weights, target };
        // SAFETY: the caller vouches for the operands and the rows.
        unsafe { cpu.run(Strips { kernel, sweep, input, rows, lines }) }
    }
}

#[derive(Clone, Copy)]
struct Convolve<'a> {
    channels: usize,
    taps: usize,
    weights: *const f32,
    target: Target<'a>,
}

impl StripKernel for Convolve<'_> {
    #[inline(always)]
    unsafe fn run<S: Simd, const WIDTH: usize, const STRIDE: usize>(
        &self,
        simd: S,
        strip: &Strip<WIDTH, STRIDE>,
    ) {
        let (kernel, whole) = (*self, self.channels - self.channels % S::LANES);
        // SAFETY: the caller vouches for every channel of the strip's pixels.
        unsafe {
            for channel in (0..whole).step_by(S::LANES) {
                kernel.convolve(simd, strip, (channel, S::LANES));
            }
            if whole < self.channels {
                kernel.convolve(simd, strip, (whole, self.channels - whole));
            }
            self.target.activate(
                simd,
                self.target.output.at(strip.place, 0),
                [strip.outputs, self.channels],
            );
        }
    }
}

// Indexing keeps the loops in the plain form that the compiler unrolls into registers.
#[allow(clippy::needless_range_loop)]
impl Convolve<'_> {
    /// Computes `count` channels from `channel` on.
    #[inline(always)]
    unsafe fn convolve<S: Simd, const WIDTH: usize, const STRIDE: usize>(
        &self,
        simd: S,
        strip: &Strip<WIDTH, STRIDE>,
        (channel, count): (usize, usize),
    ) {
        let epilogue = self.target.epilogue;
        // SAFETY: the weights are padded to whole vectors; elsewhere only `count` lanes are used.
        unsafe {
            let bias = match epilogue.bias {
                Some(bias) => simd.load_up_to(bias.as_ptr().add(channel), count),
                None => simd.splat(0.0),
            };
            // The bias costs nothing as the sums' first value, but must not be scaled.
            let mut sums = [if epilogue.alpha == 1.0 { bias } else { simd.splat(0.0) }; STRIP];
            for line in strip.lines {
                let weights = self.weights.add(channel * self.taps + line.first_tap * S::LANES);
                let mut taps = [simd.splat(0.0); WIDTH];
                for tap in 0..WIDTH {
                    taps[tap] = simd.load(weights.add(tap * S::LANES));
                }
                strip.slide(
                    simd,
                    line,
                    (channel, count),
                    #[inline(always)]
                    |pixel, output, tap| sums[output] = pixel.mul_add(taps[tap], sums[output]),
                );
            }
            if epilogue.alpha != 1.0 {
                for i in 0..STRIP {
                    sums[i] = sums[i].mul_add(simd.splat(epilogue.alpha), bias);
                }
            }
            self.finish(simd, sums, (strip.place, strip.outputs), (channel, count));
        }
    }

    #[inline(always)]
    unsafe fn finish<S: Simd>(
        &self,
        simd: S,
        mut sums: [S::Vector; STRIP],
        (place, outputs): ([usize; 3], usize),
        (channel, count): (usize, usize),
    ) {
        let Target { output, addend, epilogue } = self.target;
        if let Some(addend) = addend {
            let first = addend.at(place, channel);
            for i in 0..STRIP {
                if i < outputs {
                    // SAFETY: these are `count` channels of one of the strip's pixels.
                    let values = unsafe {
                        simd.load_up_to(first.offset(i as isize * addend.strides.pixel), count)
                    };
                    sums[i] = values.mul_add(simd.splat(epilogue.beta), sums[i]);
                }
            }
        }
        if let Some([low, high]) = epilogue.activation.split().0 {
            for i in 0..STRIP {
                sums[i] = sums[i].at_least(simd.splat(low)).at_most(simd.splat(high));
            }
        }
        let first = output.at(place, channel);
        for i in 0..STRIP {
            if i < outputs {
                // SAFETY: as above.
                unsafe {
                    sums[i].store_up_to(first.offset(i as isize * output.strides.pixel), count)
                };
            }
        }
    }
}
