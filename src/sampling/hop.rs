//! One hop along one kind of edge, shared among threads.
//!
//! The nodes are cut into chunks. A first pass counts each chunk's picks, which tells where they
//! go. A second draws them, while one thread follows behind and numbers them in order.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use super::abreast;
use super::draw::{Drawer, Picks};
use super::random::Key;
use super::support::{FirstFailure, Parts, make_room, resize};
use super::uniform::Row;
use crate::device::cpu::ThreadPool;
use crate::error::Result;
use crate::mutex::Mutex;

/// About how many picks a chunk has: they stay in the L1 cache until they are numbered.
const CHUNK_PICKS: usize = 2048;
/// A thread is worth waking for this many chunks.
const CHUNKS_PER_THREAD: usize = 2;

/// What will be drawn for each node of a frontier. Its memory serves hop after hop.
#[derive(Default)]
pub struct Hop {
    rows: Vec<Row>,
    row_count: usize,
    chunk_rows: usize,
    /// Where each chunk's picks start, and last the count of all.
    starts: Vec<usize>,
    drawn: Vec<AtomicBool>,
}

impl Hop {
    /// Plans the picks of `count` nodes, and counts them.
    pub fn plan(
        &mut self,
        pool: &ThreadPool,
        drawer: &Drawer<'_>,
        count: usize,
        node: impl Fn(usize) -> usize + Sync,
        time: impl Fn(usize) -> i64 + Sync,
    ) -> Result<usize> {
        self.row_count = count;
        self.chunk_rows =
            (CHUNK_PICKS / drawer.fanout().max(1)).clamp(32, 512).next_multiple_of(abreast::ROWS);
        let (chunks, chunk_rows) = (count.div_ceil(self.chunk_rows), self.chunk_rows);
        if self.rows.len() < count {
            resize(&mut self.rows, count, Row::default())?;
        }
        resize(&mut self.starts, chunks + 1, 0)?;
        let (rows, totals) = (Parts::new(&mut self.rows), Parts::new(&mut self.starts[1..]));
        pool.for_ranges(chunks, 4 * CHUNKS_PER_THREAD, |chunks, _| {
            for chunk in chunks {
                let first = chunk * chunk_rows;
                // SAFETY: each chunk has its own rows.
                let rows = unsafe { rows.get(first..count.min(first + chunk_rows)) };
                let total = drawer.plan(|row| node(first + row), |row| time(first + row), rows);
                // SAFETY: each chunk has its own total.
                unsafe { totals.set(chunk, total) };
            }
        })?;
        Ok(self.starts.iter_mut().fold(0, |sum: usize, start| {
            *start = sum.saturating_add(*start);
            *start
        }))
    }

    /// How many picks each node gets.
    pub fn counts(&self) -> impl Iterator<Item = usize> {
        self.rows[..self.row_count].iter().map(|row| row.picks)
    }

    /// Draws the picks, and gives `follow` each run of neighbours and their sources, in order.
    pub fn draw(
        &mut self,
        pool: &ThreadPool,
        drawer: &Drawer<'_>,
        key: Key,
        mut out: Picks<'_>,
        mut follow: impl FnMut(&mut [i64], &[i64]) + Send,
    ) -> Result<()> {
        if pool.threads() == 1 {
            // With one large array in its caches at a time, a lone thread is a tenth faster.
            drawer.draw(&self.rows[..self.row_count], key, 0, out.reborrow())?;
            follow(out.neighbors, out.sources.map_or(&[], |(sources, _)| sources));
            return Ok(());
        }
        self.drawn.clear();
        let chunks = self.starts.len() - 1;
        make_room(&mut self.drawn, chunks)?;
        self.drawn.resize_with(chunks, AtomicBool::default);
        let (neighbors, edge_ids) = (Parts::new(out.neighbors), out.edge_ids.map(Parts::new));
        let sources = out.sources.map(|(sources, first)| (Parts::new(sources), first));
        let draw = |chunk| {
            let (rows, picks) = self.chunk(chunk);
            // SAFETY: each chunk has its own picks, and nothing follows it until it is drawn.
            let part = |parts| unsafe { Parts::get(parts, picks.clone()) };
            let out = Picks {
                neighbors: part(&neighbors),
                edge_ids: edge_ids.as_ref().map(part),
                sources: sources.as_ref().map(|(sources, first)| (part(sources), *first)),
            };
            drawer.draw(&self.rows[rows.clone()], key, rows.start, out)
        };
        // SAFETY: a chunk is followed once, after its drawing has finished.
        in_order(pool, &self.drawn, draw, |chunk| unsafe {
            let picks = self.chunk(chunk).1;
            let sources = sources.as_ref().map_or(&[][..], |(all, _)| all.get(picks.clone()));
            follow(neighbors.get(picks), sources);
        })
    }

    /// A chunk's rows and picks.
    fn chunk(&self, chunk: usize) -> (Range<usize>, Range<usize>) {
        let first = chunk * self.chunk_rows;
        (
            first..self.row_count.min(first + self.chunk_rows),
            self.starts[chunk]..self.starts[chunk + 1],
        )
    }
}

/// Calls `produce` on any thread for each index of `done`, and then `consume`, one index after
/// another. The consuming thread produces whenever it has caught up, so no task waits for another.
fn in_order(
    pool: &ThreadPool,
    done: &[AtomicBool],
    produce: impl Fn(usize) -> Result<()> + Sync,
    mut consume: impl FnMut(usize) + Send,
) -> Result<()> {
    let mut consumed = 0;
    let catch_up = Mutex::new(|| {
        while done.get(consumed).is_some_and(|done| done.load(Ordering::Acquire)) {
            consume(consumed);
            consumed += 1;
        }
    });
    let (next, failure) = (AtomicUsize::new(0), FirstFailure::default());
    let tasks = done.len().div_ceil(CHUNKS_PER_THREAD).min(pool.threads());
    pool.for_each(tasks, |task, _| {
        let mut catch_up = (task == 0).then(|| catch_up.lock());
        while let index = next.fetch_add(1, Ordering::Relaxed)
            && index < done.len()
        {
            let outcome = produce(index);
            done[index].store(outcome.is_ok(), Ordering::Release);
            failure.note(index, outcome);
            if let Some(catch_up) = &mut catch_up {
                catch_up();
            }
        }
    })?;
    catch_up.into_inner()();
    failure.into_result()
}
