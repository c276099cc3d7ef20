//! Optimisers

use super::ffi;
use super::scheduler::tenon_scheduler;
use super::sized::{self, Growable};
use super::status::{guard, tenon_status};
use super::tensor_map::tenon_tensor_map;
use crate::train::{AdamOptions, Optimizer, SgdOptions};

/// A rule for updating a scheduler's weights, with what it remembers of each by name. Its arithmetic
/// is PyTorch's. A call that fails changes neither its state nor any weight.
pub struct tenon_optimizer(Optimizer);

/// How stochastic gradient descent steps.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct tenon_sgd_options {
    pub struct_size: usize,
    /// By default 0.001.
    pub learning_rate: f64,
    /// How much of the last step's velocity carries on. By default none.
    pub momentum: f64,
    /// This much of each weight is added to its gradient. By default none.
    pub weight_decay: f64,
    /// Not 0 for a step to look ahead along the velocity, which needs momentum.
    pub nesterov: i32,
    /// Must stay 0.
    pub reserved: i32,
}

// SAFETY: it holds only numbers, without padding.
unsafe impl Growable for tenon_sgd_options {}

impl Default for tenon_sgd_options {
    fn default() -> Self {
        let SgdOptions { learning_rate, momentum, weight_decay, nesterov } = SgdOptions::default();
        Self {
            struct_size: size_of::<Self>(),
            learning_rate,
            momentum,
            weight_decay,
            nesterov: nesterov.into(),
            reserved: 0,
        }
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_sgd_options_init(
    options: *mut tenon_sgd_options,
    struct_size: usize,
) {
    // SAFETY: the caller keeps the header's rules.
    unsafe { sized::init(options, struct_size) }
}

/// How Adam steps.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct tenon_adam_options {
    pub struct_size: usize,
    /// By default 0.001.
    pub learning_rate: f64,
    /// How much of the gradient's running mean carries on. By default 0.9.
    pub beta1: f64,
    /// The same for its square. By default 0.999.
    pub beta2: f64,
    /// Added to the root of that square. By default 1e-8.
    pub epsilon: f64,
    /// This much of each weight is added to its gradient. By default none.
    pub weight_decay: f64,
    /// Not 0 for decay to shrink the weight itself instead, as in AdamW.
    pub decoupled_decay: i32,
    /// Must stay 0.
    pub reserved: i32,
}

// SAFETY: it holds only numbers, without padding.
unsafe impl Growable for tenon_adam_options {}

impl Default for tenon_adam_options {
    fn default() -> Self {
        let AdamOptions { learning_rate, beta1, beta2, epsilon, weight_decay, decoupled_decay } =
            AdamOptions::default();
        Self {
            struct_size: size_of::<Self>(),
            learning_rate,
            beta1,
            beta2,
            epsilon,
            weight_decay,
            decoupled_decay: decoupled_decay.into(),
            reserved: 0,
        }
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_adam_options_init(
    options: *mut tenon_adam_options,
    struct_size: usize,
) {
    // SAFETY: the caller keeps the header's rules.
    unsafe { sized::init(options, struct_size) }
}

/// Makes an optimiser for stochastic gradient descent.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_optimizer_create_sgd(
    options: *const tenon_sgd_options,
    out_optimizer: *mut *mut tenon_optimizer,
) -> tenon_status {
    guard(|| {
        // SAFETY: the caller keeps the header's rules.
        let (out, given) = unsafe {
            let out = ffi::out_handle(out_optimizer, "out_optimizer")?;
            (out, sized::read_optional(options, "options")?.unwrap_or_default())
        };
        sized::ensure_unreserved(given.reserved, "options")?;
        let tenon_sgd_options { learning_rate, momentum, weight_decay, .. } = given;
        let nesterov = given.nesterov != 0;
        let options = SgdOptions { learning_rate, momentum, weight_decay, nesterov };
        out.give(tenon_optimizer(Optimizer::sgd(options)?));
        Ok(())
    })
}

/// Makes an optimiser for Adam.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_optimizer_create_adam(
    options: *const tenon_adam_options,
    out_optimizer: *mut *mut tenon_optimizer,
) -> tenon_status {
    guard(|| {
        // SAFETY: the caller keeps the header's rules.
        let (out, given) = unsafe {
            let out = ffi::out_handle(out_optimizer, "out_optimizer")?;
            (out, sized::read_optional(options, "options")?.unwrap_or_default())
        };
        sized::ensure_unreserved(given.reserved, "options")?;
        let tenon_adam_options { learning_rate, beta1, beta2, epsilon, weight_decay, .. } = given;
        let decoupled_decay = given.decoupled_decay != 0;
        let options =
            AdamOptions { learning_rate, beta1, beta2, epsilon, weight_decay, decoupled_decay };
        out.give(tenon_optimizer(Optimizer::adam(options)?));
        Ok(())
    })
}

/// Frees an optimiser. A state that you got from it stays valid.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_optimizer_destroy(optimizer: *mut tenon_optimizer) {
    // SAFETY: the caller keeps the header's rules.
    unsafe { ffi::destroy(optimizer) }
}

/// Gives the learning rate of the next step.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_optimizer_learning_rate(
    optimizer: *const tenon_optimizer,
    out_learning_rate: *mut f64,
) -> tenon_status {
    guard(|| {
        // SAFETY: the caller keeps the header's rules.
        let (optimizer, out) = unsafe {
            let optimizer = ffi::borrow(optimizer, "optimizer")?;
            (optimizer, ffi::out(out_learning_rate, "out_learning_rate")?)
        };
        out.set(optimizer.0.learning_rate());
        Ok(())
    })
}

/// Changes it for the steps to come.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_optimizer_set_learning_rate(
    optimizer: *mut tenon_optimizer,
    learning_rate: f64,
) -> tenon_status {
    guard(|| {
        // SAFETY: the caller keeps the header's rules.
        unsafe { ffi::borrow_mut(optimizer, "optimizer") }?.0.set_learning_rate(learning_rate)
    })
}

/// Updates each of the scheduler's weights that `gradients` names, on the scheduler's threads, and
/// leaves the others alone. A gradient with other strides than its weight is copied first.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_optimizer_step(
    optimizer: *mut tenon_optimizer,
    scheduler: *mut tenon_scheduler,
    gradients: *const tenon_tensor_map,
) -> tenon_status {
    guard(|| {
        // SAFETY: the caller keeps the header's rules.
        let (optimizer, scheduler, gradients) = unsafe {
            (
                ffi::borrow_mut(optimizer, "optimizer")?,
                ffi::borrow_mut(scheduler, "scheduler")?,
                ffi::borrow_anywhere(gradients, "gradients")?,
            )
        };
        optimizer.0.step(&mut scheduler.scheduler, &gradients.tensors)
    })
}

/// Gives a read-only snapshot, which costs no copy unless it is still held at the next step. A
/// weight W that has been updated has "W.step", and then "W.momentum_buffer" if there is momentum,
/// or "W.exp_avg" and "W.exp_avg_sq" for Adam. The options are no part of it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_optimizer_state(
    optimizer: *const tenon_optimizer,
    out_state: *mut *mut tenon_tensor_map,
) -> tenon_status {
    guard(|| {
        // SAFETY: the caller keeps the header's rules.
        let (out, optimizer) = unsafe {
            (ffi::out_handle(out_state, "out_state")?, ffi::borrow(optimizer, "optimizer")?)
        };
        out.give(tenon_tensor_map::new(optimizer.0.state()?)?);
        Ok(())
    })
}

/// Replaces all of its state by a copy of one that suits its rule and the scheduler's weights. An
/// empty map starts it afresh.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_optimizer_load_state(
    optimizer: *mut tenon_optimizer,
    scheduler: *const tenon_scheduler,
    state: *const tenon_tensor_map,
) -> tenon_status {
    guard(|| {
        // SAFETY: the caller keeps the header's rules.
        let (optimizer, scheduler, state) = unsafe {
            (
                ffi::borrow_mut(optimizer, "optimizer")?,
                ffi::borrow(scheduler, "scheduler")?,
                ffi::borrow_anywhere(state, "state")?,
            )
        };
        optimizer.0.load_state(&scheduler.scheduler, &state.tensors)
    })
}
