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
        let cache = PlanCache::new(planning.options.plan_cache_size);
        Self { planning: planning.clone(), program, is_deciding, cache }
    }

    pub fn plan(&self, inputs: &Signature) -> Result<Arc<Plan>> {
        if let Some(plan) = self.cache.find(inputs) {
            return Ok(plan);
        }
        let plan = Arc::new(log::verbose_if(self.planning.options.verbose, || self.make(inputs))?);
        self.planning.plans_made.fetch_add(1, Ordering::Relaxed);
        self.cache.insert(inputs, plan.clone());
        Ok(plan)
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
        let program = program.simplify(context, Rewrites::ALL)?.fuse(context, Rewrites::ALL)?;
        let options = PlanOptions { reuse_memory: options.reuse_memory, ..Default::default() };
        Plan::new(context, &program, &options)
    }
}
