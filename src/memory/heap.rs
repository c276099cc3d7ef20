//! All that allocation needs: a source of blocks, an account to count them in, and a policy.

use std::sync::Arc;

use super::{Account, Allocator, BufferPolicy, HeldPolicy};
use crate::error::Result;

/// Where a context's buffers come from.
#[derive(Clone)]
pub struct Heap {
    pub allocator: Arc<dyn Allocator>,
    pub account: Arc<Account>,
    policy: HeldPolicy,
    /// Whether its policy is the process's default, however that changes.
    follows_default: bool,
}

impl Heap {
    /// Without a policy it takes the process's default.
    pub fn new(allocator: Arc<dyn Allocator>, policy: Option<BufferPolicy>) -> Result<Self> {
        let policy = policy.map_or_else(HeldPolicy::inherited, HeldPolicy::own)?;
        Ok(Self { allocator, account: Account::new(None), policy, follows_default: false })
    }

    /// For the process's own context, through which new handles get the default of their time.
    pub fn following_default(self) -> Self {
        Self { follows_default: true, ..self }
    }

    /// The same heap for a new handle, whose policy stays as it is now.
    pub fn for_handle(&self) -> Self {
        Self { policy: self.policy(), follows_default: false, ..self.clone() }
    }

    /// A heap with the same allocator and an account below this one's.
    pub fn child(&self, policy: Option<BufferPolicy>) -> Result<Self> {
        let (policy, account) = (self.policy_or(policy)?, Account::new(Some(&self.account)));
        Ok(Self { allocator: self.allocator.clone(), account, policy, follows_default: false })
    }

    /// The policy for a new handle to keep.
    pub fn policy(&self) -> HeldPolicy {
        // The default was read when the heap was made, and cannot fail after that.
        self.follows_default.then(HeldPolicy::inherited).and_then(Result::ok).unwrap_or(self.policy)
    }

    /// The same, unless the handle was given one.
    pub fn policy_or(&self, given: Option<BufferPolicy>) -> Result<HeldPolicy> {
        given.map_or_else(|| Ok(self.policy()), HeldPolicy::own)
    }

    /// The system's memory with the built-in policy.
    #[cfg(test)]
    pub fn for_tests() -> Self {
        Self::new(Arc::new(super::SystemAllocator), Some(BufferPolicy::default())).unwrap()
    }
}
