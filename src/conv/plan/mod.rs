//! A convolution that is checked and planned once, and then run many times.

mod arguments;
mod edge;
mod engine;
mod run;
mod transfer;
mod weights;

use std::fmt;

pub use arguments::{Arguments, Weights};
use edge::{Edge, Encoding, Fit, Form};
use engine::{Engine, Request};
use run::Run;
pub use weights::PackedWeights;
use weights::{Format, Packer};

use super::{Algorithm, AxisOrder, Mode, Operand, Operator, PlanOptions, Problem, SplitK};
use crate::context::Context;
use crate::error::{Result, ensure, error};
use crate::memory::{ALIGNMENT, Region, Scratch};
use crate::tensor::{DType, Tensor};

/// One operator on one problem, with its kernel chosen. Any number of threads may run it at once.
///
/// Its results are the same to the bit in every run, and with any number of threads.
pub struct Plan {
    context: Context,
    problem: Problem,
    options: PlanOptions,
    /// Those of A, B and C, with channels last.
    extents: [[usize; 4]; 3],
    engine: Engine,
    kernel_name: String,
    flops: u64,
    a: Edge,
    b: Right,
    d: Edge,
    /// The correction, scale and bias of each filter, for integers.
    constants: Region<f32>,
    /// The bytes of workspace with packed weights, and without.
    workspace: [usize; 2],
}

/// What becomes of B.
#[derive(Debug)]
enum Right {
    Images(Edge),
    Weights { packer: Packer, edge: Option<Edge>, region: Region<u8> },
}

impl Plan {
    /// Says why [`Self::new`] would fail: `InvalidArgument` for an impossible problem or options,
    /// and `Unsupported` for one beyond the limits of the algorithm or dtype.
    pub fn can_implement(
        context: &Context,
        problem: &Problem,
        options: &PlanOptions,
    ) -> Result<()> {
        Self::new(context, problem, options).map(drop)
    }

    /// Checks a problem and chooses its kernel. This takes microseconds, and no large memory.
    pub fn new(context: &Context, problem: &Problem, options: &PlanOptions) -> Result<Self> {
        let (shape, sweep) = problem.checked()?;
        options.check(shape, &sweep)?;
        let extent = |operand| problem.extent(options.operator, operand);
        let extents = [extent(Operand::A)?, extent(Operand::B)?, extent(Operand::C)?];
        let mut scratch = Scratch::default();
        let engine = Engine::new(Request { context, shape, sweep, options }, &mut scratch)?;
        let [a_encoding, b_encoding] = engine.encodings(options);
        let images = |shape: &[usize; 4], encoding: Encoding, scratch: &mut Scratch| {
            let is_usual = encoding.dtype == options.dtype && options.axis_order == AxisOrder::Nhwc;
            Edge::new(
                Form { shape, groups: problem.groups, encoding, fit: Fit::EvenRows },
                is_usual,
                scratch,
            )
        };
        let a = images(&extents[0], a_encoding, &mut scratch)?;
        let d = output_edge(problem, options, &extents[2], &mut scratch)?;
        let constants = scratch.reserve_copies(3, &[options.is_integer().into(), shape.filters])?;
        let (b, packed_workspace) = match engine.parts() {
            None => (Right::Images(images(&extents[1], b_encoding, &mut scratch)?), scratch),
            Some(parts) => {
                let dtype = if options.is_integer() { DType::I8 } else { options.dtype };
                let format = Format {
                    operator: options.operator,
                    mode: problem.mode,
                    shape,
                    dtype,
                    encoding: b_encoding,
                    parts,
                };
                let without_weights = scratch;
                (Right::weights(Packer::new(format)?, &mut scratch)?, without_weights)
            }
        };
        Ok(Self {
            context: context.clone(),
            problem: *problem,
            options: *options,
            extents,
            kernel_name: format!("{}_{}_{}", options.operator.name(), engine.name(), context.isa()),
            engine,
            flops: shape.flops(&sweep),
            a,
            b,
            d,
            constants,
            // A caller's workspace may start anywhere.
            workspace: [packed_workspace, scratch].map(|scratch| scratch.bytes() + ALIGNMENT - 1),
        })
    }

    /// The algorithm that it runs, which is never `Auto`.
    pub fn algorithm(&self) -> Algorithm {
        self.engine.algorithm
    }

    /// The operator, the method, the numbers multiplied and the instruction set, as in
    /// `dgrad_winograd_4x4_f32_avx2`.
    pub fn kernel_name(&self) -> &str {
        &self.kernel_name
    }

    /// Two for each multiply-add of the direct forward convolution, those with padding included.
    pub fn flops(&self) -> u64 {
        self.flops
    }

    /// How it adds up its slices, which is `None` if it has only one.
    pub fn split_k(&self) -> SplitK {
        match self.engine.split {
            split if split.slices == 1 => SplitK::None,
            split if split.parallel => SplitK::Parallel,
            _ => SplitK::Serial,
        }
    }

    /// How many slices it cuts each sum into.
    pub fn split_k_slices(&self) -> usize {
        self.engine.split.slices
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
        self.workspace[1]
    }

    /// The workspace that is enough for a run with packed weights.
    pub fn packed_workspace_bytes(&self) -> usize {
        self.workspace[0]
    }

    /// Packs the weights of fprop or dgrad once, so that runs need not.
    pub fn pack_weights(&self, weights: &Tensor) -> Result<PackedWeights> {
        let packer =
            self.packer().ok_or_else(|| error!(InvalidArgument, "wgrad has no weights to pack"))?;
        self.check_tensor("w", weights, Operand::B)?;
        let mut scratch = Scratch::default();
        let (edge, buffer) = (packer.edge(&mut scratch)?, self.context.allocate(packer.bytes)?);
        self.context.with_workspace(scratch.bytes(), |workspace| {
            // SAFETY: both buffers have just been sized for this.
            unsafe {
                packer.pack(
                    &self.context,
                    &self.channels_last(weights),
                    (edge.as_ref(), workspace),
                    buffer.as_ptr(),
                )
            }
        })?;
        Ok(PackedWeights {
            format: packer.format.clone(),
            kernel_name: self.kernel_name.clone(),
            buffer,
        })
    }

    /// Computes D, as a new contiguous tensor.
    pub fn run(&self, arguments: &Arguments) -> Result<Tensor> {
        self.check_arguments(arguments)?;
        // SAFETY: the run writes every element of D, which nothing else can reach, or fails.
        unsafe {
            let d =
                Tensor::unwritten(&self.context, self.dtype(Operand::C), &self.shape(Operand::C))?;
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
        self.check_arguments(arguments)?;
        let mut addresses = 0..0;
        if let Some(workspace) = &workspace {
            let (given, needed) = (workspace.len(), self.workspace_for(arguments));
            ensure!(
                given >= needed,
                InvalidArgument,
                "the workspace has {given} bytes; expected at least {needed}"
            );
            addresses = workspace.as_ptr().addr()..workspace.as_ptr().addr() + needed;
        }
        self.check_output(arguments, d, addresses)?;
        // SAFETY: everything has been checked, and the caller vouches for D.
        unsafe { self.execute(arguments, d, workspace) }
    }

    unsafe fn execute(
        &self,
        arguments: &Arguments,
        d: &Tensor,
        workspace: Option<&mut [u8]>,
    ) -> Result<()> {
        let run = |start: *mut u8| {
            let workspace = start.map_addr(|address| address.next_multiple_of(ALIGNMENT));
            // SAFETY: the workspace had room for that step, and the caller vouches for the rest.
            unsafe { Run { plan: self, arguments, workspace }.compute(d) }
        };
        match workspace {
            Some(workspace) => run(workspace.as_mut_ptr()),
            None => self.context.with_workspace(self.workspace_for(arguments), run),
        }
    }

    fn workspace_for(&self, arguments: &Arguments) -> usize {
        if matches!(arguments.b, Weights::Packed(_)) {
            self.packed_workspace_bytes()
        } else {
            self.workspace_bytes()
        }
    }

    fn packer(&self) -> Option<&Packer> {
        if let Right::Weights { packer, .. } = &self.b { Some(packer) } else { None }
    }

    fn channels_last(&self, tensor: &Tensor) -> Tensor {
        match self.options.axis_order {
            AxisOrder::Nhwc => tensor.clone(),
            AxisOrder::Nchw => tensor.view(tensor.layout().select(&[0, 2, 3, 1]), 0),
        }
    }
}

impl Right {
    fn weights(packer: Packer, scratch: &mut Scratch) -> Result<Self> {
        Ok(Self::Weights {
            edge: packer.edge(scratch)?,
            region: scratch.reserve(&[packer.bytes])?,
            packer,
        })
    }
}

/// Wgrad computes the gradient of the filter as it lies on the image.
fn flips_result(problem: &Problem, options: &PlanOptions) -> bool {
    options.operator == Operator::Wgrad && problem.mode == Mode::Convolution
}

fn output_edge(
    problem: &Problem,
    options: &PlanOptions,
    shape: &[usize],
    scratch: &mut Scratch,
) -> Result<Edge> {
    let dtype = if options.is_integer() { options.result_dtype() } else { DType::F32 };
    let fit = if options.operator == Operator::Wgrad { Fit::Contiguous } else { Fit::EvenRows };
    let is_usual = dtype == options.result_dtype()
        && options.axis_order == AxisOrder::Nhwc
        && !flips_result(problem, options);
    Edge::new(Form { shape, groups: 1, encoding: Encoding::plain(dtype), fit }, is_usual, scratch)
}

impl fmt::Debug for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Plan({}, {:?})", self.kernel_name, self.problem)
    }
}
