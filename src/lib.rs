//! Tenon runs and trains neural networks and samples graphs, behind a stable C ABI. This is its
//! Rust interface.
//!
//! The modules form layers, and each uses only those declared above it here.

#[cfg(not(all(unix, target_pointer_width = "64", target_endian = "little")))]
compile_error!("Tenon needs a 64-bit, little-endian Unix system");

mod error;

mod fork;
mod panic;
mod sort;

pub mod log;

pub mod device;

pub mod memory;

mod context;

pub mod tensor;

pub mod sampling;

pub mod queue;

mod gemm;

pub mod conv;

mod ops;

pub mod graph;

pub mod schedule;

pub mod train;

pub mod formats;

pub mod session;

mod capi;

#[cfg(test)]
mod testing;

pub use context::{Context, ContextOptions};
pub use error::{Error, ErrorKind, Result};
pub use graph::{Graph, Node, ValueInfo, passes};
pub use ops::{
    Attribute, Buffers, CustomOperator, Kernels, Saved, Subgraph, TensorType, operators,
};
pub use queue::SampleQueue;
pub use schedule::{PackerOptions, Packing, Scheduler, SchedulerOptions, plan_memory};
pub use session::{CancelToken, RunOptions, Session, SessionOptions};
pub use tensor::{DType, Tensor, TensorMap};
pub use train::Optimizer;
