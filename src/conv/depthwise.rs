//! Depthwise convolution: vectors run across channels, and a strip of outputs stays in registers.
//!
//! The filter slides along each input row in registers, so a pixel is loaded once for all the
//! outputs of the strip that use it. Filters with no such kernel are taken one tap at a time.

use std::ops::Range;

use super::problem::steps_inside;
use super::{ImageStrides, Operands, Sweep, Weights};
use crate::context::Context;
use crate::device::cpu::simd::{Routine, Simd, Vector};
use crate::device::cpu::{CACHE_LINE, Shared};
use crate::error::Result;
use crate::gemm::Activate;
use crate::memory::Buffer;
use crate::tensor::{Tensor, element_count};

/// Outputs in a strip: enough to hide the latency of a multiply-add, and few enough to leave 16
/// registers room for a filter row of seven and a pixel.
const STRIP: usize = 8;

/// Multiply-adds that are worth a task: a few microseconds.
const TASK_WORK: usize = 1 << 16;

/// Packs `[channels, 1, height, width]` weights by vector of channels, and then by tap.
pub fn pack(context: &Context, weights: &Tensor) -> Result<Buffer> {
    let (channels, lanes) = (weights.shape()[0], context.cpu().lanes());
    let taps = weights.element_count() / channels;
    let size = element_count(&[channels.next_multiple_of(lanes), taps, size_of::<f32>()])?;
    let mut packed = context.allocate(size)?;
    let target = packed.as_mut_slice::<f32>();
    for (index, value) in weights.to_vec::<f32>()?.into_iter().enumerate() {
        let (channel, tap) = (index / taps, index % taps);
        target[(channel / lanes * taps + tap) * lanes + channel % lanes] = value;
    }
    Ok(packed)
}

#[derive(Debug)]
pub struct Depthwise {
    channels: usize,
    sweep: Sweep,
    strides: ImageStrides,
    /// The size of one thread's list of lines.
    lines_bytes: usize,
    workspace_bytes: usize,
}

/// Evenly spaced input pixels that one part of the filter slides over.
#[derive(Clone, Copy)]
struct Line {
    pixels: *const f32,
    /// A bit for each pixel that is inside the image.
    inside: usize,
    first_tap: usize,
}

impl Depthwise {
    pub fn new(
        context: &Context,
        channels: usize,
        sweep: Sweep,
        strides: ImageStrides,
    ) -> Result<Self> {
        let lines_bytes =
            element_count(&[sweep.windows[0].size, sweep.windows[1].size, size_of::<Line>()])?;
        let lines_bytes = lines_bytes.next_multiple_of(CACHE_LINE);
        let workspace_bytes = element_count(&[lines_bytes, context.threads()])?;
        Ok(Self { channels, sweep, strides, lines_bytes, workspace_bytes })
    }

    pub fn workspace_bytes(&self) -> usize {
        self.workspace_bytes
    }

    fn taps(&self) -> usize {
        self.sweep.windows[0].size * self.sweep.windows[1].size
    }

    /// # Safety
    /// As for [`super::Convolution::run`].
    pub unsafe fn run(
        &self,
        context: &Context,
        operands: Operands,
        workspace: *mut u8,
    ) -> Result<()> {
        let Weights::Depthwise(weights) = &operands.filter.weights else {
            unreachable!("a depthwise filter is packed for this kernel");
        };
        let [height, width] = self.sweep.output;
        let grain = TASK_WORK / (width * self.channels).saturating_mul(self.taps());
        let shared = Shared((operands, workspace));
        context.pool().for_ranges(self.sweep.batch * height, grain, |rows, slot| {
            let (operands, workspace) = shared.get();
            // SAFETY: a slot's lines are its own, and tasks write separate rows of the output.
            unsafe {
                let lines = workspace.add(slot * self.lines_bytes).cast();
                let lines = std::slice::from_raw_parts_mut(lines, self.taps());
                let (weights, bias) = (weights.as_slice(), operands.filter.bias());
                context.cpu().run(OutputRows { plan: self, weights, bias, operands, rows, lines });
            }
        })
    }
}

struct OutputRows<'a> {
    plan: &'a Depthwise,
    weights: &'a [f32],
    bias: &'a [f32],
    operands: Operands<'a>,
    /// Counted through the whole batch.
    rows: Range<usize>,
    lines: &'a mut [Line],
}

impl Routine for OutputRows<'_> {
    #[inline(always)]
    unsafe fn run<S: Simd>(self, simd: S) {
        let across = self.plan.sweep.windows[1];
        // SAFETY: the caller vouches for the operands.
        unsafe {
            match (across.size, across.stride, across.dilation) {
                (3, 1, 1) => self.convolve::<S, 3, 1>(simd),
                (3, 2, 1) => self.convolve::<S, 3, 2>(simd),
                (5, 1, 1) => self.convolve::<S, 5, 1>(simd),
                (5, 2, 1) => self.convolve::<S, 5, 2>(simd),
                (7, 1, 1) => self.convolve::<S, 7, 1>(simd),
                _ => self.convolve::<S, 1, 1>(simd),
            }
        }
    }
}

impl OutputRows<'_> {
    /// Slides `WIDTH` taps at once, `STRIDE` of a line's pixels for each output.
    #[inline(always)]
    unsafe fn convolve<S: Simd, const WIDTH: usize, const STRIDE: usize>(mut self, simd: S) {
        let (plan, Operands { output, residual, activation, .. }) = (self.plan, self.operands);
        let (clamp, activation) = activation.split();
        let width = plan.sweep.output[1];
        let spacing = plan.sweep.windows[1].stride / STRIDE;
        for row in self.rows.clone() {
            for x in (0..width).step_by(STRIP) {
                let pixel = (row * width + x) as isize;
                let count = self.find_lines::<WIDTH, STRIDE>(row, x);
                let strip = Strip::<WIDTH, STRIDE> {
                    lines: &self.lines[..count],
                    pixel_stride: plan.strides.pixel.wrapping_mul(spacing as isize),
                    outputs: STRIP.min(width - x),
                    taps: plan.taps(),
                    weights: self.weights,
                    bias: self.bias,
                    residual: residual
                        .map(|r| (r.data.wrapping_offset(pixel * r.stride), r.stride)),
                    clamp,
                    output: (output.data.wrapping_offset(pixel * output.stride), output.stride),
                };
                let (data, size) = (strip.output.0, [strip.outputs, plan.channels]);
                // SAFETY: lines mark only pixels inside the image, and the outputs are in the row.
                unsafe {
                    simd.run(&strip);
                    Activate::in_place(simd, activation, data, size, output.stride);
                }
            }
        }
    }

    /// Lists the lines for the strip that starts at column `x` of a row, and counts them.
    #[inline(always)]
    fn find_lines<const WIDTH: usize, const STRIDE: usize>(
        &mut self,
        row: usize,
        x: usize,
    ) -> usize {
        let Sweep { input, output, windows: [down, across], .. } = self.plan.sweep;
        let (image, y) = (row / output[0], row % output[0]);
        let length = (STRIP.min(output[1] - x) - 1) * STRIDE + WIDTH;
        let mut count = 0;
        for s in (0..across.size).step_by(WIDTH) {
            let left = across.position(x, s);
            let inside = steps_inside(left, across.stride / STRIDE, length, input[1]);
            for r in down.taps_inside(y, input[0]) {
                let offset = self.plan.strides.offset(image, down.position(y, r), left);
                self.lines[count] = Line {
                    pixels: self.operands.input.wrapping_offset(offset),
                    inside: (1 << inside.end) - (1 << inside.start),
                    first_tap: r * across.size + s,
                };
                count += 1;
            }
        }
        count
    }
}

/// Up to [`STRIP`] neighbouring output pixels, in all channels.
struct Strip<'a, const WIDTH: usize, const STRIDE: usize> {
    lines: &'a [Line],
    pixel_stride: isize,
    outputs: usize,
    taps: usize,
    weights: &'a [f32],
    bias: &'a [f32],
    /// These two are the first pixel and the distance to the next.
    residual: Option<(*const f32, isize)>,
    output: (*mut f32, isize),
    clamp: Option<[f32; 2]>,
}

impl<const WIDTH: usize, const STRIDE: usize> Routine for &Strip<'_, WIDTH, STRIDE> {
    #[inline(always)]
    unsafe fn run<S: Simd>(self, simd: S) {
        let channels = self.bias.len();
        let whole = channels - channels % S::LANES;
        // SAFETY: the caller vouches for every channel of the strip's pixels.
        unsafe {
            for channel in (0..whole).step_by(S::LANES) {
                self.convolve_vector(simd, channel, S::LANES);
            }
            if whole < channels {
                self.convolve_vector(simd, whole, channels - whole);
            }
        }
    }
}

// Indexing keeps the loops in the plain form that the compiler unrolls into registers.
#[allow(clippy::needless_range_loop)]
impl<const WIDTH: usize, const STRIDE: usize> Strip<'_, WIDTH, STRIDE> {
    /// Computes `count` channels from `channel` on.
    #[inline(always)]
    unsafe fn convolve_vector<S: Simd>(&self, simd: S, channel: usize, count: usize) {
        // SAFETY: the weights are padded to whole vectors; elsewhere only `count` lanes are used.
        unsafe {
            let mut sums = [simd.load_up_to(self.bias.as_ptr().add(channel), count); STRIP];
            for line in self.lines {
                let weights =
                    self.weights.as_ptr().add(channel * self.taps + line.first_tap * S::LANES);
                let mut taps = [simd.splat(0.0); WIDTH];
                for tap in 0..WIDTH {
                    taps[tap] = simd.load(weights.add(tap * S::LANES));
                }
                let mut pixel = line.pixels.wrapping_add(channel);
                macro_rules! slide {
                    ($($i:literal)+) => {$(
                        if $i < (STRIP - 1) * STRIDE + WIDTH && line.inside & (1 << $i) != 0 {
                            Self::add_pixel::<S, $i>(simd.load_up_to(pixel, count), &taps, &mut sums);
                        }
                        pixel = pixel.wrapping_offset(self.pixel_stride);
                    )+};
                }
                // Written out, because the compiler will not unroll a loop of this size.
                slide!(0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18);
                const { assert!((STRIP - 1) * STRIDE + WIDTH <= 19) };
                let _ = pixel;
            }
            self.finish(simd, sums, channel, count);
        }
    }

    /// Adds pixel `INDEX` of a line to each output whose window covers it.
    #[inline(always)]
    fn add_pixel<S: Simd, const INDEX: usize>(
        pixel: S::Vector,
        taps: &[S::Vector; WIDTH],
        sums: &mut [S::Vector; STRIP],
    ) {
        for output in 0..STRIP {
            let tap = INDEX.wrapping_sub(output * STRIDE);
            if tap < WIDTH {
                sums[output] = pixel.mul_add(taps[tap], sums[output]);
            }
        }
    }

    #[inline(always)]
    unsafe fn finish<S: Simd>(
        &self,
        simd: S,
        mut sums: [S::Vector; STRIP],
        channel: usize,
        count: usize,
    ) {
        if let Some((residual, stride)) = self.residual {
            for i in 0..STRIP {
                if i < self.outputs {
                    // SAFETY: these are `count` channels of one of the strip's pixels.
                    sums[i] = sums[i]
                        + unsafe {
                            simd.load_up_to(
                                residual.offset(i as isize * stride).add(channel),
                                count,
                            )
                        };
                }
            }
        }
        if let Some([low, high]) = self.clamp {
            for i in 0..STRIP {
                sums[i] = sums[i].at_least(simd.splat(low)).at_most(simd.splat(high));
            }
        }
        let (output, stride) = self.output;
        for i in 0..STRIP {
            if i < self.outputs {
                // SAFETY: as above.
                unsafe {
                    sums[i].store_up_to(output.offset(i as isize * stride).add(channel), count)
                };
            }
        }
    }
}
