//! Convolutions and pools that run together band by band, so that the images between them stay in
//! the level-2 cache. A thin layer on a large image would otherwise wait for memory.
//!
//! Each layer runs its own kernel on a few rows, and so gives the very bits that it would alone.

mod kernel;
mod route;

use std::ops::Range;
use std::sync::Arc;

use super::operator::{Kernel, Operator, Placement, Site};
use super::{Inputs, Operand, TensorType, image};
use crate::context::Context;
use crate::conv::Sweep;
use crate::error::Result;
use crate::gemm::Activation;
use crate::tensor::{DType, Layout};

/// The multiply-adds that a core does while a value goes to memory and back: 8 bytes at 8 GB/s, and
/// 128 GFLOP/s. Layers with more work for each value hide its trip by prefetching, and lose by bands.
const WORK_OF_A_TRIP: usize = 64;
/// A band is at most one image. With fewer pixels, calling the kernels costs more than they save.
const LEAST_PIXELS: usize = 64;
/// Far more than real networks' chains have. Finding one takes time with the square of its length.
const MAX_LINKS: usize = 16;

/// Its inputs are those of each layer in turn, without the images that pass between them.
#[derive(Clone, Debug)]
pub struct Chain {
    links: Vec<Link>,
}

/// One layer.
#[derive(Clone, Debug)]
struct Link {
    operator: Arc<dyn Operator>,
    activation: Activation,
    sweep: Sweep,
    /// Its place among the chain's inputs.
    inputs: Range<usize>,
    /// The values in the image that it reads.
    input_size: usize,
    has_addend: bool,
    /// Of its whole result, with channels last.
    output: Layout,
}

impl Link {
    /// Those of idle lanes count too.
    fn multiply_adds(&self) -> usize {
        self.sweep.pixels().saturating_mul(self.operator.weight_bytes() / size_of::<f32>())
    }

    fn row_bytes(&self) -> usize {
        self.output.shape[1] * self.output.shape[3] * size_of::<f32>()
    }
}

impl Chain {
    /// One layer as a chain, if it can be in one.
    pub fn of(
        context: &Context,
        (operator, activation): (&Arc<dyn Operator>, Activation),
        inputs: &Inputs,
        output: Operand,
    ) -> Option<Self> {
        let is_image = output.dtype == DType::F32 && output.rank() == 4;
        (is_image && output.layout.count() > 0).then_some(())?;
        let sweep = operator.chained_sweep(context, inputs).filter(keeps_to_its_image)?;
        let link = Link {
            operator: operator.clone(),
            activation,
            sweep,
            inputs: 0..inputs.0.len(),
            input_size: inputs[0].layout.count(),
            has_addend: operator.addend_input().is_some_and(|index| inputs.get(index).is_some()),
            output: image::channels_last(output.shape()),
        };
        (sweep.output[0] * sweep.output[1] >= LEAST_PIXELS).then(|| Self { links: vec![link] })
    }

    /// This chain with another that reads its result, if they are faster as one.
    pub fn followed_by(&self, next: &Self, context: &Context) -> Option<Self> {
        let (cache, between) = (context.l2_cache_bytes(), self.last().output.count());
        // An image that takes half of each thread's cache leaves no room for the next.
        let is_large = between * size_of::<f32>() / context.threads() > cache / 2;
        let work = self.last().multiply_adds().saturating_add(next.links[0].multiply_adds());
        (is_large && work / between <= WORK_OF_A_TRIP).then_some(())?;

        let skipped = self.last().inputs.end;
        let moved = next.links.iter().map(|link| Link {
            inputs: link.inputs.start + skipped..link.inputs.end + skipped,
            ..link.clone()
        });
        let joined = Self { links: self.links.iter().cloned().chain(moved).collect() };
        // Every band reads all the weights.
        let fits = joined.weight_bytes() <= cache / 4 && joined.links.len() <= MAX_LINKS;
        (fits && joined.is_lean() && route::is_efficient(&joined.links, context)).then_some(joined)
    }

    /// Whether its input and result, which it holds at once, take no more than one layer's would.
    fn is_lean(&self) -> bool {
        // A last layer could have written over its addend, which a chain may still have to read.
        let layers = &self.links[..self.links.len() - usize::from(self.last().has_addend)];
        let own = self.links[0].input_size + self.last().output.count();
        layers.iter().any(|link| own <= link.input_size + link.output.count())
    }

    fn last(&self) -> &Link {
        self.links.last().expect("a chain has a layer")
    }

    /// What one layer reads, of a chain that reads `inputs`.
    fn operands<'a>(&'a self, link: usize, inputs: &Inputs<'a>) -> Inputs<'a> {
        let mut operands = inputs.0[self.links[link].inputs.clone()].to_vec();
        if let Some(before) = link.checked_sub(1) {
            operands[0] = Some(floats(&self.links[before].output));
        }
        Inputs(operands)
    }
}

fn floats(layout: &Layout) -> Operand<'_> {
    Operand { dtype: DType::F32, layout, constant: None }
}

/// Whether at least half of each window lies in the image. Every band then has rows to read, and
/// gets the kernel that the whole image would.
fn keeps_to_its_image(sweep: &Sweep) -> bool {
    sweep.windows.iter().zip(sweep.input).all(|(window, input)| {
        window.extent() <= input && window.padding.iter().all(|&side| side <= window.extent() / 2)
    })
}

impl Operator for Chain {
    fn weight_bytes(&self) -> usize {
        self.links.iter().map(|link| link.operator.weight_bytes()).sum()
    }

    fn infer(&self, _: &Inputs) -> Result<Vec<TensorType>> {
        Ok(vec![floats(&self.last().output).tensor_type()])
    }

    fn required_layout(&self, inputs: &Inputs, index: usize, _: &TensorType) -> Option<Layout> {
        let position = self.links.partition_point(|link| link.inputs.end <= index);
        let (link, operands) = (&self.links[position], self.operands(position, inputs));
        let output = floats(&link.output).tensor_type();
        link.operator.required_layout(&operands, index - link.inputs.start, &output)
    }

    fn placement(&self, _: &Inputs, _: &TensorType) -> Result<Placement> {
        Ok(Placement::Fresh(self.last().output.clone()))
    }

    fn can_write(&self, layout: &Layout) -> bool {
        self.last().operator.can_write(layout)
    }

    fn kernel(&self, site: &Site) -> Result<Box<dyn Kernel>> {
        Ok(Box::new(kernel::ChainKernel::new(self, site)?))
    }
}
