//! Follows a chain's route, with a kernel on one thread for each size of band.

use std::ops::Range;
use std::ptr;

use super::route::{self, Step};
use super::{Chain, floats};
use crate::context::Context;
use crate::conv::{ImageStrides, WeightBudget};
use crate::error::{Result, ensure, error};
use crate::fork::Lock;
use crate::memory::{Region, Scratch};
use crate::ops::operator::{Io, Kernel, MAX_BANDED_INPUTS, Site};
use crate::ops::{Inputs, image};
use crate::tensor::Layout;

pub struct ChainKernel {
    one_thread: Context,
    layers: Vec<Layer>,
    /// Each step, with the position of its kernel.
    strips: Vec<Vec<(Step, usize)>>,
    kernels: Vec<Box<dyn Kernel>>,
    images: usize,
    input: ImageStrides,
    output: ImageStrides,
    /// That of the kernels, for each thread.
    workspaces: Region<u8>,
    scratch: Scratch,
    flops: u64,
}

/// Where a layer's operands are.
struct Layer {
    inputs: Range<usize>,
    /// The input that it adds to its result.
    addend: Option<(usize, ImageStrides)>,
    /// For each thread. The last layer has none.
    buffer: Option<Region<u8>>,
    row_bytes: usize,
}

impl ChainKernel {
    pub fn new(chain: &Chain, site: &Site) -> Result<Self> {
        let (one_thread, threads) = (site.context.on_one_thread()?, site.context.threads());
        // With no budget, no band gets Winograd's method where the whole image would not.
        let site_of_bands = Site { context: &one_thread, budget: &WeightBudget::new(0), ..*site };
        let mut bands =
            Bands { chain, site: &site_of_bands, sizes: Vec::new(), kernels: Vec::new() };
        let mut strips = Vec::new();
        for steps in route::strips(&chain.links, site.context) {
            let calls =
                steps.into_iter().map(|step| bands.find(&step).map(|kernel| (step, kernel)));
            strips.push(calls.collect::<Result<Vec<_>>>()?);
        }
        let (kernels, mut scratch) = (bands.kernels, Scratch::default());
        let mut layers = Vec::new();
        for (index, link) in chain.links.iter().enumerate() {
            let own = strips.iter().flatten().filter(|(step, _)| step.link == index);
            let rows = own.map(|(step, _)| step.kept.len() + step.rows.len()).max().unwrap_or(0);
            let reserve = || scratch.reserve_copies(threads, &[rows, link.row_bytes()]);
            let addend = addend_of(chain, index, site.inputs);
            layers.push(Layer {
                inputs: link.inputs.clone(),
                addend: addend.map(|(index, layout)| (index, image::strides(&layout))),
                buffer: (index + 1 < chain.links.len()).then(reserve).transpose()?,
                row_bytes: link.row_bytes(),
            });
        }
        let workspace = kernels.iter().map(|kernel| kernel.workspace_bytes()).max().unwrap_or(0);
        let workspaces = scratch.reserve_copies(threads, &[workspace])?;
        let images = site.output.shape[0];
        Ok(Self {
            flops: image_flops(chain, &strips[0], &kernels).saturating_mul(images as u64),
            input: image::strides(site.inputs[0].layout),
            output: image::strides(site.output),
            one_thread,
            layers,
            strips,
            kernels,
            images,
            workspaces,
            scratch,
        })
    }

    /// # Safety
    /// As for [`Kernel::run`]. The slot must be this thread's, and hold what the steps before left.
    unsafe fn take_step(
        &self,
        io: Io,
        call: &(Step, usize),
        [image, slot]: [usize; 2],
    ) -> Result<()> {
        let (Step { link, rows, reading, kept }, kernel) = call;
        let row_of = |first: *const u8, strides: ImageStrides, row: usize| {
            first.cast::<f32>().wrapping_offset(strides.offset(image, row as isize, 0)).cast()
        };
        let (layer, mut inputs) = (&self.layers[*link], [ptr::null(); MAX_BANDED_INPUTS]);
        let inputs = &mut inputs[..layer.inputs.len()];
        inputs.copy_from_slice(&io.inputs[layer.inputs.clone()]);
        inputs[0] = match link.checked_sub(1).map(|before| &self.layers[before]) {
            Some(Layer { buffer: Some(buffer), row_bytes, .. }) => {
                buffer.at(io.workspace, slot).wrapping_add(reading.rows.start * row_bytes)
            }
            _ => row_of(inputs[0], self.input, reading.rows.start),
        };
        if let Some((index, strides)) = layer.addend {
            inputs[index] = row_of(inputs[index], strides, rows.start);
        }
        let output = match layer.buffer.map(|buffer| buffer.at(io.workspace, slot)) {
            // SAFETY: a buffer has room for the kept rows where they were, and for the new ones.
            Some(first) => unsafe {
                let kept_bytes = kept.len() * layer.row_bytes;
                first.copy_from(first.add(kept.start * layer.row_bytes), kept_bytes);
                first.add(kept_bytes).cast_const()
            },
            None => row_of(io.outputs[0], self.output, rows.start),
        };
        let (context, workspace) = (&self.one_thread, self.workspaces.at(io.workspace, slot));
        // SAFETY: the kernel was made for these rows of these tensors.
        unsafe {
            self.kernels[*kernel].run(Io { context, inputs, outputs: &[output], workspace, ..io })
        }
    }
}

impl Kernel for ChainKernel {
    fn name(&self) -> &'static str {
        "chain"
    }

    fn flops(&self) -> u64 {
        self.flops
    }

    fn workspace_bytes(&self) -> usize {
        self.scratch.bytes()
    }

    unsafe fn run(&self, io: Io) -> Result<()> {
        let (strips, failure) = (self.strips.len(), Lock::new(Ok(())));
        io.context.pool().for_each(self.images * strips, |task, slot| {
            // SAFETY: the caller vouches for the tensors, and strips write separate rows.
            let take = |call| unsafe { self.take_step(io, call, [task / strips, slot]) };
            if let Err(error) = self.strips[task % strips].iter().try_for_each(take) {
                failure.with(|failure| *failure = Err(error));
            }
        })?;
        failure.into_inner()
    }
}

/// The position of a layer's addend among its inputs, and its layout in the shape of the result.
fn addend_of(chain: &Chain, link: usize, inputs: &Inputs) -> Option<(usize, Layout)> {
    let index = chain.links[link].operator.addend_input()?;
    let addend = chain.operands(link, inputs).get(index)?;
    Some((index, addend.layout.broadcast_to(&chain.links[link].output.shape)))
}

/// Rows that are computed twice count once.
fn image_flops(chain: &Chain, strip: &[(Step, usize)], kernels: &[Box<dyn Kernel>]) -> u64 {
    // A strip's first band has a step of each layer.
    let layers = chain.links.iter().zip(strip).map(|(link, (step, kernel))| {
        let row_flops = kernels[*kernel].flops() / step.rows.len() as u64;
        row_flops.saturating_mul(link.sweep.output[0] as u64)
    });
    layers.fold(0, u64::saturating_add)
}

/// Makes a kernel for each size of band, which most steps then share.
struct Bands<'a> {
    chain: &'a Chain,
    site: &'a Site<'a>,
    sizes: Vec<[usize; 5]>,
    kernels: Vec<Box<dyn Kernel>>,
}

impl Bands<'_> {
    fn find(&mut self, step: &Step) -> Result<usize> {
        let [top, bottom] = step.reading.padding;
        let size = [step.link, step.rows.len(), step.reading.rows.len(), top, bottom];
        if let Some(position) = self.sizes.iter().position(|&known| known == size) {
            return Ok(position);
        }
        self.kernels.push(self.make(step)?);
        self.sizes.push(size);
        Ok(self.sizes.len() - 1)
    }

    fn make(&self, step: &Step) -> Result<Box<dyn Kernel>> {
        let (Self { chain, site, .. }, link) = (self, &self.chain.links[step.link]);
        let band = |whole: &Layout, rows: usize| whole.slice(0, 0..1).0.slice(2, 0..rows).0;
        let mut operands = chain.operands(step.link, site.inputs);
        let operator = link.operator.for_rows(&operands, step.reading.padding);
        let operator = operator.ok_or_else(|| error!(Internal, "a layer has no bands"))?;

        let input = band(operands[0].layout, step.reading.rows.len());
        operands.0[0] = Some(floats(&input));
        let addend = addend_of(chain, step.link, site.inputs);
        let addend = addend.map(|(index, layout)| (index, band(&layout, step.rows.len())));
        if let Some((index, layout)) = &addend {
            operands.0[*index] = Some(floats(layout));
        }
        let is_last = step.link + 1 == chain.links.len();
        let output = &band(if is_last { site.output } else { &link.output }, step.rows.len());
        let inferred = &operator.infer(&operands)?[0];
        let fits = inferred.shape == *output.shape
            && operator.required_layout(&operands, 0, inferred).is_none();
        ensure!(fits, Internal, "a band is unlike its layer");
        let outputs = &Inputs(vec![Some(floats(output))]);
        let (inputs, activation) = (&operands, link.activation);
        operator.kernel(&Site { inputs, output, outputs, activation, ..**site })
    }
}
