//! Depthwise convolution: vectors run across channels, and a strip of outputs stays in registers.
//!
//! The filter slides along each input row in registers, so a pixel is loaded once for all the
//! outputs of the strip that use it. Filters with no such kernel are taken one tap at a time.

mod forward;
mod integer;
mod wgrad;

pub use forward::{Depthwise, Pass, pack};
pub use integer::{Bytes, IntegerDepthwise};
pub use wgrad::DepthwiseWgrad;

use super::window::steps_inside;
use super::{Images, Sweep};
use crate::device::cpu::simd::{Routine, Simd};

/// Outputs in a strip: enough to hide the latency of a multiply-add, and few enough to leave 16
/// registers room for a filter row of seven and a pixel.
const STRIP: usize = 8;

/// Multiply-adds that are worth a task: a few microseconds.
const TASK_WORK: usize = 1 << 16;

/// Evenly spaced input pixels that one part of the filter slides over.
#[derive(Clone, Copy, Debug)]
struct Line {
    pixels: *const f32,
    /// A bit for each pixel that is inside the image.
    inside: usize,
    first_tap: usize,
}

/// The input side of up to [`STRIP`] neighbouring output pixels. `WIDTH` taps slide at once,
/// `STRIDE` of a line's pixels for each output.
struct Strip<'a, const WIDTH: usize, const STRIDE: usize> {
    /// The image, row and column of the first output.
    place: [usize; 3],
    outputs: usize,
    lines: &'a [Line],
    pixel_stride: isize,
}

/// What is done with each strip.
trait StripKernel {
    /// # Safety
    /// The strip's pixels, and the kernel's own operands, must be valid.
    unsafe fn run<S: Simd, const WIDTH: usize, const STRIDE: usize>(
        &self,
        simd: S,
        strip: &Strip<WIDTH, STRIDE>,
    );
}

/// Runs a kernel on the strips of some output rows, which are counted through the batch.
struct Strips<'a, K> {
    kernel: K,
    sweep: &'a Sweep,
    input: Images<*const f32>,
    rows: std::ops::Range<usize>,
    /// Room for a line for each tap.
    lines: &'a mut [Line],
}

impl<K: StripKernel> Routine for Strips<'_, K> {
    #[inline(always)]
    unsafe fn run<S: Simd>(self, simd: S) {
        let across = self.sweep.windows[1];
        // SAFETY: the caller vouches for the operands.
        unsafe {
            match (across.size, across.stride, across.dilation) {
                (2, 1, 1) => self.slide::<S, 2, 1>(simd),
                (3, 1, 1) => self.slide::<S, 3, 1>(simd),
                (3, 2, 1) => self.slide::<S, 3, 2>(simd),
                (5, 1, 1) => self.slide::<S, 5, 1>(simd),
                (5, 2, 1) => self.slide::<S, 5, 2>(simd),
                (7, 1, 1) => self.slide::<S, 7, 1>(simd),
                _ => self.slide::<S, 1, 1>(simd),
            }
        }
    }
}

impl<K: StripKernel> Strips<'_, K> {
    #[inline(always)]
    unsafe fn slide<S: Simd, const WIDTH: usize, const STRIDE: usize>(mut self, simd: S) {
        let [height, width] = self.sweep.output;
        let spacing = self.sweep.windows[1].stride / STRIDE;
        let pixel_stride = self.input.strides.pixel.wrapping_mul(spacing as isize);
        for row in self.rows.clone() {
            for x in (0..width).step_by(STRIP) {
                let (place, outputs) = ([row / height, row % height, x], STRIP.min(width - x));
                let count = self.find_lines::<WIDTH, STRIDE>(place, outputs);
                let strip = Strip::<WIDTH, STRIDE> {
                    place,
                    outputs,
                    lines: &self.lines[..count],
                    pixel_stride,
                };
                // SAFETY: lines mark only pixels inside the image, and the outputs are in the row.
                unsafe { simd.run((&self.kernel, &strip)) };
            }
        }
    }

    /// Lists the lines of a strip, and counts them.
    #[inline(always)]
    fn find_lines<const WIDTH: usize, const STRIDE: usize>(
        &mut self,
        [image, y, x]: [usize; 3],
        outputs: usize,
    ) -> usize {
        let Sweep { input, windows: [down, across], .. } = *self.sweep;
        let length = (outputs - 1) * STRIDE + WIDTH;
        let mut count = 0;
        for s in (0..across.size).step_by(WIDTH) {
            let left = across.position(x, s);
            let inside = steps_inside(left, across.stride / STRIDE, length, input[1]);
            for r in down.taps_inside(y, input[0]) {
                let offset = self.input.strides.offset(image, down.position(y, r), left);
                self.lines[count] = Line {
                    pixels: self.input.data.wrapping_offset(offset),
                    inside: (1 << inside.end) - (1 << inside.start),
                    first_tap: r * across.size + s,
                };
                count += 1;
            }
        }
        count
    }
}

/// Each shape of strip gets a function of its own, and with it all the registers.
impl<K: StripKernel, const WIDTH: usize, const STRIDE: usize> Routine
    for (&K, &Strip<'_, WIDTH, STRIDE>)
{
    #[inline(always)]
    unsafe fn run<S: Simd>(self, simd: S) {
        // SAFETY: the caller vouches for both.
        unsafe { self.0.run(simd, self.1) }
    }
}

impl<const WIDTH: usize, const STRIDE: usize> Strip<'_, WIDTH, STRIDE> {
    /// Calls `visit(pixel, output, tap)` for each product along a line, with `count` channels of
    /// the pixel from `channel` on. Once inlined, `output` and `tap` are constants.
    ///
    /// # Safety
    /// The line's pixels must have those channels.
    #[inline(always)]
    unsafe fn slide<S: Simd>(
        &self,
        simd: S,
        line: &Line,
        (channel, count): (usize, usize),
        mut visit: impl FnMut(S::Vector, usize, usize),
    ) {
        const { assert!((STRIP - 1) * STRIDE + WIDTH <= 19) };
        let mut address = line.pixels.wrapping_add(channel);
        macro_rules! pixels {
            ($($index:literal)+) => {$(
                if $index < (STRIP - 1) * STRIDE + WIDTH && line.inside & (1 << $index) != 0 {
                    // SAFETY: the pixel is inside the image.
                    let pixel = unsafe { simd.load_up_to(address, count) };
                    for output in 0..STRIP {
                        let tap = usize::wrapping_sub($index, output * STRIDE);
                        if tap < WIDTH {
                            visit(pixel, output, tap);
                        }
                    }
                }
                address = address.wrapping_offset(self.pixel_stride);
            )+};
        }
        // Written out, because the compiler will not unroll a loop of this size.
        pixels!(0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18);
        let _ = address;
    }
}
