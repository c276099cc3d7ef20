//! The memory of GPUs, and the pinned memory that feeds them.

mod buffer;
mod elastic;
mod pinned;
mod pool;
mod uses;

pub use buffer::DeviceBuffer;
pub use elastic::DeviceElastic;
pub use pinned::PinnedPool;
pub use pool::DevicePool;
