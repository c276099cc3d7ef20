//! What operators make their kernels for a GPU from. The sources are in `kernels`.
//!
//! A [`GpuKernel`] is a short list of launches of a few generic kernels. The functions that add to
//! one give `None` for what they cannot do, and the operator then runs on the CPU.

mod image;
mod indexed;
mod kernel;
mod map;
mod product;
mod reduce;
mod residents;
mod setup;

pub use image::Taps;
pub use indexed::{Entries, Labels, List};
pub use kernel::{At, GpuIo, GpuKernel, MOST_ELEMENTS};
pub use map::Map;
pub use product::{Convolve, Matrices, as_images};
pub use reduce::Fold;
pub use residents::Resident;
pub use setup::GpuSetup;
