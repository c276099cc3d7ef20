//! A planned product, and how its tasks are run.

use super::block::Block;
use super::blocking::{Blocking, Blocks, Task};
use super::{
    Activate, AddSlices, Ahead, Direct, Epilogue, Matrices, Operands, Output, Panels, Shape, Span,
    Split, Sums,
};
use crate::context::Context;
use crate::device::cpu::Shared;
use crate::device::cpu::simd::{Routine, WordCpu};
use crate::error::Result;
use crate::memory::{Region, Scratch};

/// Sums that are worth a task, when slices are added up: some microseconds.
const REDUCTION_GRAIN: usize = 8192;

/// How a product differs from a plain one of `f32`s.
#[derive(Clone, Copy, Debug)]
pub struct Setup {
    /// The instruction for operands that are words of narrower numbers.
    pub words: Option<WordCpu>,
    pub split: Split,
    /// Whether the caller wants to finish the sums itself.
    pub buffered: bool,
    /// Whether its [`super::Rows`] copies the rows rather than finding them in place.
    pub gathers: bool,
    /// Whether each group's runs follow those of the group before, as an image's channels do. One
    /// table then serves many groups, and [`super::Rows::zeros`] must be as long as all their runs.
    pub groups_adjoin: bool,
    /// Whether the packed weights are `f16`, so that each block is widened before it is used.
    pub half_weights: bool,
    /// Whether the running sums are rounded to `f16` between blocks of depth. No split goes with it.
    pub half_sums: bool,
    pub blocks: Blocks,
}

impl Setup {
    pub const PLAIN: Self = Self {
        words: None,
        split: Split::NONE,
        buffered: false,
        gathers: false,
        groups_adjoin: false,
        half_weights: false,
        half_sums: false,
        blocks: Blocks::FASTEST,
    };

    /// Whether each sum is one of `f32`s, made whole and stored from the registers.
    pub fn is_plain(&self) -> bool {
        self.words.is_none() && self.split.slices == 1 && !self.buffered && !self.half_weights
    }
}

/// A product of one shape, planned once and run by any number of threads at once.
///
/// Each output is summed in an order that depends only on the shape, the setup and the instruction
/// set, so results do not change with the number of threads.
#[derive(Debug)]
pub struct Gemm {
    pub(super) shape: Shape,
    pub(super) panels: Panels,
    pub(super) blocking: Blocking,
    pub(super) setup: Setup,
    /// Whether the weights stay in the cache while the rows stream through it.
    streams_rows: bool,
    tables: Region<*const f32>,
    gathered: Region<f32>,
    widened: Region<f32>,
    /// A whole output for each parallel slice, or else a task's part of it for each thread.
    sums: Region<f32>,
}

impl Gemm {
    pub fn new(
        context: &Context,
        shape: Shape,
        setup: Setup,
        scratch: &mut Scratch,
    ) -> Result<Self> {
        let panels = Panels::new(context.cpu(), shape.runs * shape.run_length, shape.columns);
        let blocking = Blocking::new(context, shape, &panels, setup);
        let (threads, [rows, columns]) = (context.threads(), blocking.largest_task(&panels));
        let sums = match blocking.parallel_slices() {
            1 => scratch.reserve_copies(threads, &[setup.buffered.into(), rows, columns])?,
            slices => scratch.reserve(&[slices, shape.rows, shape.groups, shape.columns])?,
        };
        let tables = scratch.reserve_copies(threads, &[shape.runs, rows])?;
        let gathered =
            scratch.reserve_copies(threads, &[setup.gathers.into(), rows, panels.depth])?;
        let block = [setup.half_weights.into(), blocking.largest_depth(), panels.span(0).len()];
        let widened = scratch.reserve_copies(threads, &block)?;
        let cached = context.l2_cache_bytes() / size_of::<f32>();
        let streamed = shape.rows.saturating_mul(shape.run_length + shape.columns);
        let streams_rows = panels.size() <= cached / 2 && streamed > cached;
        Ok(Self { shape, panels, blocking, setup, streams_rows, tables, gathered, widened, sums })
    }

    pub fn panels(&self) -> Panels {
        self.panels
    }

    /// How many slices its depth really has, of those that were asked for.
    pub fn slices(&self) -> usize {
        self.setup.split.slices.min(self.panels.depth).max(1)
    }

    /// Whether it needs an [`Output::Buffered`].
    pub fn is_buffered(&self) -> bool {
        self.setup.buffered || self.blocking.parallel_slices() > 1
    }

    /// Two for each multiply-add.
    pub fn flops(&self) -> u64 {
        let sizes = [self.shape.groups, self.shape.rows, self.shape.columns, self.panels.depth];
        sizes.into_iter().fold(2, |flops, size| flops.saturating_mul(size as u64))
    }

    /// # Safety
    /// The context and workspace must be those it was planned for, and the operands valid for it.
    pub unsafe fn run(
        &self,
        context: &Context,
        operands: Operands,
        workspace: *mut u8,
    ) -> Result<()> {
        assert_eq!(matches!(operands.output, Output::Buffered(_)), self.is_buffered());
        let run = Run { gemm: self, context, operands, workspace };
        let (pool, shared, bundle) = (context.pool(), Shared(&run), self.blocking.bundle());
        // SAFETY: a slot's scratch is its own, and tasks write separate parts of the sums.
        pool.for_each(self.blocking.tasks() / bundle, |index, slot| unsafe {
            (0..bundle).for_each(|member| shared.get().task(index * bundle + member, slot));
        })?;
        if self.blocking.parallel_slices() == 1 {
            return Ok(());
        }
        let grain = REDUCTION_GRAIN / run.all_columns();
        // SAFETY: all slices are complete, and tasks take separate rows.
        pool.for_ranges(self.shape.rows, grain, |rows, _| unsafe { shared.get().reduce(rows) })
    }
}

struct Run<'a> {
    gemm: &'a Gemm,
    context: &'a Context,
    operands: Operands<'a>,
    workspace: *mut u8,
}

impl Run<'_> {
    fn all_columns(&self) -> usize {
        self.gemm.shape.groups * self.gemm.shape.columns
    }

    unsafe fn on_cpu(&self, routine: impl Routine) {
        // SAFETY: the caller vouches for the routine.
        unsafe {
            match self.gemm.setup.words {
                Some(words) => words.run(routine),
                None => self.context.cpu().run(routine),
            }
        }
    }

    unsafe fn task(&self, index: usize, slot: usize) {
        let Self { gemm, operands, workspace, .. } = *self;
        let (task, following) =
            (gemm.blocking.task(index), gemm.blocking.task((index + 1) % gemm.blocking.tasks()));
        let output = self.output_for(&task, slot);
        let columns = gemm.panels.columns_of(task.panels.clone());
        let data = output.matrices.data.wrapping_offset(output.matrices.offset(
            task.group,
            task.rows.start,
            columns.start,
        ));
        let stride = output.matrices.row_stride;
        // SAFETY: the caller vouches for the operands and the slot, and `data` is what is written.
        unsafe {
            let table =
                &mut gemm.tables.slice(workspace, slot)[..gemm.shape.runs * task.rows.len()];
            let member = index % gemm.blocking.bundle();
            if member == 0 {
                let room = gemm.gathered.slice(workspace, slot);
                operands.rows.locate(task.group, task.rows.clone(), table, room);
            }
            let (weights, zeros) = (operands.weights, operands.rows.zeros());
            let rows_ahead = gemm.streams_rows.then(|| self.rows_of(&following));
            self.on_cpu(&Block {
                gemm,
                table,
                skipped: member * gemm.shape.run_length,
                zeros,
                weights,
                widened: gemm.widened.at(workspace, slot),
                cpu: self.context.cpu(),
                output,
                task: &task,
                following,
                rows_ahead,
            });
            let (activation, size) =
                (output.epilogue.activation.split().1, [task.rows.len(), columns.len()]);
            if let Some(activate) = Activate::in_place(activation, data, size, stride) {
                self.context.cpu().run(activate);
            }
        }
        if let (Output::Buffered(finish), 1) = (operands.output, gemm.blocking.parallel_slices()) {
            let first = task.group * gemm.shape.columns + columns.start;
            finish(Sums {
                data,
                stride: stride as usize,
                rows: task.rows,
                columns: first..first + columns.len(),
            });
        }
    }

    /// What a task reads and writes, apart from weights, for a task of its size to fetch.
    fn rows_of(&self, task: &Task) -> Ahead {
        let columns = self.gemm.panels.columns_of(task.panels.clone());
        let span = |matrices: Matrices<*const f32>| {
            let offset = matrices.offset(task.group, task.rows.start, columns.start);
            Span::of_matrix(
                matrices.data.wrapping_offset(offset),
                [task.rows.len(), columns.len()],
                matrices.row_stride,
            )
        };
        let mut spans =
            [self.operands.rows.span(task.group, task.rows.clone()), Span::EMPTY, Span::EMPTY];
        if let Output::Direct(Direct { matrices, addend, .. }) = self.operands.output {
            let Matrices { data, row_stride, group_stride } = matrices;
            spans[1] = span(Matrices { data: data.cast_const(), row_stride, group_stride });
            spans[2] = addend.filter(|addend| addend.data != data).map_or(Span::EMPTY, span);
        }
        Ahead::new(spans, task.depth_blocks.len() * task.panels.len())
    }

    /// Where a task's sums go, as if the rest of the output were around them.
    fn output_for(&self, task: &Task, slot: usize) -> Direct<'_> {
        let gemm = self.gemm;
        let matrices = match (self.operands.output, gemm.blocking.parallel_slices()) {
            (Output::Direct(direct), _) => return direct,
            (Output::Buffered(_), 1) => {
                let columns = gemm.panels.columns_of(task.panels.clone());
                let data = gemm
                    .sums
                    .at(self.workspace, slot)
                    .wrapping_sub(task.rows.start * columns.len() + columns.start);
                Matrices { data, row_stride: columns.len() as isize, group_stride: 0 }
            }
            (Output::Buffered(_), _) => Matrices {
                data: gemm
                    .sums
                    .at(self.workspace, 0)
                    .wrapping_add(task.slice * gemm.shape.rows * self.all_columns()),
                row_stride: self.all_columns() as isize,
                group_stride: gemm.shape.columns as isize,
            },
        };
        Direct { matrices, addend: None, epilogue: Epilogue::PLAIN }
    }

    unsafe fn reduce(&self, rows: std::ops::Range<usize>) {
        let (gemm, stride) = (self.gemm, self.all_columns());
        let first = gemm.sums.at(self.workspace, 0).wrapping_add(rows.start * stride);
        let (slices, slice_stride) = (gemm.blocking.parallel_slices(), gemm.shape.rows * stride);
        // SAFETY: every slice has these rows.
        unsafe {
            self.on_cpu(AddSlices { first, count: rows.len() * stride, slices, slice_stride })
        };
        if let Output::Buffered(finish) = self.operands.output {
            finish(Sums { data: first, stride, rows, columns: 0..stride });
        }
    }
}
