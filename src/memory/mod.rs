//! Where bytes come from: allocators, buffers and their policy, statistics, and mapped files.

mod account;
mod allocator;
mod buffer;
mod cuda;
mod elastic;
mod environment;
mod heap;
mod idle;
mod mapped;
mod policy;
mod ration;
mod recycler;
mod room;
mod scratch;
mod sizing;
mod statistics;
#[cfg(test)]
mod tests;

pub(crate) use account::{Account, Charge, Spare};
pub use account::{release_unused, reset_peaks, statistics};
pub(crate) use allocator::SystemAllocator;
pub use allocator::{ALIGNMENT, Allocator};
pub(crate) use buffer::Buffer;
pub(crate) use cuda::{DeviceBuffer, DevicePool, PinnedPool};
pub(crate) use elastic::Elastic;
pub(crate) use heap::Heap;
pub(crate) use idle::Idle;
pub(crate) use mapped::{MappedFile, prefer_huge_pages};
pub use policy::BufferPolicy;
pub(crate) use policy::HeldPolicy;
pub(crate) use ration::Ration;
pub(crate) use recycler::{Lease, Recycler};
pub(crate) use room::{copy_of, ensure_room, ensure_room_to_grow};
pub(crate) use scratch::{Region, Scratch};
pub(crate) use sizing::{Shrinking, Sizing};
pub use statistics::{MemoryKind, MemoryStatistics};
