//! The record of which message has which bytes, who holds it, and which comes next.
//!
//! A process may be killed between any two instructions here. So the truth is only each slot's
//! state, with the fields that are written before it, and one store changes that. The lists and
//! counts merely speed things up: [`Ledger::rebuild`] makes them again from the slots.
//!
//! Receivers may keep messages in place for ever, and so leave no stretch for a larger one. That
//! goes to the spill area above the buffer, which takes one message at a time and is never lent.

use std::iter;
use std::ops::Range;
use std::sync::atomic::{AtomicU32, Ordering};

use super::process::Process;
use crate::memory::ALIGNMENT;

/// The most messages that receivers may hold in place. Each receive walks them.
pub const MAX_LENT: usize = 256;

/// A slot's place in the table. Slot 0 holds no message: it begins and ends every list.
pub type Index = u32;

/// Where the spill area starts. It is as long as the buffer.
pub fn spill_offset(buffer_bytes: usize) -> usize {
    buffer_bytes.next_multiple_of(ALIGNMENT)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum State {
    Free = 0,
    /// A sender is copying the message in.
    Filling,
    Ready,
    /// A receiver is using it in place.
    Lent,
    /// A receiver is copying it out.
    Draining,
}

#[derive(Debug)]
#[repr(C)]
pub struct Slot {
    offset: usize,
    size: usize,
    /// Messages are received in the order of this.
    ticket: u64,
    holder: Process,
    state: AtomicU32,
    /// The next in line if it is ready, and the next free slot if it is free.
    next: Index,
    /// Its neighbours in the buffer.
    below: Index,
    above: Index,
}

impl Slot {
    fn is(&self, state: State) -> bool {
        self.state.load(Ordering::Relaxed) == state as u32
    }

    /// `Release` keeps the writes to the other fields ahead of this one.
    fn enter(&self, state: State) {
        self.state.store(state as u32, Ordering::Release);
    }

    fn is_held(&self) -> bool {
        !self.is(State::Free) && !self.is(State::Ready)
    }

    fn bytes(&self) -> Range<usize> {
        self.offset..self.offset + self.size
    }
}

/// What the ledger keeps beside its slots. Zeros are an empty queue.
#[derive(Debug)]
#[repr(C)]
pub struct Summary {
    pub filling: usize,
    pub ready: usize,
    pub lent: usize,
    pub used_bytes: usize,
    /// The largest message that anyone has tried to send.
    largest: usize,
    next_ticket: u64,
    /// No slot after this has ever been used.
    last_used: Index,
    first_free: Index,
    first_ready: Index,
    last_ready: Index,
    /// Where the latest message went, since the next one usually fits just above it.
    latest: Index,
    /// From the lowest in the buffer to the highest.
    lent_slots: [Index; MAX_LENT],
}

/// A message's slot, and its part of the buffer.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Place {
    pub index: Index,
    pub bytes: Range<usize>,
}

pub struct Ledger<'a> {
    pub summary: &'a mut Summary,
    pub slots: &'a mut [Slot],
    pub capacity: usize,
    pub buffer_bytes: usize,
}

impl Ledger<'_> {
    /// Whether the count of messages allows another.
    pub fn has_vacancy(&self) -> bool {
        let Summary { filling, ready, first_free, last_used, .. } = *self.summary;
        let has_slot = first_free != 0 || last_used as usize + 1 < self.slots.len();
        filling + ready < self.capacity && has_slot
    }

    /// Sets `size` bytes aside for a sender to fill, if there is room.
    pub fn reserve(&mut self, size: usize, holder: Process) -> Option<Place> {
        self.summary.largest = self.summary.largest.max(size);
        if !self.has_vacancy() {
            return None;
        }
        let (below, offset) = self.room_in_buffer(size).or_else(|| self.room_to_spill(size))?;
        let index = self.unused_slot();
        let slot = self.slot_mut(index);
        (slot.offset, slot.size, slot.holder) = (offset, size, holder);
        slot.enter(State::Filling);
        self.link(index, below);
        self.summary.filling += 1;
        self.summary.latest = index;
        Some(Place { index, bytes: offset..offset + size })
    }

    /// The slot above which `size` bytes are free, and where they start.
    fn room_in_buffer(&self, size: usize) -> Option<(Index, usize)> {
        let top = self.slot(0).below;
        let spilled = if self.is_spilled(top) { self.slot(top).size } else { 0 };
        if size > self.buffer_bytes + spilled - self.summary.used_bytes {
            return None;
        }
        // The bottom comes first, so that a queue which is seldom full stays in the cache.
        let likely = [0, self.summary.latest, top];
        let fits = |&index: &Index| self.gap_above(index) >= size;
        let below = likely.into_iter().chain(self.in_buffer()).find(fits)?;
        Some((below, self.slot(below).bytes().end))
    }

    /// The same in the spill area, for a message that no receive would make room for.
    fn room_to_spill(&self, size: usize) -> Option<(Index, usize)> {
        let top = self.slot(0).below;
        let may_spill = !self.is_spilled(top) && size > self.stretch();
        may_spill.then(|| (top, spill_offset(self.buffer_bytes)))
    }

    /// Puts a message that has been filled at the end of the line.
    pub fn publish(&mut self, index: Index) {
        self.slot_mut(index).ticket = self.summary.next_ticket;
        self.slot(index).enter(State::Ready);
        self.summary.next_ticket += 1;
        self.summary.filling -= 1;
        self.line_up(index);
    }

    /// Gives a receiver the first message in line, and says whether it may keep it in place.
    ///
    /// It may if senders are left an unbroken stretch that takes the largest message so far, and
    /// is a quarter of the buffer. So what receivers keep seldom makes a message spill.
    pub fn take(&mut self, holder: Process) -> Option<(Place, bool)> {
        let index = Some(self.summary.first_ready).filter(|&index| index != 0)?;
        let wanted = self.summary.largest.max(self.buffer_bytes / 4);
        let lend = self.summary.lent < MAX_LENT
            && !self.is_spilled(index)
            && self.stretch_beside(Some(index)) >= wanted;
        self.slot_mut(index).holder = holder;
        self.slot(index).enter(if lend { State::Lent } else { State::Draining });
        self.summary.first_ready = self.slot(index).next;
        self.summary.ready -= 1;
        if lend {
            self.note_lent(index);
        }
        Some((Place { index, bytes: self.slot(index).bytes() }, lend))
    }

    /// Returns a message that was taken to its place in the line.
    pub fn put_back(&mut self, index: Index) {
        self.slot(index).enter(State::Ready);
        self.rebuild();
    }

    /// Frees a message, if `holder` holds it.
    pub fn release(&mut self, index: Index, holder: Process) {
        let slot = self.slot(index);
        if !slot.is_held() || slot.holder != holder {
            return;
        }
        let (was_filling, was_lent) = (slot.is(State::Filling), slot.is(State::Lent));
        let Slot { size, below, above, .. } = *slot;
        slot.enter(State::Free);
        self.slot_mut(below).above = above;
        self.slot_mut(above).below = below;
        self.note_free(index);
        self.summary.used_bytes -= size;
        self.summary.filling -= usize::from(was_filling);
        if self.summary.latest == index {
            self.summary.latest = below;
        }
        if was_lent {
            let position = self.lent_below(index);
            self.summary.lent_slots.copy_within(position + 1..self.summary.lent, position);
            self.summary.lent -= 1;
        }
    }

    /// Each message that is in some process's hands, with that process.
    pub fn held(&self) -> Vec<(Index, Process)> {
        let held = self.in_buffer().filter(|&index| self.slot(index).is_held());
        held.map(|index| (index, self.slot(index).holder)).collect()
    }

    /// The longest message that will fit the buffer once all those in line have been received.
    pub fn stretch(&self) -> usize {
        self.stretch_beside(None)
    }

    /// Makes the lists and counts agree with the slots, whatever state they were left in.
    pub fn rebuild(&mut self) {
        let last_used = self.summary.last_used;
        let summary = &mut *self.summary;
        (summary.filling, summary.ready, summary.lent, summary.used_bytes) = (0, 0, 0, 0);
        (summary.first_free, summary.first_ready, summary.latest) = (0, 0, 0);
        (self.slots[0].below, self.slots[0].above) = (0, 0);

        let (free, mut used): (Vec<_>, Vec<_>) =
            (1..=last_used).partition(|&index| self.slot(index).is(State::Free));
        free.into_iter().for_each(|index| self.note_free(index));
        used.sort_unstable_by_key(|&index| self.slot(index).offset);
        for &index in &used {
            self.link(index, self.slot(0).below);
            self.summary.filling += usize::from(self.slot(index).is(State::Filling));
            if self.slot(index).is(State::Lent) {
                self.note_lent(index);
            }
        }
        used.retain(|&index| self.slot(index).is(State::Ready));
        used.sort_unstable_by_key(|&index| self.slot(index).ticket);
        for index in used {
            self.summary.next_ticket = self.summary.next_ticket.max(self.slot(index).ticket + 1);
            self.line_up(index);
        }
    }

    fn slot(&self, index: Index) -> &Slot {
        &self.slots[index as usize]
    }

    fn slot_mut(&mut self, index: Index) -> &mut Slot {
        &mut self.slots[index as usize]
    }

    /// The slots that have bytes, from the lowest up.
    fn in_buffer(&self) -> impl Iterator<Item = Index> {
        let upwards = iter::successors(Some(0), |&index| Some(self.slot(index).above));
        upwards.skip(1).take_while(|&index| index != 0).take(self.slots.len())
    }

    fn is_spilled(&self, index: Index) -> bool {
        self.slot(index).offset >= self.buffer_bytes
    }

    fn gap_above(&self, index: Index) -> usize {
        let slot = self.slot(index);
        let end = if slot.above == 0 { self.buffer_bytes } else { self.slot(slot.above).offset };
        end.min(self.buffer_bytes).saturating_sub(slot.bytes().end)
    }

    /// The longest run of bytes that touches no lent message, nor the `extra` one.
    fn stretch_beside(&self, extra: Option<Index>) -> usize {
        let split = extra.map_or(0, |index| self.lent_below(index));
        let (lower, upper) = self.summary.lent_slots[..self.summary.lent].split_at(split);
        let (mut longest, mut start) = (0, 0);
        for &index in lower.iter().chain(&extra).chain(upper) {
            let bytes = self.slot(index).bytes();
            (longest, start) = (longest.max(bytes.start - start), bytes.end);
        }
        longest.max(self.buffer_bytes - start)
    }

    fn lent_below(&self, index: Index) -> usize {
        let lent = &self.summary.lent_slots[..self.summary.lent];
        lent.partition_point(|&other| self.slot(other).offset < self.slot(index).offset)
    }

    fn note_lent(&mut self, index: Index) {
        let position = self.lent_below(index);
        self.summary.lent_slots.copy_within(position..self.summary.lent, position + 1);
        self.summary.lent_slots[position] = index;
        self.summary.lent += 1;
    }

    fn note_free(&mut self, index: Index) {
        self.slot_mut(index).next = self.summary.first_free;
        self.summary.first_free = index;
    }

    fn unused_slot(&mut self) -> Index {
        let index = self.summary.first_free;
        if index == 0 {
            self.summary.last_used += 1;
            return self.summary.last_used;
        }
        self.summary.first_free = self.slot(index).next;
        index
    }

    fn link(&mut self, index: Index, below: Index) {
        let above = self.slot(below).above;
        let slot = self.slot_mut(index);
        (slot.below, slot.above) = (below, above);
        self.slot_mut(below).above = index;
        self.slot_mut(above).below = index;
        self.summary.used_bytes += self.slot(index).size;
    }

    fn line_up(&mut self, index: Index) {
        self.slot_mut(index).next = 0;
        match self.summary.first_ready {
            0 => self.summary.first_ready = index,
            _ => self.slot_mut(self.summary.last_ready).next = index,
        }
        self.summary.last_ready = index;
        self.summary.ready += 1;
    }
}

#[cfg(test)]
mod tests;
