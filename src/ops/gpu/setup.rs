//! What all the plans of one session or scheduler on GPUs share.

use std::fmt;
use std::sync::atomic::AtomicU64;

use super::residents::Residents;
use crate::context::Context;

#[derive(Default)]
pub struct GpuSetup {
    /// That of each stage's GPU. There is at least one.
    pub contexts: Vec<Context>,
    pub allow_tf32: bool,
    /// Whether runs of steps are captured as CUDA graphs, and replayed.
    pub uses_graphs: bool,
    /// The operator types and the names of the nodes that stay on the CPU.
    pub excluded: Vec<String>,
    pub residents: Residents,
    pub graphs_captured: AtomicU64,
    pub graphs_replayed: AtomicU64,
}

impl GpuSetup {
    pub fn excludes(&self, name: &str, op_type: &str) -> bool {
        let is_named = |given: &String| given == name || op_type.split('+').any(|it| it == given);
        self.excluded.iter().any(is_named)
    }
}

impl fmt::Debug for GpuSetup {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("GpuSetup").field("contexts", &self.contexts).finish_non_exhaustive()
    }
}
