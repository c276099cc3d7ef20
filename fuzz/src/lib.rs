//! What the fuzz targets share.

mod budget;
pub mod model;
pub mod protobuf;

use std::path::PathBuf;
use std::sync::{Arc, LazyLock};
use std::{env, fs, process};

use tenon::formats::Access;
use tenon::{Context, ContextOptions, DType, ErrorKind, Tensor};

/// Its memory is small enough to keep every run short.
pub static CONTEXT: LazyLock<Context> = LazyLock::new(|| {
    let mut options = ContextOptions::default();
    options.threads = Some(1);
    options.allocator = Some(Arc::new(budget::Buffers::default()));
    Context::new(options).unwrap()
});

/// Any error is a fair answer to bad input, except the one that stands for a caught panic.
pub fn accepted<T>(result: tenon::Result<T>) -> Option<T> {
    result.inspect_err(|error| assert_ne!(error.kind(), ErrorKind::Internal, "{error}")).ok()
}

/// This process's one file, with these contents.
pub fn file_of(contents: &[u8]) -> PathBuf {
    let path = env::temp_dir().join(format!("tenon-fuzz-{}", process::id()));
    fs::write(&path, contents).unwrap();
    path
}

/// Each way to load a file.
pub fn accesses() -> [Access; 2] {
    // SAFETY: the file changes only between inputs, when nothing from it is alive.
    [Access::Read, unsafe { Access::map() }]
}

/// Reads every element, so that a view beyond its memory is found.
pub fn read_through(tensor: &Tensor) {
    accepted(tensor.cast(&CONTEXT, DType::F64));
}
