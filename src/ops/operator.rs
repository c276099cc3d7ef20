//! What the planner asks of an operator, in the order that it asks.

use std::any::Any;
use std::fmt::Debug;
use std::sync::Arc;

use super::composite::Composite;
use super::eager::Eager;
use super::gpu::GpuKernel;
use super::gradient::{Backward, Gradients, Value};
use super::{Halves, Inputs, TensorType, Tuning};
use crate::context::Context;
use crate::conv::{Sweep, WeightBudget, Window};
use crate::error::{Result, bail};
use crate::gemm::{Activation, Storage};
use crate::tensor::{Layout, Tensor};

/// More than any operator with a [`Operator::row_window`] has.
pub const MAX_BANDED_INPUTS: usize = 8;

/// An operator with its attributes. Only [`Self::infer`] need check its inputs: the methods after
/// it are called with inputs that it has accepted.
pub trait Operator: Any + Debug + Send + Sync {
    /// A version of itself that holds some of its constant inputs, packed for its kernel. This
    /// happens once for all input shapes, and before any is known.
    fn prepare(
        &self,
        _: &Context,
        _: &Tuning,
        _constants: &[Option<&Tensor>],
    ) -> Result<Option<Prepared>> {
        Ok(None)
    }

    /// The memory of the weights that it has packed.
    fn weight_bytes(&self) -> usize {
        0
    }

    /// The type that it holds them in.
    fn storage(&self) -> Storage {
        Storage::Single
    }

    /// Whether it may be run ahead of time when its inputs are all constants.
    fn can_fold(&self) -> bool {
        true
    }

    /// What takes its place when a graph for training is run for inference, if anything must.
    fn for_inference(&self) -> Option<Arc<dyn Operator>> {
        None
    }

    /// Pairs of an output and an input, where training makes the first the second's next value.
    fn state_updates(&self) -> &'static [[usize; 2]] {
        &[]
    }

    /// Its output, if that is known without running anything, as a tensor's shape is.
    fn constant(&self, _: &Inputs) -> Result<Option<Tensor>> {
        Ok(None)
    }

    /// The inputs whose values it must know to be planned, as `Reshape` must its shape. Where one
    /// does not follow from constants and shapes, a session keeps a plan for each of its values.
    fn deciding_inputs(&self) -> &'static [usize] {
        &[]
    }

    /// Whether its output follows from its inputs' shapes and its deciding inputs alone, so that
    /// [`Self::constant`] always gives it.
    fn is_known_when_planned(&self) -> bool {
        false
    }

    /// Itself, if it cannot be planned at all.
    fn as_eager(&self) -> Option<&dyn Eager> {
        None
    }

    /// Itself, if other operators do its work.
    fn as_composite(&self) -> Option<&Composite> {
        None
    }

    /// How it takes `float16` and `bfloat16`. By default it never sees them.
    fn halves(&self) -> Halves {
        Halves::Widened
    }

    /// Whether an output is `float32` even where the first input is of a half type.
    fn stays_float32(&self, _output: usize) -> bool {
        false
    }

    /// Checks the inputs, and gives the outputs' dtypes and shapes.
    fn infer(&self, inputs: &Inputs) -> Result<Vec<TensorType>>;

    /// Adds the operations that turn its outputs' gradients into its inputs'.
    fn gradient(&self, _: &mut Backward) -> Gradients {
        bail!(Unsupported, "it has no gradient")
    }

    /// How its first output can be made again at about the cost of a copy, from some of its inputs
    /// and other outputs. Arithmetic and activations need not say.
    fn recomputation(
        &self,
        _inputs: &[Option<Value>],
        _outputs: &[Value],
    ) -> Option<Recomputation> {
        None
    }

    /// The function of its first input that it amounts to, if it is one.
    fn as_activation(&self, _: &Inputs) -> Option<Activation> {
        None
    }

    /// Whether its kernel can apply [`Site::activation`] to an `f32` result.
    fn takes_activation(&self) -> bool {
        false
    }

    /// The place for an optional input that it broadcasts and adds to its result.
    fn addend_input(&self) -> Option<usize> {
        None
    }

    /// The layout that an input must be copied to, if it cannot be read as it is. That layout has
    /// no gaps, and may have a shape that the input broadcasts to.
    fn required_layout(&self, _: &Inputs, _index: usize, _output: &TensorType) -> Option<Layout> {
        None
    }

    /// Where its outputs go, once its inputs have the required layouts.
    fn placement(&self, _: &Inputs, output: &TensorType) -> Result<Placement> {
        Ok(Placement::Fresh(Layout::row_major(&output.shape)))
    }

    /// Whether its kernel can also write to `layout`, a slice of some larger value.
    fn can_write(&self, _layout: &Layout) -> bool {
        false
    }

    /// Whether its output may take the place of that input, where their layouts match.
    fn can_overwrite(&self, _index: usize) -> bool {
        false
    }

    /// The axis along which its output is just its inputs side by side.
    fn joins_along(&self, _: &Inputs) -> Option<usize> {
        None
    }

    /// The window that slides down its first input, if each row of its output reads no other rows.
    fn row_window(&self, _: &Inputs) -> Option<Window> {
        None
    }

    /// The same operator for a band of those rows, with this padding above and below the band.
    fn for_rows(&self, _: &Inputs, _padding: [usize; 2]) -> Option<Arc<dyn Operator>> {
        None
    }

    /// Its window's path, if a band of rows costs no more than its share, and gives the same bits.
    fn chained_sweep(&self, _: &Context, _: &Inputs) -> Option<Sweep> {
        None
    }

    /// Whether its kernel can share large work among the context's threads.
    fn uses_threads(&self) -> bool {
        true
    }

    /// That of its kernel. One that would make weights for its kernel answers without doing so.
    fn workspace_bytes(&self, site: &Site) -> Result<usize> {
        Ok(self.kernel(site)?.workspace_bytes())
    }

    /// Whether, on a GPU, its weights are packed there, and so must not be by [`Self::prepare`].
    fn packs_on_gpu(&self) -> bool {
        false
    }

    /// As [`Self::kernel`], for a GPU, where no input is empty. Without one, it runs on the CPU.
    fn gpu_kernel(&self, _: &Site) -> Option<GpuKernel> {
        None
    }

    /// Makes the kernel for outputs that are no views, and of which some have elements.
    fn kernel(&self, _: &Site) -> Result<Box<dyn Kernel>> {
        bail!(Internal, "{self:?} has no kernel")
    }
}

/// The first input from `first` on that an operator needs a copy of, and the copy's layout.
pub fn next_copy(
    operator: &dyn Operator,
    inputs: &Inputs,
    first: usize,
    output: &TensorType,
) -> Option<(usize, Layout)> {
    let mut present = (first..inputs.0.len()).filter(|&index| inputs.get(index).is_some());
    present.find_map(|index| Some((index, operator.required_layout(inputs, index, output)?)))
}

pub struct Prepared {
    pub operator: Arc<dyn Operator>,
    /// The inputs that it holds, and no longer reads.
    pub absorbed: &'static [usize],
}

pub struct Recomputation {
    pub operator: Arc<dyn Operator>,
    pub inputs: Vec<Option<Value>>,
}

pub enum Placement {
    /// The outputs are views of the first input, and nothing runs.
    Views(Vec<View>),
    /// The output gets memory of its own, in a layout without gaps.
    Fresh(Layout),
    /// So does each of several. Those past the end of this list are row-major.
    Several(Vec<Layout>),
}

impl Placement {
    /// The layouts of outputs that are no views.
    pub fn layouts(self, outputs: &[TensorType]) -> Vec<Layout> {
        match self {
            Self::Views(_) => Vec::new(),
            Self::Fresh(layout) => vec![layout],
            Self::Several(mut layouts) => {
                let rest = outputs.iter().skip(layouts.len());
                layouts.extend(rest.map(|output| Layout::row_major(&output.shape)));
                layouts
            }
        }
    }
}

pub struct View {
    pub layout: Layout,
    /// From the first element of the input, in elements.
    pub offset: isize,
}

/// One place where an operator runs, with everything settled but the addresses.
pub struct Site<'a> {
    pub context: &'a Context,
    pub inputs: &'a Inputs<'a>,
    /// The first output's layout, and then all of them.
    pub output: &'a Layout,
    pub outputs: &'a Inputs<'a>,
    pub activation: Activation,
    /// What is left for weights in further forms than [`Operator::prepare`] gave them.
    pub budget: &'a WeightBudget,
    pub tuning: &'a Tuning,
}

/// An operator's code for one [`Site`]. Any number of threads may run it at once.
pub trait Kernel: Send + Sync {
    /// What profiles call it.
    fn name(&self) -> &'static str;

    /// Two for each multiply-add of a convolution or matrix product.
    fn flops(&self) -> u64 {
        0
    }

    fn workspace_bytes(&self) -> usize {
        0
    }

    /// # Safety
    /// The addresses must be aligned and valid for the site's layouts and this workspace, and the
    /// context the site's. The output may share memory with an input only as the operator allows.
    unsafe fn run(&self, io: Io) -> Result<()>;
}

/// The addresses for one run of a kernel.
#[derive(Clone, Copy)]
pub struct Io<'a> {
    pub context: &'a Context,
    /// Null where an optional input is left out.
    pub inputs: &'a [*const u8],
    pub outputs: &'a [*const u8],
    pub workspace: *mut u8,
    /// For random numbers. It differs from node to node, and from run to run.
    pub seed: u64,
}

// SAFETY: addresses are harmless to share; each use of one is an `unsafe` block of its own.
unsafe impl Sync for Io<'_> {}

impl Io<'_> {
    pub fn input<T>(&self, index: usize) -> *const T {
        self.inputs[index].cast()
    }

    pub fn optional_input<T>(&self, index: usize) -> Option<*const T> {
        self.inputs.get(index).filter(|input| !input.is_null()).map(|input| input.cast())
    }

    pub fn output<T>(&self) -> *mut T {
        self.output_at(0)
    }

    pub fn output_at<T>(&self, index: usize) -> *mut T {
        self.outputs[index].cast_mut().cast()
    }

    pub fn workspace<T>(&self) -> *mut T {
        self.workspace.cast()
    }
}
