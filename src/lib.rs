//! Tenon runs and trains neural networks and samples graphs, on the CPU and on CUDA. This is its
//! Rust interface; the same crate builds the C library.
//!
//! | To | Start from |
//! |---|---|
//! | run an ONNX or Paddle model | [`formats::load_model`], [`Session`] |
//! | build a network, and train it | [`Graph`], [`Scheduler`], [`Optimizer`] |
//! | run one convolution, or its gradients | [`conv`] |
//! | sample a data graph, and gather features | [`sampling::Csr`], [`sampling::NeighborSampler`], [`sampling::Loader`] |
//! | send tensors between processes | [`SampleQueue`] |
//! | choose a device, threads or an allocator | [`Context`] |
//!
//! All of that is safe code, and bad input is an [`Error`]. Only mapping a file, lending foreign
//! memory and writing into tensors that may be shared are `unsafe`. Structs of options may grow, so
//! start from `default()` and set fields.
//!
//! # Running a model
//!
//! ```no_run
//! use tenon::formats::{self, Access};
//! use tenon::{Context, Session, SessionOptions, Tensor, TensorMap};
//!
//! let context = Context::shared()?;
//! let graph = formats::load_model(&context, "model.onnx".as_ref(), Access::Read)?;
//! let session = Session::new(&context, &graph, &SessionOptions::default())?;
//!
//! let image = Tensor::from_vec(&[1, 3, 224, 224], vec![0.5_f32; 3 * 224 * 224])?;
//! let outputs = session.run(&TensorMap::from_iter([("input", image)]))?;
//! println!("{:?}", outputs["scores"].as_slice::<f32>());
//! # Ok::<(), tenon::Error>(())
//! ```
//!
//! # Building a network, and training it
//!
//! This finds the `w` for which `w * x` is `y`, and then runs the graph with it.
//!
//! ```
//! use tenon::schedule::{ForwardOptions, Training};
//! use tenon::train::SgdOptions;
//! use tenon::{Context, DType, Graph, Node, Optimizer, Scheduler, SchedulerOptions};
//! use tenon::{Session, SessionOptions, Tensor, TensorMap, ValueInfo};
//!
//! let mut graph = Graph::new(17)?;
//! graph.add_input(ValueInfo::fixed("x", DType::F32, &[2]))?;
//! graph.add_input(ValueInfo::fixed("y", DType::F32, &[2]))?;
//! graph.add_constant("w", Tensor::from_vec(&[1], vec![0.0_f32])?)?;
//! graph.add_node(Node::new("Mul", &["w", "x"], &["guess"]))?;
//! graph.add_node(Node::new("Sub", &["guess", "y"], &["miss"]))?;
//! graph.add_node(Node::new("Mul", &["miss", "miss"], &["square"]))?;
//! graph.add_node(Node::new("ReduceMean", &["square"], &["loss"]))?;
//! graph.add_output(ValueInfo::new("loss", None, None))?;
//!
//! let context = Context::shared()?;
//! let mut options = SchedulerOptions::default();
//! options.training = Some(Training::default());
//! let mut scheduler = Scheduler::new(&context, &graph, &options)?;
//! let mut sgd = SgdOptions::default();
//! sgd.learning_rate = 0.1;
//! let mut optimizer = Optimizer::sgd(sgd)?;
//!
//! let batch = TensorMap::from_iter([
//!     ("x", Tensor::from_vec(&[2], vec![1.0_f32, 2.0])?),
//!     ("y", Tensor::from_vec(&[2], vec![3.0_f32, 6.0])?),
//! ]);
//! for _ in 0..20 {
//!     scheduler.forward(&batch, ForwardOptions::default())?;
//!     let gradients = scheduler.backward(&TensorMap::new())?;
//!     optimizer.step(&mut scheduler, &gradients)?;
//! }
//!
//! graph.replace_constants(&scheduler.weights()?)?;
//! let session = Session::new(&context, &graph, &SessionOptions::default())?;
//! assert!(session.run(&batch)?["loss"].to_vec::<f32>()?[0] < 1e-6);
//! # Ok::<(), tenon::Error>(())
//! ```
//!
//! # Sampling a graph, and sending the batch
//!
//! ```
//! use tenon::sampling::{self, BuildOptions, Csr, NeighborSampler, SamplerOptions};
//! use tenon::{Context, SampleQueue, Tensor};
//!
//! let context = Context::shared()?;
//! let ids = |ids: &[i64]| Tensor::from_vec(&[ids.len()], ids.to_vec());
//! let (sources, targets) = (ids(&[0, 1, 2, 3])?, ids(&[1, 2, 3, 0])?);
//! let ring = Csr::from_edges(&context, &sources, &targets, &BuildOptions::default())?;
//! let features = Tensor::from_vec(&[4, 1], vec![0.0_f32, 0.1, 0.2, 0.3])?;
//!
//! let sampler = NeighborSampler::new(&context, &ring, &[5, 5], &SamplerOptions::default())?;
//! let mut batch = sampler.sample(&ids(&[3])?, None)?;
//! batch.insert("x", sampling::gather(&context, &features, &batch["nodes"])?);
//!
//! // Another process would open it with `SampleQueue::attach(&context, queue.id())`.
//! let queue = SampleQueue::new(&context, 4, 1 << 16)?;
//! queue.send(&batch, None)?;
//! let received = queue.receive(None)?;
//! assert_eq!(received["nodes"].to_vec::<i64>()?, [3, 0, 1]);
//! assert_eq!(received["x"].to_vec::<f32>()?, [0.3, 0.0, 0.1]);
//! # Ok::<(), tenon::Error>(())
//! ```

#[cfg(not(all(unix, target_pointer_width = "64", target_endian = "little")))]
compile_error!("Tenon needs a 64-bit, little-endian Unix system");

// The modules form layers, and each uses only those declared above it here.

mod error;

mod mutex;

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
#[cfg(test)]
mod tests;

pub use context::{Context, ContextOptions};
pub use error::{Error, ErrorKind, Result};
pub use graph::{Graph, Node, ValueInfo, passes};
pub use ops::{Attribute, Buffers, CustomOperator, Kernels, Saved, TensorType, operators};
pub use queue::SampleQueue;
pub use schedule::{PackerOptions, Packing, Scheduler, SchedulerOptions, plan_memory};
pub use session::{CancelToken, RunOptions, Session, SessionOptions};
pub use tensor::{DType, Tensor, TensorMap};
pub use train::Optimizer;
