//! Finds a model's file.

use std::path::{Path, PathBuf};

use crate::error::{Result, bail};
use crate::formats::contents::unreadable;
use crate::sort;

pub const PARAMETERS: &str = "pdiparams";

/// In the order that Paddle prefers them.
const PROGRAMS: [&str; 2] = ["json", "pdmodel"];

/// Whether a path is that of a Paddle model rather than an ONNX one.
pub fn is_model(path: &Path) -> bool {
    path.is_dir() || has_extension(path, &PROGRAMS)
}

/// The path itself, or else the one model in that folder.
pub fn find_model(path: &Path) -> Result<PathBuf> {
    if !path.is_dir() {
        return Ok(path.to_owned());
    }
    let mut models = Vec::new();
    for entry in path.read_dir().map_err(unreadable)? {
        models.push(entry.map_err(unreadable)?.path());
    }
    models.retain(|path| is_program(path));
    sort::by_key(&mut models, |path| {
        (path.with_extension(""), !has_extension(path, &PROGRAMS[..1]))
    });
    models.dedup_by_key(|path| path.with_extension(""));
    match &models[..] {
        [model] => Ok(model.clone()),
        [] => bail!(Io, "it is a folder with no Paddle model in it; expected a model's file"),
        _ => {
            let names = Vec::from_iter(models.iter().filter_map(|path| path.file_name()));
            bail!(InvalidArgument, "it is a folder with several models, {names:?}; expected one")
        }
    }
}

/// A model's folder may also hold JSON files of settings.
fn is_program(path: &Path) -> bool {
    let is_usual = path.file_stem().is_some_and(|stem| stem == "inference" || stem == "model");
    has_extension(path, &["pdmodel"])
        || has_extension(path, &["json"]) && (is_usual || path.with_extension(PARAMETERS).exists())
}

fn has_extension(path: &Path, extensions: &[&str]) -> bool {
    path.extension().is_some_and(|found| extensions.iter().any(|&wanted| found == wanted))
}
