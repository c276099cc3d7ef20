//! The messages of ONNX's schema, with only the fields that Tenon reads. Others are skipped.

use bytes::Bytes;
use prost::Message;

use crate::formats::footprint::Field::{Integers, Part, Times};
use crate::formats::footprint::Schema;

/// The tags here are those of the structs below.
pub static MODEL: Schema = Schema::of::<Model>(&[
    (7, Part(&GRAPH)),
    (8, Part(&OPERATOR_SET)),
    (14, Part(&PROPERTY)),
    (25, Part(&FUNCTION)),
]);
static OPERATOR_SET: Schema = Schema::of::<OperatorSet>(&[]);
static PROPERTY: Schema = Schema::of::<Property>(&[(1, Times(LOSSY)), (2, Times(LOSSY))]);
static FUNCTION: Schema =
    Schema::of::<Function>(&[(7, Part(&NODE)), (9, Part(&OPERATOR_SET)), (11, Part(&ATTRIBUTE))]);
static GRAPH: Schema = Schema::of::<Graph>(&[
    (1, Part(&NODE)),
    (5, Part(&TENSOR)),
    (11, Part(&VALUE_INFO)),
    (12, Part(&VALUE_INFO)),
]);
pub static NODE: Schema = Schema::of::<Node>(&[(5, Part(&ATTRIBUTE))]);
pub static ATTRIBUTE: Schema = Schema::of::<Attribute>(&[
    (4, Times(LOSSY)),
    (5, Part(&TENSOR)),
    (6, Part(&GRAPH)),
    (8, Integers(8)),
    (9, Times(LOSSY)),
]);
static TENSOR: Schema = Schema::of::<Tensor>(&[
    (1, Integers(8)),
    (5, Integers(4)),
    (7, Integers(8)),
    (9, Times(0)),
    (11, Integers(8)),
    (13, Part(&ENTRY)),
]);
static ENTRY: Schema = Schema::of::<Entry>(&[]);
static VALUE_INFO: Schema = Schema::of::<ValueInfo>(&[(2, Part(&TYPE))]);
static TYPE: Schema = Schema::of::<Type>(&[(1, Part(&TENSOR_TYPE))]);
static TENSOR_TYPE: Schema = Schema::of::<TensorType>(&[(2, Part(&SHAPE))]);
static SHAPE: Schema = Schema::of::<Shape>(&[(1, Part(&DIMENSION))]);
static DIMENSION: Schema = Schema::of::<Dimension>(&[]);
/// A byte that is not UTF-8 becomes a character of three.
const LOSSY: usize = 3;

#[derive(Clone, Message)]
pub struct Model {
    #[prost(int64, tag = "1")]
    pub ir_version: i64,
    #[prost(message, optional, tag = "7")]
    pub graph: Option<Graph>,
    #[prost(message, repeated, tag = "8")]
    pub opset_import: Vec<OperatorSet>,
    #[prost(message, repeated, tag = "14")]
    pub metadata_props: Vec<Property>,
    #[prost(message, repeated, tag = "25")]
    pub functions: Vec<Function>,
}

#[derive(Clone, Message)]
pub struct Function {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(string, repeated, tag = "4")]
    pub input: Vec<String>,
    #[prost(string, repeated, tag = "5")]
    pub output: Vec<String>,
    #[prost(message, repeated, tag = "7")]
    pub node: Vec<Node>,
    #[prost(message, repeated, tag = "9")]
    pub opset_import: Vec<OperatorSet>,
    #[prost(string, tag = "10")]
    pub domain: String,
    /// The schema's `attribute_proto`.
    #[prost(message, repeated, tag = "11")]
    pub defaults: Vec<Attribute>,
    #[prost(string, tag = "13")]
    pub overload: String,
}

/// Read as bytes, so that text in another encoding does not keep a model from loading.
#[derive(Clone, Message)]
pub struct Property {
    #[prost(bytes = "bytes", tag = "1")]
    pub key: Bytes,
    #[prost(bytes = "bytes", tag = "2")]
    pub value: Bytes,
}

#[derive(Clone, Message)]
pub struct OperatorSet {
    #[prost(string, tag = "1")]
    pub domain: String,
    #[prost(int64, tag = "2")]
    pub version: i64,
}

#[derive(Clone, Message)]
pub struct Graph {
    #[prost(message, repeated, tag = "1")]
    pub node: Vec<Node>,
    #[prost(message, repeated, tag = "5")]
    pub initializer: Vec<Tensor>,
    #[prost(message, repeated, tag = "11")]
    pub input: Vec<ValueInfo>,
    #[prost(message, repeated, tag = "12")]
    pub output: Vec<ValueInfo>,
    /// Left encoded, as only their presence matters.
    #[prost(bytes = "bytes", repeated, tag = "15")]
    pub sparse_initializer: Vec<Bytes>,
}

#[derive(Clone, Message)]
pub struct Node {
    #[prost(string, repeated, tag = "1")]
    pub input: Vec<String>,
    #[prost(string, repeated, tag = "2")]
    pub output: Vec<String>,
    #[prost(string, tag = "3")]
    pub name: String,
    #[prost(string, tag = "4")]
    pub op_type: String,
    #[prost(message, repeated, tag = "5")]
    pub attribute: Vec<Attribute>,
    #[prost(string, tag = "7")]
    pub domain: String,
    #[prost(string, tag = "8")]
    pub overload: String,
}

#[derive(Clone, Message)]
pub struct Attribute {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(float, tag = "2")]
    pub float: f32,
    #[prost(int64, tag = "3")]
    pub int: i64,
    #[prost(bytes = "bytes", tag = "4")]
    pub string: Bytes,
    #[prost(message, optional, boxed, tag = "5")]
    pub tensor: Option<Box<Tensor>>,
    #[prost(message, optional, boxed, tag = "6")]
    pub graph: Option<Box<Graph>>,
    #[prost(float, repeated, tag = "7")]
    pub floats: Vec<f32>,
    #[prost(int64, repeated, tag = "8")]
    pub ints: Vec<i64>,
    #[prost(bytes = "bytes", repeated, tag = "9")]
    pub strings: Vec<Bytes>,
    /// Which of the fields holds the value: one of [`attribute_type`].
    #[prost(int32, tag = "20")]
    pub value_type: i32,
    /// In a function, the attribute of the call that gives the value.
    #[prost(string, tag = "21")]
    pub reference: String,
}

pub mod attribute_type {
    pub const FLOAT: i32 = 1;
    pub const INT: i32 = 2;
    pub const STRING: i32 = 3;
    pub const TENSOR: i32 = 4;
    pub const GRAPH: i32 = 5;
    pub const FLOATS: i32 = 6;
    pub const INTS: i32 = 7;
    pub const STRINGS: i32 = 8;
    pub const SPARSE_TENSOR: i32 = 11;
}

#[derive(Clone, Message)]
pub struct Tensor {
    #[prost(int64, repeated, tag = "1")]
    pub dims: Vec<i64>,
    #[prost(int32, tag = "2")]
    pub data_type: i32,
    #[prost(float, repeated, tag = "4")]
    pub float_data: Vec<f32>,
    #[prost(int32, repeated, tag = "5")]
    pub int32_data: Vec<i32>,
    #[prost(int64, repeated, tag = "7")]
    pub int64_data: Vec<i64>,
    #[prost(string, tag = "8")]
    pub name: String,
    /// A part of the buffer that was decoded, and not a copy.
    #[prost(bytes = "bytes", tag = "9")]
    pub raw_data: Bytes,
    #[prost(double, repeated, tag = "10")]
    pub double_data: Vec<f64>,
    #[prost(uint64, repeated, tag = "11")]
    pub uint64_data: Vec<u64>,
    #[prost(message, repeated, tag = "13")]
    pub external_data: Vec<Entry>,
    /// The schema's `data_location`, whose values are 0 and 1.
    #[prost(bool, tag = "14")]
    pub is_external: bool,
}

#[derive(Clone, Message)]
pub struct Entry {
    #[prost(string, tag = "1")]
    pub key: String,
    #[prost(string, tag = "2")]
    pub value: String,
}

#[derive(Clone, Message)]
pub struct ValueInfo {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(message, optional, tag = "2")]
    pub value_type: Option<Type>,
}

#[derive(Clone, Message)]
pub struct Type {
    /// Absent for sequences, maps, optional values and sparse tensors.
    #[prost(message, optional, tag = "1")]
    pub tensor_type: Option<TensorType>,
}

#[derive(Clone, Message)]
pub struct TensorType {
    #[prost(int32, tag = "1")]
    pub elem_type: i32,
    #[prost(message, optional, tag = "2")]
    pub shape: Option<Shape>,
}

#[derive(Clone, Message)]
pub struct Shape {
    #[prost(message, repeated, tag = "1")]
    pub dim: Vec<Dimension>,
}

#[derive(Clone, Message)]
pub struct Dimension {
    /// Absent if the size is symbolic or unknown.
    #[prost(int64, optional, tag = "1")]
    pub dim_value: Option<i64>,
}
