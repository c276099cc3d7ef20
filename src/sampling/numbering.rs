//! Gives ids the numbers 0, 1, 2 and so on, in the order of their first appearance.
//!
//! A table holds each id's number plus a base. To forget them all, the base moves past them, so
//! nothing is cleared between batches: a smaller value marks a free slot.

use std::hint::select_unpredictable;

use bytemuck::Pod;

use super::column::Column;
use super::support::{STREAM_AHEAD, prefetch, prefetch_address};
use crate::context::Context;
use crate::error::{Result, ensure};
use crate::memory::{Buffer, Recycler};

/// The most ids for which a table has a slot for each. It takes 4 bytes an id.
pub const DENSE_LIMIT: usize = 1 << 25;
/// With fewer entries than one for this many ids, a hash table misses the cache less.
const DENSE_SPARSITY: usize = 128;
/// How many ids ahead a slot is asked for. It must cover a walk of the page tables too.
const AHEAD: usize = 128;

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
enum Kind {
    /// A value for each id.
    Dense,
    /// Open addressing, with slots of an id and a value: two `u32` or two `u64`.
    Narrow,
    Wide,
}

/// The table for a list of distinct ids, which the caller keeps and passes to each call.
#[derive(Default)]
pub struct Numbering {
    table: Option<(Kind, Buffer)>,
    /// The value of the first id.
    base: u32,
    /// The value that the next new id gets.
    next: u32,
}

impl Numbering {
    /// Forgets every id.
    pub fn clear(&mut self) {
        self.base = self.next;
    }

    /// Forgets all but the first `count` of `ids`.
    pub fn truncate(&mut self, ids: &mut Column, count: usize) {
        if let Some((_, table)) = &mut self.table {
            table.as_mut_slice::<u8>().fill(0);
        }
        ids.set_len(count);
        self.refill(ids);
    }

    /// Makes room to number `more` ids, which like those in `ids` are all less than `end`.
    pub fn reserve(
        &mut self,
        context: &Context,
        recycler: &Recycler,
        ids: &mut Column,
        more: usize,
        end: usize,
    ) -> Result<()> {
        let most = ids.len().saturating_add(more).min(end);
        ensure!(
            most < u32::MAX as usize,
            Unsupported,
            "a sample may have {most} nodes of one type; expected fewer than 2^32"
        );
        // Each id is written after the last, before it is known to be new.
        ids.reserve(recycler, most - ids.len() + 1)?;
        if !self.holds(most, end) {
            let (kind, size) = choose_table(most, end);
            self.table = Some((kind, context.allocate(size)?));
            self.refill(ids);
        } else if self.base.checked_add(most as u32).is_none() {
            self.truncate(ids, ids.len());
        }
        Ok(())
    }

    fn holds(&self, count: usize, end: usize) -> bool {
        self.table.as_ref().is_some_and(|(kind, table)| match kind {
            Kind::Dense => end <= table.size() / size_of::<u32>(),
            Kind::Narrow => end <= 1 << 32 && 3 * count <= 2 * (table.size() / 8),
            Kind::Wide => 3 * count <= 2 * (table.size() / 16),
        })
    }

    /// Puts `ids` in a table of zeros.
    fn refill(&mut self, ids: &mut Column) {
        (self.base, self.next) = (1, 1);
        let (count, mut run) = (ids.len(), [0; 1024]);
        ids.set_len(0);
        for start in (0..count).step_by(run.len()) {
            let run = &mut run[..1024.min(count - start)];
            run.copy_from_slice(&ids.room()[start..][..run.len()]);
            self.number(run, ids);
        }
    }

    /// Replaces each of `values` by its number, and adds the new ones to `ids`.
    pub fn number(&mut self, values: &mut [i64], ids: &mut Column) {
        let Some((kind, table)) = &mut self.table else { return assert!(values.is_empty()) };
        let state = State { base: self.base, count: ids.len(), ids: ids.room() };
        let count = match kind {
            Kind::Dense => state.number_densely(table.as_mut_slice(), values),
            Kind::Narrow => state.number_by_hash::<u32>(table.as_mut_slice(), values),
            Kind::Wide => state.number_by_hash::<u64>(table.as_mut_slice(), values),
        };
        ids.set_len(count);
        self.next = self.base + count as u32;
    }

    /// Replaces each of `values` by its number, or by -1 if it has none.
    pub fn find(&self, values: &mut [i64]) {
        match &self.table {
            Some((Kind::Dense, table)) => find_densely(table.as_slice(), self.base, values),
            Some((Kind::Narrow, table)) => find_by_hash::<u32>(table.as_slice(), self.base, values),
            Some((Kind::Wide, table)) => find_by_hash::<u64>(table.as_slice(), self.base, values),
            None => values.fill(-1),
        }
    }
}

/// The kind and the bytes of a table for `count` ids below `end`.
fn choose_table(count: usize, end: usize) -> (Kind, usize) {
    let slots = (2 * count).max(16);
    if end <= DENSE_LIMIT && end <= count.saturating_mul(DENSE_SPARSITY) {
        (Kind::Dense, end * size_of::<u32>())
    } else if end <= 1 << 32 {
        (Kind::Narrow, slots * 8)
    } else {
        (Kind::Wide, slots * 16)
    }
}

/// Half of a hash table's slot.
trait Word: Pod + Into<u64> {
    fn low_bits(value: u64) -> Self;
}

impl Word for u32 {
    fn low_bits(value: u64) -> Self {
        value as Self
    }
}

impl Word for u64 {
    fn low_bits(value: u64) -> Self {
        value
    }
}

/// Where the search for an id starts. The shift breaks up ids that are evenly spaced.
#[inline(always)]
fn home(id: i64, slots: usize) -> usize {
    let hash = (id as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    let hash = (hash ^ (hash >> 32)).wrapping_mul(0xd6e8_feb8_6659_fd93);
    ((u128::from(hash) * slots as u128) >> 64) as usize
}

/// The slot that has an id, or else the free one that should get it.
#[inline(always)]
fn probe<W: Word>(table: &[[W; 2]], base: u32, id: i64) -> usize {
    let mut slot = home(id, table.len());
    while (table[slot][1].into() >= base.into()) & (table[slot][0].into() != id as u64) {
        slot = if slot + 1 == table.len() { 0 } else { slot + 1 };
    }
    slot
}

/// Calls `visit` on each value, after `ask` has seen the one that is [`AHEAD`] of it.
#[inline(always)]
fn look_ahead(values: &mut [i64], ask: impl Fn(i64), mut visit: impl FnMut(&mut i64)) {
    values.iter().take(AHEAD).for_each(|&id| ask(id));
    let tail = values.len().saturating_sub(AHEAD);
    for index in 0..tail {
        prefetch(values, index + AHEAD + STREAM_AHEAD);
        ask(values[index + AHEAD]);
        visit(&mut values[index]);
    }
    values[tail..].iter_mut().for_each(visit);
}

struct State<'a> {
    base: u32,
    count: usize,
    ids: &'a mut [i64],
}

impl State<'_> {
    /// Numbers an id whose slot holds `stored`, and gives what it should hold. Whether an id is new
    /// cannot be predicted, so there is no branch on that.
    #[inline(always)]
    fn take(&mut self, value: &mut i64, stored: u32) -> u32 {
        let is_new = stored < self.base;
        let number =
            select_unpredictable(is_new, self.count as u32, stored.wrapping_sub(self.base));
        prefetch(self.ids, self.count + STREAM_AHEAD);
        self.ids[self.count] = std::mem::replace(value, number.into());
        self.count += usize::from(is_new);
        self.base + number
    }

    fn number_densely(mut self, table: &mut [u32], values: &mut [i64]) -> usize {
        let first = table.as_ptr();
        let ask = |id| prefetch_address(first.wrapping_add(id as usize));
        look_ahead(values, ask, |value| {
            let slot = &mut table[*value as usize];
            *slot = self.take(value, *slot);
        });
        self.count
    }

    fn number_by_hash<W: Word>(mut self, table: &mut [[W; 2]], values: &mut [i64]) -> usize {
        let (first, slots) = (table.as_ptr(), table.len());
        let ask = |id| prefetch_address(first.wrapping_add(home(id, slots)));
        look_ahead(values, ask, |value| {
            let (id, slot) = (*value as u64, probe(table, self.base, *value));
            let stored = self.take(value, table[slot][1].into() as u32);
            table[slot] = [W::low_bits(id), W::low_bits(stored.into())];
        });
        self.count
    }
}

#[inline(always)]
fn number_of(stored: u64, base: u32) -> i64 {
    (stored as i64 - i64::from(base)).max(-1)
}

fn find_densely(table: &[u32], base: u32, values: &mut [i64]) {
    let stored = |id: i64| table.get(id as usize).map_or(0, |&stored| stored.into());
    look_ahead(values, |id| prefetch(table, id as usize), |id| *id = number_of(stored(*id), base));
}

fn find_by_hash<W: Word>(table: &[[W; 2]], base: u32, values: &mut [i64]) {
    let stored = |id| table[probe(table, base, id)][1].into();
    let ask = |id| prefetch(table, home(id, table.len()));
    look_ahead(values, ask, |id| *id = number_of(stored(*id), base));
}

#[cfg(test)]
mod tests {
    use indexmap::IndexSet;

    use super::*;

    #[test]
    fn every_table_numbers_as_an_ordered_set_does_even_when_the_base_runs_out() {
        let context = Context::shared().unwrap();
        let recycler = context.new_recycler(1);
        let mut random = fastrand::Rng::with_seed(1);
        for (stride, kind) in [(1, Kind::Dense), (1 << 20, Kind::Narrow), (1 << 40, Kind::Wide)] {
            let mut numbering = Numbering::default();
            for batch in 0..6 {
                if batch == 2 {
                    numbering.next = u32::MAX - 2500;
                }
                numbering.clear();
                let mut ids = Column::with_capacity(&recycler, 0).unwrap();
                let mut plain = IndexSet::new();
                for count in [0, 3, 200, 3000] {
                    let given = Vec::from_iter((0..count).map(|_| random.i64(0..4000) * stride));
                    let (mut found, mut numbers) = (given.clone(), given.clone());
                    let end = 4000 * stride as usize;
                    numbering.reserve(&context, &recycler, &mut ids, count, end).unwrap();
                    numbering.find(&mut found);
                    let index_of = |id| plain.get_index_of(id).map_or(-1, |index| index as i64);
                    assert_eq!(found, Vec::from_iter(given.iter().map(index_of)));
                    numbering.number(&mut numbers, &mut ids);
                    let expected = given.iter().map(|&id| plain.insert_full(id).0 as i64);
                    assert_eq!(numbers, Vec::from_iter(expected));
                    assert!(ids.values().iter().eq(&plain));
                }
            }
            assert_eq!(numbering.table.unwrap().0, kind);
        }
    }
}
