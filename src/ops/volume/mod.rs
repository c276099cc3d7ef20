//! Plain kernels for images of any number of axes. They take any strides, and work pixel by pixel.

mod columns;
mod conv;
mod deform;
mod grid;
mod lrn;
mod pool;
mod roi;
mod samples;
mod unpool;

pub use conv::{conv, conv_transpose};

pub use pool::{Reduction, pool};

use super::image::Slide;
use super::operator::{Io, Kernel};
use super::table::Definition;
use crate::error::Result;
use crate::tensor::{Layout, MAX_RANK};

pub const DEFINITIONS: &[Definition] = &[
    columns::COL2IM,
    deform::DEFORM_CONV,
    grid::AFFINE_GRID,
    grid::GRID_SAMPLE,
    lrn::LRN,
    pool::GLOBAL_LP_POOL,
    pool::LP_POOL,
    roi::ROI_ALIGN,
    unpool::MAX_UNPOOL,
];

/// Plain operations that are worth a task: some microseconds.
const TASK_WORK: usize = 1 << 13;

/// Computes all channels of one output pixel.
trait Pixels: Send + Sync + 'static {
    /// Checks those of the inputs' values that could lead outside a tensor.
    ///
    /// # Safety
    /// As for [`Kernel::run`].
    unsafe fn check(&self, _: Io) -> Result<()> {
        Ok(())
    }

    /// # Safety
    /// As for [`Kernel::run`]. The pixel must be one of the output's, and nobody else's to write.
    unsafe fn compute(&self, io: Io, image: usize, place: &Place);
}

/// The kernel that visits each pixel of an output.
struct ByPixel {
    name: &'static str,
    shape: Vec<usize>,
    /// Roughly, the operations for each pixel.
    work: usize,
    flops: u64,
    pixels: Box<dyn Pixels>,
}

impl ByPixel {
    /// `taps` is the number of values that each output is made from.
    fn new(name: &'static str, output: &Layout, taps: usize, pixels: impl Pixels) -> Self {
        let (shape, work) = (output.shape.to_vec(), output.shape[1].saturating_mul(taps));
        Self { name, shape, work, flops: 0, pixels: Box::new(pixels) }
    }
}

impl Kernel for ByPixel {
    fn name(&self) -> &'static str {
        self.name
    }

    fn flops(&self) -> u64 {
        self.flops
    }

    unsafe fn run(&self, io: Io) -> Result<()> {
        // SAFETY: the caller vouches for the tensors.
        unsafe { self.pixels.check(io) }?;
        let grain = TASK_WORK / self.work.max(1);
        io.context.pool().for_ranges(pixel_count(&self.shape), grain, |pixels, _| {
            for (image, place) in pixels.map(|pixel| locate(&self.shape, pixel)) {
                // SAFETY: as above, and tasks write separate pixels.
                unsafe { self.pixels.compute(io, image, &place) }
            }
        })
    }
}

/// A place along each spatial axis.
type Place = [usize; MAX_RANK];

/// The image and the place of a pixel that is counted through a batch of this shape.
fn locate(shape: &[usize], mut pixel: usize) -> (usize, Place) {
    let mut place = [0; MAX_RANK];
    for (index, size) in place.iter_mut().zip(&shape[2..]).rev() {
        (*index, pixel) = (pixel % size, pixel / size);
    }
    (pixel, place)
}

fn pixel_count(shape: &[usize]) -> usize {
    shape[0] * shape[2..].iter().product::<usize>()
}

/// The offset of a place, at index 0 of the two axes before the spatial ones.
fn offset(layout: &Layout, place: &Place) -> isize {
    layout.strides[2..].iter().zip(place).map(|(stride, &index)| stride * index as isize).sum()
}

/// The offset of a pixel's first channel.
fn start(layout: &Layout, image: usize, place: &Place) -> isize {
    image as isize * layout.strides[0] + offset(layout, place)
}

/// The number of a place, in row-major order within `sizes`.
fn number(sizes: impl Iterator<Item = usize>, place: &Place) -> usize {
    sizes.zip(place).fold(0, |number, (size, index)| number * size + index)
}

/// The channels of a pixel of an output, which must have them side by side.
///
/// # Safety
/// `data` must be valid for the layout, and the pixel be nobody else's to use meanwhile.
unsafe fn channels<'a, T>(
    data: *mut T,
    layout: &Layout,
    image: usize,
    place: &Place,
) -> &'a mut [T] {
    // SAFETY: the caller vouches for that.
    unsafe {
        std::slice::from_raw_parts_mut(data.offset(start(layout, image, place)), layout.shape[1])
    }
}

/// Which side of a window's slide the place that is given lies on.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Side {
    Output,
    Input,
}

/// Calls `visit(tap, other)` in row-major order of the taps, for each that joins `place` to a place
/// on the other side.
fn for_each_tap(
    slides: &[Slide],
    (side, place): (Side, &Place),
    visit: &mut dyn FnMut(&Place, &Place),
) {
    // An empty image has no taps, however many its other axes would give.
    if slides.iter().any(|slide| slide.input == 0) {
        return;
    }
    Taps { slides, side, place, tap: [0; MAX_RANK], other: [0; MAX_RANK], visit }.walk(0);
}

struct Taps<'a> {
    slides: &'a [Slide],
    side: Side,
    place: &'a Place,
    tap: Place,
    other: Place,
    visit: &'a mut dyn FnMut(&Place, &Place),
}

impl Taps<'_> {
    fn walk(&mut self, axis: usize) {
        let Some(&Slide { window, input, output }) = self.slides.get(axis) else {
            return (self.visit)(&self.tap, &self.other);
        };
        let (here, stride) = (self.place[axis], window.stride as isize);
        let taps = match self.side {
            Side::Output => window.taps_inside(here, input),
            Side::Input => 0..window.size,
        };
        for tap in taps {
            let ahead = here as isize - window.position(0, tap);
            self.other[axis] = match self.side {
                Side::Output => window.position(here, tap) as usize,
                Side::Input
                    if ahead >= 0 && ahead % stride == 0 && ahead / stride < output as isize =>
                {
                    (ahead / stride) as usize
                }
                Side::Input => continue,
            };
            self.tap[axis] = tap;
            self.walk(axis + 1);
        }
    }
}
