//! Work that follows indices. A bad one is left in a fault, which the run reports when it ends.

use super::{At, Fold, GpuIo, GpuKernel, MOST_ELEMENTS, Map};
use crate::device::cuda::Launch;
use crate::device::cuda::kernels::{self, Divisor, EntryParams, IndexList, LabelParams};
use crate::error::Error;
use crate::ops::Site;
use crate::ops::loss::Reduction;
use crate::tensor::{DType, Layout};

/// Indices that a kernel checks.
#[derive(Clone, Copy)]
pub struct List {
    data: At,
    fault: At,
    known: IndexList,
}

impl List {
    /// The positions themselves, of which there are `count`.
    pub fn in_order(count: usize) -> Self {
        let known = IndexList { limit: count as i64, ..Default::default() };
        Self { data: At::Null, fault: At::Null, known }
    }

    /// The same, but with negative indices counting from the end.
    pub fn wrapping(mut self) -> Self {
        self.known.least = -self.known.limit;
        self
    }

    fn at(&self, io: &GpuIo) -> IndexList {
        IndexList { data: io.at(self.data), fault: io.at(self.fault), ..self.known }
    }
}

/// The first input and output as tables of rows, of which `positions` are visited.
#[derive(Clone, Copy)]
pub struct Entries {
    pub tables: usize,
    pub positions: usize,
    /// In bytes for taking, and in floats for adding.
    pub width: usize,
    pub sources: List,
}

impl Entries {
    fn params(&self, io: &GpuIo, width: usize) -> EntryParams {
        EntryParams {
            output: io.outputs[0],
            input: io.inputs[0],
            sources: self.sources.at(io),
            positions: Divisor::new(self.positions),
            width: Divisor::new(width),
            count: (self.tables * self.positions * width) as u32,
            ..Default::default()
        }
    }

    fn count(&self) -> Option<usize> {
        let count = (self.tables * self.positions).checked_mul(self.width)?;
        (count <= MOST_ELEMENTS).then_some(count)
    }
}

/// A loss's samples, whose labels and any weights are the second and third inputs.
pub struct Labels {
    pub reduction: Reduction,
    pub ignored: Option<i64>,
    pub labels: List,
}

impl GpuKernel {
    /// A row-major input, whose indices must be below `limit`.
    pub fn list(
        &mut self,
        (site, input): (&Site, usize),
        limit: usize,
        explain: impl Fn(i64) -> Error + Send + Sync + 'static,
    ) -> List {
        let is_wide = site.inputs[input].dtype == DType::I64;
        self.faults.push(Box::new(explain));
        let known = IndexList { limit: limit as i64, is_wide, ..Default::default() };
        List { data: At::Input(input), fault: At::Fault(self.faults.len() - 1), known }
    }

    pub fn take(&mut self, entries: Entries) -> Option<()> {
        entries.count()?;
        self.takes_any_dtype = true;
        self.add(move |stream, io| {
            let (kernel, word) = match io.outputs[0].0 | io.inputs[0].0 | entries.width as u64 {
                bits if bits.is_multiple_of(16) => (kernels::TAKE_ENTRIES_16, 16),
                bits if bits.is_multiple_of(4) => (kernels::TAKE_ENTRIES_4, 4),
                _ => (kernels::TAKE_ENTRIES_1, 1),
            };
            let params = entries.params(io, entries.width / word);
            let launch = Launch::for_items(stream.gpu(), params.count as usize);
            // SAFETY: the kernel checks each index, and the addresses are valid for the site.
            unsafe { stream.launch(kernel, launch, &params) }
        });
        Some(())
    }

    /// Sums the rows that share a target. A mean's factors go to the second output.
    pub fn add_up(&mut self, site: &Site, entries: Entries, targets: List) -> Option<()> {
        let factors = site.outputs.get(1).map(|factors| (At::Output(1), factors.layout));
        self.clear(At::Output(0), site.output.count());
        factors.inspect(|(at, layout)| self.clear(*at, layout.count()));
        let counts = factors.map_or(At::Null, |(at, _)| at);
        self.launch((kernels::ADD_ENTRIES, entries.count()?), move |io| EntryParams {
            targets: targets.at(io),
            counts: io.at(counts),
            ..entries.params(io, entries.width)
        });
        let (Some(factors), sums) = (factors, (At::Output(0), site.output)) else {
            return Some(());
        };
        self.map(Map::new(kernels::MAP_SHARE), factors, &[factors])?;
        self.map(Map::new(kernels::MAP_MUL), sums, &[sums, factors])
    }

    /// Writes the first output from some log-probabilities.
    pub fn class_loss(&mut self, labels: &Labels, scores: (At, &Layout)) -> Option<()> {
        let (count, visit) = labels.visit(scores)?;
        let is_reduced = labels.reduction != Reduction::None;
        let losses = if is_reduced { self.scratch(count) } else { At::Output(0) };
        let weights =
            if labels.reduction == Reduction::Mean { self.scratch(count) } else { At::Null };
        self.launch((kernels::VISIT_LABELS, count), move |io| LabelParams {
            losses: io.at(losses),
            weights: io.at(weights),
            ..visit(io)
        });
        if is_reduced {
            self.fold(Fold::sum(losses, [1, count, 1]), At::Output(0));
        }
        if labels.reduction == Reduction::Mean {
            let (total, scalar) = (self.total(weights, count), &Layout::row_major(&[]));
            let loss = (At::Output(0), scalar);
            self.map(Map::new(kernels::MAP_DIV), loss, &[loss, (total, scalar)])?;
        }
        Some(())
    }

    /// Writes the log-probabilities' gradient from the loss's, which is the first input.
    pub fn class_loss_gradient(&mut self, labels: &Labels, output: &Layout) -> Option<()> {
        let ((count, visit), mut divisor) = (labels.visit((At::Output(0), output))?, At::Null);
        if labels.reduction == Reduction::Mean {
            let weights = self.scratch(count);
            let params = move |io: &GpuIo| LabelParams { weights: io.at(weights), ..visit(io) };
            self.launch((kernels::VISIT_LABELS, count), params);
            divisor = self.total(weights, count);
        }
        self.clear(At::Output(0), output.count());
        let gradient_stride = (labels.reduction == Reduction::None).into();
        self.launch((kernels::VISIT_LABELS, count), move |io| LabelParams {
            gradients: io.inputs[0],
            divisor: io.at(divisor),
            gradient_stride,
            ..visit(io)
        });
        Some(())
    }

    fn total(&mut self, values: At, count: usize) -> At {
        let total = self.scratch(1);
        self.fold(Fold::sum(values, [1, count, 1]), total);
        total
    }
}

impl Labels {
    /// How many samples there are, and the parameters that visit them and write nothing.
    fn visit(
        &self,
        (scores, layout): (At, &Layout),
    ) -> Option<(usize, impl Fn(&GpuIo) -> LabelParams + Copy + use<>)> {
        let (images, pixels) = (layout.shape[0], layout.shape[2..].iter().product());
        let layout = layout.reshape(&[images, layout.shape[1], pixels])?;
        let known = LabelParams {
            ignored: self.ignored.unwrap_or(0),
            ignores: self.ignored.is_some(),
            strides: [0, 1, 2].map(|axis| layout.strides[axis] as i32),
            pixels: Divisor::new(pixels),
            count: (images * pixels) as u32,
            ..Default::default()
        };
        let labels = self.labels;
        Some((images * pixels, move |io: &GpuIo| {
            let mut params = known;
            (params.scores, params.labels) = (io.at(scores), labels.at(io));
            params.class_weights = io.at(At::Input(2));
            params
        }))
    }
}
