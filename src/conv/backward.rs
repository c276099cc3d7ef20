//! Dgrad and wgrad for a graph's convolutions, whose weights change from run to run.

use super::depthwise::DepthwiseWgrad;
use super::phases::{Gaps, Phase, Phases, select_taps};
use super::wgrad::Wgrad;
use super::{
    Filter, FilterShape, Forward, Freedom, ImageStrides, Images, Method, Sink, Spec, Sweep, Target,
};
use crate::context::Context;
use crate::error::Result;
use crate::gemm::{Epilogue, Setup, Split, Unpacked};
use crate::memory::{Region, Scratch};
use crate::tensor::Layout;

/// The forward convolution.
#[derive(Clone, Copy, Debug)]
pub struct Geometry {
    pub shape: FilterShape,
    pub sweep: Sweep,
}

#[derive(Debug)]
pub struct InputGradient {
    passes: Vec<Pass>,
    step: [usize; 2],
    gaps: Option<Gaps>,
}

/// A phase, which packs its own taps just before it runs.
#[derive(Debug)]
struct Pass {
    phase: Phase,
    forward: Forward,
    taps: Unpacked,
    first_tap: isize,
    packed: Region<f32>,
}

impl InputGradient {
    /// `weights` is as for [`Filter::unpacked`].
    pub fn new(
        context: &Context,
        Geometry { shape, sweep }: Geometry,
        (weights, freedom): (&Layout, Freedom),
        scratch: &mut Scratch,
    ) -> Result<Self> {
        let Phases { list, step, gaps } = Phases::of_dgrad(shape, sweep)?;
        let setup = Setup { buffered: step != [1, 1], ..Setup::PLAIN };
        let swapped = Filter::by_group(weights, shape.groups).select(&[0, 2, 3, 4, 1]);
        let (start, mut passes) = (*scratch, Vec::new());
        for phase @ Phase { shape, sweep, .. } in list {
            let method = match setup.buffered {
                true => Method::direct(shape, sweep),
                false => Method::fastest(context.cpu(), shape, sweep, freedom),
            };
            // Passes run one after another, so they share their part of the workspace.
            let mut own = start;
            let forward = Forward::new(context, Spec { shape, sweep, method, setup }, &mut own)?;
            let packed = own.reserve(&[forward.packing().size])?;
            scratch.cover(own);
            let (taps, first_tap) = select_taps(&swapped, phase.taps);
            passes.push(Pass { phase, forward, taps: Unpacked::of(&taps), first_tap, packed });
        }
        Ok(Self { passes, step, gaps })
    }

    pub fn name(&self) -> &'static str {
        let forwards = self.passes.iter().map(|pass| &pass.forward);
        forwards.max_by_key(|forward| forward.flops()).map_or("fill", Forward::name)
    }

    /// The pixels of `dy` and of the target must be evenly spaced.
    ///
    /// # Safety
    /// The context and workspace must be those it was planned for, and the rest valid for its sizes.
    pub unsafe fn run(
        &self,
        context: &Context,
        (dy, weights): (Images<*const f32>, *const f32),
        target: Target,
        workspace: *mut u8,
    ) -> Result<()> {
        // SAFETY: each phase stays within its taps, and its samples of `dy` and the target.
        unsafe {
            for Pass { phase, forward, taps, first_tap, packed } in &self.passes {
                let packed = packed.at(workspace, 0);
                forward.packing().pack(context, taps, weights.offset(*first_tap), packed)?;
                let source = dy.sample(phase.input_origin, [1, 1]).into();
                let sink = Sink::Target(target.sample(phase.output_origin, self.step));
                forward.run(context, source, packed, sink, workspace)?;
            }
            self.gaps.as_ref().map_or(Ok(()), |gaps| gaps.fill(context, target))
        }
    }
}

#[derive(Debug)]
pub struct FilterGradient {
    shape: FilterShape,
    kernel: FilterKernel,
}

#[derive(Debug)]
#[allow(clippy::large_enum_variant, reason = "most are of the larger")]
enum FilterKernel {
    Product(Wgrad),
    Depthwise(DepthwiseWgrad),
}

impl FilterGradient {
    pub fn new(
        context: &Context,
        Geometry { shape, sweep }: Geometry,
        scratch: &mut Scratch,
    ) -> Result<Self> {
        let split = |slices| Split { slices, parallel: true };
        let kernel = match Method::direct(shape, sweep) {
            Method::Gemm(walk) => {
                let split = split(Wgrad::usual_slices(shape, &sweep));
                FilterKernel::Product(Wgrad::new(context, (shape, sweep), walk, split, scratch)?)
            }
            _ => {
                let split = split(DepthwiseWgrad::usual_slices(&sweep));
                let kernel = DepthwiseWgrad::new(context, shape.channels, sweep, split, scratch)?;
                FilterKernel::Depthwise(kernel)
            }
        };
        Ok(Self { shape, kernel })
    }

    pub fn name(&self) -> &'static str {
        match &self.kernel {
            FilterKernel::Product(wgrad) => wgrad.name(),
            FilterKernel::Depthwise(_) => "depthwise",
        }
    }

    /// The pixels of `dy` must be evenly spaced, and `x` suit the direct forward pass. The gradient
    /// is contiguous KRSC.
    ///
    /// # Safety
    /// The context and workspace must be those it was planned for, and the rest valid for its sizes.
    pub unsafe fn run(
        &self,
        context: &Context,
        dy_and_x: [Images<*const f32>; 2],
        gradient: *mut f32,
        workspace: *mut u8,
    ) -> Result<()> {
        let filter = self.shape.taps() * self.shape.group_channels();
        let strides = ImageStrides::even([1, self.shape.filters], filter as isize);
        let output = Images { data: gradient, strides };
        let target = Target { output, addend: None, epilogue: Epilogue::PLAIN };
        // SAFETY: the caller vouches for everything.
        unsafe {
            match &self.kernel {
                FilterKernel::Product(wgrad) => wgrad.run(context, dy_and_x, target, workspace),
                FilterKernel::Depthwise(wgrad) => wgrad.run(context, dy_and_x, target, workspace),
            }
        }
    }
}
