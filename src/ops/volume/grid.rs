//! `GridSample`, which reads an image at given positions, and `AffineGrid`, which makes those.

use super::samples::{Blend, MAX_AXES, for_each_corner};
use super::{ByPixel, Pixels, Place, channels, start};
use crate::error::{Result, ensure};
use crate::ops::inputs::ensure_f32;
use crate::ops::operator::{Io, Kernel, Operator, Placement, Site};
use crate::ops::table::{Built, Definition, NodeSpec, built};
use crate::ops::{Inputs, TensorType, image};
use crate::tensor::{DType, Layout, checked_shape};

pub const AFFINE_GRID: Definition = Definition::new("AffineGrid", 2..=2, |spec| {
    built(AffineGrid { aligns_corners: spec.attributes.flag("align_corners", false)? })
})
.attributes(&["align_corners"]);

pub const GRID_SAMPLE: Definition = Definition::new("GridSample", 2..=2, grid_sample)
    .attributes(&["align_corners", "mode", "padding_mode"])
    .limits("at most six spatial axes");

/// A grid `[N, ..., axes]` as an image whose channels are its coordinates.
fn as_image(grid: &Layout) -> Layout {
    let last = grid.rank() - 1;
    grid.select(&Vec::from_iter([0, last].into_iter().chain(1..last)))
}

fn grid_sample(spec: &NodeSpec) -> Built {
    let modes = [
        ("linear", Mode::Linear),
        ("nearest", Mode::Nearest),
        ("cubic", Mode::Cubic),
        ("bilinear", Mode::Linear),
        ("bicubic", Mode::Cubic),
    ];
    let edges =
        [("zeros", Edge::Zeros), ("border", Edge::Border), ("reflection", Edge::Reflection)];
    built(GridSample {
        mode: spec.attributes.choice("mode", &modes)?,
        edge: spec.attributes.choice("padding_mode", &edges)?,
        aligns_corners: spec.attributes.flag("align_corners", false)?,
    })
}

#[derive(Clone, Copy, Debug)]
enum Mode {
    Nearest,
    Linear,
    Cubic,
}

/// What lies beyond the image.
#[derive(Clone, Copy, Debug)]
enum Edge {
    Zeros,
    Border,
    Reflection,
}

#[derive(Clone, Copy, Debug)]
struct GridSample {
    mode: Mode,
    edge: Edge,
    /// Whether -1 and 1 are the centres of the outermost pixels, rather than their outer sides.
    aligns_corners: bool,
}

impl GridSample {
    /// The taps for a coordinate that runs from -1 to 1 over `size` elements.
    fn blend(&self, coordinate: f32, size: usize) -> Blend {
        let last = size as f32 - 1.0;
        let (position, low, span) = match self.aligns_corners {
            true => ((coordinate + 1.0) / 2.0 * last, 0.0, last),
            false => (((coordinate + 1.0) * size as f32 - 1.0) / 2.0, -0.5, size as f32),
        };
        let inside = |x: f32| match self.edge {
            Edge::Zeros => x,
            Edge::Border => x.min(last).max(0.0),
            Edge::Reflection => {
                let folded = (x - low).abs() % (2.0 * span);
                (low + folded.min(2.0 * span - folded)).max(0.0).min(last)
            }
        };
        let blend = match self.mode {
            Mode::Nearest => Blend::nearest(inside(position)),
            Mode::Linear => Blend::linear(inside(position)),
            // Its taps are moved into the image one by one, and not its centre.
            Mode::Cubic => Blend::cubic(position),
        };
        blend.within(size, |index| inside(index as f32) as isize)
    }
}

impl Operator for GridSample {
    fn infer(&self, inputs: &Inputs) -> Result<Vec<TensorType>> {
        inputs.ensure_f32()?;
        let (input, grid) = (inputs[0].shape(), inputs[1].shape());
        image::ensure_image(input)?;
        let axes = input.len() - 2;
        ensure!(
            axes <= MAX_AXES,
            Unsupported,
            "it has {axes} spatial axes; at most {MAX_AXES} are supported"
        );
        ensure!(
            grid.len() == input.len() && grid[0] == input[0] && grid[axes + 1] == axes,
            InvalidArgument,
            "the grid has shape {grid:?}, but an input of shape {input:?} takes [{}, ..., {axes}] of the same rank",
            input[0]
        );
        TensorType::single(DType::F32, [&input[..2], &grid[1..=axes]].concat())
    }

    fn placement(&self, _: &Inputs, output: &TensorType) -> Result<Placement> {
        Ok(Placement::Fresh(image::channels_last(&output.shape)))
    }

    fn kernel(&self, site: &Site) -> Result<Box<dyn Kernel>> {
        let (input, output) = (site.inputs[0].layout.clone(), site.output.clone());
        let (grid, taps) = (as_image(site.inputs[1].layout), 1 << input.rank());
        let pixels = Sample { settings: *self, input, grid, output };
        Ok(Box::new(ByPixel::new("grid_sample", site.output, taps, pixels)))
    }
}

struct Sample {
    settings: GridSample,
    input: Layout,
    grid: Layout,
    output: Layout,
}

impl Pixels for Sample {
    unsafe fn compute(&self, io: Io, image: usize, place: &Place) {
        let (input, (axes, stride), mut blends) =
            (&self.input, self.grid.axis(1), [Blend::default(); MAX_AXES]);
        // SAFETY: the grid has a point for each output pixel, and blends stay inside the input.
        unsafe {
            let point = io.input::<f32>(1).offset(start(&self.grid, image, place));
            // The last axis's coordinate comes first.
            for (index, axis) in (0..).zip((0..axes).rev()) {
                blends[axis] =
                    self.settings.blend(*point.offset(index * stride), input.shape[axis + 2]);
            }
            let sums = channels(io.output::<f32>(), &self.output, image, place);
            sums.fill(0.0);
            for_each_corner(&blends[..axes], &input.strides[2..], &mut |offset, weight| {
                let first = io.input::<f32>(0).offset(image as isize * input.strides[0] + offset);
                for (channel, sum) in (0..).zip(&mut *sums) {
                    *sum += weight * *first.offset(channel * input.strides[1]);
                }
            });
        }
    }
}

#[derive(Debug)]
struct AffineGrid {
    aligns_corners: bool,
}

impl Operator for AffineGrid {
    fn deciding_inputs(&self) -> &'static [usize] {
        &[1]
    }

    fn infer(&self, inputs: &Inputs) -> Result<Vec<TensorType>> {
        ensure_f32(inputs[0].dtype)?;
        let size = checked_shape(&inputs.ints(1, "size")?.unwrap_or_default())?;
        let is_known = matches!(size.len(), 4 | 5);
        ensure!(is_known, InvalidArgument, "size is {size:?}; expected 4 or 5 values");
        let axes = size.len() - 2;
        image::ensure_shape("theta", inputs[0].shape(), &[size[0], axes, axes + 1])?;
        TensorType::single(DType::F32, [&size[..1], &size[2..], &[axes]].concat())
    }

    fn kernel(&self, site: &Site) -> Result<Box<dyn Kernel>> {
        let (theta, grid) = (site.inputs[0].layout.clone(), as_image(site.output));
        let pixels = Transform { aligns_corners: self.aligns_corners, theta, grid: grid.clone() };
        Ok(Box::new(ByPixel::new("affine_grid", &grid, grid.rank(), pixels)))
    }
}

struct Transform {
    aligns_corners: bool,
    theta: Layout,
    grid: Layout,
}

impl Pixels for Transform {
    unsafe fn compute(&self, io: Io, image: usize, place: &Place) {
        let coordinate = |axis: usize| match (place[axis] as f32, self.grid.shape[axis + 2] as f32)
        {
            (index, size) if self.aligns_corners => 2.0 * index / (size - 1.0).max(1.0) - 1.0,
            (index, size) => (2.0 * index + 1.0) / size - 1.0,
        };
        let strides = &self.theta.strides;
        // SAFETY: each image has a matrix, with a row for each axis and one column more.
        unsafe {
            for (row, result) in (0..).zip(channels(io.output::<f32>(), &self.grid, image, place)) {
                let row = io.input::<f32>(0).offset(image as isize * strides[0] + row * strides[1]);
                let point = (0..self.grid.shape[1]).rev().map(coordinate).chain([1.0]);
                *result =
                    (0..).zip(point).map(|(column, x)| x * *row.offset(column * strides[2])).sum();
            }
        }
    }
}
