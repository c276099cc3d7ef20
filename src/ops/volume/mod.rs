//! Plain kernels for windows over any number of axes, with any strides.

mod conv;

pub use conv::{conv, conv_transpose};

use super::image::Slide;
use crate::tensor::{Layout, MAX_RANK};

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
