//! The nodes and constants that a rule adds. Each function gives the name of the value that it makes.

use super::call::{Call, Operand};
use crate::context::Context;
use crate::error::{Result, ensure};
use crate::graph::Node;
use crate::ops::Attribute::{self, Int, Ints};
use crate::tensor::{DType, Element, Scalar, Tensor, element_count, with_element};

/// About what a node or a constant takes in memory, beyond its names and elements.
const PART_BYTES: usize = 1024;

#[derive(Default)]
pub struct Emitted {
    pub nodes: Vec<Node>,
    pub constants: Vec<Constant>,
}

pub struct Constant {
    pub name: String,
    dtype: DType,
    shape: Vec<usize>,
    elements: Vec<Scalar>,
}

impl Constant {
    pub fn tensor(&self, context: &Context) -> Result<Tensor> {
        let Self { name, dtype, shape, elements } = self;
        let count = elements.len();
        let fits = element_count(shape)? == count;
        ensure!(fits, InvalidData, "{name:?} has {count} elements, and the shape {shape:?}");
        with_element!(*dtype, T => {
            let elements = elements.iter().map(|&element| T::from_scalar(element));
            Tensor::from_vec(shape, elements.collect())?.copy(context)
        })
    }
}

impl Emitted {
    /// Says whether the value is one of these.
    pub fn rename(&mut self, old: &str, new: &str) -> bool {
        let outputs = self.nodes.iter_mut().flat_map(|node| &mut node.outputs);
        let mut defined = outputs.chain(self.constants.iter_mut().map(|found| &mut found.name));
        let Some(definition) = defined.find(|name| *name == old) else { return false };
        *definition = new.to_owned();
        let reads = self.nodes.iter_mut().flat_map(|node| &mut node.inputs);
        reads.filter(|name| *name == old).for_each(|name| *name = new.to_owned());
        true
    }

    pub fn elements(&self, name: &str) -> Option<Vec<Scalar>> {
        Some(self.constants.iter().find(|constant| constant.name == name)?.elements.clone())
    }
}

pub type Settings<'a> = &'a [(&'a str, Attribute)];

impl Call<'_> {
    pub fn node(&self, op_type: &str, inputs: &[&str]) -> String {
        self.node_with(op_type, inputs, &[])
    }

    pub fn node_with(&self, op_type: &str, inputs: &[&str], attributes: Settings) -> String {
        self.node_of_many(op_type, inputs, attributes, 1).concat()
    }

    pub fn node_of_many(
        &self,
        op_type: &str,
        inputs: &[&str],
        attributes: Settings,
        outputs: usize,
    ) -> Vec<String> {
        let read: usize = inputs.iter().map(|name| size_of::<String>() + name.len()).sum();
        let written = outputs.saturating_mul(2 * (size_of::<String>() + self.label.len()));
        if !self.has_room(written.saturating_add(PART_BYTES + read)) {
            return vec![String::new(); outputs];
        }
        let name = self.next_name();
        let mut node = Node::new(op_type, inputs, &[]);
        node.outputs = (0..outputs).map(|index| format!("{name}.{index}")).collect();
        node.attributes
            .extend(attributes.iter().map(|(key, value)| ((*key).into(), value.clone())));
        let outputs = node.outputs.clone();
        self.emitted.borrow_mut().nodes.push(node);
        outputs
    }

    pub fn constant(&self, dtype: DType, shape: &[usize], elements: Vec<Scalar>) -> String {
        if !self.has_room(PART_BYTES + self.label.len()) {
            return String::new();
        }
        let name = self.next_name();
        let constant = Constant { name: name.clone(), dtype, shape: shape.to_vec(), elements };
        self.emitted.borrow_mut().constants.push(constant);
        name
    }

    pub fn constant_list(&self, ints: &[i64]) -> String {
        let elements = ints.iter().map(|&int| Scalar::Int(int.into()));
        self.constant(DType::I64, &[ints.len()], elements.collect())
    }

    pub fn constant_floats(&self, floats: &[f32]) -> String {
        let elements = floats.iter().map(|&float| Scalar::Float(float.into()));
        self.constant(DType::F32, &[floats.len()], elements.collect())
    }

    pub fn scalar(&self, dtype: DType, value: impl Into<f64>) -> String {
        self.constant(dtype, &[], vec![Scalar::Float(value.into())])
    }

    pub fn cast(&self, x: &str, dtype: DType) -> String {
        self.node_with("Cast", &[x], &[("to", Int(dtype as i64))])
    }

    /// The operand in that dtype.
    pub fn converted(&self, x: Operand, dtype: DType) -> String {
        if x.dtype == dtype { x.name.to_owned() } else { self.cast(x.name, dtype) }
    }

    pub fn reshape(&self, x: &str, shape: &[i64]) -> String {
        self.node("Reshape", &[x, &self.constant_list(shape)])
    }

    /// Unlike `reshape`, this takes a 0 for a size like any other.
    pub fn reshape_to(&self, x: &str, shape: &str) -> String {
        self.node_with("Reshape", &[x, shape], &[("allowzero", Int(1))])
    }

    pub fn squeeze(&self, x: &str, axes: &[i64]) -> String {
        self.along("Squeeze", x, axes)
    }

    pub fn unsqueeze(&self, x: &str, axes: &[i64]) -> String {
        self.along("Unsqueeze", x, axes)
    }

    pub fn transpose(&self, x: &str, order: impl IntoIterator<Item = i64>) -> String {
        self.node_with("Transpose", &[x], &[("perm", Ints(order.into_iter().collect()))])
    }

    pub fn concat(&self, parts: &[String], axis: i64) -> String {
        if let [part] = parts {
            return part.clone();
        }
        let parts = Vec::from_iter(parts.iter().map(String::as_str));
        self.node_with("Concat", &parts, &[("axis", Int(axis))])
    }

    pub fn slice(&self, x: &str, axis: i64, start: i64, end: i64) -> String {
        let [start, end, axis] = [start, end, axis].map(|int| self.constant_list(&[int]));
        self.node("Slice", &[x, &start, &end, &axis])
    }

    pub fn shape(&self, x: &str) -> String {
        self.node("Shape", &[x])
    }

    /// The sizes of those axes, as a list.
    pub fn sizes(&self, x: &str, start: i64, end: i64) -> String {
        self.node_with("Shape", &[x], &[("start", Int(start)), ("end", Int(end))])
    }

    /// The `int64` numbers below a count.
    pub fn count_to(&self, count: &str) -> String {
        let [zero, one] = [0, 1].map(|int| self.scalar(DType::I64, int));
        self.node("Range", &[&zero, &self.reshape(count, &[]), &one])
    }

    /// Before version 2.5, Paddle had no tensors of rank 0, and gave one element instead.
    pub fn ranked_as_declared(&self, x: String) -> Result<String> {
        Ok(if self.output(0)?.shape == [Some(1)] { self.reshape(&x, &[1]) } else { x })
    }

    fn along(&self, op_type: &str, x: &str, axes: &[i64]) -> String {
        if axes.is_empty() {
            x.to_owned()
        } else {
            self.node(op_type, &[x, &self.constant_list(axes)])
        }
    }

    fn next_name(&self) -> String {
        let emitted = self.emitted.borrow();
        format!("{}/{}", self.label, emitted.nodes.len() + emitted.constants.len())
    }
}
