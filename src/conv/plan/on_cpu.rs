//! A plan on the CPU: its kernels, and the edges at which tensors take the forms that those read.

use super::edge::{Edge, Encoding, Fit, Form};
use super::engine::{Engine, Request};
use super::run::Run;
use super::weights::{Format, Packed, Packer};
use super::{Arguments, PackedWeights, Plan, Summary};
use crate::conv::{AxisOrder, Mode, Operator, PlanOptions, Problem, SplitK};
use crate::error::{Result, ensure};
use crate::memory::{ALIGNMENT, Region, Scratch};
use crate::tensor::{DType, Tensor};

pub struct OnCpu {
    pub engine: Engine,
    pub a: Edge,
    pub b: Right,
    pub d: Edge,
    /// The correction, scale and bias of each filter, for integers.
    pub constants: Region<f32>,
}

/// What becomes of B.
#[derive(Debug)]
pub enum Right {
    Images(Edge),
    Weights { packer: Packer, edge: Option<Edge>, region: Region<u8> },
}

impl OnCpu {
    pub fn new(
        request: Request,
        problem: &Problem,
        extents: &[[usize; 4]; 3],
    ) -> Result<(Self, Summary)> {
        let Request { context, shape, options, .. } = request;
        ensure!(
            options.tile.is_none() && !options.autotune,
            Unsupported,
            "tile and autotune are for CUDA, and the device is the CPU"
        );
        let mut scratch = Scratch::default();
        let engine = Engine::new(request, &mut scratch)?;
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
        let summary = Summary {
            kernel_name: format!("{}_{}_{}", options.operator.name(), engine.name(), context.isa()),
            algorithm: engine.algorithm,
            split_k: match engine.split {
                split if split.slices == 1 => SplitK::None,
                split if split.parallel => SplitK::Parallel,
                _ => SplitK::Serial,
            },
            slices: engine.split.slices,
            workspace: [packed_workspace, scratch].map(|scratch| scratch.bytes()),
        };
        Ok((Self { engine, a, b, d, constants }, summary))
    }

    pub fn packer(&self) -> Option<&Packer> {
        if let Right::Weights { packer, .. } = &self.b { Some(packer) } else { None }
    }
}

impl Plan {
    pub(super) fn pack_on_cpu(&self, kernels: &OnCpu, weights: &Tensor) -> Result<PackedWeights> {
        let packer = kernels.packer().expect("only wgrad has none");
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
        let packed = Packed::Cpu(packer.format.clone(), buffer);
        Ok(PackedWeights { kernel_name: self.kernel_name().to_owned(), packed })
    }

    /// # Safety
    /// Everything must have been checked, and nothing else may use D or the workspace meanwhile.
    pub(super) unsafe fn run_on_cpu(
        &self,
        kernels: &OnCpu,
        (arguments, d): (&Arguments, &Tensor),
        workspace: Option<*mut [u8]>,
    ) -> Result<()> {
        let run = |start: *mut u8| {
            let workspace = start.map_addr(|address| address.next_multiple_of(ALIGNMENT));
            // SAFETY: the workspace had room for that step, and the caller vouches for the rest.
            unsafe { Run { plan: self, kernels, arguments, workspace }.compute(d) }
        };
        match workspace {
            Some(workspace) => run(workspace.cast()),
            None => self.context.with_workspace(self.workspace_for(arguments), run),
        }
    }

    pub(super) fn channels_last(&self, tensor: &Tensor) -> Tensor {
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
pub fn flips_result(problem: &Problem, options: &PlanOptions) -> bool {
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
