//! A convolution that is checked and planned once, and then run many times.

mod arguments;
mod edge;
mod engine;
mod on_cpu;
mod on_gpu;
mod run;
mod transfer;
mod weights;

use std::{fmt, ptr};

pub use arguments::{Arguments, Weights};
use engine::Request;
use on_cpu::OnCpu;
pub use weights::PackedWeights;

use super::cuda::Convolution;
use super::{Algorithm, AxisOrder, Operand, Operator, PlanOptions, Problem, SplitK};
use crate::context::Context;
use crate::device::Device;
use crate::error::{Result, ensure};
use crate::memory::ALIGNMENT;
use crate::tensor::{DType, Tensor};

/// One operator on one problem, with its kernel chosen. Any number of threads may run it at once.
///
/// Its results are the same to the bit in every run, and with any number of threads. It runs on
/// its context's device, where its tensors must be. On a GPU, a run only queues its work.
pub struct Plan {
    context: Context,
    problem: Problem,
    options: PlanOptions,
    /// Those of A, B and C, with channels last.
    extents: [[usize; 4]; 3],
    flops: u64,
    summary: Summary,
    backend: Backend,
}

/// What a device's planning chose.
struct Summary {
    kernel_name: String,
    algorithm: Algorithm,
    split_k: SplitK,
    slices: usize,
    /// The bytes of aligned workspace with packed weights, and without.
    workspace: [usize; 2],
}

#[allow(clippy::large_enum_variant, reason = "a plan has just one")]
enum Backend {
    Cpu(OnCpu),
    Gpu(Convolution),
}

impl Plan {
    /// Says why [`Self::new`] would fail: `InvalidArgument` for an impossible problem or options,
    /// and `Unsupported` for one beyond the limits of the algorithm or dtype.
    pub fn can_implement(
        context: &Context,
        problem: &Problem,
        options: &PlanOptions,
    ) -> Result<()> {
        let untimed = PlanOptions {
            autotune: options.autotune && context.device() == Device::CPU,
            ..*options
        };
        Self::new(context, problem, &untimed).map(drop)
    }

    /// Checks a problem and chooses its kernel. Without `autotune`, this takes microseconds and no
    /// large memory.
    pub fn new(context: &Context, problem: &Problem, options: &PlanOptions) -> Result<Self> {
        let (shape, sweep) = problem.checked()?;
        options.check(shape, &sweep)?;
        let extent = |operand| problem.extent(options.operator, operand);
        let extents = [extent(Operand::A)?, extent(Operand::B)?, extent(Operand::C)?];
        let (backend, summary) = if context.device() == Device::CPU {
            let (kernels, summary) =
                OnCpu::new(Request { context, shape, sweep, options }, problem, &extents)?;
            (Backend::Cpu(kernels), summary)
        } else {
            let (convolution, summary) = on_gpu::plan(context, problem, options)?;
            (Backend::Gpu(convolution), summary)
        };
        let (context, flops) = (context.clone(), shape.flops(&sweep));
        Ok(Self { context, problem: *problem, options: *options, extents, flops, summary, backend })
    }

    /// The algorithm that it runs, which is never `Auto`.
    pub fn algorithm(&self) -> Algorithm {
        self.summary.algorithm
    }

    /// The operator, the method, the numbers multiplied and the instruction set, as in
    /// `dgrad_winograd_4x4_f32_avx2`.
    pub fn kernel_name(&self) -> &str {
        &self.summary.kernel_name
    }

    /// Two for each multiply-add of the direct forward convolution, those with padding included.
    pub fn flops(&self) -> u64 {
        self.flops
    }

    /// How it adds up its slices, which is `None` if it has only one.
    pub fn split_k(&self) -> SplitK {
        self.summary.split_k
    }

    /// How many slices it cuts each sum into.
    pub fn split_k_slices(&self) -> usize {
        self.summary.slices
    }

    /// The shape that an operand must have, in the plan's order of axes.
    pub fn shape(&self, operand: Operand) -> [usize; 4] {
        let extent @ [outer, height, width, channels] = self.extents[operand as usize];
        if self.options.axis_order == AxisOrder::Nchw {
            [outer, channels, height, width]
        } else {
            extent
        }
    }

    /// The dtype that an operand must have.
    pub fn dtype(&self, operand: Operand) -> DType {
        match operand {
            Operand::B if self.options.is_integer() => DType::I8,
            Operand::A | Operand::B => self.options.dtype,
            Operand::C => self.options.result_dtype(),
        }
    }

    /// The workspace that is enough for any run. With it, a run on contiguous tensors allocates no
    /// large memory; other strides may cost a temporary copy.
    pub fn workspace_bytes(&self) -> usize {
        // A caller's workspace may start anywhere.
        self.summary.workspace[1] + ALIGNMENT - 1
    }

    /// The workspace that is enough for a run with packed weights.
    pub fn packed_workspace_bytes(&self) -> usize {
        self.summary.workspace[0] + ALIGNMENT - 1
    }

    /// Packs the weights of fprop or dgrad once, so that runs need not.
    pub fn pack_weights(&self, weights: &Tensor) -> Result<PackedWeights> {
        let has_weights = self.options.operator != Operator::Wgrad;
        ensure!(has_weights, InvalidArgument, "wgrad has no weights to pack");
        self.check_tensor("w", weights, Operand::B)?;
        match &self.backend {
            Backend::Cpu(kernels) => self.pack_on_cpu(kernels, weights),
            Backend::Gpu(convolution) => self.pack_on_gpu(convolution, weights),
        }
    }

    /// Computes D, as a new contiguous tensor.
    pub fn run(&self, arguments: &Arguments) -> Result<Tensor> {
        self.check_arguments(arguments)?;
        // SAFETY: the run writes every element of D, which nothing else can reach, or fails.
        unsafe {
            let d = match self.backend {
                Backend::Cpu(_) => Tensor::unwritten(
                    &self.context,
                    self.dtype(Operand::C),
                    &self.shape(Operand::C),
                ),
                Backend::Gpu(_) => self.unwritten_on_gpu(),
            }?;
            self.execute(arguments, &d, None).map(|()| d)
        }
    }

    /// Computes D in the caller's tensor, with the caller's workspace or else the context's. A
    /// refusal leaves D untouched. Only C may share D's memory, and then element for element.
    ///
    /// # Safety
    /// Nothing else may read or write D's elements during the call.
    pub unsafe fn run_into(
        &self,
        arguments: &Arguments,
        d: &Tensor,
        workspace: Option<&mut [u8]>,
    ) -> Result<()> {
        // SAFETY: the caller vouches for D, and the workspace is borrowed.
        unsafe { self.run_into_raw(arguments, d, workspace.map(ptr::from_mut)) }
    }

    /// As [`Self::run_into`], with a workspace that is in the memory of the plan's device.
    ///
    /// # Safety
    /// Nothing else may use D's elements or the workspace until the work is done.
    pub unsafe fn run_into_raw(
        &self,
        arguments: &Arguments,
        d: &Tensor,
        workspace: Option<*mut [u8]>,
    ) -> Result<()> {
        self.check_arguments(arguments)?;
        let mut addresses = 0..0;
        if let Some(workspace) = workspace {
            let (given, needed) = (workspace.len(), self.workspace_for(arguments));
            ensure!(
                given >= needed,
                InvalidArgument,
                "the workspace has {given} bytes; expected at least {needed}"
            );
            addresses = workspace.addr()..workspace.addr() + needed;
        }
        self.check_output(arguments, d, addresses)?;
        // SAFETY: everything has been checked, and the caller vouches for D.
        unsafe { self.execute(arguments, d, workspace) }
    }

    unsafe fn execute(
        &self,
        arguments: &Arguments,
        d: &Tensor,
        workspace: Option<*mut [u8]>,
    ) -> Result<()> {
        // SAFETY: the caller vouches for everything.
        unsafe {
            match &self.backend {
                Backend::Cpu(kernels) => self.run_on_cpu(kernels, (arguments, d), workspace),
                Backend::Gpu(convolution) => {
                    self.run_on_gpu(convolution, (arguments, d), workspace)
                }
            }
        }
    }

    fn workspace_for(&self, arguments: &Arguments) -> usize {
        if matches!(arguments.b, Weights::Packed(_)) {
            self.packed_workspace_bytes()
        } else {
            self.workspace_bytes()
        }
    }
}

impl fmt::Debug for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Plan({}, {:?})", self.kernel_name(), self.problem)
    }
}
