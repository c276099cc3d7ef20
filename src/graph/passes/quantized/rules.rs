//! Goes forwards through a program, noting which bytes each value follows from. A value is then
//! made from those wherever a kernel can, and the float operations that nothing reads are pruned.

use std::rc::Rc;
use std::sync::Arc;

use super::role;
use crate::context::Context;
use crate::error::Result;
use crate::gemm::Activation;
use crate::graph::passes::constants::fold_one;
use crate::graph::passes::matcher::is_node;
use crate::graph::{Content, Operation, Program, ValueId};
use crate::ops::quantized::{ByteAverage, ByteMap, Coding, Layer, Lookup, Role, Weights};
use crate::ops::{self, Arithmetic, Conv, Inputs, MatMul, Operand, Operator, Unary};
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

/// What is known of a value.
#[derive(Clone, Default)]
struct Facts {
    /// The position of the operation that makes it.
    maker: Option<usize>,
    /// For floats, the integers that they stand for.
    coded: Option<Coded>,
    /// For 8-bit integers, another value that holds them as `uint8`.
    twin: Option<ValueId>,
    /// For floats and `uint8`, a value that they are a function of, element by element.
    table: Option<Table>,
}

#[derive(Clone, Copy)]
struct Coded {
    integers: ValueId,
    is_signed: bool,
    coding: Coding,
}

#[derive(Clone)]
struct Table {
    /// It is of `uint8`.
    source: ValueId,
    /// One for each byte.
    entries: Rc<[f32]>,
}

/// An operator and its inputs.
type Recipe = (Arc<dyn Operator>, Vec<Option<ValueId>>);

struct Rewriter<'a> {
    context: &'a Context,
    program: &'a mut Program,
    /// For the values that there were at the start.
    uses: Vec<usize>,
    facts: Vec<Facts>,
}

// The small methods are called from many places at load, so copies of them would only cost room.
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

    #[inline(never)]
    fn push(&mut self, operation: Operation) {
        self.facts[operation.outputs[0]].maker = Some(self.program.operations.len());
        self.program.operations.push(operation);
    }

    /// Adds an operation that does part of the work of `source`.
    #[inline(never)]
    fn add(
        &mut self,
        source: &Operation,
        op_type: &str,
        (operator, inputs): Recipe,
        output: ValueId,
    ) {
        self.push(Operation {
            op_type: op_type.into(),
            operator,
            inputs,
            outputs: vec![output],
            ..source.clone()
        });
    }

    #[inline(never)]
    fn add_quantized(&mut self, source: &Operation, recipe: Recipe, output: ValueId) {
        let op_type = source.op_type.trim_start_matches("Quantized");
        self.add(source, &format!("Quantized{op_type}"), recipe, output);
    }

    #[inline(never)]
    fn value_like(&mut self, value: ValueId) -> ValueId {
        self.facts.push(Facts::default());
        self.program.add_value(&self.program.values[value].name.clone(), Content::Unknown)
    }

    #[inline(never)]
    fn maker(&self, value: ValueId) -> Option<&Operation> {
        Some(&self.program.operations[self.facts[value].maker?])
    }

    #[inline(never)]
    fn sole_maker(&self, value: ValueId) -> Option<Operation> {
        self.maker(value).filter(|_| self.uses.get(value) == Some(&1)).cloned()
    }

    /// An optional input, if it is left out or is a constant.
    #[inline(never)]
    fn constant(&self, operation: &Operation, index: usize) -> Option<Option<&Tensor>> {
        operation.input(index).map_or(Some(None), |value| self.program.constant(value).map(Some))
    }

    /// That of a `QuantizeLinear` or `DequantizeLinear`, and whether its zero point is signed.
    #[inline(never)]
    fn coding(&self, operation: &Operation) -> Option<(Coding, bool)> {
        let (scale, zero) = (self.constant(operation, 1)??, self.constant(operation, 2)?);
        Some((Coding::new(scale, zero)?, zero.is_some_and(|zero| zero.dtype() == DType::I8)))
    }

    /// The `uint8` for some coded floats, which `source` reads.
    #[inline(never)]
    fn bytes(&mut self, source: &Operation, Coded { integers, is_signed, .. }: Coded) -> ValueId {
        if is_signed && self.facts[integers].twin.is_none() {
            let (twin, lookup) =
                (self.value_like(integers), Lookup::of_sign([DType::I8, DType::U8]));
            self.add(source, "Lookup", (Arc::new(lookup), vec![Some(integers)]), twin);
            self.facts[integers].twin = Some(twin);
        }
        self.facts[integers].twin.unwrap_or(integers)
    }

    #[inline(never)]
    fn coded_input(&mut self, operation: &Operation, index: usize) -> Option<(ValueId, Coding)> {
        let coded = self.facts[operation.input(index)?].coded?;
        Some((self.bytes(operation, coded), coded.coding))
    }

    /// Says that an `int8` value is another of `uint8`.
    #[inline(never)]
    fn add_signed(&mut self, source: &Operation, twin: ValueId, output: ValueId) {
        let lookup = Lookup::of_sign([DType::U8, DType::I8]);
        self.add(source, "Lookup", (Arc::new(lookup), vec![Some(twin)]), output);
        self.facts[output].twin = Some(self.facts[twin].twin.unwrap_or(twin));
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

    #[inline(never)]
    fn add_dequantized(
        &mut self,
        source: &Operation,
        bytes: ValueId,
        coding: Coding,
        output: ValueId,
    ) {
        let earlier = self.facts[bytes].table.as_ref();
        let entry = |byte: usize| {
            coding.decode(earlier.map_or(byte as u8, |table| table.entries[byte] as u8))
        };
        let table = Table {
            source: earlier.map_or(bytes, |table| table.source),
            entries: Vec::from_iter((0..256).map(entry)).into(),
        };
        self.add(
            source,
            "DequantizeLinear",
            (Arc::new(ByteMap::Dequantize(coding)), vec![Some(bytes)]),
            output,
        );
        self.facts[output].coded = Some(Coded { integers: bytes, is_signed: false, coding });
        self.facts[output].table = Some(table);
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

    /// The constant weights that a value is the floats of.
    fn weights(&self, value: ValueId) -> Option<Weights<'_>> {
        let maker = self.maker(value)?;
        if is_node(maker, "Transpose") {
            let weights = self.weights(maker.input(0)?)?;
            let inputs = vec![Some(weights.values.clone())];
            let values = ops::evaluate(self.context, &*maker.operator, inputs).ok()?.remove(0);
            let is_turned =
                matches!(*weights.values.strides(), [a, b] if a != b && values.strides() == [b, a]);
            let axis =
                weights.axis.filter(|axis| (-2..2).contains(axis)).map(|axis| (axis + 1) & 1)?;
            return is_turned.then_some(Weights { values, axis: Some(axis), ..weights });
        }
        let &Role::Dequantize { axis } = role(maker)? else { return None };
        let (values, scales, zeros) =
            (self.constant(maker, 0)??, self.constant(maker, 1)?, self.constant(maker, 2)?);
        Some(Weights { values: values.clone(), scales, zeros, axis: Some(axis) })
    }

    /// A `Conv`, `Gemm` or `MatMul` of bytes gives floats, until a `QuantizeLinear` takes it over.
    fn layer(&mut self, operation: &Operation) -> Result<Option<()>> {
        if let Some(maker) = operation.input(2).and_then(|bias| self.maker(bias)).cloned() {
            fold_one(self.context, self.program, &maker)?;
        }
        let coded = self.coded_input(operation, 0);
        let weights = operation.input(1).and_then(|weights| self.weights(weights));
        let (Some((bytes, coding)), Some(weights), Some(bias)) =
            (coded, weights, self.constant(operation, 2))
        else {
            return Ok(None);
        };
        let [alpha, beta] =
            operation.operator_as::<MatMul>().map_or([1.0; 2], |it| [it.alpha, it.beta]);
        let layer = Layer::of_sums(self.context, &*operation.operator, weights, coding.zero)?;
        let layer = layer.and_then(|layer| layer.scaled(coding.scale * alpha, bias, beta));
        Ok(layer.map(|layer| {
            self.add_quantized(
                operation,
                (Arc::new(layer), vec![Some(bytes)]),
                operation.outputs[0],
            )
        }))
    }

    /// A `ConvInteger` or `MatMulInteger` of what a `DynamicQuantizeLinear` gives.
    fn sums(&mut self, operation: &Operation, floats: &dyn Operator) -> Result<Option<()>> {
        let inputs = vec![operation.input(0), operation.input(2)];
        let maker = inputs[0].and_then(|input| self.maker(input));
        let is_dynamic = maker.is_some_and(|it| {
            is_node(it, "DynamicQuantizeLinear")
                && inputs[1].is_some()
                && it.outputs.get(2).copied() == inputs[1]
        });
        let (true, Some(Some(values)), Some(zeros)) =
            (is_dynamic, self.constant(operation, 1), self.constant(operation, 3))
        else {
            return Ok(None);
        };
        let layer = Layer::of_sums(
            self.context,
            floats,
            Weights { values: values.clone(), scales: None, zeros, axis: None },
            0,
        )?;
        Ok(layer.map(|layer| {
            self.add(operation, &operation.op_type, (Arc::new(layer), inputs), operation.outputs[0])
        }))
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
