"""The CPU's tests of sampling, which check against plain loops, with the work done on the GPU."""

import pytest
import redirection
import test_loader
import test_sampler
import test_sampling_laws
import test_sampling_parts
from test_sampler import large  # noqa: F401


@pytest.fixture(autouse=True)
def redirected(monkeypatch):
    redirection.sampling(monkeypatch)


TestSamplers = redirection.adopted(
    test_sampler,
    """
    draws_keep_their_law
    setting_the_seed_again_replays_the_samples
    edge_ids_come_when_stored_or_asked_for
    ids_beyond_32_bits_are_numbered
    strided_narrow_and_swapped_seeds_are_read_rightly
    a_refused_call_names_its_cause_and_changes_nothing
    a_batch_too_large_for_memory_is_an_error
    a_batch_of_many_chunks_is_right_on_several_threads
    """,
    large="""
    batches_keep_their_law_and_numbering
    batches_with_types_keep_their_law_and_numbering
    overlapping_calls_give_the_batches_of_calls_in_turn
    """,
)
TestParts = redirection.adopted(
    test_sampling_parts,
    """
    an_inducer_numbers_as_a_dict_does
    an_inducer_with_types_numbers_as_dicts_do
    a_refused_hop_leaves_the_numbering_as_it_was
    stitched_partitions_answer_as_the_whole_graph_does
    parts_that_do_not_fit_together_are_refused
    a_subgraph_has_every_edge_between_its_nodes
    negative_pairs_are_not_edges_and_do_not_depend_on_the_threads
    a_complete_or_empty_graph_has_no_negative_pairs
    probabilities_are_exact_when_a_node_may_be_expanded_at_several_hops
    one_hop_of_probabilities_between_two_types
    """,
    large="probabilities_on_a_tree_are_how_often_sampling_reaches_each_node",
)
TestLoader = redirection.adopted(
    test_loader,
    """
    a_graph_with_types
    a_batch_that_fails_raises_in_its_turn
    loaders_that_make_no_sense_are_refused
    """,
    large="epochs_are_the_calls_of_the_sampler",
)
TestLaws = redirection.adopted(
    test_sampling_laws,
    "",
    large="""
    sets_without_replacement
    pairs_with_replacement
    any_two_neighbours_come_together_equally_often
    weights_in_a_long_row
    light_edges_keep_their_proportions_once_heavy_ones_are_taken
    a_row_of_a_million_is_drawn_evenly
    hops_and_edge_types_are_independent
    negative_pairs_are_even_over_those_that_are_not_edges
    """,
)
