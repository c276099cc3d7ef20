//! One forward pass over channels-last images, by any method.

use super::depthwise::{Depthwise, Pass};
use super::images::StoreSums;
use super::packing::{Form, Packing};
use super::patches::{Patches, Walk};
use super::planar::{self, Planar};
use super::winograd::Winograd;
use super::{FilterShape, Method, Source, Sweep, Target};
use crate::context::Context;
use crate::error::Result;
use crate::gemm::{self, Gemm, Output, Setup, Sums};
use crate::memory::Scratch;

/// What a pass is planned from.
#[derive(Clone, Copy, Debug)]
pub struct Spec {
    pub shape: FilterShape,
    pub sweep: Sweep,
    pub method: Method,
    /// But for its blocks this concerns only [`Method::Gemm`], which must be buffered unless its
    /// sink is a target with evenly spaced pixels.
    pub setup: Setup,
}

/// Who takes a pass's sums.
#[derive(Clone, Copy)]
pub enum Sink<'a> {
    Target(Target<'a>),
    /// Only a buffered product can hand them over.
    Function(&'a dyn Fn(Sums)),
}

/// A pass of one size, planned once and run by any number of threads at once.
#[derive(Debug)]
pub struct Forward {
    sweep: Sweep,
    packing: Packing,
    kernel: Kernel,
    /// It runs in place of the kernel, on the operands that suit it.
    planar: Option<Planar>,
}

#[derive(Debug)]
#[allow(clippy::large_enum_variant, reason = "most passes are of the largest")]
enum Kernel {
    Gemm(Patches, Gemm),
    Depthwise(Depthwise),
    Winograd(Winograd),
}

impl Forward {
    pub fn new(context: &Context, spec: Spec, scratch: &mut Scratch) -> Result<Self> {
        let Spec { shape, sweep, method, setup } = spec;
        let packing = Packing::new(context.cpu(), Form::of(method), shape)?;
        let mut alternative = *scratch;
        let may_be_planar = method == Method::Gemm(Walk::FewChannels)
            && Planar::suits(context, shape, sweep, setup);
        let planar = may_be_planar
            .then(|| Planar::new(context, shape, sweep, &mut alternative))
            .transpose()?;
        let kernel = match method {
            Method::Gemm(walk) => {
                let patches = Patches::new(walk, shape, sweep, scratch)?;
                let (runs, run_length) = patches.runs();
                let size = gemm::Shape {
                    groups: shape.groups,
                    rows: sweep.pixels(),
                    columns: shape.group_filters(),
                    runs,
                    run_length,
                };
                let gemm = Gemm::new(
                    context,
                    size,
                    Setup {
                        gathers: patches.gathers(),
                        groups_adjoin: !patches.gathers(),
                        ..setup
                    },
                    scratch,
                )?;
                Kernel::Gemm(patches, gemm)
            }
            Method::Depthwise | Method::NarrowGroups => {
                Kernel::Depthwise(Depthwise::new(context, shape, sweep, scratch)?)
            }
            Method::Winograd(size) => Kernel::Winograd(Winograd::new(
                context,
                size,
                packing,
                sweep,
                setup.blocks,
                scratch,
            )?),
        };
        scratch.cover(alternative);
        Ok(Self { sweep, packing, kernel, planar })
    }

    pub fn name(&self) -> &'static str {
        match &self.kernel {
            Kernel::Gemm(patches, _) => patches.name(),
            Kernel::Depthwise(_) if self.packing.shape.group_channels() > 1 => "narrow_groups",
            Kernel::Depthwise(_) => "depthwise",
            Kernel::Winograd(winograd) => winograd.name(),
        }
    }

    pub fn as_depthwise(&self) -> Option<&Depthwise> {
        if let Kernel::Depthwise(kernel) = &self.kernel { Some(kernel) } else { None }
    }

    pub fn packing(&self) -> Packing {
        self.packing
    }

    /// Those of a direct convolution, whatever the method.
    pub fn flops(&self) -> u64 {
        self.packing.shape.flops(&self.sweep)
    }

    /// How many slices each sum is cut into.
    pub fn slices(&self) -> usize {
        if let Kernel::Gemm(_, gemm) = &self.kernel { gemm.slices() } else { 1 }
    }

    /// # Safety
    /// The context and workspace must be those it was planned for, the weights packed for it, and
    /// the source and the sink valid for its sweep.
    pub unsafe fn run(
        &self,
        context: &Context,
        source: Source,
        weights: *const f32,
        sink: Sink,
        workspace: *mut u8,
    ) -> Result<()> {
        if let (Some(planar), Sink::Target(target)) = (&self.planar, sink)
            && let operands = (planar::Operands { input: source.images, weights, target })
            && source.padding == 0
            && operands.suit()
        {
            // SAFETY: the caller vouches for everything.
            return unsafe { planar.run(context, operands, workspace) };
        }
        // SAFETY: the caller vouches for everything.
        unsafe {
            match (&self.kernel, sink) {
                (Kernel::Gemm(patches, gemm), _) => {
                    let rows = &patches.of(context, source, workspace)?;
                    self.with_output(context, gemm, sink, |output| {
                        gemm.run(context, gemm::Operands { rows, weights, output }, workspace)
                    })
                }
                (Kernel::Depthwise(kernel), Sink::Target(target)) => Depthwise::run(
                    context,
                    &[Pass { kernel, input: source.images, weights, target }],
                    workspace,
                ),
                (Kernel::Winograd(winograd), Sink::Target(target)) => {
                    winograd.run(context, source.images, weights, target, workspace)
                }
                (_, Sink::Function(_)) => unreachable!("only a product hands over its sums"),
            }
        }
    }

    /// Calls `multiply` with the sink in the form that the product takes.
    unsafe fn with_output(
        &self,
        context: &Context,
        gemm: &Gemm,
        sink: Sink,
        multiply: impl FnOnce(Output) -> Result<()>,
    ) -> Result<()> {
        let Sweep { batch, output: size, .. } = self.sweep;
        match sink {
            Sink::Function(finish) => multiply(Output::Buffered(finish)),
            Sink::Target(ref target) if gemm.is_buffered() => {
                // SAFETY: the product's rows are the target's pixels, which the caller vouches for.
                multiply(Output::Buffered(&|sums| unsafe {
                    context.cpu().run(StoreSums { target, size, sums })
                }))
            }
            Sink::Target(target) => multiply(Output::Direct(target.as_matrices(
                batch,
                size,
                self.packing.shape.group_filters(),
            ))),
        }
    }
}
