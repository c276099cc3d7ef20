//! Reads a `.pdmodel` file, which is a protocol buffer.

use prost::Message;

use super::program::{self, Dialect, Operation, Output, Program, Setting, Slot, damaged};
use super::proto;
use crate::error::Result;
use crate::formats::footprint;
use crate::graph::ValueInfo;
use crate::sort;
use crate::tensor::Scalar;

pub fn read(bytes: &[u8]) -> Result<Program> {
    footprint::check_message(bytes, &proto::PROGRAM)?;
    let proto::Program { blocks, version } = Message::decode(bytes).map_err(damaged)?;
    // The others are the bodies of branches and loops.
    let block = blocks.into_iter().next().ok_or_else(|| damaged("it has no block"))?;
    let mut program = Program::new(Dialect::Pdmodel);
    program.predates_paddle_3 = version.is_none_or(|version| version.number < 3_000_000);
    for proto::Variable { name, variable_type, persistable } in block.variables {
        let Some(tensor) = variable_type.and_then(|found| found.dense?.tensor) else { continue };
        if persistable {
            program.parameters.push(name.clone());
        }
        let shape = program::declared_shape(&tensor.dims)?;
        let info = ValueInfo::new(&name, program::dtype_of_code(tensor.dtype), Some(shape));
        program.variables.insert(name, info);
    }
    program.inputs = by_column(&block.operations, "feed", |feed| &feed.outputs)?;
    for name in by_column(&block.operations, "fetch", |fetch| &fetch.inputs)? {
        program.outputs.push(Output { variable: name.clone(), name });
    }
    let computes = |operation: &proto::Operation| !matches!(&*operation.kind, "feed" | "fetch");
    program.operations = block.operations.into_iter().filter(computes).map(operation).collect();
    Ok(program)
}

/// The variables of the `feed` or `fetch` operations, in the order that they give.
fn by_column(
    operations: &[proto::Operation],
    kind: &str,
    slots: fn(&proto::Operation) -> &[proto::Slot],
) -> Result<Vec<String>> {
    let mut columns = Vec::new();
    for operation in operations.iter().filter(|operation| operation.kind == kind) {
        let column = operation.attributes.iter().find(|attribute| attribute.name == "col");
        let variable = slots(operation).first().and_then(|slot| slot.variables.first());
        let variable = variable.ok_or_else(|| damaged(format!("a {kind} names no variable")))?;
        columns.push((column.map(|column| &column.int), variable));
    }
    sort::by_key(&mut columns, |&(column, _)| column);
    Ok(columns.into_iter().map(|(_, variable)| variable.clone()).collect())
}

fn operation(source: proto::Operation) -> Operation {
    let slot = |proto::Slot { name, variables }| Slot { name, variables };
    let mut operation = Operation {
        kind: source.kind,
        inputs: source.inputs.into_iter().map(slot).collect(),
        outputs: source.outputs.into_iter().map(slot).collect(),
        attributes: Default::default(),
    };
    for attribute in source.attributes {
        // An attribute that is computed is just another input.
        let variables = [&attribute.variable[..], &attribute.variables].concat();
        if variables.is_empty() {
            operation.attributes.insert(attribute.name.clone(), setting(attribute));
        } else {
            operation.inputs.push(Slot { name: attribute.name, variables });
        }
    }
    operation
}

fn setting(source: proto::Attribute) -> Setting {
    if let Some(text) = source.string {
        return Setting::Text(String::from_utf8_lossy(&text).into());
    }
    let ints = [source.int, source.ints, source.flag, source.flags].concat();
    let longs = ints.into_iter().map(i64::from).chain(source.long).chain(source.longs);
    let floats = source.float.into_iter().chain(source.floats).map(f64::from);
    let doubles = floats.chain(source.double).chain(source.doubles);
    let scalars = source.scalar.into_iter().chain(source.scalars).map(|scalar| {
        let long = scalar.long.unwrap_or(scalar.flag.into());
        scalar.double.map_or(Scalar::Int(long.into()), Scalar::Float)
    });
    let numbers = longs.map(|long| Scalar::Int(long.into())).chain(doubles.map(Scalar::Float));
    Setting::Numbers(numbers.chain(scalars).collect())
}
