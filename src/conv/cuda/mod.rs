//! Convolution on a CUDA device. The kernels are in `kernels/conv`.
//!
//! A [`Convolution`] is planned once. A launch then only queues kernels: it neither allocates nor
//! waits, so it can be captured in a graph.
//!
//! ```text
//! let convolution = Convolution::new(stream.gpu(), &problem, &options)?;
//! let mut operands = Operands::new(x, Right::View(w), y);
//! (operands.bias, operands.activation) = (Some(bias), Activation::RELU);
//! let bytes = convolution.workspace_bytes(&operands.a, &operands.b)?;
//! unsafe { convolution.launch(&stream, &operands, workspace) }?;
//! ```
//!
//! Views may have any strides. A and B are read in place if their channels are contiguous and
//! every run of them is whole aligned chunks of 16 bytes, and else are first copied to the
//! workspace. Packing makes that copy once, for weights that never change.
//!
//! A matrix product is a 1x1 convolution of one row of pixels: fprop is `A Bᵀ`, dgrad is `A B`, and
//! wgrad is `Aᵀ B`.

mod choice;
mod form;
mod geometry;
mod launch;
mod operands;
mod output;
mod parameters;
mod phases;
mod tiles;
mod timing;

use choice::{Choice, Chooser};
use form::Form;
use geometry::Geometry;
pub use operands::{Operands, Right, Values, View};
use output::Target;
use tiles::Numbers;

use super::{Algorithm, Operator, PlanOptions, Problem, SplitK};
use crate::device::cuda::Gpu;
use crate::error::Result;
use crate::memory::{Region, Scratch};
use crate::tensor::DType;

/// One operator on one problem, with its kernel chosen. It ignores `PlanOptions::axis_order`.
#[derive(Debug)]
pub struct Convolution {
    options: PlanOptions,
    geometry: Geometry,
    target: Target,
    choice: Choice,
}

/// All that packed weights depend on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Packing {
    form: Form,
    dtype: DType,
}

/// The parts of a launch's workspace.
struct Workspace {
    bytes: usize,
    /// Room for A and for B, unless they are read in place.
    copies: [Option<Region<u8>>; 2],
    corrections: Option<Region<i32>>,
    partials: Option<Region<u8>>,
}

impl Convolution {
    /// Takes the kernel that the model expects to be fastest.
    pub fn new(gpu: &Gpu, problem: &Problem, options: &PlanOptions) -> Result<Self> {
        let geometry = Geometry::new(problem, options)?;
        let choice = Chooser { gpu, geometry: &geometry, options }.candidates()?[0];
        let convolution =
            Self { options: *options, target: Target::new(&geometry, options), geometry, choice };
        convolution.check_grid().map(|()| convolution)
    }

    /// Never `Auto`.
    pub fn algorithm(&self) -> Algorithm {
        self.geometry.algorithm
    }

    /// The mode, which is `None` for one slice, and the slices.
    pub fn split_k(&self) -> (SplitK, usize) {
        let mode = match self.choice {
            Choice { slices: 1, .. } => SplitK::None,
            Choice { is_serial: true, .. } => SplitK::Serial,
            _ => SplitK::Parallel,
        };
        (mode, self.choice.slices)
    }

    /// As in `fprop_128x64_f16_cuda`.
    pub fn name(&self) -> String {
        let operator = self.options.operator.name();
        let numbers = Numbers::new(&self.geometry, &self.options).name();
        match self.choice.tile.size {
            _ if self.geometry.is_depthwise() => format!("{operator}_depthwise_{numbers}_cuda"),
            [rows, columns] => format!("{operator}_{rows}x{columns}_{numbers}_cuda"),
        }
    }

    /// Packed weights serve every convolution for which this is the same.
    pub fn packing(&self) -> Packing {
        let dtype = if self.options.is_integer() { DType::I8 } else { self.options.dtype };
        Packing { form: self.geometry.forms[1], dtype }
    }

    /// What [`Self::pack`] writes.
    pub fn packed_bytes(&self) -> usize {
        self.geometry.forms[1].total_chunks() * parameters::CHUNK_BYTES
    }

    /// What a launch with this A and B needs. Their addresses count only modulo 16.
    pub fn workspace_bytes(&self, a: &View, b: &Right) -> Result<usize> {
        Ok(self.workspace(a, b)?.bytes)
    }

    fn workspace(&self, a: &View, b: &Right) -> Result<Workspace> {
        let (mut scratch, forms) = (Scratch::default(), &self.geometry.forms);
        let mut copy = |form: &Form, view: Option<&View>| {
            let is_copied = view.is_some_and(|view| form.direct(view).is_none());
            let sizes = [form.total_chunks(), parameters::CHUNK_BYTES];
            is_copied.then(|| scratch.reserve(&sizes)).transpose()
        };
        let b = if let Right::View(b) = b { Some(b) } else { None };
        let copies = [copy(&forms[0], Some(a))?, copy(&forms[1], b)?];
        let needs_corrections = self.signed_zero() != 0 && !self.geometry.is_depthwise();
        let filters = [self.geometry.shape.filters];
        let corrections = needs_corrections.then(|| scratch.reserve(&filters)).transpose()?;
        let partials = self.has_partials().then(|| scratch.reserve(&self.partial_sizes()));
        let partials = partials.transpose()?;
        Ok(Workspace { bytes: scratch.bytes(), copies, corrections, partials })
    }

    /// Whether the sums go through the workspace and a second kernel.
    fn has_partials(&self) -> bool {
        let always = self.geometry.is_depthwise() && self.options.operator == Operator::Wgrad;
        always || self.choice.slices > 1
    }

    /// The slices that one launch computes.
    fn parallel_slices(&self) -> usize {
        if self.choice.is_serial { 1 } else { self.choice.slices }
    }

    /// The first launch has the most phases.
    fn partial_sizes(&self) -> [usize; 6] {
        let Geometry { phases: [down, across], groups, .. } = &self.geometry;
        let (rows, quads) = (self.geometry.largest()[0], self.geometry.quads());
        let phases = down[0].count * across[0].count;
        [phases, self.parallel_slices(), *groups, rows, quads, size_of::<[f32; 4]>()]
    }

    /// Kernels multiply signed bytes. This is the input's zero point as one of those.
    fn signed_zero(&self) -> i32 {
        self.options.input_zero_point - if self.options.dtype == DType::U8 { 128 } else { 0 }
    }
}
