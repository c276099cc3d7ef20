//! What the tests of every format share.

use std::fmt::Debug;
use std::fs;
use std::path::{Path, PathBuf};

use tempfile::TempDir;

use crate::{Context, ErrorKind, Result, Tensor};

pub fn context() -> Context {
    Context::shared().unwrap()
}

/// A folder that is removed when the test ends.
pub struct Scratch(TempDir);

impl Scratch {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, bytes: &[u8]) -> PathBuf {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        // A new file, since the old one may still be mapped.
        let _ = fs::remove_file(&path);
        fs::write(&path, bytes).unwrap();
        path
    }
}

/// The bytes of a tensor's elements in row-major order.
pub fn bytes_of(tensor: &Tensor) -> Vec<u8> {
    tensor.to_contiguous(&context()).unwrap().as_bytes().unwrap().to_vec()
}

#[track_caller]
pub fn assert_refused<T: Debug>(result: Result<T>, kind: ErrorKind, phrase: &str) {
    let error = result.unwrap_err();
    assert!(error.kind() == kind && error.to_string().contains(phrase), "{error:?}: no {phrase:?}");
}

/// Checks how `load` takes things that are not of its format, and every damaged form of `valid`.
pub fn assert_survives_bad_files(valid: &[u8], load: impl Fn(&Path) -> Result<Vec<Tensor>>) {
    let scratch = Scratch::new();
    let path = scratch.write("file", valid);
    load(&path).unwrap();
    let named = |cause: &str| format!("{}: {cause}", path.display());
    let load_bytes = |bytes: &[u8]| load(&scratch.write("file", bytes));

    for length in 1..valid.len() {
        assert_refused(load_bytes(&valid[..length]), ErrorKind::InvalidData, &named(""));
        assert_refused(load(&path), ErrorKind::InvalidData, "truncated");
    }
    for (bytes, description) in FOREIGN_FILES {
        assert_refused(load_bytes(bytes), ErrorKind::InvalidData, &named(description));
    }
    assert_refused(load(&scratch.path("")), ErrorKind::Io, "it is a folder");
    assert_refused(load(&scratch.path("absent")), ErrorKind::Io, "absent: cannot read it: No such");

    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..2000 {
        match load_bytes(&mutated(valid, &mut random)) {
            // Whatever loads must be readable from end to end.
            Ok(tensors) => tensors.iter().for_each(|tensor| drop(bytes_of(tensor))),
            Err(error) => {
                let expected = [ErrorKind::InvalidData, ErrorKind::Unsupported];
                assert!(expected.contains(&error.kind()), "{error:?}");
                assert!(error.to_string().starts_with(&named("")), "{error:?}");
            }
        }
    }
}

const FOREIGN_FILES: &[(&[u8], &str)] = &[
    (b"", "it is empty"),
    (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", "it is a PNG image"),
    (b"PK\x03\x04\0\0\x08\x08\0\0\0\0\0\0", "it is a zip archive, such as an npz file, a PyTorch"),
    (b"\x80\x02\x8a\x0al\xfc\x9cF\xf9 j\xa8P\x19.", "it is a pickled PyTorch checkpoint"),
    (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\n", "it is a Git LFS pointer"),
    (b"\n\n<!DOCTYPE html>\n<html lang=\"en\">", "it is an HTML page"),
];

fn mutated(valid: &[u8], random: &mut fastrand::Rng) -> Vec<u8> {
    let mut bytes = valid.to_vec();
    for _ in 0..random.usize(1..4) {
        let at = random.usize(..bytes.len());
        match random.u8(..5) {
            0 => bytes[at] ^= 1 << random.u8(..8),
            1 => bytes[at] = random.u8(..),
            2 => bytes[at] = random.u8(b'0'..=b'9'),
            3 => bytes.insert(at, random.u8(..)),
            _ => drop(bytes.remove(at)),
        }
    }
    bytes
}
