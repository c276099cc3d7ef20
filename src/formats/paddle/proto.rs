//! The messages of Paddle's schema, with only the fields that Tenon reads. Others are skipped.

use prost::Message;

use crate::formats::footprint::Field::{Integers, Part, Times};
use crate::formats::footprint::Schema;

/// The tags here are those of the structs below.
pub static PROGRAM: Schema = Schema::of::<Program>(&[(1, Part(&BLOCK))]);
static BLOCK: Schema = Schema::of::<Block>(&[(3, Part(&VARIABLE)), (4, Part(&OPERATION))]);
static VARIABLE: Schema = Schema::of::<Variable>(&[(2, Part(&VARIABLE_TYPE))]);
static VARIABLE_TYPE: Schema = Schema::of::<VariableType>(&[(3, Part(&DENSE))]);
static DENSE: Schema = Schema::of::<Dense>(&[(1, Part(&TENSOR))]);
pub static TENSOR: Schema = Schema::of::<Tensor>(&[(2, Integers(size_of::<Option<usize>>()))]);
static OPERATION: Schema =
    Schema::of::<Operation>(&[(1, Part(&SLOT)), (2, Part(&SLOT)), (4, Part(&ATTRIBUTE))]);
static SLOT: Schema = Schema::of::<Slot>(&[]);
static ATTRIBUTE: Schema = Schema::of::<Attribute>(&[
    (3, Integers(SETTING)),
    (4, Times(SETTING / 4)),
    (5, Times(3)),
    (6, Integers(SETTING)),
    (7, Times(SETTING / 4)),
    (10, Integers(SETTING)),
    (11, Integers(SETTING)),
    (13, Integers(SETTING)),
    (15, Integers(SETTING)),
    (16, Times(SETTING / 8)),
    (19, Times(SETTING / 8)),
    (20, Part(&SCALAR)),
    (21, Part(&SCALAR)),
]);
static SCALAR: Schema = Schema::of::<Scalar>(&[]);
/// What each number of an attribute becomes.
const SETTING: usize = size_of::<crate::tensor::Scalar>();

#[derive(Clone, Message)]
pub struct Program {
    #[prost(message, repeated, tag = "1")]
    pub blocks: Vec<Block>,
    #[prost(message, optional, tag = "4")]
    pub version: Option<Version>,
}

#[derive(Clone, Message)]
pub struct Version {
    /// That of the Paddle which wrote it, such as 2006002.
    #[prost(int64, tag = "1")]
    pub number: i64,
}

#[derive(Clone, Message)]
pub struct Block {
    #[prost(message, repeated, tag = "3")]
    pub variables: Vec<Variable>,
    #[prost(message, repeated, tag = "4")]
    pub operations: Vec<Operation>,
}

#[derive(Clone, Message)]
pub struct Variable {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(message, optional, tag = "2")]
    pub variable_type: Option<VariableType>,
    #[prost(bool, tag = "3")]
    pub persistable: bool,
}

#[derive(Clone, Message)]
pub struct VariableType {
    #[prost(message, optional, tag = "3")]
    pub dense: Option<Dense>,
}

#[derive(Clone, Message)]
pub struct Dense {
    #[prost(message, optional, tag = "1")]
    pub tensor: Option<Tensor>,
}

#[derive(Clone, Message)]
pub struct Tensor {
    #[prost(int32, tag = "1")]
    pub dtype: i32,
    #[prost(int64, repeated, tag = "2")]
    pub dims: Vec<i64>,
}

#[derive(Clone, Message)]
pub struct Operation {
    #[prost(message, repeated, tag = "1")]
    pub inputs: Vec<Slot>,
    #[prost(message, repeated, tag = "2")]
    pub outputs: Vec<Slot>,
    #[prost(string, tag = "3")]
    pub kind: String,
    #[prost(message, repeated, tag = "4")]
    pub attributes: Vec<Attribute>,
}

#[derive(Clone, Message)]
pub struct Slot {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(string, repeated, tag = "2")]
    pub variables: Vec<String>,
}

/// One field holds the value. A single number is read as a list, which is encoded alike.
#[derive(Clone, Message)]
pub struct Attribute {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(int32, repeated, tag = "3")]
    pub int: Vec<i32>,
    #[prost(float, repeated, tag = "4")]
    pub float: Vec<f32>,
    #[prost(bytes = "vec", optional, tag = "5")]
    pub string: Option<Vec<u8>>,
    #[prost(int32, repeated, tag = "6")]
    pub ints: Vec<i32>,
    #[prost(float, repeated, tag = "7")]
    pub floats: Vec<f32>,
    #[prost(int32, repeated, tag = "10")]
    pub flag: Vec<i32>,
    #[prost(int32, repeated, tag = "11")]
    pub flags: Vec<i32>,
    #[prost(int64, repeated, tag = "13")]
    pub long: Vec<i64>,
    #[prost(int64, repeated, tag = "15")]
    pub longs: Vec<i64>,
    #[prost(double, repeated, tag = "16")]
    pub doubles: Vec<f64>,
    #[prost(string, repeated, tag = "17")]
    pub variable: Vec<String>,
    #[prost(string, repeated, tag = "18")]
    pub variables: Vec<String>,
    #[prost(double, repeated, tag = "19")]
    pub double: Vec<f64>,
    #[prost(message, repeated, tag = "20")]
    pub scalar: Vec<Scalar>,
    #[prost(message, repeated, tag = "21")]
    pub scalars: Vec<Scalar>,
}

#[derive(Clone, Message)]
pub struct Scalar {
    #[prost(bool, tag = "2")]
    pub flag: bool,
    #[prost(int64, optional, tag = "3")]
    pub long: Option<i64>,
    #[prost(double, optional, tag = "4")]
    pub double: Option<f64>,
}
