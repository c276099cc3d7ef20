//! The table of Paddle's operators.

use std::collections::BTreeMap;

use super::call::Call;
use super::{
    arithmetic, creation, detection, images, indexing, layers, pools, recurrent, reductions, shapes,
};
use crate::error::{Result, ensure};
use crate::formats::paddle::program::{Dialect, Operation, Program, Slot};

const FAMILIES: &[&[Rule]] = &[
    arithmetic::RULES,
    creation::RULES,
    detection::RULES,
    images::RULES,
    indexing::RULES,
    layers::RULES,
    pools::RULES,
    recurrent::RULES,
    reductions::RULES,
    shapes::RULES,
];

/// A row of the table.
pub struct Rule {
    /// The operator's names. Where the formats differ, a `.pdmodel`'s come before a slash, and a
    /// `.json`'s after it.
    kinds: &'static str,
    /// The operands in a `.json`'s order, by a `.pdmodel`'s names for them. Where it has several for
    /// one operand, bars join them in order of precedence, and the last may be an attribute's.
    inputs: &'static str,
    outputs: &'static str,
    translation: Translation,
}

enum Translation {
    /// The ONNX operator that takes the same inputs.
    Same(&'static str),
    One(fn(&Call) -> Result<String>),
    Several(fn(&Call) -> Result<Vec<String>>),
}

type Names = &'static str;

impl Rule {
    pub const fn same(kinds: Names, inputs: Names, op_type: &'static str) -> Self {
        Self { kinds, inputs, outputs: "Out", translation: Translation::Same(op_type) }
    }

    pub const fn new(kinds: Names, inputs: Names, translate: fn(&Call) -> Result<String>) -> Self {
        Self { kinds, inputs, outputs: "Out", translation: Translation::One(translate) }
    }

    /// One that gives a value for each variable of its outputs, or "" to leave one out.
    pub const fn several(
        kinds: Names,
        inputs: Names,
        translate: fn(&Call) -> Result<Vec<String>>,
    ) -> Self {
        Self { kinds, inputs, outputs: "Out", translation: Translation::Several(translate) }
    }

    /// Names its outputs as its inputs are named, unless it has just `Out`.
    pub const fn outputs(self, outputs: Names) -> Self {
        Self { outputs, ..self }
    }

    pub fn apply(&self, call: &Call) -> Result<Vec<String>> {
        Ok(match self.translation {
            Translation::Same(op_type) => {
                let inputs = self.inputs.split(' ').map(|name| Ok(call.input(name)?.name));
                vec![call.node(op_type, &inputs.collect::<Result<Vec<_>>>()?)]
            }
            Translation::One(translate) => vec![translate(call)?],
            Translation::Several(translate) => translate(call)?,
        })
    }

    /// The variables of the operand that has one of these names.
    pub fn input_variables<'a>(&self, operation: &'a Operation, names: &str) -> &'a [String] {
        let is_wanted = |name: &str| names.split('|').any(|wanted| wanted == name);
        let mut operands = self.inputs.split(' ').enumerate();
        match operands.find(|(_, names)| names.split('|').any(is_wanted)) {
            Some((position, names)) => variables(&operation.inputs, position, names),
            None => variables(&operation.inputs, usize::MAX, names),
        }
    }

    /// Those of all outputs, with "" for an output that has none.
    pub fn output_variables<'a>(&self, operation: &'a Operation) -> Vec<&'a str> {
        let mut all = Vec::new();
        for (position, names) in self.outputs.split(' ').enumerate() {
            match variables(&operation.outputs, position, names) {
                [] => all.push(""),
                some => all.extend(some.iter().map(String::as_str)),
            }
        }
        all
    }

    fn kinds(&self, dialect: Dialect) -> impl Iterator<Item = &'static str> {
        let (old, new) = self.kinds.split_once('/').unwrap_or((self.kinds, self.kinds));
        (if dialect == Dialect::Json { new } else { old }).split_whitespace()
    }
}

fn variables<'a>(slots: &'a [Slot], position: usize, names: &str) -> &'a [String] {
    let named = |name| slots.iter().find(|slot| slot.name == name && !slot.variables.is_empty());
    let placed = slots.get(position).filter(|slot| slot.name.is_empty());
    placed.or_else(|| names.split('|').find_map(named)).map_or(&[], |slot| &slot.variables)
}

/// Each operation's rule, or an error that names all the operators which have none.
pub fn find_all(program: &Program) -> Result<Vec<&'static Rule>> {
    let mut table = BTreeMap::new();
    for rule in FAMILIES.iter().copied().flatten() {
        table.extend(rule.kinds(program.dialect).map(|kind| (kind, rule)));
    }
    let kinds = program.operations.iter().map(|operation| operation.kind.as_str());
    let missing = crate::ops::list_by_count(kinds.clone().filter(|kind| !table.contains_key(kind)));
    ensure!(missing.is_empty(), Unsupported, "unsupported Paddle operators: {missing}");
    Ok(kinds.filter_map(|kind| table.get(kind).copied()).collect())
}
