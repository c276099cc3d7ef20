//! Output buffers that come back for reuse, since fresh pages cost more than filling them does.

use std::collections::VecDeque;
use std::sync::{Arc, Weak};

use super::sizing::scaled;
use super::{Buffer, Heap, Spare};
use crate::error::Result;
use crate::fork::Lock;

/// Lends buffers, and keeps a few of those that return.
pub struct Recycler {
    heap: Heap,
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
    pub fn new(heap: Heap, capacity: usize) -> Self {
        let shelf = Arc::new(Lock::new(Shelf { capacity, clock: 0, idle: VecDeque::new() }));
        if capacity > 0 {
            heap.account.track(Arc::<Lock<Shelf>>::downgrade(&shelf));
        }
        Self { heap, shelf }
    }

    /// A buffer of at least `size` bytes.
    pub fn take(&self, size: usize) -> Result<Lease> {
        let policy = self.heap.policy().get();
        // With room to grow, a new one will also do for the next request of about this size.
        let wanted = scaled(size, policy.host_growth_factor);
        // An idle one will not do if a new one would be a low use of it.
        let fits =
            |capacity| capacity >= size && scaled(capacity, policy.shrink_threshold) <= wanted;
        // Buffers are freed outside the lock, as that may call the host.
        let (found, _stale) = self.shelf.with(|shelf| (shelf.find(fits), shelf.take_stale()));
        let buffer = found.map_or_else(|| Buffer::with_room(&self.heap, wanted, size), Ok)?;
        Ok(Lease { buffer: Some(buffer), shelf: Arc::downgrade(&self.shelf) })
    }
}

impl Spare for Lock<Shelf> {
    fn release(&self) {
        drop(self.with(|shelf| std::mem::take(&mut shelf.idle)));
    }
}

impl Shelf {
    /// Of the buffers whose size fits, the likeliest to be in the cache.
    fn find(&mut self, fits: impl Fn(usize) -> bool) -> Option<Buffer> {
        self.clock += 1;
        let index = self.idle.iter().rposition(|(_, buffer)| fits(buffer.size()))?;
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

    fn idle_sizes(recycler: &Recycler) -> Vec<usize> {
        recycler.shelf.with(|shelf| shelf.idle.iter().map(|(_, buffer)| buffer.size()).collect())
    }

    #[test]
    fn a_buffer_is_reused_once_it_is_back_and_only_for_a_like_size() {
        let recycler = Recycler::new(Heap::for_tests(), 2);
        let first = recycler.take(8000).unwrap();
        let address = first.buffer().as_ptr();
        let second = recycler.take(8000).unwrap();
        assert_ne!(second.buffer().as_ptr(), address);
        drop(first);
        let small = recycler.take(80).unwrap();
        assert_ne!(small.buffer().as_ptr(), address);
        assert_eq!(recycler.take(8500).unwrap().buffer().as_ptr(), address);

        drop((second, small));
        assert_eq!(idle_sizes(&recycler), [8800, 88]);
        (0..10).for_each(|_| drop(recycler.take(80)));
        assert_eq!(idle_sizes(&recycler), [88]);
    }
}
