//! Reads the `.json` file that Paddle 3 writes.
//!
//! Its keys are short: `#` is a type, `%` a value's number, `D` data, and `I`, `O` and `A` are an
//! operation's inputs, outputs and attributes.

use std::collections::HashMap;

use serde_json::Value;

use super::program::{self, Dialect, Operation, Output, Program, Setting, Slot, damaged};
use crate::error::{Result, ensure};
use crate::formats::expansion::Expansion;
use crate::formats::footprint;
use crate::graph::ValueInfo;
use crate::sort;
use crate::tensor::Scalar;

/// About what a copy of a name takes in memory, beyond its text.
const NAME_BYTES: usize = 64;

pub fn read(bytes: &[u8]) -> Result<Program> {
    footprint::check_json(bytes)?;
    let file: Value = serde_json::from_slice(bytes).map_err(damaged)?;
    ensure!(file["base_code"]["magic"] == "pir", InvalidData, "it is JSON, but not a Paddle model");
    let operations = file["program"]["regions"][0]["blocks"][0]["ops"].as_array();
    let mut reader = Reader {
        program: Program::new(Dialect::Json),
        values: HashMap::new(),
        fetched: Vec::new(),
        expansion: Expansion::of("operands", 512),
    };
    for operation in operations.ok_or_else(|| damaged("it has no operations"))? {
        reader.read(operation)?;
    }
    sort::by_key(&mut reader.fetched, |&(column, _)| column);
    let outputs = reader.fetched.into_iter().map(|(_, output)| output).collect();
    Ok(Program { outputs, ..reader.program })
}

struct Reader {
    program: Program,
    /// The variables that each numbered value stands for: one, or a list.
    values: HashMap<i64, Vec<String>>,
    /// The outputs, with their places.
    fetched: Vec<(Option<i64>, Output)>,
    /// Each use of a value's number becomes a copy of its variables' names.
    expansion: Expansion,
}

impl Reader {
    fn read(&mut self, source: &Value) -> Result<()> {
        let inputs = items(&source["I"]).iter().map(|input| self.slot(input));
        let inputs = inputs.collect::<Result<Vec<_>>>()?;
        let flat = Vec::from_iter(inputs.iter().flat_map(|slot| slot.variables.clone()));
        let (outputs, attribute) = (&source["O"], |name| attribute(source, name));
        match text(&source["#"], "an operation has no type")? {
            "p" => {
                let name = text(&source["A"][3], "a parameter has no name")?;
                self.define(outputs, name)?;
                // The state of an `rnn`'s dropout is declared so, and never saved.
                if !name.contains("__non_persistable") {
                    self.program.parameters.push(name.to_owned());
                }
            }
            "1.data" | "1.feed" => {
                let name = text(attribute("name"), "an input has no name")?;
                self.define(&outputs[0], name)?;
                self.program.inputs.push(name.to_owned());
            }
            "1.fetch" => {
                let name = text(attribute("name"), "an output has no name")?.to_owned();
                let variable = flat.concat();
                self.fetched.push((attribute("col").as_i64(), Output { name, variable }));
            }
            // These only give a value another name, or make lists and take them apart.
            "0.shadow_output" => {}
            "0.combine" => self.alias(&outputs[0], flat)?,
            "0.split" => {
                for (output, variable) in items(outputs).iter().zip(flat) {
                    self.alias(output, vec![variable])?;
                }
            }
            "0.slice" => {
                let item = attribute("index").as_u64().and_then(|index| flat.get(index as usize));
                self.alias(&outputs[0], Vec::from_iter(item.cloned()))?;
            }
            kind => self.add_operation(kind, inputs, source)?,
        }
        Ok(())
    }

    fn add_operation(&mut self, kind: &str, inputs: Vec<Slot>, source: &Value) -> Result<()> {
        // An underscore marks work in place, whose result is a new value all the same.
        let kind = kind.split_once('.').map_or(kind, |(_, name)| name).trim_end_matches('_');
        let mut outputs = Vec::new();
        for output in items(&source["O"]) {
            self.define(output, &format!("{kind}.{}", number(output)?))?;
            outputs.push(self.slot(output)?);
        }
        let attributes = items(&source["A"]).iter().filter_map(|attribute| {
            Some((attribute["N"].as_str()?.to_owned(), setting(&attribute["AT"])?))
        });
        let (kind, attributes) = (kind.to_owned(), attributes.collect());
        self.program.operations.push(Operation { kind, inputs, outputs, attributes });
        Ok(())
    }

    fn slot(&self, value: &Value) -> Result<Slot> {
        let variables: &[String] = match number(value)? {
            // An optional operand that is left out.
            0 => &[],
            number => self.values.get(&number).ok_or_else(|| {
                damaged(format!("value {number} is read, but no earlier operation gives it"))
            })?,
        };
        self.expansion.spend(variables.iter().map(|name| 2 * (NAME_BYTES + name.len())).sum())?;
        Ok(Slot { name: String::new(), variables: variables.to_vec() })
    }

    fn define(&mut self, value: &Value, name: &str) -> Result<()> {
        let declared = &value["TT"];
        let is_list = declared["#"] == "0.t_vec";
        let count = if is_list { items(&declared["D"]).len() } else { 1 };
        self.expansion.spend(count.saturating_mul(3 * (NAME_BYTES + name.len())))?;
        let tensors = if is_list {
            let tensors = items(&declared["D"]).iter().enumerate();
            tensors.map(|(index, tensor)| (format!("{name}.{index}"), tensor)).collect()
        } else {
            vec![(name.to_owned(), declared)]
        };
        for (name, tensor) in tensors.iter().filter(|(_, tensor)| tensor["#"] == "0.t_dtensor") {
            let dtype = tensor["D"][0]["#"].as_str().and_then(|dtype| dtype.strip_prefix("0.t_"));
            let sizes: Option<Vec<_>> = items(&tensor["D"][1]).iter().map(Value::as_i64).collect();
            let shape = sizes.as_deref().map(program::declared_shape).transpose()?;
            let info = ValueInfo::new(name, dtype.and_then(program::dtype_of_name), shape);
            self.program.variables.insert(name.clone(), info);
        }
        self.alias(value, tensors.into_iter().map(|(name, _)| name).collect())
    }

    fn alias(&mut self, value: &Value, variables: Vec<String>) -> Result<()> {
        self.values.insert(number(value)?, variables);
        Ok(())
    }
}

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

fn text<'a>(value: &'a Value, fault: &str) -> Result<&'a str> {
    value.as_str().ok_or_else(|| damaged(fault))
}

fn number(value: &Value) -> Result<i64> {
    value["%"].as_i64().ok_or_else(|| damaged("a value has no number"))
}

fn attribute<'a>(operation: &'a Value, name: &str) -> &'a Value {
    let found = items(&operation["A"]).iter().find(|attribute| attribute["N"] == name);
    found.map_or(&Value::Null, |attribute| &attribute["AT"]["D"])
}

fn setting(attribute: &Value) -> Option<Setting> {
    Some(match &attribute["D"] {
        Value::String(text) => Setting::Text(text.clone()),
        // A scalar of any dtype is that dtype's name, and then the number.
        Value::Array(items) if attribute["#"] == "1.a_scalar" => {
            Setting::Numbers(vec![scalar(items.last()?)?])
        }
        Value::Array(items) => Setting::Numbers(items.iter().map(scalar).collect::<Option<_>>()?),
        _ => Setting::Numbers(vec![scalar(attribute)?]),
    })
}

fn scalar(value: &Value) -> Option<Scalar> {
    Some(match value {
        Value::Bool(flag) => Scalar::Int((*flag).into()),
        Value::Number(number) => match number.as_i64() {
            Some(int) => Scalar::Int(int.into()),
            None => Scalar::Float(number.as_f64()?),
        },
        // JSON has no infinities and no NaN, so they are spelt out.
        Value::Object(fields) => match fields.get("VD") {
            Some(name) => Scalar::Float(name.as_str()?.parse().ok()?),
            None => scalar(fields.get("D")?)?,
        },
        _ => return None,
    })
}
