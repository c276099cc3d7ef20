//! ONNX models.

mod external;
mod functions;
mod proto;
mod tensors;

#[cfg(test)]
mod test_encoding;
#[cfg(test)]
mod tests;

use std::collections::HashSet;
use std::path::Path;
use std::sync::Arc;

use prost::Message;

use self::external::ExternalFiles;
use self::proto::attribute_type;
use self::tensors::TensorReader;
use super::contents::{Contents, parse_file};
use super::signature::Format;
use super::{Access, footprint};
use crate::context::Context;
use crate::error::{Result, bail, ensure, error};
use crate::graph::{Graph, Node, ValueInfo};
use crate::ops::{self, Attribute};

/// Reads a model, and any external data from the model's folder.
pub fn load(context: &Context, path: &Path, access: Access) -> Result<Graph> {
    let context = &context.host();
    parse_file(path, Format::Onnx, access, |model| {
        let external = Some(ExternalFiles::beside(path, access));
        read_model(TensorReader { context, model, external })
    })
}

/// Reads a model that has no external data. The graph keeps a copy of the weights.
pub fn load_bytes(context: &Context, bytes: &[u8]) -> Result<Graph> {
    let context = &context.host();
    let graph = Contents::copy_of(context, bytes)?
        .parse(Format::Onnx, |model| read_model(TensorReader { context, model, external: None }));
    graph.map_err(|error| error.about("the model in memory"))
}

fn read_model(mut tensors: TensorReader<'_>) -> Result<Graph> {
    let damaged = |cause: &dyn std::fmt::Display| {
        error!(InvalidData, "it is truncated, damaged or not an ONNX model: {cause}")
    };
    footprint::check_message(tensors.model.bytes(), &proto::MODEL)?;
    let model = proto::Model::decode(tensors.model.bytes().clone()).map_err(|e| damaged(&e))?;
    let mut source = model.graph.ok_or_else(|| damaged(&"it has no graph"))?;
    functions::inline(&mut source, &model.functions)?;
    // This comes first so that one attempt tells the user all that a model needs.
    ops::ensure_supported(op_types(&source).iter().map(String::as_str))?;
    // A model that only calls functions need not name one itself.
    let of_functions = model.functions.iter().flat_map(|function| &function.opset_import);
    let opset =
        model.opset_import.iter().chain(of_functions).find(|set| is_default_domain(&set.domain));
    let opset = opset.ok_or_else(|| damaged(&"it names no version of ONNX's operator set"))?;
    let ends = [Graph::add_input, Graph::add_output];
    let mut graph = read_graph(source, Graph::new(opset.version)?, ends, &mut tensors)?;
    for proto::Property { key, value } in &model.metadata_props {
        graph.add_metadata(key, value);
    }
    Ok(graph)
}

fn read_graph(
    source: proto::Graph,
    mut graph: Graph,
    [add_input, add_output]: [fn(&mut Graph, ValueInfo) -> Result<()>; 2],
    tensors: &mut TensorReader<'_>,
) -> Result<Graph> {
    ensure!(source.sparse_initializer.is_empty(), Unsupported, "it has sparse initializers");
    for initializer in &source.initializer {
        let name = &initializer.name;
        let tensor = tensors.read(initializer);
        graph.add_constant(name, tensor.map_err(|e| e.about(format!("initializer {name:?}")))?)?;
    }
    // Older exporters list every weight as an input too.
    let constants: HashSet<_> = source.initializer.iter().map(|tensor| &tensor.name).collect();
    for input in source.input.iter().filter(|input| !constants.contains(&input.name)) {
        add_input(
            &mut graph,
            read_value(input).map_err(|e| e.about(format!("input {:?}", input.name)))?,
        )?;
    }
    for node in source.node {
        graph.add_node(read_node(node, graph.opset(), tensors)?)?;
    }
    for output in &source.output {
        let value = read_value(output).map_err(|e| e.about(format!("output {:?}", output.name)));
        add_output(&mut graph, value?)?;
    }
    Ok(graph)
}

fn is_default_domain(domain: &str) -> bool {
    matches!(domain, "" | "ai.onnx")
}

fn op_type(node: &proto::Node) -> String {
    let proto::Node { domain, op_type, .. } = node;
    if is_default_domain(domain) { op_type.clone() } else { format!("{domain}.{op_type}") }
}

/// The type of every node, those in the bodies of branches and loops included.
fn op_types(graph: &proto::Graph) -> Vec<String> {
    let attributes = graph.node.iter().flat_map(|node| &node.attribute);
    let nested = attributes.filter_map(|attribute| attribute.graph.as_deref()).flat_map(op_types);
    graph.node.iter().map(op_type).chain(nested).collect()
}

fn read_node(source: proto::Node, opset: i64, tensors: &mut TensorReader<'_>) -> Result<Node> {
    let mut node = Node {
        op_type: op_type(&source),
        name: source.name,
        inputs: source.input,
        outputs: source.output,
        ..Node::default()
    };
    for attribute in source.attribute {
        let name = attribute.name.clone();
        let value = read_attribute(attribute, opset, tensors).map_err(|error| {
            error.about(format!("{} node {:?}: attribute {name}", node.op_type, node.label()))
        })?;
        node.attributes.insert(name, value);
    }
    Ok(node)
}

fn read_attribute(
    source: proto::Attribute,
    opset: i64,
    tensors: &mut TensorReader<'_>,
) -> Result<Attribute> {
    let reference = &source.reference;
    ensure!(reference.is_empty(), InvalidData, "it refers to {reference:?} outside any function");
    Ok(match source.value_type {
        attribute_type::FLOAT => Attribute::Float(source.float),
        attribute_type::FLOATS => Attribute::Floats(source.floats),
        attribute_type::INT => Attribute::Int(source.int),
        attribute_type::INTS => Attribute::Ints(source.ints),
        attribute_type::STRING => Attribute::String(String::from_utf8_lossy(&source.string).into()),
        attribute_type::STRINGS => Attribute::Strings(
            source.strings.iter().map(|text| String::from_utf8_lossy(text).into()).collect(),
        ),
        attribute_type::TENSOR => {
            let tensor = source.tensor.ok_or_else(|| error!(InvalidData, "it has no value"))?;
            Attribute::Tensor(tensors.read(&tensor)?)
        }
        attribute_type::GRAPH => {
            let body = source.graph.ok_or_else(|| error!(InvalidData, "it has no value"))?;
            let ends = [Graph::add_body_input, Graph::add_body_output];
            let body = read_graph(*body, Graph::new(opset)?, ends, tensors)?;
            Attribute::Graph(Arc::new(body))
        }
        ..=0 => bail!(InvalidData, "it has no type"),
        other => {
            let found = match other {
                attribute_type::SPARSE_TENSOR => "a sparse tensor".to_owned(),
                _ => format!("of ONNX's attribute type {other}"),
            };
            bail!(
                Unsupported,
                "it is {found}; expected numbers, strings, a graph or a dense tensor"
            );
        }
    })
}

fn read_value(source: &proto::ValueInfo) -> Result<ValueInfo> {
    let Some(value_type) = &source.value_type else {
        return Ok(ValueInfo::new(&source.name, None, None));
    };
    let Some(proto::TensorType { elem_type, shape }) = &value_type.tensor_type else {
        bail!(Unsupported, "it is a sequence, map, optional or sparse value; expected a tensor");
    };
    let dtype = (*elem_type != 0).then(|| tensors::dtype(*elem_type)).transpose()?;
    // Some exporters write -1 for a size that may change.
    let size = |dim: &proto::Dimension| dim.dim_value.and_then(|size| size.try_into().ok());
    let shape = shape.as_ref().map(|shape| shape.dim.iter().map(size).collect());
    Ok(ValueInfo::new(&source.name, dtype, shape))
}
