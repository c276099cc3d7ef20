//! 2-D convolution: forward, and the gradients for its input and its weights.
//!
//! A [`Problem`] gives the sizes, and a [`Plan`] chooses a kernel once and runs it many times.
//!
//! ```
//! use tenon::conv::{Arguments, Plan, PlanOptions, Problem};
//! use tenon::{Context, Tensor};
//!
//! let mut problem = Problem::default();
//! (problem.input, problem.channels) = ([1, 3], 1);
//! (problem.filter_size, problem.filters) = ([1, 2], 1);
//! let plan = Plan::new(&Context::shared()?, &problem, &PlanOptions::default())?;
//!
//! let x = Tensor::from_vec(&[1, 1, 3, 1], vec![1.0_f32, 4.0, 9.0])?;
//! let w = Tensor::from_vec(&[1, 1, 2, 1], vec![-1.0_f32, 1.0])?;
//! assert_eq!(plan.run(&Arguments::new(&x, &w))?.to_vec::<f32>()?, [3.0, 5.0]);
//! # Ok::<(), tenon::Error>(())
//! ```

// Kernels see only channels-last images of 32-bit values. A plan converts other layouts and dtypes
// at its edges, and runs dgrad as forward passes. Sessions call those passes directly.

mod backward;
pub(crate) mod cuda;
mod depthwise;
mod filter;
mod forward;
mod images;
mod interleaved;
mod method;
mod options;
mod packing;
mod patches;
mod phases;
mod plan;
mod planar;
mod problem;
pub(crate) mod quantized;
mod reference;
mod requantize;
mod staging;
#[cfg(test)]
mod tests;
mod transposed;
mod wgrad;
mod window;
mod winograd;

pub(crate) use backward::{FilterGradient, Geometry, InputGradient};
pub(crate) use filter::{Filter, WeightBudget};
pub(crate) use forward::{Forward, Sink, Spec};
pub(crate) use images::{ImageStrides, Images, Source, Target};
pub use interleaved::{Interleaved, deinterleave, interleave, reorder_filters};
pub(crate) use method::{Freedom, Method};
pub use options::{Algorithm, AxisOrder, PlanOptions, SplitK, StrideSupport};
pub use plan::{Arguments, PackedWeights, Plan, Weights};
pub use problem::{Mode, Operand, Operator, Problem};
pub use reference::reference;
pub(crate) use transposed::{Transposed, TransposedFilter};
pub(crate) use window::{FilterShape, Reading, Sweep, Window};

pub use crate::gemm::Activation;
