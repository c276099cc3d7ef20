"""The CPU's tests of convolution's results, with the work done on the GPU."""

import pytest
import redirection
import test_conv
from gpu import IS_SMALL


@pytest.fixture(autouse=True)
def redirected(monkeypatch):
    redirection.convolutions(monkeypatch)
    if IS_SMALL:
        cases = test_conv.cases

        def fewer(operator, count, *arguments, **keywords):
            return cases(operator, max(count // 7, 1), *arguments, **keywords)

        monkeypatch.setattr(test_conv, "cases", fewer)


TestConv = redirection.adopted(
    test_conv,
    """
    one_shot_calls_are_exact
    split_k_applies_the_epilogue_once
    half_precision_sums_in_float32
    integers_are_exact_over_their_whole_range
    integers_are_requantised_to_even_and_saturate
    c_may_be_the_output_or_a_broadcast_and_is_unread_without_beta
    nchw
    any_strides
    """,
    large="each_direct_algorithm_is_exact the_activation_follows_the_bias",
)
