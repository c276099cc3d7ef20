//! Linear quantisation, and the operators that take and give quantised tensors.

use std::sync::Arc;

use super::builder::{Builder, Value};
use super::cast::dtype_attribute;
use super::composite::{Arguments, Composite};
use super::exact_product::integer_product;
use super::inputs::{checked_axis, ensure_fits};
use super::integer_conv::IntegerConv;
use super::plain::Plain;
use super::quantize_kernels::{dequantizer, dividing_quantizer, dynamic, quantizer};
use super::quantized::{ByteMap, Coding, Form, Part, Role};
use super::table::{Built, Definition, Dtypes, NodeSpec};
use super::{Attribute, Inputs, conv};
use crate::error::{Result, ensure};
use crate::tensor::DType;

const BYTES: Dtypes = Dtypes::Other("int8, uint8");

pub const DEFINITIONS: &[Definition] = &[
    Definition::new("DequantizeLinear", 2..=3, dequantize)
        .attributes(&["axis", "block_size", "output_dtype"])
        .dtypes(Dtypes::Other("integers to floats")),
    Definition::new("DynamicQuantizeLinear", 1..=1, |_| Plain::new("quantize", dynamic).built())
        .outputs(3)
        .dtypes(Dtypes::Other("float32 to uint8")),
    Definition::new("QLinearConv", 8..=9, linear_conv)
        .attributes(conv::ATTRIBUTES)
        .dtypes(BYTES)
        .limits("one or two spatial axes"),
    Definition::new("QLinearMatMul", 8..=8, |spec| {
        let form = Form::new(spec, "MatMul", vec![Part::Coded(0), Part::Weights(3, -1)], 6)?;
        Composite::new(linear_product).exact().in_role(Some(Role::Whole(form))).built()
    })
    .dtypes(BYTES),
    // `saturate` concerns only 8-bit floats, which are refused as dtypes.
    Definition::new("QuantizeLinear", 2..=3, quantize)
        .attributes(&["axis", "block_size", "output_dtype", "precision", "saturate"])
        .dtypes(Dtypes::Other("floats to 8-bit and 16-bit integers")),
];

/// Which elements share a scale and a zero point.
#[derive(Clone, Copy)]
struct Granularity {
    axis: i64,
    /// 0 unless there are blocks.
    block: usize,
}

impl Granularity {
    fn new(spec: &NodeSpec) -> Result<Self> {
        let block = spec.attributes.int("block_size")?.unwrap_or(0);
        ensure!(block >= 0, InvalidArgument, "block_size is {block}; expected at least 0");
        Ok(Self { axis: spec.attributes.int("axis")?.unwrap_or(1), block: block as usize })
    }

    /// Makes scales or zero points broadcast to `shape`.
    fn spread(self, builder: &mut dyn Builder, value: Value, shape: &[usize]) -> Result<Value> {
        let own = builder.shape(value);
        if own.iter().all(|&size| size == 1) {
            return builder.reshape(value, &[]);
        }
        let axis = checked_axis(self.axis, shape.len())?;
        let mut expected = vec![shape[axis]];
        if self.block > 0 {
            expected =
                [&shape[..axis], &[shape[axis].div_ceil(self.block)], &shape[axis + 1..]].concat();
        }
        ensure!(
            own == expected,
            InvalidArgument,
            "a scale or zero point has shape {own:?}; expected [] or {expected:?}"
        );
        if self.block == 0 {
            expected.resize(shape.len() - axis, 1);
            return builder.reshape(value, &expected);
        }
        if shape.contains(&0) {
            return builder.reshape(value, shape);
        }
        let positions = builder.positions(shape[axis])?;
        let operands = [positions, builder.ints([self.block])?];
        let blocks = builder.node("Div", &operands, &[])?;
        builder.node("Gather", &[value, blocks], &[("axis", Attribute::Int(axis as i64))])
    }

    /// The scale and the zero point of each element of the first input.
    fn parameters(self, builder: &mut dyn Builder, inputs: &Arguments) -> Result<[Value; 2]> {
        let shape = builder.shape(inputs.at(0));
        let zero = inputs.get(2).map_or_else(|| builder.ints([0]), Ok)?;
        Ok([self.spread(builder, inputs.at(1), &shape)?, self.spread(builder, zero, &shape)?])
    }
}

fn dequantize(spec: &NodeSpec) -> Built {
    let (granularity, stated) = (Granularity::new(spec)?, dtype_attribute(spec, "output_dtype")?);
    let rule = move |builder: &mut dyn Builder, inputs: &Arguments| {
        let operands = inputs.operands(builder);
        let source = Inputs(vec![operands.get(0), operands.get(2)]).common_dtype()?;
        let dtype = stated.unwrap_or(operands[1].dtype);
        ensure!(
            dtype.is_float() && !source.is_float(),
            InvalidArgument,
            "it takes {source} to {dtype}; expected integers to floats"
        );
        let [scale, zero] = granularity.parameters(builder, inputs)?;
        builder.apply("Dequantize", dequantizer(source, dtype), &[inputs.at(0), scale, zero])
    };
    let is_plain = granularity.block == 0 && stated.is_none_or(|dtype| dtype == DType::F32);
    let role = is_plain.then_some(Role::Dequantize { axis: granularity.axis });
    Composite::new(rule).exact().in_role(role).built()
}

fn quantize(spec: &NodeSpec) -> Built {
    let (granularity, stated) = (Granularity::new(spec)?, dtype_attribute(spec, "output_dtype")?);
    let precision = dtype_attribute(spec, "precision")?;
    let rule = move |builder: &mut dyn Builder, inputs: &Arguments| {
        let operands = inputs.operands(builder);
        let dtype = operands.get(2).map(|zero| zero.dtype).or(stated).unwrap_or(DType::U8);
        ensure!(
            stated.is_none_or(|stated| stated == dtype),
            InvalidArgument,
            "output_dtype differs from the zero point's {dtype}"
        );
        // An integer scale still means a true division.
        let precision =
            Some(precision.unwrap_or(operands[1].dtype)).filter(|dtype| dtype.is_float());
        let precision = precision.unwrap_or(DType::F64);
        let takes_floats =
            [operands[0].dtype, precision, dtype] == [DType::F32, DType::F32, DType::U8];
        if let Some(coding) = constant_coding(&operands).filter(|_| takes_floats) {
            return builder.apply("Quantize", ByteMap::Quantize(coding), &[inputs.at(0)]);
        }
        let [scale, zero] = granularity.parameters(builder, inputs)?;
        let operands = [builder.cast(inputs.at(0), precision)?, builder.cast(scale, precision)?];
        if let Some(quantizer) = dividing_quantizer(dtype).filter(|_| precision == DType::F32) {
            return builder.apply("Quantize", quantizer, &[operands[0], operands[1], zero]);
        }
        let operands = [builder.node("Div", &operands, &[])?, builder.ints([1])?];
        let one = builder.reshape(operands[1], &[])?;
        round(builder, dtype, [operands[0], one, zero])
    };
    let is_plain = granularity.block == 0 && stated.is_none() && precision.is_none();
    Composite::new(rule).exact().in_role(is_plain.then_some(Role::Quantize)).built()
}

fn constant_coding(operands: &Inputs) -> Option<Coding> {
    let zero = operands.get(2).map_or(Some(None), |zero| zero.constant.map(Some))?;
    Coding::new(operands[1].constant?, zero)
}

/// Rounds the product of two values, adds a zero point, and saturates to `dtype`.
fn round(builder: &mut dyn Builder, dtype: DType, operands: [Value; 3]) -> Result<Value> {
    let quantizer = quantizer(builder.operand(operands[0]).dtype, dtype)?;
    builder.apply("Quantize", quantizer, &operands)
}

/// A `ConvInteger` or `MatMulInteger`, which gives the exact sums of the operator `op_type`.
pub fn integer_form(spec: &NodeSpec, op_type: &str, operator: Plain) -> Built {
    let floats = super::build(op_type, &NodeSpec { inputs: &spec.inputs[..2], ..*spec })?;
    let operator = Arc::new(operator);
    let rule = move |builder: &mut dyn Builder, inputs: &Arguments| {
        Ok(builder.add("Sums", operator.clone(), inputs.all().to_vec())?[0])
    };
    Composite::new(rule).exact().in_role(Some(Role::Sums(floats))).built()
}

/// The integer sums of a `QLinear` operator, whose two operands each come with a scale and a zero.
fn sums(
    builder: &mut dyn Builder,
    name: &str,
    operator: Plain,
    inputs: &Arguments,
) -> Result<Value> {
    builder.apply(name, operator, &[0, 3, 2, 5].map(|index| inputs.at(index)))
}

/// Quantises those sums, given the operands' scales in shapes that broadcast to theirs.
fn rescale(
    builder: &mut dyn Builder,
    sums: Value,
    scales: [Value; 2],
    inputs: &Arguments,
) -> Result<Value> {
    let operands = [builder.node("Mul", &scales, &[])?, inputs.at(6)];
    let (factor, zero) = (builder.node("Div", &operands, &[])?, inputs.at(7));
    for (name, value) in [("a scale", factor), ("the output's zero point", zero)] {
        ensure_fits(name, &builder.shape(value), &builder.shape(sums))?;
    }
    let dtype = builder.operand(zero).dtype;
    round(builder, dtype, [sums, factor, zero])
}

fn linear_product(builder: &mut dyn Builder, inputs: &Arguments) -> Result<Value> {
    let sums = sums(builder, "MatMulInteger", integer_product(), inputs)?;
    // A plain list has a scale for each row.
    let first = match builder.shape(inputs.at(1))[..] {
        [rows] if rows > 1 => builder.reshape(inputs.at(1), &[rows, 1])?,
        _ => inputs.at(1),
    };
    rescale(builder, sums, [first, inputs.at(4)], inputs)
}

fn linear_conv(spec: &NodeSpec) -> Built {
    let conv = IntegerConv::new(spec)?;
    let rule = move |builder: &mut dyn Builder, inputs: &Arguments| {
        let mut sums = sums(builder, "ConvInteger", conv.clone().operator(), inputs)?;
        let (by_filter, shape) = (Granularity { axis: 1, block: 0 }, builder.shape(sums));
        if let Some(bias) = inputs.get(8) {
            let bias = by_filter.spread(builder, bias, &shape)?;
            sums = builder.node("Add", &[sums, bias], &[])?;
        }
        let scales =
            [builder.reshape(inputs.at(1), &[])?, by_filter.spread(builder, inputs.at(4), &shape)?];
        rescale(builder, sums, scales, inputs)
    };
    let form =
        Form::new(spec, "Conv", vec![Part::Coded(0), Part::Weights(3, 0), Part::Bias(8)], 6)?;
    Composite::new(rule).exact().in_role(Some(Role::Whole(form))).built()
}
