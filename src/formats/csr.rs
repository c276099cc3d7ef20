//! A CSR as a folder of npy files.
//!
//! `indptr.npy` and `indices.npy` must be there. The graph's other arrays may be, each under
//! its name, and so may `shape.npy`, with the counts of rows and columns. Other files are left alone.

use std::path::{Path, PathBuf};
use std::{fs, io};

use super::{Access, npy};
use crate::context::Context;
use crate::error::{ErrorKind, Result, bail, error};
use crate::sampling::{Csr, CsrOptions, EdgeData, NodeLabels};
use crate::tensor::Tensor;

/// `indptr` is last: a folder without it does not load, which a save relies on.
const ARRAYS: [&str; 8] =
    ["shape", "node_ids", "node_names", "times", "weights", "edge_ids", "indices", "indptr"];

/// Loads and checks a graph. With [`Access::Map`] it may be larger than memory.
pub fn load(context: &Context, folder: &Path, access: Access) -> Result<Csr> {
    let required = |name| npy::load(context, &file(folder, name), access);
    let optional = |name| file(folder, name).exists().then(|| required(name)).transpose();
    let (indptr, indices, shape) = (required("indptr")?, required("indices")?, optional("shape")?);
    let edge_data = EdgeData {
        edge_ids: optional("edge_ids")?,
        weights: optional("weights")?,
        times: optional("times")?,
    };
    let ids = optional("node_ids")?.map(NodeLabels::Ids);
    let labels = optional("node_names")?.map(NodeLabels::Names).or(ids);
    let column_count = shape.map(|shape| column_count(&shape, &indptr)).transpose();
    let csr = column_count.and_then(|column_count| {
        let csr = Csr::new(context, &indptr, &indices, &CsrOptions { edge_data, column_count })?;
        labels.into_iter().try_fold(csr, |csr, labels| csr.with_labels(context, labels))
    });
    csr.map_err(|error| match error.kind() {
        ErrorKind::InvalidArgument => error!(InvalidData, "{}: {error}", folder.display()),
        _ => error.about(folder.display()),
    })
}

/// Saves a graph, in place of any that the folder holds. The folder is made if it is absent.
/// One that holds no graph, but a file with the name of one of a graph's, is refused.
///
/// Every file is complete before the first old one goes. Even a crash between the renames leaves
/// a folder that refuses to load, and never a mixture of two graphs.
pub fn save(folder: &Path, csr: &Csr) -> Result<()> {
    let unwritable = |cause| error!(Io, "{}: cannot write in it: {cause}", folder.display());
    check_no_clash(folder)?;
    let mut arrays = csr.arrays();
    let shape = vec![csr.row_count() as i64, csr.column_count() as i64];
    arrays.insert("shape", Tensor::from_vec(&[2], shape)?);
    fs::create_dir_all(folder).map_err(unwritable)?;
    let staging = tempfile::Builder::new().prefix(".tenon-").tempdir_in(folder);
    let staging = staging.map_err(unwritable)?;
    for (name, array) in arrays.iter() {
        npy::save(&file(staging.path(), name), array)?;
    }
    replace_files(staging.path(), folder).map_err(unwritable)
}

/// Such a file is someone's own. It may be neither removed, nor left to be loaded with the graph.
fn check_no_clash(folder: &Path) -> Result<()> {
    let is_there = |name: &&str| file(folder, name).symlink_metadata().is_ok();
    let holds_graph = ["indptr", "indices"].iter().all(is_there);
    match ARRAYS.into_iter().find(is_there) {
        Some(name) if !holds_graph => bail!(
            Io,
            "{}: a graph's file has this name, but the folder holds no graph to replace; \
             move the file, or choose another folder",
            file(folder, name).display()
        ),
        _ => Ok(()),
    }
}

fn replace_files(staging: &Path, folder: &Path) -> io::Result<()> {
    for name in ARRAYS.into_iter().rev() {
        unless_absent(fs::remove_file(file(folder, name)))?;
    }
    let rename = |name| unless_absent(fs::rename(file(staging, name), file(folder, name)));
    ARRAYS.into_iter().try_for_each(rename)
}

fn unless_absent(outcome: io::Result<()>) -> io::Result<()> {
    outcome
        .or_else(|error| if error.kind() == io::ErrorKind::NotFound { Ok(()) } else { Err(error) })
}

fn file(folder: &Path, name: &str) -> PathBuf {
    folder.join(format!("{name}.npy"))
}

fn column_count(shape: &Tensor, indptr: &Tensor) -> Result<usize> {
    let row_count = indptr.element_count() as i64 - 1;
    match shape.as_slice::<i64>() {
        Some(&[rows, columns]) if rows == row_count && columns >= 0 => Ok(columns as usize),
        Some(&[rows, columns]) => bail!(
            InvalidData,
            "shape.npy holds [{rows}, {columns}]; expected {row_count} rows and a count of columns"
        ),
        _ => bail!(InvalidData, "shape.npy holds a {shape:?}; expected two int64 counts"),
    }
}
