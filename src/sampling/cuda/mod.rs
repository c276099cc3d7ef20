//! Sampling and gather on a GPU, with the same results as on the CPU.
//!
//! Counts stay on the GPU, and the host works with bounds on them. So a call queues all its kernels
//! and then waits once, to learn the lengths of its results and whether any input was bad.

mod chances;
mod gather;
mod graph;
mod hop;
mod inducer;
mod job;
mod negative;
mod numbering;
mod resident;
mod stitch;
mod subgraph;
mod vectors;
mod walk;

pub use chances::{neighbor_probabilities, spread_probabilities};
pub use gather::GpuTable;
pub use graph::PlacedCsr;
pub use inducer::GpuInducer;
pub use negative::GpuNegatives;
pub use stitch::stitch;
pub use subgraph::subgraph;
pub use walk::GpuSampler;
