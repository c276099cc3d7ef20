//! The forward depthwise kernel, which dgrad uses too.
//!
//! It also serves groups of a few channels, in a round for each. Between rounds the sums move on by
//! one lane within their group, so each meets every channel of that group and ends where it began.

use std::ops::Range;

use super::{Line, STRIP, Strip, StripKernel, Strips, TASK_WORK};
use crate::context::Context;
use crate::conv::{FilterShape, Images, Sweep, Target};
use crate::device::cpu::simd::{Cpu, MAX_LANES, Simd, Vector};
use crate::device::cpu::{CACHE_LINE, Shared};
use crate::error::Result;
use crate::gemm::Unpacked;
use crate::memory::{Region, Scratch};

/// How far ahead a large image is fetched. A strip visits its lines in no order that the hardware's
/// prefetcher follows.
const AHEAD_BYTES: usize = 2048;
/// The values in a line of the cache.
const LINE: usize = CACHE_LINE / size_of::<f32>();

/// The channel `steps` after this one, going round its group of `width`, a power of two.
fn turned(channel: usize, steps: usize, width: usize) -> usize {
    (channel & !(width - 1)) | ((channel + steps) & (width - 1))
}

/// Packs weights by vector of channels, then by round, and then by tap.
///
/// # Safety
/// `data` must be valid for `source`, whose groups have as many columns as channels.
pub unsafe fn pack(cpu: Cpu, source: &Unpacked, data: *const f32, target: &mut [f32]) {
    let (lanes, taps, (groups, group_stride)) =
        (cpu.lanes(), source.taps.count(), source.groups.axis(0));
    let ((width, channel_stride), (_, column_stride)) = (source.channels, source.columns);
    target.fill(0.0);
    for tap in 0..taps {
        let first = data.wrapping_offset(source.taps.offset_of(tap));
        for round in 0..width {
            let blocks = target.chunks_exact_mut(width * taps * lanes);
            let vectors = blocks.map(|block| &mut block[(round * taps + tap) * lanes..][..lanes]);
            let places = vectors.flat_map(|vector| vector.chunks_exact_mut(width));
            for (group, values) in (0..groups as isize).zip(places) {
                for (channel, value) in values.iter_mut().enumerate() {
                    let column = turned(channel, round, width);
                    let offset = group * group_stride
                        + channel as isize * channel_stride
                        + column as isize * column_stride;
                    // SAFETY: this is one tap of one of the group's channels and columns.
                    *value = unsafe { first.offset(offset).read_unaligned() };
                }
            }
        }
    }
}

#[derive(Debug)]
pub struct Depthwise {
    filter: Filter,
    sweep: Sweep,
    lines: Region<Line>,
}

#[derive(Clone, Copy, Debug)]
struct Filter {
    channels: usize,
    taps: usize,
    rounds: usize,
    /// How many outputs ahead the images are fetched, or 0 if they fit in the cache.
    ahead: usize,
    /// For [`Vector::permute`], between rounds.
    next_lanes: [f32; MAX_LANES],
}

impl Depthwise {
    pub fn new(
        context: &Context,
        shape: FilterShape,
        sweep: Sweep,
        scratch: &mut Scratch,
    ) -> Result<Self> {
        let (taps, rounds) =
            (sweep.windows[0].size * sweep.windows[1].size, shape.group_channels());
        let next_lanes = std::array::from_fn(|lane| f32::from_bits(turned(lane, 1, rounds) as u32));
        let pixel_bytes = shape.channels.max(1) * size_of::<f32>();
        let inputs = sweep.input.into_iter().fold(sweep.batch, usize::saturating_mul);
        let bytes = inputs.saturating_add(sweep.pixels()).saturating_mul(pixel_bytes);
        let streams = bytes / context.threads() > context.l2_cache_bytes();
        let ahead =
            if streams { AHEAD_BYTES.div_ceil(pixel_bytes).next_multiple_of(STRIP) } else { 0 };
        Ok(Self {
            filter: Filter { channels: shape.channels, taps, rounds, ahead, next_lanes },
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
        let Some(Self { sweep: Sweep { batch, output: [height, width], .. }, filter, .. }) =
            kernels().max_by_key(|kernel| kernel.sweep.output)
        else {
            return Ok(());
        };
        let taps = kernels().map(|kernel| kernel.filter.taps).sum();
        let grain = TASK_WORK / (width * filter.channels * filter.rounds).saturating_mul(taps);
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
        let Self { kernel: Depthwise { filter, sweep, .. }, input, weights, target } = *self;
        let kernel = Convolve { filter, weights, target };
        // SAFETY: the caller vouches for the operands and the rows.
        unsafe { cpu.run(Strips { kernel, sweep, input, rows, lines }) }
    }
}

#[derive(Clone, Copy)]
struct Convolve<'a> {
    filter: &'a Filter,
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
        let (kernel, channels) = (*self, self.filter.channels);
        let whole = channels - channels % S::LANES;
        // SAFETY: the caller vouches for every channel of the strip's pixels.
        unsafe {
            for channel in (0..whole / S::LANES).map(|vector| vector * S::LANES) {
                kernel.convolve(simd, strip, (channel, S::LANES));
            }
            if whole < channels {
                kernel.convolve(simd, strip, (whole, channels - whole));
            }
            self.target.activate(
                simd,
                self.target.output.at(strip.place, 0),
                [strip.outputs, channels],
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
        let (epilogue, Filter { taps: tap_count, rounds, next_lanes, .. }) =
            (self.target.epilogue, self.filter);
        // SAFETY: the weights are padded to whole vectors; elsewhere only `count` lanes are used.
        unsafe {
            let bias = match epilogue.bias {
                Some(bias) => simd.load_up_to(bias.as_ptr().add(channel), count),
                None => simd.splat(0.0),
            };
            // The bias costs nothing as the sums' first value, but must not be scaled.
            let mut sums = [if epilogue.alpha == 1.0 { bias } else { simd.splat(0.0) }; STRIP];
            if self.filter.ahead > 0 && channel.is_multiple_of(LINE) {
                self.fetch_ahead(simd, strip, channel);
            }
            let first = self.weights.add(channel * rounds * tap_count);
            for round in 0..*rounds {
                let weights = first.add(round * tap_count * S::LANES);
                Self::add_lines(simd, strip, (channel, count), weights, &mut sums);
                if *rounds > 1 {
                    for i in 0..STRIP {
                        sums[i] = sums[i].permute(simd.load(next_lanes.as_ptr()));
                    }
                }
            }
            if epilogue.alpha != 1.0 {
                for i in 0..STRIP {
                    sums[i] = sums[i].mul_add(simd.splat(epilogue.alpha), bias);
                }
            }
            self.finish(simd, sums, (strip.place, strip.outputs), (channel, count));
        }
    }

    /// Asks for a share of the pixels that a later strip is the first to read, or writes. Those that
    /// adjoin are asked for in the order of their addresses, which memory serves faster.
    #[inline(always)]
    fn fetch_ahead<S: Simd, const WIDTH: usize, const STRIDE: usize>(
        &self,
        simd: S,
        strip: &Strip<WIDTH, STRIDE>,
        channel: usize,
    ) {
        let fetch = |first: *const f32, step: isize, pixels: usize| {
            let skipped = step.wrapping_mul((self.filter.ahead / STRIP * pixels) as isize);
            let adjoin = step == self.filter.channels as isize;
            let (done, gap) =
                if adjoin { (channel * pixels, LINE as isize) } else { (channel, step) };
            let mut address = first.wrapping_offset(skipped).wrapping_add(done);
            for _ in 0..pixels {
                simd.prefetch_l2(address);
                address = address.wrapping_offset(gap);
            }
        };
        for line in strip.lines.iter().rev().take(STRIDE) {
            fetch(line.pixels.wrapping_offset(strip.offset), strip.pixel_stride, STRIP * STRIDE);
        }
        let output = self.target.output;
        fetch(output.at(strip.place, 0), output.strides.pixel, STRIP);
    }

    #[inline(always)]
    unsafe fn add_lines<S: Simd, const WIDTH: usize, const STRIDE: usize>(
        simd: S,
        strip: &Strip<WIDTH, STRIDE>,
        lanes: (usize, usize),
        weights: *const f32,
        sums: &mut [S::Vector; STRIP],
    ) {
        for line in strip.lines {
            let mut taps = [simd.splat(0.0); WIDTH];
            // SAFETY: there is a vector of weights for each tap, and the pixels have those lanes.
            unsafe {
                for tap in 0..WIDTH {
                    taps[tap] = simd.load(weights.add((line.first_tap + tap) * S::LANES));
                }
                strip.slide(
                    simd,
                    line,
                    lanes,
                    #[inline(always)]
                    |pixel, output, tap| sums[output] = pixel.mul_add(taps[tap], sums[output]),
                );
            }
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
