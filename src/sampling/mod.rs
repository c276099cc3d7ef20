//! Data graphs in CSR form, and the samples that graph networks train on.
//!
//! Every random choice is a function of a seed, the number of the call and the choice's place in
//! the result. So a sample does not depend on the threads, the instruction set or the device.

mod abreast;
mod build;
mod column;
mod csr;
mod cuda;
mod draw;
mod gather;
mod hetero;
mod hop;
mod host_inducer;
mod ids;
mod inducer;
mod labels;
mod loader;
mod negative;
mod numbering;
mod options;
mod probability;
mod random;
mod sampler;
mod stitch;
mod subgraph;
mod support;
mod tables;
mod uniform;
mod validate;
mod walk;
mod weighted;

pub use build::BuildOptions;
pub use csr::{Csr, CsrMode, CsrOptions, EdgeData};
pub use gather::{FeatureTable, gather, gather_into};
pub use hetero::HeteroCsr;
pub use inducer::{HeteroHop, HeteroInducer, Inducer};
pub use labels::NodeLabels;
pub use loader::{Epoch, Loader, LoaderOptions};
pub use negative::{NegativeOptions, NegativeSampler};
pub use options::{ALL_NEIGHBORS, EdgeIds, SamplerOptions};
pub(crate) use random::Key;
pub use sampler::NeighborSampler;
pub use stitch::stitch;
