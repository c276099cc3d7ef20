//! Gives a frame its inputs and outputs, through copies where they are not in the right space.

use std::sync::Arc;
use std::time::Duration;

use super::plan::Port;
use super::{Copies, GpuFrame, HOST, Space, Timed, Watcher, transfer_type};
use crate::context::Context;
use crate::device::Device;
use crate::error::Result;
use crate::tensor::{DType, Layout, Tensor};

/// Kernels were planned for tensors that start at a multiple of this.
const VECTOR_BYTES: usize = 16;

/// The copy of a tensor to where it is wanted.
pub struct Delivery {
    name: Arc<str>,
    /// That of the space which needs or makes the tensor.
    space: (Space, Context),
    source: Tensor,
    target: Tensor,
}

impl Delivery {
    /// # Safety
    /// Nothing else may use the target.
    pub unsafe fn make(&self, watcher: Watcher) -> Result<()> {
        let Self { name, space: (space, context), source, target } = self;
        if source.element_count() == 0 {
            return Ok(());
        }
        let [from_host, to_host] = [source, target].map(|tensor| tensor.device() == Device::CPU);
        let copy = [&**name, transfer_type(from_host, to_host)];
        let timed =
            Timed { step: None, copy, stage: space.saturating_sub(1), took: Duration::ZERO };
        // SAFETY: the caller vouches for the target.
        watcher.watch(context, timed, || unsafe { target.copy_from(context, source) })
    }
}

impl GpuFrame {
    /// Binds the inputs from `first` on, and copies each to the spaces that read it and lack it.
    pub fn bind_inputs(
        &mut self,
        (first, tensors): (usize, &[Tensor]),
        copies: &mut Copies,
        watcher: Watcher,
    ) -> Result<()> {
        let steps = self.steps.clone();
        for (base, port, given) in self.ports_of(&steps.ports, first, tensors) {
            let (context, mut used) = (&steps.spaces[port.space].context, given.clone());
            if !self.suits(port, given) {
                used = copies
                    .find(given, context.device())
                    .map_or_else(|| self.fetch(port, given, watcher), Ok)?;
                copies.note(given, used.clone());
            }
            context.stream().map_or(Ok(()), |stream| used.read_on(stream).map(drop))?;
            self.tensors[base] = Some(used);
        }
        Ok(())
    }

    /// Likewise for its outputs. It gives the copies that are still to be made once they are written.
    pub fn bind_outputs(&mut self, first: usize, tensors: &[Tensor]) -> Result<Vec<Delivery>> {
        let (steps, mut deliveries) = (self.steps.clone(), Vec::new());
        for (base, port, given) in
            self.ports_of(&steps.ports, self.plan.inputs.len() + first, tensors)
        {
            let (context, mut used) = (&steps.spaces[port.space].context, given.clone());
            if !self.suits(port, given) {
                used = self.allocate(port)?;
                deliveries.push(self.delivery(port, [&used, given]));
            }
            context.stream().map_or(Ok(()), |stream| used.write_on(stream).map(drop))?;
            self.tensors[base] = Some(used);
        }
        Ok(deliveries)
    }

    /// Allocates and binds all the outputs, each in the space that makes it.
    pub fn new_outputs(&mut self) -> Result<Vec<Tensor>> {
        let (ports, first) = (&self.steps.ports, self.plan.inputs.len());
        let output = |(index, (dtype, layout)): (usize, &(DType, Layout))| {
            let port = ports.iter().find(|port| port.position == first + index);
            let context = &self.steps.spaces[port.map_or(HOST, |port| port.space)].context;
            Tensor::to_be_written(context, *dtype, layout.clone())
        };
        let outputs =
            self.plan.outputs.iter().enumerate().map(output).collect::<Result<Vec<_>>>()?;
        self.bind_outputs(0, &outputs).map(|_| outputs)
    }

    /// The ports of the tensors from position `first` on, each with its place among the frame's.
    fn ports_of<'a>(
        &self,
        ports: &'a [Port],
        first: usize,
        tensors: &'a [Tensor],
    ) -> impl Iterator<Item = (usize, &'a Port, &'a Tensor)> + use<'a> {
        let ports = (self.steps.spaces.len()..).zip(ports);
        ports.filter_map(move |(base, port)| {
            Some((base, port, tensors.get(port.position.checked_sub(first)?)?))
        })
    }

    fn type_of(&self, port: &Port) -> &(DType, Layout) {
        let (inputs, outputs) = (&self.plan.inputs, &self.plan.outputs);
        inputs.get(port.position).unwrap_or_else(|| &outputs[port.position - inputs.len()])
    }

    fn suits(&self, port: &Port, given: &Tensor) -> bool {
        let (dtype, layout) = self.type_of(port);
        assert!(given.dtype() == *dtype && given.layout().matches(layout) && given.is_aligned());
        given.device() == self.steps.spaces[port.space].context.device()
            && (port.space == HOST || given.address().is_multiple_of(VECTOR_BYTES))
    }

    fn allocate(&self, port: &Port) -> Result<Tensor> {
        let (dtype, layout) = self.type_of(port);
        Tensor::to_be_written(&self.steps.spaces[port.space].context, *dtype, layout.clone())
    }

    fn fetch(&self, port: &Port, given: &Tensor, watcher: Watcher) -> Result<Tensor> {
        let copy = self.allocate(port)?;
        // SAFETY: the target is new.
        unsafe { self.delivery(port, [given, &copy]).make(watcher) }.map(|()| copy)
    }

    fn delivery(&self, port: &Port, ends: [&Tensor; 2]) -> Delivery {
        // The host's copies go on the first GPU's stream.
        let context = self.steps.spaces[port.space.max(HOST + 1)].context.clone();
        let [source, target] = ends.map(Tensor::clone);
        Delivery { name: port.name.clone(), space: (port.space, context), source, target }
    }
}
