//! Weights that a model keeps in other files of its folder.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::path::{Component, Path, PathBuf};

use super::proto;
use crate::error::{Result, ensure, error};
use crate::formats::Access;
use crate::formats::contents::{Contents, Stored, unreadable};
use crate::tensor::{DType, Layout, Tensor};

/// The files that one model refers to, each opened once.
pub struct ExternalFiles<'a> {
    model: &'a Path,
    access: Access,
    opened: HashMap<PathBuf, Contents>,
}

impl<'a> ExternalFiles<'a> {
    pub fn beside(model: &'a Path, access: Access) -> Self {
        Self { model, access, opened: HashMap::new() }
    }

    /// The tensor that `entries` give the location, offset and length of.
    pub fn read(
        &mut self,
        entries: &[proto::Entry],
        dtype: DType,
        layout: Layout,
    ) -> Result<Tensor> {
        let location = find(entries, "location")
            .ok_or_else(|| error!(InvalidData, "its external data has no location"))?;
        let offset = find_number(entries, "offset")?.unwrap_or(0);
        let length = find_number(entries, "length")?.unwrap_or(layout.count() * dtype.size());
        let tensor = self.open(Path::new(location)).and_then(|file| {
            file.view(Stored { dtype, layout, data: part(file.bytes(), offset, length)? })
        });
        tensor.map_err(|error| error.about(format_args!("external data {location:?}")))
    }

    fn open(&mut self, location: &Path) -> Result<&Contents> {
        Ok(match self.opened.entry(location.to_owned()) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => {
                entry.insert(Contents::open(&resolve(self.model, location)?, self.access)?)
            }
        })
    }
}

/// The file at `location`, if it belongs to the model. A model from a stranger could otherwise
/// copy any of the user's files into its outputs.
fn resolve(model: &Path, location: &Path) -> Result<PathBuf> {
    let descends = |part| matches!(part, Component::Normal(_) | Component::CurDir);
    ensure!(
        location.components().all(descends),
        InvalidData,
        "it leaves the model's folder; expected a relative path without \"..\""
    );
    let mut folder = std::path::absolute(model).map_err(unreadable)?;
    folder.pop();
    let folder = folder.canonicalize().map_err(unreadable)?;
    let file = folder.join(location).canonicalize().map_err(unreadable)?;
    // In Hugging Face's cache, a model and its data are both links into another folder.
    let beside_real_model =
        || model.canonicalize().is_ok_and(|real| real.parent() == file.parent());
    ensure!(
        file.starts_with(&folder) || beside_real_model(),
        InvalidData,
        "it leaves the model's folder, by a link to {}",
        file.display()
    );
    ensure!(file.is_file(), Io, "it is a folder, pipe or device; expected a file");
    Ok(file)
}

fn part(file: &[u8], offset: usize, length: usize) -> Result<&[u8]> {
    file.get(offset..).and_then(|rest| rest.get(..length)).ok_or_else(|| {
        let size = file.len();
        error!(
            InvalidData,
            "it is truncated: it has {size} bytes; expected {length} from offset {offset}"
        )
    })
}

fn find<'a>(entries: &'a [proto::Entry], key: &str) -> Option<&'a str> {
    entries.iter().find(|entry| entry.key == key).map(|entry| entry.value.as_str())
}

fn find_number(entries: &[proto::Entry], key: &str) -> Result<Option<usize>> {
    let Some(text) = find(entries, key) else { return Ok(None) };
    text.parse().map(Some).map_err(|_| {
        error!(InvalidData, "its external data's {key} is {text:?}; expected a count of bytes")
    })
}
