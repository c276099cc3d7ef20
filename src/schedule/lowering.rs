//! Gives each value a layout and a block of memory, and lists the tasks that fill them.
//!
//! Layouts flow forwards. Convolutions produce channels-last, most operators keep whatever they
//! are given, and views cost nothing. A copy is added only where an operator cannot read its
//! input as it is, and where an output is not row-major.

use std::collections::HashMap;
use std::sync::Arc;

use super::PlanOptions;
use crate::context::Context;
use crate::error::Result;
use crate::graph::{Content, Operation, Origin, Program, ValueId};
use crate::ops::{self, Inputs, Operand, Placement, View};
use crate::tensor::{DType, Layout, Tensor};

pub type BlockId = usize;
pub type SlotId = usize;

#[derive(Clone, Debug)]
pub enum Block {
    Input(usize),
    Output(usize),
    Constant(Tensor),
    Arena { bytes: usize, name: Arc<str> },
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
    pub outputs: Vec<SlotId>,
    /// Tasks are in the order of this, and may share it only if they are independent.
    pub time: usize,
}

impl Task {
    /// What sets its random numbers apart from other tasks', whatever their order.
    pub fn salt(&self) -> u64 {
        self.operation.origin.map_or(0, |Origin { node, run }| (node as u64) << 32 | run as u64)
    }

    pub fn is_deciding(&self, input: usize) -> bool {
        self.operation.operator.deciding_inputs().contains(&input)
    }

    /// Its inputs, but for those that decide shapes.
    pub fn data_inputs(&self) -> impl Iterator<Item = &SlotId> {
        let inputs = self.inputs.iter().enumerate();
        inputs.filter(|&(index, _)| !self.is_deciding(index)).flat_map(|(_, slot)| slot)
    }
}

#[derive(Debug, Default)]
pub struct Lowered {
    pub blocks: Vec<Block>,
    pub slots: Vec<Slot>,
    pub tasks: Vec<Task>,
    /// How many of the tasks belong to forward. The rest belong to backward.
    pub forward_tasks: usize,
    pub outputs: Vec<(DType, Layout)>,
    /// Where each of the program's values is.
    pub slot_of: Vec<Option<SlotId>>,
}

impl Lowered {
    pub fn new(context: &Context, program: &Program, options: &PlanOptions) -> Result<Self> {
        let mut lowering = Lowering {
            context,
            program,
            lowered: Self::default(),
            use_counts: program.use_counts(),
            slot_of: vec![None; program.values.len()],
            writers: HashMap::new(),
            copies: HashMap::new(),
            plan_weights: options.plan_weights,
            first_block: 0,
        };
        for (index, &value) in program.inputs.iter().enumerate() {
            let input = program.operand(value);
            lowering.slot_of[value] = Some(lowering.lowered.add_block(
                Block::Input(index),
                input.dtype,
                input.layout.clone(),
            ));
        }
        let (forward, backward) =
            program.outputs.split_at(program.outputs.len() - options.backward_outputs.len());
        let is_forward = program.needed_for(forward);
        lowering.lower_all(|index| is_forward[index])?;
        for &value in forward {
            lowering.deliver(value, Layout::row_major(program.operand(value).shape()));
        }
        lowering.lowered.forward_tasks = lowering.lowered.tasks.len();
        lowering.first_block = lowering.lowered.blocks.len();
        lowering.lower_all(|index| !is_forward[index])?;
        for (&value, layout) in backward.iter().zip(&options.backward_outputs) {
            lowering.deliver(value, layout.clone());
        }
        Ok(Self { slot_of: lowering.slot_of, ..lowering.lowered })
    }

    pub fn operand(&self, slot: SlotId) -> Operand<'_> {
        let Slot { block, dtype, ref layout, .. } = self.slots[slot];
        let constant =
            if let Block::Constant(tensor) = &self.blocks[block] { Some(tensor) } else { None };
        Operand { dtype, layout, constant }
    }

    pub fn operands(&self, slots: &[Option<SlotId>]) -> Inputs<'_> {
        Inputs(slots.iter().map(|slot| slot.map(|slot| self.operand(slot))).collect())
    }

    pub fn blocks_read(&self, task: &Task) -> impl Iterator<Item = BlockId> {
        task.inputs.iter().flatten().map(|&slot| self.slots[slot].block)
    }

    pub fn blocks_written(&self, task: &Task) -> impl Iterator<Item = BlockId> {
        task.outputs.iter().map(|&slot| self.slots[slot].block)
    }

    pub fn blocks_used(&self, task: &Task) -> impl Iterator<Item = BlockId> {
        self.blocks_read(task).chain(self.blocks_written(task))
    }

    /// Whether a slot is the whole of a block in the arena.
    pub fn fills_arena_block(&self, slot: &Slot) -> bool {
        let is_dense = slot.offset == 0 && slot.layout.is_dense_in(&slot.layout.order());
        is_dense
            && matches!(self.blocks[slot.block], Block::Arena { bytes, .. } if bytes == slot.bytes())
    }

    pub fn add_slot(&mut self, slot: Slot) -> SlotId {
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

    pub fn add_to_arena(&mut self, name: Arc<str>, dtype: DType, layout: Layout) -> SlotId {
        self.add_block(Block::Arena { bytes: layout.count() * dtype.size(), name }, dtype, layout)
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
    plan_weights: bool,
    /// The first block of the phase that is being lowered.
    first_block: BlockId,
}

impl Lowering<'_> {
    fn slot(&mut self, value: ValueId) -> SlotId {
        *self.slot_of[value].get_or_insert_with(|| {
            let constant = self.program.constant(value).expect("other values get slots when made");
            self.lowered.add_constant(constant.clone())
        })
    }

    fn read_inputs(&mut self, operation: &Operation) -> Vec<Option<SlotId>> {
        let deciding = operation.operator.deciding_inputs();
        let mut read = |index, value| match self.program.constant(value) {
            // Its values are needed now, and those of a copy in the arena are not known.
            Some(setting) if self.plan_weights && deciding.contains(&index) => {
                self.lowered.add_constant(setting.clone())
            }
            _ => self.read(value),
        };
        let inputs = operation.inputs.iter().enumerate();
        inputs.map(|(index, input)| input.map(|value| read(index, value))).collect()
    }

    /// The slot that an operation reads a value from.
    fn read(&mut self, value: ValueId) -> SlotId {
        let slot = self.slot(value);
        let Slot { block, dtype, ref layout, .. } = self.lowered.slots[slot];
        let is_source = match self.lowered.blocks[block] {
            // Kernels read sizes and single numbers as they are made.
            Block::Constant(_) => dtype.is_float() && layout.count() > 1,
            Block::Input(_) => true,
            Block::Arena { .. } | Block::Output(_) => false,
        };
        if !(self.plan_weights && is_source) || layout.may_repeat() {
            return slot;
        }
        let staged = self.add_copy(value, Layout::dense(&layout.shape, &layout.order()));
        *self.slot_of[value].insert(staged)
    }

    fn lower_all(&mut self, is_chosen: impl Fn(usize) -> bool) -> Result<()> {
        let mut chosen =
            self.program.operations.iter().enumerate().filter(|&(index, _)| is_chosen(index));
        chosen.try_for_each(|(_, operation)| {
            self.lower(operation).map_err(|error| operation.blame(error))
        })
    }

    fn lower(&mut self, operation: &Operation) -> Result<()> {
        let program = self.program;
        // Optional outputs that the operator lacks have no type.
        let typed = operation
            .outputs
            .iter()
            .filter(|&&value| !matches!(program.values[value].content, Content::Unknown));
        let types = Vec::from_iter(typed.map(|&value| program.operand(value).tensor_type()));
        let (operator, output) = (&operation.operator, &types[0]);
        let mut inputs = self.read_inputs(operation);
        let mut settled = 0;
        while let Some((index, layout)) =
            ops::next_copy(&**operator, &self.lowered.operands(&inputs), settled, output)
        {
            inputs[index] =
                Some(self.copy_of(operation.inputs[index].expect("it is there"), layout)?);
            settled = index + 1;
        }
        match operator.placement(&self.lowered.operands(&inputs), output)? {
            Placement::Views(views) => {
                self.add_views(operation, inputs[0].expect("a view has an input"), views)
            }
            placement => {
                let mut outputs = Vec::new();
                for (&value, layout) in operation.outputs.iter().zip(placement.layouts(&types)) {
                    let (name, dtype) =
                        (program.values[value].name.clone(), program.operand(value).dtype);
                    outputs.push(
                        *self.slot_of[value].insert(self.lowered.add_to_arena(name, dtype, layout)),
                    );
                }
                self.add_task(operation.clone(), inputs, outputs);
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

    fn add_task(
        &mut self,
        operation: Operation,
        inputs: Vec<Option<SlotId>>,
        outputs: Vec<SlotId>,
    ) {
        let task = Task { operation, inputs, outputs, time: self.lowered.tasks.len() };
        if task.outputs.iter().all(|&slot| self.lowered.slots[slot].bytes() == 0)
            || self.join_in_place(&task)
        {
            return;
        }
        self.writers.insert(task.outputs[0], task.time);
        self.lowered.tasks.push(task);
    }

    /// Has the kernels that feed a concatenation write straight into its output, where they can.
    /// Says whether that leaves nothing to copy.
    fn join_in_place(&mut self, task: &Task) -> bool {
        let Some(axis) = task.operation.operator.joins_along(&self.lowered.operands(&task.inputs))
        else {
            return false;
        };
        let (whole, mut start, mut all_moved) =
            (self.lowered.slots[task.outputs[0]].clone(), 0, true);
        for (&slot, &value) in
            task.inputs.iter().flatten().zip(task.operation.inputs.iter().flatten())
        {
            let end = start + self.lowered.slots[slot].layout.shape[axis];
            let (layout, offset) = whole.layout.slice(axis, start..end);
            if self.can_move(value, slot, &layout) {
                self.lowered.slots[slot] = Slot { offset, layout, ..whole };
            } else {
                all_moved = false;
            }
            start = end;
        }
        all_moved
    }

    /// Whether a value, at its last use, could have had another layout from the start.
    fn can_move(&self, value: ValueId, slot: SlotId, layout: &Layout) -> bool {
        let Lowered { tasks, forward_tasks, .. } = &self.lowered;
        // Backward's outputs are not there yet while forward runs.
        let writer = self.writers.get(&slot).filter(|&&writer| writer >= *forward_tasks);
        let Some((writer, since)) = writer.and_then(|&writer| tasks[writer..].split_first()) else {
            return false;
        };
        let others = self.use_counts[value] - 1;
        writer.operation.operator.can_write(layout)
            && (others == 0 || self.readers_that_accept(since, slot, layout) == others)
    }

    /// How many of the first tasks read a slot, and would read it as well in that layout.
    fn readers_that_accept(&self, tasks: &[Task], slot: SlotId, layout: &Layout) -> usize {
        /// Searching further would make planning quadratic.
        const NEARBY: usize = 256;
        // A GPU's plan moves whole blocks between devices. And the readers' outputs were laid out
        // for the order that the axes have now.
        if self.program.tuning.gpu.is_some()
            || layout.order() != self.lowered.slots[slot].layout.order()
        {
            return 0;
        }
        let reads = |task: &&Task| task.inputs.first() == Some(&Some(slot));
        tasks.iter().take(NEARBY).filter(reads).filter(|task| self.accepts(task, layout)).count()
    }

    /// Whether a task can take its first input in that layout. Only the kernels that can write a
    /// slice, such as convolutions and pools, also read one at full speed.
    fn accepts(&self, task: &Task, layout: &Layout) -> bool {
        let (operator, output) = (&*task.operation.operator, self.lowered.operand(task.outputs[0]));
        let mut inputs = self.lowered.operands(&task.inputs);
        inputs.0[0] = Some(Operand { layout, ..inputs[0] });
        operator.can_write(output.layout)
            && ops::next_copy(operator, &inputs, 0, &output.tensor_type()).is_none()
    }

    /// Has a kernel that enlarges its one input change the layout as it does, and not a copy after.
    fn enlarge_into(&mut self, value: ValueId, slot: SlotId, layout: &Layout) {
        /// From here on, reading the input across its grain costs less than a pass over the result.
        const GROWTH: usize = 4;
        let Some(&writer) = self.writers.get(&slot) else { return };
        let inputs = self.lowered.tasks[writer].data_inputs();
        let counts = Vec::from_iter(inputs.map(|&input| self.lowered.slots[input].layout.count()));
        let enlarges = matches!(counts[..], [count] if count <= layout.count() / GROWTH);
        if enlarges && self.use_counts[value] == 1 && self.can_move(value, slot, layout) {
            self.lowered.slots[slot].layout = layout.clone();
        }
    }

    fn copy_of(&mut self, value: ValueId, layout: Layout) -> Result<SlotId> {
        let copies = self.copies.get(&value).into_iter().flatten();
        if let Some(earlier) =
            copies.copied().find(|&copy| self.lowered.slots[copy].layout.matches(&layout))
        {
            return Ok(earlier);
        }
        let copy = match self.program.constant(value).filter(|_| !self.plan_weights) {
            Some(constant) => self.lowered.add_constant(constant.copy_in(self.context, layout)?),
            None => self.add_copy(value, layout),
        };
        self.copies.entry(value).or_default().push(copy);
        Ok(copy)
    }

    fn add_copy(&mut self, value: ValueId, layout: Layout) -> SlotId {
        let (source, name) = (self.slot(value), &self.program.values[value].name);
        let output =
            self.lowered.add_to_arena(name.clone(), self.lowered.slots[source].dtype, layout);
        let operation = Operation::new(name, "Copy", Arc::new(ops::Relayout));
        self.add_task(operation, vec![Some(source)], vec![output]);
        output
    }

    /// Arranges for a value to end up in the next of the tensors that a run returns.
    fn deliver(&mut self, value: ValueId, layout: Layout) {
        let mut slot = self.slot(value);
        self.enlarge_into(value, slot, &layout);
        let found = &self.lowered.slots[slot];
        let (dtype, is_of_this_phase) = (found.dtype, found.block >= self.first_block);
        if !(found.layout.matches(&layout)
            && self.lowered.fills_arena_block(found)
            && is_of_this_phase)
        {
            slot = self.add_copy(value, layout.clone());
        }
        self.lowered.blocks[self.lowered.slots[slot].block] =
            Block::Output(self.lowered.outputs.len());
        self.lowered.outputs.push((dtype, layout));
    }
}
