//! Output buffers that come back for reuse, since fresh pages cost more than filling them does.

use std::collections::VecDeque;
use std::sync::{Arc, Weak};

use super::{Allocator, Buffer};
use crate::error::Result;
use crate::fork::Lock;

/// Lends buffers, and keeps a few of those that return.
pub struct Recycler {
    allocator: Arc<dyn Allocator>,
    shelf: Arc<Lock<Shelf>>,
}

struct Shelf {
    capacity: usize,
    /// How many buffers have been asked for.
    clock: usize,
    /// Oldest first, each with the time of its return.
    idle: VecDeque<(usize, Buffer)>,
}

/// A buffer that holds whatever its last user left. It goes back when this is dropped.
pub struct Lease {
    buffer: Option<Buffer>,
    shelf: Weak<Lock<Shelf>>,
}

impl Recycler {
    /// It keeps at most `capacity` idle buffers.
    pub fn new(allocator: Arc<dyn Allocator>, capacity: usize) -> Self {
        let shelf = Shelf { capacity, clock: 0, idle: VecDeque::new() };
        Self { allocator, shelf: Arc::new(Lock::new(shelf)) }
    }

    /// A buffer of at least `size` bytes.
    pub fn take(&self, size: usize) -> Result<Lease> {
        // Buffers are freed outside the lock, as that may call the host.
        let (found, _stale) = self.shelf.with(|shelf| (shelf.find(size), shelf.take_stale()));
        // With a little to spare, it will also do for the next request of about this size.
        let allocate = || Buffer::zeroed(&self.allocator, size.saturating_add(size / 8));
        let buffer = found.map_or_else(allocate, Ok)?;
        Ok(Lease { buffer: Some(buffer), shelf: Arc::downgrade(&self.shelf) })
    }
}

impl Shelf {
    /// The buffer likeliest to be in the cache, unless it would tie up far more than was asked for.
    fn find(&mut self, size: usize) -> Option<Buffer> {
        self.clock += 1;
        let fits = |buffer: &Buffer| buffer.size() >= size && buffer.size() / 2 <= size;
        let index = self.idle.iter().rposition(|(_, buffer)| fits(buffer))?;
        self.idle.remove(index).map(|(_, buffer)| buffer)
    }

    /// A buffer that has been passed over so often that its size must have gone out of use.
    fn take_stale(&mut self) -> Option<(usize, Buffer)> {
        let is_stale = self.clock - self.idle.front()?.0 > 4 * self.capacity;
        is_stale.then(|| self.idle.pop_front())?
    }

    /// Gives the oldest buffer if there is no room for both.
    fn put(&mut self, buffer: Buffer) -> Option<(usize, Buffer)> {
        self.idle.push_back((self.clock, buffer));
        (self.idle.len() > self.capacity).then(|| self.idle.pop_front())?
    }
}

impl Lease {
    pub fn buffer(&self) -> &Buffer {
        self.buffer.as_ref().expect("it is taken only in `drop`")
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        if let (Some(shelf), Some(buffer)) = (self.shelf.upgrade(), self.buffer.take()) {
            drop(shelf.with(|shelf| shelf.put(buffer)));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::memory::SystemAllocator;

    fn idle_sizes(recycler: &Recycler) -> Vec<usize> {
        recycler.shelf.with(|shelf| shelf.idle.iter().map(|(_, buffer)| buffer.size()).collect())
    }

    #[test]
    fn a_buffer_is_reused_once_it_is_back_and_only_for_a_like_size() {
        let recycler = Recycler::new(Arc::new(SystemAllocator), 2);
        let first = recycler.take(8000).unwrap();
        let address = first.buffer().as_ptr();
        let second = recycler.take(8000).unwrap();
        assert_ne!(second.buffer().as_ptr(), address);
        drop(first);
        let small = recycler.take(80).unwrap();
        assert_ne!(small.buffer().as_ptr(), address);
        assert_eq!(recycler.take(8500).unwrap().buffer().as_ptr(), address);

        drop((second, small));
        assert_eq!(idle_sizes(&recycler), [9000, 90]);
        (0..10).for_each(|_| drop(recycler.take(80)));
        assert_eq!(idle_sizes(&recycler), [90]);
    }
}
