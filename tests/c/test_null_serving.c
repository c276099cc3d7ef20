// Gives NULL for each pointer of the functions for long-running sessions.

#include "network.h"

#define REFUSES(call, name) INVALID(call, name " is NULL")

static tenon_session *session;

static void runs_refuse_null(void) {
    tenon_tensor_map *inputs = network_inputs(1), *map;
    tenon_run_options_init(NULL, sizeof(tenon_run_options));
    REFUSES(tenon_session_run_with(NULL, inputs, NULL, &map), "session");
    REFUSES(tenon_session_run_with(session, NULL, NULL, &map), "inputs");
    REFUSES(tenon_session_run_with(session, inputs, NULL, NULL), "out_outputs");
    REFUSES(tenon_session_allocate_outputs(NULL, inputs, &map), "session");
    REFUSES(tenon_session_allocate_outputs(session, NULL, &map), "inputs");
    REFUSES(tenon_session_allocate_outputs(session, inputs, NULL), "out_outputs");
    REFUSES(tenon_session_intermediates(NULL, inputs, &map), "session");
    REFUSES(tenon_session_intermediates(session, NULL, &map), "inputs");
    REFUSES(tenon_session_intermediates(session, inputs, NULL), "out_values");
    OK(tenon_session_run_with(session, inputs, NULL, &map));
    check_outputs(map, 1);
    tenon_tensor_map_destroy(map);
    tenon_tensor_map_destroy(inputs);
}

static void tokens_refuse_null(void) {
    tenon_cancel_token_destroy(NULL);
    REFUSES(tenon_cancel_token_create(NULL), "out_token");
    REFUSES(tenon_cancel_token_cancel(NULL), "token");
    REFUSES(tenon_cancel_token_reset(NULL), "token");
}

static void statistics_refuse_null(void) {
    DEFAULTS(tenon_run_statistics, counts);
    DEFAULTS(tenon_memory_statistics, memory);
    tenon_run_statistics_init(NULL, sizeof counts);
    REFUSES(tenon_session_run_statistics(NULL, &counts), "session");
    REFUSES(tenon_session_run_statistics(session, NULL), "out_statistics");
    REFUSES(tenon_session_memory_statistics(NULL, TENON_MEMORY_HOST, &memory), "session");
    REFUSES(tenon_session_memory_statistics(session, TENON_MEMORY_HOST, NULL), "out_statistics");
    REFUSES(tenon_session_reset_memory_peaks(NULL), "session");
    REFUSES(tenon_session_release_unused_memory(NULL), "session");
    REFUSES(tenon_session_save_shape_ranges(NULL, "ranges.json"), "session");
    REFUSES(tenon_session_save_shape_ranges(session, NULL), "path");
}

static void graphs_within_nodes_refuse_null(void) {
    tenon_graph *graph = network_graph();
    tenon_node *node;
    OK(tenon_node_create("Loop", NULL, &node));
    REFUSES(tenon_node_set_graph(NULL, "body", graph), "node");
    REFUSES(tenon_node_set_graph(node, NULL, graph), "name");
    REFUSES(tenon_node_set_graph(node, "body", NULL), "value");
    tenon_node_destroy(node);
    tenon_graph_destroy(graph);
}

int main(void) {
    session = network_session(NULL);
    RUN(runs_refuse_null);
    RUN(tokens_refuse_null);
    RUN(statistics_refuse_null);
    RUN(graphs_within_nodes_refuse_null);
    tenon_session_destroy(session);
    return 0;
}
