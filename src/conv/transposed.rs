//! Transposed convolution with constant weights: dgrad, with each phase's taps packed once.
//!
//! Where the filter is exactly as large as its stride, the outputs of two pixels never meet. All
//! phases then read the same pixel, and are one product whose columns are scattered.

use std::sync::Arc;

use super::packing::{Form, Packing};
use super::phases::{Gaps, Phase, Phases, Taps, select_taps};
use super::{
    Filter, FilterShape, Forward, Geometry, Images, Method, Sink, Spec, Sweep, Target, Window,
};
use crate::context::Context;
use crate::device::cpu::simd::{Routine, Simd, Vector};
use crate::error::{Result, error};
use crate::gemm::{Activate, Blocks, Setup, Storage, Stored, Sums, Unpacked};
use crate::memory::{Region, Scratch};
use crate::tensor::{Layout, Tensor};

/// A short bias is repeated to this length, so that it is added to several rows by whole vectors.
const LEAST_BIAS: usize = 256;

#[derive(Debug)]
pub enum TransposedFilter {
    Phases(Vec<([Taps; 2], Arc<Stored>)>),
    /// A matrix with a column for each tap and output channel.
    Blocks(Arc<Stored>),
}

impl TransposedFilter {
    /// Packs `f32` weights of shape `[channels, filters / groups, height, width]`, perhaps with no
    /// height. `is_exact` says that no output is ever cropped or added at the edges.
    pub fn new(
        context: &Context,
        (weights, groups): (&Tensor, usize),
        windows: [Window; 2],
        is_exact: bool,
        wants_half: bool,
    ) -> Result<Self> {
        let shape = FilterShape::new(weights.shape(), groups);
        let layout = Filter::by_group(weights.layout(), groups);
        let are_apart = windows.iter().all(|w| w.size == w.stride && w.extent() == w.size);
        if is_exact && are_apart && groups == 1 {
            let by_column =
                weights.view(layout.select(&[0, 3, 4, 2, 1]), 0).to_contiguous(context)?;
            let merged = merged(shape);
            let matrix = Layout::row_major(&[1, merged.filters, merged.channels]);
            return Ok(Self::Blocks(pack(context, merged, &by_column, (matrix, 0), wants_half)?));
        }
        // With no padding, and images without end, no phase is left out.
        let windows = windows.map(|window| Window { padding: [0; 2], ..window });
        let sweep = Sweep { batch: 1, input: [usize::MAX; 2], output: [usize::MAX; 2], windows };
        let swapped = layout.select(&[0, 2, 3, 4, 1]);
        let packed = Phases::of_dgrad(shape, sweep)?.list.into_iter().map(|phase| {
            Ok((
                phase.taps,
                pack(context, phase.shape, weights, select_taps(&swapped, phase.taps), wants_half)?,
            ))
        });
        Ok(Self::Phases(packed.collect::<Result<_>>()?))
    }

    /// The memory that it holds.
    pub fn bytes(&self) -> usize {
        match self {
            Self::Phases(phases) => phases.iter().map(|(_, packed)| packed.bytes()).sum(),
            Self::Blocks(packed) => packed.bytes(),
        }
    }

    /// That of its parts, or of one that is not `f16` if they differ.
    pub fn storage(&self) -> Storage {
        match self {
            Self::Phases(phases) => {
                let mut all = phases.iter().map(|(_, packed)| packed.storage());
                all.find(|&storage| storage != Storage::Half).unwrap_or(Storage::Half)
            }
            Self::Blocks(packed) => packed.storage(),
        }
    }
}

/// Packs the part of `weights` that starts at an offset.
fn pack(
    context: &Context,
    shape: FilterShape,
    weights: &Tensor,
    (source, offset): (Layout, isize),
    wants_half: bool,
) -> Result<Arc<Stored>> {
    let form = if shape.is_depthwise() { Form::Depthwise } else { Form::Panels };
    let packing = Packing::new(context.cpu(), form, shape)?;
    let buffer = context.allocate(packing.bytes())?;
    let data = weights.as_ptr().cast::<f32>().wrapping_offset(offset);
    // SAFETY: the source describes part of the weights, and the buffer has its packed size.
    unsafe { packing.pack(context, &Unpacked::of(&source), data, buffer.as_ptr().cast()) }?;
    Ok(Arc::new(Stored::new(context, buffer, wants_half && form == Form::Panels)?))
}

/// The pointwise filter that does all taps of a convolution's transpose.
fn merged(shape: FilterShape) -> FilterShape {
    let filters = shape.taps() * shape.channels;
    FilterShape { channels: shape.filters, filters, groups: 1, size: [1; 2] }
}

/// A transposed convolution of one size.
#[derive(Debug)]
#[allow(clippy::large_enum_variant, reason = "each is boxed with its kernel")]
pub enum Transposed {
    Phases { passes: Vec<(Phase, Forward, Arc<Stored>)>, step: [usize; 2], gaps: Option<Gaps> },
    Blocks { forward: Forward, packed: Arc<Stored>, geometry: Geometry, bias: Region<f32> },
}

impl Transposed {
    /// `geometry` is that of the convolution that it is the transpose of.
    pub fn new(
        context: &Context,
        geometry @ Geometry { shape, sweep }: Geometry,
        filter: &TransposedFilter,
        blocks: Blocks,
        scratch: &mut Scratch,
    ) -> Result<Self> {
        let plan = |(shape, sweep), packed: &Stored, buffered, scratch: &mut Scratch| {
            let half_weights = packed.storage() == Storage::Half;
            let setup = Setup { buffered, half_weights, blocks, ..Setup::PLAIN };
            let method = Method::direct(shape, sweep);
            Forward::new(context, Spec { shape, sweep, method, setup }, scratch)
        };
        let packed = match filter {
            TransposedFilter::Phases(packed) => packed,
            TransposedFilter::Blocks(packed) => {
                let pointwise = Sweep { input: sweep.output, windows: [Window::UNIT; 2], ..sweep };
                let forward = plan((merged(shape), pointwise), packed, true, scratch)?;
                let columns = merged(shape).filters;
                let bias = scratch.reserve(&[LEAST_BIAS.div_ceil(columns), columns])?;
                return Ok(Self::Blocks { forward, packed: packed.clone(), geometry, bias });
            }
        };
        let Phases { list, step, gaps } = Phases::of_dgrad(shape, sweep)?;
        let (start, mut passes, mut packed) = (*scratch, Vec::new(), packed.iter());
        for phase in list {
            let found = packed.find(|(taps, _)| *taps == phase.taps);
            let (_, weights) = found.ok_or_else(|| error!(Internal, "a phase was not packed"))?;
            // Passes run one after another, so they share their part of the workspace.
            let mut own = start;
            let forward = plan((phase.shape, phase.sweep), weights, step != [1, 1], &mut own)?;
            scratch.cover(own);
            passes.push((phase, forward, weights.clone()));
        }
        Ok(Self::Phases { passes, step, gaps })
    }

    pub fn name(&self) -> &'static str {
        match self {
            Self::Phases { .. } => "transposed_phases",
            Self::Blocks { .. } => "transposed_blocks",
        }
    }

    /// The target's pixels must be evenly spaced, and its epilogue only a bias and an activation.
    ///
    /// # Safety
    /// The context and workspace must be those it was planned for, and the rest valid for its sizes.
    pub unsafe fn run(
        &self,
        context: &Context,
        input: Images<*const f32>,
        target: Target,
        workspace: *mut u8,
    ) -> Result<()> {
        match self {
            // SAFETY: each phase stays within its samples of the input and the target.
            Self::Phases { passes, step, gaps } => unsafe {
                for (phase, forward, packed) in passes {
                    let source = input.sample(phase.input_origin, [1, 1]).into();
                    let sink = Sink::Target(target.sample(phase.output_origin, *step));
                    forward.run(context, source, packed.as_ptr(), sink, workspace)?;
                }
                gaps.as_ref().map_or(Ok(()), |gaps| gaps.fill(context, target))
            },
            // SAFETY: the region is this run's, and separate sums go to separate outputs.
            Self::Blocks { forward, packed, geometry, bias } => unsafe {
                let bias = bias.slice(workspace, 0);
                for part in bias.chunks_exact_mut(geometry.shape.channels) {
                    match target.epilogue.bias {
                        Some(values) => part.copy_from_slice(values),
                        None => part.fill(0.0),
                    }
                }
                let scatter = |sums| context.cpu().run(Scatter { geometry, target, bias, sums });
                let weights = packed.as_ptr();
                forward.run(context, input.into(), weights, Sink::Function(&scatter), workspace)
            },
        }
    }
}

/// Finishes sums that have a row for each input pixel, and moves them to that pixel's block.
struct Scatter<'a> {
    geometry: &'a Geometry,
    target: Target<'a>,
    /// One value for each column, of one row or more.
    bias: &'a [f32],
    sums: Sums,
}

impl Routine for Scatter<'_> {
    #[inline(always)]
    unsafe fn run<S: Simd>(self, simd: S) {
        let (Sums { data, stride, rows, columns }, output) =
            (self.sums.clone(), self.target.output);
        let FilterShape { channels, size: [tall, wide], .. } = self.geometry.shape;
        let (sweep, step) = (&self.geometry.sweep, output.strides.pixel * wide as isize);
        // Where pixels have no gaps, a row of a block is one run.
        let run =
            if output.strides.pixel == channels as isize { wide * channels } else { channels };
        // SAFETY: the caller vouches for the sums, whose rows and columns all have a place.
        unsafe {
            self.finish(simd);
            let mut row = rows.start;
            while row < rows.end {
                let ([image, y, x], mut column) = (sweep.locate(row), columns.start);
                let pixels = (sweep.output[1] - x).min(rows.end - row);
                while column < columns.end {
                    let (tap, count) =
                        (column / channels, (run - column % run).min(columns.end - column));
                    let place = [image, y * tall + tap / wide, x * wide + tap % wide];
                    let target = output.at(place, column % channels);
                    let source = data.add((row - rows.start) * stride + column - columns.start);
                    copy_rows(simd, (source, stride), (target, step), [pixels, count]);
                    column += count;
                }
                row += pixels;
            }
        }
    }
}

impl Scatter<'_> {
    /// Applies the epilogue while the sums are still side by side, and so fill whole vectors.
    #[inline(always)]
    unsafe fn finish<S: Simd>(&self, simd: S) {
        let Sums { data, stride, ref rows, ref columns } = self.sums;
        let size = [rows.len(), columns.len()];
        // SAFETY: the caller vouches for the sums.
        unsafe {
            let FilterShape { filters, .. } = merged(self.geometry.shape);
            let step = if stride == filters && columns.len() == filters {
                self.bias.len() / filters
            } else {
                1
            };
            for row in (0..rows.len()).step_by(step) {
                let count = step.min(rows.len() - row) * columns.len();
                let sums = std::slice::from_raw_parts_mut(data.add(row * stride), count);
                sums.iter_mut()
                    .zip(&self.bias[columns.start..])
                    .for_each(|(sum, bias)| *sum += bias);
            }
            let activation = self.target.epilogue.activation;
            if let Some(activate) = Activate::in_place(activation, data, size, stride as isize) {
                simd.run(activate);
            }
        }
    }
}

/// # Safety
/// Both must be valid for that many rows and columns, with their strides.
#[inline(always)]
unsafe fn copy_rows<S: Simd>(
    simd: S,
    (source, source_stride): (*const f32, usize),
    (target, target_stride): (*mut f32, isize),
    [rows, columns]: [usize; 2],
) {
    for row in 0..rows {
        // SAFETY: no more than a row's columns are touched.
        unsafe {
            let (source, target) =
                (source.add(row * source_stride), target.offset(row as isize * target_stride));
            // A mask of one channel is the usual last layer, and partial vectors are slow.
            if columns == 2 {
                source.copy_to_nonoverlapping(target, 2);
                continue;
            }
            for done in (0..columns).step_by(S::LANES) {
                simd.load_up_to(source.add(done), columns - done)
                    .store_up_to(target.add(done), columns - done);
            }
        }
    }
}
