//! One operation's operands and attributes, as its rule reads them.
//!
//! What one format has as an attribute, the other may have as an operand or under another name. So a
//! name here may be several joined by bars, and an operand that is a constant passes for an attribute.

use std::cell::{OnceCell, RefCell};

use super::Translator;
use super::emit::Emitted;
use super::rule::Rule;
use crate::error::{Error, Result, bail, ensure, error};
use crate::formats::paddle::program::{Operation, Program, Setting};
use crate::graph::ValueInfo;
use crate::tensor::{DType, Scalar};

pub struct Call<'a> {
    translator: &'a Translator<'a>,
    operation: &'a Operation,
    rule: &'a Rule,
    /// What the names of its values start with.
    pub(super) label: String,
    pub(super) emitted: RefCell<Emitted>,
    /// Why there was no room for all that it emits.
    refusal: OnceCell<Error>,
}

/// A tensor, with what the program declares of it.
#[derive(Clone, Copy)]
pub struct Operand<'a> {
    pub name: &'a str,
    pub dtype: DType,
    pub shape: &'a [Option<usize>],
    elements: Option<&'a [Scalar]>,
}

impl<'a> Operand<'a> {
    fn declared(info: &'a ValueInfo) -> Result<Self> {
        let (name, Some(dtype), Some(shape)) = (&info.name, info.dtype, &info.shape) else {
            bail!(Unsupported, "{:?} has a dtype that Tenon lacks, or no rank", info.name);
        };
        Ok(Self { name, dtype, shape, elements: None })
    }

    pub fn rank(&self) -> i64 {
        self.shape.len() as i64
    }

    /// Checks an axis, which counts from the end if negative.
    pub fn axis(&self, axis: i64) -> Result<i64> {
        Ok(crate::ops::checked_axis(axis, self.shape.len())? as i64)
    }
}

impl<'a> Call<'a> {
    pub(super) fn new(
        translator: &'a Translator<'a>,
        operation: &'a Operation,
        rule: &'a Rule,
        label: String,
    ) -> Self {
        let (emitted, refusal) = Default::default();
        Self { translator, operation, rule, label, emitted, refusal }
    }

    pub(super) fn into_emitted(self) -> Result<Emitted> {
        self.refusal.into_inner().map_or(Ok(self.emitted.into_inner()), Err)
    }

    /// Counts bytes that are about to be emitted. Once there is no room, the rule runs on with empty
    /// names, and [`Self::into_emitted`] fails.
    pub(super) fn has_room(&self, bytes: usize) -> bool {
        if self.refusal.get().is_none()
            && let Err(error) = self.translator.expansion.spend(bytes)
        {
            self.refusal.get_or_init(|| error);
        }
        self.refusal.get().is_none()
    }

    pub fn program(&self) -> &'a Program {
        self.translator.program
    }

    pub fn inputs(&self, name: &str) -> Result<Vec<Operand<'a>>> {
        let operand = |variable: &String| {
            let (name, elements) = self.translator.value(variable)?;
            let declared = Operand::declared(self.translator.program.variable(variable)?)?;
            Ok(Operand { name, elements, ..declared })
        };
        self.rule.input_variables(self.operation, name).iter().map(operand).collect()
    }

    pub fn optional(&self, name: &str) -> Result<Option<Operand<'a>>> {
        Ok(self.inputs(name)?.first().copied())
    }

    pub fn input(&self, name: &str) -> Result<Operand<'a>> {
        self.optional(name)?.ok_or_else(|| missing(name))
    }

    pub fn has_input(&self, name: &str) -> bool {
        !self.rule.input_variables(self.operation, name).is_empty()
    }

    /// What is declared of an output.
    pub fn output(&self, index: usize) -> Result<Operand<'a>> {
        let variable = self.rule.output_variables(self.operation).get(index).copied();
        Operand::declared(self.translator.program.variable(variable.unwrap_or_default())?)
    }

    pub fn output_count(&self) -> usize {
        self.rule.output_variables(self.operation).len()
    }

    pub fn text(&self, name: &str, default: &'a str) -> &'a str {
        match self.attribute(name) {
            Some(Setting::Text(text)) => text,
            _ => default,
        }
    }

    /// Whether the numbers of that name are known only when the model runs.
    pub fn is_computed(&self, name: &str) -> Result<bool> {
        Ok(self.inputs(name)?.iter().any(|operand| operand.elements.is_none()))
    }

    /// Empty if there are none.
    pub fn numbers(&self, name: &str) -> Result<Vec<Scalar>> {
        ensure!(!self.is_computed(name)?, Unsupported, "{name} is computed; expected a constant");
        if self.has_input(name) {
            let elements = self.inputs(name)?.into_iter().filter_map(|operand| operand.elements);
            let count: usize = elements.clone().map(<[Scalar]>::len).sum();
            self.translator.expansion.spend(count.saturating_mul(2 * size_of::<Scalar>()))?;
            return Ok(elements.flatten().copied().collect());
        }
        match self.attribute(name) {
            Some(Setting::Numbers(numbers)) => Ok(numbers.clone()),
            Some(Setting::Text(text)) => bail!(InvalidData, "{name} is {text:?}; expected numbers"),
            None => Ok(Vec::new()),
        }
    }

    pub fn ints(&self, name: &str) -> Result<Vec<i64>> {
        let int = |number| match number {
            Scalar::Int(int) => int as i64,
            Scalar::Float(float) => float as i64,
        };
        Ok(self.numbers(name)?.into_iter().map(int).collect())
    }

    pub fn floats(&self, name: &str) -> Result<Vec<f32>> {
        Ok(self.numbers(name)?.into_iter().map(|number| number.to_f64() as f32).collect())
    }

    pub fn int(&self, name: &str, default: i64) -> Result<i64> {
        Ok(self.ints(name)?.first().copied().unwrap_or(default))
    }

    pub fn required_int(&self, name: &str) -> Result<i64> {
        self.ints(name)?.first().copied().ok_or_else(|| missing(name))
    }

    pub fn float(&self, name: &str, default: f32) -> Result<f32> {
        Ok(self.floats(name)?.first().copied().unwrap_or(default))
    }

    pub fn flag(&self, name: &str, default: bool) -> Result<bool> {
        Ok(self.int(name, default.into())? != 0)
    }

    /// A value of the graph for a list of integers, which may be computed.
    pub fn list(&self, name: &str) -> Result<String> {
        if !self.is_computed(name)? {
            return Ok(self.constant_list(&self.ints(name)?));
        }
        let part = |part| self.reshape(&self.converted(part, DType::I64), &[-1]);
        Ok(self.concat(&Vec::from_iter(self.inputs(name)?.into_iter().map(part)), 0))
    }

    /// A value of the graph for one number, which may be computed.
    pub fn number(&self, name: &str, dtype: DType) -> Result<String> {
        if self.is_computed(name)? {
            return Ok(self.reshape(&self.converted(self.input(name)?, dtype), &[]));
        }
        let number = self.numbers(name)?.first().copied().ok_or_else(|| missing(name))?;
        Ok(self.constant(dtype, &[], vec![number]))
    }

    fn attribute(&self, names: &str) -> Option<&'a Setting> {
        let is_empty = |setting: &Setting| matches!(setting, Setting::Numbers(n) if n.is_empty());
        let mut found = names.split('|').filter_map(|name| self.operation.attributes.get(name));
        found.find(|setting| !is_empty(setting))
    }
}

fn missing(name: &str) -> Error {
    error!(InvalidData, "it has no {}", name.replace('|', " or "))
}
