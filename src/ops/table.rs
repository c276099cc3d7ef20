//! The table of operators, by their names in ONNX.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::sync::Arc;

use super::*;
use crate::error::{Result, bail, ensure};
use crate::sort;

const FAMILIES: &[&[Definition]] = &[
    activation::DEFINITIONS,
    adaptive_pool::DEFINITIONS,
    arithmetic::DEFINITIONS,
    attention::DEFINITIONS,
    batch_norm::DEFINITIONS,
    cast::DEFINITIONS,
    concat::DEFINITIONS,
    constant::DEFINITIONS,
    control::DEFINITIONS,
    conv::DEFINITIONS,
    conv_transpose::DEFINITIONS,
    cumulative::DEFINITIONS,
    detector::DEFINITIONS,
    determinant::DEFINITIONS,
    dropout::DEFINITIONS,
    einsum::DEFINITIONS,
    exact_product::DEFINITIONS,
    fourier::DEFINITIONS,
    functions::DEFINITIONS,
    gated::DEFINITIONS,
    gather::DEFINITIONS,
    group_norm::DEFINITIONS,
    integer_conv::DEFINITIONS,
    loss::DEFINITIONS,
    matmul::DEFINITIONS,
    normalize::DEFINITIONS,
    pad::DEFINITIONS,
    patterns::DEFINITIONS,
    places::DEFINITIONS,
    pool::DEFINITIONS,
    quantize::DEFINITIONS,
    quantized::DEFINITIONS,
    ranking::DEFINITIONS,
    rearrange::DEFINITIONS,
    recurrent::DEFINITIONS,
    reduce::DEFINITIONS,
    reshape::DEFINITIONS,
    resize::DEFINITIONS,
    rnn::DEFINITIONS,
    scalar::DEFINITIONS,
    scatter::DEFINITIONS,
    segment::DEFINITIONS,
    selection::DEFINITIONS,
    signal_weights::DEFINITIONS,
    squared_error::DEFINITIONS,
    suppression::DEFINITIONS,
    view::DEFINITIONS,
    volume::DEFINITIONS,
];

/// The upper end of a range of inputs or outputs that has none.
pub const ANY_NUMBER: usize = usize::MAX;

pub type Built = Result<Arc<dyn Operator>>;

pub fn built(operator: impl Operator) -> Built {
    Ok(Arc::new(operator))
}

/// The dtypes of an operator's data, for the manual. Its `infer` is what checks them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Dtypes {
    /// `float32`, and the half types through it.
    Float32,
    /// Those and `float64`.
    Floats,
    Integers,
    Bool,
    Any,
    Other(&'static str),
}

/// What `docs/operators.md` says of an operator.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Notes {
    pub dtypes: Dtypes,
    pub gradient: &'static str,
    pub limits: &'static str,
}

/// A row of the table.
pub struct Definition {
    pub(super) op_type: &'static str,
    pub(super) notes: Notes,
    inputs: RangeInclusive<usize>,
    outputs: usize,
    attributes: &'static [&'static str],
    build: fn(&NodeSpec) -> Built,
}

impl Definition {
    /// An operator with one output and no attributes. The least number of inputs are required.
    pub const fn new(
        op_type: &'static str,
        inputs: RangeInclusive<usize>,
        build: fn(&NodeSpec) -> Built,
    ) -> Self {
        let notes = Notes { dtypes: Dtypes::Float32, gradient: "", limits: "" };
        Self { op_type, notes, inputs, outputs: 1, attributes: &[], build }
    }

    /// Tells the manual its dtypes, if they are not [`Dtypes::Float32`].
    pub const fn dtypes(self, dtypes: Dtypes) -> Self {
        Self { notes: Notes { dtypes, ..self.notes }, ..self }
    }

    /// Tells the manual that it has a gradient.
    pub const fn differentiable(self) -> Self {
        self.gradient("yes")
    }

    /// The same, where there is more to say than yes.
    pub const fn gradient(self, gradient: &'static str) -> Self {
        Self { notes: Notes { gradient, ..self.notes }, ..self }
    }

    /// Tells the manual, in Markdown, which of ONNX's forms of it are refused.
    pub const fn limits(self, limits: &'static str) -> Self {
        Self { notes: Notes { limits, ..self.notes }, ..self }
    }

    /// Names its attributes. Any other is refused, lest a misspelt one be ignored.
    pub const fn attributes(self, attributes: &'static [&'static str]) -> Self {
        Self { attributes, ..self }
    }

    /// Says how many outputs it has at most.
    pub const fn outputs(self, outputs: usize) -> Self {
        Self { outputs, ..self }
    }

    /// Says that it has as many outputs as its node does.
    pub const fn any_outputs(self) -> Self {
        Self { outputs: ANY_NUMBER, ..self }
    }

    fn check(&self, spec: &NodeSpec) -> Result<()> {
        let (least, most, given) = (*self.inputs.start(), *self.inputs.end(), spec.inputs.len());
        ensure!(given <= most, InvalidArgument, "it has {given} inputs; expected at most {most}");
        let required = if most == ANY_NUMBER { given.max(least) } else { least };
        if let Some(missing) = (0..required).find(|&index| !spec.has_input(index)) {
            bail!(InvalidArgument, "input {missing} is missing; it needs {required}");
        }
        ensure!(spec.outputs > 0, InvalidArgument, "it has no output");
        let extra = spec.used_outputs > self.outputs;
        ensure!(
            !extra,
            Unsupported,
            "output {} is used; only {} supported",
            spec.used_outputs - 1,
            if self.outputs == 1 {
                "the first is".to_owned()
            } else {
                format!("{} are", self.outputs)
            }
        );
        let known = self.attributes;
        match spec.attributes.values.keys().find(|name| !known.contains(&name.as_str())) {
            Some(name) => {
                bail!(InvalidArgument, "unknown attribute {name:?}; expected one of {known:?}")
            }
            None => Ok(()),
        }
    }
}

/// What a node says of its operator.
pub struct NodeSpec<'a> {
    pub attributes: Attributes<'a>,
    /// The inputs' names, empty for those left out.
    pub inputs: &'a [String],
    pub outputs: usize,
    /// How many outputs there are up to the last that anything reads.
    pub used_outputs: usize,
}

impl NodeSpec<'_> {
    pub fn has_input(&self, index: usize) -> bool {
        self.inputs.get(index).is_some_and(|name| !name.is_empty())
    }
}

pub(super) fn definitions() -> impl Iterator<Item = &'static Definition> {
    FAMILIES.iter().copied().flatten()
}

fn find(op_type: &str) -> Option<&'static Definition> {
    definitions().find(|definition| definition.op_type == op_type)
}

/// The operator types that graphs may use, in alphabetical order.
pub fn operators() -> impl Iterator<Item = &'static str> {
    let mut names = Vec::from_iter(definitions().map(|definition| definition.op_type));
    sort::ascending(&mut names);
    names.into_iter()
}

/// Fails, naming every operator type that Tenon lacks and how often it occurs.
pub fn ensure_supported<'a>(op_types: impl IntoIterator<Item = &'a str>) -> Result<()> {
    let missing = list_by_count(op_types.into_iter().filter(|op_type| find(op_type).is_none()));
    ensure!(missing.is_empty(), Unsupported, "unsupported operators: {missing}");
    Ok(())
}

/// Names each operator type once, with how often it occurs.
pub fn list_by_count<'a>(op_types: impl IntoIterator<Item = &'a str>) -> String {
    let mut counts = BTreeMap::new();
    for op_type in op_types {
        *counts.entry(op_type).or_insert(0) += 1;
    }
    let describe = |(op_type, count): (&&str, &usize)| match count {
        1 => op_type.escape_debug().to_string(),
        _ => format!("{} ({count} nodes)", op_type.escape_debug()),
    };
    Vec::from_iter(counts.iter().map(describe)).join(", ")
}

/// Checks a node's attributes and its numbers of inputs and outputs, and makes its operator.
pub fn build(op_type: &str, spec: &NodeSpec) -> Built {
    let Some(definition) = find(op_type) else { bail!(Unsupported, "there is no such operator") };
    definition.check(spec)?;
    (definition.build)(spec)
}
