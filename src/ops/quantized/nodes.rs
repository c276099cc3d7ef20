//! ONNX Runtime's quantised operators. Each means a float operator, with a `DequantizeLinear`
//! before each operand and a `QuantizeLinear` after it.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::Role;
use crate::error::{Result, bail, ensure};
use crate::ops::builder::{Builder, Value};
use crate::ops::composite::Composite;
use crate::ops::operator::Operator;
use crate::ops::table::{self, ANY_NUMBER, Built, Definition, Dtypes, NodeSpec};
use crate::ops::{Attribute, Attributes, Cast};
use crate::tensor::{DType, Tensor};

const fn node(
    op_type: &'static str,
    inputs: std::ops::RangeInclusive<usize>,
    build: fn(&NodeSpec) -> Built,
) -> Definition {
    Definition::new(op_type, inputs, build)
        .dtypes(Dtypes::Other("int8, uint8"))
        .limits("not with `channels_last`")
}

pub const DEFINITIONS: &[Definition] = &[
    node("com.microsoft.QGemm", 5..=9, gemm).attributes(&["alpha", "transA", "transB"]).limits(""),
    node("com.microsoft.QLinearAdd", 2..=8, |spec| whole(spec, "Add", 0, 2)).limits(""),
    node("com.microsoft.QLinearAveragePool", 2..=5, |spec| whole(spec, "AveragePool", 0, 1))
        .attributes(&[
            "auto_pad",
            "ceil_mode",
            "channels_last",
            "count_include_pad",
            "dilations",
            "kernel_shape",
            "pads",
            "strides",
        ]),
    node("com.microsoft.QLinearConcat", 5..=ANY_NUMBER, concat).attributes(&["axis"]).limits(""),
    node("com.microsoft.QLinearGlobalAveragePool", 5..=5, |spec| {
        whole(spec, "GlobalAveragePool", 0, 1)
    })
    .attributes(&["channels_last"]),
    node("com.microsoft.QLinearLeakyRelu", 2..=5, |spec| whole(spec, "LeakyRelu", 0, 1))
        .attributes(&["alpha"])
        .limits(""),
    node("com.microsoft.QLinearMul", 2..=8, |spec| whole(spec, "Mul", 0, 2)).limits(""),
    node("com.microsoft.QLinearSigmoid", 2..=5, |spec| whole(spec, "Sigmoid", 0, 1)).limits(""),
    node("com.microsoft.QLinearSoftmax", 2..=5, |spec| whole(spec, "Softmax", 0, 1))
        .attributes(&["axis", "opset"])
        .limits(""),
    node("com.microsoft.QLinearWhere", 9..=9, |spec| whole(spec, "Where", 1, 2)).limits(""),
];

/// An operand of the float operator, by its place among the node's inputs.
#[derive(Clone, Copy)]
pub enum Part {
    Plain(usize),
    /// Its scale and its zero point follow it.
    Coded(usize),
    /// The same, and those may run along this axis.
    Weights(usize, i64),
    /// Integers whose scale is the product of the first two operands'.
    Bias(usize),
}

/// How a node is spelt out.
#[derive(Clone)]
pub struct Form {
    op_type: &'static str,
    operator: Arc<dyn Operator>,
    pub parts: Vec<Part>,
    /// The place of the output's scale, which its zero point follows. Without one it is in floats.
    pub output: usize,
}

impl Form {
    /// The float operator has the node's attributes, but for those that only the node takes.
    pub fn new(
        spec: &NodeSpec,
        op_type: &'static str,
        mut parts: Vec<Part>,
        output: usize,
    ) -> Result<Self> {
        ensure!(
            !spec.attributes.flag("channels_last", false)?,
            Unsupported,
            "channels_last is not supported"
        );
        parts.retain(|part| !matches!(*part, Part::Bias(at) if !spec.has_input(at)));
        let mut values = BTreeMap::new();
        for (name, value) in spec.attributes.values {
            if !["channels_last", "opset"].contains(&name.as_str()) {
                values.insert(name.clone(), value.clone());
            }
        }
        match (op_type, values.get("alpha")) {
            ("Gemm", Some(alpha)) => _ = values.insert("beta".into(), alpha.clone()),
            ("Softmax", _) if !values.contains_key("axis") => {
                _ = values.insert("axis".into(), Attribute::Int(-1))
            }
            _ => {}
        }
        let opset = spec.attributes.int("opset")?.unwrap_or(spec.attributes.opset);
        let (attributes, inputs) =
            (Attributes { values: &values, opset }, &vec![op_type.to_owned(); parts.len()]);
        let operator =
            table::build(op_type, &NodeSpec { attributes, inputs, outputs: 1, used_outputs: 1 })?;
        Ok(Self { op_type, operator, parts, output })
    }

    /// Adds the operations. It asks the builder about a value only if the last zero point is missing.
    pub fn spell_out(&self, builder: &mut dyn Builder, inputs: &[Option<Value>]) -> Result<Value> {
        let optional = |at: usize| inputs.get(at).copied().flatten();
        let required = |at: usize| match optional(at) {
            Some(value) => Ok(value),
            None => bail!(InvalidArgument, "input {at} is missing"),
        };
        let mut operands = Vec::new();
        for &part in &self.parts {
            operands.push(Some(match part {
                Part::Plain(at) => required(at)?,
                Part::Coded(at) | Part::Weights(at, _) => {
                    let axis = if let Part::Weights(_, axis) = part { axis } else { 1 };
                    let mut coded = vec![required(at)?, required(at + 1)?];
                    coded.extend(optional(at + 2));
                    builder.node("DequantizeLinear", &coded, &[("axis", Attribute::Int(axis))])?
                }
                Part::Bias(at) => {
                    let scale = builder.node("Mul", &[required(1)?, required(4)?], &[])?;
                    let units = builder.apply("Cast", Cast(Some(DType::F32)), &[required(at)?])?;
                    builder.node("Mul", &[units, scale], &[])?
                }
            }));
        }
        let result = builder.add(self.op_type, self.operator.clone(), operands)?[0];
        if self.op_type == "Gemm" && optional(self.output).is_none() {
            return Ok(result);
        }
        let zero = match optional(self.output + 1) {
            Some(zero) => zero,
            None if builder.operand(required(0)?).dtype == DType::I8 => {
                builder.constant(Tensor::from_vec(&[], vec![0_i8])?)
            }
            None => builder.constant(Tensor::from_vec(&[], vec![0_u8])?),
        };
        builder.node("QuantizeLinear", &[result, required(self.output)?, zero], &[])
    }

    fn built(self) -> Built {
        let role = Role::Whole(self.clone());
        Composite::new(move |builder, inputs| self.spell_out(builder, inputs.all()))
            .exact()
            .in_role(Some(role))
            .built()
    }
}

/// A node whose inputs are some plain operands, some coded ones, and then the output's coding.
fn whole(spec: &NodeSpec, op_type: &'static str, plain: usize, coded: usize) -> Built {
    let parts =
        (0..plain).map(Part::Plain).chain((0..coded).map(|index| Part::Coded(plain + 3 * index)));
    Form::new(spec, op_type, parts.collect(), plain + 3 * coded)?.built()
}

fn concat(spec: &NodeSpec) -> Built {
    let parts = (2..spec.inputs.len()).step_by(3).map(Part::Coded);
    Form::new(spec, "Concat", parts.collect(), 0)?.built()
}

fn gemm(spec: &NodeSpec) -> Built {
    let columns = i64::from(!spec.attributes.flag("transB", false)?);
    Form::new(spec, "Gemm", vec![Part::Coded(0), Part::Weights(3, columns), Part::Bias(6)], 7)?
        .built()
}
