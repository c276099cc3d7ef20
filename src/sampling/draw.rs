//! Draws the neighbours of a run of nodes.
//!
//! Nearly every read here misses the cache. So the work goes in passes over many nodes, each of
//! which asks for the memory that the next will read, and the waits overlap.

use std::ops::Range;

use super::csr::Csr;
use super::ids::{Id, Ids, wide, with_ids};
use super::options::SamplerOptions;
use super::random::{Key, Stream};
use super::support::{prefetch, prefetch_address};
use super::tables::{Tables, Weights};
use super::uniform;
use super::weighted::{self, TOTAL, WeightedDraw, Wheel};
use crate::error::Result;
use crate::memory::Buffer;

/// How many nodes ahead the offsets of a row are asked for.
const ROWS_AHEAD: usize = 24;
/// Picks that are drawn before those before them are read. Their lines must stay in the L1 cache.
const BLOCK_PICKS: usize = 64;

/// What is drawn for one node.
#[derive(Clone, Copy, Default)]
pub struct Row {
    /// The position of the row's first edge.
    start: usize,
    /// How many edges it offers, or 0 if the picks are simply its first edges as they are stored.
    choices: usize,
    pub picks: usize,
}

/// One graph, law and fanout.
pub struct Drawer<'a> {
    law: &'a SamplerOptions,
    fanout: usize,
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
    pub fn new(csr: &'a Csr, tables: &'a Tables, law: &'a SamplerOptions, fanout: usize) -> Self {
        let data = csr.edge_data();
        Self {
            law,
            fanout,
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
        let mut scratch = Vec::new();
        let (mut next, mut previous) = (0, 0..0);
        while next < rows.len() {
            let (start, mut end) = (next, previous.end);
            while next < rows.len() && end - previous.end < BLOCK_PICKS {
                end += rows[next].picks;
                next += 1;
            }
            let block = Block { rows: &rows[start..next], key, first: first + start };
            self.choose(block, &mut out.neighbors[previous.end..end], &mut scratch)?;
            self.read(previous.clone(), &mut out);
            previous = previous.end..end;
        }
        self.read(previous, &mut out);
        Ok(())
    }

    /// Fills `picks` with the positions of edges, and asks for what is at them.
    fn choose(&self, block: Block<'_>, picks: &mut [i64], scratch: &mut Vec<u64>) -> Result<()> {
        if self.law.weighted {
            self.choose_points(block, picks);
        }
        for (row, stream, picks) in block.split(picks) {
            if !self.is_drawn(row) {
                let first = row.start + row.choices.saturating_sub(row.picks);
                picks.iter_mut().zip(first..).for_each(|(pick, edge)| *pick = edge as i64);
            } else if let Some(weights) = self.weights {
                self.choose_weighted(row, weights, stream, picks, scratch)?;
            } else {
                self.choose_uniform(row, stream, picks, scratch)?;
            }
            if let Some(order) = self.order.filter(|_| row.choices > 0) {
                let position = |rank: i64| row.start as i64 + i64::from(order[rank as usize]);
                picks.iter_mut().for_each(|pick| *pick = position(*pick));
            }
        }
        // With nothing between these, more of them wait at once.
        with_ids!(self.indices, ids => picks.iter().for_each(|&at| prefetch(ids, at as usize)));
        Ok(())
    }

    /// Whether chance has a part in a row's picks. If not, they are its last choices.
    #[inline(always)]
    fn is_drawn(&self, row: &Row) -> bool {
        let has_choice = row.choices > row.picks || self.repeats() && row.choices > 0;
        has_choice && row.picks > 0 && !self.law.latest
    }

    #[inline(always)]
    fn choose_uniform(
        &self,
        row: &Row,
        mut stream: Stream,
        picks: &mut [i64],
        scratch: &mut Vec<u64>,
    ) -> Result<()> {
        if self.law.replace {
            picks.fill_with(|| (row.start as u64 + stream.below(row.choices as u64)) as i64);
        } else if row.choices <= uniform::FEW_CHOICES {
            uniform::pick_among_few(&mut stream, row.start, row.choices, picks);
        } else if picks.len() <= uniform::FEW_PICKS {
            uniform::pick_few(&mut stream, row.start, row.choices, picks);
        } else {
            uniform::pick_many(&mut stream, row.start, row.choices, picks, scratch)?;
        }
        Ok(())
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

    /// Replaces some picks' positions by the neighbours at them.
    fn read(&self, picks: Range<usize>, out: &mut Picks<'_>) {
        let positions = &mut out.neighbors[picks.clone()];
        if let Some(edge_ids) = out.edge_ids.as_deref_mut() {
            let edge_ids = &mut edge_ids[picks];
            edge_ids.copy_from_slice(positions);
            self.edge_ids.inspect(|&stored| with_ids!(stored, ids => look_up(ids, edge_ids)));
        }
        with_ids!(self.indices, indices => look_up(indices, positions));
    }
}

/// Where the picks of some rows go, row after row.
pub struct Picks<'a> {
    pub neighbors: &'a mut [i64],
    pub edge_ids: Option<&'a mut [i64]>,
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
            prefetch(indptr, node(index + ROWS_AHEAD));
        }
        let offset = |node: usize| wide(indptr[node.min(last)]) as usize;
        let (start, end) = (offset(node(index)), offset(node(index) + 1));
        *row = Row { start, choices: end.saturating_sub(start), picks: 0 };
    }
}

#[inline]
fn look_up(values: &[impl Id], positions: &mut [i64]) {
    positions.iter_mut().for_each(|position| *position = wide(values[*position as usize]));
}
