//! Plans against the `f64` reference, on every instruction set, with a guard page at each buffer.

mod case;
mod families;
mod properties;
mod refusals;
mod tensors;
