//! The first step for inputs with few channels, such as a network's RGB image.
//!
//! The image is copied from any layout into a channels-last one with its padding written out. A
//! whole row of the filter then reads contiguous values, so a 7x7 filter over three channels is
//! 7 runs of 21 for the microkernel rather than 49 runs of 3. An image that is channels-last already
//! is read in place, and only its margins are copied.

use std::ops::Range;

use super::window::steps_inside;
use super::{FilterShape, ImageStrides, Images, Source, Sweep, Window};
use crate::device::cpu::{Shared, ThreadPool};
use crate::error::Result;
use crate::memory::{Region, Scratch};

/// Values that are worth a task: some microseconds of copying.
const GRAIN: usize = 8192;
/// Rows whose margins alone are.
const MARGIN_ROWS: usize = 256;

#[derive(Debug)]
pub struct Staging {
    channels: usize,
    sweep: Sweep,
    /// The height and width of the padded image.
    padded: [usize; 2],
    images: Region<f32>,
}

/// The part of the staged image that is left where it was.
#[derive(Clone, Copy, Debug)]
pub struct Interior {
    /// The source, with the staged image's coordinates.
    pub images: Images<*const f32>,
    /// The first and the end of the staged rows that it has.
    pub rows: [usize; 2],
    /// The first and the end of the output columns whose windows it holds.
    pub outputs: [usize; 2],
}

impl Staging {
    pub fn new(channels: usize, sweep: Sweep, scratch: &mut Scratch) -> Result<Self> {
        let padded = sweep.reach();
        let images = scratch.reserve(&[sweep.batch, padded[0], padded[1], channels])?;
        Ok(Self { channels, sweep, padded, images })
    }

    /// The convolution of the staged image that gives the same result with the same weights.
    pub fn problem(&self, mut shape: FilterShape) -> (FilterShape, Sweep) {
        let mut windows = self.sweep.windows.map(|window| Window { padding: [0, 0], ..window });
        if windows[1].dilation == 1 {
            // A filter row becomes one tap on a wide pixel, which overlaps its neighbours.
            shape.channels *= shape.size[1];
            (shape.size[1], windows[1].size) = (1, 1);
        }
        (shape, Sweep { input: self.padded, windows, ..self.sweep })
    }

    /// What need not be copied of a source, if anything.
    pub fn interior(&self, source: Images<*const f32>) -> Option<Interior> {
        let Sweep { input: [height, width], windows: [down, across], output, .. } = self.sweep;
        let ([top, left], strides) = ([down.padding[0], across.padding[0]], source.strides);
        let outputs = steps_inside(
            -(left as isize),
            across.stride,
            output[1],
            (width + 1).checked_sub(across.extent())?,
        );
        let is_packed =
            (strides.channel == 1 || self.channels == 1) && strides.pixel == self.channels as isize;
        let data =
            source.data.wrapping_offset(strides.offset(0, -(top as isize), -(left as isize)));
        (is_packed && !outputs.is_empty()).then_some(Interior {
            images: Images { data, strides },
            rows: [top, top + height],
            outputs: [outputs.start, outputs.end],
        })
    }

    /// The columns of a staged row that the windows outside the interior read.
    fn margins(&self, interior: Option<Interior>, y: usize) -> [Range<usize>; 2] {
        let (across, width) = (self.sweep.windows[1], self.padded[1]);
        let Some(Interior { outputs: [first, end], .. }) =
            interior.filter(|interior| (interior.rows[0]..interior.rows[1]).contains(&y))
        else {
            return [0..width, 0..0];
        };
        let left = first.checked_sub(1).map_or(0, |last| last * across.stride + across.extent());
        [0..left, if end < self.sweep.output[1] { end * across.stride..width } else { 0..0 }]
    }

    /// Writes all of the staged image but its [`Self::interior`].
    ///
    /// # Safety
    /// The source must be valid for the sweep, and the workspace be the one it was planned for.
    pub unsafe fn run(
        &self,
        pool: &ThreadPool,
        source: Source,
        workspace: *mut u8,
    ) -> Result<Images<*const f32>> {
        let (staged, length) = (self.images.at(workspace, 0), self.padded[1] * self.channels);
        let interior = self.interior(source.images);
        let (shared, grain) = (
            Shared((source, staged, interior)),
            if interior.is_some() { MARGIN_ROWS } else { GRAIN / length },
        );
        pool.for_ranges(self.sweep.batch * self.padded[0], grain, |rows, _| {
            let (source, staged, interior) = shared.get();
            for row in rows {
                // SAFETY: each row of the staged image is written by one task.
                unsafe {
                    let target = std::slice::from_raw_parts_mut(staged.add(row * length), length);
                    for columns in self.margins(interior, row % self.padded[0]) {
                        let part =
                            &mut target[columns.start * self.channels..columns.end * self.channels];
                        self.copy_row(source, [row, columns.start], part);
                    }
                }
            }
        })?;
        Ok(Images {
            data: staged,
            strides: ImageStrides::even(self.padded, self.channels as isize),
        })
    }

    /// Fills `target` with a staged row from some column on.
    unsafe fn copy_row(&self, source: Source, [row, column]: [usize; 2], target: &mut [f32]) {
        let Sweep { input: [height, width], windows: [down, across], .. } = self.sweep;
        let (image, y) =
            (row / self.padded[0], (row % self.padded[0]).wrapping_sub(down.padding[0]));
        let (count, x) = (target.len() / self.channels, column.saturating_sub(across.padding[0]));
        let left = across.padding[0].saturating_sub(column).min(count);
        let inside = if y < height { width.saturating_sub(x).min(count - left) } else { 0 };
        let (before, rest) = target.split_at_mut(left * self.channels);
        let (pixels, after) = rest.split_at_mut(inside * self.channels);
        before.fill(f32::from_bits(source.padding));
        after.fill(f32::from_bits(source.padding));
        if inside == 0 {
            return;
        }
        let (first, strides) = (source.images.at([image, y, x], 0), source.images.strides);
        if strides.channel == 1 && strides.pixel == self.channels as isize {
            // SAFETY: these are pixels of a row that has no gaps.
            return unsafe { first.copy_to_nonoverlapping(pixels.as_mut_ptr(), pixels.len()) };
        }
        if (self.channels, strides.pixel) == (3, 1) {
            let plane = |channel| first.wrapping_offset(channel * strides.channel);
            // SAFETY: each plane has these pixels side by side.
            let [red, green, blue] =
                [0, 1, 2].map(|i| unsafe { std::slice::from_raw_parts(plane(i), inside) });
            for (x, pixel) in pixels.as_chunks_mut().0[..inside].iter_mut().enumerate() {
                *pixel = [red[x], green[x], blue[x]];
            }
            return;
        }
        for channel in 0..self.channels {
            let mut offset = channel as isize * strides.channel;
            for pixel in pixels.chunks_exact_mut(self.channels) {
                // SAFETY: the offset is that of an element of the row.
                pixel[channel] = unsafe { *first.offset(offset) };
                offset += strides.pixel;
            }
        }
    }
}
