//! The plans that a session keeps, bounded in number.

use std::sync::Arc;

use crate::fork::Lock;
use crate::schedule::Plan;
use crate::tensor::Tensor;

pub struct PlanCache {
    capacity: usize,
    /// The most recently used comes last.
    plans: Lock<Vec<Arc<Plan>>>,
}

impl PlanCache {
    pub fn new(capacity: usize) -> Self {
        Self { capacity, plans: Lock::default() }
    }

    /// The plan for such inputs, which becomes the most recently used.
    pub fn find(&self, inputs: &[Tensor]) -> Option<Arc<Plan>> {
        self.plans.with(|plans| {
            let position = plans.iter().rposition(|plan| plan.accepts(inputs))?;
            plans[position..].rotate_left(1);
            plans.last().cloned()
        })
    }

    pub fn latest(&self) -> Option<Arc<Plan>> {
        self.plans.with(|plans| plans.last().cloned())
    }

    pub fn insert(&self, plan: Arc<Plan>) {
        let evicted = self.plans.with(|plans| {
            // Two threads that meet a new shape together both plan it.
            let twin = plans.iter().position(|other| other.input_types().eq(plan.input_types()));
            plans.push(plan);
            twin.or((plans.len() > self.capacity).then_some(0))
                .map(|position| plans.remove(position))
        });
        // This may call the host's allocator, which must not happen under the lock.
        drop(evicted);
    }
}
