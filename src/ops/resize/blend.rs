//! Linear and cubic resizing, one axis after another.

use smallvec::smallvec;

use super::axis::{Axis, Filter};
use crate::device::cpu::simd::{Routine, Simd, Vector};
use crate::error::Result;
use crate::memory::{Region, Scratch};
use crate::ops::lists::list_of;
use crate::ops::operator::{Io, Kernel, Site};
use crate::tensor::{Layout, Patch, Walk, element_count};

/// The work along one axis.
struct Stage {
    /// Over its target, its source with that axis held at 0, and the index along that axis.
    walk: Walk<3>,
    /// For each index, `width` offsets in the source with their weights.
    taps: Vec<(isize, f32)>,
    width: usize,
    /// For each index, whether it is cropped from outside the input.
    is_outside: Vec<bool>,
    /// Where it writes, unless that is the output.
    target: Option<Region<f32>>,
}

struct Blend {
    stages: Vec<Stage>,
    extrapolation: f32,
    scratch: Scratch,
}

pub fn kernel(
    site: &Site,
    axes: &[Axis],
    filter: Filter,
    extrapolation: f32,
) -> Result<Box<dyn Kernel>> {
    let (order, mut source) = (site.output.order(), site.inputs[0].layout.clone());
    // Shrinking first keeps the intermediates small. The innermost axis cannot use vectors, so it
    // goes where there is least to write: last among those that shrink, first among the others.
    let changed = order.iter().copied().filter(|&axis| axes[axis].changes());
    let (mut sequence, growing): (Vec<_>, Vec<_>) =
        changed.partition(|&axis| axes[axis].output < axes[axis].input);
    sequence.extend(growing.into_iter().rev());
    let (mut stages, mut scratch) = (Vec::new(), Scratch::default());
    for &axis in &sequence {
        let mut shape = source.shape.clone();
        shape[axis] = axes[axis].output;
        let (layout, target) = match sequence.last() == Some(&axis) {
            true => (site.output.clone(), None),
            false => {
                let region = scratch.reserve(&[element_count(&shape)?])?;
                (Layout::dense(&shape, &order), Some(region))
            }
        };
        stages.push(Stage { target, ..Stage::new([&layout, &source], axis, &axes[axis], filter)? });
        source = layout;
    }
    Ok(Box::new(Blend { stages, extrapolation, scratch }))
}

impl Stage {
    fn new(
        [target, source]: [&Layout; 2],
        index: usize,
        axis: &Axis,
        filter: Filter,
    ) -> Result<Self> {
        let width = filter.taps(axis);
        let mut taps = list_of(axis.output.saturating_mul(width), |_| (0, 0.0))?;
        for (output, taps) in taps.chunks_exact_mut(width).enumerate() {
            filter.fill(axis, axis.position(output).unwrap_or(0.0), taps);
            taps.iter_mut().for_each(|tap| tap.0 *= source.strides[index]);
        }
        let mut counter =
            Layout { shape: target.shape.clone(), strides: smallvec![0; target.rank()] };
        counter.strides[index] = 1;
        Ok(Self {
            walk: Walk::new([target, &source.slice(index, 0..1).0, &counter]),
            taps,
            width,
            is_outside: list_of(axis.output, |output| axis.position(output).is_none())?,
            target: None,
        })
    }
}

impl Kernel for Blend {
    fn name(&self) -> &'static str {
        "resize_blend"
    }

    fn workspace_bytes(&self) -> usize {
        self.scratch.bytes()
    }

    unsafe fn run(&self, io: Io) -> Result<()> {
        let target_of = |index: usize| match self.stages[index].target {
            Some(region) => region.at(io.workspace(), 0),
            None => io.output(),
        };
        for (index, stage) in self.stages.iter().enumerate() {
            stage.walk.in_parallel(io.context.pool(), |patch| {
                let source =
                    if index == 0 { io.input(0) } else { target_of(index - 1).cast_const() };
                let (target, extrapolation) = (target_of(index), self.extrapolation);
                // SAFETY: the patch lies within both, and the taps within the source's axis.
                unsafe {
                    io.context.cpu().run(Part { stage, patch, source, target, extrapolation })
                }
            })?;
        }
        Ok(())
    }
}

struct Part<'a> {
    stage: &'a Stage,
    patch: Patch<3>,
    source: *const f32,
    target: *mut f32,
    extrapolation: f32,
}

impl Routine for Part<'_> {
    #[inline(always)]
    unsafe fn run<S: Simd>(self, simd: S) {
        let (patch, Stage { taps, width, is_outside, .. }) = (self.patch, self.stage);
        if patch.column_strides != [1, 1, 0] {
            // SAFETY: the caller vouches for the patch.
            return unsafe { self.one_by_one() };
        }
        for row in 0..patch.rows {
            let [target, source, index] = patch.at(row, 0);
            let (taps, is_outside) =
                (&taps[index as usize * width..][..*width], is_outside[index as usize]);
            for column in (0..patch.columns).step_by(S::LANES) {
                // SAFETY: no more than the row's columns are touched.
                unsafe {
                    let (source, left) =
                        (self.source.offset(source).add(column), patch.columns - column);
                    let mut sum = simd.splat(if is_outside { self.extrapolation } else { 0.0 });
                    for &(at, weight) in if is_outside { &[] } else { taps } {
                        sum = simd
                            .load_up_to(source.offset(at), left)
                            .mul_add(simd.splat(weight), sum);
                    }
                    sum.store_up_to(self.target.offset(target).add(column), left);
                }
            }
        }
    }
}

impl Part<'_> {
    /// A column at a time, whose taps are the same in each row if the axis runs along the rows.
    #[inline(never)]
    unsafe fn one_by_one(self) {
        let (patch, Stage { taps, width, is_outside, .. }) = (self.patch, self.stage);
        let [to, from, index_step] = patch.row_strides;
        let run = if index_step == 0 { patch.rows } else { 1 };
        for first in (0..patch.rows).step_by(run) {
            for column in 0..patch.columns {
                let [target, source, index] = patch.at(first, column);
                let taps = &taps[index as usize * width..][..*width];
                let places = (0..run as isize).map(|row| {
                    (
                        self.target.wrapping_offset(target + row * to),
                        self.source.wrapping_offset(source + row * from),
                    )
                });
                // SAFETY: these are elements of the patch, and taps within the source's axis.
                unsafe {
                    let term = |source: *const f32, (at, weight): (isize, f32)| {
                        *source.offset(at) * weight
                    };
                    match *taps {
                        _ if is_outside[index as usize] => {
                            places.for_each(|(to, _)| *to = self.extrapolation)
                        }
                        [a, b] => places.for_each(|(to, from)| *to = term(from, a) + term(from, b)),
                        _ => places.for_each(|(to, from)| {
                            *to = taps.iter().map(|&tap| term(from, tap)).sum()
                        }),
                    }
                }
            }
        }
    }
}
