//! Has backward compute cheap values again, so that forward need not keep them.

use std::collections::HashMap;

use super::program::{Content, Operation, Program, ValueId};
use crate::ops::{Arithmetic, Recomputation};

/// The longest chain of operations that is run again for one value. The value after it is kept.
const LONGEST_CHAIN: usize = 8;

impl Program {
    /// Backward is what only the last `backward_outputs` need. A value is made again, just before
    /// backward first reads it, only if all that it comes from is kept in any case.
    pub fn recompute_cheap_values(&mut self, backward_outputs: usize) {
        let is_forward = self.needed_for(&self.outputs[..self.outputs.len() - backward_outputs]);
        let operations = std::mem::take(&mut self.operations).into_iter().zip(is_forward);
        let (mut backward, mut is_read) = (Vec::new(), vec![false; self.values.len()]);
        for (operation, is_forward) in operations {
            if is_forward {
                self.operations.push(operation);
            } else {
                operation.inputs.iter().flatten().for_each(|&value| is_read[value] = true);
                backward.push(operation);
            }
        }
        let mut repeater = Repeater { recipes: self.recipes(is_read), ..Repeater::default() };
        backward.into_iter().for_each(|operation| repeater.append(self, operation));
    }

    /// The operation that would make each value again, of those that need not be kept.
    fn recipes(&self, mut is_kept: Vec<bool>) -> HashMap<ValueId, Operation> {
        // The length of the chain that gives backward each value, if any does.
        let mut chains = vec![Some(0); self.values.len()];
        let (mut recipes, mut is_output) = (HashMap::new(), vec![false; self.values.len()]);
        self.outputs.iter().for_each(|&value| (is_kept[value], is_output[value]) = (true, true));
        for operation in &self.operations {
            operation.outputs.iter().for_each(|&value| chains[value] = is_kept[value].then_some(0));
            let value = operation.outputs[0];
            let Some(recipe) = self.recipe(operation).filter(|_| !is_output[value]) else {
                continue;
            };
            let mut inputs = recipe.inputs.iter().flatten();
            let longest = inputs.try_fold(0, |longest, &input| Some(chains[input]?.max(longest)));
            if let Some(longest) = longest.filter(|&longest| longest < LONGEST_CHAIN) {
                chains[value] = Some(longest + 1);
                recipes.insert(value, recipe);
            }
        }
        recipes
    }

    /// An operation that makes another's first output at about the cost of a copy.
    fn recipe(&self, operation: &Operation) -> Option<Operation> {
        let Operation { operator, inputs, outputs, .. } = operation;
        if let Some(Recomputation { operator, inputs }) = operator.recomputation(inputs, outputs) {
            return Some(Operation { operator, inputs, ..operation.clone() });
        }
        let is_cheap = operation.operator_as::<Arithmetic>().is_some()
            || operator.as_activation(&self.operands(operation)).is_some();
        is_cheap.then(|| operation.clone())
    }
}

#[derive(Default)]
struct Repeater {
    recipes: HashMap<ValueId, Operation>,
    /// What stands for each value that has been made again.
    repeats: HashMap<ValueId, ValueId>,
}

impl Repeater {
    /// Appends an operation, after those that make its inputs again.
    fn append(&mut self, program: &mut Program, mut operation: Operation) {
        for input in operation.inputs.iter_mut().flatten() {
            if let Some(recipe) = self.recipes.remove(input) {
                let content = Content::typed(&program.operand(*input).tensor_type());
                let repeat = program.add_namesake(*input, content);
                self.append(program, Operation { outputs: vec![repeat], ..recipe });
                self.repeats.insert(*input, repeat);
            }
            *input = self.repeats.get(input).copied().unwrap_or(*input);
        }
        program.operations.push(operation);
    }
}
