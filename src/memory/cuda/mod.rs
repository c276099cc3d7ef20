//! The memory of GPUs, and the pinned memory that feeds them.

mod buffer;
mod pinned;
mod pool;
mod uses;

pub use buffer::DeviceBuffer;
pub use pinned::PinnedPool;
pub use pool::DevicePool;
