//! The plans that a session keeps, bounded in number.

use std::sync::Arc;

use super::signature::Signature;
use crate::error::Result;
use crate::fork::Lock;
use crate::schedule::Plan;

pub struct PlanCache {
    capacity: usize,
    /// The most recently used comes last.
    plans: Lock<Vec<(Signature, Arc<Plan>)>>,
}

impl PlanCache {
    pub fn new(capacity: usize) -> Self {
        Self { capacity, plans: Lock::default() }
    }

    /// The plan for such inputs, which becomes the most recently used.
    pub fn find(&self, inputs: &Signature) -> Option<Arc<Plan>> {
        self.plans.with(|plans| {
            let position = plans.iter().rposition(|(known, _)| known == inputs)?;
            plans[position..].rotate_left(1);
            Some(plans.last()?.1.clone())
        })
    }

    pub fn latest(&self) -> Option<Arc<Plan>> {
        self.plans.with(|plans| Some(plans.last()?.1.clone()))
    }

    pub fn count(&self) -> usize {
        self.plans.with(|plans| plans.len())
    }

    pub fn insert(&self, inputs: &Signature, plan: Arc<Plan>) -> Result<()> {
        let entry = (inputs.compact()?, plan);
        let evicted = self.plans.with(|plans| {
            // Two threads that meet a new shape together both plan it.
            let twin = plans.iter().position(|(known, _)| known == inputs);
            plans.push(entry);
            twin.or((plans.len() > self.capacity).then_some(0))
                .map(|position| plans.remove(position))
        });
        // This may call the host's allocator, which must not happen under the lock.
        drop(evicted);
        Ok(())
    }
}
