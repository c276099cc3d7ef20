//! A program made ready for one set of input shapes, and the executor that runs it.

use super::lifetimes::ArenaLayout;
use super::lowering::{Block, Lowered, SlotId, Task};
use crate::context::Context;
use crate::error::{Result, error};
use crate::graph::{Operation, Program};
use crate::log::log;
use crate::memory::Buffer;
use crate::ops::{Io, Kernel, Site, TensorType};
use crate::tensor::Tensor;

/// Kernels in order, with the place of everything that they read and write. Any number of threads
/// may run it at once, each with an arena of its own.
pub struct Plan {
    context: Context,
    steps: Vec<Step>,
    blocks: Vec<Block>,
    arena: ArenaLayout,
    workspace_bytes: usize,
    input_types: Vec<TensorType>,
    output_types: Vec<TensorType>,
}

pub struct Step {
    pub operation: Operation,
    pub kernel: Box<dyn Kernel>,
    inputs: Vec<Option<Place>>,
    output: Place,
}

#[derive(Clone, Copy)]
struct Place {
    block: usize,
    byte_offset: isize,
}

/// The memory of one run at a time: intermediate values, and then the kernels' workspace.
#[derive(Default)]
pub struct Arena {
    buffer: Option<Buffer>,
    /// Room for one step's input addresses.
    addresses: Vec<*const u8>,
}

// SAFETY: the addresses are written anew before each use.
unsafe impl Send for Arena {}

impl Arena {
    fn reserve(&mut self, context: &Context, bytes: usize) -> Result<*mut u8> {
        // The old buffer goes first, so that both are never held at once.
        let buffer = match self.buffer.take().filter(|buffer| buffer.size() >= bytes) {
            Some(buffer) => buffer,
            None => context.allocate(bytes).map_err(|error| error.about("the arena"))?,
        };
        Ok(self.buffer.insert(buffer).as_ptr())
    }
}

impl Plan {
    pub fn new(context: &Context, program: &Program, input_types: &[TensorType]) -> Result<Self> {
        let program = program.specialize(context, input_types)?;
        let lowered = Lowered::new(context, &program)?;
        let step = |task: &Task| {
            Step::new(context, &program, &lowered, task)
                .map_err(|error| task.operation.blame(error))
        };
        let steps = lowered.tasks.iter().map(step).collect::<Result<Vec<_>>>()?;
        let output_type = |&value: &usize| program.operand(value).tensor_type();
        let plan = Self {
            context: context.clone(),
            arena: ArenaLayout::new(&lowered)?,
            workspace_bytes: steps
                .iter()
                .map(|step| step.kernel.workspace_bytes())
                .max()
                .unwrap_or(0),
            steps,
            blocks: lowered.blocks,
            input_types: input_types.to_vec(),
            output_types: program.outputs.iter().map(output_type).collect(),
        };
        log!(Info, "planned {} steps in an arena of {} bytes", plan.steps.len(), plan.arena.bytes);
        Ok(plan)
    }

    pub fn steps(&self) -> &[Step] {
        &self.steps
    }

    pub fn arena(&self) -> &ArenaLayout {
        &self.arena
    }

    pub fn workspace_bytes(&self) -> usize {
        self.workspace_bytes
    }

    pub fn input_types(&self) -> &[TensorType] {
        &self.input_types
    }

    pub fn output_types(&self) -> &[TensorType] {
        &self.output_types
    }

    /// Whether it was made for tensors of these dtypes and shapes.
    pub fn accepts(&self, inputs: &[Tensor]) -> bool {
        let fits = |(input, wanted): (&Tensor, &TensorType)| {
            input.dtype() == wanted.dtype && input.shape() == wanted.shape
        };
        inputs.len() == self.input_types.len() && inputs.iter().zip(&self.input_types).all(fits)
    }

    /// Runs on contiguous inputs that it accepts. `mark` is called before the first step and after
    /// each one.
    pub fn run(
        &self,
        inputs: &[Tensor],
        arena: &mut Arena,
        mut mark: impl FnMut(),
    ) -> Result<Vec<Tensor>> {
        assert!(self.accepts(inputs) && inputs.iter().all(Tensor::is_contiguous));
        let context = &self.context;
        let bytes = self.arena.bytes.checked_add(self.workspace_bytes);
        let base = arena.reserve(
            context,
            bytes.ok_or_else(|| error!(OutOfMemory, "the arena's size overflows"))?,
        )?;
        let new_output = |output: &TensorType| Tensor::zeros(context, output.dtype, &output.shape);
        let outputs = self.output_types.iter().map(new_output).collect::<Result<Vec<_>>>()?;
        let address = |place: Place| {
            let start = match &self.blocks[place.block] {
                Block::Input(index) => inputs[*index].as_ptr(),
                Block::Output(index) => outputs[*index].as_ptr(),
                Block::Constant(tensor) => tensor.as_ptr(),
                Block::Arena { .. } => base.wrapping_add(self.arena.offsets[place.block]),
            };
            start.wrapping_offset(place.byte_offset)
        };
        let workspace = base.wrapping_add(self.arena.bytes);
        mark();
        for step in &self.steps {
            let input_address = |place: &Option<Place>| {
                place.map_or(std::ptr::null(), |place| address(place).cast_const())
            };
            arena.addresses.clear();
            arena.addresses.extend(step.inputs.iter().map(input_address));
            let io =
                Io { context, inputs: &arena.addresses, output: address(step.output), workspace };
            // SAFETY: every block has the size that the kernels were planned for, and the arena's
            // layout keeps apart those that are live together.
            unsafe { step.kernel.run(io) }.map_err(|error| step.operation.blame(error))?;
            mark();
        }
        Ok(outputs)
    }
}

impl Step {
    fn new(context: &Context, program: &Program, lowered: &Lowered, task: &Task) -> Result<Self> {
        let operation = task.operation.clone();
        let kernel = operation.operator.kernel(&Site {
            context,
            inputs: &lowered.operands(&task.inputs),
            output: &lowered.slots[task.output].layout,
            activation: operation.activation,
            budget: &program.budget,
        })?;
        log!(Debug, "{} node {:?} runs as {}", operation.op_type, operation.name, kernel.name());
        let place = |slot: SlotId| {
            let slot = &lowered.slots[slot];
            Place { block: slot.block, byte_offset: slot.offset * slot.dtype.size() as isize }
        };
        let inputs = task.inputs.iter().map(|slot| slot.map(place)).collect();
        Ok(Self { operation, kernel, inputs, output: place(task.output) })
    }
}
