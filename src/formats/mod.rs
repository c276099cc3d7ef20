//! Files of tensors and of models.
//!
//! Every error names the file. A file that is saved takes its name only once it is complete, so a
//! save that fails leaves what was there before.

mod contents;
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
pub fn load_model(context: &Context, path: &Path) -> Result<Graph> {
    if paddle::is_model(path) {
        paddle::load(context, path, None)
    } else {
        onnx::load(context, path)
    }
}

/// How the tensors of a file come into memory.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Access {
    /// Each is a writable copy, and the file is free to change once the load has returned.
    #[default]
    Copy,
    /// Each is a read-only view of the mapped file, which must stay unchanged while any of them
    /// lives. Renaming another file over it, as Tenon's saves do, is safe.
    ///
    /// What cannot be mapped, such as a pipe, is read instead, with a warning in the log.
    Map,
}
