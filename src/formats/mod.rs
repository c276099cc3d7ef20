//! Files of tensors and of models.
//!
//! Every error names the file. A file that is saved takes its name only once it is complete, so a
//! save that fails leaves what was there before.

mod contents;
mod expansion;
mod footprint;
mod output;
mod signature;

pub mod csr;
pub mod diagram;
pub mod edges;
pub mod npy;
pub mod onnx;
pub mod paddle;
pub mod safetensors;
pub(crate) mod shape_ranges;

#[cfg(test)]
mod testing;

use std::path::Path;

use crate::context::Context;
use crate::error::Result;
use crate::graph::Graph;

/// Reads a model: Paddle's if the path is a folder or ends in `.pdmodel` or `.json`, and else ONNX.
pub fn load_model(context: &Context, path: &Path, access: Access) -> Result<Graph> {
    if paddle::is_model(path) {
        paddle::load(context, path, None, access)
    } else {
        onnx::load(context, path, access)
    }
}

/// How the tensors of a file come into memory.
///
/// Any process may change a mapped file under its readers, so safe code cannot ask for a mapping:
///
/// ```compile_fail,E0603
/// let access = tenon::formats::Access::Map;
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Access {
    /// The file is read into memory once, and each tensor is a read-only view of those bytes.
    #[default]
    Read,
    /// Each is a read-only view of the mapped file. [`Access::map`] gives this.
    #[non_exhaustive]
    Map,
    /// For C's files of tensors: each is a writable copy. The file is mapped during the load, so
    /// that it is never resident beside those copies.
    #[doc(hidden)]
    #[non_exhaustive]
    Copy,
}

impl Access {
    /// Maps the file, which then loads at once and may be larger than memory. What cannot be
    /// mapped, such as a pipe, is read instead, with a warning in the log.
    ///
    /// # Safety
    /// No file that is loaded with this may be changed in place during the load, or while a tensor
    /// or graph from it lives. Renaming another file over it, as Tenon's saves do, is no change.
    pub unsafe fn map() -> Self {
        Self::Map
    }
}
