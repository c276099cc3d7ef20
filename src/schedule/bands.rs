//! Wrap-around: an operator that slides a window down its input can run in bands of rows, so its
//! output may overwrite the input that earlier bands have used up.
//!
//! A ring would make every kernel handle a cut in its tensors. Here the output starts a little
//! below the input and the bands run upwards, or it ends a little above and they run downwards.
//! A chain of layers can then go to and fro within the same bytes, and no tensor is ever cut.

use std::ops::Range;
use std::sync::Arc;

use super::lowering::{Lowered, Task};
use crate::conv::{Reading, Window};
use crate::error::Result;
use crate::memory::ALIGNMENT;
use crate::ops::{Inputs, Io, Kernel, MAX_BANDED_INPUTS, Operand, Operator, Site};
use crate::tensor::Layout;

/// The two tensors stick out past each other by about one band, and each band is a call of a kernel.
const BANDS: usize = 32;
/// Each image is a band at least, with a kernel of its own, so a larger batch is left whole.
const MAX_IMAGES: usize = 4096;
/// Images by rows by columns by channels.
const ORDER: [usize; 4] = [0, 2, 3, 1];

#[derive(Debug)]
pub struct Bands(Vec<Band>);

#[derive(Debug)]
struct Band {
    operator: Arc<dyn Operator>,
    /// The part that it reads of each input that is cut, and the part of the output that it writes.
    inputs: Vec<Option<Part>>,
    output: Part,
}

#[derive(Debug)]
struct Part {
    layout: Layout,
    byte_offset: isize,
}

impl Part {
    fn new(whole: Operand, image: usize, rows: Range<usize>) -> Self {
        let (layout, to_image) = whole.layout.slice(0, image..image + 1);
        let (layout, to_row) = layout.slice(2, rows);
        Self { layout, byte_offset: (to_image + to_row) * whole.dtype.size() as isize }
    }

    fn bytes(&self, element_size: usize) -> Range<isize> {
        self.byte_offset..self.byte_offset + (self.layout.count() * element_size) as isize
    }
}

impl Bands {
    /// Cuts a task up, if its operator and layouts allow that.
    pub fn new(lowered: &Lowered, task: &Task) -> Option<Self> {
        let (inputs, &[output]) = (lowered.operands(&task.inputs), &task.outputs[..]) else {
            return None;
        };
        let (operator, output) = (&*task.operation.operator, lowered.operand(output));
        let window = operator.row_window(&inputs)?;
        let is_image =
            |operand: Operand| operand.rank() == ORDER.len() && operand.layout.is_dense_in(&ORDER);
        (is_image(inputs[0]) && is_image(output) && inputs.0.len() <= MAX_BANDED_INPUTS)
            .then_some(())?;
        let (images, height) = (output.shape()[0], output.shape()[2]);
        (images <= MAX_IMAGES).then_some(())?;
        let step = (images * height).div_ceil(BANDS);
        let starts =
            (0..images).flat_map(|image| (0..height).step_by(step).map(move |row| (image, row)));
        let cutter = Cutter { operator, inputs: &inputs, output, window };
        starts
            .map(|(image, row)| cutter.band(image, row..height.min(row + step)))
            .collect::<Option<_>>()
            .map(Self)
    }

    /// How far the output must start above the input for the bands to run downwards, and how far
    /// below it for them to run upwards. The sizes are those of an element of each.
    pub fn distances(&self, [input_size, output_size]: [usize; 2]) -> [usize; 2] {
        let mut distances = [1, 1];
        for band in &self.0 {
            let read = band.inputs[0].as_ref().expect("the first input is cut").bytes(input_size);
            let written = band.output.bytes(output_size);
            distances = [
                distances[0].max(read.end - written.start),
                distances[1].max(written.end - read.start),
            ];
        }
        distances.map(|distance| (distance as usize).next_multiple_of(ALIGNMENT))
    }

    pub fn reverse(&mut self) {
        self.0.reverse();
    }

    pub fn kernel(&self, site: &Site) -> Result<Box<dyn Kernel>> {
        let calls = self.0.iter().map(|band| {
            let output = Operand { layout: &band.output.layout, ..site.outputs[0] };
            let (inputs, outputs) = (&band.operands(site.inputs), &Inputs(vec![Some(output)]));
            Ok(Call {
                kernel: band.operator.kernel(&Site {
                    inputs,
                    output: output.layout,
                    outputs,
                    ..*site
                })?,
                input_offsets: band
                    .inputs
                    .iter()
                    .map(|part| part.as_ref().map_or(0, |part| part.byte_offset))
                    .collect(),
                output_offset: band.output.byte_offset,
            })
        });
        Ok(Box::new(BandKernel(calls.collect::<Result<_>>()?)))
    }
}

impl Band {
    fn operands<'a>(&'a self, whole: &Inputs<'a>) -> Inputs<'a> {
        let cut = |(whole, part): (&Option<Operand<'a>>, &'a Option<Part>)| match part {
            Some(part) => {
                whole.map(|whole| Operand { layout: &part.layout, constant: None, ..whole })
            }
            None => *whole,
        };
        Inputs(whole.0.iter().zip(&self.inputs).map(cut).collect())
    }
}

struct Cutter<'a> {
    operator: &'a dyn Operator,
    inputs: &'a Inputs<'a>,
    output: Operand<'a>,
    window: Window,
}

impl Cutter<'_> {
    fn band(&self, image: usize, rows: Range<usize>) -> Option<Band> {
        let Reading { rows: read, padding } =
            self.window.reading(rows.clone(), self.inputs[0].shape()[2]);
        (!read.is_empty()).then_some(())?;
        let mut inputs = Vec::from_iter(self.inputs.0.iter().map(|_| None));
        inputs[0] = Some(Part::new(self.inputs[0], image, read));
        if let Some(index) = self.operator.addend_input()
            && let Some(addend) = self.inputs.get(index)
        {
            let layout = &addend.layout.broadcast_to(self.output.shape());
            inputs[index] = Some(Part::new(Operand { layout, ..addend }, image, rows.clone()));
        }
        let operator = self.operator.for_rows(self.inputs, padding)?;
        let band = Band { operator, inputs, output: Part::new(self.output, image, rows) };
        let inferred = band.operator.infer(&band.operands(self.inputs)).ok()?;
        (inferred[0].shape == *band.output.layout.shape).then_some(band)
    }
}

struct Call {
    kernel: Box<dyn Kernel>,
    input_offsets: Vec<isize>,
    output_offset: isize,
}

struct BandKernel(Vec<Call>);

impl Kernel for BandKernel {
    fn name(&self) -> &'static str {
        self.0[0].kernel.name()
    }

    fn flops(&self) -> u64 {
        self.0.iter().map(|call| call.kernel.flops()).sum()
    }

    fn workspace_bytes(&self) -> usize {
        self.0.iter().map(|call| call.kernel.workspace_bytes()).max().unwrap_or(0)
    }

    unsafe fn run(&self, io: Io) -> Result<()> {
        let mut inputs = [std::ptr::null(); MAX_BANDED_INPUTS];
        for call in &self.0 {
            for (index, (whole, &offset)) in io.inputs.iter().zip(&call.input_offsets).enumerate() {
                inputs[index] = whole.wrapping_offset(offset);
            }
            let outputs = &[io.outputs[0].wrapping_offset(call.output_offset)];
            // SAFETY: each part lies within its tensor. The planner has kept the distances, so a
            // band writes nothing that it or a later band reads.
            unsafe { call.kernel.run(Io { inputs: &inputs[..io.inputs.len()], outputs, ..io }) }?;
        }
        Ok(())
    }
}
