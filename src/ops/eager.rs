//! Operators whose outputs' shapes are known only once they have run, such as `NonZero`.
//!
//! No plan can hold one, so a session cuts its program there, and plans what follows afterwards.

use std::fmt::Debug;

use super::operator::Operator;
use super::table::{Built, built};
use super::{Halves, Inputs, TensorType};
use crate::context::Context;
use crate::error::{Result, bail};
use crate::tensor::Tensor;

pub trait Eager: Debug + Send + Sync + 'static {
    /// Checks the inputs, which are contiguous and aligned, and allocates and computes the outputs.
    fn compute(&self, context: &Context, inputs: &[Option<Tensor>]) -> Result<Vec<Tensor>>;

    /// As [`Operator::halves`], but by default it gets its inputs as they are.
    fn halves(&self) -> Halves {
        Halves::Exact
    }
}

pub fn built_eager(operator: impl Eager) -> Built {
    built(Unplanned(Box::new(operator)))
}

#[derive(Debug)]
struct Unplanned(Box<dyn Eager>);

impl Operator for Unplanned {
    fn as_eager(&self) -> Option<&dyn Eager> {
        Some(&*self.0)
    }

    fn halves(&self) -> Halves {
        self.0.halves()
    }

    fn infer(&self, _: &Inputs) -> Result<Vec<TensorType>> {
        bail!(Unsupported, "its outputs' shapes depend on its inputs' values; run it in a session")
    }
}
