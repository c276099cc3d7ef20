//! Custom operators
//!
//! Your own kernels run as nodes, in sessions and in schedulers. Their results must follow from
//! their inputs alone: a node that no output depends on does not run.

use std::ffi::c_void;
use std::ptr;
use std::sync::Arc;

use super::dtype::{self, tenon_dtype};
use super::ffi;
use super::node::tenon_node;
use super::sized::{self, Growable};
use super::status::{self, TENON_OK, guard, tenon_status};
use super::tensor::tenon_tensor_info;
use super::user_data::{UserData, tenon_release_fn};
use crate::error::{Result, bail, ensure, error};
use crate::tensor::checked_shape;
use crate::{Buffers, CustomOperator, Saved, TensorType};

/// The operands of one call of a callback. They are contiguous, and are lent, like the call
/// itself, only until the callback returns.
pub struct tenon_call {
    /// One for each role.
    lists: [List; 4],
    /// For `infer`, the outputs' types so far, which `lists` then lacks.
    inferred: Option<Vec<Option<TensorType>>>,
}

/// Which list an operand is in.
pub type tenon_role = i32;
pub const TENON_ROLE_INPUT: tenon_role = 0;
pub const TENON_ROLE_OUTPUT: tenon_role = 1;
/// In backward, there is one for each output of float32.
pub const TENON_ROLE_OUTPUT_GRADIENT: tenon_role = 2;
/// In backward, there is one for each input whose gradient is needed.
pub const TENON_ROLE_INPUT_GRADIENT: tenon_role = 3;

/// Any status but TENON_OK fails the plan or the run with that status, and with a message that
/// names the node. It goes on with the reason that the callback gave to tenon_set_last_error, or
/// that of a call of Tenon's that failed in it.
pub type tenon_operator_fn =
    Option<unsafe extern "C" fn(user_data: *mut c_void, call: *mut tenon_call) -> tenon_status>;

/// The callbacks of an operator.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct tenon_custom_operator {
    pub struct_size: usize,
    /// Checks the inputs, which have no data yet, and calls tenon_call_set_output for each output.
    /// If it is NULL, each output has the first input's dtype and shape.
    pub infer: tenon_operator_fn,
    /// Writes every element of the outputs.
    pub forward: tenon_operator_fn,
    /// Writes every element of the inputs' gradients. It is NULL if the operator has no gradient.
    pub backward: tenon_operator_fn,
    pub user_data: *mut c_void,
    pub release: tenon_release_fn,
}

// SAFETY: it holds only integers and pointers that may be NULL, without padding.
unsafe impl Growable for tenon_custom_operator {}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_custom_operator_init(
    callbacks: *mut tenon_custom_operator,
    struct_size: usize,
) {
    // SAFETY: the caller keeps the header's rules.
    unsafe { sized::init(callbacks, struct_size) }
}

/// Has a node run your operator. Its type is then only a label, and it may have no attributes.
/// `release` is called when the node, and every graph, session and scheduler made with it, is gone.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_node_set_custom_operator(
    node: *mut tenon_node,
    callbacks: *const tenon_custom_operator,
) -> tenon_status {
    guard(|| {
        // SAFETY: the caller keeps the header's rules.
        let (node, given) =
            unsafe { (ffi::borrow_mut(node, "node")?, sized::read(callbacks, "callbacks")?) };
        let tenon_custom_operator { infer, forward, backward, user_data, release, .. } = given;
        ensure!(forward.is_some(), InvalidArgument, "callbacks->forward is NULL");
        let user_data = UserData::new(user_data, release);
        user_data.adopt();
        node.0.custom = Some(Arc::new(Foreign { infer, forward, backward, user_data }));
        Ok(())
    })
}

/// Counts the places in a list, the empty ones included.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_call_count(
    call: *const tenon_call,
    role: tenon_role,
    out_count: *mut usize,
) -> tenon_status {
    guard(|| {
        // SAFETY: the caller keeps the header's rules.
        let (call, out) =
            unsafe { (ffi::borrow(call, "call")?, ffi::out(out_count, "out_count")?) };
        out.set(call.types(role)?.len());
        Ok(())
    })
}

/// Describes an operand, with NULL for its strides. The dtype of an empty place, such as an input
/// that the node leaves out, is TENON_DTYPE_UNKNOWN.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_call_describe(
    call: *const tenon_call,
    role: tenon_role,
    index: usize,
    out_info: *mut tenon_tensor_info,
) -> tenon_status {
    guard(|| {
        // SAFETY: the caller keeps the header's rules.
        let (call, out) =
            unsafe { (ffi::borrow(call, "call")?, sized::out(out_info, "out_info")?) };
        let info = call.type_at(role, index)?.map(|found| tenon_tensor_info {
            data: call.address(role, index),
            shape: found.shape.as_ptr().cast(),
            rank: found.shape.len(),
            dtype: found.dtype as tenon_dtype,
            read_only: (!call.lists[role as usize].is_writable).into(),
            ..Default::default()
        });
        out.set(info.unwrap_or_default());
        Ok(())
    })
}

/// Gives an operand's elements as a plain array, with their count, or NULL and 0 for an empty
/// place. It fails if they are not of `dtype`. Write only to the callback's results.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_call_data(
    call: *const tenon_call,
    role: tenon_role,
    index: usize,
    dtype: tenon_dtype,
    out_data: *mut *mut c_void,
    out_count: *mut usize,
) -> tenon_status {
    // A kernel calls this for every operand, so the usual case, which cannot fail, skips the guard.
    if is_usable(call) && is_usable(out_data) && is_usable(out_count) {
        // SAFETY: the caller keeps the header's rules.
        if let Some((data, count)) = unsafe { &*call }.elements(role, index, dtype) {
            // SAFETY: as above.
            unsafe { (out_data.write(data), out_count.write(count)) };
            return TENON_OK;
        }
    }
    guard(|| {
        // SAFETY: the caller keeps the header's rules.
        let (call, out_data, out_count) = unsafe {
            let call = ffi::borrow(call, "call")?;
            (call, ffi::out(out_data, "out_data")?, ffi::out(out_count, "out_count")?)
        };
        ensure!(call.inferred.is_none(), InvalidArgument, "operands have no data in infer");
        if let Some(found) = call.type_at(role, index)? {
            let (name, wanted) = (ROLES[role as usize], dtype::dtype(dtype)?);
            bail!(InvalidArgument, "{name}[{index}] holds {}; expected {wanted}", found.dtype);
        }
        out_data.set(ptr::null_mut());
        out_count.set(0);
        Ok(())
    })
}

fn is_usable<T>(pointer: *const T) -> bool {
    !pointer.is_null() && pointer.is_aligned()
}

/// In infer, gives an output its dtype and shape.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_call_set_output(
    call: *mut tenon_call,
    index: usize,
    dtype: tenon_dtype,
    shape: *const i64,
    rank: usize,
) -> tenon_status {
    guard(|| {
        // SAFETY: the caller keeps the header's rules.
        let (call, shape) =
            unsafe { (ffi::borrow_mut(call, "call")?, ffi::axes(shape, rank, "shape")?) };
        let Some(outputs) = &mut call.inferred else {
            bail!(InvalidArgument, "an output's dtype and shape can be set only in infer")
        };
        ffi::at(outputs, index, "outputs")?;
        let (dtype, shape) = (dtype::dtype(dtype)?, checked_shape(shape)?);
        outputs[index] = Some(TensorType { dtype, shape });
        Ok(())
    })
}

const ROLES: [&str; 4] = ["inputs", "outputs", "output gradients", "input gradients"];

/// Borrowed operands. They are pointers because a handle's type can have no lifetime.
#[derive(Clone, Copy)]
struct List {
    types: *const [Option<TensorType>],
    addresses: *const [*const u8],
    is_writable: bool,
}

impl List {
    const EMPTY: Self = Self { types: &[], addresses: &[], is_writable: false };

    fn of(buffers: &Buffers, is_writable: bool) -> Self {
        Self { types: buffers.types(), addresses: buffers.addresses(), is_writable }
    }
}

impl tenon_call {
    fn types(&self, role: tenon_role) -> Result<&[Option<TensorType>]> {
        match (role, &self.inferred) {
            (TENON_ROLE_OUTPUT, Some(outputs)) => Ok(outputs),
            (
                TENON_ROLE_INPUT
                | TENON_ROLE_OUTPUT
                | TENON_ROLE_OUTPUT_GRADIENT
                | TENON_ROLE_INPUT_GRADIENT,
                _,
                // SAFETY: a call ends before the method of `Foreign` that lent it the lists.
            ) => Ok(unsafe { &*self.lists[role as usize].types }),
            _ => bail!(InvalidArgument, "role is {role}; expected one such as TENON_ROLE_INPUT"),
        }
    }

    fn type_at(&self, role: tenon_role, index: usize) -> Result<Option<&TensorType>> {
        Ok(ffi::at(self.types(role)?, index, ROLES[role as usize])?.as_ref())
    }

    /// An operand's address and count, if it has data of that dtype. This never panics.
    fn elements(
        &self,
        role: tenon_role,
        index: usize,
        dtype: tenon_dtype,
    ) -> Option<(*mut c_void, usize)> {
        let list = self.lists.get(role as usize)?;
        // SAFETY: as for the types.
        let (types, addresses) = unsafe { (&*list.types, &*list.addresses) };
        let found =
            types.get(index)?.as_ref().filter(|found| found.dtype as tenon_dtype == dtype)?;
        let count = found.shape.iter().copied().fold(1, usize::wrapping_mul);
        Some((addresses.get(index)?.cast_mut().cast(), count))
    }

    /// `role` has been checked.
    fn address(&self, role: tenon_role, index: usize) -> *mut c_void {
        // SAFETY: as for the types.
        let addresses = unsafe { &*self.lists[role as usize].addresses };
        addresses.get(index).map_or(ptr::null_mut(), |address| address.cast_mut().cast())
    }
}

struct Foreign {
    infer: tenon_operator_fn,
    forward: tenon_operator_fn,
    backward: tenon_operator_fn,
    user_data: UserData,
}

impl Foreign {
    fn run(&self, callback: tenon_operator_fn, name: &str, call: &mut tenon_call) -> Result<()> {
        let callback = callback.ok_or_else(|| error!(Unsupported, "it has no {name}"))?;
        // SAFETY: the host gave this function for this pointer.
        status::call_host(name, || unsafe { callback(self.user_data.pointer(), call) })
    }
}

impl CustomOperator for Foreign {
    fn infer(&self, inputs: &[Option<TensorType>], outputs: usize) -> Result<Vec<TensorType>> {
        if self.infer.is_none() {
            let Some(Some(first)) = inputs.first() else {
                bail!(InvalidArgument, "it has neither a first input nor infer to give its shapes")
            };
            return Ok(vec![first.clone(); outputs]);
        }
        let lists = [List { types: inputs, ..List::EMPTY }, List::EMPTY, List::EMPTY, List::EMPTY];
        let mut call = tenon_call { lists, inferred: Some(vec![None; outputs]) };
        self.run(self.infer, "infer", &mut call)?;
        let unset = |index| error!(InvalidArgument, "its infer gave output {index} no shape");
        let inferred = call.inferred.into_iter().flatten().enumerate();
        inferred.map(|(index, output)| output.ok_or_else(|| unset(index))).collect()
    }

    fn forward(&self, inputs: &Buffers, outputs: &mut Buffers) -> Result<()> {
        let lists = [List::of(inputs, false), List::of(outputs, true), List::EMPTY, List::EMPTY];
        self.run(self.forward, "forward", &mut tenon_call { lists, inferred: None })
    }

    fn has_backward(&self) -> bool {
        self.backward.is_some()
    }

    fn backward(&self, saved: &Saved, input_gradients: &mut Buffers) -> Result<()> {
        let lists = [
            List::of(&saved.inputs, false),
            List::of(&saved.outputs, false),
            List::of(&saved.output_gradients, false),
            List::of(input_gradients, true),
        ];
        self.run(self.backward, "backward", &mut tenon_call { lists, inferred: None })
    }
}
