//! Where a run's results go: into the caller's tensors, or into new ones.

use super::pipeline::Job;
use crate::context::Context;
use crate::device::Device;
use crate::error::{Result, bail, ensure};
use crate::graph::ValueInfo;
use crate::memory::Recycler;
use crate::ops::TensorType;
use crate::tensor::{Layout, Tensor, TensorMap, element_count};

pub struct Outputs {
    pub declared: Vec<ValueInfo>,
    /// With a fixed size, new outputs take the memory of those that the caller has let go.
    recycler: Option<Recycler>,
}

impl Outputs {
    pub fn new(context: &Context, declared: &[ValueInfo], recycles: bool) -> Self {
        /// Enough that a caller may hold one run's outputs while it makes the next, on a few threads.
        const RUNS_KEPT: usize = 4;
        let recycler = recycles.then(|| context.new_recycler(RUNS_KEPT * declared.len()));
        Self { declared: declared.to_vec(), recycler }
    }

    /// The checks of the caller's tensors that need no plan.
    pub fn check_bound(&self, bound: &TensorMap, inputs: &TensorMap) -> Result<()> {
        for (index, (name, tensor)) in bound.iter().enumerate() {
            if !self.declared.iter().any(|output| output.name == name) {
                let names = Vec::from_iter(self.declared.iter().map(|output| &output.name));
                bail!(InvalidArgument, "there is no output {name:?}; the outputs are {names:?}");
            }
            ensure!(!tensor.is_read_only(), InvalidArgument, "output {name:?} is read-only");
            ensure!(tensor.is_contiguous(), InvalidArgument, "output {name:?} is not contiguous");
            let mut others = inputs.iter().chain(bound.iter().take(index));
            if let Some((other, _)) = others.find(|(_, other)| tensor.overlaps(other)) {
                bail!(InvalidArgument, "output {name:?} shares memory with {other:?}");
            }
        }
        Ok(())
    }

    /// Checks the bound outputs' types, and gives the bytes that the others need.
    pub fn unbound_bytes(&self, job: &Job, bound: &TensorMap) -> Result<usize> {
        let mut bytes = 0_usize;
        for (ValueInfo { name, .. }, (dtype, shape)) in self.declared.iter().zip(job.outputs()) {
            let Some(given) = bound.get(name) else {
                bytes = bytes.saturating_add(shape.fold(dtype.size(), usize::saturating_mul));
                continue;
            };
            ensure!(
                given.dtype() == dtype && shape.clone().eq(given.shape().iter().copied()),
                InvalidArgument,
                "output {name:?} is {}; expected {}",
                TensorType::of(given),
                TensorType { dtype, shape: shape.collect() }
            );
        }
        Ok(bytes)
    }

    /// The outputs that are not bound, in order.
    pub fn allocate(&self, context: &Context, job: &Job, bound: &TensorMap) -> Result<TensorMap> {
        let mut made = TensorMap::new();
        for (ValueInfo { name, .. }, (dtype, shape)) in self.declared.iter().zip(job.outputs()) {
            if bound.get(name).is_some() {
                continue;
            }
            let shape = Vec::from_iter(shape);
            let tensor = match self.recycler.as_ref().filter(|_| context.device() == Device::CPU) {
                Some(recycler) => {
                    let lease = recycler.take(element_count(&shape)? * dtype.size())?;
                    Tensor::leased(lease, dtype, &shape)?
                }
                None => Tensor::to_be_written(context, dtype, Layout::checked(&shape, None)?)?,
            };
            made.insert(name, tensor);
        }
        Ok(made)
    }
}
