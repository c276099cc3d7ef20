//! Pairs of nodes that are not edges.

use std::fmt;
use std::ops::Range;

use super::column::{Column, named};
use super::csr::Csr;
use super::cuda::GpuNegatives;
use super::ids::{Ids, id_array, wide, with_ids};
use super::random::{Generator, Key, Stream};
use super::support::{Parts, prefetch};
use crate::context::Context;
use crate::error::{Result, ensure, error};
use crate::memory::Recycler;
use crate::tensor::{Tensor, TensorMap};

/// Pairs whose first tries wait for memory together.
const BLOCK: usize = 64;
/// Pairs in one task: some tens of microseconds.
const GRAIN: usize = 1024;
/// The rows and columns of a few calls.
const SPARE_BUFFERS: usize = 8;

/// How hard a [`NegativeSampler`] tries. Start from `default()` and set fields.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct NegativeOptions {
    /// How many uniform draws each pair gets to find one that is not an edge. By default 5.
    pub trials: usize,
    /// A pair that finds none is drawn once more and not checked, instead of being left out.
    pub padding: bool,
    /// A node paired with itself counts as an edge.
    pub exclude_self_loops: bool,
}

impl Default for NegativeOptions {
    fn default() -> Self {
        Self { trials: 5, padding: false, exclude_self_loops: false }
    }
}

/// Draws pairs of a row and a column that are not edges. Calls may overlap, and each advances the
/// generator. A result has the graph's own ids in `rows` and `cols`, and may hold a pair twice.
pub struct NegativeSampler {
    context: Context,
    csr: Csr,
    sorted: SortedRows,
    generator: Generator,
    recycler: Recycler,
}

enum SortedRows {
    Host(Tensor),
    Gpu(GpuNegatives),
}

#[derive(Clone, Copy)]
pub(super) struct Request<'a> {
    pub count: usize,
    /// The rows and how many pairs each gets, unless they are drawn too.
    pub sources: Option<(&'a Tensor, usize)>,
    pub options: &'a NegativeOptions,
}

impl NegativeSampler {
    /// If the graph's rows are not sorted, it makes a copy that is, which the graph keeps.
    pub fn new(context: &Context, csr: &Csr, seed: u64) -> Result<Self> {
        let context = &csr.context_for(context)?;
        let sorted = match csr.placed() {
            Some(placed) => SortedRows::Gpu(GpuNegatives::new(context, csr, placed)?),
            None => SortedRows::Host(csr.sorted_indices(context)?),
        };
        Ok(Self {
            context: context.clone(),
            csr: csr.clone(),
            sorted,
            generator: Generator::new(seed),
            recycler: context.new_recycler(SPARE_BUFFERS),
        })
    }

    /// Starts the sequence of samples that a new sampler with this seed would give.
    pub fn set_seed(&self, seed: u64) {
        self.generator.set_seed(seed);
    }

    /// Draws up to `count` pairs from all rows and columns.
    pub fn sample(&self, count: usize, options: &NegativeOptions) -> Result<TensorMap> {
        let rows = self.csr.row_count();
        ensure!(rows > 0 || count == 0, InvalidArgument, "the graph has no rows to draw from");
        self.answer(&Request { count, sources: None, options })
    }

    /// Draws up to `per_source` columns for each of `sources`, source after source.
    pub fn sample_for(
        &self,
        sources: &Tensor,
        per_source: usize,
        options: &NegativeOptions,
    ) -> Result<TensorMap> {
        let sources = id_array(&self.context, sources, "sources")?;
        let length = sources.element_count();
        let count = length.checked_mul(per_source).ok_or_else(|| {
            error!(OutOfMemory, "cannot allocate {per_source} pairs for {length} sources")
        })?;
        self.answer(&Request { count, sources: Some((&sources, per_source)), options })
    }

    fn answer(&self, request: &Request<'_>) -> Result<TensorMap> {
        let (Request { count, sources, options }, columns) = (*request, self.csr.column_count());
        ensure!(
            columns > 0 || count == 0,
            InvalidArgument,
            "the graph has no columns to draw from"
        );
        ensure!(
            options.trials > 0 || options.padding,
            InvalidArgument,
            "trials is 0; expected 1 or more, or padding"
        );
        match (&self.sorted, sources) {
            (SortedRows::Gpu(gpu), _) => self
                .generator
                .advance(1, |ticket| gpu.pairs(&self.context, &self.csr, request, ticket.key(0))),
            (SortedRows::Host(sorted), Some((sources, per_source))) => {
                let sources = Ids::of(sources);
                sources.check_below(&self.context, self.csr.node_count(), "sources")?;
                self.pairs(sorted, request, |slot, _| sources.at(slot / per_source))
            }
            (SortedRows::Host(sorted), None) => {
                let rows = self.csr.row_count() as u64;
                self.pairs(sorted, request, |_, stream| stream.below(rows) as i64)
            }
        }
    }

    fn pairs(
        &self,
        sorted_indices: &Tensor,
        &Request { count, options, .. }: &Request<'_>,
        row: impl Fn(usize, &mut Stream) -> i64 + Sync,
    ) -> Result<TensorMap> {
        let columns = self.csr.column_count() as u64;
        let mut rows = Column::unwritten(&self.recycler, count)?;
        let mut cols = Column::unwritten(&self.recycler, count)?;
        let parts = [rows.values_mut(), cols.values_mut()].map(Parts::new);
        self.generator.advance(1, |ticket| {
            let search = Search {
                indptr: Ids::of(self.csr.indptr()),
                indices: Ids::of(sorted_indices),
                options,
                key: ticket.key(0),
                draw: |slot, stream: &mut Stream| (row(slot, stream), stream.below(columns) as i64),
            };
            self.context.pool().for_ranges(count.div_ceil(BLOCK), GRAIN / BLOCK, |blocks, _| {
                for first in blocks.map(|block| block * BLOCK) {
                    // SAFETY: each block has its own pairs.
                    let own = |all| unsafe { Parts::get(all, first..count.min(first + BLOCK)) };
                    search.fill(first, own(&parts[0]), own(&parts[1]));
                }
            })
        })?;
        drop_failures(&mut rows, &mut cols);
        named([("rows", Some(rows)), ("cols", Some(cols))])
    }
}

struct Search<'a, D> {
    indptr: Ids<'a>,
    indices: Ids<'a>,
    options: &'a NegativeOptions,
    key: Key,
    draw: D,
}

impl<D: Fn(usize, &mut Stream) -> (i64, i64)> Search<'_, D> {
    /// Fills the slots from `first` on. One that finds no pair gets a negative row.
    fn fill(&self, first: usize, rows: &mut [i64], cols: &mut [i64]) {
        let stream = |slot| self.key.child(slot).stream();
        for (row, slot) in rows.iter_mut().zip(first..) {
            *row = (self.draw)(slot, &mut stream(slot)).0;
            with_ids!(self.indptr, indptr => prefetch(indptr, *row as usize));
        }
        for edges in rows.iter().map(|&row| self.edges(row)) {
            with_ids!(self.indices, indices => prefetch(indices, edges.start + edges.len() / 2));
        }
        for ((row, column), slot) in rows.iter_mut().zip(cols).zip(first..) {
            let mut stream = stream(slot);
            let mut draw = || (self.draw)(slot, &mut stream);
            let found = (0..self.options.trials).map(|_| draw()).find(|&pair| !self.is_edge(pair));
            (*row, *column) = found.or_else(|| self.options.padding.then(draw)).unwrap_or((-1, 0));
        }
    }

    fn edges(&self, row: i64) -> Range<usize> {
        if (row as usize) < self.indptr.len() - 1 { self.indptr.span(row as usize) } else { 0..0 }
    }

    fn is_edge(&self, (row, column): (i64, i64)) -> bool {
        self.options.exclude_self_loops && row == column
            || with_ids!(self.indices, indices => {
                indices[self.edges(row)].binary_search_by_key(&column, |&id| wide(id)).is_ok()
            })
    }
}

fn drop_failures(rows: &mut Column, cols: &mut Column) {
    let (all_rows, all_cols, mut kept) = (rows.values_mut(), cols.values_mut(), 0);
    for slot in 0..all_rows.len() {
        (all_rows[kept], all_cols[kept]) = (all_rows[slot], all_cols[slot]);
        kept += usize::from(all_rows[kept] >= 0);
    }
    rows.set_len(kept);
    cols.set_len(kept);
}

impl fmt::Debug for NegativeSampler {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "NegativeSampler({:?})", self.csr)
    }
}
