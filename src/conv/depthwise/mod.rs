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

use std::ops::Range;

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
    /// From the lines' addresses to its own pixels.
    offset: isize,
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
    rows: Range<usize>,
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
    unsafe fn slide<S: Simd, const WIDTH: usize, const STRIDE: usize>(self, simd: S) {
        let (kernel, spacing) = (self.kernel, self.sweep.windows[1].stride / STRIDE);
        let pixel_stride = self.input.strides.pixel.wrapping_mul(spacing as isize);
        let finder = Finder { sweep: self.sweep, input: self.input, slide: [WIDTH, STRIDE] };
        finder.for_each_run(self.rows, self.lines, &|Run { place, outputs, count }, lines| {
            let strip = Strip::<WIDTH, STRIDE> { place, outputs, lines, pixel_stride, offset: 0 };
            // SAFETY: lines mark only pixels inside the image, and the outputs are in the row.
            unsafe { simd.run((&kernel, strip, count)) };
        });
    }
}

/// Strips side by side, whose lines differ only in their addresses.
struct Run {
    place: [usize; 3],
    outputs: usize,
    count: usize,
}

struct Finder<'a> {
    sweep: &'a Sweep,
    input: Images<*const f32>,
    /// A strip's `WIDTH` and `STRIDE`.
    slide: [usize; 2],
}

impl Finder<'_> {
    /// Visits each run in some rows, with the lines of its first strip.
    #[inline(never)]
    fn for_each_run(&self, rows: Range<usize>, lines: &mut [Line], visit: &dyn Fn(Run, &[Line])) {
        let Sweep { input, output: [height, width], windows: [_, across], .. } = *self.sweep;
        let lefts = (input[1] + 1).saturating_sub(across.extent());
        let unpadded = steps_inside(across.position(0, 0), across.stride, width, lefts);
        for row in rows {
            let (image, y, mut x) = (row / height, row % height, 0);
            while x < width {
                let (place, outputs) = ([image, y, x], STRIP.min(width - x));
                let count =
                    if unpadded.contains(&x) { ((unpadded.end - x) / STRIP).max(1) } else { 1 };
                let found = self.find_lines(place, outputs, lines);
                visit(Run { place, outputs, count }, &lines[..found]);
                x += count * STRIP;
            }
        }
    }

    /// Lists the lines of a strip, and counts them.
    #[inline(always)]
    fn find_lines(&self, [image, y, x]: [usize; 3], outputs: usize, lines: &mut [Line]) -> usize {
        let (Sweep { input, windows: [down, across], .. }, [width, stride]) =
            (*self.sweep, self.slide);
        let (length, spacing) =
            ((outputs - 1) * stride + width, if stride > 1 { 1 } else { across.stride });
        let (mut count, mut s) = (0, 0);
        while s < across.size {
            let left = across.position(x, s);
            let inside = steps_inside(left, spacing, length, input[1]);
            for r in down.taps_inside(y, input[0]) {
                let offset = self.input.strides.offset(image, down.position(y, r), left);
                lines[count] = Line {
                    pixels: self.input.data.wrapping_offset(offset),
                    inside: (1 << inside.end) - (1 << inside.start),
                    first_tap: r * across.size + s,
                };
                count += 1;
            }
            s += width;
        }
        count
    }
}

/// Each shape of strip gets a function of its own, and with it all the registers. It does a run.
impl<K: StripKernel, const WIDTH: usize, const STRIDE: usize> Routine
    for (&K, Strip<'_, WIDTH, STRIDE>, usize)
{
    #[inline(always)]
    unsafe fn run<S: Simd>(self, simd: S) {
        let (kernel, mut strip, count) = self;
        for _ in 0..count {
            // SAFETY: the caller vouches for the kernel, and for that many strips.
            unsafe { kernel.run(simd, &strip) };
            strip.place[2] += STRIP;
            strip.offset = strip
                .offset
                .wrapping_add(strip.pixel_stride.wrapping_mul((STRIP * STRIDE) as isize));
        }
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
        let mut address = line.pixels.wrapping_offset(self.offset).wrapping_add(channel);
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
