//! The least, the commonest and the greatest shape of each input of a model, as JSON.

use std::io::Read;
use std::path::Path;

use serde_json::{Value, json};

use super::contents::{open_file, unreadable};
use super::{footprint, output};
use crate::error::{Result, ensure, error};
use crate::tensor::{MAX_RANK, element_count};

const FORMAT: &str = "tenon-shape-ranges";
const VERSION: u64 = 1;
/// Room for tens of thousands of inputs.
const MAX_BYTES: u64 = 16 << 20;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ShapeRange {
    pub name: String,
    pub min: Vec<usize>,
    pub opt: Vec<usize>,
    pub max: Vec<usize>,
}

pub fn save(path: &Path, ranges: &[ShapeRange]) -> Result<()> {
    let line = |ShapeRange { name, min, opt, max }: &ShapeRange| {
        let [name, min, opt, max] = [json!(name), json!(min), json!(opt), json!(max)];
        format!(r#"  {{"name": {name}, "min": {min}, "opt": {opt}, "max": {max}}}"#)
    };
    let inputs = Vec::from_iter(ranges.iter().map(line)).join(",\n");
    let text = format!(r#"{{"format": "{FORMAT}", "version": {VERSION}, "inputs": ["#);
    output::save(path, format!("{text}\n{inputs}\n]}}\n").as_bytes(), &[])
}

pub fn load(path: &Path) -> Result<Vec<ShapeRange>> {
    let read = || {
        let mut bytes = Vec::new();
        open_file(path)?.take(MAX_BYTES + 1).read_to_end(&mut bytes).map_err(unreadable)?;
        ensure!(bytes.len() as u64 <= MAX_BYTES, InvalidData, "it is over {MAX_BYTES} bytes long");
        parse(&bytes)
    };
    read().map_err(|error| error.about(path.display()))
}

fn parse(bytes: &[u8]) -> Result<Vec<ShapeRange>> {
    footprint::check_json(bytes)?;
    // Some editors put a byte order mark first.
    let file: Value = serde_json::from_slice(bytes.strip_prefix(b"\xEF\xBB\xBF").unwrap_or(bytes))
        .map_err(|cause| {
            error!(InvalidData, "it is damaged, or not shape ranges in JSON: {cause}")
        })?;
    let (format, version) = (&file["format"], &file["version"]);
    ensure!(format == FORMAT, InvalidData, "its format is {format}; expected {FORMAT:?}");
    ensure!(version.is_u64(), InvalidData, "its version is {version}; expected a number");
    ensure!(version == VERSION, Unsupported, "its version is {version}; expected {VERSION}");
    let inputs = file["inputs"].as_array();
    inputs
        .ok_or_else(|| error!(InvalidData, "it has no list of inputs"))?
        .iter()
        .map(range)
        .collect()
}

fn range(input: &Value) -> Result<ShapeRange> {
    let name = input["name"].as_str().ok_or_else(|| error!(InvalidData, "an input has no name"))?;
    let shape = |key: &str| {
        let sizes = input[key].as_array().filter(|sizes| sizes.len() <= MAX_RANK);
        let size = |size: &Value| size.as_u64().map(|size| size as usize);
        let shape = sizes.and_then(|sizes| sizes.iter().map(size).collect::<Option<Vec<_>>>());
        shape.filter(|shape| element_count(shape).is_ok()).ok_or_else(|| {
            error!(InvalidData, "input {name:?}: {key} is {}; expected a shape", input[key])
        })
    };
    let (min, opt, max) = (shape("min")?, shape("opt")?, shape("max")?);
    let is_within = |inner: &[usize], outer: &[usize]| {
        inner.len() == outer.len() && inner.iter().zip(outer).all(|(inner, outer)| inner <= outer)
    };
    ensure!(
        is_within(&min, &opt) && is_within(&opt, &max),
        InvalidData,
        "input {name:?}: opt {opt:?} does not lie between min {min:?} and max {max:?}"
    );
    Ok(ShapeRange { name: name.to_owned(), min, opt, max })
}
