//! A few queries of one head: their scores, the softmax of those, and their outputs.

use std::ops::Range;
use std::slice::{from_raw_parts, from_raw_parts_mut};

use super::kernel::{AttentionKernel, Mask, Stage, Zeroed};
use super::{Effect, QUERY};
use crate::device::cpu::simd::{Routine, Simd, math};
use crate::gemm::{LocalProduct, MAX_ROWS};
use crate::ops::Io;
use crate::ops::normalize_rows::Row;

/// The most queries in a block. For some hundred keys, their scores stay in the nearest cache.
pub const QUERIES: usize = 4 * MAX_ROWS;

/// Its unsafe methods need the slot's scratch, with the head's keys and values packed in it.
pub struct Block<'a> {
    pub kernel: &'a AttentionKernel,
    pub io: Io<'a>,
    pub slot: usize,
    pub head: usize,
    pub queries: Range<usize>,
    /// The position of the head's first query.
    pub start: i64,
    /// How many keys any query may see.
    pub keys: usize,
}

impl Block<'_> {
    pub unsafe fn run(&self) {
        let (&Self { kernel, io, head, .. }, cpu) = (self, self.io.context.cpu());
        let (problem, [(key_panels, keys), (value_panels, values)]) =
            (&kernel.problem, kernel.packed);
        let (first, seen, rows) = (self.queries.start, self.seen_by_any(), self.queries.len());
        let scored = if problem.shown.is_some() { 0..problem.keys.rows.0 } else { seen.clone() };
        let spans = (0..key_panels.count).map(|panel| key_panels.span(panel));
        let skipped = spans.clone().take_while(|span| span.end <= scored.start).count();
        let stride = kernel.scores_stride as isize;
        let queries = io.input::<f32>(QUERY).wrapping_offset(problem.queries.offset(head, first));
        let outputs = io.output::<f32>().wrapping_offset(problem.outputs.offset(head, first));
        let scoring = LocalProduct {
            rows,
            left: (queries, problem.queries.rows.1),
            panels: key_panels,
            weights: keys.at(io.workspace, self.slot),
            which_panels: skipped..spans.take_while(|span| span.start < scored.end).count(),
            depth: 0..key_panels.depth,
            alpha: problem.scale,
            bias: None,
            output: (self.scores(first), stride),
        };
        let mixing = LocalProduct {
            rows,
            left: (self.scores(first), stride),
            panels: value_panels,
            weights: values.at(io.workspace, self.slot),
            which_panels: 0..value_panels.count,
            depth: seen,
            alpha: 1.0,
            bias: None,
            output: (outputs, problem.outputs.rows.1),
        };
        let mut factors = [1.0; QUERIES];
        // SAFETY: the caller vouches for the scratch, and these are the block's rows.
        unsafe {
            cpu.run(&scoring);
            cpu.run(Softmax { block: self, factors: &mut factors });
            cpu.run(&mixing);
            cpu.run(ScaleOutputs { product: &mixing, factors: &factors });
        }
    }

    #[inline(always)]
    fn scores(&self, query: usize) -> *mut f32 {
        let first = self.kernel.scores.at(self.io.workspace, self.slot);
        first.wrapping_add((query - self.queries.start) * self.kernel.scores_stride)
    }

    /// The keys in a query's window.
    #[inline(always)]
    fn seen_by(&self, query: usize) -> Range<usize> {
        let (position, [before, after]) =
            (self.start + query as i64, self.kernel.problem.window.reach);
        let within = |key: i64| key.clamp(0, self.keys as i64) as usize;
        before.map_or(0, |reach| within(position.saturating_sub(reach as i64)))
            ..after.map_or(self.keys, |reach| within((position + 1).saturating_add(reach as i64)))
    }

    #[inline(always)]
    fn seen_by_any(&self) -> Range<usize> {
        self.seen_by(self.queries.start).start..self.seen_by(self.queries.end - 1).end
    }

    /// The address of a mask's element for a query and a key.
    fn mask_at<T>(&self, mask: &Mask, query: usize, key: usize) -> *const T {
        let row =
            self.io.input::<T>(mask.input).wrapping_offset(mask.heads.offset(self.head, query));
        row.wrapping_add(key)
    }

    /// A query's scores for the keys in its window.
    #[inline(always)]
    fn row(&self, query: usize) -> Row {
        let seen = self.seen_by(query);
        Row::in_place(self.scores(query).wrapping_add(seen.start), seen.len())
    }

    #[inline(always)]
    unsafe fn cap<S: Simd>(&self, simd: S, cap: f32) {
        let problem = &self.kernel.problem;
        let (cap, inverse) = (simd.splat(cap), simd.splat(1.0 / cap));
        for query in self.queries.clone() {
            let row = match problem.shown {
                Some(_) => Row::in_place(self.scores(query), problem.keys.rows.0),
                None => self.row(query),
            };
            // SAFETY: these are scores that have been computed.
            unsafe {
                row.map(
                    simd,
                    #[inline(always)]
                    |x, _, _| math::tanh(simd, x * inverse) * cap,
                );
            }
        }
    }

    #[inline(always)]
    unsafe fn apply<S: Simd>(&self, simd: S, mask: &Mask) {
        let head = mask.heads.offset(self.head, 0);
        for query in self.queries.clone() {
            let (row, first_key) = (self.row(query), self.seen_by(query).start);
            let offset = head + query as isize * mask.heads.rows.1 + first_key as isize;
            // SAFETY: the scores and the mask both have these keys.
            unsafe {
                match mask.effect {
                    Effect::Add => {
                        let terms = self.io.input::<f32>(mask.input).wrapping_offset(offset);
                        row.map(
                            simd,
                            #[inline(always)]
                            |x, at, count| x + simd.load_up_to(terms.add(at), count),
                        );
                    }
                    Effect::Replace { when, fill } => {
                        let truths = self.io.input::<u8>(mask.input).wrapping_offset(offset);
                        let scores = from_raw_parts_mut(row.target, row.length).iter_mut();
                        for (score, &truth) in scores.zip(from_raw_parts(truths, row.length)) {
                            *score = if (truth != 0) == when { fill } else { *score };
                        }
                    }
                }
            }
        }
    }

    /// Zeroes a query's weights for the keys that only others in the block see, or else for all.
    /// Gives the factor that its numerators lack.
    #[inline(always)]
    unsafe fn finish(&self, query: usize, total: f32) -> f32 {
        let (scores, mixed) = (self.scores(query), self.seen_by_any());
        let (mut factor, mut seen) = (1.0 / total, self.seen_by(query));
        // SAFETY: the row of scores has all keys, and those seen lie within those mixed.
        unsafe {
            if !factor.is_finite() && self.is_zeroed(query) {
                (factor, seen) = (0.0, mixed.start..mixed.start);
            }
            if seen != mixed {
                scores.add(mixed.start).write_bytes(0, seen.start - mixed.start);
                scores.add(seen.end).write_bytes(0, mixed.end - seen.end);
            }
        }
        factor
    }

    /// Whether a query whose softmax is not a number gets zeros.
    #[cold]
    unsafe fn is_zeroed(&self, query: usize) -> bool {
        // SAFETY: the masks have the keys that a query sees.
        let hides = |mask: &Mask, key| unsafe {
            match mask.effect {
                Effect::Add => *self.mask_at::<f32>(mask, query, key) == f32::NEG_INFINITY,
                Effect::Replace { when, .. } => {
                    (*self.mask_at::<u8>(mask, query, key) != 0) == when
                }
            }
        };
        let (problem, mut seen) = (&self.kernel.problem, self.seen_by(query));
        match problem.zeroed {
            Zeroed::None => seen.is_empty(),
            Zeroed::Masked => seen.all(|key| problem.masks.iter().any(|mask| hides(mask, key))),
            Zeroed::All => true,
        }
    }

    /// Copies the scores, times each query's factor, to the output that shows them at this stage.
    #[inline(always)]
    unsafe fn show(&self, stage: Stage, factors: &[f32]) {
        if let Some((output, _)) = self.kernel.problem.shown.filter(|shown| shown.1 == stage) {
            for (query, &factor) in self.queries.clone().zip(factors) {
                // SAFETY: it is one of the block's queries.
                unsafe { self.copy_scores(self.io.output_at(output), stage, query, factor) }
            }
        }
    }

    #[cold]
    unsafe fn copy_scores(&self, output: *mut f32, stage: Stage, query: usize, factor: f32) {
        let (queries, keys) = (self.kernel.problem.queries.rows.0, self.kernel.problem.keys.rows.0);
        let seen = if stage < Stage::Masked { 0..keys } else { self.seen_by(query) };
        let hidden = if stage == Stage::Masked { f32::NEG_INFINITY } else { 0.0 };
        for key in 0..keys {
            // SAFETY: the output has a score for each head, query and key.
            unsafe {
                *output.add((self.head * queries + query) * keys + key) = if seen.contains(&key) {
                    *self.scores(query).add(key) * factor
                } else {
                    hidden
                };
            }
        }
    }
}

/// Turns scores into the numerators of their softmax, and gives each query's missing factor. That
/// is applied to the outputs, which are fewer.
struct Softmax<'a> {
    block: &'a Block<'a>,
    /// They begin as ones.
    factors: &'a mut [f32],
}

impl Routine for Softmax<'_> {
    #[inline(always)]
    unsafe fn run<S: Simd>(self, simd: S) {
        let (Self { block, factors }, mut greatest) = (self, [0.0; QUERIES]);
        // Each loop does little for each row, so that the long chains of several rows overlap.
        // SAFETY: the caller vouches for the block, whose scores have been computed.
        unsafe {
            block.show(Stage::Product, factors);
            if let Some(cap) = block.kernel.problem.cap {
                block.cap(simd, cap);
            }
            block.show(Stage::Capped, factors);
            for mask in &block.kernel.problem.masks {
                block.apply(simd, mask);
            }
            block.show(Stage::Masked, factors);
            for (query, most) in block.queries.clone().zip(&mut greatest) {
                *most = block.row(query).greatest(simd);
            }
            for ((query, most), total) in block.queries.clone().zip(greatest).zip(&mut *factors) {
                *total = block.row(query).exponentiate(simd, most, false);
            }
            for (query, factor) in block.queries.clone().zip(&mut *factors) {
                *factor = block.finish(query, *factor);
            }
            block.show(Stage::Probabilities, factors);
        }
    }
}

struct ScaleOutputs<'a> {
    product: &'a LocalProduct,
    factors: &'a [f32],
}

impl Routine for ScaleOutputs<'_> {
    #[inline(always)]
    unsafe fn run<S: Simd>(self, simd: S) {
        let LocalProduct { rows, output: (first, stride), panels, .. } = *self.product;
        for (row, &factor) in (0..rows as isize).zip(self.factors) {
            // SAFETY: it is a row that the product wrote.
            unsafe {
                Row::in_place(first.wrapping_offset(row * stride), panels.columns)
                    .scale(simd, factor)
            };
        }
    }
}
