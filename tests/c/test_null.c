// Gives NULL for each pointer of each function. run.sh checks that no function is missing here.

#include "network.h"

// A call that should set `handle` to NULL as it fails.
#define CLEARS(handle, call, name)        \
    do {                                  \
        handle = (void *)&handle;         \
        INVALID(call, name " is NULL");   \
        CHECK(handle == NULL);            \
    } while (0)

#define REFUSES(call, name) INVALID(call, name " is NULL")

static const int64_t shape[] = {2};
static tenon_tensor *tensor, *new_tensor;
static tenon_tensor_map *map, *new_map;
static tenon_node *node, *new_node;
static tenon_graph *graph, *new_graph;
static tenon_session *session, *new_session;
static tenon_profile *profile, *new_profile;
static size_t count;
static const char *text;

static void destroy_and_init_accept_null(void) {
    tenon_context_destroy(NULL);
    tenon_tensor_destroy(NULL);
    tenon_tensor_map_destroy(NULL);
    tenon_node_destroy(NULL);
    tenon_graph_destroy(NULL);
    tenon_session_destroy(NULL);
    tenon_profile_destroy(NULL);
    CHECK(strcmp(tenon_last_error(), "") == 0);
    tenon_thread_pool_init(NULL, sizeof(tenon_thread_pool));
    tenon_allocator_init(NULL, sizeof(tenon_allocator));
    tenon_context_options_init(NULL, sizeof(tenon_context_options));
    tenon_context_info_init(NULL, sizeof(tenon_context_info));
    tenon_tensor_info_init(NULL, sizeof(tenon_tensor_info));
    tenon_session_options_init(NULL, sizeof(tenon_session_options));
    tenon_value_info_init(NULL, sizeof(tenon_value_info));
    tenon_memory_plan_init(NULL, sizeof(tenon_memory_plan));
    tenon_step_info_init(NULL, sizeof(tenon_step_info));
    CHECK(strstr(tenon_last_error(), "is NULL"));
}

static void contexts_refuse_null(void) {
    OK(tenon_log_set_callback(TENON_LOG_INFO, NULL, NULL, NULL));
    REFUSES(tenon_device_count(TENON_DEVICE_CPU, NULL), "out_count");
    int32_t number;
    REFUSES(tenon_device_of_address(NULL, NULL, &number), "out_device_type");
    REFUSES(tenon_device_of_address(NULL, &number, NULL), "out_device_index");
    REFUSES(tenon_device_name(TENON_DEVICE_CPU, 0, NULL), "out_name");
    REFUSES(tenon_context_create(NULL, NULL), "out_context");
    REFUSES(tenon_context_describe(NULL, NULL), "out_info");
}

static void tensors_refuse_null(void) {
    DEFAULTS(tenon_tensor_info, info);
    void *data;
    CLEARS(new_tensor, tenon_tensor_create(NULL, TENON_DTYPE_F32, NULL, 1, &new_tensor), "shape");
    REFUSES(tenon_tensor_create(NULL, TENON_DTYPE_F32, shape, 1, NULL), "out_tensor");
    CLEARS(new_tensor, tenon_tensor_copy(NULL, NULL, &new_tensor), "source");
    REFUSES(tenon_tensor_copy(NULL, tensor, NULL), "out_tensor");
    REFUSES(tenon_tensor_describe(NULL, &info), "tensor");
    REFUSES(tenon_tensor_describe(tensor, NULL), "out_info");
    REFUSES(tenon_tensor_data(NULL, TENON_DTYPE_F32, &data, &count), "tensor");
    REFUSES(tenon_tensor_data(tensor, TENON_DTYPE_F32, NULL, &count), "out_data");
    REFUSES(tenon_tensor_data(tensor, TENON_DTYPE_F32, &data, NULL), "out_count");

    OK(tenon_tensor_describe(tensor, &info));
    CLEARS(new_tensor, tenon_tensor_wrap(NULL, NULL, NULL, &new_tensor), "info");
    REFUSES(tenon_tensor_wrap(&info, NULL, NULL, NULL), "out_tensor");
    info.data = NULL;
    CLEARS(new_tensor, tenon_tensor_wrap(&info, NULL, NULL, &new_tensor), "data");
    info.shape = NULL;
    CLEARS(new_tensor, tenon_tensor_wrap(&info, NULL, NULL, &new_tensor), "info->shape");
}

static void dlpack_refuses_null(void) {
    struct DLManagedTensorVersioned *managed;
    CLEARS(managed, tenon_tensor_to_dlpack(NULL, &managed), "tensor");
    REFUSES(tenon_tensor_to_dlpack(tensor, NULL), "out_managed");
    CLEARS(new_tensor, tenon_tensor_from_dlpack(NULL, &new_tensor), "managed");
    OK(tenon_tensor_to_dlpack(tensor, &managed));
    REFUSES(tenon_tensor_from_dlpack(managed, NULL), "out_tensor");
    OK(tenon_tensor_from_dlpack(managed, &new_tensor));
    tenon_tensor_destroy(new_tensor);

    struct DLManagedTensor *legacy;
    CLEARS(legacy, tenon_tensor_to_dlpack_legacy(NULL, &legacy), "tensor");
    REFUSES(tenon_tensor_to_dlpack_legacy(tensor, NULL), "out_managed");
    CLEARS(new_tensor, tenon_tensor_from_dlpack_legacy(NULL, &new_tensor), "managed");
    OK(tenon_tensor_to_dlpack_legacy(tensor, &legacy));
    REFUSES(tenon_tensor_from_dlpack_legacy(legacy, NULL), "out_tensor");
    OK(tenon_tensor_from_dlpack_legacy(legacy, &new_tensor));
    tenon_tensor_destroy(new_tensor);
}

static void maps_refuse_null(void) {
    REFUSES(tenon_tensor_map_create(NULL), "out_map");
    REFUSES(tenon_tensor_map_set(NULL, "x", tensor), "map");
    REFUSES(tenon_tensor_map_set(map, NULL, tensor), "name");
    REFUSES(tenon_tensor_map_set(map, "x", NULL), "tensor");
    CLEARS(new_tensor, tenon_tensor_map_get(NULL, "x", &new_tensor), "map");
    CLEARS(new_tensor, tenon_tensor_map_get(map, NULL, &new_tensor), "name");
    REFUSES(tenon_tensor_map_get(map, "x", NULL), "out_tensor");
    REFUSES(tenon_tensor_map_count(NULL, &count), "map");
    REFUSES(tenon_tensor_map_count(map, NULL), "out_count");
    REFUSES(tenon_tensor_map_name_at(NULL, 0, &text), "map");
    REFUSES(tenon_tensor_map_name_at(map, 0, NULL), "out_name");
    CLEARS(new_tensor, tenon_tensor_map_get_at(NULL, 0, &new_tensor), "map");
    REFUSES(tenon_tensor_map_get_at(map, 0, NULL), "out_tensor");
    REFUSES(tenon_tensor_map_set_metadata(NULL, "k", "v"), "map");
    REFUSES(tenon_tensor_map_set_metadata(map, NULL, "v"), "key");
    REFUSES(tenon_tensor_map_set_metadata(map, "k", NULL), "value");
    REFUSES(tenon_tensor_map_get_metadata(NULL, "k", &text), "map");
    REFUSES(tenon_tensor_map_get_metadata(map, NULL, &text), "key");
    REFUSES(tenon_tensor_map_get_metadata(map, "k", NULL), "out_value");
    REFUSES(tenon_tensor_map_metadata_count(NULL, &count), "map");
    REFUSES(tenon_tensor_map_metadata_count(map, NULL), "out_count");
    REFUSES(tenon_tensor_map_metadata_at(NULL, 0, &text, &text), "map");
    REFUSES(tenon_tensor_map_metadata_at(map, 0, NULL, &text), "out_key");
    REFUSES(tenon_tensor_map_metadata_at(map, 0, &text, NULL), "out_value");
}

static void files_refuse_null(void) {
    const tenon_access copy = TENON_ACCESS_COPY;
    CLEARS(new_tensor, tenon_tensor_load_npy(NULL, NULL, copy, &new_tensor), "path");
    REFUSES(tenon_tensor_load_npy(NULL, "file", copy, NULL), "out_tensor");
    REFUSES(tenon_tensor_save_npy(NULL, "file"), "tensor");
    REFUSES(tenon_tensor_save_npy(tensor, NULL), "path");
    CLEARS(new_map, tenon_tensor_map_load_safetensors(NULL, NULL, copy, &new_map), "path");
    REFUSES(tenon_tensor_map_load_safetensors(NULL, "file", copy, NULL), "out_map");
    REFUSES(tenon_tensor_map_save_safetensors(NULL, "file"), "map");
    REFUSES(tenon_tensor_map_save_safetensors(map, NULL), "path");
}

static void nodes_refuse_null(void) {
    const char *names[] = {"x", NULL};
    const float reals[] = {1};
    CLEARS(new_node, tenon_node_create(NULL, "name", &new_node), "op_type");
    REFUSES(tenon_node_create("Relu", "name", NULL), "out_node");
    REFUSES(tenon_node_set_inputs(NULL, names, 1), "node");
    REFUSES(tenon_node_set_inputs(node, NULL, 1), "names");
    REFUSES(tenon_node_set_inputs(node, names, 2), "names[1]");
    REFUSES(tenon_node_set_outputs(NULL, names, 1), "node");
    REFUSES(tenon_node_set_outputs(node, NULL, 1), "names");
    REFUSES(tenon_node_set_outputs(node, names, 2), "names[1]");
    REFUSES(tenon_node_set_int(NULL, "a", 1), "node");
    REFUSES(tenon_node_set_int(node, NULL, 1), "name");
    REFUSES(tenon_node_set_ints(NULL, "a", shape, 1), "node");
    REFUSES(tenon_node_set_ints(node, NULL, shape, 1), "name");
    REFUSES(tenon_node_set_ints(node, "a", NULL, 1), "values");
    REFUSES(tenon_node_set_float(NULL, "a", 1), "node");
    REFUSES(tenon_node_set_float(node, NULL, 1), "name");
    REFUSES(tenon_node_set_floats(NULL, "a", reals, 1), "node");
    REFUSES(tenon_node_set_floats(node, NULL, reals, 1), "name");
    REFUSES(tenon_node_set_floats(node, "a", NULL, 1), "values");
    REFUSES(tenon_node_set_string(NULL, "a", "v"), "node");
    REFUSES(tenon_node_set_string(node, NULL, "v"), "name");
    REFUSES(tenon_node_set_string(node, "a", NULL), "value");
    REFUSES(tenon_node_set_strings(NULL, "a", NULL, 0), "node");
    REFUSES(tenon_node_set_strings(node, NULL, NULL, 0), "name");
    REFUSES(tenon_node_set_strings(node, "a", NULL, 1), "values");
    REFUSES(tenon_node_set_tensor(NULL, "a", tensor), "node");
    REFUSES(tenon_node_set_tensor(node, NULL, tensor), "name");
    REFUSES(tenon_node_set_tensor(node, "a", NULL), "value");
    OK(tenon_node_set_inputs(node, NULL, 0));
    OK(tenon_node_set_ints(node, "a", NULL, 0));
}

static void graphs_refuse_null(void) {
    REFUSES(tenon_graph_create(17, NULL), "out_graph");
    CLEARS(new_graph, tenon_graph_load_onnx(NULL, NULL, &new_graph), "path");
    REFUSES(tenon_graph_load_onnx(NULL, "file", NULL), "out_graph");
    CLEARS(new_graph, tenon_graph_load_onnx_bytes(NULL, NULL, 1, &new_graph), "model");
    REFUSES(tenon_graph_load_onnx_bytes(NULL, "x", 1, NULL), "out_graph");
    CLEARS(new_graph, tenon_graph_load(NULL, NULL, &new_graph), "path");
    REFUSES(tenon_graph_load(NULL, "file", NULL), "out_graph");
    CLEARS(new_graph, tenon_graph_load_paddle(NULL, NULL, "file", &new_graph), "path");
    REFUSES(tenon_graph_load_paddle(NULL, "file", NULL, NULL), "out_graph");
    CLEARS(new_graph, tenon_graph_load_paddle_bytes(NULL, NULL, 1, "x", 1, &new_graph), "model");
    CLEARS(new_graph, tenon_graph_load_paddle_bytes(NULL, "x", 1, NULL, 1, &new_graph),
           "parameters");
    REFUSES(tenon_graph_load_paddle_bytes(NULL, "x", 1, "x", 1, NULL), "out_graph");
    REFUSES(tenon_graph_metadata_count(NULL, &(size_t){0}), "graph");
    REFUSES(tenon_graph_metadata_count(graph, NULL), "out_count");
    REFUSES(tenon_graph_metadata_at(NULL, 0, &(const char *){0}, &(const char *){0}), "graph");
    REFUSES(tenon_graph_metadata_at(graph, 0, NULL, &(const char *){0}), "out_key");
    REFUSES(tenon_graph_metadata_at(graph, 0, &(const char *){0}, NULL), "out_value");
    REFUSES(tenon_graph_add_input(NULL, "a", TENON_DTYPE_F32, shape, 1), "graph");
    REFUSES(tenon_graph_add_input(graph, NULL, TENON_DTYPE_F32, shape, 1), "name");
    REFUSES(tenon_graph_add_input(graph, "a", TENON_DTYPE_F32, NULL, 1), "shape");
    REFUSES(tenon_graph_add_constant(NULL, "a", tensor), "graph");
    REFUSES(tenon_graph_add_constant(graph, NULL, tensor), "name");
    REFUSES(tenon_graph_add_constant(graph, "a", NULL), "tensor");
    REFUSES(tenon_graph_add_node(NULL, node), "graph");
    REFUSES(tenon_graph_add_node(graph, NULL), "node");
    REFUSES(tenon_graph_add_output(NULL, "a"), "graph");
    REFUSES(tenon_graph_add_output(graph, NULL), "name");
}

static void sessions_refuse_null(void) {
    DEFAULTS(tenon_value_info, value);
    DEFAULTS(tenon_memory_plan, plan);
    CLEARS(new_session, tenon_session_create(NULL, NULL, NULL, &new_session), "graph");
    REFUSES(tenon_session_create(NULL, graph, NULL, NULL), "out_session");
    CLEARS(new_map, tenon_session_run(NULL, map, &new_map), "session");
    CLEARS(new_map, tenon_session_run(session, NULL, &new_map), "inputs");
    REFUSES(tenon_session_run(session, map, NULL), "out_outputs");
    REFUSES(tenon_session_input_count(NULL, &count), "session");
    REFUSES(tenon_session_input_count(session, NULL), "out_count");
    REFUSES(tenon_session_input_at(NULL, 0, &value), "session");
    REFUSES(tenon_session_input_at(session, 0, NULL), "out_info");
    REFUSES(tenon_session_output_count(NULL, &count), "session");
    REFUSES(tenon_session_output_count(session, NULL), "out_count");
    REFUSES(tenon_session_output_at(NULL, 0, &value), "session");
    REFUSES(tenon_session_output_at(session, 0, NULL), "out_info");
    REFUSES(tenon_session_memory_plan(NULL, &plan), "session");
    REFUSES(tenon_session_memory_plan(session, NULL), "out_plan");
}

static void profiles_refuse_null(void) {
    DEFAULTS(tenon_step_info, step);
    CLEARS(new_profile, tenon_session_profile(NULL, map, &new_profile), "session");
    CLEARS(new_profile, tenon_session_profile(session, NULL, &new_profile), "inputs");
    REFUSES(tenon_session_profile(session, map, NULL), "out_profile");
    REFUSES(tenon_profile_step_count(NULL, &count), "profile");
    REFUSES(tenon_profile_step_count(profile, NULL), "out_count");
    REFUSES(tenon_profile_step_at(NULL, 0, &step), "profile");
    REFUSES(tenon_profile_step_at(profile, 0, NULL), "out_info");
}

static void the_handles_still_work(void) {
    OK(tenon_session_create(NULL, graph, NULL, &new_session));
    OK(tenon_session_run(new_session, map, &new_map));
    check_outputs(new_map, 0);
    run_and_check(session, 1);
    tenon_tensor_map_destroy(new_map);
    tenon_session_destroy(new_session);
}

int main(void) {
    map = network_inputs(0);
    graph = network_graph();
    session = network_session(NULL);
    OK(tenon_tensor_create(NULL, TENON_DTYPE_F32, shape, 1, &tensor));
    OK(tenon_node_create("Relu", NULL, &node));
    OK(tenon_session_profile(session, map, &profile));

    RUN(destroy_and_init_accept_null);
    RUN(contexts_refuse_null);
    RUN(tensors_refuse_null);
    RUN(dlpack_refuses_null);
    RUN(maps_refuse_null);
    RUN(files_refuse_null);
    RUN(nodes_refuse_null);
    RUN(graphs_refuse_null);
    RUN(sessions_refuse_null);
    RUN(profiles_refuse_null);
    RUN(the_handles_still_work);

    tenon_profile_destroy(profile);
    tenon_session_destroy(session);
    tenon_graph_destroy(graph);
    tenon_node_destroy(node);
    tenon_tensor_map_destroy(map);
    tenon_tensor_destroy(tensor);
    return 0;
}
