//! The copies that a run has made between devices, so that its later plans need not make them again.

use std::any::Any;
use std::sync::Weak;

use crate::device::Device;
use crate::tensor::{DType, Layout, Tensor};

/// A long loop's turns must not each search the copies of all those before.
const MOST_KEPT: usize = 64;

/// No tensor may change while it is known here. The most recently used comes last.
#[derive(Default)]
pub struct Copies(Vec<Entry>);

/// The original is not kept alive, and its copy goes some time after it does.
struct Entry {
    owner: Weak<dyn Any + Send + Sync>,
    elements: (usize, DType, Layout),
    copy: Tensor,
}

impl Copies {
    pub fn find(&mut self, original: &Tensor, device: Device) -> Option<Tensor> {
        let (owner, elements) = (original.weak_owner(), elements(original));
        let position = self.0.iter().position(|entry| {
            entry.owner.ptr_eq(&owner)
                && entry.elements == elements
                && entry.copy.device() == device
        })?;
        self.0[position..].rotate_left(1);
        Some(self.0.last()?.copy.clone())
    }

    pub fn note(&mut self, original: &Tensor, copy: Tensor) {
        if self.find(original, copy.device()).is_some() {
            return;
        }
        self.0.retain(|entry| entry.owner.strong_count() > 0);
        self.0.drain(..self.0.len().saturating_sub(MOST_KEPT - 1));
        self.0.push(Entry { owner: original.weak_owner(), elements: elements(original), copy });
    }
}

fn elements(tensor: &Tensor) -> (usize, DType, Layout) {
    (tensor.address(), tensor.dtype(), tensor.layout().clone())
}
