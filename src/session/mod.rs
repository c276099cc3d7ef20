//! Inference sessions: a graph with its weights packed, and a plan for each shape of input.

mod cache;
mod execute;
mod gpu;
mod load;
mod network;
mod options;
mod outputs;
mod pipeline;
mod planner;
mod ranges;
mod run;
mod signature;

use std::fmt;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Instant;

use network::Network;
pub use options::{CancelToken, RunOptions, SessionOptions};
use outputs::Outputs;
use pipeline::Pipeline;
use planner::Planning;
use ranges::Ranges;
use run::{Room, Watch};
pub use run::{StepProfile, Turn};
use signature::Signature;

use crate::context::Context;
use crate::error::{Result, ensure, error};
use crate::fork::Lock;
use crate::formats::shape_ranges;
use crate::graph::{Graph, ValueInfo};
use crate::log;
use crate::memory::Idle;
use crate::ops::TensorType;
use crate::ops::gpu::GpuSetup;
pub use crate::schedule::MemoryPlan;
use crate::tensor::TensorMap;

/// What a session has done so far.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct SessionStatistics {
    /// The runs that have succeeded.
    pub runs: u64,
    /// It stands still while every run finds its plans in the cache.
    pub plans_made: u64,
    /// How many are in the cache now.
    pub plans_kept: usize,
    /// With [`SessionOptions::cuda_graphs`], how many have been captured.
    pub graphs_captured: u64,
    /// How often one has been queued.
    pub graphs_replayed: u64,
}

/// A network that is ready to run, on any number of threads at once.
pub struct Session {
    context: Context,
    /// The same, but of the CPU.
    host: Context,
    gpu: Option<Arc<GpuSetup>>,
    planning: Arc<Planning>,
    network: Network,
    pipeline: Pipeline,
    inputs: Vec<ValueInfo>,
    outputs: Outputs,
    rooms: Idle<Room>,
    /// With a fixed size, the types of the inputs of the first run that succeeded.
    frozen: Lock<Option<Arc<[TensorType]>>>,
    ranges: Lock<Ranges>,
    runs: AtomicU64,
}

impl Session {
    /// Checks a graph and packs its weights, keeping no reference to it or to its tensors. If the
    /// inputs' shapes are fixed it also makes their plan; otherwise each new shape's first run does.
    pub fn new(context: &Context, graph: &Graph, options: &SessionOptions) -> Result<Self> {
        log::verbose_if(options.verbose, || Self::load(context, graph, options))
    }

    /// The context that it runs in. That has the threads and the allocator of the one that it was
    /// given, but counts and releases only this session's memory.
    pub fn context(&self) -> &Context {
        &self.context
    }

    /// The tensors that each run needs.
    pub fn inputs(&self) -> &[ValueInfo] {
        &self.inputs
    }

    /// The tensors that each run gives: exactly, if the inputs' fixed shapes decide them, and
    /// otherwise as the graph declares them.
    pub fn outputs(&self) -> &[ValueInfo] {
        &self.outputs.declared
    }

    /// Computes the outputs, as new contiguous tensors in the graph's order. An input that is not
    /// contiguous is copied first. The outputs are on the session's GPU if any input is.
    pub fn run(&self, inputs: &TensorMap) -> Result<TensorMap> {
        self.run_with(inputs, &RunOptions::default())
    }

    /// As [`Self::run`], with options.
    pub fn run_with(&self, inputs: &TensorMap, options: &RunOptions) -> Result<TensorMap> {
        // SAFETY: no output is bound.
        unsafe { self.run_into(inputs, &TensorMap::new(), options) }
    }

    /// Writes some or all outputs into contiguous tensors of the caller's, and gives the others.
    ///
    /// # Safety
    /// Nothing else may read or write the memory of `outputs` during the call.
    pub unsafe fn run_into(
        &self,
        inputs: &TensorMap,
        outputs: &TensorMap,
        options: &RunOptions,
    ) -> Result<TensorMap> {
        let watch = Watch { cancel_token: options.cancel_token.as_ref(), ..Default::default() };
        // SAFETY: the caller vouches for the outputs.
        unsafe { self.execute(inputs, outputs, &watch) }
    }

    /// Plans for such inputs, and allocates outputs for [`Self::run_into`] without running.
    pub fn allocate_outputs(&self, inputs: &TensorMap) -> Result<TensorMap> {
        let is_known = self.network.is_one_segment();
        ensure!(is_known, Unsupported, "the outputs' shapes are known only once the model has run");
        let (inputs, planner) = (self.checked(inputs)?, self.network.last());
        let mut signature = Signature::default();
        signature.set(self.in_order(&inputs), &planner.is_deciding)?;
        let job = self.pipeline.plan(planner, &mut signature)?;
        let home = crate::schedule::home_of([&self.context, &self.host], self.in_order(&inputs));
        self.outputs.allocate(home, &job, &TensorMap::new())
    }

    /// Runs once, and times each step.
    pub fn profile(&self, inputs: &TensorMap) -> Result<Vec<StepProfile>> {
        let watch =
            Watch { profile: Some((Instant::now(), Lock::default())), ..Default::default() };
        // SAFETY: no output is bound.
        unsafe { self.execute(inputs, &TensorMap::new(), &watch) }?;
        Ok(watch.profile.map(|(_, steps)| steps.into_inner()).unwrap_or_default())
    }

    /// Runs once, and gives a copy of each value that is computed. That leaves out constants, and
    /// values within fused steps. It needs [`SessionOptions::reuse_memory`] off.
    pub fn intermediates(&self, inputs: &TensorMap) -> Result<TensorMap> {
        let is_kept = !self.options().reuse_memory;
        ensure!(
            is_kept,
            InvalidArgument,
            "reuse_memory is on, so later values overwrite earlier ones"
        );
        let is_whole = !self.pipeline.splits_batches();
        ensure!(is_whole, Unsupported, "the values of a batch that is split are not kept");
        let watch = Watch { values: Some(Lock::default()), ..Default::default() };
        // SAFETY: no output is bound.
        let outputs = unsafe { self.execute(inputs, &TensorMap::new(), &watch) }?;
        outputs.iter().for_each(|(name, output)| watch.keep(name, output));
        Ok(watch.values.map(Lock::into_inner).unwrap_or_default())
    }

    /// The memory for the shapes of the last run, or before any run, for the inputs' fixed shapes.
    /// Where a run takes several plans, which share one arena, each figure is their greatest.
    pub fn memory_plan(&self) -> Result<MemoryPlan> {
        let planners = self.network.planners();
        let plans = planners.iter().filter_map(|planner| planner.cache.latest());
        let weight_bytes = self.network.weight_bytes();
        let greatest = |first: MemoryPlan, second: MemoryPlan| MemoryPlan {
            peak_bytes: first.peak_bytes.max(second.peak_bytes),
            lower_bound_bytes: first.lower_bound_bytes.max(second.lower_bound_bytes),
            workspace_bytes: first.workspace_bytes.max(second.workspace_bytes),
            weight_bytes,
        };
        plans.map(|plan| plan.memory(weight_bytes)).reduce(greatest).ok_or_else(|| {
            error!(
                InvalidArgument,
                "there is no plan yet: the shapes may change, so run once first"
            )
        })
    }

    /// Counts its runs and plans. Its [`Self::context`] counts its memory.
    pub fn statistics(&self) -> SessionStatistics {
        let count = |of: fn(&GpuSetup) -> &AtomicU64| {
            self.gpu.as_ref().map_or(0, |gpu| of(gpu).load(Ordering::Relaxed))
        };
        SessionStatistics {
            graphs_captured: count(|gpu| &gpu.graphs_captured),
            graphs_replayed: count(|gpu| &gpu.graphs_replayed),
            runs: self.runs.load(Ordering::Relaxed),
            plans_made: self.planning.plans_made.load(Ordering::Relaxed),
            plans_kept: self.network.planners().iter().map(|planner| planner.cache.count()).sum(),
        }
    }

    /// Writes the least, commonest and greatest shapes of the runs so far, together with any that
    /// it was loaded with. It needs [`SessionOptions::collect_shape_ranges`].
    pub fn save_shape_ranges(&self, path: &Path) -> Result<()> {
        let is_on = self.options().collect_shape_ranges;
        ensure!(is_on, InvalidArgument, "there are no shapes to save: collect_shape_ranges is off");
        shape_ranges::save(path, &self.ranges.with(|ranges| ranges.to_file(&self.inputs))?)
    }

    fn options(&self) -> &SessionOptions {
        &self.planning.options
    }
}

impl fmt::Debug for Session {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Session")
            .field("inputs", &self.inputs())
            .field("outputs", &self.outputs())
            .finish_non_exhaustive()
    }
}
