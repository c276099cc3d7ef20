//! What a session and its runs can be asked for.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::conv::WeightBudget;
use crate::device::cpu::MAX_THREADS;
use crate::error::{Result, ensure};
use crate::memory::BufferPolicy;
use crate::ops::{Kernels, Tuning};

/// How a [`super::Session`] behaves. Start from `default()` and set fields.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct SessionOptions {
    /// How many sets of input shapes keep their plans, at least 1. The least recently used goes.
    pub plan_cache_size: usize,
    /// The most memory for Winograd's transformed weights, which come on top of the direct ones and
    /// are shared by all shapes. Layers get theirs in order until it is spent. 0 forbids Winograd.
    pub winograd_budget_bytes: usize,
    /// Whether values share the arena's memory over time. If not, all of them can be read.
    pub reuse_memory: bool,
    /// Whether the first run's shapes are the only ones allowed, so that later runs allocate nothing.
    pub fixed_size: bool,
    /// The most that one run may need for its arenas, workspace and outputs.
    pub memory_limit_bytes: Option<usize>,
    /// In place of the context's.
    pub buffer_policy: Option<BufferPolicy>,
    /// Whether the inputs' shapes are recorded, for [`super::Session::save_shape_ranges`].
    pub collect_shape_ranges: bool,
    /// A file of such ranges, to plan for and to size the arena from.
    pub shape_ranges_path: Option<PathBuf>,
    /// Whether its passes, kernels and memory are logged whatever the log's level, and to standard
    /// error if the log has no sink.
    pub verbose: bool,
    /// Has a batch, which is the first axis of every input and output, run this many rows at a time.
    pub micro_batch_size: Option<usize>,
    /// How many groups of threads each take their share of a batch.
    pub replicas: usize,
    /// How many groups of threads each take their share of a replica's steps. On a GPU, how many
    /// GPUs do, from the context's on.
    pub stages: usize,
    /// How many micro-batches a replica's stages work on at once. By default, one for each stage.
    pub micro_batches_in_flight: Option<usize>,
    /// Those of convolutions and matrix products.
    pub kernels: Kernels,
    /// The names of those of [`crate::passes`] that are skipped.
    pub disabled_passes: Vec<String>,
    /// Whether the weights of convolutions and matrix products are held as `f16`.
    pub half_storage: bool,
    /// Whether those layers round their running sums to `f16`, between slices of their depth.
    pub half_partial_sums: bool,
    /// The most workspace that a plan may have. Leaner kernels are chosen, or else planning fails.
    pub workspace_limit_bytes: Option<usize>,
    /// The share, in (0, 1], of the fastest kernels' workspace that a plan aims to stay within.
    pub workspace_proportion: f64,
    /// On a GPU, whether runs of steps are captured as CUDA graphs, and then queued with one call.
    pub cuda_graphs: bool,
    /// On a GPU, the operator types and the names of the nodes that run on the CPU, unfused.
    pub excluded_operators: Vec<String>,
    /// How much memory the pool of each GPU takes at the start, and keeps until a release.
    pub device_reserve_bytes: usize,
    /// On a GPU, whether convolutions and matrix products may round their operands to tf32.
    pub allow_tf32: bool,
}

impl Default for SessionOptions {
    fn default() -> Self {
        Self {
            plan_cache_size: 16,
            winograd_budget_bytes: WeightBudget::USUAL_BYTES,
            reuse_memory: true,
            fixed_size: false,
            memory_limit_bytes: None,
            buffer_policy: None,
            collect_shape_ranges: false,
            shape_ranges_path: None,
            verbose: false,
            micro_batch_size: None,
            replicas: 1,
            stages: 1,
            micro_batches_in_flight: None,
            kernels: Kernels::Tuned,
            disabled_passes: Vec::new(),
            half_storage: false,
            half_partial_sums: false,
            workspace_limit_bytes: None,
            workspace_proportion: 1.0,
            cuda_graphs: false,
            excluded_operators: Vec::new(),
            device_reserve_bytes: 0,
            allow_tf32: false,
        }
    }
}

impl SessionOptions {
    /// The part that passes and kernels see, which preparing a program checks.
    pub(super) fn tuning(&self) -> Tuning {
        Tuning {
            kernels: self.kernels,
            disabled_passes: self.disabled_passes.clone(),
            half_storage: self.half_storage,
            half_partial_sums: self.half_partial_sums,
            workspace_limit_bytes: self.workspace_limit_bytes,
            workspace_proportion: Some(self.workspace_proportion),
            gpu: None,
        }
    }

    pub(super) fn splits_batches(&self) -> bool {
        self.micro_batch_size.is_some() || self.replicas > 1
    }

    pub(super) fn check(&self) -> Result<()> {
        for (name, count) in [
            ("plan_cache_size", Some(self.plan_cache_size)),
            ("memory_limit_bytes", self.memory_limit_bytes),
            ("micro_batch_size", self.micro_batch_size),
            ("replicas", Some(self.replicas)),
            ("stages", Some(self.stages)),
            ("micro_batches_in_flight", self.micro_batches_in_flight),
        ] {
            ensure!(count != Some(0), InvalidArgument, "{name} is 0; expected at least 1");
        }
        let Self { replicas, stages, .. } = self;
        ensure!(
            replicas.saturating_mul(*stages) <= MAX_THREADS,
            InvalidArgument,
            "replicas is {replicas} and stages is {stages}; expected a product of at most {MAX_THREADS}"
        );
        Ok(())
    }
}

/// How one run behaves. Start from `default()` and set fields.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct RunOptions {
    /// The run stops before its next step once this is cancelled.
    pub cancel_token: Option<CancelToken>,
}

/// A switch that any thread can throw to stop the runs that were given it. Clones share it.
#[derive(Clone, Debug, Default)]
pub struct CancelToken(Arc<AtomicBool>);

impl CancelToken {
    /// Stops those runs, and any that are given it later.
    pub fn cancel(&self) {
        self.0.store(true, Ordering::Relaxed);
    }

    /// Lets later runs go on.
    pub fn reset(&self) {
        self.0.store(false, Ordering::Relaxed);
    }

    /// Whether it has been cancelled since it was made or reset.
    pub fn is_cancelled(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }
}
