//! Lists the members of each segment, by a counting sort that threads share.
//!
//! The sort is stable, so its result is the same however the ids are divided among them.

use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};

use super::indices::Indices;
use super::operator::Io;
use crate::device::cpu::prefetch;
use crate::device::cpu::share;
use crate::error::{Error, Result, ensure, error};
use crate::memory::{Region, Scratch};

/// Ids that are worth a task.
const GRAIN: usize = 1 << 13;

/// What is to be sorted.
#[derive(Clone, Copy)]
pub struct Members {
    pub ids: Indices,
    pub segments: usize,
    /// Whether a negative id counts from the end.
    pub ids_wrap: bool,
    /// Each member's row. Without these, that is its position.
    pub sources: Option<Indices>,
    pub rows: usize,
}

impl Members {
    #[inline(always)]
    fn segment(&self, id: i64) -> Option<usize> {
        let id = if self.ids_wrap && id < 0 { id + self.segments as i64 } else { id };
        ((id as u64) < self.segments as u64).then_some(id as usize)
    }

    /// Says what is wrong at a position where something is.
    unsafe fn fault(&self, io: Io, position: usize) -> Error {
        // SAFETY: the caller vouches for the position.
        let read = |indices: Indices| unsafe { indices.get(io, position) };
        let (id, Self { segments, rows, .. }) = (read(self.ids), self);
        match self.segment(id).and(self.sources).map(read) {
            Some(row) => bad_source(row, *rows),
            None => bad_id(id, *segments),
        }
    }
}

pub fn bad_source(row: i64, rows: usize) -> Error {
    error!(InvalidArgument, "source {row} is out of range for {rows} rows")
}

pub fn bad_id(id: i64, segments: usize) -> Error {
    error!(InvalidArgument, "id {id} is out of range for {segments} segments")
}

/// Segment `i` has the rows `rows[bounds[i]..bounds[i + 1]]`.
#[derive(Clone, Copy)]
pub struct Groups<'a> {
    pub bounds: &'a [u32],
    pub rows: &'a [u32],
}

/// It is bound by cache misses, which is why it counts in 32 bits.
pub struct Grouping {
    pub members: Members,
    chunks: usize,
    /// For each chunk of the ids, how many it has of each segment, and then where the next goes.
    counters: Region<u32>,
    bounds: Region<u32>,
    rows: Region<u32>,
}

impl Grouping {
    pub fn new(members: Members, threads: usize, scratch: &mut Scratch) -> Result<Self> {
        let Members { ids: Indices { count, .. }, segments, rows, .. } = members;
        ensure!(
            u32::try_from(count.max(rows)).is_ok(),
            Unsupported,
            "there are {count} ids and {rows} rows; only fewer than 2^32 are supported"
        );
        // A chunk with fewer ids than counters would cost more than it saves.
        let chunks = (count / segments.max(GRAIN)).clamp(1, threads);
        Ok(Self {
            members,
            chunks,
            counters: scratch.reserve_copies(chunks, &[segments])?,
            bounds: scratch.reserve(&[segments + 1])?,
            rows: scratch.reserve(&[count])?,
        })
    }

    /// Also checks every index.
    ///
    /// # Safety
    /// `io` must be that of the kernel whose inputs and workspace this was made for.
    pub unsafe fn run<'a>(&self, io: Io<'a>) -> Result<Groups<'a>> {
        // SAFETY: the caller vouches for `io`, and each pass is over before the next begins.
        unsafe {
            self.for_each_chunk(io, Self::count)?;
            let bounds = self.accumulate(io);
            self.for_each_chunk(io, Self::place)?;
            Ok(Groups { bounds, rows: self.rows.slice(io.workspace, 0) })
        }
    }

    unsafe fn for_each_chunk(&self, io: Io, pass: Pass) -> Result<()> {
        let (count, first_fault) = (self.members.ids.count, AtomicUsize::new(usize::MAX));
        // SAFETY: the positions are the ids', and each chunk has counters of its own.
        io.context.pool().for_each(self.chunks, |chunk, _| unsafe {
            let counters = self.counters.slice(io.workspace, chunk);
            if let Err(position) = pass(self, io, share(count, self.chunks, chunk), counters) {
                first_fault.fetch_min(position, Ordering::Relaxed);
            }
        })?;
        match first_fault.into_inner() {
            usize::MAX => Ok(()),
            // SAFETY: a pass gives one of its positions.
            position => Err(unsafe { self.members.fault(io, position) }),
        }
    }

    unsafe fn count(
        &self,
        io: Io,
        positions: Range<usize>,
        counts: &mut [u32],
    ) -> Result<(), usize> {
        let (members, ids) = (self.members, self.members.ids.in_run(io));
        counts.fill(0);
        for position in positions {
            // SAFETY: the caller vouches for the positions.
            counts[members.segment(unsafe { ids.get(position) }).ok_or(position)?] += 1;
        }
        Ok(())
    }

    /// Turns the counts into starting places, and gives the bounds.
    unsafe fn accumulate<'a>(&self, io: Io<'a>) -> &'a [u32] {
        let (counters, chunks, mut total) = (self.counters, self.chunks, 0);
        // SAFETY: the regions are separate, and each chunk has a counter for each segment.
        unsafe {
            let bounds = self.bounds.slice(io.workspace, 0);
            bounds[0] = 0;
            for (segment, end) in bounds[1..].iter_mut().enumerate() {
                for chunk in 0..chunks {
                    total += counters.at(io.workspace, chunk).add(segment).replace(total);
                }
                *end = total;
            }
            bounds
        }
    }

    unsafe fn place(
        &self,
        io: Io,
        positions: Range<usize>,
        places: &mut [u32],
    ) -> Result<(), usize> {
        /// Unsorted ids write all over, so each place is asked for this many ids beforehand.
        const AHEAD: usize = 16;
        let (members, rows) = (self.members, self.rows.at(io.workspace, 0));
        let (ids, sources) = (members.ids.in_run(io), members.sources.map(|all| all.in_run(io)));
        for position in positions.clone() {
            // SAFETY: the caller vouches for the positions, and the counts gave each its own place.
            unsafe {
                let later = ids.get((position + AHEAD).min(positions.end - 1));
                if let Some(&place) = places.get(later as usize) {
                    prefetch::to_l1(rows.wrapping_add(place as usize));
                }
                let row = sources.map_or(position as i64, |sources| sources.get(position));
                let segment = members.segment(ids.get(position));
                let segment = segment.filter(|_| (row as u64) < members.rows as u64);
                let place = &mut places[segment.ok_or(position)?];
                *rows.add(*place as usize) = row as u32;
                *place += 1;
            }
        }
        Ok(())
    }
}

/// Goes through a chunk's positions with its counters, or stops at one with an index out of range.
type Pass = unsafe fn(&Grouping, Io, Range<usize>, &mut [u32]) -> Result<(), usize>;
