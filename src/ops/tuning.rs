//! The choices of a session that reach into its passes and kernels.

use std::sync::Arc;

use super::gpu::GpuSetup;
use crate::error::{Result, ensure};
use crate::gemm::{Blocks, Setup, Storage};

/// Which kernels compute convolutions and matrix products.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Kernels {
    /// The fastest that Tenon has.
    #[default]
    Tuned,
    /// Plain loops with no packing and no fusion, to check the others against.
    Reference,
}

/// How a program's passes and kernels depart from the fastest. The default is not at all.
#[derive(Clone, Debug, Default)]
pub struct Tuning {
    pub kernels: Kernels,
    /// The names of the passes that are skipped.
    pub disabled_passes: Vec<String>,
    /// Whether packed weights are held as `f16`.
    pub half_storage: bool,
    /// Whether a product's sums are rounded to `f16` between slices of its depth.
    pub half_partial_sums: bool,
    /// The most workspace that a kernel may ask for.
    pub workspace_limit_bytes: Option<usize>,
    /// The same, as a share of what the plan would need with no limit.
    pub workspace_proportion: Option<f64>,
    /// The GPUs that its plans run on, if any.
    pub gpu: Option<Arc<GpuSetup>>,
}

impl Tuning {
    /// Checks all but the names of the passes, which `graph` knows.
    pub fn check(&self) -> Result<()> {
        if let Some(share) = self.workspace_proportion {
            ensure!(
                share > 0.0 && share <= 1.0,
                InvalidArgument,
                "workspace_proportion is {share}; expected more than 0 and at most 1"
            );
        }
        ensure!(
            self.half_storage || !self.half_partial_sums,
            InvalidArgument,
            "half_partial_sums needs half_storage, which is off"
        );
        ensure!(
            self.is_tuned() || !self.half_storage,
            InvalidArgument,
            "half_storage needs the tuned kernels: the reference ones pack no weights"
        );
        Ok(())
    }

    /// Whether the user has asked for a node to stay off the GPU.
    pub fn excludes(&self, name: &str, op_type: &str) -> bool {
        self.gpu.as_ref().is_some_and(|gpu| gpu.excludes(name, op_type))
    }

    pub fn is_tuned(&self) -> bool {
        self.kernels == Kernels::Tuned
    }

    pub fn limits_workspace(&self) -> bool {
        self.workspace_limit_bytes.is_some()
            || self.workspace_proportion.is_some_and(|share| share < 1.0)
    }

    /// For a product whose weights are held so.
    pub fn setup(&self, storage: Storage, blocks: Blocks) -> Setup {
        let half_weights = storage == Storage::Half;
        let half_sums = half_weights && self.half_partial_sums;
        Setup { half_weights, half_sums, blocks, ..Setup::PLAIN }
    }

    /// The first of some plans for a kernel whose workspace is within the limit, or else the
    /// leanest, which the planner then reports. There must be one, and later ones are made lazily.
    pub fn first_that_fits<T>(
        &self,
        plans: impl Iterator<Item = Result<T>>,
        workspace_bytes: impl Fn(&T) -> usize,
    ) -> Result<T> {
        let mut too_large = Vec::new();
        for plan in plans {
            let plan = plan?;
            if self.workspace_limit_bytes.is_none_or(|limit| workspace_bytes(&plan) <= limit) {
                return Ok(plan);
            }
            too_large.push(plan);
        }
        Ok(too_large.into_iter().min_by_key(workspace_bytes).expect("there is a plan"))
    }
}
