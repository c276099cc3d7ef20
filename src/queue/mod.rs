//! A queue of named tensors between processes, in shared memory.
//!
//! One lock guards a ledger of who holds which bytes, and is never held during a copy. A message
//! joins the line only once it is whole, so receivers never wait for a sender that has died.

mod exchange;
mod ledger;
mod message;
mod process;
mod segment;
mod shared;
mod sync;
#[cfg_attr(target_os = "linux", path = "linux.rs")]
#[cfg_attr(not(target_os = "linux"), path = "elsewhere.rs")]
mod system;

#[cfg(all(test, target_os = "linux"))]
mod tests;

use std::sync::Arc;
use std::time::Duration;

use self::exchange::{Hold, Patience};
pub(crate) use self::message::{Incoming, Outgoing, Packed};
pub use self::shared::MAX_CAPACITY;
use self::shared::Shared;
use self::sync::Time;
use crate::context::Context;
use crate::device::{Device, cpu};
use crate::error::{Result, ensure};
use crate::memory::ALIGNMENT;
use crate::tensor::{Owner, TensorMap};

/// A first-in first-out queue for any number of sending and receiving threads and processes.
///
/// Only its user can attach it, and it goes when the last process lets go of it. A process that is
/// killed takes with it only the messages that it was sending or had received. It needs Linux.
#[derive(Clone, Debug)]
pub struct SampleQueue {
    shared: Arc<Shared>,
    context: Context,
    may_spin: bool,
}

/// What a queue holds at one moment.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Usage {
    /// Messages that senders are copying in.
    pub sending: usize,
    /// Messages that wait for a receiver.
    pub ready: usize,
    /// Messages that receivers are using in place.
    pub held: usize,
    /// The bytes that messages take, in the buffer and in the spill area.
    pub used_bytes: usize,
}

impl SampleQueue {
    /// Makes a queue in which at most `capacity` messages wait, in `buffer_bytes` of memory.
    pub fn new(context: &Context, capacity: usize, buffer_bytes: usize) -> Result<Self> {
        context.ensure_cpu()?;
        Ok(Self::of(context, Shared::create(capacity, buffer_bytes)?))
    }

    /// Opens the queue that has this [`id`](Self::id), which some process must still have open.
    pub fn attach(context: &Context, id: u64) -> Result<Self> {
        context.ensure_cpu()?;
        let shared = Shared::attach(id).map_err(|e| e.about(format_args!("queue id {id}")))?;
        Ok(Self::of(context, shared))
    }

    fn of(context: &Context, shared: Shared) -> Self {
        let may_spin = cpu::available_threads() > 1;
        Self { shared: Arc::new(shared), context: context.clone(), may_spin }
    }

    /// What another process needs to attach. It is below 2^63.
    pub fn id(&self) -> u64 {
        self.shared.settings.id
    }

    /// The most messages that may be on their way in or waiting.
    pub fn capacity(&self) -> usize {
        self.shared.settings.capacity
    }

    /// The size of the memory that messages share.
    pub fn buffer_bytes(&self) -> usize {
        self.shared.settings.buffer_bytes
    }

    /// What it holds now, apart from what processes that have ended left behind.
    pub fn usage(&self) -> Result<Usage> {
        exchange::patrol(&self.shared, self.shared.lock(Time::NEVER)?, Time::NEVER)?;
        let locked = self.shared.lock(Time::NEVER)?;
        let ledger::Summary { filling, ready, lent, used_bytes, .. } = *locked.ledger.summary;
        Ok(Usage { sending: filling, ready, held: lent, used_bytes })
    }

    /// Pins the buffer in this process, so that GPUs copy received views without staging them. The
    /// context is of any GPU. The pin lasts until this handle, its clones and its views are gone.
    pub fn pin(&self, context: &Context) -> Result<()> {
        self.shared.pin(context.stream()?.gpu())
    }

    /// Copies tensors of any strides and devices, and their metadata, into the queue.
    ///
    /// It waits for room until `timeout` has passed, or a signal's handler runs on this thread.
    pub fn send(&self, tensors: &TensorMap, timeout: Option<Duration>) -> Result<()> {
        if tensors.iter().all(|(_, tensor)| tensor.device() == Device::CPU) {
            return self.send_message(&Outgoing::of_map(tensors)?, timeout);
        }
        // They are fetched first, so that a busy GPU keeps no room in the queue from other senders.
        let mut fetched = tensors.clone();
        for (name, tensor) in tensors.iter().filter(|(_, tensor)| tensor.device() != Device::CPU) {
            fetched.insert(name, tensor.copy(&self.context)?);
        }
        self.send_message(&Outgoing::of_map(&fetched)?, timeout)
    }

    /// Takes the oldest message, waiting for one as [`send`](Self::send) does for room.
    ///
    /// The tensors are contiguous and writable. They are views of the queue's memory, which is
    /// used again once they are all dropped. If that would leave senders too little, as when
    /// many messages are kept, they are a copy instead.
    pub fn receive(&self, timeout: Option<Duration>) -> Result<TensorMap> {
        self.receive_message(timeout)?.to_map()
    }

    pub(crate) fn send_message(
        &self,
        message: &Outgoing<'_>,
        timeout: Option<Duration>,
    ) -> Result<()> {
        let (size, most) = (message.size(), self.buffer_bytes());
        ensure!(
            size <= most,
            InvalidArgument,
            "the message is too large: it takes {size} bytes, with its description and each \
             tensor padded to {ALIGNMENT}; expected at most the queue's buffer_bytes, {most}"
        );
        let hold = exchange::reserve(&self.shared, size, self.patience(timeout))?;
        // SAFETY: the hold has `size` bytes, which no tensor can have until they are published.
        unsafe { message.write_to(hold.as_ptr()) };
        hold.publish()
    }

    pub(crate) fn receive_message(&self, timeout: Option<Duration>) -> Result<Incoming> {
        let (hold, is_lent) = exchange::take(&self.shared, self.patience(timeout))?;
        let size = hold.size();
        let (start, owner): (_, Owner) =
            if is_lent { (hold.as_ptr(), Arc::new(hold)) } else { self.copy_out(hold)? };
        // SAFETY: holds and buffers are aligned, and own their bytes.
        unsafe { Incoming::read(start, size, owner) }
    }

    fn copy_out(&self, hold: Hold) -> Result<(*mut u8, Owner)> {
        match self.context.allocate(hold.size()) {
            Ok(copy) => {
                // SAFETY: both have this size, and the copy is new.
                unsafe { copy.as_ptr().copy_from_nonoverlapping(hold.as_ptr(), hold.size()) };
                Ok((copy.as_ptr(), Arc::new(copy)))
            }
            Err(error) => hold.put_back().and(Err(error.about("a copy of the message"))),
        }
    }

    fn patience(&self, timeout: Option<Duration>) -> Patience {
        let deadline = timeout.map_or(Time::NEVER, |timeout| Time::now().after(timeout));
        Patience { deadline, may_spin: self.may_spin }
    }
}
