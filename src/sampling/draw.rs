//! Draws the neighbours of a run of nodes.
//!
//! Nearly every read here misses the cache. So the work goes in passes over many nodes, each of
//! which asks for the memory that the next will read, and the waits overlap.

use std::ops::Range;

use super::abreast::{self, Abreast, Ranks};
use super::csr::Csr;
use super::ids::{Id, Ids, wide, with_ids};
use super::options::SamplerOptions;
use super::random::{Key, Stream};
use super::support::{STREAM_AHEAD, prefetch, prefetch_address};
use super::tables::{Tables, Weights};
use super::uniform::{self, Row};
use super::weighted::{self, TOTAL, WeightedDraw, Wheel};
use crate::device::cpu::CACHE_LINE;
use crate::device::cpu::prefetch::in_passing;
use crate::device::cpu::simd::Cpu;
use crate::error::Result;
use crate::memory::Buffer;

/// How many nodes ahead the offsets of a row are asked for.
const ROWS_AHEAD: usize = 48;
/// How many picks ahead their edges are asked for. Those lines must stay in the L1 cache.
const PICKS_AHEAD: usize = 64;
/// An array of more bytes than this is in no cache, and its lines are of no use once read.
const CACHED_BYTES: usize = 64 << 20;

/// One graph, law and fanout.
pub struct Drawer<'a> {
    law: &'a SamplerOptions,
    fanout: usize,
    cpu: Cpu,
    /// Whether the law is one that [`Abreast`] has.
    draws_abreast: bool,
    indptr: Ids<'a>,
    indices: Ids<'a>,
    edge_ids: Option<Ids<'a>>,
    weights: Option<Weights<'a>>,
    times: Option<Ids<'a>>,
    order: Option<&'a [u32]>,
    lengths: Option<&'a [u32]>,
    sums: &'a [u64],
    guide: Option<&'a [u32]>,
}

impl<'a> Drawer<'a> {
    pub fn new(
        cpu: Cpu,
        csr: &'a Csr,
        tables: &'a Tables,
        law: &'a SamplerOptions,
        fanout: usize,
    ) -> Self {
        let data = csr.edge_data();
        Self {
            law,
            fanout,
            cpu,
            draws_abreast: fanout <= abreast::MOST_PICKS && !law.weighted && !law.latest,
            indptr: Ids::of(csr.indptr()),
            indices: Ids::of(csr.indices()),
            edge_ids: data.edge_ids.as_ref().map(Ids::of),
            weights: data.weights.as_ref().filter(|_| law.weighted).map(Weights::of),
            times: data.times.as_ref().filter(|_| law.temporal).map(Ids::of),
            order: tables.order.as_ref().map(Buffer::as_slice),
            lengths: tables.lengths.as_ref().map(Buffer::as_slice),
            sums: tables.sums.as_ref().map_or(&[], Buffer::as_slice),
            guide: tables.guide.as_ref().map(Buffer::as_slice),
        }
    }

    pub fn fanout(&self) -> usize {
        self.fanout
    }

    /// Works out the row of each `node(index)` as of `time(index)`, and counts all their picks.
    pub fn plan(
        &self,
        node: impl Fn(usize) -> usize,
        time: impl Fn(usize) -> i64,
        rows: &mut [Row],
    ) -> usize {
        with_ids!(self.indptr, indptr => find_rows(indptr, &node, rows));
        if self.law.weighted || self.law.temporal || self.law.replace {
            for index in 0..rows.len() {
                if let (Some(times), Some(later)) = (self.times, rows.get(index + ROWS_AHEAD)) {
                    with_ids!(times, times => prefetch(times, later.start + later.choices / 2));
                    self.order.inspect(|order| prefetch(order, later.start + later.choices / 2));
                }
                rows[index] = self.narrow(rows[index], node(index), time(index));
            }
        } else {
            for row in rows.iter_mut() {
                row.picks = row.choices.min(self.fanout);
                row.choices *= usize::from(row.choices > self.fanout);
            }
        }
        rows.iter().fold(0, |total, row| total.saturating_add(row.picks))
    }

    /// Applies the law to a row that offers all its edges.
    #[inline]
    fn narrow(&self, row: Row, node: usize, time: i64) -> Row {
        let Row { start, choices: degree, .. } = row;
        if degree == 0 || self.law.keep_short_rows && degree <= self.fanout {
            return Row { start, choices: 0, picks: degree };
        }
        let mut choices = self.lengths.map_or(degree, |lengths| lengths[node] as usize);
        if let Some(times) = self.times {
            choices = match self.order {
                Some(order) => order[start..][..choices]
                    .partition_point(|&offset| times.at(start + offset as usize) < time),
                None => with_ids!(times, times => {
                    times[start..][..choices].partition_point(|&at| wide(at) < time)
                }),
            };
        }
        let picks =
            if self.repeats() && choices > 0 { self.fanout } else { self.fanout.min(choices) };
        Row { start, choices, picks }
    }

    fn repeats(&self) -> bool {
        self.law.replace && self.fanout != usize::MAX
    }

    /// Draws the picks of planned rows. The first row's random numbers are child `first` of `key`.
    pub fn draw(&self, rows: &[Row], key: Key, first: usize, mut out: Picks<'_>) -> Result<()> {
        let (mut room, mut start) = (Room::default(), 0);
        let (mut rest, mut first) = (rows, first);
        while !rest.is_empty() {
            let rows;
            (rows, rest) = rest.split_at(self.block_length(rest));
            let (block, count) = (Block { rows, key, first }, rows.iter().map(|row| row.picks));
            let chosen = start..start + count.sum::<usize>();
            out.prepare(block, start);
            self.choose(block, &mut out.neighbors[start..], &mut room)?;
            (start, first) = (chosen.end, first + rows.len());
            self.read(chosen, rest.is_empty(), &mut out);
        }
        Ok(())
    }

    /// How many rows are chosen for at once. Weights have passes of their own, which need enough
    /// picks to wait for together.
    #[inline(always)]
    fn block_length(&self, rows: &[Row]) -> usize {
        if !self.law.weighted {
            return rows.len().min(abreast::ROWS);
        }
        let mut picks = 0;
        let is_full = |row: &Row| {
            picks += row.picks;
            picks >= PICKS_AHEAD
        };
        rows.iter().position(is_full).map_or(rows.len(), |last| last + 1)
    }

    /// Writes the positions of the block's edges at the start of `picks`, and may spoil the rest.
    fn choose(&self, block: Block<'_>, picks: &mut [i64], room: &mut Room) -> Result<()> {
        let Block { rows, key, first } = block;
        let is_narrow = |row: &Row| row.choices <= abreast::MOST_CHOICES;
        if self.draws_abreast && rows.iter().all(is_narrow) {
            let (replace, ranks) = (self.law.replace, &mut room.ranks);
            // SAFETY: it has no pointers.
            unsafe { self.cpu.run(Abreast { rows, key, first, replace, picks, ranks }) };
        } else {
            self.choose_by_row(block, picks, &mut room.set)?;
        }
        if let Some(order) = self.order {
            for (row, _, picks) in block.split(picks).filter(|(row, ..)| row.choices > 0) {
                let position = |rank: i64| row.start as i64 + i64::from(order[rank as usize]);
                picks.iter_mut().for_each(|pick| *pick = position(*pick));
            }
        }
        Ok(())
    }

    fn choose_by_row(&self, block: Block<'_>, picks: &mut [i64], set: &mut Vec<u64>) -> Result<()> {
        if self.law.weighted {
            self.choose_points(block, picks);
        }
        for (row, stream, picks) in block.split(picks) {
            if !self.is_drawn(row) {
                let first = row.start + row.choices.saturating_sub(row.picks);
                picks.iter_mut().zip(first..).for_each(|(pick, edge)| *pick = edge as i64);
            } else if let Some(weights) = self.weights {
                self.choose_weighted(row, weights, stream, picks, set)?;
            } else {
                uniform::pick(row, self.law.replace, stream, picks, set)?;
            }
        }
        Ok(())
    }

    /// Whether chance has a part in a row's picks. If not, they are its last choices.
    #[inline(always)]
    fn is_drawn(&self, row: &Row) -> bool {
        let has_choice = row.choices > row.picks || self.repeats() && row.choices > 0;
        has_choice && row.picks > 0 && !self.law.latest
    }

    #[inline(always)]
    fn wheel(&self, row: &Row) -> Wheel<'a> {
        let edges = row.start..row.start + row.choices;
        let guide =
            self.guide.map_or(&[][..], |guide| &guide[weighted::guide_range(edges.clone())]);
        Wheel { sums: &self.sums[edges], guide }
    }

    /// Draws a point for each pick, and asks for the guide's entries and then for the sums.
    fn choose_points(&self, block: Block<'_>, picks: &mut [i64]) {
        for (row, mut stream, picks) in block.split(picks).filter(|(row, ..)| self.is_drawn(row)) {
            let wheel = self.wheel(row);
            let total = if self.law.temporal { wheel.sums[row.choices - 1] } else { TOTAL };
            for pick in picks {
                *pick = stream.below(total) as i64;
                prefetch_address(wheel.guide_address(*pick as u64));
            }
        }
        for (row, _, picks) in block.split(picks).filter(|(row, ..)| self.is_drawn(row)) {
            let wheel = self.wheel(row);
            for (first, last) in picks.iter().map(|&point| wheel.candidates(point as u64)) {
                prefetch(wheel.sums, first);
                prefetch(wheel.sums, last);
            }
        }
    }

    fn choose_weighted(
        &self,
        row: &Row,
        weights: Weights<'_>,
        stream: Stream,
        picks: &mut [i64],
        scratch: &mut Vec<u64>,
    ) -> Result<()> {
        let offset = |rank| self.order.map_or(rank, |order| order[row.start + rank] as usize);
        let mut draw = WeightedDraw {
            wheel: self.wheel(row),
            weight: |rank| weights.at(row.start + offset(rank)),
            replace: self.law.replace,
            stream: stream.skip(picks.len()),
        };
        draw.resolve(picks, scratch)?;
        picks.iter_mut().for_each(|pick| *pick += row.start as i64);
        Ok(())
    }

    /// Asks for what is at the positions just chosen, and replaces those before them by what is.
    fn read(&self, chosen: Range<usize>, is_last: bool, out: &mut Picks<'_>) {
        if let Some(edge_ids) = out.edge_ids.as_deref_mut() {
            edge_ids[chosen.clone()].copy_from_slice(&out.neighbors[chosen.clone()]);
            if let Some(stored) = self.edge_ids {
                look_up(stored, &mut edge_ids[..chosen.end], chosen.start, is_last);
            }
        }
        look_up(self.indices, &mut out.neighbors[..chosen.end], chosen.start, is_last);
    }
}

#[derive(Default)]
struct Room {
    ranks: Ranks,
    set: Vec<u64>,
}

/// Where the picks of some rows go, row after row.
pub struct Picks<'a> {
    pub neighbors: &'a mut [i64],
    pub edge_ids: Option<&'a mut [i64]>,
    /// For each pick, its row's position in the frontier plus the number that comes with this.
    pub sources: Option<(&'a mut [i64], usize)>,
}

impl Picks<'_> {
    pub fn reborrow(&mut self) -> Picks<'_> {
        let sources = self.sources.as_mut().map(|(sources, first)| (&mut **sources, *first));
        Picks { neighbors: self.neighbors, edge_ids: self.edge_ids.as_deref_mut(), sources }
    }

    /// Writes the sources of a block whose picks begin at `start`, and asks for the places after.
    #[inline(always)]
    fn prepare(&mut self, block: Block<'_>, mut start: usize) {
        /// The picks in a cache line. Most rows have no more. Writing so many, for the next row to
        /// overwrite, is cheaper than a loop whose length cannot be predicted.
        const RUN: usize = CACHE_LINE / size_of::<i64>();
        for (row, position) in block.rows.iter().zip(block.first..) {
            prefetch(self.neighbors, start + STREAM_AHEAD);
            if let Some((sources, first)) = &mut self.sources {
                prefetch(sources, start + STREAM_AHEAD);
                let source = (*first + position) as i64;
                match sources.get_mut(start..start + RUN) {
                    Some(run) if row.picks <= RUN => run.fill(source),
                    _ => sources[start..start + row.picks].fill(source),
                }
            }
            start += row.picks;
        }
    }
}

#[derive(Clone, Copy)]
struct Block<'a> {
    rows: &'a [Row],
    key: Key,
    first: usize,
}

impl<'a> Block<'a> {
    /// Each row, with its random numbers and its part of `picks`.
    #[inline(always)]
    fn split(self, mut picks: &mut [i64]) -> impl Iterator<Item = (&'a Row, Stream, &mut [i64])> {
        self.rows.iter().zip(self.first..).map(move |(row, position)| {
            let own;
            (own, picks) = std::mem::take(&mut picks).split_at_mut(row.picks);
            (row, self.key.child(position).stream(), own)
        })
    }
}

/// Makes each row offer all its node's edges. A node past the graph's last row has none.
fn find_rows(indptr: &[impl Id], node: impl Fn(usize) -> usize, rows: &mut [Row]) {
    let (count, last) = (rows.len(), indptr.len() - 1);
    (0..ROWS_AHEAD.min(count)).for_each(|index| prefetch(indptr, node(index)));
    for (index, row) in rows.iter_mut().enumerate() {
        if index + ROWS_AHEAD < count {
            // One row in eight ends in the next line.
            prefetch(indptr, node(index + ROWS_AHEAD));
            prefetch(indptr, node(index + ROWS_AHEAD) + 1);
        }
        let offset = |node: usize| wide(indptr[node.min(last)]) as usize;
        let (start, end) = (offset(node(index)), offset(node(index) + 1));
        *row = Row { start, choices: end.saturating_sub(start), picks: 0 };
    }
}

/// Asks for the values at the positions from `new` on, and replaces each position that is
/// [`PICKS_AHEAD`] before one of those by its value. At the last call, it replaces the rest too.
#[inline(always)]
fn look_up(values: Ids<'_>, positions: &mut [i64], new: usize, is_last: bool) {
    with_ids!(values, values => {
        if size_of_val(values) > CACHED_BYTES {
            follow(values, positions, new, in_passing);
        } else {
            follow(values, positions, new, prefetch_address);
        }
        if is_last {
            let rest = positions.iter_mut().rev().take(PICKS_AHEAD).rev();
            rest.for_each(|position| *position = wide(values[*position as usize]));
        }
    });
}

#[inline(always)]
fn follow<I: Id>(values: &[I], positions: &mut [i64], new: usize, ask: impl Fn(*const I)) {
    for index in new..positions.len() {
        ask(values.as_ptr().wrapping_add(positions[index] as usize));
        if let Some(due) = index.checked_sub(PICKS_AHEAD) {
            positions[due] = wide(values[positions[due] as usize]);
        }
    }
}
