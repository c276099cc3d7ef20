//! Where bytes come from: allocators, buffers and mapped files.

mod allocator;
mod buffer;
mod mapped;
mod recycler;
mod scratch;

pub(crate) use allocator::SystemAllocator;
pub use allocator::{ALIGNMENT, Allocator};
pub(crate) use buffer::Buffer;
pub(crate) use mapped::{MappedFile, prefer_huge_pages};
pub(crate) use recycler::{Lease, Recycler};
pub(crate) use scratch::{Region, Scratch};
