//! Runs a recurrent layer: one product for the inputs of all steps, and then the steps in turn.

use std::ops::Range;
use std::slice::{from_raw_parts, from_raw_parts_mut};
use std::sync::Arc;

use super::cell::{Units, gru};
use super::{
    BIAS, Cell, FIRST_HIDDEN, FIRST_MEMORY, INPUT_WEIGHTS, LENGTHS, PEEPHOLES, Recurrent,
    STATE_WEIGHTS, Sizes,
};
use crate::device::cpu::{Shared, share};
use crate::error::{Result, ensure};
use crate::gemm::{
    self, Direct, Epilogue, Gemm, LocalProduct, Matrices, Output, Panels, Rows, Setup, Unpacked,
};
use crate::memory::{Buffer, Region, Scratch};
use crate::ops::indices::Indices;
use crate::ops::{Io, Kernel, Site};
use crate::tensor::Layout;

/// The multiply-adds in one thread's part of a step, below which meeting after it costs too much.
const STEP_WORK: usize = 1 << 15;

#[allow(clippy::large_enum_variant, reason = "each is boxed with its kernel")]
enum Weights {
    Packed(Arc<Buffer>),
    /// Each run packs them into the workspace.
    Input(Unpacked, Region<f32>),
}

pub struct RecurrentKernel {
    layer: Recurrent,
    sizes: Sizes,
    /// `W` and `R`, with how they are packed.
    weights: [(Weights, Panels); 2],
    gemm: Gemm,
    /// Where the input's rows start, by step and sequence.
    rows: Layout,
    lengths: Option<Indices>,
    /// Of `Y`, between steps, directions and sequences.
    output_strides: [usize; 3],
    /// Of the first and last states, between directions and sequences.
    state_strides: [usize; 2],
    /// How many threads share each step of a direction.
    parts: usize,
    /// The input's part of the gates, by direction, step and sequence.
    projections: Region<f32>,
    /// By direction, gate and sequence.
    gates: Region<f32>,
    /// Two copies, by direction and sequence. A step reads one and writes the other.
    states: Region<f32>,
    scratch: Scratch,
}

impl RecurrentKernel {
    pub fn new(layer: &Recurrent, site: &Site) -> Result<Self> {
        let sizes @ Sizes { steps, batch, features, hidden } = layer.sizes(site.inputs)?;
        let (directions, gates) = (layer.reversed.len(), layer.cell.gates());
        let mut scratch = Scratch::default();
        let mut weights = |index| -> Result<_> {
            let source = layer.matrices(index, layer.weights(site.inputs, index));
            let panels = Panels::new(site.context.cpu(), source.channels.0, source.columns.0);
            if let Some(packed) = &layer.packed {
                return Ok((Weights::Packed(packed[index - INPUT_WEIGHTS].0.clone()), panels));
            }
            let region = scratch.reserve(&[source.groups.count(), panels.size()])?;
            Ok((Weights::Input(source, region), panels))
        };
        let weights = [weights(INPUT_WEIGHTS)?, weights(STATE_WEIGHTS)?];
        let projections = scratch.reserve(&[directions, steps, batch, gates, hidden])?;
        let (rows, columns) = (steps * batch, gates * hidden);
        let shape =
            gemm::Shape { groups: directions, rows, columns, runs: 1, run_length: features };
        let (turned, output_axes) =
            if layer.is_batch_first { ([1, 0], [1, 2, 0]) } else { ([0, 1], [0, 1, 2]) };
        let step_work = batch.saturating_mul(columns).saturating_mul(hidden);
        let most_parts = (site.context.threads() / directions).min(weights[1].1.count);
        Ok(Self {
            layer: layer.clone(),
            sizes,
            weights,
            gemm: Gemm::new(site.context, shape, Setup::PLAIN, &mut scratch)?,
            rows: site.inputs[0].layout.select(&turned),
            lengths: site.inputs.get(LENGTHS).map(|lengths| Indices::new(LENGTHS, lengths)),
            output_strides: output_axes.map(|axis| site.output.strides[axis] as usize),
            state_strides: turned.map(|axis| site.outputs[1].layout.strides[axis] as usize),
            parts: (step_work / STEP_WORK).min(most_parts).max(1),
            projections,
            gates: scratch.reserve(&[directions, gates, batch, hidden])?,
            states: scratch.reserve_copies(2, &[directions, batch, hidden])?,
            scratch,
        })
    }

    /// The address of `W` or `R`, packed.
    unsafe fn packed(&self, io: Io, index: usize) -> Result<*const f32> {
        match &self.weights[index - INPUT_WEIGHTS] {
            (Weights::Packed(buffer), _) => Ok(buffer.as_ptr().cast()),
            (Weights::Input(source, region), panels) => {
                let target = region.at(io.workspace, 0);
                // SAFETY: the source describes the input, and the region holds it packed.
                unsafe { panels.pack(io.context, source, io.input(index), target) }?;
                Ok(target)
            }
        }
    }

    fn gate_values(&self) -> usize {
        self.layer.cell.gates() * self.sizes.hidden
    }

    unsafe fn project_inputs(&self, io: Io) -> Result<()> {
        let columns = self.gate_values() as isize;
        let output = Output::Direct(Direct {
            matrices: Matrices {
                data: self.projections.at(io.workspace, 0),
                row_stride: columns,
                group_stride: self.rows.count() as isize * columns,
            },
            addend: io.optional_input(BIAS).map(|data| Matrices {
                data,
                row_stride: 0,
                group_stride: 2 * columns,
            }),
            epilogue: Epilogue::PLAIN,
        });
        let rows = &InputRows { starts: &self.rows, data: io.input(0) };
        // SAFETY: the product and every stride come from this site.
        unsafe {
            let operands =
                gemm::Operands { rows, weights: self.packed(io, INPUT_WEIGHTS)?, output };
            self.gemm.run(io.context, operands, io.workspace)
        }
    }

    unsafe fn length(&self, io: Io, sequence: usize) -> i64 {
        // SAFETY: the caller gives one of the sequences.
        self.lengths.map_or(self.sizes.steps as i64, |all| unsafe { all.get(io, sequence) })
    }

    /// Calls `visit` with each state's sequence, its place in an input or output, and its own.
    fn for_each_state(&self, visit: impl Fn(usize, usize, usize)) {
        let Sizes { batch, hidden, .. } = self.sizes;
        for index in 0..self.layer.reversed.len() * batch {
            let (direction, sequence) = (index / batch, index % batch);
            let place = direction * self.state_strides[0] + sequence * self.state_strides[1];
            visit(sequence, place, index * hidden);
        }
    }

    /// An LSTM's memory lives in its output throughout. A sequence of no steps ends in zeros.
    unsafe fn load_states(&self, io: Io) {
        // SAFETY: the places are those of whole states.
        self.for_each_state(|sequence, place, own| unsafe {
            let is_empty = self.lengths.is_some() && self.length(io, sequence) == 0;
            let load = |input, target: *mut f32| match io.optional_input::<f32>(input) {
                Some(first) if !is_empty => target.copy_from(first.add(place), self.sizes.hidden),
                _ => target.write_bytes(0, self.sizes.hidden),
            };
            load(FIRST_HIDDEN, self.states.at(io.workspace, 0).add(own));
            if let Cell::Lstm { .. } = self.layer.cell {
                load(FIRST_MEMORY, io.output_at::<f32>(2).add(place));
            }
        });
    }

    unsafe fn run_steps(&self, io: Io) -> Result<()> {
        // SAFETY: the caller vouches for the addresses.
        let weights = Shared(unsafe { self.packed(io, STATE_WEIGHTS) }?);
        let halves = if let Cell::Gru { resets_product: false } = self.layer.cell { 2 } else { 1 };
        let task = |turn: usize, index: usize| {
            let panels = share(self.weights[1].1.count, self.parts, index % self.parts);
            let (direction, step) = (index / self.parts, turn / halves);
            let work = Step { kernel: self, io, weights: weights.get(), direction, step, panels };
            // SAFETY: this direction's earlier turns are over, and tasks take separate units.
            unsafe { work.run(turn % halves == 1) }
        };
        let (pool, mut turns) = (io.context.pool(), 0..self.sizes.steps * halves);
        let tasks = self.layer.reversed.len() * self.parts;
        match self.parts {
            1 => pool.for_each(tasks, |index, _| turns.clone().for_each(|turn| task(turn, index))),
            _ => turns.try_for_each(|turn| pool.for_each(tasks, |index, _| task(turn, index))),
        }
    }
}

impl Kernel for RecurrentKernel {
    fn name(&self) -> &'static str {
        "recurrent"
    }

    fn flops(&self) -> u64 {
        let sizes = [self.layer.reversed.len(), self.rows.count(), self.gate_values()];
        let depth = 2 * (self.sizes.features + self.sizes.hidden) as u64;
        sizes.into_iter().fold(depth, |flops, size| flops.saturating_mul(size as u64))
    }

    fn workspace_bytes(&self) -> usize {
        self.scratch.bytes()
    }

    unsafe fn run(&self, io: Io) -> Result<()> {
        let Sizes { steps, batch, hidden, .. } = self.sizes;
        // SAFETY: the caller vouches for the addresses, and the lengths are checked first.
        unsafe {
            for length in (0..batch).map(|sequence| self.length(io, sequence)) {
                let fits = (0..=steps as i64).contains(&length);
                ensure!(fits, InvalidArgument, "sequence_lens has {length}; expected 0 to {steps}");
            }
            self.project_inputs(io)?;
            self.load_states(io);
            self.run_steps(io)?;
            let last = self.states.at(io.workspace, steps % 2);
            self.for_each_state(|_, place, own| {
                io.output_at::<f32>(1).add(place).copy_from(last.add(own), hidden);
            });
        }
        Ok(())
    }
}

struct InputRows<'a> {
    starts: &'a Layout,
    data: *const f32,
}

impl Rows for InputRows<'_> {
    fn locate(&self, _: usize, rows: Range<usize>, table: &mut [*const f32], _: &mut [f32]) {
        for (entry, row) in table.iter_mut().zip(rows) {
            *entry = self.data.wrapping_offset(self.starts.offset_of(row));
        }
    }
}

/// One step of one direction, for the hidden units of some panels.
struct Step<'a> {
    kernel: &'a RecurrentKernel,
    io: Io<'a>,
    /// `R`, packed.
    weights: *const f32,
    direction: usize,
    step: usize,
    panels: Range<usize>,
}

impl Step<'_> {
    /// A GRU that resets its state has a second half, whose product needs all units' first.
    unsafe fn run(&self, is_second_half: bool) {
        let cell = self.kernel.layer.cell;
        let (gates, left) = match cell {
            _ if is_second_half => (gru::CANDIDATE..cell.gates(), self.gate(gru::RESET)),
            Cell::Gru { resets_product: false } => (0..gru::CANDIDATE, self.state(self.step)),
            _ => (0..cell.gates(), self.state(self.step)),
        };
        // SAFETY: the caller vouches for the step, and these are its gates and sequences.
        unsafe {
            gates.for_each(|gate| self.multiply(gate, left));
            (0..self.kernel.sizes.batch)
                .for_each(|sequence| self.advance(sequence, is_second_half));
        }
    }

    /// This direction's matrix of states before a step.
    fn state(&self, step: usize) -> *mut f32 {
        let Sizes { batch, hidden, .. } = self.kernel.sizes;
        self.kernel
            .states
            .at(self.io.workspace, step % 2)
            .wrapping_add(self.direction * batch * hidden)
    }

    fn gate_number(&self, gate: usize) -> usize {
        self.direction * self.kernel.layer.cell.gates() + gate
    }

    fn gate(&self, gate: usize) -> *mut f32 {
        let Sizes { batch, hidden, .. } = self.kernel.sizes;
        self.kernel
            .gates
            .at(self.io.workspace, 0)
            .wrapping_add(self.gate_number(gate) * batch * hidden)
    }

    unsafe fn multiply(&self, gate: usize, left: *const f32) {
        let (Sizes { batch, hidden, .. }, panels) = (self.kernel.sizes, self.kernel.weights[1].1);
        let bias_start = (2 * self.direction + 1) * self.kernel.gate_values() + gate * hidden;
        let product = LocalProduct {
            rows: batch,
            left: (left, hidden as isize),
            panels,
            weights: self.weights.wrapping_add(self.gate_number(gate) * panels.size()),
            which_panels: self.panels.clone(),
            depth: 0..hidden,
            alpha: 1.0,
            bias: self.io.optional_input::<f32>(BIAS).map(|bias| bias.wrapping_add(bias_start)),
            output: (self.gate(gate), hidden as isize),
        };
        // SAFETY: both matrices have a row for each sequence, and these columns are the task's.
        unsafe { self.io.context.cpu().run(&product) }
    }

    /// Updates one sequence's units. Past its end, the state stays and the output is zeros.
    unsafe fn advance(&self, sequence: usize, is_second_half: bool) {
        let Self { kernel, io, direction, step, .. } = *self;
        let columns = kernel.weights[1].1.columns_of(self.panels.clone());
        // SAFETY: every slice is these columns of a row of hidden units, and no two overlap.
        unsafe {
            let length = kernel.length(io, sequence) as usize;
            let is_reversed = kernel.layer.reversed[direction] && step < length;
            let time = if is_reversed { length - 1 - step } else { step };
            let [by_time, by_direction, by_sequence] = kernel.output_strides;
            let place = time * by_time + direction * by_direction + sequence * by_sequence;
            let output =
                from_raw_parts_mut(io.output::<f32>().add(place + columns.start), columns.len());
            let mut units = self.units([sequence, time], columns.clone(), is_second_half);
            if step >= length {
                output.fill(0.0);
                return units.next.copy_from_slice(units.previous);
            }
            match kernel.layer.cell {
                Cell::Plain => units.plain(),
                Cell::Gru { .. } if is_second_half => units.gru_state(),
                Cell::Gru { resets_product: false } => return units.gru_gates(false),
                Cell::Gru { resets_product: true } => {
                    units.gru_gates(true);
                    units.gru_state();
                }
                Cell::Lstm { couples_gates } => {
                    let place =
                        direction * kernel.state_strides[0] + sequence * kernel.state_strides[1];
                    let memory = io.output_at::<f32>(2).add(place + columns.start);
                    let peepholes = io.optional_input::<f32>(PEEPHOLES).map(|all| {
                        let start =
                            |gate| (direction * 3 + gate) * kernel.sizes.hidden + columns.start;
                        [0, 1, 2].map(|gate| from_raw_parts(all.add(start(gate)), columns.len()))
                    });
                    units.lstm(from_raw_parts_mut(memory, columns.len()), peepholes, couples_gates);
                }
            }
            output.copy_from_slice(units.next);
        }
    }

    unsafe fn units(
        &self,
        [sequence, time]: [usize; 2],
        columns: Range<usize>,
        is_second_half: bool,
    ) -> Units<'_> {
        let Self { kernel, io, direction, .. } = *self;
        let Sizes { steps, batch, hidden, .. } = kernel.sizes;
        let (own, count) = (sequence * hidden + columns.start, columns.len());
        let row = (direction * steps + time) * batch + sequence;
        let projection = kernel.projections.at(io.workspace, 0);
        // In a second half, other tasks are reading the reset gate.
        let has =
            |gate| gate < kernel.layer.cell.gates() && !(is_second_half && gate == gru::RESET);
        // SAFETY: these are the task's columns of the sequence's rows.
        unsafe {
            let projection = projection.add(row * kernel.gate_values() + columns.start);
            Units {
                cpu: io.context.cpu(),
                functions: &kernel.layer.functions[direction],
                clip: kernel.layer.clip,
                inputs: [0, 1, 2, 3].map(|gate| match has(gate) {
                    true => from_raw_parts(projection.add(gate * hidden), count),
                    false => &[],
                }),
                gates: [0, 1, 2, 3].map(|gate| match has(gate) {
                    true => from_raw_parts_mut(self.gate(gate).add(own), count),
                    false => &mut [],
                }),
                previous: from_raw_parts(self.state(self.step).add(own), count),
                next: from_raw_parts_mut(self.state(self.step + 1).add(own), count),
            }
        }
    }
}
