//! Matches `NAME=VALUE` arguments to a model's inputs, and reads the files that they name.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use anyhow::{Context as _, Result, bail, ensure};
use tenon::formats::{Access, npy};
use tenon::{DType, Session, Tensor, TensorMap, ValueInfo};

use crate::photo::Preparation;

#[derive(clap::Args)]
pub struct InputOptions {
    /// The same as --input
    #[arg(value_name = "INPUT")]
    positional: Vec<OsString>,

    /// An npy file or a photo for each input. A model with one input needs no NAME
    #[arg(short, long, value_name = "[NAME=]FILE")]
    input: Vec<OsString>,

    #[command(flatten)]
    preparation: Preparation,
}

impl InputOptions {
    /// Reads the inputs that were given, which may be only some of the model's.
    pub fn read(&self, session: &Session) -> Result<TensorMap> {
        let mut tensors = TensorMap::new();
        let mut has_photo = false;
        for argument in self.positional.iter().chain(&self.input) {
            let (input, path) = assign(argument, session.inputs())?;
            ensure!(tensors.get(&input.name).is_none(), "input {:?} is given twice", input.name);
            let path = Path::new(path);
            let tensor = if is_array(path) {
                npy::load(session.context(), path, Access::Read)?
            } else {
                has_photo = true;
                self.preparation.read(path, Some(input))?
            };
            tensors.insert(&input.name, tensor);
        }
        ensure!(
            has_photo || self.preparation == Preparation::default(),
            "options for photos were given, but no input is a photo"
        );
        Ok(tensors)
    }
}

/// Has `make` supply each input that `tensors` lacks, in the shape that an argument gives it or else
/// in its usual one.
pub fn make_missing(
    tensors: &mut TensorMap,
    inputs: &[ValueInfo],
    shapes: &[OsString],
    mut make: impl FnMut(DType, &[usize]) -> Result<Tensor>,
) -> Result<()> {
    let mut make = |input: &ValueInfo, shape: &[usize]| {
        let tensor = make(input.dtype.context("it has no dtype")?, shape);
        tensor.with_context(|| format!("input {:?}", input.name))
    };
    for argument in shapes {
        let (input, sizes) = assign(argument, inputs)?;
        ensure!(tensors.get(&input.name).is_none(), "input {:?} is given twice", input.name);
        tensors.insert(&input.name, make(input, &parse_sizes(&sizes.to_string_lossy())?)?);
    }
    for input in inputs {
        if tensors.get(&input.name).is_none() {
            tensors.insert(&input.name, make(input, &usual_shape(input)?)?);
        }
    }
    Ok(())
}

/// The input that an argument is for, and the argument without that input's name.
fn assign<'a>(argument: &'a OsStr, inputs: &'a [ValueInfo]) -> Result<(&'a ValueInfo, &'a OsStr)> {
    // Both a name and a path may contain `=`, so the model's names decide where to split.
    let named = inputs.iter().filter_map(|input| {
        let rest = argument.as_bytes().strip_prefix(input.name.as_bytes())?.strip_prefix(b"=")?;
        Some((input, OsStr::from_bytes(rest)))
    });
    if let Some(longest) = named.max_by_key(|(input, _)| input.name.len()) {
        return Ok(longest);
    }
    let names = Vec::from_iter(inputs.iter().map(|input| &input.name));
    match (argument.to_string_lossy().split_once('='), inputs) {
        (Some((name, _)), _) if !Path::new(argument).exists() => {
            bail!("the model has no input {name:?}; its inputs are {names:?}")
        }
        (_, [only]) => Ok((only, argument)),
        _ => bail!("{argument:?} needs NAME= in front: the model's inputs are {names:?}"),
    }
}

/// Whether to read a file as npy. So are pipes, which cannot be read twice to find out.
fn is_array(path: &Path) -> bool {
    let starts_as_npy = || {
        let mut start = [0; 6];
        File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok()
            && start == *b"\x93NUMPY"
    };
    let is_named_so = path.extension().is_some_and(|end| end == "npy" || end == "npz");
    is_named_so || !path.is_file() || starts_as_npy()
}

/// Reads sizes such as `1,3,224,224` or `224x224`. No text is the shape of a scalar.
pub fn parse_sizes(text: &str) -> Result<Vec<usize>> {
    let sizes = text.split_terminator([',', 'x']).map(|size| size.trim().parse());
    match sizes.collect() {
        Ok(sizes) => Ok(sizes),
        Err(_) => bail!("{text:?} is not a list of sizes; expected whole numbers between commas"),
    }
}

/// The input's shape with a batch of 1, if no other size is open.
fn usual_shape(input: &ValueInfo) -> Result<Vec<usize>> {
    let filled = input.shape.as_ref().and_then(|shape| {
        shape.iter().enumerate().map(|(axis, size)| size.or((axis == 0).then_some(1))).collect()
    });
    let name = &input.name;
    filled.with_context(|| {
        format!("input {name:?} is {input}; give its sizes with --shape {name}=SIZES")
    })
}
