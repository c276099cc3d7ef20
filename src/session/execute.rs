//! A run from start to end. With its plan cached and its outputs bound, it allocates nothing.

use std::borrow::Cow;
use std::sync::atomic::Ordering;

use super::run::{Room, Run, Watch};
use super::{Session, Signature};
use crate::context::Context;
use crate::error::{Result, ensure};
use crate::mutex::Mutex;
use crate::ops::TensorType;
use crate::schedule::{self, Arena, GpuArena, Lane};
use crate::tensor::{Tensor, TensorMap};

impl Session {
    /// Gives the outputs that are not bound.
    ///
    /// # Safety
    /// Nothing else may use the memory of those that are.
    pub(super) unsafe fn execute(
        &self,
        inputs: &TensorMap,
        bound: &TensorMap,
        watch: &Watch,
    ) -> Result<TensorMap> {
        schedule::check_devices(&self.context, bound)?;
        self.outputs.check_bound(bound, inputs)?;
        let inputs = self.checked(inputs)?;
        let inputs = self.in_order(&inputs);
        let target = (bound, schedule::home_of([&self.context, &self.host], inputs.clone()));
        // SAFETY: the caller vouches for the outputs, which share no memory with the inputs.
        let made = self.in_a_room(watch, |run| unsafe {
            if self.network.is_one_segment() {
                return self.finish(run, inputs.clone(), target);
            }
            let inputs = self.network.lead_up(run, inputs.clone().cloned().collect())?;
            self.finish(run, inputs.iter(), target)
        })?;
        self.record(inputs);
        Ok(made)
    }

    /// The inputs, each contiguous and of a type that the session takes.
    pub(super) fn checked<'a>(&self, given: &'a TensorMap) -> Result<Cow<'a, TensorMap>> {
        schedule::check_inputs(&self.inputs, given)?;
        schedule::check_devices(&self.context, given)?;
        if self.options().fixed_size {
            self.ensure_frozen_shapes(given)?;
        }
        let mut inputs = Cow::Borrowed(given);
        for (name, input) in given.iter().filter(|(_, input)| !input.is_contiguous()) {
            inputs.to_mut().insert(name, input.compacted(&self.context)?);
        }
        Ok(inputs)
    }

    pub(super) fn in_order<'a>(
        &'a self,
        checked: &'a TensorMap,
    ) -> impl Iterator<Item = &'a Tensor> + Clone + Sync {
        self.inputs.iter().map(|input| checked.get(&input.name).expect("they have been checked"))
    }

    fn ensure_frozen_shapes(&self, given: &TensorMap) -> Result<()> {
        let Some(frozen) = self.frozen.with(|frozen| frozen.clone()) else { return Ok(()) };
        for ((input, given), fixed) in self.inputs.iter().zip(self.in_order(given)).zip(&*frozen) {
            ensure!(
                given.shape() == fixed.shape,
                InvalidArgument,
                "input {:?} has shape {:?}; with fixed_size it must be {:?}, as in the first run",
                input.name,
                given.shape(),
                fixed.shape
            );
        }
        Ok(())
    }

    pub(super) fn in_a_room<T>(
        &self,
        watch: &Watch,
        body: impl FnOnce(&mut Run) -> Result<T>,
    ) -> Result<T> {
        let mut room = self.rooms.take().unwrap_or_else(|| self.new_room());
        let limit_bytes = self.options().memory_limit_bytes.unwrap_or(usize::MAX);
        let (context, home) = (&self.host, &self.context);
        let outcome = body(&mut Run {
            context,
            home,
            room: &mut room,
            watch,
            limit_bytes,
            held_bytes: 0,
            copies: Default::default(),
        });
        self.rooms.put(room);
        outcome
    }

    fn new_room(&self) -> Room {
        let (options, policy) = (self.options(), self.context.heap().policy());
        let arena = if options.fixed_size { Arena::never_shrinking } else { Arena::new };
        let lane = |_| Mutex::new(Lane::new(arena(policy, options.memory_limit_bytes)));
        let gpu_arena = |_| GpuArena::new(policy, !options.fixed_size, options.memory_limit_bytes);
        let (lanes, gpu_arenas) = match (&self.gpu, 0..self.pipeline.lane_count()) {
            (None, each) => (each.map(lane).collect(), Vec::new()),
            (Some(_), each) => (Vec::new(), each.map(gpu_arena).collect()),
        };
        Room { signature: Signature::default(), lanes, gpu_arenas }
    }

    /// Runs the last segment, which is usually the only one. New outputs are made in `home`.
    unsafe fn finish<'a>(
        &self,
        run: &mut Run,
        inputs: impl Iterator<Item = &'a Tensor> + Clone + Sync,
        (bound, home): (&TensorMap, &Context),
    ) -> Result<TensorMap> {
        let planner = self.network.last();
        run.room.signature.set(inputs.clone(), &planner.is_deciding)?;
        let job = self.pipeline.plan(planner, &mut run.room.signature)?;
        let output_bytes = self.outputs.unbound_bytes(&job, bound)?;
        run.ensure_room_for(self.pipeline.arena_bytes(&job).saturating_add(output_bytes))?;
        let made = self.outputs.allocate(home, &job, bound)?;
        let outputs = self.outputs.declared.iter().map(|output| {
            bound.get(&output.name).or(made.get(&output.name)).expect("it is one or the other")
        });
        // SAFETY: all have the job's types, and the outputs are new or the caller's to write.
        unsafe {
            if self.gpu.is_some() {
                let (inputs, outputs) =
                    (Vec::from_iter(inputs.cloned()), Vec::from_iter(outputs.cloned()));
                run.run_job_on_gpu(&job, [&inputs, &outputs])
            } else {
                self.pipeline.run(
                    run,
                    &job,
                    inputs.map(|input| -> &Tensor { input }).chain(outputs),
                )
            }
        }?;
        Ok(made)
    }

    /// Takes note of a run that has succeeded.
    fn record<'a>(&self, inputs: impl Iterator<Item = &'a Tensor> + Clone) {
        self.runs.fetch_add(1, Ordering::Relaxed);
        if self.options().collect_shape_ranges {
            self.ranges.with(|ranges| ranges.record(inputs.clone()));
        }
        if self.options().fixed_size {
            self.frozen.with(|frozen| {
                frozen.get_or_insert_with(|| inputs.map(TensorType::of).collect());
            });
        }
    }
}
