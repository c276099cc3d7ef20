//! What both kinds of model file say.

use std::collections::{BTreeMap, HashMap};
use std::fmt::Display;

use crate::error::{Error, Result, ensure, error};
use crate::graph::ValueInfo;
use crate::tensor::{DType, MAX_RANK, Scalar};

/// The two kinds of file name their operators differently.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dialect {
    Pdmodel,
    Json,
}

pub struct Program {
    pub dialect: Dialect,
    /// Paddle 3 changed what a few operators mean.
    pub predates_paddle_3: bool,
    /// What is declared of each dense tensor. A dtype that Tenon lacks is left out.
    pub variables: HashMap<String, ValueInfo>,
    pub parameters: Vec<String>,
    pub inputs: Vec<String>,
    /// In the order that they run. A variable may be written more than once.
    pub operations: Vec<Operation>,
    pub outputs: Vec<Output>,
}

impl Program {
    pub fn new(dialect: Dialect) -> Self {
        let (variables, parameters, inputs, operations, outputs) = Default::default();
        Self {
            dialect,
            predates_paddle_3: false,
            variables,
            parameters,
            inputs,
            operations,
            outputs,
        }
    }

    pub fn variable(&self, name: &str) -> Result<&ValueInfo> {
        let found = self.variables.get(name);
        found.ok_or_else(|| error!(InvalidData, "{name:?} is not declared as a dense tensor"))
    }
}

pub struct Output {
    pub name: String,
    pub variable: String,
}

pub struct Operation {
    pub kind: String,
    pub inputs: Vec<Slot>,
    pub outputs: Vec<Slot>,
    pub attributes: BTreeMap<String, Setting>,
}

/// An operand: no variable, one or a list. In a `.json` file it has only a position, and no name.
pub struct Slot {
    pub name: String,
    pub variables: Vec<String>,
}

/// An attribute's value. Booleans are numbers, and one number is a list of one.
pub enum Setting {
    Numbers(Vec<Scalar>),
    Text(String),
}

/// Paddle's code for each dtype, and its name in a `.json` file.
const DTYPES: [(i32, &str, DType); 10] = [
    (0, "bool", DType::Bool),
    (1, "i16", DType::I16),
    (2, "i32", DType::I32),
    (3, "i64", DType::I64),
    (4, "f16", DType::F16),
    (5, "f32", DType::F32),
    (6, "f64", DType::F64),
    (20, "ui8", DType::U8),
    (21, "i8", DType::I8),
    (22, "bf16", DType::BF16),
];

pub fn dtype_of_code(code: i32) -> Option<DType> {
    DTYPES.iter().find(|row| row.0 == code).map(|row| row.2)
}

pub fn dtype_of_name(name: &str) -> Option<DType> {
    DTYPES.iter().find(|row| row.1 == name).map(|row| row.2)
}

/// A shape in which a negative size may change from run to run.
pub fn declared_shape(sizes: &[i64]) -> Result<Vec<Option<usize>>> {
    let rank = sizes.len();
    ensure!(rank <= MAX_RANK, InvalidData, "a tensor has {rank} axes; expected at most {MAX_RANK}");
    Ok(sizes.iter().map(|&size| size.try_into().ok()).collect())
}

pub fn damaged(cause: impl Display) -> Error {
    error!(InvalidData, "it is truncated, damaged or not a Paddle model: {cause}")
}
