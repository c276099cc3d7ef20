//! The rules for convolutions and matrix products whose weights are bytes.

use std::sync::Arc;

use super::rewriter::Rewriter;
use super::role;
use crate::error::Result;
use crate::graph::passes::constants::fold_one;
use crate::graph::passes::matcher::is_node;
use crate::graph::{Operation, ValueId};
use crate::ops::quantized::{Layer, Role, Weights};
use crate::ops::{self, MatMul, Operator};

/// More than any exporter puts between a layer and its weights. It bounds the search for those.
const MOST_TRANSPOSES: usize = 4;

impl Rewriter<'_> {
    /// The constant weights that a value is the floats of.
    pub fn weights(&self, value: ValueId) -> Option<Weights<'_>> {
        self.weights_behind(value, MOST_TRANSPOSES)
    }

    fn weights_behind(&self, value: ValueId, transposes: usize) -> Option<Weights<'_>> {
        let maker = self.maker(value)?;
        if is_node(maker, "Transpose") {
            let weights = self.weights_behind(maker.input(0)?, transposes.checked_sub(1)?)?;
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
    pub fn layer(&mut self, operation: &Operation) -> Result<Option<()>> {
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
        let layer = Layer::of_sums(self.context, &*operation.operator, weights, Some(coding.zero))?;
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
    pub fn sums(&mut self, operation: &Operation, floats: &dyn Operator) -> Result<Option<()>> {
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
            None,
        )?;
        Ok(layer.map(|layer| {
            self.add(operation, &operation.op_type, (Arc::new(layer), inputs), operation.outputs[0])
        }))
    }
}
