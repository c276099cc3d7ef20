//! Data graphs in CSR form, and the samples that graph networks train on.

mod build;
mod csr;
mod ids;
mod support;
mod validate;

pub use build::BuildOptions;
pub use csr::{Csr, CsrOptions, EdgeData};
