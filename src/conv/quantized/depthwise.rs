//! Depthwise convolution of bytes. The input rows under an output row are first interleaved, so
//! that a word holds one channel of several, and one dot product does a column of the filter.

use std::ops::Range;

use super::{ByteFilter, ByteOperands, SLACK};
use crate::context::Context;
use crate::conv::{Sweep, Window};
use crate::device::cpu::simd::{Routine, Simd, Vector};
use crate::error::Result;
use crate::gemm::Sums;
use crate::memory::{Region, Scratch};

/// Pixels that share each load of weights.
const PIXELS: usize = 4;
/// Sums that are finished at once, from the nearest cache.
const SUMS: usize = 2048;
/// Outputs that are worth a task: a few microseconds.
const TASK_WORK: usize = 1 << 14;
/// How much longer than the input's row and all its windows together a padded row may be. A wide
/// stride, dilation or padding would otherwise make one that is nearly all unread.
const PADDED_GROWTH: usize = 4;

pub struct Depthwise {
    sweep: Sweep,
    /// Whether an interleaved row has each output's window in turn, and not the padded input.
    is_unrolled: bool,
    /// How the filter moves along an interleaved row.
    across: Window,
    /// The words in one interleaved row, with its padding.
    pitch: usize,
    /// For each step of depth, how far among the lines the next one's words are.
    moves: Vec<isize>,
    /// The pixels that are finished at once.
    chunk: usize,
    lines: Region<u32>,
    sums: Region<f32>,
    /// A row of the image that is all padding.
    padding: Region<u8>,
}

impl Depthwise {
    pub fn new(
        context: &Context,
        filter: &ByteFilter,
        sweep: Sweep,
        scratch: &mut Scratch,
    ) -> Result<Self> {
        let (threads, channels, columns) =
            (context.threads(), filter.shape.channels, filter.panels.padded_columns());
        let (window, outputs) = (sweep.windows[1], sweep.output[1].next_multiple_of(PIXELS));
        let reach = Sweep { output: [1, outputs], ..sweep }.reach()[1];
        let padded = reach.max(sweep.input[1] + window.padding[0]);
        let unrolled = outputs.saturating_mul(window.size);
        let is_unrolled = padded / PADDED_GROWTH > unrolled.saturating_add(sweep.input[1]);
        let (width, across) = match is_unrolled {
            true => (unrolled, Window { size: window.size, stride: window.size, ..Window::UNIT }),
            false => (padded, window),
        };
        let pitch =
            (width.saturating_mul(channels) / SLACK).saturating_add(2).saturating_mul(SLACK);
        let chunk = (SUMS / columns).max(1).next_multiple_of(PIXELS);
        let tap_step = across.dilation.wrapping_mul(channels);
        let offset = |step: usize| {
            let line = (step / across.size).wrapping_mul(pitch);
            line.wrapping_add((step % across.size).wrapping_mul(tap_step))
        };
        let moves =
            (0..filter.panels.depth).map(|step| offset(step + 1).wrapping_sub(offset(step)));
        Ok(Self {
            sweep,
            is_unrolled,
            across,
            pitch,
            moves: moves.map(usize::cast_signed).collect(),
            chunk,
            lines: scratch.reserve_copies(
                threads,
                &[filter.shape.size[0].div_ceil(filter.per_word()), pitch],
            )?,
            sums: scratch.reserve_copies(threads, &[chunk * columns + SLACK])?,
            padding: scratch.reserve(&[sweep.input[1], channels])?,
        })
    }

    /// # Safety
    /// As for [`super::BytePass::run`].
    pub unsafe fn run(&self, operands: &ByteOperands) -> Result<()> {
        let Sweep { batch, output: [height, width], .. } = self.sweep;
        // SAFETY: no task runs yet.
        unsafe { self.padding.slice(operands.workspace, 0) }.fill(operands.zero);
        let grain = TASK_WORK / (width * operands.filter.shape.channels);
        // SAFETY: a slot's scratch is its own, and tasks write separate rows.
        operands.context.pool().for_ranges(batch * height, grain, |rows, slot| unsafe {
            self.rows(operands, rows, slot)
        })
    }

    unsafe fn rows(&self, operands: &ByteOperands, rows: Range<usize>, slot: usize) {
        let ByteOperands { context, filter, workspace, .. } = *operands;
        let Sweep { input, output: [height, width], .. } = self.sweep;
        let (channels, stride) = (filter.shape.channels, filter.panels.padded_columns());
        // SAFETY: the slot's scratch is this task's.
        let (lines, data) =
            (unsafe { self.lines.slice(workspace, slot) }, self.sums.at(workspace, slot));
        let (left, copied) = (self.across.padding[0], if self.is_unrolled { 0 } else { input[1] });
        let inside = left * channels..(left + copied) * channels;
        let zeros = u32::from(operands.zero)
            * if filter.per_word() == 4 { 0x0101_0101 } else { 0x0001_0001 };
        for line in lines.chunks_exact_mut(self.pitch) {
            line[..inside.start].fill(zeros);
            line[inside.end..].fill(zeros);
        }
        for row in rows {
            for (layer, line) in lines.chunks_exact_mut(self.pitch).enumerate() {
                let fill = |x: usize, target: &mut [u32]| {
                    let interleave =
                        self.interleave(operands, [row / height, row % height, x], layer, target);
                    // SAFETY: each source is that much of a row of the image, or of the padding.
                    unsafe { context.cpu().run(interleave) };
                };
                if self.is_unrolled {
                    self.for_each_tap_inside(line, channels, fill);
                } else {
                    fill(0, &mut line[inside.clone()]);
                }
            }
            for first in (0..width).step_by(self.chunk) {
                let pixels = first..width.min(first + self.chunk);
                let rows = row * width + pixels.start..row * width + pixels.end;
                // SAFETY: the lines and the sums have room for whole tiles and vectors.
                unsafe {
                    filter.words.run(&Dots { plan: self, operands, lines, pixels, sums: data });
                    context.cpu().run((
                        &operands.finish,
                        &Sums { data, stride, rows, columns: 0..channels },
                    ));
                }
            }
        }
    }

    /// Visits the input's column, and the place in an unrolled row, of each tap that is no padding.
    fn for_each_tap_inside(
        &self,
        line: &mut [u32],
        channels: usize,
        visit: impl Fn(usize, &mut [u32]),
    ) {
        let Sweep { input, output, windows: [_, window], .. } = self.sweep;
        for (x, pixels) in line.chunks_exact_mut(window.size * channels).take(output[1]).enumerate()
        {
            for tap in window.taps_inside(x, input[1]) {
                visit(window.position(x, tap) as usize, &mut pixels[tap * channels..][..channels]);
            }
        }
    }

    fn interleave<'a>(
        &self,
        operands: &ByteOperands,
        [image, y, x]: [usize; 3],
        layer: usize,
        target: &'a mut [u32],
    ) -> Interleave<'a> {
        let (down, per_word) = (self.sweep.windows[0], operands.filter.per_word());
        let mut sources = [self.padding.at(operands.workspace, 0).cast_const(); 4];
        let taps = layer * per_word..down.size.min((layer + 1) * per_word);
        for (source, tap) in sources.iter_mut().zip(taps.clone()) {
            let top = down.position(y, tap);
            if (top as usize) < self.sweep.input[0] {
                *source =
                    operands.input.wrapping_offset(operands.strides.offset(image, top, x as isize));
            }
        }
        let count = if per_word == 4 && taps.len() == 2 { 3 } else { taps.len() };
        Interleave { sources, count, target }
    }
}

/// Makes each word of the target from a byte of `count` sources: two as halves, or else as bytes.
struct Interleave<'a> {
    sources: [*const u8; 4],
    count: usize,
    target: &'a mut [u32],
}

impl Routine for Interleave<'_> {
    #[inline(always)]
    unsafe fn run<S: Simd>(self, simd: S) {
        // SAFETY: the caller vouches for sources as long as the target.
        unsafe {
            match self.count {
                _ if self.target.len() < S::LANES => self.one_by_one(),
                1 => self.in_vectors::<S, 1, 8>(simd),
                2 => self.in_vectors::<S, 2, 16>(simd),
                3 => self.in_vectors::<S, 3, 8>(simd),
                _ => self.in_vectors::<S, 4, 8>(simd),
            }
        }
    }
}

impl Interleave<'_> {
    #[inline(always)]
    unsafe fn in_vectors<S: Simd, const COUNT: usize, const BITS: u32>(self, simd: S) {
        let Self { sources, target, .. } = self;
        let last = target.len() - S::LANES;
        // The last vector is moved back to end with the rows.
        for part in [0..last, last..last + 1] {
            for at in part.step_by(S::LANES) {
                // SAFETY: the vector lies within the rows.
                unsafe {
                    let mut words = simd.load_bytes(sources[0].add(at));
                    for (index, source) in (1..).zip(&sources[1..COUNT]) {
                        let bytes = simd.load_bytes(source.add(at));
                        words = simd.or_shifted(words, bytes, index * BITS);
                    }
                    words.store(target.as_mut_ptr().add(at).cast());
                }
            }
        }
    }

    #[inline(never)]
    unsafe fn one_by_one(self) {
        let bits = if self.count == 2 { 16 } else { 8 };
        for (at, word) in self.target.iter_mut().enumerate() {
            let sources = self.sources[..self.count].iter().rev();
            // SAFETY: the caller vouches for sources as long as the target.
            *word = sources
                .fold(0, |word, source| word << bits | u32::from(unsafe { *source.add(at) }));
        }
    }
}

/// The sums of some pixels of one row.
struct Dots<'a> {
    plan: &'a Depthwise,
    operands: &'a ByteOperands<'a>,
    lines: &'a [u32],
    pixels: Range<usize>,
    sums: *mut f32,
}

impl Routine for &Dots<'_> {
    #[inline(always)]
    #[allow(clippy::needless_range_loop, reason = "this form unrolls into registers")]
    unsafe fn run<S: Simd>(self, simd: S) {
        let (ByteOperands { filter, starts, .. }, moves) = (*self.operands, &self.plan.moves[..]);
        let (packed, columns) =
            (filter.packed.as_ptr().cast::<f32>(), filter.panels.padded_columns());
        let step = self.plan.across.stride * filter.shape.channels;
        let (mut output, mut line) =
            (self.sums, self.lines[self.pixels.start * step..].as_ptr().cast::<f32>());
        for _ in 0..self.pixels.len().div_ceil(PIXELS) {
            for vector in 0..columns / S::LANES {
                // SAFETY: the lines, weights, starts and sums all have room for whole vectors.
                unsafe {
                    let channel = vector * S::LANES;
                    let mut sums = [simd.load(starts.add(channel).cast()); PIXELS];
                    let (mut words, mut weights) = (line.add(channel), packed.add(channel));
                    for &distance in moves {
                        let factors = simd.load(weights);
                        for i in 0..PIXELS {
                            sums[i] = simd.dot(simd.load(words.add(i * step)), factors, sums[i]);
                        }
                        (words, weights) =
                            (words.wrapping_offset(distance), weights.wrapping_add(columns));
                    }
                    for i in 0..PIXELS {
                        sums[i].store(output.add(i * columns + channel));
                    }
                }
            }
            (output, line) =
                (output.wrapping_add(PIXELS * columns), line.wrapping_add(PIXELS * step));
        }
    }
}
