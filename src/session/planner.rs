//! Makes the plans of one segment of a network, and keeps the latest.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use super::SessionOptions;
use super::cache::PlanCache;
use super::signature::Signature;
use crate::context::Context;
use crate::error::Result;
use crate::graph::{Content, Program, Rewrites};
use crate::log::{self, log};
use crate::memory::Ration;
use crate::schedule::{self, Plan, PlanOptions};

/// What all of a session's planners share.
pub struct Planning {
    /// The threads that one kernel has.
    pub context: Context,
    pub options: SessionOptions,
    pub plans_made: AtomicU64,
}

pub struct Planner {
    planning: Arc<Planning>,
    program: Program,
    pub is_deciding: Vec<bool>,
    pub cache: PlanCache,
}

impl Planner {
    pub fn new(planning: &Arc<Planning>, program: Program, is_deciding: Vec<bool>) -> Self {
        // A batch that is split may need a second plan for its last rows.
        let least = if planning.options.splits_batches() { 2 } else { 1 };
        let cache = PlanCache::new(planning.options.plan_cache_size.max(least));
        Self { planning: planning.clone(), program, is_deciding, cache }
    }

    pub fn plan(&self, inputs: &Signature) -> Result<Arc<Plan>> {
        if let Some(plan) = self.cache.find(inputs) {
            return Ok(plan);
        }
        let make = || self.rationed(|| self.make(inputs));
        let plan = Arc::new(log::verbose_if(self.planning.options.verbose, make)?);
        self.planning.plans_made.fetch_add(1, Ordering::Relaxed);
        self.cache.insert(inputs, plan.clone())?;
        Ok(plan)
    }

    pub fn with_shapes(&self, inputs: &Signature) -> Result<Program> {
        let context = &self.planning.context;
        self.rationed(|| self.program.with_shapes(context, inputs.contents(context)?))
    }

    /// Planning computes all that follows from shapes and deciding values, which may be of any size.
    fn rationed<T>(&self, body: impl FnOnce() -> T) -> T {
        let limit_bytes = self.planning.options.memory_limit_bytes.unwrap_or(usize::MAX);
        Ration::current().unwrap_or(Ration { limit_bytes, held_bytes: 0 }).apply(body)
    }

    fn make(&self, inputs: &Signature) -> Result<Plan> {
        log!(Debug, "planning for {inputs}");
        let Planning { context, options, .. } = &*self.planning;
        let mut program = self.program.with_shapes(context, inputs.contents(context)?)?;
        // A deciding input is a constant now. Another takes its place among the inputs.
        for (index, input) in inputs.types().enumerate().filter(|&(i, _)| self.is_deciding[i]) {
            program.inputs[index] = program.add_value("", Content::typed(input));
        }
        program.prune();
        schedule::keep_memory_low(&mut program);
        let rewrites = Rewrites { chain: options.reuse_memory, ..Rewrites::ALL };
        let program = program.simplify(context, rewrites)?.fuse(context, rewrites)?;
        let options = PlanOptions { reuse_memory: options.reuse_memory, ..Default::default() };
        Plan::new(context, &program, &options)
    }
}
