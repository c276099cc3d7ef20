//! Operators that read and write contiguous tensors, each written as one function of its inputs.

use std::fmt;

use bytemuck::Pod;

use super::elements::{Reader, Writer};
use super::indices::require_row_major;
use super::operator::{Io, Kernel, Operator, Placement, Site};
use super::table::{Built, built};
use super::{Halves, Inputs, TensorType};
use crate::error::Result;
use crate::memory::{Region, Scratch};
use crate::tensor::{DType, Layout};

type Rule = dyn Fn(&Inputs) -> Result<Work> + Send + Sync;
type Body = dyn Fn(&Run, &mut [u64]) -> Result<()> + Send + Sync;

pub struct Plain {
    name: &'static str,
    rule: Box<Rule>,
    deciding_inputs: &'static [usize],
    halves: Halves,
    reads_any_order: bool,
}

impl Plain {
    /// `rule` checks the inputs, and says what to do with them. It is called more than once for a
    /// plan, so it should be cheap. Profiles show the name.
    pub fn new(
        name: &'static str,
        rule: impl Fn(&Inputs) -> Result<Work> + Send + Sync + 'static,
    ) -> Self {
        let rule = Box::new(rule);
        Self { name, rule, deciding_inputs: &[], halves: Halves::Exact, reads_any_order: false }
    }

    /// Names the inputs whose values the rule reads.
    pub fn deciding(self, deciding_inputs: &'static [usize]) -> Self {
        Self { deciding_inputs, ..self }
    }

    /// Says that it only moves elements.
    pub fn moving(self) -> Self {
        Self { halves: Halves::Moved, ..self }
    }

    /// Says that the rule heeds the first input's strides, whose axes may then be in any order.
    pub fn in_any_order(self) -> Self {
        Self { reads_any_order: true, ..self }
    }

    pub fn built(self) -> Built {
        built(self)
    }
}

/// What an operator does with inputs of given types.
pub struct Work {
    outputs: Vec<TensorType>,
    body: Box<Body>,
    /// The sizes whose product is the number of words that the body is lent.
    scratch: Vec<usize>,
    /// How many pieces there are, and about how many elements each reads.
    pieces: Option<[usize; 2]>,
}

impl Work {
    /// `body` must write every element of the row-major output.
    pub fn new(
        dtype: DType,
        shape: impl Into<Vec<usize>>,
        body: impl Fn(&Run, &mut [u64]) -> Result<()> + Send + Sync + 'static,
    ) -> Self {
        let outputs = vec![TensorType { dtype, shape: shape.into() }];
        Self { outputs, body: Box::new(body), scratch: vec![0], pieces: None }
    }

    pub fn and_output(mut self, dtype: DType, shape: impl Into<Vec<usize>>) -> Self {
        self.outputs.push(TensorType { dtype, shape: shape.into() });
        self
    }

    /// Lends the body as many words as the product of `sizes`.
    pub fn with_scratch(self, sizes: &[usize]) -> Self {
        Self { scratch: sizes.to_vec(), ..self }
    }

    /// Has threads share `count` pieces, each of about `size` elements' work. The body then does
    /// those of [`Run::pieces`], and must not fail.
    ///
    /// # Safety
    /// No two pieces may write the same element.
    pub unsafe fn in_pieces(self, count: usize, size: usize) -> Self {
        Self { pieces: Some([count, size]), ..self }
    }
}

impl fmt::Debug for Plain {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name)
    }
}

impl Operator for Plain {
    fn deciding_inputs(&self) -> &'static [usize] {
        self.deciding_inputs
    }

    fn halves(&self) -> Halves {
        self.halves
    }

    fn infer(&self, inputs: &Inputs) -> Result<Vec<TensorType>> {
        Ok((self.rule)(inputs)?.outputs)
    }

    fn required_layout(&self, inputs: &Inputs, index: usize, _: &TensorType) -> Option<Layout> {
        let layout = inputs[index].layout;
        let is_fine = index == 0 && self.reads_any_order && layout.is_dense_in(&layout.order());
        require_row_major(inputs[index]).filter(|_| !is_fine)
    }

    fn placement(&self, _: &Inputs, _: &TensorType) -> Result<Placement> {
        Ok(Placement::Several(Vec::new()))
    }

    fn kernel(&self, site: &Site) -> Result<Box<dyn Kernel>> {
        let work = (self.rule)(site.inputs)?;
        let describe = |tensors: &Inputs| {
            Vec::from_iter(tensors.0.iter().map(|it| it.map(|it| (it.dtype, it.layout.count()))))
        };
        let copies = if work.pieces.is_some() { site.context.threads() } else { 1 };
        let mut scratch = Scratch::default();
        Ok(Box::new(PlainKernel {
            name: self.name,
            words: scratch.reserve_copies(copies, &work.scratch)?,
            workspace_bytes: scratch.bytes(),
            inputs: describe(site.inputs),
            outputs: describe(site.outputs),
            work,
        }))
    }
}

struct PlainKernel {
    name: &'static str,
    work: Work,
    /// Each tensor's dtype and number of elements.
    inputs: Vec<Option<(DType, usize)>>,
    outputs: Vec<Option<(DType, usize)>>,
    words: Region<u64>,
    workspace_bytes: usize,
}

impl Kernel for PlainKernel {
    fn name(&self) -> &'static str {
        self.name
    }

    fn workspace_bytes(&self) -> usize {
        self.workspace_bytes
    }

    unsafe fn run(&self, io: Io) -> Result<()> {
        /// Elements that are worth a task.
        const GRAIN: usize = 1 << 13;
        let call = |pieces, slot| {
            let words = match self.workspace_bytes {
                0 => &mut [],
                // SAFETY: each slot has its own copy.
                _ => unsafe { self.words.slice(io.workspace, slot) },
            };
            (self.work.body)(&Run { kernel: self, io, pieces }, words)
        };
        let Some([count, size]) = self.work.pieces else { return call(0..1, 0) };
        io.context.pool().for_ranges(count, GRAIN / size.max(1), |pieces, slot| {
            call(pieces, slot).expect("work in pieces does not fail");
        })
    }
}

/// The tensors of one run.
pub struct Run<'a> {
    kernel: &'a PlainKernel,
    io: Io<'a>,
    pieces: std::ops::Range<usize>,
}

impl<'a> Run<'a> {
    pub fn input(&self, index: usize) -> Reader<'a> {
        self.optional(index).expect("required inputs are checked when an operator is built")
    }

    pub fn optional(&self, index: usize) -> Option<Reader<'a>> {
        let (dtype, count) = (*self.kernel.inputs.get(index)?)?;
        // SAFETY: the kernel's caller vouches for the address, and every input is dense.
        Some(unsafe { Reader::new(self.io.input(index), dtype, count) })
    }

    pub fn output(&self, index: usize) -> Writer<'a> {
        let (dtype, count) = self.kernel.outputs[index].expect("every output is there");
        // SAFETY: as for an input, and other threads write only other pieces.
        unsafe { Writer::new(self.io.output_at(index), dtype, count) }
    }

    pub fn pieces(&self) -> std::ops::Range<usize> {
        self.pieces.clone()
    }
}

/// The body's words, as values of a type that fills them exactly.
pub fn words_as<T: Pod>(words: &mut [u64]) -> &mut [T] {
    bytemuck::cast_slice_mut(words)
}

/// A row-major shape as `[outer, size, inner]` around an axis.
pub fn around(shape: &[usize], axis: usize) -> [usize; 3] {
    [shape[..axis].iter().product(), shape[axis], shape[axis + 1..].iter().product()]
}
