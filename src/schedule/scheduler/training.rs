//! What only a scheduler that trains does: backward, and the reading and changing of its weights.

use std::collections::HashMap;
use std::sync::Arc;

use super::Scheduler;
use super::model::Compiled;
use crate::error::{Result, bail, ensure, error};
use crate::graph::ValueInfo;
use crate::ops::TensorType;
use crate::schedule::{Phase, inputs};
use crate::tensor::{DType, Tensor, TensorMap};

impl Scheduler {
    /// Gives the variables' gradients for the last forward, which it uses up. Each has the strides
    /// of its weight. `loss_gradients` may leave out a loss of one element, whose gradient is 1.
    pub fn backward(&mut self, loss_gradients: &TensorMap) -> Result<TensorMap> {
        let compiled = self.ready_for_backward()?;
        let (plan, seeds) = (&compiled.plan, self.seeds(&compiled, loss_gradients)?);
        let first = plan.outputs.len() - compiled.gradients.len();
        let mut spares = std::mem::take(&mut self.gradients).into_iter();
        for index in first..plan.outputs.len() {
            let spare = spares
                .next()
                .filter(|spare| spare.is_private() && *spare.layout() == plan.outputs[index].1);
            self.gradients.extend(spare.map_or_else(
                || plan.new_outputs(&self.model.context, index..index + 1),
                |spare| Ok(vec![spare]),
            )?);
        }
        let mut frame = self.pending.take().expect("it is ready");
        let (seeds, gradients) =
            ((plan.inputs.len() - seeds.len(), &seeds[..]), (first, &self.gradients[..]));
        // SAFETY: nothing else has the gradients, and the arena is as this frame's forward left it.
        self.timings.extend(unsafe { frame.run(Phase::Backward, seeds, gradients) }?);
        self.retire(Some(frame));
        self.rest_arena();
        Ok(compiled.gradients.iter().zip(self.gradients.iter().cloned()).collect())
    }

    /// As [`Self::backward`], but it also writes gradients into the caller's tensors of their names.
    ///
    /// # Safety
    /// Nothing else may read or write those tensors' elements during the call.
    pub unsafe fn backward_into(
        &mut self,
        loss_gradients: &TensorMap,
        targets: &TensorMap,
    ) -> Result<()> {
        inputs::check_devices(self.context(), targets)?;
        let compiled = self.ready_for_backward()?;
        let outputs =
            compiled.plan.outputs().skip(compiled.plan.outputs.len() - compiled.gradients.len());
        let types = outputs.map(|(dtype, shape)| TensorType { dtype, shape: shape.to_vec() });
        let types: HashMap<_, _> =
            compiled.gradients.iter().map(String::as_str).zip(types).collect();
        for (name, target) in targets.iter() {
            let Some(expected) = types.get(name) else {
                bail!(InvalidArgument, "{name:?} has no gradient")
            };
            let given = TensorType::of(target);
            ensure!(
                given == *expected,
                InvalidArgument,
                "the gradient of {name:?} is {given}; expected {expected}"
            );
            let is_writable = !target.is_read_only() && !target.layout().may_repeat();
            ensure!(
                is_writable,
                InvalidArgument,
                "the gradient of {name:?} is read-only, or its elements overlap"
            );
        }
        for (name, gradient) in self.backward(loss_gradients)?.iter() {
            if let Some(target) = targets.get(name) {
                // SAFETY: the caller vouches for the target.
                unsafe { target.copy_from(self.context(), gradient) }?;
            }
        }
        Ok(())
    }

    /// A read-only snapshot of the weights, running statistics included. It costs no copy unless it
    /// is still held when they next change. A convolution's filter has its channels last in memory.
    pub fn weights(&self) -> Result<TensorMap> {
        self.ensure_trains("weights to read")?;
        Ok(self
            .weights
            .tensors
            .iter()
            .map(|(name, tensor)| (name, tensor.to_read_only()))
            .collect())
    }

    /// Replaces some weights by copies of the tensors of their names.
    pub fn load_weights(&mut self, weights: &TensorMap) -> Result<()> {
        self.ensure_trains("weights to replace")?;
        inputs::check_devices(self.context(), weights)?;
        self.weights.load(&self.model.context, weights)
    }

    /// A weight whose memory nothing else shares, for an optimiser to change in place.
    pub(crate) fn unshared_weight(&mut self, name: &str) -> Result<&Tensor> {
        self.ensure_trains("weights to update")?;
        self.weights.unshare(&self.model.context, name)?;
        self.weights
            .tensors
            .get(name)
            .ok_or_else(|| error!(InvalidArgument, "there is no weight {name:?}"))
    }

    fn ensure_trains(&self, wanted: &str) -> Result<()> {
        ensure!(
            self.model.trainer.is_some(),
            InvalidArgument,
            "the scheduler was not made for training, so it has no {wanted}"
        );
        Ok(())
    }

    fn ready_for_backward(&self) -> Result<Arc<Compiled>> {
        self.ensure_trains("backward")?;
        let trainer = self.model.trainer.as_ref().expect("it trains");
        let loss = &self.model.outputs[trainer.losses[0]].name;
        ensure!(
            self.pending.is_some(),
            InvalidArgument,
            "backward from {loss:?} needs a new forward first, not one for inference"
        );
        self.latest().cloned()
    }

    /// The gradient of each loss, contiguous.
    fn seeds(&self, compiled: &Compiled, given: &TensorMap) -> Result<Vec<Tensor>> {
        let (mut given, mut declared) = (given.clone(), Vec::new());
        for &loss in self.model.trainer.iter().flat_map(|trainer| &trainer.losses) {
            let (name, layout) = (&self.model.outputs[loss].name, &compiled.plan.outputs[loss].1);
            if given.get(name).is_none() && layout.count() == 1 {
                given.insert(name, Tensor::from_vec(&layout.shape, vec![1.0_f32])?);
            }
            declared.push(ValueInfo::fixed(name, DType::F32, &layout.shape));
        }
        inputs::in_order(self.context(), &declared, &given)
            .map_err(|error| error.about("the losses' gradients"))
    }
}
