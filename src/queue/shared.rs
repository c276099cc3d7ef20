//! How a queue lies in its segment: a header, the ledger's slots, the buffer and the spill area.

use std::cell::UnsafeCell;
use std::hash::{BuildHasher, RandomState};
use std::slice;

use super::ledger::{Ledger, MAX_LENT, Place, Slot, Summary, spill_offset};
use super::process::{self, Process};
use super::segment::{NO_SUCH_QUEUE, Segment};
use super::sync::{Event, LastHolder, Mutex, Time};
use crate::device::cuda::{Gpu, Pinned};
use crate::error::{Result, ensure};
use crate::fork::Lock;
use crate::memory::ALIGNMENT;

/// The most messages that a queue can be asked to hold.
pub const MAX_CAPACITY: usize = 1 << 30;
const MAX_BUFFER_BYTES: usize = 1 << 56;

const MAGIC: [u8; 8] = *b"TenonQue";
/// Raise this with any change to what lies in a segment, messages included.
const VERSION: u64 = 2;

/// The buffer starts at a multiple of every usual page size, so that a device can pin it alone.
const BUFFER_ALIGNMENT: usize = 1 << 16;
const SEGMENT_BITS: u32 = 31;

/// What is settled when a queue is made.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Settings {
    magic: [u8; 8],
    /// The segment's number, under random bits that keep a stale id from finding a later queue.
    pub id: u64,
    version: u64,
    id_namespace: u64,
    pub capacity: usize,
    pub buffer_bytes: usize,
}

impl Settings {
    fn check(&self) -> Result<()> {
        let Self { capacity, buffer_bytes, .. } = self;
        ensure!(
            (1..=MAX_CAPACITY).contains(capacity),
            InvalidArgument,
            "capacity is {capacity}; expected 1 to {MAX_CAPACITY}"
        );
        ensure!(
            (ALIGNMENT..=MAX_BUFFER_BYTES).contains(buffer_bytes),
            InvalidArgument,
            "buffer_bytes is {buffer_bytes}; expected {ALIGNMENT} to 2^56"
        );
        Ok(())
    }

    fn slot_count(&self) -> usize {
        1 + (self.capacity + MAX_LENT).min(self.buffer_bytes / ALIGNMENT)
    }

    fn buffer_offset(&self) -> usize {
        let end = size_of::<Header>() + self.slot_count() * size_of::<Slot>();
        end.next_multiple_of(BUFFER_ALIGNMENT)
    }

    /// The bytes of the buffer and the spill area together.
    fn message_bytes(&self) -> usize {
        spill_offset(self.buffer_bytes) + self.buffer_bytes
    }

    fn segment_size(&self) -> usize {
        self.buffer_offset() + self.message_bytes()
    }
}

/// A waiting sender's request that others leave it room. It lapses unless it is renewed.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C)]
pub struct Claim {
    pub size: usize,
    pub until: Time,
}

/// What waiters tell one another. Any values are safe, so a death needs no repair here.
#[repr(C)]
pub struct Notes {
    pub claim: Claim,
    /// When someone should next look for processes that ended with messages in their hands.
    pub next_patrol: Time,
}

#[repr(C)]
struct Header {
    settings: UnsafeCell<Settings>,
    mutex: Mutex,
    arrival: Event,
    room: Event,
    notes: UnsafeCell<Notes>,
    summary: UnsafeCell<Summary>,
}

#[derive(Debug)]
pub struct Shared {
    /// Dropped before the segment that it pins.
    pinned: Lock<Option<Pinned>>,
    segment: Segment,
    /// A private copy, which no other process can change after it has been checked.
    pub settings: Settings,
}

impl Shared {
    pub fn create(capacity: usize, buffer_bytes: usize) -> Result<Self> {
        let id_namespace = process::id_namespace();
        let mut settings = Settings {
            magic: MAGIC,
            id: 0,
            version: VERSION,
            id_namespace,
            capacity,
            buffer_bytes,
        };
        settings.check()?;
        let segment = Segment::create(settings.segment_size())?;
        let random = RandomState::new().hash_one((Time::now(), Process::current().0)) as u32;
        settings.id = u64::from(random.max(1)) << SEGMENT_BITS | segment.id() as u64;
        let shared = Self { pinned: Lock::default(), segment, settings };
        // SAFETY: nobody else has the id yet.
        unsafe {
            shared.header().mutex.init()?;
            shared.header().settings.get().write(settings);
        }
        Ok(shared)
    }

    pub fn attach(id: u64) -> Result<Self> {
        ensure!(id >> SEGMENT_BITS != 0, InvalidArgument, "{NO_SUCH_QUEUE}");
        let segment = Segment::attach((id % (1 << SEGMENT_BITS)) as i32)?;
        ensure!(segment.size() >= size_of::<Header>(), InvalidArgument, "{NO_SUCH_QUEUE}");
        // SAFETY: the segment is long enough and aligned, and any bytes are valid settings.
        let settings = unsafe { segment.start().cast::<Settings>().read_volatile() };
        ensure!((settings.magic, settings.id) == (MAGIC, id), InvalidArgument, "{NO_SUCH_QUEUE}");
        ensure!(
            settings.version == VERSION,
            Unsupported,
            "another release of Tenon made it, with layout {}; expected layout {VERSION}",
            settings.version
        );
        let namespaces = [settings.id_namespace, process::id_namespace()];
        ensure!(
            namespaces.contains(&0) || namespaces[0] == namespaces[1],
            Unsupported,
            "it was made in another PID namespace, whose processes this one cannot watch"
        );
        let is_whole = settings.check().is_ok() && settings.segment_size() == segment.size();
        ensure!(is_whole, InvalidData, "its header is damaged");
        Ok(Self { pinned: Lock::default(), segment, settings })
    }

    /// Pins the buffer for every GPU, unless it is pinned already.
    pub fn pin(&self, gpu: &'static Gpu) -> Result<()> {
        let start = self.segment.start().wrapping_add(self.settings.buffer_offset());
        self.pinned.with(|pinned| {
            if pinned.is_none() {
                // SAFETY: the buffer lies in the segment, which outlives the pin.
                *pinned =
                    Some(unsafe { Pinned::register(gpu, start, self.settings.buffer_bytes) }?);
            }
            Ok(())
        })
    }

    fn header(&self) -> &Header {
        // SAFETY: the segment starts with a header, all of which is atomic or in cells.
        unsafe { &*self.segment.start().cast() }
    }

    /// Announced before a message becomes ready.
    pub fn arrival(&self) -> &Event {
        &self.header().arrival
    }

    /// Announced before a message leaves the line or the buffer.
    pub fn room(&self) -> &Event {
        &self.header().room
    }

    /// The address of a message's bytes, which only its holder may use.
    pub fn address_of(&self, place: &Place) -> *mut u8 {
        let is_inside = place.bytes.start <= place.bytes.end
            && place.bytes.end <= self.settings.message_bytes()
            && place.bytes.start.is_multiple_of(ALIGNMENT);
        assert!(is_inside, "a message must lie within the queue's buffer");
        self.segment.start().wrapping_add(self.settings.buffer_offset() + place.bytes.start)
    }

    pub fn lock(&self, deadline: Time) -> Result<Locked<'_>> {
        let (header, settings) = (self.header(), &self.settings);
        let last_holder = header.mutex.lock(deadline)?;
        // SAFETY: the slots follow the header, any bytes are valid in these, and the lock gives
        // this thread the only access to them.
        let (notes, summary, slots) = unsafe {
            let first = self.segment.start().add(size_of::<Header>()).cast();
            let slots = slice::from_raw_parts_mut(first, settings.slot_count());
            (&mut *header.notes.get(), &mut *header.summary.get(), slots)
        };
        let Settings { capacity, buffer_bytes, .. } = *settings;
        let ledger = Ledger { summary, slots, capacity, buffer_bytes };
        let mut locked = Locked { ledger, notes, mutex: &header.mutex };
        if last_holder == LastHolder::Died {
            header.arrival.announce();
            header.room.announce();
            locked.ledger.rebuild();
            // SAFETY: this thread holds it.
            unsafe { header.mutex.mark_repaired() };
        }
        Ok(locked)
    }
}

/// The only access to a queue's ledger, until it is dropped. It stays on its thread.
pub struct Locked<'a> {
    pub ledger: Ledger<'a>,
    pub notes: &'a mut Notes,
    mutex: &'a Mutex,
}

impl Drop for Locked<'_> {
    fn drop(&mut self) {
        // SAFETY: this thread locked it, since a `&Mutex` cannot be sent to another.
        unsafe { self.mutex.unlock() };
    }
}
