//! What is known of each value's bytes, and the steps that the rules for them share.

use std::rc::Rc;
use std::sync::Arc;

use crate::context::Context;
use crate::graph::program::Recipe;
use crate::graph::{Content, Operation, Program, ValueId};
use crate::ops::quantized::{ByteMap, Coding, Lookup};
use crate::tensor::{DType, Tensor};

/// What is known of a value.
#[derive(Clone, Default)]
pub struct Facts {
    /// The position of the operation that makes it.
    pub maker: Option<usize>,
    /// For floats, the integers that they stand for.
    pub coded: Option<Coded>,
    /// For 8-bit integers, another value that holds them as `uint8`.
    pub twin: Option<ValueId>,
    /// For floats and `uint8`, a value that they are a function of, element by element.
    pub table: Option<Table>,
}

#[derive(Clone, Copy)]
pub struct Coded {
    pub integers: ValueId,
    pub is_signed: bool,
    pub coding: Coding,
}

#[derive(Clone)]
pub struct Table {
    /// It is of `uint8`.
    pub source: ValueId,
    /// One for each byte.
    pub entries: Rc<[f32]>,
}

pub struct Rewriter<'a> {
    pub context: &'a Context,
    pub program: &'a mut Program,
    /// For the values that there were at the start.
    pub uses: Vec<usize>,
    pub facts: Vec<Facts>,
}

// These are called from many places at load, so copies of them would only cost room.
impl Rewriter<'_> {
    #[inline(never)]
    pub fn push(&mut self, operation: Operation) {
        self.facts[operation.outputs[0]].maker = Some(self.program.operations.len());
        self.program.operations.push(operation);
    }

    /// Adds an operation that does part of the work of `source`.
    #[inline(never)]
    pub fn add(&mut self, source: &Operation, op_type: &str, recipe: Recipe, output: ValueId) {
        self.push(source.part(op_type, recipe, output));
    }

    #[inline(never)]
    pub fn add_quantized(&mut self, source: &Operation, recipe: Recipe, output: ValueId) {
        let op_type = source.op_type.trim_start_matches("Quantized");
        self.add(source, &format!("Quantized{op_type}"), recipe, output);
    }

    #[inline(never)]
    pub fn value_like(&mut self, value: ValueId) -> ValueId {
        self.facts.push(Facts::default());
        self.program.add_namesake(value, Content::Unknown)
    }

    #[inline(never)]
    pub fn maker(&self, value: ValueId) -> Option<&Operation> {
        Some(&self.program.operations[self.facts[value].maker?])
    }

    #[inline(never)]
    pub fn sole_maker(&self, value: ValueId) -> Option<Operation> {
        self.maker(value).filter(|_| self.uses.get(value) == Some(&1)).cloned()
    }

    /// An optional input, if it is left out or is a constant.
    #[inline(never)]
    pub fn constant(&self, operation: &Operation, index: usize) -> Option<Option<&Tensor>> {
        operation.input(index).map_or(Some(None), |value| self.program.constant(value).map(Some))
    }

    /// That of a `QuantizeLinear` or `DequantizeLinear`, and whether its zero point is signed.
    #[inline(never)]
    pub fn coding(&self, operation: &Operation) -> Option<(Coding, bool)> {
        let (scale, zero) = (self.constant(operation, 1)??, self.constant(operation, 2)?);
        Some((Coding::new(scale, zero)?, zero.is_some_and(|zero| zero.dtype() == DType::I8)))
    }

    /// The `uint8` for some coded floats, which `source` reads.
    #[inline(never)]
    pub fn bytes(
        &mut self,
        source: &Operation,
        Coded { integers, is_signed, .. }: Coded,
    ) -> ValueId {
        if is_signed && self.facts[integers].twin.is_none() {
            let (twin, lookup) =
                (self.value_like(integers), Lookup::of_sign([DType::I8, DType::U8]));
            self.add(source, "Lookup", (Arc::new(lookup), vec![Some(integers)]), twin);
            self.facts[integers].twin = Some(twin);
        }
        self.facts[integers].twin.unwrap_or(integers)
    }

    #[inline(never)]
    pub fn coded_input(
        &mut self,
        operation: &Operation,
        index: usize,
    ) -> Option<(ValueId, Coding)> {
        let coded = self.facts[operation.input(index)?].coded?;
        Some((self.bytes(operation, coded), coded.coding))
    }

    /// Says that an `int8` value is another of `uint8`.
    #[inline(never)]
    pub fn add_signed(&mut self, source: &Operation, twin: ValueId, output: ValueId) {
        let lookup = Lookup::of_sign([DType::U8, DType::I8]);
        self.add(source, "Lookup", (Arc::new(lookup), vec![Some(twin)]), output);
        self.facts[output].twin = Some(self.facts[twin].twin.unwrap_or(twin));
    }

    #[inline(never)]
    pub fn add_dequantized(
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
}
