//! The weight gradient of a depthwise convolution: the forward kernel with its roles swapped. A
//! strip of `dy` stays in registers, and the taps are what is summed.

use std::ops::Range;

use super::{Line, STRIP, Strip, StripKernel, Strips, TASK_WORK};
use crate::context::Context;
use crate::conv::images::StoreSums;
use crate::conv::{Images, Sweep, Target};
use crate::device::cpu::simd::{MAX_LANES, Simd, Vector};
use crate::device::cpu::{Shared, share};
use crate::error::Result;
use crate::gemm::{AddSlices, Gather, Split, Sums};
use crate::memory::{Region, Scratch};

/// Enough slices for many threads, and few enough that adding them up costs little.
const MAX_SLICES: usize = 32;
/// Output pixels that are worth a slice of their own, with its zeroing and adding.
const SLICE_PIXELS: usize = 96;

#[derive(Debug)]
pub struct DepthwiseWgrad {
    channels: usize,
    taps: usize,
    sweep: Sweep,
    split: Split,
    channel_blocks: usize,
    lines: Region<Line>,
    /// For each parallel slice, by tap and then by channel, with the channels padded.
    partial: Region<f32>,
    /// By channel and then by tap, as the weights are.
    total: Region<f32>,
}

impl DepthwiseWgrad {
    /// The slices that it takes when left to choose.
    pub fn usual_slices(sweep: &Sweep) -> usize {
        (sweep.pixels() / SLICE_PIXELS).clamp(1, MAX_SLICES)
    }

    pub fn new(
        context: &Context,
        channels: usize,
        sweep: Sweep,
        split: Split,
        scratch: &mut Scratch,
    ) -> Result<Self> {
        let taps = sweep.windows[0].size * sweep.windows[1].size;
        let split = Split { slices: split.slices.min(sweep.batch * sweep.output[0]), ..split };
        let work = sweep.pixels().saturating_mul(channels * taps);
        let blocks = context.threads().min(work / TASK_WORK).div_ceil(split.parallel_slices());
        Ok(Self {
            channels,
            taps,
            sweep,
            split,
            channel_blocks: blocks.clamp(1, channels.div_ceil(MAX_LANES)),
            lines: scratch.reserve_copies(context.threads(), &[taps])?,
            partial: scratch.reserve(&[
                split.parallel_slices(),
                taps,
                channels.next_multiple_of(MAX_LANES),
            ])?,
            total: scratch.reserve(&[channels, taps])?,
        })
    }

    pub fn slices(&self) -> usize {
        self.split.slices
    }

    fn pitch(&self) -> usize {
        self.channels.next_multiple_of(MAX_LANES)
    }

    /// The target is one row of pixels, each a channel's taps.
    ///
    /// # Safety
    /// The context and workspace must be those it was planned for, and the rest valid for its sweep.
    pub unsafe fn run(
        &self,
        context: &Context,
        [dy, x]: [Images<*const f32>; 2],
        target: Target,
        workspace: *mut u8,
    ) -> Result<()> {
        let shared = Shared(([dy, x], workspace));
        context.pool().for_each(
            self.split.parallel_slices() * self.channel_blocks,
            |task, slot| {
                let (images, workspace) = shared.get();
                // SAFETY: a slot's lines are its own, and tasks write separate parts of the sums.
                unsafe { self.sum_slice(context, images, (task, slot), workspace) }
            },
        )?;
        let (first, total) = (self.partial.at(workspace, 0), self.total.at(workspace, 0));
        let (cpu, count) = (context.cpu(), self.taps * self.pitch());
        // SAFETY: the regions have these sizes, and the caller vouches for the target.
        unsafe {
            cpu.run(AddSlices {
                first,
                count,
                slices: self.split.parallel_slices(),
                slice_stride: count,
            });
            cpu.run(Gather {
                rows: self.channels,
                columns: self.taps,
                source: first,
                source_strides: [1, self.pitch() as isize],
                target: total,
                target_stride: self.taps,
            });
            let sums = Sums {
                data: total,
                stride: self.taps,
                rows: 0..self.channels,
                columns: 0..self.taps,
            };
            cpu.run(StoreSums { target: &target, size: [1, self.channels], sums });
        }
        Ok(())
    }

    unsafe fn sum_slice(
        &self,
        context: &Context,
        [dy, input]: [Images<*const f32>; 2],
        (task, slot): (usize, usize),
        workspace: *mut u8,
    ) {
        let (slice, pitch) = (task / self.channel_blocks, self.pitch());
        let vectors = share(pitch / MAX_LANES, self.channel_blocks, task % self.channel_blocks);
        let padded = vectors.start * MAX_LANES..vectors.end * MAX_LANES;
        let rows =
            share(self.sweep.batch * self.sweep.output[0], self.split.parallel_slices(), slice);
        // SAFETY: these channels of this slice are the task's, and the caller vouches for the rest.
        unsafe {
            let sums = self.partial.at(workspace, 0).add(slice * self.taps * pitch);
            for tap in 0..self.taps {
                sums.add(tap * pitch + padded.start).write_bytes(0, padded.len());
            }
            let kernel = Correlate {
                channels: padded.start..padded.end.min(self.channels),
                dy,
                sums,
                pitch,
            };
            context.cpu().run(Strips {
                kernel,
                sweep: &self.sweep,
                input,
                rows,
                lines: self.lines.slice(workspace, slot),
            });
        }
    }
}

#[derive(Clone)]
struct Correlate {
    channels: Range<usize>,
    dy: Images<*const f32>,
    sums: *mut f32,
    pitch: usize,
}

impl StripKernel for Correlate {
    #[inline(always)]
    unsafe fn run<S: Simd, const WIDTH: usize, const STRIDE: usize>(
        &self,
        simd: S,
        strip: &Strip<WIDTH, STRIDE>,
    ) {
        let kernel = self.clone();
        for channel in self.channels.clone().step_by(S::LANES) {
            let left = kernel.channels.end - channel;
            // SAFETY: the caller vouches for these channels. The usual case tests nothing inside.
            unsafe {
                if left >= S::LANES && strip.outputs == STRIP {
                    kernel.correlate(simd, strip, STRIP, (channel, S::LANES));
                } else {
                    kernel.correlate(simd, strip, strip.outputs, (channel, left));
                }
            }
        }
    }
}

// Indexing keeps the loops in the plain form that the compiler unrolls into registers.
#[allow(clippy::needless_range_loop)]
impl Correlate {
    #[inline(always)]
    unsafe fn correlate<S: Simd, const WIDTH: usize, const STRIDE: usize>(
        &self,
        simd: S,
        strip: &Strip<WIDTH, STRIDE>,
        outputs: usize,
        (channel, count): (usize, usize),
    ) {
        let (first, mut dy) = (self.dy.at(strip.place, channel), [simd.splat(0.0); STRIP]);
        // SAFETY: the sums are padded to whole vectors; elsewhere only `count` lanes are used.
        unsafe {
            for i in 0..STRIP {
                if i < outputs {
                    dy[i] =
                        simd.load_up_to(first.offset(i as isize * self.dy.strides.pixel), count);
                }
            }
            for line in strip.lines {
                // Starting from zero keeps one strip's sums from waiting for the last one's.
                let mut taps = [simd.splat(0.0); WIDTH];
                strip.slide(
                    simd,
                    line,
                    (channel, count),
                    #[inline(always)]
                    |pixel, output, tap| {
                        // An absent output is no zero: an infinite pixel would turn that into NaN.
                        if output < outputs {
                            taps[tap] = pixel.mul_add(dy[output], taps[tap]);
                        }
                    },
                );
                for tap in 0..WIDTH {
                    let sum = self.sums.add((line.first_tap + tap) * self.pitch + channel);
                    (simd.load(sum) + taps[tap]).store(sum);
                }
            }
        }
    }
}
