//! How a scheduler, and each of its runs, behaves.

use std::sync::Arc;

use crate::context::Context;
use crate::conv::WeightBudget;
use crate::device::Device;
use crate::error::{Result, ensure};
use crate::ops::Tuning;
use crate::ops::gpu::GpuSetup;
use crate::schedule::Order;

/// Start from `default()` and set fields.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct SchedulerOptions {
    /// By default, one that keeps memory low.
    pub order: Order,
    /// Whether independent branches run side by side, which takes a larger arena. By default, no.
    pub parallel: bool,
    /// Whether one kernel may do the work of several nodes, which by default it may.
    pub fuse: bool,
    /// Whether values share the arena's memory over time, which by default they do.
    pub reuse_memory: bool,
    /// Whether an output may overwrite the part of its input that is used up. By default, no.
    pub wrap_around: bool,
    /// Whether weights and inputs are copied into the arena for as long as they are needed, rather
    /// than read where they are. By default, no.
    pub plan_weights: bool,
    /// Whether the arena's dead bytes are filled with NaN, which shows up an operator that reads
    /// what it should not, or fails to write. By default, no.
    pub poison: bool,
    /// Whether each step is timed, for [`super::Scheduler::timings`]. By default, no.
    pub timing: bool,
    /// For dropout. The same seed gives the same runs.
    pub seed: u64,
    /// As for a session.
    pub winograd_budget_bytes: usize,
    /// As for a session, and only for a GPU. By default, no.
    pub allow_tf32: bool,
    /// Without this there is no backward, and weights are packed once and cannot change.
    pub training: Option<Training>,
}

impl Default for SchedulerOptions {
    fn default() -> Self {
        Self {
            order: Order::LowMemory,
            parallel: false,
            fuse: true,
            reuse_memory: true,
            wrap_around: false,
            plan_weights: false,
            poison: false,
            timing: false,
            seed: 0,
            winograd_budget_bytes: WeightBudget::USUAL_BYTES,
            allow_tf32: false,
            training: None,
        }
    }
}

impl SchedulerOptions {
    /// Checks that they suit the context's device, and gives what passes and kernels see of that.
    pub(super) fn tuning(&self, context: &Context) -> Result<Tuning> {
        let (device, allow_tf32) = (context.device(), self.allow_tf32);
        if device == Device::CPU {
            ensure!(
                !allow_tf32,
                Unsupported,
                "allow_tf32 is for a GPU, but the device is {device}"
            );
            return Ok(Tuning::default());
        }
        for (name, is_set) in [
            ("parallel", self.parallel),
            ("wrap_around", self.wrap_around),
            ("plan_weights", self.plan_weights),
            ("poison", self.poison),
        ] {
            ensure!(!is_set, Unsupported, "{name} is for the CPU, but the device is {device}");
        }
        let setup = GpuSetup { contexts: vec![context.clone()], allow_tf32, ..Default::default() };
        Ok(Tuning { gpu: Some(Arc::new(setup)), ..Default::default() })
    }
}

/// What backward computes. Start from `default()` and set fields.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Training {
    /// The outputs that it starts from. If none is named, that is the graph's first.
    pub losses: Vec<String>,
    /// The weights, inputs and other values whose gradients it gives. If none is named, those are
    /// all the weights that have one.
    pub variables: Vec<String>,
}

/// Start from `default()` and set fields.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct ForwardOptions {
    /// Refuses inputs of other shapes than the last, rather than planning anew.
    pub keep_shapes: bool,
    /// Runs as a scheduler that does not train always does: with no dropout, with batch
    /// normalisation's stored statistics, and keeping nothing for backward.
    pub inference: bool,
}
