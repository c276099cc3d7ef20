//! The standard library's mutex, without poisoning: a panic ends its call, and not the handle.
//!
//! `parking_lot`'s would not do. Its waiters share one table, which a child may inherit locked.

use std::sync::{self, MutexGuard, PoisonError};

/// For the threads of one call. What outlives a call is kept in a [`crate::fork::Lock`].
#[derive(Debug, Default)]
pub struct Mutex<T>(sync::Mutex<T>);

impl<T> Mutex<T> {
    pub const fn new(value: T) -> Self {
        Self(sync::Mutex::new(value))
    }

    pub fn lock(&self) -> MutexGuard<'_, T> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn get_mut(&mut self) -> &mut T {
        self.0.get_mut().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn into_inner(self) -> T {
        self.0.into_inner().unwrap_or_else(PoisonError::into_inner)
    }
}
