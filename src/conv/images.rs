//! Batches of images in memory: what a kernel reads, and where its results go.

use std::ops::Range;

use crate::device::cpu::simd::{Routine, Simd};
use crate::gemm::{Activate, Direct, Epilogue, Matrices, Sums};

/// The distances in elements between neighbours in a batch of images.
#[derive(Clone, Copy, Debug)]
pub struct ImageStrides {
    pub image: isize,
    pub row: isize,
    pub pixel: isize,
    pub channel: isize,
}

impl ImageStrides {
    /// For images of `size` whose pixels are all `pixel` apart, with their channels side by side.
    pub fn even([height, width]: [usize; 2], pixel: isize) -> Self {
        let row = pixel.wrapping_mul(width as isize);
        Self { image: row.wrapping_mul(height as isize), row, pixel, channel: 1 }
    }

    /// The offset of a pixel's first channel.
    #[inline(always)]
    pub fn offset(&self, image: usize, y: isize, x: isize) -> isize {
        // Positions far into the padding may wrap, but those offsets are never followed.
        let within = y.wrapping_mul(self.row).wrapping_add(x.wrapping_mul(self.pixel));
        within.wrapping_add(image as isize * self.image)
    }

    /// The distance from each pixel to the next through a batch, if it is always the same.
    pub fn spacing(&self, batch: usize, [height, width]: [usize; 2]) -> Option<isize> {
        let (mut spacing, mut pixels) = (None, 1);
        for (size, stride) in [(width, self.pixel), (height, self.row), (batch, self.image)] {
            if size > 1 && stride != *spacing.get_or_insert(stride) * pixels {
                return None;
            }
            pixels *= size as isize;
        }
        Some(spacing.unwrap_or(0))
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Images<Pointer> {
    pub data: Pointer,
    pub strides: ImageStrides,
}

macro_rules! addressing {
    ($($pointer:ty),+) => {$(
        impl Images<$pointer> {
            /// The address of a channel of the pixel at `[image, y, x]`.
            #[inline(always)]
            pub fn at(&self, [image, y, x]: [usize; 3], channel: usize) -> $pointer {
                let offset = self.strides.offset(image, y as isize, x as isize);
                self.data.wrapping_offset(offset).wrapping_add(channel)
            }

            /// The images of every `step`th row and column from `origin` on.
            pub fn sample(&self, origin: [usize; 2], step: [usize; 2]) -> Self {
                let row = self.strides.row.wrapping_mul(step[0] as isize);
                let pixel = self.strides.pixel.wrapping_mul(step[1] as isize);
                let strides = ImageStrides { row, pixel, ..self.strides };
                Self { data: self.at([0, origin[0], origin[1]], 0), strides }
            }
        }
    )+};
}

addressing!(*const f32, *mut f32);

impl Images<*mut f32> {
    pub fn read_only(self) -> Images<*const f32> {
        Images { data: self.data, strides: self.strides }
    }
}

/// A kernel's input.
#[derive(Clone, Copy, Debug)]
pub struct Source {
    pub images: Images<*const f32>,
    /// The bits that stand for zero, which differ from it only for integers with a zero point.
    pub padding: u32,
}

impl From<Images<*const f32>> for Source {
    fn from(images: Images<*const f32>) -> Self {
        Self { images, padding: 0 }
    }
}

/// Where sums go, and what happens to them on the way. Channels are side by side.
#[derive(Clone, Copy, Debug)]
pub struct Target<'a> {
    pub output: Images<*mut f32>,
    /// It may be the output itself, but must not overlap it otherwise.
    pub addend: Option<Images<*const f32>>,
    pub epilogue: Epilogue<'a>,
}

impl<'a> Target<'a> {
    /// The target for every `step`th row and column from `origin` on.
    pub fn sample(&self, origin: [usize; 2], step: [usize; 2]) -> Self {
        let addend = self.addend.map(|addend| addend.sample(origin, step));
        Self { output: self.output.sample(origin, step), addend, ..*self }
    }

    /// The same as matrices with a row for each pixel, which must be evenly spaced.
    pub fn as_matrices(&self, batch: usize, size: [usize; 2], group_columns: usize) -> Direct<'a> {
        let spacing =
            |strides: ImageStrides| strides.spacing(batch, size).expect("pixels are evenly spaced");
        let (output, group_stride) = (self.output, group_columns as isize);
        Direct {
            matrices: Matrices {
                data: output.data,
                row_stride: spacing(output.strides),
                group_stride,
            },
            addend: self.addend.map(|addend| Matrices {
                data: addend.data,
                row_stride: spacing(addend.strides),
                group_stride,
            }),
            epilogue: self.epilogue,
        }
    }

    /// Finishes some channels of `pixels` along a row from `place` on. Their sums are a matrix with
    /// a stride, or else zeros.
    ///
    /// # Safety
    /// The pixels must be the target's, and `sums` readable for as many rows and channels.
    #[inline(always)]
    pub unsafe fn store<S: Simd>(
        &self,
        simd: S,
        (place, pixels): ([usize; 3], usize),
        channels: Range<usize>,
        sums: Option<(*const f32, usize)>,
    ) {
        /// Pixels that share the work of setting up a vector's epilogue. Each is a stream of lines.
        const BAND: usize = 8;
        let ([image, y, left], count) = (place, channels.len());
        for first in (0..pixels).step_by(BAND) {
            for done in (0..count).step_by(S::LANES) {
                let channel = channels.start + done;
                let epilogue = self.epilogue.for_columns(simd, channel, count - done);
                for index in first..pixels.min(first + BAND) {
                    let pixel = [image, y, left + index];
                    // SAFETY: no more than the channels that are left are touched.
                    unsafe {
                        let sums = match sums {
                            Some((sums, stride)) => {
                                simd.load_up_to(sums.add(index * stride + done), count - done)
                            }
                            None => simd.splat(0.0),
                        };
                        let addend = self.addend.map(|addend| addend.at(pixel, channel));
                        epilogue.store(sums, addend, self.output.at(pixel, channel));
                    }
                }
            }
        }
        // SAFETY: these have just been written.
        unsafe { self.activate(simd, self.output.at(place, channels.start), [pixels, count]) };
    }

    /// Applies what is not a clamp of the activation to `[pixels, channels]` along a row.
    ///
    /// # Safety
    /// `first` must be a place in the output with that many pixels and channels from it on.
    #[inline(always)]
    pub unsafe fn activate<S: Simd>(&self, simd: S, first: *mut f32, size: [usize; 2]) {
        let activation = self.epilogue.activation.split().1;
        if let Some(activate) =
            Activate::in_place(activation, first, size, self.output.strides.pixel)
        {
            // SAFETY: the caller vouches for the pixels.
            unsafe { simd.run(activate) };
        }
    }
}

/// Stores sums whose rows are the pixels of images of some size, counted through the batch.
pub struct StoreSums<'a> {
    pub target: &'a Target<'a>,
    pub size: [usize; 2],
    pub sums: Sums,
}

impl Routine for StoreSums<'_> {
    #[inline(always)]
    unsafe fn run<S: Simd>(self, simd: S) {
        let (target, [height, width], Sums { data, stride, rows, columns }) =
            (*self.target, self.size, self.sums);
        let mut row = rows.start;
        while row < rows.end {
            let place @ [_, _, x] = [row / width / height, row / width % height, row % width];
            let pixels = (width - x).min(rows.end - row);
            // SAFETY: the caller vouches for the sums and the target.
            unsafe {
                let sums = (data.add((row - rows.start) * stride).cast_const(), stride);
                target.store(simd, (place, pixels), columns.clone(), Some(sums));
            }
            row += pixels;
        }
    }
}
