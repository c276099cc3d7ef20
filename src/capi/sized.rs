//! Structs that begin with `struct_size`, which the caller may know in an older or newer form.

use std::ptr::{self, NonNull};
use std::slice;

use super::ffi;
use super::status::guard;
use crate::error::{Result, ensure};

/// Every version of a struct ends on a multiple of this, and no field straddles one.
const STEP: usize = size_of::<usize>();

/// No struct will grow this large, so a larger size is memory that `_init` never saw.
const LARGEST: usize = 4096;

/// A struct that may gain fields at its end. `default()` gives what `_init` writes.
///
/// # Safety
/// It must be `repr(C)`, begin with `struct_size: usize`, have no padding, and be valid with any
/// bytes in it. List it in the test below, which pins its layout.
pub unsafe trait Growable: Copy + Default {}

fn check_size<T>(size: usize, name: &str) -> Result<()> {
    ensure!(
        (STEP..=LARGEST).contains(&size) && size.is_multiple_of(STEP),
        InvalidArgument,
        "{name}->struct_size is {size}; expected a sizeof, such as {}, set by its _init function",
        size_of::<T>()
    );
    Ok(())
}

/// The caller's struct, with a size that has been checked.
pub struct Place<T> {
    start: NonNull<T>,
    size: usize,
}

impl<T: Growable> Place<T> {
    /// Fills in the fields that both sides know, apart from `struct_size`.
    pub fn set(self, value: T) {
        let (from, to) = (ptr::from_ref(&value).cast::<u8>(), self.start.as_ptr().cast::<u8>());
        let size = self.size.min(size_of::<T>());
        // SAFETY: both structs have at least `size` bytes, and that is at least `STEP`.
        unsafe { to.add(STEP).copy_from_nonoverlapping(from.add(STEP), size - STEP) };
    }
}

/// A struct for Tenon to fill in.
pub unsafe fn out<T: Growable>(place: *mut T, name: &str) -> Result<Place<T>> {
    let start = ffi::non_null(place, name)?;
    // SAFETY: the caller vouches for the pointer, and every version has this field.
    let size = unsafe { start.cast::<usize>().read() };
    check_size::<T>(size, name)?;
    Ok(Place { start, size })
}

/// Copies the caller's struct, with defaults for the fields that it lacks.
pub unsafe fn read<T: Growable>(given: *const T, name: &str) -> Result<T> {
    // SAFETY: the caller vouches for `struct_size` bytes, and nothing is written to them.
    let bytes = unsafe {
        let Place { start, size } = out(given.cast_mut(), name)?;
        slice::from_raw_parts(start.as_ptr().cast::<u8>(), size)
    };
    let (known, unknown) = bytes.split_at(bytes.len().min(size_of::<T>()));
    ensure!(
        unknown.iter().all(|&byte| byte == 0),
        Unsupported,
        "{name} sets a field past its first {} bytes, which Tenon {} does not know",
        known.len(),
        env!("CARGO_PKG_VERSION")
    );
    let mut value = T::default();
    // SAFETY: the bytes fit, and any are valid.
    unsafe { (&raw mut value).cast::<u8>().copy_from_nonoverlapping(known.as_ptr(), known.len()) };
    Ok(value)
}

/// As [`read`], but NULL is allowed.
pub unsafe fn read_optional<T: Growable>(given: *const T, name: &str) -> Result<Option<T>> {
    // SAFETY: the caller vouches for the pointer.
    (!given.is_null()).then(|| unsafe { read(given, name) }).transpose()
}

/// The body of every `_init` function.
pub unsafe fn init<T: Growable>(place: *mut T, size: usize) {
    guard(|| {
        let start = ffi::non_null(place, "the struct")?;
        if size >= STEP {
            // SAFETY: the caller vouches for `size` bytes. A bad size is recorded too, so that the
            // call which gets the struct, and can return a status, refuses it.
            unsafe { start.cast::<usize>().write(size) };
        }
        check_size::<T>(size, "the struct")?;
        // SAFETY: as above.
        unsafe { start.cast::<u8>().add(STEP).write_bytes(0, size - STEP) };
        Place { start, size }.set(T::default());
        Ok(())
    });
}

#[cfg(test)]
mod tests {
    use std::mem::offset_of;

    use crate::capi::buffer::{tenon_buffer_info, tenon_buffer_options};
    use crate::capi::context::{tenon_context_info, tenon_context_options};
    use crate::capi::conv_options::tenon_conv_options;
    use crate::capi::conv_plan::tenon_conv_plan_info;
    use crate::capi::conv_problem::tenon_conv_problem;
    use crate::capi::conv_run::tenon_conv_arguments;
    use crate::capi::csr::{tenon_csr_build_options, tenon_csr_info, tenon_csr_options};
    use crate::capi::custom::tenon_custom_operator;
    use crate::capi::edges::tenon_csr_read_options;
    use crate::capi::host::{tenon_allocator, tenon_thread_pool};
    use crate::capi::inducer::tenon_hetero_hop;
    use crate::capi::loader::tenon_loader_options;
    use crate::capi::negative::{tenon_negative_pair_options, tenon_negative_sampler_options};
    use crate::capi::optimizer::{tenon_adam_options, tenon_sgd_options};
    use crate::capi::packed::tenon_packed_message_info;
    use crate::capi::packer::tenon_packer_options;
    use crate::capi::policy::tenon_buffer_policy;
    use crate::capi::profile::tenon_step_info;
    use crate::capi::queue::tenon_sample_queue_info;
    use crate::capi::sampler::tenon_neighbor_sampler_options;
    use crate::capi::schedule::{
        tenon_allocation_info, tenon_entry_info, tenon_planned_step_info, tenon_timing_info,
    };
    use crate::capi::scheduler_options::{tenon_forward_options, tenon_scheduler_options};
    use crate::capi::session::{tenon_memory_plan, tenon_value_info};
    use crate::capi::session_options::tenon_session_options;
    use crate::capi::session_run::tenon_run_options;
    use crate::capi::session_usage::tenon_run_statistics;
    use crate::capi::statistics::tenon_memory_statistics;
    use crate::capi::tensor::tenon_tensor_info;

    /// Checks that the fields are at these offsets, with no padding between or after them.
    macro_rules! pin {
        ($type:ident, $size:literal: $($field:ident $offset:literal),+) => {
            assert_eq!(offset_of!($type, struct_size), 0);
            let (value, mut end) = ($type::default(), size_of::<usize>());
            $(
                assert_eq!([offset_of!($type, $field), end], [$offset; 2], stringify!($field));
                end += size_of_val(&value.$field);
            )+
            assert_eq!([size_of::<$type>(), end], [$size; 2], stringify!($type));
        };
    }

    /// Programs are compiled against these numbers. Add fields at the end; never change one.
    #[test]
    fn layouts_are_fixed_and_have_no_padding() {
        pin!(tenon_thread_pool, 32: parallel_for 8, user_data 16, release 24);
        pin!(tenon_allocator, 40: allocate 8, deallocate 16, user_data 24, release 32);
        pin!(tenon_context_options, 72: device_type 8, device_index 12, threads 16, isa 24,
            reserved 28, thread_pool 32, allocator 40, buffer_policy 48, stream 56,
            device_reserve_bytes 64);
        pin!(tenon_buffer_policy, 48: host_growth_factor 8, device_growth_factor 16,
            shrink_threshold 24, shrink_delay 32, restrict_pinned_memory 40, reserved 44);
        pin!(tenon_memory_statistics, 48: live_bytes 8, peak_bytes 16, live_allocations 24,
            peak_allocations 32, total_allocations 40);
        pin!(tenon_buffer_options, 24: buffer_policy 8, delay_shrinking 16, reserved 20);
        pin!(tenon_buffer_info, 40: data 8, size_bytes 16, capacity_bytes 24, is_borrowed 32,
            reserved 36);
        pin!(tenon_context_info, 40: device_type 8, device_index 12, threads 16, isa 24,
            reserved 28, stream 32);
        pin!(tenon_tensor_info, 56: data 8, shape 16, strides 24, rank 32, dtype 40, read_only 44,
            device_type 48, device_index 52);
        pin!(tenon_session_options, 176: plan_cache_size 8, winograd_budget_bytes 16,
            memory_limit_bytes 24, buffer_policy 32, shape_ranges_path 40, micro_batch_size 48,
            replicas 56, stages 64, micro_batches_in_flight 72, reuse_memory 80, fixed_size 84,
            collect_shape_ranges 88, verbose 92, disabled_passes 96, disabled_pass_count 104,
            workspace_limit_bytes 112, workspace_proportion 120, kernels 128, half_storage 132,
            half_partial_sums 136, cuda_graphs 140, excluded_operators 144,
            excluded_operator_count 152, device_reserve_bytes 160, allow_tf32 168, reserved 172);
        pin!(tenon_run_options, 24: outputs 8, cancel_token 16);
        pin!(tenon_run_statistics, 48: runs 8, plans_made 16, plans_kept 24, graphs_captured 32,
            graphs_replayed 40);
        pin!(tenon_sample_queue_info, 64: id 8, capacity 16, buffer_bytes 24, sending 32, ready 40,
            held 48, used_bytes 56);
        pin!(tenon_packer_options, 24: alignment 8, search_steps 16);
        pin!(tenon_packed_message_info, 40: layouts 8, layout_count 16, names 24, names_bytes 32);
        pin!(tenon_value_info, 40: name 8, shape 16, rank 24, dtype 32, has_shape 36);
        pin!(tenon_memory_plan, 40: peak_bytes 8, lower_bound_bytes 16, workspace_bytes 24,
            weight_bytes 32);
        pin!(tenon_step_info, 80: name 8, op_type 16, kernel 24, flops 32, seconds 40,
            start_seconds 48, micro_batch 56, replica 64, stage 72);
        pin!(tenon_conv_problem, 160: batch 8, height 16, width 24, channels 32, filters 40,
            filter_height 48, filter_width 56, pad_top 64, pad_bottom 72, pad_left 80, pad_right 88,
            stride_height 96, stride_width 104, dilation_height 112, dilation_width 120, groups 128,
            output_height 136, output_width 144, mode 152, reserved 156);
        pin!(tenon_conv_options, 88: op 8, algorithm 12, stride_support 16, split_k 20,
            split_k_slices 24, layout 32, dtype 36, output_dtype 40, input_zero_point 44,
            output_zero_point 48, allow_winograd 52, changing_weights 56, allow_tf32 60,
            autotune 64, reserved 68, tile_rows 72, tile_columns 80);
        pin!(tenon_conv_plan_info, 96: kernel 8, flops 16, workspace_bytes 24,
            packed_workspace_bytes 32, a_shape 40, b_shape 48, c_shape 56, split_k_slices 64,
            split_k 72, algorithm 76, a_dtype 80, b_dtype 84, c_dtype 88, reserved 92);
        pin!(tenon_conv_arguments, 80: a 8, b 16, packed_weights 24, c 32, bias 40, scales 48,
            alpha 56, beta 60, activation 64, activation_p 68, activation_q 72, reserved 76);
    }

    #[test]
    fn the_layouts_for_scheduling_are_fixed_too() {
        pin!(tenon_custom_operator, 48: infer 8, forward 16, backward 24, user_data 32, release 40);
        pin!(tenon_scheduler_options, 96: order 8, parallel 12, fuse 16, reuse_memory 20,
            wrap_around 24, plan_weights 28, poison 32, timing 36, training 40, allow_tf32 44,
            seed 48, winograd_budget_bytes 56, losses 64, loss_count 72, variables 80,
            variable_count 88);
        pin!(tenon_forward_options, 16: keep_shapes 8, inference 12);
        pin!(tenon_entry_info, 56: name 8, op_type 16, node 24, run 32, early 40, late 48);
        pin!(tenon_planned_step_info, 64: name 8, op_type 16, kernel 24, node 32, flops 40, time 48,
            is_backward 56, reserved 60);
        pin!(tenon_allocation_info, 48: name 8, offset 16, size_bytes 24, start 32, end 40);
        pin!(tenon_timing_info, 40: planned_step 8, thread 16, start_seconds 24, end_seconds 32);
    }

    #[test]
    fn the_optimizers_layouts_are_fixed() {
        pin!(tenon_sgd_options, 40: learning_rate 8, momentum 16, weight_decay 24, nesterov 32,
            reserved 36);
        pin!(tenon_adam_options, 56: learning_rate 8, beta1 16, beta2 24, epsilon 32,
            weight_decay 40, decoupled_decay 48, reserved 52);
    }

    #[test]
    fn the_layouts_for_sampling_are_fixed_too() {
        pin!(tenon_csr_options, 40: edge_ids 8, weights 16, times 24, column_count 32);
        pin!(tenon_csr_build_options, 72: edge_ids 8, weights 16, times 24, row_count 32,
            column_count 40, index_dtype 48, undirected 52, sort_rows 56, deduplicate 60,
            number_edges 64, reserved 68);
        pin!(tenon_csr_read_options, 120: separator 8, comment_marks 16, source_column 24,
            target_column 32, weight_column 40, time_column 48, skip_lines 56, node_count 64,
            header 72, undirected 76, bipartite 80, renumber 84, index_dtype 88, sort_rows 92,
            deduplicate 96, number_edges 100, progress 104, user_data 112);
        pin!(tenon_csr_info, 56: row_count 8, column_count 16, node_count 24, edge_count 32,
            has_sorted_rows 40, mode 44, device_type 48, device_index 52);
        pin!(tenon_neighbor_sampler_options, 48: seed 8, weighted 16, replace 20,
            keep_short_rows 24, temporal 28, latest 32, disjoint 36, edge_ids 40, reserved 44);
        pin!(tenon_negative_sampler_options, 16: seed 8);
        pin!(tenon_negative_pair_options, 24: trials 8, padding 16, exclude_self_loops 20);
        pin!(tenon_hetero_hop, 48: source_type 8, target_type 16, sources 24, neighbors 32,
            counts 40);
        pin!(tenon_loader_options, 56: node_type 8, times 16, batch_size 24, workers 32,
            prefetch 40, shuffle 48, drop_last 52);
    }
}
