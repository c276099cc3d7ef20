//! Builds a CSR from pairs of ids.
//!
//! Placing each edge straight in its row would miss the cache every time. So the edges are first
//! dealt into buckets of neighbouring rows, and each bucket is then put in order on its own. Both
//! steps keep the order of the input, so the result does not depend on the threads.

use std::ops::Range;

use bytemuck::Pod;

use super::csr::{Csr, CsrOptions, EdgeData};
use super::ids::{ANY_COUNT, Ids, id_array};
use super::support::{Parts, STREAM_GRAIN, elements_mut, filled, resize, try_ranges};
use crate::context::Context;
use crate::device::cpu::share;
use crate::error::{Result, bail, ensure};
use crate::tensor::{DType, Element, Layout, Tensor, with_element};

/// Dealing writes to two places for each bucket, all of which must stay in the cache and the TLB.
const BUCKET_BITS: u32 = 9;

/// How [`Csr::from_edges`] builds. Start from `default()` and set fields.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct BuildOptions {
    /// In the order of the pairs. The CSR gets copies, in its own order.
    pub edge_data: EdgeData,
    /// By default the largest id plus one: of the sources alone if `column_count` is given.
    pub row_count: Option<usize>,
    /// By default the count of rows. Give it if the targets are another kind of node.
    pub column_count: Option<usize>,
    /// int32 or int64, for `indices`. By default the smallest that holds every column.
    pub index_dtype: Option<DType>,
    /// Stores each pair in both directions, with the same data, and a self-loop once.
    pub undirected: bool,
    /// Puts each row's neighbours in ascending order, and not that of the pairs. On by default.
    pub sort_rows: bool,
    /// Keeps only the first of the edges from one node to another. It needs `sort_rows`.
    pub deduplicate: bool,
    /// Gives each edge the position of its pair as its id, in place of `edge_data.edge_ids`.
    pub number_edges: bool,
}

impl Default for BuildOptions {
    fn default() -> Self {
        Self {
            edge_data: EdgeData::default(),
            row_count: None,
            column_count: None,
            index_dtype: None,
            undirected: false,
            sort_rows: true,
            deduplicate: false,
            number_edges: false,
        }
    }
}

impl Csr {
    /// Builds a graph in which each `targets[i]` is in the row of `sources[i]`. It shares no memory
    /// with its inputs.
    pub fn from_edges(
        context: &Context,
        sources: &Tensor,
        targets: &Tensor,
        options: &BuildOptions,
    ) -> Result<Self> {
        options.edge_data.ensure_on_host(context, [("sources", sources), ("targets", targets)])?;
        let sources = id_array(context, sources, "sources")?;
        let targets = id_array(context, targets, "targets")?;
        let builder = Builder::new(context, Ids::of(&sources), Ids::of(&targets), options)?;
        let data = options.edge_data.checked(context, builder.sources.len())?;
        let mut indptr = Tensor::zeros(context, DType::I64, &[builder.row_count + 1])?;
        let offsets = elements_mut(&mut indptr);
        let has_data = data.edge_ids.is_some() || data.weights.is_some() || data.times.is_some();
        let (indices, edge_data) = match builder.index_dtype()? {
            dtype if has_data || options.number_edges => builder.traced(offsets, dtype, &data)?,
            DType::I32 => (builder.entries::<i32>(offsets)?, data),
            _ => (builder.entries::<i64>(offsets)?, data),
        };
        let column_count = Some(builder.column_count);
        Self::new(context, &indptr, &indices, &CsrOptions { edge_data, column_count })
    }
}

/// What is kept of an edge while it is put in order. It sorts by column first.
trait Entry: Pod + Ord + Send + Sync {
    /// It is one or more of these.
    type Word: Element;
    fn new(column: i64, pair: usize) -> Self;
    fn column(self) -> i64;
}

macro_rules! plain_entry {
    ($type:ty) => {
        impl Entry for $type {
            type Word = Self;
            fn new(column: i64, _: usize) -> Self {
                column as Self
            }
            fn column(self) -> i64 {
                self as i64
            }
        }
    };
}

plain_entry!(i32);
plain_entry!(i64);

/// A column, and the position of the pair that the edge came from.
type Traced = [i64; 2];

impl Entry for Traced {
    type Word = i64;
    fn new(column: i64, pair: usize) -> Self {
        [column, pair as i64]
    }
    fn column(self) -> i64 {
        self[0]
    }
}

struct Builder<'a> {
    context: &'a Context,
    sources: Ids<'a>,
    targets: Ids<'a>,
    options: &'a BuildOptions,
    row_count: usize,
    column_count: usize,
    /// A bucket has 2 to this power rows.
    shift: u32,
}

impl<'a> Builder<'a> {
    fn new(
        context: &'a Context,
        sources: Ids<'a>,
        targets: Ids<'a>,
        options: &'a BuildOptions,
    ) -> Result<Self> {
        check_options(options)?;
        let (count, given) = (sources.len(), targets.len());
        ensure!(
            given == count,
            InvalidArgument,
            "targets has length {given}; expected {count}, that of sources"
        );
        let (rows, columns) = (options.row_count, options.column_count);
        let source_end = sources.check_below(context, rows.unwrap_or(ANY_COUNT), "sources")?;
        let target_limit = columns.or(rows).unwrap_or(ANY_COUNT);
        let target_end = targets.check_below(context, target_limit, "targets")?;
        let row_count = rows.unwrap_or(columns.map_or(source_end.max(target_end), |_| source_end));
        let column_count = columns.unwrap_or(row_count);
        // A row's number within its bucket must fit 32 bits.
        let shift = (usize::BITS - row_count.leading_zeros()).saturating_sub(BUCKET_BITS).min(32);
        Ok(Self { context, sources, targets, options, row_count, column_count, shift })
    }

    fn index_dtype(&self) -> Result<DType> {
        let columns = self.column_count;
        match (self.options.index_dtype, columns <= 1 << 31) {
            (None | Some(DType::I32), true) => Ok(DType::I32),
            (None | Some(DType::I64), _) => Ok(DType::I64),
            (Some(DType::I32), false) => {
                bail!(InvalidArgument, "index_dtype is int32; expected int64 for {columns} columns")
            }
            (Some(other), _) => {
                bail!(InvalidArgument, "index_dtype is {other}; expected int32 or int64")
            }
        }
    }

    /// The neighbours, and the data of their edges in the same order.
    fn traced(
        &self,
        offsets: &mut [i64],
        dtype: DType,
        data: &EdgeData,
    ) -> Result<(Tensor, EdgeData)> {
        let entries = self.entries::<Traced>(offsets)?;
        let entries: &[Traced] = bytemuck::cast_slice(entries.as_bytes().unwrap_or_default());
        let indices = match dtype {
            DType::I32 => self.collect(entries, |[column, _]| column as i32)?,
            _ => self.collect(entries, |[column, _]| column)?,
        };
        let reorder = |values: &Tensor| {
            with_element!(values.dtype(), T => {
                let values = values.as_slice::<T>().unwrap_or_default();
                self.collect(entries, |[_, pair]| values[pair as usize])
            })
        };
        let numbers = self.options.number_edges.then(|| self.collect(entries, |[_, pair]| pair));
        let data = EdgeData {
            edge_ids: numbers.or_else(|| data.edge_ids.as_ref().map(reorder)).transpose()?,
            weights: data.weights.as_ref().map(reorder).transpose()?,
            times: data.times.as_ref().map(reorder).transpose()?,
        };
        Ok((indices, data))
    }

    fn collect<T: Element>(
        &self,
        entries: &[Traced],
        value: impl Fn(Traced) -> T + Sync,
    ) -> Result<Tensor> {
        let mut tensor = Tensor::zeros(self.context, T::DTYPE, &[entries.len()])?;
        let places = Parts::new(elements_mut(&mut tensor));
        self.context.pool().for_ranges(entries.len(), STREAM_GRAIN, |range, _| {
            // SAFETY: the ranges do not overlap.
            let places = unsafe { places.get(range.clone()) };
            places.iter_mut().zip(&entries[range]).for_each(|(to, &entry)| *to = value(entry));
        })?;
        Ok(tensor)
    }

    /// Fills in the offsets, and gives the words of all entries in their final order.
    fn entries<E: Entry>(&self, offsets: &mut [i64]) -> Result<Tensor> {
        let (mut cursors, buckets) = self.plan_buckets()?;
        let count = buckets.last().map_or(0, |last| last.end);
        let words = size_of::<E>() / size_of::<E::Word>();
        let mut tensor = Tensor::zeros(self.context, E::Word::DTYPE, &[count * words])?;
        let entries: &mut [E] = bytemuck::cast_slice_mut(elements_mut::<E::Word>(&mut tensor));
        let mut rows = self.context.allocate(count * size_of::<u32>())?;
        self.deal(&mut cursors, entries, rows.as_mut_slice())?;

        let (parts, ends) = (Parts::new(entries), Parts::new(&mut offsets[1..]));
        try_ranges(self.context, buckets.len(), 1, |mut range| {
            let mut scratch = Vec::new();
            range.try_for_each(|bucket| {
                let (edges, own_rows) = (buckets[bucket].clone(), self.rows_of(bucket));
                // SAFETY: buckets share neither edges nor rows.
                let (entries, ends) = unsafe { (parts.get(edges.clone()), ends.get(own_rows)) };
                resize(&mut scratch, entries.len(), E::zeroed())?;
                self.order_bucket(entries, &rows.as_slice()[edges], ends, &mut scratch);
                Ok(())
            })
        })?;
        let kept = self.join_buckets(&buckets, entries, &mut offsets[1..]);
        Ok(tensor.view(Layout::row_major(&[kept * words]), 0))
    }

    fn rows_of(&self, bucket: usize) -> Range<usize> {
        bucket << self.shift..self.row_count.min((bucket + 1) << self.shift)
    }

    /// Calls `visit(row, column, pair)` for each edge of one thread's share of the pairs.
    fn for_each_edge(&self, task: usize, mut visit: impl FnMut(usize, i64, usize)) {
        for pair in share(self.sources.len(), self.task_count(), task) {
            let (source, target) = (self.sources.at(pair), self.targets.at(pair));
            visit(source as usize, target, pair);
            if self.options.undirected && source != target {
                visit(target as usize, source, pair);
            }
        }
    }

    fn task_count(&self) -> usize {
        (self.sources.len() / STREAM_GRAIN).clamp(1, self.context.threads())
    }

    /// Where each task starts to write in each bucket, and the edges of each bucket.
    fn plan_buckets(&self) -> Result<(Vec<usize>, Vec<Range<usize>>)> {
        let (tasks, width) = (self.task_count(), self.row_count.div_ceil(1 << self.shift));
        let mut cursors = filled(tasks * width, 0)?;
        let parts = Parts::new(&mut cursors);
        self.context.pool().for_each(tasks, |task, _| {
            // SAFETY: each task has its own counts.
            let counts = unsafe { parts.get(task * width..(task + 1) * width) };
            self.for_each_edge(task, |row, _, _| counts[row >> self.shift] += 1);
        })?;
        let mut end = 0;
        let buckets = Vec::from_iter((0..width).map(|bucket| {
            let start = end;
            for cursor in cursors[bucket..].iter_mut().step_by(width) {
                end += std::mem::replace(cursor, end);
            }
            start..end
        }));
        Ok((cursors, buckets))
    }

    fn deal<E: Entry>(
        &self,
        cursors: &mut [usize],
        entries: &mut [E],
        rows: &mut [u32],
    ) -> Result<()> {
        let width = cursors.len() / self.task_count();
        let (cursors, entries, rows) = (Parts::new(cursors), Parts::new(entries), Parts::new(rows));
        self.context.pool().for_each(self.task_count(), |task, _| {
            // SAFETY: each task has its own cursors.
            let cursors = unsafe { cursors.get(task * width..(task + 1) * width) };
            self.for_each_edge(task, |row, column, pair| {
                let cursor = &mut cursors[row >> self.shift];
                // SAFETY: the same edges were counted, so this task has these places to itself.
                unsafe {
                    entries.set(*cursor, E::new(column, pair));
                    rows.set(*cursor, (row & ((1 << self.shift) - 1)) as u32);
                }
                *cursor += 1;
            });
        })
    }

    /// Puts one bucket's entries in order, and sets where each of its rows ends within it.
    fn order_bucket<E: Entry>(
        &self,
        entries: &mut [E],
        rows: &[u32],
        ends: &mut [i64],
        scratch: &mut [E],
    ) {
        rows.iter().for_each(|&row| ends[row as usize] += 1);
        ends.iter_mut().fold(0, |start, count| start + std::mem::replace(count, start));
        for (&entry, &row) in entries.iter().zip(rows) {
            scratch[ends[row as usize] as usize] = entry;
            ends[row as usize] += 1;
        }
        let (mut start, mut kept) = (0, 0);
        for end in ends {
            let row = &mut scratch[std::mem::replace(&mut start, *end as usize)..*end as usize];
            if self.options.sort_rows {
                row.sort_unstable();
            }
            for (index, &entry) in row.iter().enumerate() {
                let repeats = || index > 0 && row[index - 1].column() == entry.column();
                entries[kept] = entry;
                kept += usize::from(!(self.options.deduplicate && repeats()));
            }
            *end = kept as i64;
        }
    }

    /// Closes the gaps that dropped edges left, makes the rows' ends absolute, and counts the edges.
    fn join_buckets<E: Entry>(
        &self,
        buckets: &[Range<usize>],
        entries: &mut [E],
        ends: &mut [i64],
    ) -> usize {
        let mut kept = 0;
        for (bucket, edges) in buckets.iter().enumerate() {
            let ends = &mut ends[self.rows_of(bucket)];
            let count = ends.last().map_or(0, |&end| end as usize);
            if kept != edges.start {
                entries.copy_within(edges.start..edges.start + count, kept);
            }
            ends.iter_mut().for_each(|end| *end += kept as i64);
            kept += count;
        }
        kept
    }
}

fn check_options(options: &BuildOptions) -> Result<()> {
    ensure!(
        options.sort_rows || !options.deduplicate,
        InvalidArgument,
        "deduplicate is on and sort_rows is off; expected sorted rows to find repeats in"
    );
    ensure!(
        !options.number_edges || options.edge_data.edge_ids.is_none(),
        InvalidArgument,
        "number_edges is on and edge_ids is given; expected only one of them"
    );
    for (name, count) in [("row_count", options.row_count), ("column_count", options.column_count)]
    {
        let count = count.unwrap_or(0);
        ensure!(count <= ANY_COUNT, InvalidArgument, "{name} is {count}; expected less than 2^63");
    }
    if let Some(columns) = options.column_count {
        ensure!(
            !options.undirected || options.row_count == Some(columns),
            InvalidArgument,
            "column_count is {columns}; expected none, or the same row_count, when undirected"
        );
    }
    Ok(())
}
