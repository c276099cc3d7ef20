//! Copies the patches of a few output pixels into a matrix that stays in the cache.
//!
//! A byte costs a quarter of what a float does to copy. In return any number of channels fills
//! whole words, and the rows are evenly spaced, as a matrix unit needs them.

use std::ops::Range;

use super::ByteOperands;
use crate::conv::Sweep;
use crate::conv::window::steps_inside;

/// The patches of one group, at some pixels of the output.
pub struct Patches<'a> {
    pub operands: &'a ByteOperands<'a>,
    pub sweep: &'a Sweep,
    pub group: usize,
    pub pixels: Range<usize>,
}

impl Patches<'_> {
    /// Writes a row for each pixel, by tap and then by channel, `pitch` bytes apart.
    ///
    /// # Safety
    /// The input must be valid for the sweep, and the target for the pixels.
    pub unsafe fn copy(&self, (mut rows, pitch): (*mut u8, usize)) {
        let Sweep { input: [height, width], windows: [down, across], .. } = *self.sweep;
        let ByteOperands { input, strides, filter, .. } = *self.operands;
        let channels = filter.shape.group_channels();
        let input = input.wrapping_add(self.group * channels);
        // The taps that are side by side in the image too.
        let joined = if across.dilation == 1 && strides.pixel == channels as isize {
            across.size
        } else {
            1
        };
        let (mut pixel, lefts) = (self.pixels.start, (width + 1).saturating_sub(joined));
        while pixel < self.pixels.end {
            let [image, y, x] = self.sweep.locate(pixel);
            let count = (self.sweep.output[1] - x).min(self.pixels.end - pixel);
            for r in 0..down.size {
                let top = down.position(y, r);
                let line = ((top as usize) < height)
                    .then(|| input.wrapping_offset(strides.offset(image, top, 0)));
                for s in (0..across.size).step_by(joined) {
                    let target = |index: usize| {
                        rows.wrapping_add(index * pitch + (r * across.size + s) * channels)
                    };
                    let left = |index: usize| across.position(x + index, s);
                    let inside =
                        line.map_or(0..0, |_| steps_inside(left(0), across.stride, count, lefts));
                    // SAFETY: the taps are in the image or padded, and have their place in the row.
                    unsafe {
                        for index in (0..inside.start).chain(inside.end..count) {
                            self.copy_at_edge(
                                target(index),
                                line,
                                left(index)..left(index) + joined as isize,
                                channels,
                            );
                        }
                        if let Some(line) = line {
                            let source = line
                                .wrapping_offset(left(inside.start).wrapping_mul(strides.pixel));
                            let step = strides.pixel.wrapping_mul(across.stride as isize);
                            copy_runs(
                                (source, step),
                                (target(inside.start), pitch),
                                [inside.len(), joined * channels],
                            );
                        }
                    }
                }
            }
            (pixel, rows) = (pixel + count, rows.wrapping_add(count * pitch));
        }
    }

    /// Copies adjacent pixels of a line of the image, of which some or all are padding.
    #[inline(never)]
    unsafe fn copy_at_edge(
        &self,
        target: *mut u8,
        line: Option<*const u8>,
        columns: Range<isize>,
        channels: usize,
    ) {
        let inside = columns.start.max(0)..columns.end.min(self.sweep.input[1] as isize);
        // SAFETY: the caller vouches for the target, and only pixels of the image are read.
        unsafe {
            target.write_bytes(self.operands.zero, columns.len() * channels);
            if let Some(line) = line.filter(|_| !inside.is_empty()) {
                let source = line.offset(inside.start * self.operands.strides.pixel);
                let skipped = (inside.start - columns.start) as usize * channels;
                target.add(skipped).copy_from_nonoverlapping(source, inside.len() * channels);
            }
        }
    }
}

/// Copies `count` runs of `size` bytes. A short one is two pieces that may overlap, and no call.
unsafe fn copy_runs(
    source: (*const u8, isize),
    target: (*mut u8, usize),
    [count, size]: [usize; 2],
) {
    let runs = (0..count).map(|run| {
        (source.0.wrapping_offset(run as isize * source.1), target.0.wrapping_add(run * target.1))
    });
    macro_rules! two_pieces {
        ($($piece:literal)+) => {$(
            if ($piece..=2 * $piece).contains(&size) {
                // SAFETY: each piece lies within a run, which the caller vouches for.
                return runs.for_each(|(from, to)| unsafe {
                    to.copy_from_nonoverlapping(from, $piece);
                    to.add(size - $piece).copy_from_nonoverlapping(from.add(size - $piece), $piece);
                });
            }
        )+};
    }
    two_pieces!(4 8 16 32);
    // SAFETY: the caller vouches for the runs.
    runs.for_each(|(from, to)| unsafe { to.copy_from_nonoverlapping(from, size) });
}
