//! Paddle's inference models: a `.pdmodel` or `.json` program, with a `.pdiparams` file of weights.
//!
//! Either kind of program is read into one form, whose operators are then written as ONNX's.

mod files;
mod json;
mod parameters;
mod pdmodel;
mod program;
mod proto;
mod translate;

use std::path::Path;

pub(super) use self::files::is_model;
use self::program::Program;
use super::Access;
use super::contents::{Contents, parse_file};
use super::signature::Format;
use crate::context::Context;
use crate::error::Result;
use crate::graph::Graph;

/// Reads a model, given its file or a folder that holds just one. Unless `parameters` is given, they
/// are in the `.pdiparams` file of the model's name, which a model with no weights may lack.
pub fn load(
    context: &Context,
    model: &Path,
    parameters: Option<&Path>,
    access: Access,
) -> Result<Graph> {
    let context = &context.host();
    let model = files::find_model(model).map_err(|error| error.about(model.display()))?;
    let (program, mut graph) =
        parse_file(&model, Format::Paddle, Access::Read, |model| read_model(context, model))?;
    if parameters.is_some() || !program.parameters.is_empty() {
        let beside = model.with_extension(files::PARAMETERS);
        parse_file(parameters.unwrap_or(&beside), Format::PaddleParameters, access, |file| {
            parameters::add_to(&mut graph, &program, file)
        })?;
    }
    Ok(graph)
}

/// Reads a model from the bytes of its two files. The graph keeps a copy of the weights.
pub fn load_bytes(context: &Context, model: &[u8], parameters: &[u8]) -> Result<Graph> {
    let context = &context.host();
    let (program, mut graph) = Contents::copy_of(context, model)?
        .parse(Format::Paddle, |model| read_model(context, model))
        .map_err(|error| error.about("the model in memory"))?;
    Contents::copy_of(context, parameters)?
        .parse(Format::PaddleParameters, |file| parameters::add_to(&mut graph, &program, file))
        .map_err(|error| error.about("the parameters in memory"))?;
    Ok(graph)
}

/// The program, and a graph that lacks only its parameters.
fn read_model(context: &Context, model: &Contents) -> Result<(Program, Graph)> {
    let bytes = model.bytes();
    // A protocol buffer starts with a newline's byte, and its next may be a brace's.
    let is_json = bytes.starts_with(b"{");
    let program = if is_json { json::read(bytes) } else { pdmodel::read(bytes) }?;
    let graph = translate::to_graph(context, &program)?;
    Ok((program, graph))
}
