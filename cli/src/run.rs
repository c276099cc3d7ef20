//! `tenon run`.

use std::collections::HashSet;
use std::fs;
use std::io::Write;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result};
use tenon::TensorMap;
use tenon::formats::npy;

use crate::inputs::InputOptions;
use crate::model::ModelOptions;
use crate::ranking;

/// File systems allow 255 bytes, of which a number and the extension need some.
const MAX_STEM_BYTES: usize = 200;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    model: ModelOptions,

    #[command(flatten)]
    inputs: InputOptions,

    /// A folder, made if need be, for an npy file of each output
    #[arg(short, long, value_name = "DIR")]
    output: Option<PathBuf>,

    /// Print the N likeliest classes of the first output
    #[arg(long, value_name = "N")]
    top: Option<NonZeroUsize>,

    /// The names of the classes: one on each line, or a Hugging Face config.json
    #[arg(long, value_name = "FILE", requires = "top")]
    labels: Option<PathBuf>,
}

pub fn execute(arguments: &Arguments, out: &mut dyn Write) -> Result<()> {
    let labels = arguments.labels.as_deref().map(ranking::read_labels).transpose()?;
    let session = arguments.model.load()?;
    let outputs = session.run(&arguments.inputs.read(&session)?)?;
    // Saved before anything is printed, so that a closed pipe loses no file.
    let files = arguments.output.as_deref().map(|folder| save(&outputs, folder)).transpose()?;

    if let Some(count) = arguments.top {
        let (_, scores) = outputs.get_index(0).context("the model has no output")?;
        return ranking::print(out, scores, count.get(), labels.as_deref());
    }
    for (index, (name, tensor)) in outputs.iter().enumerate() {
        write!(out, "{name}: {} {:?}", tensor.dtype(), tensor.shape())?;
        match &files {
            Some(files) => writeln!(out, " -> {}", files[index].display())?,
            None => writeln!(out)?,
        }
    }
    Ok(())
}

fn save(outputs: &TensorMap, folder: &Path) -> Result<Vec<PathBuf>> {
    fs::create_dir_all(folder)
        .with_context(|| format!("cannot make the folder {}", folder.display()))?;
    let stems = file_stems(&Vec::from_iter(outputs.iter().map(|(name, _)| name)));
    let paths = Vec::from_iter(stems.iter().map(|stem| folder.join(format!("{stem}.npy"))));
    for ((_, tensor), path) in outputs.iter().zip(&paths) {
        npy::save(path, tensor)?;
    }
    Ok(paths)
}

/// A safe file name for each output. They are distinct even where case is ignored.
fn file_stems(names: &[&str]) -> Vec<String> {
    let mut stems = Vec::from_iter(names.iter().map(|name| safe_stem(name)));
    // Names that are safe as they stand choose first, so that no other output takes their file.
    let mut order = Vec::from_iter(0..names.len());
    order.sort_by_key(|&index| stems[index] != names[index]);
    let mut taken = HashSet::new();
    for index in order {
        let (wanted, mut copies) = (stems[index].clone(), 1);
        while !taken.insert(stems[index].to_lowercase()) {
            copies += 1;
            stems[index] = format!("{wanted}-{copies}");
        }
    }
    stems
}

fn safe_stem(name: &str) -> String {
    let fitting = name.char_indices().take_while(|&(offset, _)| offset < MAX_STEM_BYTES);
    // A leading dot would hide the file, and a leading hyphen would look like an option.
    let is_safe = |offset, c: char| c.is_alphanumeric() || (offset > 0 && matches!(c, '.' | '-'));
    fitting.map(|(offset, c)| if is_safe(offset, c) { c } else { '_' }).collect()
}
