//! Plans attention, and shares its heads among threads.
//!
//! A thread packs one head's keys and values, and then takes a few queries at a time from their
//! scores to their outputs, so that the scores never leave its cache.

use std::ops::Range;

use super::block::{Block, QUERIES};
use super::{Effect, KEY, VALUE};
use crate::context::Context;
use crate::device::cpu::{CACHE_LINE, Shared, share};
use crate::error::{Result, ensure};
use crate::gemm::{Gather, Panels};
use crate::memory::{Region, Scratch};
use crate::ops::indices::Indices;
use crate::ops::{Io, Kernel};
use crate::tensor::Layout;

/// Multiply-adds that are worth a task: a few microseconds.
const TASK_WORK: usize = 1 << 16;
/// With fewer heads than this for each thread, a head's queries are shared out too.
const HEADS_PER_THREAD: usize = 4;

/// One matrix for each head.
pub struct Heads {
    starts: Layout,
    /// The count and stride of each.
    pub rows: (usize, isize),
    pub columns: (usize, isize),
}

impl Heads {
    /// From a layout whose last two axes are the matrices'.
    pub fn new(layout: &Layout) -> Self {
        let rank = layout.rank();
        let starts = layout.select(&Vec::from_iter(0..rank - 2));
        Self { starts, rows: layout.axis(rank - 2), columns: layout.axis(rank - 1) }
    }

    #[inline(always)]
    pub fn offset(&self, head: usize, row: usize) -> isize {
        self.starts.offset_of(head) + row as isize * self.rows.1
    }
}

pub struct Mask {
    pub input: usize,
    pub effect: Effect,
    /// Its rows are contiguous. Keys past their end are hidden.
    pub heads: Heads,
}

/// Which queries get zeros, where a softmax would give NaN.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Zeroed {
    None,
    /// Those from which the masks hide every key.
    Masked,
    All,
}

/// How far the scores have come.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stage {
    Product,
    Capped,
    Masked,
    Probabilities,
}

/// The keys that each query sees, by their positions.
#[derive(Clone, Copy, Default)]
pub struct Window {
    /// How far before and after its own position, if there is a limit.
    pub reach: [Option<usize>; 2],
    /// The first query's position.
    pub start: usize,
    /// How many keys each sequence really has. Its queries are then the last of those.
    pub lengths: Option<Indices>,
}

/// Rows of the queries and the outputs are contiguous. Each key and each value is a row.
pub struct Problem {
    pub queries: Heads,
    pub keys: Heads,
    pub values: Heads,
    pub outputs: Heads,
    pub scale: f32,
    pub cap: Option<f32>,
    /// In the order that they apply.
    pub masks: Vec<Mask>,
    pub window: Window,
    pub zeroed: Zeroed,
    /// The row-major output that gets the scores, if one does.
    pub shown: Option<(usize, Stage)>,
}

pub struct AttentionKernel {
    pub problem: Problem,
    heads: usize,
    /// The tasks that each head's queries are cut into.
    parts: usize,
    /// The keys as columns and the values as rows, with each thread's room for them.
    pub packed: [(Panels, Region<f32>); 2],
    pub scores: Region<f32>,
    pub scores_stride: usize,
    scratch: Scratch,
}

impl AttentionKernel {
    pub fn new(context: &Context, problem: Problem) -> Result<Self> {
        let (threads, mut scratch) = (context.threads(), Scratch::default());
        let (heads, keys) = (problem.outputs.starts.count(), problem.keys.rows.0);
        let mut room = |depth, columns| -> Result<_> {
            let panels = Panels::new(context.cpu(), depth, columns);
            Ok((panels, scratch.reserve_copies(threads, &[depth, panels.padded_columns()])?))
        };
        let packed = [room(problem.keys.columns.0, keys)?, room(keys, problem.values.columns.0)?];
        // An odd number of lines keeps a tile's rows from competing for the same sets of the cache.
        let line = CACHE_LINE / size_of::<f32>();
        let scores_stride = (keys.div_ceil(line) | 1) * line;
        let wanted =
            if threads > 1 { (threads * HEADS_PER_THREAD).div_ceil(heads.max(1)) } else { 1 };
        Ok(Self {
            heads,
            parts: wanted.min(problem.queries.rows.0.div_ceil(QUERIES)),
            packed,
            scores: scratch.reserve_copies(threads, &[QUERIES, scores_stride])?,
            scores_stride,
            problem,
            scratch,
        })
    }

    /// # Safety
    /// As for [`Kernel::run`], with the keys and the values at these addresses.
    pub unsafe fn attend(&self, io: Io, sources: [*const f32; 2]) -> Result<()> {
        let sources = Shared(sources);
        let (tasks, queries) = (self.heads * self.parts, self.problem.queries.rows.0);
        // SAFETY: the caller vouches for the addresses.
        unsafe { self.check_lengths(io) }?;
        let work = (self.flops() / 2 / tasks.max(1) as u64).max(1);
        io.context.pool().for_ranges(tasks, (TASK_WORK as u64 / work) as usize, |tasks, slot| {
            let mut packed = None;
            for task in tasks {
                let head = task / self.parts;
                // SAFETY: a slot's scratch is its own, and tasks write separate queries' outputs.
                unsafe {
                    let (start, keys) = self.extent(io, head);
                    let [key, value] = sources.get();
                    let matrices = [
                        key.wrapping_offset(self.problem.keys.offset(head, 0)),
                        value.wrapping_offset(self.problem.values.offset(head, 0)),
                    ];
                    let is_all_read = self.problem.shown.is_some();
                    let read = if is_all_read { self.problem.keys.rows.0 } else { keys };
                    // Grouped heads, and the parts of one, have the same keys and values.
                    if packed.replace((matrices, read)) != Some((matrices, read)) {
                        self.pack(io, slot, matrices, read);
                    }
                    for block in share(queries.div_ceil(QUERIES), self.parts, task % self.parts) {
                        let queries = block * QUERIES..queries.min((block + 1) * QUERIES);
                        Block { kernel: self, io, slot, head, queries, start, keys }.run();
                    }
                }
            }
        })
    }

    unsafe fn check_lengths(&self, io: Io) -> Result<()> {
        let Some(lengths) = self.problem.window.lengths else { return Ok(()) };
        let keys = self.problem.keys.rows.0;
        for sequence in 0..lengths.count {
            // SAFETY: it is below the count.
            let length = unsafe { lengths.get(io, sequence) };
            let fits = (0..=keys as i64).contains(&length);
            ensure!(fits, InvalidArgument, "nonpad_kv_seqlen has {length}; expected 0 to {keys}");
        }
        Ok(())
    }

    /// The position of a head's first query, and how many keys any of its queries may see.
    unsafe fn extent(&self, io: Io, head: usize) -> (i64, usize) {
        let Problem { queries, keys, masks, window, .. } = &self.problem;
        let covered = masks.iter().map(|mask| mask.heads.columns.0).fold(keys.rows.0, usize::min);
        let Some(lengths) = window.lengths else { return (window.start as i64, covered) };
        // SAFETY: each sequence has as many heads.
        let length = unsafe { lengths.get(io, head / (self.heads / lengths.count)) };
        (length - queries.rows.0 as i64, covered.min(length as usize))
    }

    /// Packs the first `count` of a head's keys and values.
    unsafe fn pack(&self, io: Io, slot: usize, [key, value]: [*const f32; 2], count: usize) {
        let Problem { keys, values, .. } = &self.problem;
        let operands = [
            (key, [keys.columns.0, count], [keys.columns.1, keys.rows.1]),
            (value, [count, values.columns.0], [values.rows.1, values.columns.1]),
        ];
        for ((source, [rows, columns], strides), (panels, room)) in
            operands.into_iter().zip(&self.packed)
        {
            let spans = (0..panels.count).map(|panel| panels.span(panel));
            for Range { start, end } in spans.take_while(|span| span.start < columns) {
                let gather = Gather {
                    rows,
                    columns: end.min(columns) - start,
                    source: source.wrapping_offset(start as isize * strides[1]),
                    source_strides: strides,
                    target: room.at(io.workspace, slot).wrapping_add(start * panels.depth),
                    target_stride: end - start,
                };
                // SAFETY: these are elements of the head's matrix, and rows of one of its panels.
                unsafe {
                    if end > columns {
                        gather.target.write_bytes(0, rows * (end - start));
                    }
                    io.context.cpu().run(gather);
                }
            }
        }
    }
}

impl Kernel for AttentionKernel {
    fn name(&self) -> &'static str {
        "attention"
    }

    fn flops(&self) -> u64 {
        let Problem { queries, keys, values, .. } = &self.problem;
        let sizes = [self.heads, queries.rows.0, keys.rows.0, keys.columns.0 + values.columns.0];
        sizes.into_iter().fold(2, |flops, size| flops.saturating_mul(size as u64))
    }

    fn workspace_bytes(&self) -> usize {
        self.scratch.bytes()
    }

    unsafe fn run(&self, io: Io) -> Result<()> {
        // SAFETY: the caller vouches for the addresses.
        unsafe { self.attend(io, [io.input(KEY), io.input(VALUE)]) }
    }
}
