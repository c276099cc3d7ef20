"""The CPU's tests of sessions, which check against ONNX Runtime, with the work done on the GPU."""

import pytest
import redirection
import test_control_flow
import test_conv_transpose
import test_general_operators
import test_image_operators
import test_image_passes
import test_networks
import test_normalizations
import test_resize
import test_serving
import test_sessions
from test_networks import models  # noqa: F401


@pytest.fixture(autouse=True)
def redirected(monkeypatch):
    redirection.sessions(monkeypatch)


TestSessions = redirection.adopted(
    test_sessions,
    """
    every_form_of_a_model_runs
    any_array_is_an_input
    dlpack_tensors_are_inputs
    a_bfloat16_output_is_a_tensor
    outputs_outlive_their_session_and_later_runs
    an_output_never_shares_an_inputs_memory
    a_graph_keeps_its_constants_and_a_session_needs_none
    attributes_may_be_tensors_and_floats
    wrong_inputs_are_refused_and_the_session_goes_on
    threads_share_a_session
    """,
)
TestServing = redirection.adopted(
    test_serving,
    """
    the_cache_keeps_the_most_recently_used_plans
    without_reuse_every_value_can_be_read
    a_fixed_size_is_that_of_the_first_run_that_succeeds
    bound_outputs_are_written_in_place
    outputs_that_do_not_fit_are_refused_and_left_untouched
    what_cannot_be_split_is_refused
    """,
    large="shape_ranges_size_and_warm_the_next_load",
)
TestControlFlow = redirection.adopted(
    test_control_flow,
    """
    each_value_of_an_input_that_decides_a_shape_gets_a_plan
    computed_values_decide_shapes
    branches_read_the_values_around_them
    a_loop_ends_at_its_count_or_on_its_condition
    a_loop_of_no_turns_gives_copies_and_not_its_inputs
    a_scan_goes_along_any_axis_in_either_direction
    one_value_may_be_several_outputs_of_a_body
    faults_in_and_around_a_body_are_named
    """,
)
TestImages = redirection.adopted(test_image_operators, "pools")
TestTransposes = redirection.adopted(
    test_conv_transpose, "random_transposes output_shape_sets_the_padding"
)
TestResize = redirection.adopted(
    test_resize,
    "every_mode cropping_extrapolates axes_and_proportions other_ranks_dtypes_and_opsets",
)
TestNormalizations = redirection.adopted(
    test_normalizations,
    """
    rows_match
    a_large_mean_does_not_spoil_the_variance
    float64_keeps_its_precision
    softmax_keeps_nan_to_its_row
    """,
)
TestOperators = redirection.adopted(
    test_general_operators,
    """
    reductions_keep_their_dtype
    int64_and_float64_never_pass_through_float32
    every_dtype_casts_to_every_other
    elements_move_whatever_their_dtype_and_layout
    """,
)
TestPasses = redirection.adopted(
    test_image_passes,
    """
    scales_and_shifts_fold_into_the_weights
    activations_that_are_spelt_out_are_fused
    half_models_keep_their_dtype
    a_gate_with_a_residual_passes_over_the_image_once
    a_resize_takes_the_gate_of_its_addend
    """,
)
TestNetworks = redirection.adopted(test_networks, "", large="torchvision_classifiers_match")
