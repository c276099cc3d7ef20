//! Gives each value a layout and a block of memory, and lists the tasks that fill them.
//!
//! Layouts flow forwards. Convolutions produce channels-last, most operators keep whatever they
//! are given, and views cost nothing. A copy is added only where an operator cannot read its
//! input as it is, and where an output is not row-major.

use std::collections::HashMap;
use std::sync::Arc;

use crate::context::Context;
use crate::error::Result;
use crate::gemm::Activation;
use crate::graph::{Operation, Program, ValueId};
use crate::ops::{self, Inputs, Operand, Placement, View};
use crate::tensor::{DType, Layout, Tensor};

pub type BlockId = usize;
pub type SlotId = usize;

#[derive(Clone, Debug)]
pub enum Block {
    Input(usize),
    Output(usize),
    Constant(Tensor),
    Arena { bytes: usize },
}

/// Where a value is.
#[derive(Clone, Debug)]
pub struct Slot {
    pub block: BlockId,
    /// In elements, from the start of the block.
    pub offset: isize,
    pub dtype: DType,
    pub layout: Layout,
}

impl Slot {
    pub fn bytes(&self) -> usize {
        self.layout.count() * self.dtype.size()
    }
}

/// An operation that runs a kernel. Its own `inputs` and `outputs` are replaced by slots.
#[derive(Debug)]
pub struct Task {
    pub operation: Operation,
    pub inputs: Vec<Option<SlotId>>,
    pub output: SlotId,
}

#[derive(Debug, Default)]
pub struct Lowered {
    pub blocks: Vec<Block>,
    pub slots: Vec<Slot>,
    pub tasks: Vec<Task>,
}

impl Lowered {
    pub fn new(context: &Context, program: &Program) -> Result<Self> {
        let mut lowering = Lowering {
            context,
            program,
            lowered: Self::default(),
            use_counts: program.use_counts(),
            slot_of: vec![None; program.values.len()],
            writers: HashMap::new(),
            copies: HashMap::new(),
        };
        for (index, &value) in program.inputs.iter().enumerate() {
            let input = program.operand(value);
            lowering.slot_of[value] = Some(lowering.lowered.add_block(
                Block::Input(index),
                input.dtype,
                input.layout.clone(),
            ));
        }
        for operation in &program.operations {
            lowering.lower(operation).map_err(|error| operation.blame(error))?;
        }
        for (index, &value) in program.outputs.iter().enumerate() {
            lowering.deliver(index, value);
        }
        Ok(lowering.lowered)
    }

    pub fn operands(&self, slots: &[Option<SlotId>]) -> Inputs<'_> {
        let operand = |slot: SlotId| {
            let Slot { block, dtype, ref layout, .. } = self.slots[slot];
            let constant =
                if let Block::Constant(tensor) = &self.blocks[block] { Some(tensor) } else { None };
            Operand { dtype, layout, constant }
        };
        Inputs(slots.iter().map(|slot| slot.map(operand)).collect())
    }

    /// Whether a slot is the whole of a block in the arena.
    pub fn fills_arena_block(&self, slot: &Slot) -> bool {
        let is_dense = slot.offset == 0 && slot.layout.is_dense_in(&slot.layout.order());
        is_dense
            && matches!(self.blocks[slot.block], Block::Arena { bytes } if bytes == slot.bytes())
    }

    fn add_slot(&mut self, slot: Slot) -> SlotId {
        self.slots.push(slot);
        self.slots.len() - 1
    }

    fn add_block(&mut self, block: Block, dtype: DType, layout: Layout) -> SlotId {
        self.blocks.push(block);
        self.add_slot(Slot { block: self.blocks.len() - 1, offset: 0, dtype, layout })
    }

    fn add_constant(&mut self, tensor: Tensor) -> SlotId {
        let (dtype, layout) = (tensor.dtype(), tensor.layout().clone());
        self.add_block(Block::Constant(tensor), dtype, layout)
    }

    fn add_to_arena(&mut self, dtype: DType, layout: Layout) -> SlotId {
        self.add_block(Block::Arena { bytes: layout.count() * dtype.size() }, dtype, layout)
    }
}

struct Lowering<'a> {
    context: &'a Context,
    program: &'a Program,
    lowered: Lowered,
    use_counts: Vec<usize>,
    slot_of: Vec<Option<SlotId>>,
    /// The task that fills each slot that an operation has a kernel for.
    writers: HashMap<SlotId, usize>,
    /// The other layouts that each value has been copied to.
    copies: HashMap<ValueId, Vec<SlotId>>,
}

impl Lowering<'_> {
    fn slot(&mut self, value: ValueId) -> SlotId {
        *self.slot_of[value].get_or_insert_with(|| {
            let constant = self.program.constant(value).expect("other values get slots when made");
            self.lowered.add_constant(constant.clone())
        })
    }

    fn lower(&mut self, operation: &Operation) -> Result<()> {
        let (operator, output) =
            (&operation.operator, self.program.operand(operation.outputs[0]).tensor_type());
        let mut inputs = Vec::from_iter(
            operation.inputs.iter().map(|input| input.map(|value| self.slot(value))),
        );
        for (index, input) in operation.inputs.iter().enumerate() {
            if let Some(value) = *input
                && let Some(layout) =
                    operator.required_layout(&self.lowered.operands(&inputs), index, &output)
            {
                inputs[index] = Some(self.copy_of(value, layout)?);
            }
        }
        match operator.placement(&self.lowered.operands(&inputs), &output)? {
            Placement::Views(views) => {
                self.add_views(operation, inputs[0].expect("a view has an input"), views)
            }
            Placement::Fresh(layout) => {
                let slot = self.lowered.add_to_arena(output.dtype, layout);
                self.slot_of[operation.outputs[0]] = Some(slot);
                self.add_task(Task { operation: operation.clone(), inputs, output: slot });
            }
        }
        Ok(())
    }

    fn add_views(&mut self, operation: &Operation, base: SlotId, views: Vec<View>) {
        let Slot { block, offset, dtype, .. } = self.lowered.slots[base];
        for (&value, view) in operation.outputs.iter().zip(views) {
            let slot = Slot { block, offset: offset + view.offset, dtype, layout: view.layout };
            self.slot_of[value] = Some(self.lowered.add_slot(slot));
        }
    }

    fn add_task(&mut self, task: Task) {
        if self.lowered.slots[task.output].bytes() == 0 || self.join_in_place(&task) {
            return;
        }
        self.writers.insert(task.output, self.lowered.tasks.len());
        self.lowered.tasks.push(task);
    }

    /// Has the kernels that feed a concatenation write straight into its output, where they can.
    /// Says whether that leaves nothing to copy.
    fn join_in_place(&mut self, task: &Task) -> bool {
        let Some(axis) = task.operation.operator.joins_along(&self.lowered.operands(&task.inputs))
        else {
            return false;
        };
        let (whole, mut start, mut all_moved) = (self.lowered.slots[task.output].clone(), 0, true);
        for (&slot, &value) in
            task.inputs.iter().flatten().zip(task.operation.inputs.iter().flatten())
        {
            let end = start + self.lowered.slots[slot].layout.shape[axis];
            let (layout, offset) = whole.layout.slice(axis, start..end);
            let writer = self.writers.get(&slot).map(|&writer| &self.lowered.tasks[writer]);
            if self.use_counts[value] == 1
                && writer.is_some_and(|writer| writer.operation.operator.can_write(&layout))
            {
                self.lowered.slots[slot] = Slot { offset, layout, ..whole };
            } else {
                all_moved = false;
            }
            start = end;
        }
        all_moved
    }

    fn copy_of(&mut self, value: ValueId, layout: Layout) -> Result<SlotId> {
        let copies = self.copies.get(&value).into_iter().flatten();
        if let Some(earlier) =
            copies.copied().find(|&copy| self.lowered.slots[copy].layout.matches(&layout))
        {
            return Ok(earlier);
        }
        let copy = match self.program.constant(value) {
            Some(constant) => self.lowered.add_constant(constant.copy_in(self.context, layout)?),
            None => self.add_copy(value, layout),
        };
        self.copies.entry(value).or_default().push(copy);
        Ok(copy)
    }

    fn add_copy(&mut self, value: ValueId, layout: Layout) -> SlotId {
        let source = self.slot(value);
        let output = self.lowered.add_to_arena(self.lowered.slots[source].dtype, layout);
        let operation = Operation {
            name: self.program.values[value].name.clone(),
            op_type: "Copy".into(),
            operator: Arc::new(ops::Relayout),
            inputs: vec![Some(value)],
            outputs: Vec::new(),
            activation: Activation::Identity,
        };
        self.add_task(Task { operation, inputs: vec![Some(source)], output });
        output
    }

    /// Arranges for a value to end up in the tensor that a run returns.
    fn deliver(&mut self, index: usize, value: ValueId) {
        let mut slot = self.slot(value);
        let found = &self.lowered.slots[slot];
        if !found.layout.is_row_major() || !self.lowered.fills_arena_block(found) {
            slot = self.add_copy(value, Layout::row_major(&found.layout.shape));
        }
        self.lowered.blocks[self.lowered.slots[slot].block] = Block::Output(index);
    }
}
