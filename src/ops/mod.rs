//! Operators: for each, its shape rule, the layouts that it works in, and its kernel.
//!
//! Each file holds one family and lists its members in `DEFINITIONS`.

mod activation;
mod activation_gradient;
mod arithmetic;
mod attributes;
mod batch_norm;
mod builder;
mod cast;
mod composite;
mod concat;
mod constant;
mod conv;
mod conv_choice;
mod conv_gradient;
mod conv_transpose;
mod custom;
mod dropout;
mod eager;
mod elementwise;
mod evaluate;
mod gather;
mod gradient;
mod grouping;
mod halves;
mod image;
mod indices;
mod inputs;
mod loss;
#[cfg(test)]
mod manual;
mod matmul;
mod normalize;
mod normalize_gradient;
mod operator;
mod pad;
mod pool;
mod pool_gradient;
mod recurrent;
mod reduce;
mod reference;
mod reshape;
mod resize;
mod scalar;
mod scatter;
mod segment;
mod squared_error;
mod suppression;
mod table;
mod tuning;
mod view;
mod volume;

pub use attributes::Attribute;
pub use custom::{Buffers, CustomOperator, Saved};
pub use inputs::TensorType;
pub use table::operators;
pub use tuning::Kernels;

pub(crate) use activation::Unary;
pub(crate) use arithmetic::Arithmetic;
pub(crate) use attributes::Attributes;
pub(crate) use batch_norm::{BatchNorm, TrainingNorm};
pub(crate) use cast::{Cast, Relayout};
pub(crate) use constant::fixed;
pub(crate) use conv::Conv;
pub(crate) use custom::Custom;
pub(crate) use evaluate::evaluate;
pub(crate) use gradient::{Backward, Builder, zeros};
pub(crate) use halves::{Halves, converted, infer};
pub(crate) use inputs::{Inputs, Operand};
pub(crate) use operator::{Io, Kernel, Operator, Placement, Recomputation, Site, View, next_copy};
pub(crate) use pad::Pad;
pub(crate) use recurrent::{Element, Recurrence, Sequence, State};
pub(crate) use table::{NodeSpec, build, ensure_supported};
pub(crate) use tuning::Tuning;
