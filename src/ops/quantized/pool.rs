//! Maximum and average pooling of bytes, with vectors running across channels.

use std::any::Any;
use std::ops::Range;
use std::sync::Arc;

use super::{Coding, ensure_dtype};
use crate::conv::{ImageStrides, Sweep, Window};
use crate::device::cpu::simd::bytes::{ByteRange, load_floats};
use crate::device::cpu::simd::{Routine, Simd};
use crate::error::{Result, error};
use crate::ops::operator::{Io, Kernel, Operator, Placement, Site};
use crate::ops::pool::{Mode, Pool};
use crate::ops::{Inputs, Operand, TensorType, image};
use crate::tensor::{DType, Layout};

/// Bytes read that are worth a task: a few microseconds.
const TASK_WORK: usize = 1 << 16;

/// An `AveragePool` or a `GlobalAveragePool`.
#[derive(Debug)]
pub struct ByteAverage {
    floats: Arc<dyn Operator>,
    scaling: Scaling,
}

/// From the input's bytes to the output's.
#[derive(Clone, Copy, Debug)]
struct Scaling {
    zero: u8,
    factor: f32,
    range: ByteRange,
}

impl ByteAverage {
    /// `None` for a window of more than two axes.
    pub fn new(
        floats: Arc<dyn Operator>,
        [input, output]: [Coding; 2],
        range: ByteRange,
    ) -> Option<Self> {
        let factor = Some(input.scale / output.scale).filter(|it| it.is_finite())?;
        let average = Self { floats, scaling: Scaling { zero: input.zero, factor, range } };
        average.windowed().is_none_or(|pool| pool.window.size.len() <= 2).then_some(average)
    }

    fn windowed(&self) -> Option<&Pool> {
        (&*self.floats as &dyn Any).downcast_ref()
    }
}

impl Operator for ByteAverage {
    fn infer(&self, inputs: &Inputs) -> Result<Vec<TensorType>> {
        ensure_dtype(inputs[0], DType::U8)?;
        image::ensure_image(inputs[0].shape())?;
        let floats = Operand { dtype: DType::F32, constant: None, ..inputs[0] };
        TensorType::single(
            DType::U8,
            self.floats.infer(&Inputs(vec![Some(floats)]))?.remove(0).shape,
        )
    }

    fn required_layout(&self, inputs: &Inputs, _: usize, _: &TensorType) -> Option<Layout> {
        image::require_even_pixels(inputs[0].layout, inputs[0].shape())
    }

    fn placement(&self, _: &Inputs, output: &TensorType) -> Result<Placement> {
        Ok(Placement::Fresh(image::channels_last(&output.shape)))
    }

    fn can_write(&self, layout: &Layout) -> bool {
        image::pixel_stride(layout).is_some()
    }

    fn kernel(&self, site: &Site) -> Result<Box<dyn Kernel>> {
        let input = site.inputs[0];
        if let Some(pool) = self.windowed() {
            return kernel(
                site,
                (pool.sweep(site.inputs)?, image::strides(input.layout)),
                pool.mode,
                self.scaling,
            );
        }
        // One window covers the image, whose rows are its last axis.
        let (&width, others) = input.shape()[2..].split_last().expect("it is an image");
        let size = [others.iter().product(), width];
        let windows = size.map(|size: usize| Window { size: size.max(1), ..Window::UNIT });
        let sweep = Sweep { batch: input.shape()[0], input: size, output: [1, 1], windows };
        let strides = ImageStrides::even(size, pixel_stride(input.layout)?);
        kernel(site, (sweep, strides), Mode::Average { counts_padding: false }, self.scaling)
    }
}

fn pixel_stride(layout: &Layout) -> Result<isize> {
    image::pixel_stride(layout).ok_or_else(|| error!(Internal, "the pixels are not evenly spaced"))
}

/// The kernel of a `MaxPool` of `uint8`.
pub fn maximum_kernel(site: &Site, sweep: Sweep) -> Result<Box<dyn Kernel>> {
    let unchanged = Scaling { zero: 0, factor: 1.0, range: ByteRange::whole(0) };
    kernel(site, (sweep, image::strides(site.inputs[0].layout)), Mode::Maximum, unchanged)
}

fn kernel(
    site: &Site,
    (sweep, strides): (Sweep, ImageStrides),
    mode: Mode,
    scaling: Scaling,
) -> Result<Box<dyn Kernel>> {
    let (channels, output_stride) = (site.output.shape[1], pixel_stride(site.output)?);
    Ok(Box::new(PoolKernel { mode, scaling, channels, sweep, strides, output_stride }))
}

struct PoolKernel {
    mode: Mode,
    scaling: Scaling,
    channels: usize,
    sweep: Sweep,
    strides: ImageStrides,
    output_stride: isize,
}

impl Kernel for PoolKernel {
    fn name(&self) -> &'static str {
        "pool_bytes"
    }

    unsafe fn run(&self, io: Io) -> Result<()> {
        let Sweep { batch, output: [height, width], windows: [down, across], .. } = self.sweep;
        let grain = TASK_WORK / (width * self.channels).saturating_mul(down.size * across.size);
        io.context.pool().for_ranges(batch * height, grain, |rows, _| {
            for (image, y) in rows.map(|row| (row / height, row % height)) {
                for x in 0..width {
                    let region = self.region(io, [image, y, x]);
                    // SAFETY: the caller vouches for the tensors, and tasks write separate rows.
                    unsafe {
                        match (self.mode, self.channels) {
                            (Mode::Average { .. }, _) => io.context.cpu().run(&region),
                            (Mode::Maximum, 64..) => region.maximum::<64>(),
                            (Mode::Maximum, 16..) => region.maximum::<16>(),
                            (Mode::Maximum, _) => region.maximum::<1>(),
                        }
                    }
                }
            }
        })
    }
}

impl PoolKernel {
    fn region(&self, io: Io, [image, y, x]: [usize; 3]) -> Region<'_> {
        let Sweep { input, output: [height, width], windows: [down, across], .. } = self.sweep;
        let (rows, columns) = (down.taps_inside(y, input[0]), across.taps_inside(x, input[1]));
        let corner = self.strides.offset(
            image,
            down.position(y, rows.start),
            across.position(x, columns.start),
        );
        let pixel = (image * height + y) * width + x;
        Region {
            kernel: self,
            corner: io.input::<u8>(0).wrapping_offset(corner),
            // An image of no width may have any number of rows.
            taps: [if columns.is_empty() { 0..0 } else { rows }, columns],
            steps: [
                self.strides.offset(0, down.dilation as isize, 0),
                self.strides.offset(0, 0, across.dilation as isize),
            ],
            share: if matches!(self.mode, Mode::Maximum) {
                1.0
            } else {
                self.mode.share(&self.sweep, [y, x])
            },
            output: io.output::<u8>().wrapping_offset(pixel as isize * self.output_stride),
        }
    }
}

/// The part of one window that is inside the image, and the pixel that it reduces to.
struct Region<'a> {
    kernel: &'a PoolKernel,
    corner: *const u8,
    taps: [Range<usize>; 2],
    steps: [isize; 2],
    share: f32,
    output: *mut u8,
}

impl Region<'_> {
    /// The last block of `COUNT` channels is moved back to end with them, so it repeats some.
    #[inline(always)]
    unsafe fn maximum<const COUNT: usize>(&self) {
        let (channels, [rows, columns]) = (self.kernel.channels, &self.taps);
        for channel in (0..channels).step_by(COUNT).map(|channel| channel.min(channels - COUNT)) {
            let mut most = [0_u8; COUNT];
            for row in 0..rows.len() as isize {
                for column in 0..columns.len() as isize {
                    // SAFETY: these are channels of a pixel in the region.
                    let bytes = unsafe {
                        let pixel =
                            self.corner.offset(row * self.steps[0] + column * self.steps[1]);
                        &*pixel.add(channel).cast::<[u8; COUNT]>()
                    };
                    most.iter_mut().zip(bytes).for_each(|(most, &byte)| *most = byte.max(*most));
                }
            }
            // SAFETY: these are the same channels of the output pixel.
            unsafe { self.output.add(channel).cast::<[u8; COUNT]>().write(most) };
        }
    }
}

/// The average.
impl Routine for &Region<'_> {
    #[inline(always)]
    unsafe fn run<S: Simd>(self, simd: S) {
        let PoolKernel { scaling, channels, .. } = *self.kernel;
        let ([rows, columns], steps) = (&self.taps, self.steps);
        // Floats hold a row's sum exactly, and without its zero points the total stays small.
        let start = simd.splat(-f32::from(scaling.zero) * columns.len() as f32);
        for channel in (0..channels).step_by(S::LANES) {
            let (mut total, left) = (simd.splat(0.0), channels - channel);
            for row in 0..rows.len() as isize {
                let (mut line, mut source) =
                    (start, self.corner.wrapping_offset(row * steps[0]).wrapping_add(channel));
                for _ in columns.clone() {
                    // SAFETY: these are channels of a pixel in the region.
                    let values = unsafe { load_floats(simd, source, left) };
                    line = line + values;
                    source = source.wrapping_offset(steps[1]);
                }
                total = total + line;
            }
            let result = total * simd.splat(self.share * scaling.factor);
            // SAFETY: these are the same channels of the output pixel.
            unsafe {
                scaling.range.store(simd, [result], self.output.add(channel), left.min(S::LANES))
            };
        }
    }
}
