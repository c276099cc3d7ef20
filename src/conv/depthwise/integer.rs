//! Depthwise convolution of 8-bit integers, in plain loops that the compiler vectorises.

use std::ops::Range;

use super::TASK_WORK;
use crate::context::Context;
use crate::conv::{ImageStrides, Sweep};
use crate::device::cpu::Shared;
use crate::device::cpu::simd::{Routine, Simd};
use crate::error::Result;
use crate::gemm::Sums;
use crate::memory::{Region, Scratch};

/// Channels whose sums stay in registers: four vectors with AVX2.
const BLOCK: usize = 32;
/// Pixels whose sums are handed over at once, from the nearest cache.
const PIXELS: usize = 8;

#[derive(Debug)]
pub struct IntegerDepthwise {
    channels: usize,
    sweep: Sweep,
    sums: Region<i32>,
}

/// Images of bytes, each of which stands for `(byte ^ flip) - zero`.
#[derive(Clone, Copy)]
pub struct Bytes {
    pub data: *const u8,
    pub strides: ImageStrides,
    pub flip: u8,
    pub zero: i16,
}

impl IntegerDepthwise {
    pub fn new(
        context: &Context,
        channels: usize,
        sweep: Sweep,
        scratch: &mut Scratch,
    ) -> Result<Self> {
        Ok(Self {
            channels,
            sweep,
            sums: scratch.reserve_copies(context.threads(), &[PIXELS, channels])?,
        })
    }

    /// The weights are by tap and then by channel.
    ///
    /// # Safety
    /// The context and workspace must be those it was planned for, and the rest valid for its sweep.
    pub unsafe fn run(
        &self,
        context: &Context,
        input: Bytes,
        weights: *const i16,
        finish: &dyn Fn(Sums),
        workspace: *mut u8,
    ) -> Result<()> {
        let [down, across] = self.sweep.windows;
        let grain = TASK_WORK / (self.channels * down.size * across.size);
        let shared = Shared((input, weights, finish, workspace));
        context.pool().for_ranges(self.sweep.pixels(), grain, |pixels, slot| {
            let (input, weights, finish, workspace) = shared.get();
            for first in pixels.clone().step_by(PIXELS) {
                let rows = first..pixels.end.min(first + PIXELS);
                // SAFETY: a slot's sums are its own, and the caller vouches for the operands.
                unsafe {
                    let sums = self.sums.slice(workspace, slot);
                    context.cpu().run(Pixels {
                        plan: self,
                        input,
                        weights,
                        pixels: rows.clone(),
                        sums,
                    });
                }
                finish(Sums {
                    data: self.sums.at(workspace, slot).cast(),
                    stride: self.channels,
                    rows,
                    columns: 0..self.channels,
                });
            }
        })
    }
}

struct Pixels<'a> {
    plan: &'a IntegerDepthwise,
    input: Bytes,
    weights: *const i16,
    pixels: Range<usize>,
    sums: &'a mut [i32],
}

impl Routine for Pixels<'_> {
    #[inline(always)]
    unsafe fn run<S: Simd>(mut self, _: S) {
        let (all_sums, channels) = (std::mem::take(&mut self.sums), self.plan.channels);
        for (pixel, sums) in self.pixels.clone().zip(all_sums.chunks_exact_mut(channels)) {
            let place = self.plan.sweep.locate(pixel);
            // SAFETY: every block lies within the channels.
            unsafe {
                match channels {
                    BLOCK.. => self.sum_blocks::<BLOCK>(place, sums),
                    _ => self.sum_blocks::<1>(place, sums),
                }
            }
        }
    }
}

impl Pixels<'_> {
    /// The last block is moved back to end with the channels, so it repeats some.
    #[inline(always)]
    unsafe fn sum_blocks<const COUNT: usize>(
        &self,
        [image, y, x]: [usize; 3],
        all_sums: &mut [i32],
    ) {
        let (Sweep { input: size, windows: [down, across], .. }, channels) =
            (self.plan.sweep, self.plan.channels);
        let Bytes { data, strides, flip, zero } = self.input;
        let (rows, columns) = (down.taps_inside(y, size[0]), across.taps_inside(x, size[1]));
        for channel in (0..channels).step_by(COUNT).map(|channel| channel.min(channels - COUNT)) {
            let mut sums = [0_i32; COUNT];
            for r in rows.clone() {
                for s in columns.clone() {
                    let offset = strides.offset(image, down.position(y, r), across.position(x, s));
                    // SAFETY: the tap is inside the image, and the block inside the channels.
                    let (pixel, weights) = unsafe {
                        let weights = self.weights.add((r * across.size + s) * channels + channel);
                        (
                            data.offset(offset).add(channel).cast::<[u8; COUNT]>().read(),
                            weights.cast::<[i16; COUNT]>().read(),
                        )
                    };
                    for ((sum, byte), weight) in sums.iter_mut().zip(pixel).zip(weights) {
                        // At most 255 times 128, which fits.
                        *sum += i32::from((i16::from(byte ^ flip) - zero) * weight);
                    }
                }
            }
            all_sums[channel..][..COUNT].copy_from_slice(&sums);
        }
    }
}
