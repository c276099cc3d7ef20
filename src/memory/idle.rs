//! Things with memory in them that wait between uses, such as arenas.

use std::sync::Arc;

use super::{Account, Spare};
use crate::fork::Lock;

/// A stack that any thread takes from and gives back to. A release of unused memory empties it.
pub struct Idle<T>(Arc<Lock<Vec<T>>>);

impl<T: Send + 'static> Idle<T> {
    pub fn new(account: &Account) -> Self {
        let items = Arc::new(Lock::default());
        account.track(Arc::<Lock<Vec<T>>>::downgrade(&items));
        Self(items)
    }

    /// The one that was used last, and so is likeliest to be in the cache.
    pub fn take(&self) -> Option<T> {
        self.0.with(Vec::pop)
    }

    pub fn put(&self, item: T) {
        self.0.with(|items| items.push(item));
    }
}

impl<T: Send> Spare for Lock<Vec<T>> {
    fn release(&self) {
        // They are dropped outside the lock, as that may call the host.
        drop(self.with(std::mem::take));
    }
}

impl<T: Send> Spare for Lock<Option<T>> {
    fn release(&self) {
        drop(self.with(Option::take));
    }
}
