//! The memory of GPUs, and the pinned memory that feeds them.

// The operators that run on a GPU use the rest.
#![allow(dead_code)]

mod buffer;
mod elastic;
mod pinned;
mod pool;
#[cfg(test)]
mod tests;
mod uses;

pub use buffer::DeviceBuffer;
pub use elastic::DeviceElastic;
pub use pinned::PinnedPool;
pub use pool::DevicePool;
