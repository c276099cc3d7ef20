//! Goes forwards through a program, noting which bytes each value follows from. A value is then
//! made from those wherever a kernel can, and the float operations that nothing reads are pruned.

use std::sync::Arc;

use super::rewriter::{Coded, Facts, Rewriter, Table};
use super::role;
use crate::context::Context;
use crate::error::Result;
use crate::gemm::Activation;
use crate::graph::passes::matcher::is_node;
use crate::graph::program::Recipe;
use crate::graph::{Content, Operation, Program, ValueId};
use crate::ops::quantized::{ByteAverage, ByteMap, Coding, Layer, Lookup, Role};
use crate::ops::{self, Arithmetic, Conv, Inputs, MatMul, Operand, Unary};
use crate::tensor::{DType, Tensor};

/// Operators that only choose among the elements of their first input.
const MOVING: &[&str] = &[
    "DepthToSpace",
    "Flatten",
    "Gather",
    "Identity",
    "MaxPool",
    "Reshape",
    "Slice",
    "SpaceToDepth",
    "Split",
    "Squeeze",
    "Transpose",
    "Unsqueeze",
];

pub fn apply(context: &Context, program: &mut Program) -> Result<()> {
    let (uses, facts) = (program.use_counts(), vec![Facts::default(); program.values.len()]);
    let operations = std::mem::take(&mut program.operations);
    let mut rewriter = Rewriter { context, program, uses, facts };
    for operation in &operations {
        rewriter.visit(operation).map_err(|error| operation.blame(error))?;
    }
    Ok(())
}

impl Rewriter<'_> {
    fn visit(&mut self, operation: &Operation) -> Result<()> {
        let is_layer = operation.operator_as::<Conv>().is_some()
            || operation.operator_as::<MatMul>().is_some();
        let replaced = match role(operation) {
            Some(Role::Quantize) => self.quantize(operation),
            Some(Role::Dequantize { .. }) => self.dequantize(operation),
            Some(Role::Sums(floats)) => self.sums(operation, &**floats)?,
            _ if is_layer => self.layer(operation)?,
            _ if MOVING.iter().any(|op_type| is_node(operation, op_type)) => {
                self.move_bytes(operation)
            }
            _ => {
                self.facts[operation.outputs[0]].table = self.tabulate(operation);
                None
            }
        };
        if replaced.is_none() {
            self.push(operation.clone());
        }
        Ok(())
    }

    fn dequantize(&mut self, operation: &Operation) -> Option<()> {
        let (integers, (coding, is_signed)) = (operation.input(0)?, self.coding(operation)?);
        // Without a zero point, only what makes the integers says that they are `uint8`.
        let is_unsigned = |maker: &Operation| {
            is_node(maker, "QuantizeLinear")
                && self.coding(maker).is_some_and(|(_, signed)| !signed)
        };
        (operation.input(2).is_some() || self.maker(integers).is_some_and(is_unsigned))
            .then_some(())?;
        let lookup = self.maker(integers).and_then(Operation::operator_as::<Lookup>);
        lookup.is_none_or(|lookup| (lookup.dtypes[1] == DType::I8) == is_signed).then_some(())?;
        let coded = Coded { integers, is_signed, coding };
        if self.program.constant(integers).is_some() {
            // It stays, for a layer to find its weights by.
            self.facts[operation.outputs[0]].coded = Some(coded);
            return None;
        }
        let bytes = self.bytes(operation, coded);
        self.add_dequantized(operation, bytes, coding, operation.outputs[0]);
        Some(())
    }

    /// The table of an operation whose inputs are all functions of one value, or single numbers.
    fn tabulate(&self, operation: &Operation) -> Option<Table> {
        let is_elementwise = operation.operator_as::<Unary>().is_some()
            || operation.operator_as::<Arithmetic>().is_some()
            || ["Clip", "Celu", "Mish", "Selu", "Softplus", "Softsign"]
                .iter()
                .any(|op_type| is_node(operation, op_type));
        let (mut source, mut inputs) = (is_elementwise.then_some(None)?, Vec::new());
        for &input in &operation.inputs {
            inputs.push(match input.map(|value| (value, &self.facts[value].table)) {
                None => None,
                Some((value, None)) => {
                    Some(self.program.constant(value).filter(|it| it.shape().is_empty())?.clone())
                }
                Some((value, Some(table))) => {
                    let is_float = self.maker(value)?.operator_as::<Lookup>().is_none();
                    (is_float && *source.get_or_insert(table.source) == table.source)
                        .then_some(())?;
                    Some(Tensor::from_vec(&[256], table.entries.to_vec()).ok()?)
                }
            });
        }
        let (source, outputs) =
            (source?, ops::evaluate(self.context, &*operation.operator, inputs).ok()?);
        Some(Table { source, entries: outputs[0].to_vec::<f32>().ok()?.into() })
    }

    /// Moves the bytes in place of the floats or the `int8` that they stand for.
    fn move_bytes(&mut self, operation: &Operation) -> Option<()> {
        let input = operation.input(0)?;
        // Floats that are folded at load cost a run nothing, but a table is better kept small.
        (self.weights(input).is_none() || is_node(operation, "Gather")).then_some(())?;
        let lookup = self.maker(input).and_then(Operation::operator_as::<Lookup>);
        let is_signed = lookup.is_some_and(|lookup| lookup.dtypes[1] == DType::I8);
        let (bytes, coding) = match self.coded_input(operation, 0) {
            // Its second output, the maxima's indices, is no part of the input.
            _ if is_node(operation, "MaxPool") && operation.outputs.len() > 1 => return None,
            Some((bytes, coding)) => (Some(bytes), Some(coding)),
            None if is_signed => (self.facts[input].twin, None),
            None => return None,
        };
        let mut moved = operation.clone();
        moved.inputs[0] = bytes;
        moved.outputs.iter_mut().for_each(|output| *output = self.value_like(*output));
        self.push(moved.clone());
        for (index, twin) in moved.outputs.into_iter().enumerate() {
            match coding {
                Some(coding) => {
                    self.add_dequantized(operation, twin, coding, operation.outputs[index])
                }
                None => self.add_signed(operation, twin, operation.outputs[index]),
            }
        }
        Some(())
    }

    fn quantize(&mut self, operation: &Operation) -> Option<()> {
        let (floats, (coding, is_signed)) = (operation.input(0)?, self.coding(operation)?);
        let output = operation.outputs[0];
        let bytes = if is_signed { self.value_like(output) } else { output };
        if let Some(table) = self.facts[floats].table.clone() {
            self.look_up(operation, &table, coding, bytes);
        } else if let Some((maker, recipe)) = self.take_over(floats, coding) {
            self.add_quantized(&maker, recipe, bytes);
        } else {
            // The node itself takes any dtype, and has a vector kernel for `uint8`.
            let (mut inputs, zero) = (operation.inputs.clone(), self.value_like(output));
            self.program.values[zero].content =
                Content::Constant(Tensor::from_vec(&[], vec![coding.zero]).ok()?);
            inputs.resize(2, None);
            inputs.push(Some(zero));
            self.add(operation, "QuantizeLinear", (operation.operator.clone(), inputs), bytes);
        }
        if is_signed {
            self.add_signed(operation, bytes, output);
        }
        Some(())
    }

    /// Makes `output` the bytes of a table's floats, and gives the value to read them from.
    fn look_up(
        &mut self,
        source: &Operation,
        floats: &Table,
        coding: Coding,
        output: ValueId,
    ) -> ValueId {
        let mut table = [0; 256];
        table
            .iter_mut()
            .zip(&*floats.entries)
            .for_each(|(byte, &entry)| *byte = coding.encode(entry));
        let lookup = Lookup { table, dtypes: [DType::U8; 2] };
        self.add(source, "Lookup", (Arc::new(lookup), vec![Some(floats.source)]), output);
        if table.iter().enumerate().all(|(byte, &entry)| byte == usize::from(entry)) {
            self.facts[output].twin = Some(floats.source);
            return floats.source;
        }
        self.facts[output].table = Some(Table {
            source: floats.source,
            entries: Vec::from_iter(table.iter().map(|&byte| f32::from(byte))).into(),
        });
        output
    }

    /// The bounds of a `Relu`, or of a `Clip` that has constant ones.
    fn clamp(&self, operation: &Operation) -> Option<[f32; 2]> {
        let floats = Tensor::from_vec(&[], vec![0.0_f32]).ok()?;
        let mut operands = vec![Some(Operand::constant(&floats))];
        for index in 1..operation.inputs.len() {
            operands.push(self.constant(operation, index)?.map(Operand::constant));
        }
        match operation.operator.as_activation(&Inputs(operands))? {
            Activation::Clamp { low, high } if low <= high => Some([low, high]),
            _ => None,
        }
    }

    /// The operation that makes some floats, and how it would make their bytes instead.
    fn take_over(&mut self, floats: ValueId, coding: Coding) -> Option<(Operation, Recipe)> {
        let (mut maker, mut bounds) = (self.sole_maker(floats)?, None);
        if let Some(clamp) = self.clamp(&maker) {
            (maker, bounds) = (self.sole_maker(maker.input(0)?)?, Some(clamp));
        }
        let range = coding.range(bounds.unwrap_or([f32::NEG_INFINITY, f32::INFINITY]));
        let recipe: Recipe = if let Some(layer) = maker.operator_as::<Layer>() {
            (Arc::new(layer.quantized(coding, range)?), maker.inputs.clone())
        } else if let Some(&arithmetic) = maker.operator_as::<Arithmetic>() {
            let ((a, first), (b, second)) =
                (self.coded_input(&maker, 0)?, self.coded_input(&maker, 1)?);
            (
                Arc::new(ByteMap::pair(arithmetic, [first, second, coding], range)?),
                vec![Some(a), Some(b)],
            )
        } else if is_node(&maker, "AveragePool") || is_node(&maker, "GlobalAveragePool") {
            let (bytes, own) = self.coded_input(&maker, 0)?;
            (
                Arc::new(ByteAverage::new(maker.operator.clone(), [own, coding], range)?),
                vec![Some(bytes)],
            )
        } else if is_node(&maker, "Concat") && bounds.is_none() {
            let mut parts = Vec::new();
            for &part in maker.inputs.iter().flatten() {
                let (table, bytes) = (self.facts[part].table.clone()?, self.value_like(part));
                parts.push(Some(self.look_up(&maker, &table, coding, bytes)));
            }
            (maker.operator.clone(), parts)
        } else {
            return None;
        };
        Some((maker, recipe))
    }
}
