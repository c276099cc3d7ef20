//! A network's first layer, whose input has a few channels, each in a plane of its own.
//!
//! As a product it spends most of its time on interleaving the planes and on tables of addresses.
//! Here the input rows under an output row are copied as they are, so the pixels of a tile are a
//! constant distance apart. The weights are the product's, and so is the order of each sum.

use std::ops::Range;

use super::window::steps_inside;
use super::{FilterShape, Images, Sweep, Target};
use crate::context::Context;
use crate::device::cpu::simd::{Routine, Simd, Vector};
use crate::device::cpu::{Isa, Shared, share};
use crate::error::Result;
use crate::gemm::{self, Panels, Setup};
use crate::memory::{Region, Scratch};

/// The pixels in the widest tile, and so the fewest that a row may have.
const WIDEST: usize = 14;
/// The most outputs of a row whose input is copied at once. It then stays in the L1 cache.
const SEGMENT: usize = 256;
/// Multiply-adds that are worth a task: a few microseconds.
const TASK_WORK: usize = 1 << 17;

#[derive(Debug)]
pub struct Planar {
    sweep: Sweep,
    channels: usize,
    panels: Panels,
    /// The segments in a row, and the values in a line that is copied for one.
    segments: usize,
    pitch: usize,
    /// For each step of depth, how far among the lines its values are from those of the one before.
    moves: Vec<isize>,
    lines: Region<f32>,
}

/// The operands of one run.
#[derive(Clone, Copy)]
pub struct Operands<'a> {
    pub input: Images<*const f32>,
    pub weights: *const f32,
    pub target: Target<'a>,
}

impl Operands<'_> {
    /// Some outputs are written twice, which an addend in their place would not survive.
    pub fn suit(&self) -> bool {
        let Target { addend, epilogue, .. } = self.target;
        self.input.strides.pixel == 1 && addend.is_none() && epilogue.alpha == 1.0
    }
}

impl Planar {
    pub fn suits(context: &Context, shape: FilterShape, sweep: Sweep, setup: Setup) -> bool {
        let across = sweep.windows[1];
        let fits =
            matches!(across.stride, 1 | 2 | 4) && across.dilation == 1 && sweep.output[1] >= WIDEST;
        let is_one_pass =
            shape.groups == 1 && shape.taps().saturating_mul(shape.channels) <= gemm::MAX_DEPTH;
        fits && is_one_pass && setup.is_plain() && context.cpu().isa() != Isa::Portable
    }

    pub fn new(
        context: &Context,
        shape: FilterShape,
        sweep: Sweep,
        scratch: &mut Scratch,
    ) -> Result<Self> {
        let (across, channels) = (sweep.windows[1], shape.channels);
        let segments = sweep.output[1].div_ceil(SEGMENT);
        let pitch = (sweep.output[1].div_ceil(segments) - 1) * across.stride + across.size;
        let offset = |step: usize| {
            let (tap, channel) = (step / channels, step % channels);
            (tap / across.size * channels + channel) * pitch + tap % across.size
        };
        let steps = 0..shape.taps() * channels;
        let moves = Vec::from_iter(
            steps.map(|step| offset(step) as isize - offset(step.saturating_sub(1)) as isize),
        );
        Ok(Self {
            sweep,
            channels,
            panels: Panels::new(context.cpu(), moves.len(), shape.filters),
            segments,
            pitch,
            moves,
            lines: scratch.reserve_copies(context.threads(), &[shape.size[0], channels, pitch])?,
        })
    }

    /// # Safety
    /// As for [`super::Forward::run`], and the operands must suit it.
    pub unsafe fn run(
        &self,
        context: &Context,
        operands: Operands,
        workspace: *mut u8,
    ) -> Result<()> {
        let Sweep { batch, output: [height, width], .. } = self.sweep;
        let (shared, work) =
            (Shared((operands, workspace)), width / self.segments * self.panels.size());
        context.pool().for_ranges(
            batch * height * self.segments,
            TASK_WORK / work.max(1),
            |parts, slot| {
                let (operands, workspace) = shared.get();
                for part in parts {
                    let (row, outputs) =
                        (part / self.segments, share(width, self.segments, part % self.segments));
                    let place = [row / height, row % height, outputs.start];
                    // SAFETY: a slot's lines are its own, and tasks write separate pixels.
                    unsafe {
                        let lines = self.lines.slice(workspace, slot);
                        self.copy_lines(operands.input, place, lines);
                        context.cpu().run(Segment {
                            plan: self,
                            operands: &operands,
                            lines,
                            place,
                            pixels: outputs.len(),
                        });
                    }
                }
            },
        )
    }

    /// Copies the input under the outputs from `place` on, by row of the filter and then by channel.
    unsafe fn copy_lines(
        &self,
        input: Images<*const f32>,
        [image, y, x]: [usize; 3],
        lines: &mut [f32],
    ) {
        let Sweep { input: [height, width], windows: [down, across], .. } = self.sweep;
        let left = across.position(x, 0);
        let columns = steps_inside(left, 1, self.pitch, width);
        for (r, lines) in lines.chunks_exact_mut(self.channels * self.pitch).enumerate() {
            let top = down.position(y, r);
            if top as usize >= height || columns.is_empty() {
                lines.fill(0.0);
                continue;
            }
            let offset = input.strides.offset(image, top, left + columns.start as isize);
            for (channel, line) in (0..).zip(lines.chunks_exact_mut(self.pitch)) {
                line[..columns.start].fill(0.0);
                line[columns.end..].fill(0.0);
                let (source, inside) = (
                    input.data.wrapping_offset(offset + channel * input.strides.channel),
                    &mut line[columns.clone()],
                );
                // SAFETY: these pixels of the plane's row are inside the image, and side by side.
                unsafe { source.copy_to_nonoverlapping(inside.as_mut_ptr(), inside.len()) };
            }
        }
    }
}

/// Outputs side by side, at least [`WIDEST`], whose input is in the lines.
struct Segment<'a> {
    plan: &'a Planar,
    operands: &'a Operands<'a>,
    lines: &'a [f32],
    place: [usize; 3],
    pixels: usize,
}

impl Routine for Segment<'_> {
    #[inline(always)]
    unsafe fn run<S: Simd>(self, simd: S) {
        // Plain code keeps to the product, which saves the room that these kernels would take.
        if S::IS_PLAIN {
            unreachable!("it does not suit this instruction set");
        }
        let (panels, target) = (&self.plan.panels, &self.operands.target);
        // SAFETY: the caller vouches for the segment, and these are its panels and its outputs.
        unsafe {
            for span in (0..panels.count).map(|panel| panels.span(panel)) {
                match self.plan.sweep.windows[1].stride {
                    1 => self.multiply::<S, 1>(simd, span),
                    2 => self.multiply::<S, 2>(simd, span),
                    _ => self.multiply::<S, 4>(simd, span),
                }
            }
            target.activate(simd, target.output.at(self.place, 0), [self.pixels, panels.columns]);
        }
    }
}

impl Segment<'_> {
    /// A tile has as many pixels as leave registers for a row of the panel and one factor.
    #[inline(always)]
    unsafe fn multiply<S: Simd, const STRIDE: usize>(&self, simd: S, span: Range<usize>) {
        macro_rules! tiles {
            ($pixels:expr, $vectors:literal) => {
                // SAFETY: the caller vouches for the segment and the panel.
                unsafe { simd.run(Tiles::<{ $pixels }, $vectors, STRIDE>(self, span.start)) }
            };
        }
        match span.len() / S::LANES {
            1 if const { S::REGISTERS < 32 } => tiles!(12, 1),
            1 if const { S::REGISTERS >= 32 } => tiles!(WIDEST, 1),
            2 if const { S::REGISTERS < 32 } => tiles!(6, 2),
            3 if const { S::REGISTERS < 32 } => tiles!(4, 3),
            2 if const { S::REGISTERS >= 32 } => tiles!(WIDEST, 2),
            3 if const { S::REGISTERS >= 32 } => tiles!(8, 3),
            4 if const { S::REGISTERS >= 32 } => tiles!(6, 4),
            vectors => unreachable!("no panel has {vectors} vectors"),
        }
    }
}

/// A segment times the panel that starts at a column.
struct Tiles<'a, const PIXELS: usize, const VECTORS: usize, const STRIDE: usize>(
    &'a Segment<'a>,
    usize,
);

impl<const PIXELS: usize, const VECTORS: usize, const STRIDE: usize> Routine
    for Tiles<'_, PIXELS, VECTORS, STRIDE>
{
    #[inline(always)]
    #[allow(clippy::needless_range_loop, reason = "this form unrolls into registers")]
    unsafe fn run<S: Simd>(self, simd: S) {
        let Self(&Segment { plan, operands, lines, place, pixels }, column) = self;
        let (Target { output, epilogue, .. }, width) = (operands.target, VECTORS * S::LANES);
        let panel = operands.weights.wrapping_add(column * plan.panels.depth);
        let [low, high] =
            epilogue.activation.split().0.unwrap_or([f32::NEG_INFINITY, f32::INFINITY]);
        let last_lanes = plan.panels.columns - column - (width - S::LANES);
        let filled = |v: usize| if v + 1 < VECTORS { S::LANES } else { last_lanes };
        // The last tile is moved back to end with the segment.
        for x in (0..pixels).step_by(PIXELS).map(|x| x.min(pixels - PIXELS)) {
            // SAFETY: the lines have these pixels' values, the panel a row for each step, and only
            // real columns of the bias and the output are touched.
            unsafe {
                let mut bias = [simd.splat(0.0); VECTORS];
                if let Some(all) = epilogue.bias {
                    for v in 0..VECTORS {
                        bias[v] =
                            simd.load_up_to(all.as_ptr().add(column + v * S::LANES), filled(v));
                    }
                }
                let (mut sums, mut weights) = ([bias; PIXELS], panel);
                let mut values = lines.as_ptr().add(x * STRIDE);
                for &distance in &plan.moves {
                    values = values.offset(distance);
                    gemm::step(simd, &mut sums, |pixel| *values.add(pixel * STRIDE), weights);
                    weights = weights.add(width);
                }
                let mut target = output.at([place[0], place[1], place[2] + x], column);
                for pixel in 0..PIXELS {
                    for v in 0..VECTORS {
                        let value =
                            sums[pixel][v].at_least(simd.splat(low)).at_most(simd.splat(high));
                        value.store_up_to(target.add(v * S::LANES), filled(v));
                    }
                    target = target.wrapping_offset(output.strides.pixel);
                }
            }
        }
    }
}
