//! One step of some hidden units of one sequence, once the products are done.

use super::functions::Function;
use crate::device::cpu::simd::Cpu;

/// All slices have a value for each of the units. Those of gates that the cell lacks are empty.
pub struct Units<'a> {
    pub cpu: Cpu,
    pub functions: &'a [Function],
    pub clip: Option<f32>,
    /// The input's part of each gate.
    pub inputs: [&'a [f32]; 4],
    /// The state's part of each gate, which becomes the gate's value.
    pub gates: [&'a mut [f32]; 4],
    pub previous: &'a [f32],
    pub next: &'a mut [f32],
}

impl Units<'_> {
    /// Adds the input's part to a gate, and applies one of the cell's functions.
    fn open(&mut self, gate: usize, function: usize) {
        let values = &mut *self.gates[gate];
        values.iter_mut().zip(self.inputs[gate]).for_each(|(sum, input)| *sum += input);
        if let Some(clip) = self.clip {
            values.iter_mut().for_each(|x| *x = x.clamp(-clip, clip));
        }
        self.functions[function].apply(self.cpu, values);
    }

    pub fn plain(&mut self) {
        self.open(0, 0);
        self.next.copy_from_slice(self.gates[0]);
    }

    /// A GRU's first half. Unless the reset gate scales a product, it becomes the scaled state.
    pub fn gru_gates(&mut self, resets_product: bool) {
        self.open(gru::UPDATE, 0);
        self.open(gru::RESET, 0);
        let [_, reset, candidate, _] = &mut self.gates;
        match resets_product {
            true => multiply(candidate, reset),
            false => multiply(reset, self.previous),
        }
    }

    pub fn gru_state(&mut self) {
        self.open(gru::CANDIDATE, 1);
        let gates = self.gates[gru::UPDATE].iter().zip(&*self.gates[gru::CANDIDATE]);
        for ((next, previous), (keep, new)) in self.next.iter_mut().zip(self.previous).zip(gates) {
            *next = (1.0 - keep) * new + keep * previous;
        }
    }

    /// `peepholes` are in the order of the gates.
    pub fn lstm(
        &mut self,
        memory: &mut [f32],
        peepholes: Option<[&[f32]; 3]>,
        couples_gates: bool,
    ) {
        const INPUT: usize = 0;
        const OUTPUT: usize = 1;
        const FORGET: usize = 2;
        const CANDIDATE: usize = 3;
        let open = |units: &mut Self, gate: usize, memory: &[f32]| {
            let looks = peepholes.map_or(&[][..], |peepholes| peepholes[gate]).iter().zip(memory);
            for (sum, (weight, memory)) in units.gates[gate].iter_mut().zip(looks) {
                *sum += weight * memory;
            }
            units.open(gate, 0);
        };
        open(self, INPUT, memory);
        if couples_gates {
            let [input, _, forget, _] = &mut self.gates;
            forget.iter_mut().zip(&**input).for_each(|(forget, input)| *forget = 1.0 - input);
        } else {
            open(self, FORGET, memory);
        }
        self.open(CANDIDATE, 1);
        let [input, _, forget, candidate] = &self.gates;
        let gates = forget.iter().zip(input.iter().zip(&**candidate));
        for (memory, (forget, (input, candidate))) in memory.iter_mut().zip(gates) {
            *memory = forget * *memory + input * candidate;
        }
        open(self, OUTPUT, memory);
        self.next.copy_from_slice(memory);
        self.functions[2].apply(self.cpu, self.next);
        multiply(self.next, self.gates[OUTPUT]);
    }
}

/// The order of a GRU's gates.
pub mod gru {
    pub const UPDATE: usize = 0;
    pub const RESET: usize = 1;
    pub const CANDIDATE: usize = 2;
}

fn multiply(values: &mut [f32], factors: &[f32]) {
    values.iter_mut().zip(factors).for_each(|(value, factor)| *value *= factor);
}
