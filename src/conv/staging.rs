//! The first step for inputs with few channels, such as a network's RGB image.
//!
//! The image is copied from any layout into a channels-last one with its padding written out. A
//! whole row of the filter then reads contiguous values, so a 7x7 filter over three channels is
//! 7 runs of 21 for the microkernel rather than 49 runs of 3.

use super::{FilterShape, ImageStrides, Images, Source, Sweep, Window};
use crate::device::cpu::{Shared, ThreadPool};
use crate::error::Result;
use crate::memory::{Region, Scratch};

/// Values that are worth a task: some microseconds of copying.
const GRAIN: usize = 8192;

#[derive(Debug)]
pub struct Staging {
    channels: usize,
    sweep: Sweep,
    /// The height and width of the padded image.
    padded: [usize; 2],
    images: Region<f32>,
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

    /// # Safety
    /// The source must be valid for the sweep, and the workspace be the one it was planned for.
    pub unsafe fn run(
        &self,
        pool: &ThreadPool,
        source: Source,
        workspace: *mut u8,
    ) -> Result<Images<*const f32>> {
        let (staged, length) = (self.images.at(workspace, 0), self.padded[1] * self.channels);
        let shared = Shared((source, staged));
        pool.for_ranges(self.sweep.batch * self.padded[0], GRAIN / length, |rows, _| {
            let (source, staged) = shared.get();
            for row in rows {
                // SAFETY: each row of the staged image is written by one task.
                unsafe {
                    let target = std::slice::from_raw_parts_mut(staged.add(row * length), length);
                    self.copy_row(source, row, target);
                }
            }
        })?;
        Ok(Images {
            data: staged,
            strides: ImageStrides::even(self.padded, self.channels as isize),
        })
    }

    unsafe fn copy_row(&self, source: Source, row: usize, target: &mut [f32]) {
        let Sweep { input: [height, width], windows: [down, across], .. } = self.sweep;
        let (image, y) =
            (row / self.padded[0], (row % self.padded[0]).wrapping_sub(down.padding[0]));
        let left = across.padding[0].min(self.padded[1]);
        let inside = if y < height { width.min(self.padded[1] - left) } else { 0 };
        let (before, rest) = target.split_at_mut(left * self.channels);
        let (pixels, after) = rest.split_at_mut(inside * self.channels);
        before.fill(f32::from_bits(source.padding));
        after.fill(f32::from_bits(source.padding));
        if inside == 0 {
            return;
        }
        let (first, strides) = (source.images.at([image, y, 0], 0), source.images.strides);
        if strides.channel == 1 && strides.pixel == self.channels as isize {
            // SAFETY: these are the first pixels of a row that has no gaps.
            return unsafe { first.copy_to_nonoverlapping(pixels.as_mut_ptr(), pixels.len()) };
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
