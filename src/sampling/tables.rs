//! What weighted, temporal and negative sampling work out about a graph. Each table is made when a
//! sampler first needs it, and then belongs to the graph, for all its samplers.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use super::csr::Csr;
use super::ids::{Id, Ids, with_ids};
use super::support::{Parts, elements_mut, try_ranges};
use super::validate::ROW_GRAIN;
use super::weighted::{self, GUIDE_STEP};
use crate::context::Context;
use crate::error::{Result, ensure, error};
use crate::fork::Lock;
use crate::memory::Buffer;
use crate::tensor::Tensor;

#[derive(Default)]
pub struct TableCache {
    /// By whether they are weighted, and then temporal.
    laws: [[Lock<Option<Arc<Tables>>>; 2]; 2],
    sorted_indices: Lock<Option<Tensor>>,
}

/// Building takes too long to hold a lock, so racing threads each build, and all keep the first.
pub fn get_or_build<T: Clone>(
    slot: &Lock<Option<T>>,
    build: impl FnOnce() -> Result<T>,
) -> Result<T> {
    if let Some(built) = slot.with(|slot| slot.clone()) {
        return Ok(built);
    }
    let built = build()?;
    Ok(slot.with(|slot| slot.get_or_insert_with(|| built.clone()).clone()))
}

/// A law ranks each row's edges so that those which it may draw come first: edges of weight 0 last,
/// and the others from the oldest to the newest.
#[derive(Default)]
pub struct Tables {
    /// For each rank, its edge's offset in the row, as `u32`. Absent if they are all equal.
    pub order: Option<Buffer>,
    /// How many edges of each row have a positive weight, as `u32`. Absent if all do.
    pub lengths: Option<Buffer>,
    /// The running sums of the weights by rank, and their guide.
    pub sums: Option<Buffer>,
    pub guide: Option<Buffer>,
}

#[derive(Clone, Copy)]
pub enum Weights<'a> {
    Single(&'a [f32]),
    Double(&'a [f64]),
}

impl<'a> Weights<'a> {
    pub fn of(tensor: &'a Tensor) -> Self {
        let single = tensor.as_slice().map(Self::Single);
        single.or_else(|| tensor.as_slice().map(Self::Double)).expect("weights are floats")
    }

    #[inline(always)]
    pub fn at(self, edge: usize) -> f64 {
        match self {
            Self::Single(weights) => weights[edge].into(),
            Self::Double(weights) => weights[edge],
        }
    }
}

impl Csr {
    pub(super) fn tables(
        &self,
        context: &Context,
        weighted: bool,
        temporal: bool,
    ) -> Result<Arc<Tables>> {
        let data = self.edge_data();
        let weights = weighted.then(|| needed(&data.weights, "weights", "weighted")).transpose()?;
        let times = temporal.then(|| needed(&data.times, "times", "temporal")).transpose()?;
        let (weights, times) = (weights.map(Weights::of), times.map(Ids::of));
        let maker = Maker { context, csr: self, indptr: Ids::of(self.indptr()), weights, times };
        let slot = &self.cache().laws[usize::from(weighted)][usize::from(temporal)];
        get_or_build(slot, || maker.build().map(Arc::new))
    }

    /// The neighbours with each row in ascending order: a copy only if they are not so already.
    pub(super) fn sorted_indices(&self, context: &Context) -> Result<Tensor> {
        if self.has_sorted_rows() {
            return Ok(self.indices().clone());
        }
        get_or_build(
            &self.cache().sorted_indices,
            || with_ids!(Ids::of(self.indices()), indices => self.sorted_copy(context, indices)),
        )
    }

    fn sorted_copy<I: Id>(&self, context: &Context, indices: &[I]) -> Result<Tensor> {
        let mut copy = Tensor::zeros(context, I::DTYPE, &[indices.len()])?;
        let (parts, indptr) = (Parts::new(elements_mut::<I>(&mut copy)), Ids::of(self.indptr()));
        context.pool().for_ranges(self.row_count(), ROW_GRAIN, |rows, _| {
            for edges in rows.map(|row| indptr.span(row)) {
                // SAFETY: rows share no edges.
                let row = unsafe { parts.get(edges.clone()) };
                row.copy_from_slice(&indices[edges]);
                row.sort_unstable();
            }
        })?;
        Ok(copy)
    }
}

fn needed<'a>(array: &'a Option<Tensor>, name: &str, law: &str) -> Result<&'a Tensor> {
    let missing = || error!(InvalidArgument, "the graph has no {name}; {law} sampling needs them");
    array.as_ref().ok_or_else(missing)
}

struct Maker<'a> {
    context: &'a Context,
    csr: &'a Csr,
    indptr: Ids<'a>,
    weights: Option<Weights<'a>>,
    times: Option<Ids<'a>>,
}

impl Maker<'_> {
    fn build(&self) -> Result<Tables> {
        let mut tables = Tables::default();
        if self.weights.is_none() && self.times.is_none() {
            return Ok(tables);
        }
        let (has_zeros, is_unordered) = self.survey()?;
        tables.order = is_unordered.then(|| self.order()).transpose()?;
        tables.lengths = has_zeros.then(|| self.lengths()).transpose()?;
        if let Some(weights) = self.weights {
            self.add_sums(&mut tables, weights)?;
        }
        Ok(tables)
    }

    fn for_each_row(&self, visit: impl Fn(usize, Range<usize>) + Sync) -> Result<()> {
        self.context.pool().for_ranges(self.csr.row_count(), ROW_GRAIN, |rows, _| {
            rows.for_each(|row| visit(row, self.indptr.span(row)));
        })
    }

    fn is_weightless(&self, edge: usize) -> bool {
        self.weights.is_some_and(|weights| weights.at(edge) == 0.0)
    }

    /// Edges are ranked by this, and then by position.
    fn precedence(&self, edge: usize) -> (bool, i64) {
        (self.is_weightless(edge), self.times.map_or(0, |times| times.at(edge)))
    }

    /// Whether any weight is 0, and whether any row's edges are out of rank.
    fn survey(&self) -> Result<(bool, bool)> {
        let (has_zeros, is_unordered) = (AtomicBool::new(false), AtomicBool::new(false));
        try_ranges(self.context, self.csr.row_count(), ROW_GRAIN, |rows| {
            let (mut zeros, mut unordered) = (false, false);
            for (row, edges) in rows.map(|row| (row, self.indptr.span(row))) {
                let degree = edges.len();
                ensure!(
                    degree <= u32::MAX as usize,
                    Unsupported,
                    "row {row} has {degree} edges; expected under 2^32 to sample by weight or time"
                );
                zeros = zeros || edges.clone().any(|edge| self.is_weightless(edge));
                unordered = unordered || !edges.is_sorted_by_key(|edge| self.precedence(edge));
            }
            has_zeros.fetch_or(zeros, Ordering::Relaxed);
            is_unordered.fetch_or(unordered, Ordering::Relaxed);
            Ok(())
        })?;
        Ok((has_zeros.into_inner(), is_unordered.into_inner()))
    }

    fn order(&self) -> Result<Buffer> {
        let mut order = self.context.allocate(self.csr.edge_count() * size_of::<u32>())?;
        let parts = Parts::new(order.as_mut_slice::<u32>());
        self.for_each_row(|_, edges| {
            // SAFETY: rows share no edges.
            let offsets = unsafe { parts.get(edges.clone()) };
            offsets.iter_mut().enumerate().for_each(|(rank, offset)| *offset = rank as u32);
            offsets.sort_unstable_by_key(|&at| (self.precedence(edges.start + at as usize), at));
        })?;
        Ok(order)
    }

    fn lengths(&self) -> Result<Buffer> {
        let mut lengths = self.context.allocate(self.csr.row_count() * size_of::<u32>())?;
        let parts = Parts::new(lengths.as_mut_slice::<u32>());
        self.for_each_row(|row, edges| {
            let length = edges.filter(|&edge| !self.is_weightless(edge)).count();
            // SAFETY: each row is visited once.
            unsafe { parts.set(row, length as u32) };
        })?;
        Ok(lengths)
    }

    fn add_sums(&self, tables: &mut Tables, weights: Weights<'_>) -> Result<()> {
        let edge_count = self.csr.edge_count();
        // A temporal draw is from only the start of a row, which a guide to all of it does not fit.
        let guide_count = if self.times.is_some() { 0 } else { edge_count / GUIDE_STEP };
        let mut all_sums = self.context.allocate(edge_count * size_of::<u64>())?;
        let mut guides = self.context.allocate(guide_count * size_of::<u32>())?;
        let (sums, guide) =
            (Parts::new(all_sums.as_mut_slice()), Parts::new(guides.as_mut_slice()));
        let order = tables.order.as_ref().map(Buffer::as_slice::<u32>);
        let lengths = tables.lengths.as_ref().map(Buffer::as_slice::<u32>);
        self.for_each_row(|row, edges| {
            let start = edges.start;
            let ranked = lengths.map_or(edges, |lengths| start..start + lengths[row] as usize);
            if ranked.is_empty() {
                return;
            }
            // SAFETY: rows share no edges.
            let sums = unsafe { sums.get(ranked.clone()) };
            let offset = |rank| order.map_or(rank, |order| order[start + rank] as usize);
            weighted::fill_sums(sums, |rank| weights.at(start + offset(rank)));
            if guide_count > 0 {
                // SAFETY: an entry belongs to the one row that has all the edges it stands for.
                weighted::fill_guide(unsafe { guide.get(weighted::guide_range(ranked)) }, sums);
            }
        })?;
        (tables.sums, tables.guide) = (Some(all_sums), (guide_count > 0).then_some(guides));
        Ok(())
    }
}
