//! A node's settings, and typed access to them.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::Subgraph;
use crate::error::{Result, ensure, error};
use crate::tensor::Tensor;

/// The value of one of a node's settings, as ONNX defines them for each operator.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Attribute {
    /// An integer, or a switch as 0 or 1.
    Int(i64),
    /// A list of integers, such as `pads`.
    Ints(Vec<i64>),
    /// A number, such as `epsilon`.
    Float(f32),
    /// A list of numbers.
    Floats(Vec<f32>),
    /// Text, such as a `mode`.
    String(String),
    /// A tensor on the CPU, whose memory the graph shares.
    Tensor(Tensor),
    /// A list of texts.
    Strings(Vec<String>),
    /// An `Arc` of a [`crate::Graph`], which may read the values of the graphs around it by name.
    Graph(Arc<dyn Subgraph>),
}

/// A node's settings, as an operator reads them.
#[derive(Clone, Copy)]
pub(crate) struct Attributes<'a> {
    pub values: &'a BTreeMap<String, Attribute>,
    /// The version of ONNX's operator set that gives them their meaning.
    pub opset: i64,
}

/// Defines a method that gives an attribute of one type, or `None` if it is absent.
macro_rules! getters {
    ($($method:ident -> $type:ty, $expected:literal, $pattern:pat => $value:expr;)+) => {$(
        pub fn $method(self, name: &str) -> Result<Option<$type>> {
            match self.values.get(name) {
                None => Ok(None),
                Some($pattern) => Ok(Some($value)),
                Some(other) => Err(error!(
                    InvalidArgument,
                    "attribute {name} is {other:?}; expected {}", $expected
                )),
            }
        }
    )+};
}

impl<'a> Attributes<'a> {
    getters! {
        int -> i64, "an integer", Attribute::Int(value) => *value;
        ints -> &'a [i64], "a list of integers", Attribute::Ints(values) => values;
        float -> f32, "a float", Attribute::Float(value) => *value;
        floats -> &'a [f32], "a list of floats", Attribute::Floats(values) => values;
        string -> &'a str, "a string", Attribute::String(text) => text;
        strings -> &'a [String], "a list of strings", Attribute::Strings(texts) => texts;
        tensor -> &'a Tensor, "a tensor", Attribute::Tensor(tensor) => tensor;
        graph -> &'a dyn Subgraph, "a graph", Attribute::Graph(graph) => &**graph;
    }

    pub fn required_int(self, name: &str) -> Result<i64> {
        self.int(name)?.ok_or_else(|| error!(InvalidArgument, "attribute {name} is missing"))
    }

    /// An integer that is at least 1. With no default, it is required.
    pub fn positive(self, name: &str, default: Option<i64>) -> Result<usize> {
        positive(name, self.int(name)?.or(default).map_or_else(|| self.required_int(name), Ok)?)
    }

    /// What a string stands for, among some choices of which the first is the default.
    pub fn choice<T: Copy>(self, name: &str, choices: &[(&str, T)]) -> Result<T> {
        let given = self.string(name)?.unwrap_or(choices[0].0);
        let found = choices.iter().find(|(known, _)| *known == given);
        found.map(|&(_, value)| value).ok_or_else(|| {
            let known = Vec::from_iter(choices.iter().map(|(known, _)| known));
            error!(InvalidArgument, "{name} is {given:?}; expected one of {known:?}")
        })
    }

    pub fn flag(self, name: &str, default: bool) -> Result<bool> {
        Ok(self.int(name)?.map_or(default, |value| value != 0))
    }
}

pub(super) fn positive(name: &str, value: i64) -> Result<usize> {
    ensure!(value > 0, InvalidArgument, "{name} is {value}; expected at least 1");
    Ok(value as usize)
}
