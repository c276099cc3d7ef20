//! `tenon info`.

use std::collections::BTreeMap;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::Result;
use tenon::device::cpu::Isa;
use tenon::device::{Device, DeviceType};
use tenon::formats;
use tenon::{Context, ValueInfo};

use crate::model;

const HEADING_WIDTH: usize = 11;
const LINE_WIDTH: usize = 100;

#[derive(clap::Args)]
pub struct Arguments {
    /// An ONNX or Paddle model, whose inputs, outputs, weights and operators are then listed
    model: Option<PathBuf>,
}

pub fn execute(arguments: &Arguments, out: &mut dyn Write) -> Result<()> {
    let context = Context::shared()?;
    let sections = match &arguments.model {
        Some(path) => describe_model(&context, path)?,
        None => describe_machine(&context),
    };
    for (heading, lines) in sections {
        for (index, line) in lines.iter().enumerate() {
            writeln!(out, "{:HEADING_WIDTH$}{line}", if index == 0 { heading } else { "" })?;
        }
    }
    Ok(())
}

/// A heading and its lines.
type Section = (&'static str, Vec<String>);

fn describe_machine(context: &Context) -> Vec<Section> {
    let available = Isa::ALL.iter().filter(|isa| isa.is_available()).map(|isa| isa.name());
    let available = Vec::from_iter(available).join(", ");
    vec![
        ("version", vec![env!("CARGO_PKG_VERSION").to_owned()]),
        ("isa", vec![format!("{} (available: {available})", context.isa())]),
        ("threads", vec![context.threads().to_string()]),
        ("devices", [DeviceType::Cpu, DeviceType::Cuda].into_iter().flat_map(devices).collect()),
        ("passes", tenon::passes().map(|(name, summary)| format!("{name}: {summary}")).collect()),
        ("operators", wrap(tenon::operators().map(str::to_owned))),
    ]
}

/// A line for each device of a type. A broken driver is worth a line, and hides nothing else.
fn devices(device_type: DeviceType) -> Vec<String> {
    let describe = |index| {
        let device = Device { device_type, index };
        Ok(format!("{device} {}", device.name()?))
    };
    let lines: tenon::Result<_> =
        device_type.count().and_then(|count| (0..count).map(describe).collect());
    lines.unwrap_or_else(|error| vec![error.to_string()])
}

fn describe_model(context: &Context, path: &Path) -> Result<Vec<Section>> {
    let graph = formats::load_model(context, path, model::access())?;
    let values = |values: &[ValueInfo]| {
        values.iter().map(|value| format!("{}: {value}", value.name)).collect()
    };
    let weights = || graph.constants().iter().map(|(_, tensor)| tensor);
    let count: usize = weights().map(|tensor| tensor.element_count()).sum();
    let bytes: usize = weights().map(|tensor| tensor.element_count() * tensor.dtype().size()).sum();
    let mut uses = BTreeMap::new();
    for node in graph.nodes() {
        *uses.entry(&node.op_type).or_insert(0) += 1;
    }
    Ok(vec![
        ("inputs", values(graph.inputs())),
        ("outputs", values(graph.outputs())),
        ("weights", vec![format!("{count} values, {:.1} MB", bytes as f64 / 1e6)]),
        ("operators", wrap(uses.iter().map(|(op_type, count)| format!("{op_type} ({count})")))),
    ])
}

/// Joins items with commas, in lines that fit beside a heading.
fn wrap(items: impl Iterator<Item = String>) -> Vec<String> {
    let mut lines: Vec<String> = Vec::new();
    for item in items {
        if let Some(line) = lines.last_mut() {
            line.push(',');
            if HEADING_WIDTH + line.len() + item.len() + 2 <= LINE_WIDTH {
                line.extend([" ", &item]);
                continue;
            }
        }
        lines.push(item);
    }
    lines
}
