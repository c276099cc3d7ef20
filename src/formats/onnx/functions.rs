//! Writes a model's own functions out where they are called.

use std::collections::HashMap;

use prost::Message;

use super::{is_default_domain, proto};
use crate::error::{Result, ensure};
use crate::formats::expansion::Expansion;
use crate::formats::footprint::{self, Schema};

/// How deep calls and the bodies of branches and loops may nest.
const MAX_DEPTH: usize = 64;
/// About what a node takes in memory, beyond its size as it is parsed.
const NODE_BYTES: usize = 512;

pub fn inline(graph: &mut proto::Graph, functions: &[proto::Function]) -> Result<()> {
    if functions.is_empty() {
        return Ok(());
    }
    let keyed = functions.iter().map(|it| (key(&it.domain, &it.name, &it.overload), it));
    let mut inliner =
        Inliner { functions: keyed.collect(), calls: 0, expansion: Expansion::of("calls", 512) };
    graph.node = inliner.inline(std::mem::take(&mut graph.node), 0)?;
    Ok(())
}

type Key = [String; 3];

fn key(domain: &str, name: &str, overload: &str) -> Key {
    [if is_default_domain(domain) { "" } else { domain }, name, overload].map(str::to_owned)
}

struct Inliner<'a> {
    functions: HashMap<Key, &'a proto::Function>,
    calls: usize,
    expansion: Expansion,
}

impl Inliner<'_> {
    fn inline(&mut self, nodes: Vec<proto::Node>, depth: usize) -> Result<Vec<proto::Node>> {
        let mut inlined = Vec::new();
        for mut node in nodes {
            let name = &node.op_type;
            ensure!(
                depth < MAX_DEPTH,
                InvalidData,
                "{name:?} is nested in over {MAX_DEPTH} calls; a function must not call itself"
            );
            if let Some(&function) = self.functions.get(&key(&node.domain, name, &node.overload)) {
                let body = self.body(function, &node);
                let body = body.map_err(|e| e.about(format_args!("function {name:?}")))?;
                inlined.append(&mut self.inline(body, depth + 1)?);
                continue;
            }
            for graph in node.attribute.iter_mut().filter_map(|it| it.graph.as_mut()) {
                graph.node = self.inline(std::mem::take(&mut graph.node), depth + 1)?;
            }
            inlined.push(node);
        }
        Ok(inlined)
    }

    /// The function's nodes, with the call's names and attributes.
    fn body(&mut self, function: &proto::Function, node: &proto::Node) -> Result<Vec<proto::Node>> {
        let given = [node.input.len(), node.output.len()];
        let most = [function.input.len(), function.output.len()];
        ensure!(
            given[0] <= most[0] && given[1] <= most[1],
            InvalidData,
            "a call has {given:?} inputs and outputs; expected at most {most:?}"
        );
        self.calls += 1;
        let arguments = node.input.iter().map(String::as_str).chain(std::iter::repeat(""));
        let mut call = Call {
            function,
            node,
            prefix: format!("{}#{}/", function.name, self.calls),
            names: function.input.iter().map(String::as_str).zip(arguments).collect(),
            expansion: &self.expansion,
        };
        let (mut body, mut copies) = (function.node.clone(), Vec::new());
        for (own, wanted) in
            function.output.iter().zip(&node.output).filter(|(_, it)| !it.is_empty())
        {
            // An output may be an input, or another output.
            let source = *call.names.entry(own).or_insert(wanted);
            if source != wanted {
                call.expansion.spend(NODE_BYTES + source.len())?;
                let (input, output) = (vec![source.to_owned()], vec![wanted.clone()]);
                copies.push(proto::Node {
                    op_type: "Identity".into(),
                    input,
                    output,
                    ..Default::default()
                });
            }
        }
        call.charge(node, &proto::NODE)?;
        body.iter_mut().try_for_each(|node| call.adapt(node))?;
        body.append(&mut copies);
        Ok(body)
    }
}

struct Call<'a> {
    function: &'a proto::Function,
    node: &'a proto::Node,
    /// Sets the function's own names apart from those of every other call.
    prefix: String,
    /// What the caller calls its inputs and outputs.
    names: HashMap<&'a str, &'a str>,
    expansion: &'a Expansion,
}

impl Call<'_> {
    fn rename(&self, name: &mut String) -> Result<()> {
        match self.names.get(name.as_str()) {
            _ if name.is_empty() => {}
            Some(&outer) => *name = outer.to_owned(),
            None => name.insert_str(0, &self.prefix),
        }
        self.expansion.spend(name.len())
    }

    fn charge(&self, part: &impl Message, schema: &Schema) -> Result<()> {
        let encoded = part.encode_to_vec();
        self.expansion.spend(NODE_BYTES + encoded.len() + footprint::of_message(&encoded, schema)?)
    }

    fn adapt(&self, node: &mut proto::Node) -> Result<()> {
        self.charge(node, &proto::NODE)?;
        node.input.iter_mut().chain(&mut node.output).try_for_each(|name| self.rename(name))?;
        if !node.name.is_empty() {
            self.expansion.spend(self.prefix.len())?;
            node.name.insert_str(0, &self.prefix);
        }
        for mut attribute in std::mem::take(&mut node.attribute) {
            if attribute.reference.is_empty() {
                attribute.graph.iter_mut().try_for_each(|graph| self.adapt_graph(graph))?;
                node.attribute.push(attribute);
                continue;
            }
            // With neither a value nor a default, the attribute is left out.
            let mut values = self.node.attribute.iter().chain(&self.function.defaults);
            if let Some(value) = values.find(|value| value.name == attribute.reference) {
                self.charge(value, &proto::ATTRIBUTE)?;
                node.attribute.push(proto::Attribute { name: attribute.name, ..value.clone() });
            }
        }
        Ok(())
    }

    fn adapt_graph(&self, graph: &mut proto::Graph) -> Result<()> {
        let values = graph.input.iter_mut().chain(&mut graph.output).map(|value| &mut value.name);
        let constants = graph.initializer.iter_mut().map(|tensor| &mut tensor.name);
        values.chain(constants).try_for_each(|name| self.rename(name))?;
        graph.node.iter_mut().try_for_each(|node| self.adapt(node))
    }
}
