//! The first step for inputs with few channels, such as a network's RGB image.
//!
//! The image is copied from any layout into a channels-last one with its padding written out. A
//! whole row of the filter then reads contiguous values, so a 7x7 filter over three channels is
//! 7 runs of 21 for the microkernel rather than 49 runs of 3.

use super::{FilterShape, ImageStrides, Sweep, Window};
use crate::device::cpu::{Shared, ThreadPool};
use crate::error::Result;
use crate::tensor::element_count;

/// Values that are worth a task: some microseconds of copying.
const GRAIN: usize = 8192;

#[derive(Debug)]
pub struct Staging {
    channels: usize,
    sweep: Sweep,
    source: ImageStrides,
    /// The height and width of the padded image.
    padded: [usize; 2],
}

impl Staging {
    pub fn new(channels: usize, sweep: Sweep, source: ImageStrides) -> Result<Self> {
        let padded = [0, 1]
            .map(|axis| sweep.input[axis] + sweep.windows[axis].padding.iter().sum::<usize>());
        element_count(&[sweep.batch, padded[0], padded[1], channels])?;
        Ok(Self { channels, sweep, source, padded })
    }

    pub fn bytes(&self) -> usize {
        self.sweep.batch * self.padded[0] * self.row_length() * size_of::<f32>()
    }

    fn row_length(&self) -> usize {
        self.padded[1] * self.channels
    }

    /// The convolution of the staged image that gives the same result with the same weights.
    pub fn problem(&self, mut shape: FilterShape) -> (FilterShape, Sweep, ImageStrides) {
        let mut windows = self.sweep.windows.map(|window| Window { padding: [0, 0], ..window });
        if windows[1].dilation == 1 {
            // A filter row becomes one tap on a wide pixel, which overlaps its neighbours.
            shape.channels *= shape.size[1];
            (shape.size[1], windows[1].size) = (1, 1);
        }
        let row = self.row_length() as isize;
        let strides = ImageStrides {
            image: row * self.padded[0] as isize,
            row,
            pixel: self.channels as isize,
            channel: 1,
        };
        (shape, Sweep { input: self.padded, windows, ..self.sweep }, strides)
    }

    /// # Safety
    /// `input` must be valid for the source's strides, and `staged` writable for [`Self::bytes`].
    pub unsafe fn run(&self, pool: &ThreadPool, input: *const f32, staged: *mut f32) -> Result<()> {
        let (shared, length) = (Shared((input, staged)), self.row_length());
        pool.for_ranges(self.sweep.batch * self.padded[0], GRAIN / length.max(1), |rows, _| {
            let (input, staged) = shared.get();
            for row in rows {
                // SAFETY: each row of the staged image is written by one task.
                unsafe {
                    let target = std::slice::from_raw_parts_mut(staged.add(row * length), length);
                    self.copy_row(input, row, target);
                }
            }
        })
    }

    unsafe fn copy_row(&self, input: *const f32, row: usize, target: &mut [f32]) {
        let Sweep { input: [height, width], windows: [down, across], .. } = self.sweep;
        let (image, y) =
            (row / self.padded[0], (row % self.padded[0]).wrapping_sub(down.padding[0]));
        target.fill(0.0);
        if y >= height {
            return;
        }
        let pixels = &mut target[across.padding[0] * self.channels..][..width * self.channels];
        for channel in 0..self.channels {
            let mut offset =
                self.source.offset(image, y as isize, 0) + channel as isize * self.source.channel;
            for value in pixels.iter_mut().skip(channel).step_by(self.channels) {
                // SAFETY: the offset is that of an element of the image.
                *value = unsafe { *input.offset(offset) };
                offset += self.source.pixel;
            }
        }
    }
}
