// Building and running networks, on several threads and across fork.

#define _POSIX_C_SOURCE 200809L

#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>

#include "network.h"

static tenon_context *context_with_threads(size_t threads) {
    DEFAULTS(tenon_context_options, options);
    options.threads = threads;
    tenon_context *context;
    OK(tenon_context_create(&options, &context));
    return context;
}

static void a_session_describes_its_inputs_and_outputs(void) {
    tenon_session *session = network_session(NULL);
    DEFAULTS(tenon_value_info, info);
    size_t inputs, outputs;
    OK(tenon_session_input_count(session, &inputs));
    OK(tenon_session_output_count(session, &outputs));
    CHECK(inputs == 1 && outputs == 1);
    OK(tenon_session_input_at(session, 0, &info));
    CHECK(strcmp(info.name, "x") == 0 && info.dtype == TENON_DTYPE_F32 && info.has_shape);
    CHECK(info.rank == 4 && info.shape[0] == TENON_ANY_SIZE && info.shape[1] == CHANNELS);
    OK(tenon_session_output_at(session, 0, &info));
    CHECK(strcmp(info.name, "y") == 0);
    INVALID(tenon_session_input_at(session, 1, &info), "the count of inputs");
    INVALID(tenon_session_output_at(session, 1, &info), "the count of outputs");
    tenon_session_destroy(session);
}

static void a_run_leaves_a_profile_and_a_memory_plan(void) {
    tenon_session *session = network_session(NULL);
    tenon_tensor_map *inputs = network_inputs(0);
    DEFAULTS(tenon_memory_plan, plan);
    CHECK(tenon_session_memory_plan(session, &plan) != TENON_OK);

    tenon_profile *profile;
    OK(tenon_session_profile(session, inputs, &profile));
    OK(tenon_session_memory_plan(session, &plan));
    CHECK(plan.peak_bytes >= plan.lower_bound_bytes && plan.weight_bytes >= WEIGHTS * 4);
    tenon_session_destroy(session);
    tenon_tensor_map_destroy(inputs);

    DEFAULTS(tenon_step_info, step);
    size_t count, convolutions = 0;
    OK(tenon_profile_step_count(profile, &count));
    for (size_t i = 0; i < count; i++) {
        OK(tenon_profile_step_at(profile, i, &step));
        if (strstr(step.op_type, "Conv") == NULL) continue;
        CHECK(step.flops == 2 * WEIGHTS * PIXELS && step.seconds > 0);
        CHECK(strlen(step.name) > 0 && strlen(step.kernel) > 0);
        convolutions++;
    }
    CHECK(convolutions == 1);
    INVALID(tenon_profile_step_at(profile, count, &step), "the count of steps");
    tenon_profile_destroy(profile);
}

static void wrong_inputs_are_refused_by_name(void) {
    const int64_t wrong_shape[] = {1, 5, SIDE, SIDE}, shape[] = {1, CHANNELS, SIDE, SIDE};
    tenon_session *session = network_session(NULL);
    tenon_tensor_map *inputs, *outputs;
    tenon_tensor *narrow, *integers;
    OK(tenon_tensor_create(NULL, TENON_DTYPE_F32, wrong_shape, 4, &narrow));
    OK(tenon_tensor_create(NULL, TENON_DTYPE_I32, shape, 4, &integers));
    OK(tenon_tensor_map_create(&inputs));
    INVALID(tenon_session_run(session, inputs, &outputs), "\"x\"");
    OK(tenon_tensor_map_set(inputs, "x", narrow));
    INVALID(tenon_session_run(session, inputs, &outputs), "[1, 5, 24, 24]");
    OK(tenon_tensor_map_set(inputs, "x", integers));
    INVALID(tenon_session_run(session, inputs, &outputs), "int32");
    tenon_tensor_map_destroy(inputs);
    inputs = network_inputs(0);
    OK(tenon_tensor_map_set(inputs, "stray", narrow));
    INVALID(tenon_session_run(session, inputs, &outputs), "stray");
    run_and_check(session, 0);
    tenon_tensor_map_destroy(inputs);
    tenon_tensor_destroy(integers);
    tenon_tensor_destroy(narrow);
    tenon_session_destroy(session);
}

static void wrong_graphs_and_options_are_refused(void) {
    tenon_graph *graph;
    FAILS(tenon_graph_load_onnx(NULL, "absent.onnx", &graph), TENON_IO_ERROR, "absent.onnx");
    CHECK(tenon_graph_load_onnx_bytes(NULL, "<html>", 6, &graph) == TENON_INVALID_DATA);

    graph = network_graph();
    tenon_node *node;
    OK(tenon_node_create("Levitate", NULL, &node));
    FAILS(tenon_graph_add_node(graph, node), TENON_UNSUPPORTED, "Levitate");
    tenon_node_destroy(node);

    tenon_session *session;
    DEFAULTS(tenon_session_options, options);
    CHECK(options.plan_cache_size == 16);
    options.plan_cache_size = 0;
    INVALID(tenon_session_create(NULL, graph, &options, &session), "plan_cache_size");
    OK(tenon_graph_add_output(graph, "undefined"));
    INVALID(tenon_session_create(NULL, graph, NULL, &session), "undefined");
    tenon_graph_destroy(graph);
}

static void handles_may_be_destroyed_in_any_order(void) {
    enum { CONTEXT, GRAPH, SESSION, OUTPUTS, KINDS };
    for (int permutation = 0; permutation < 24; permutation++) {
        tenon_context *context = context_with_threads(2);
        tenon_graph *graph = network_graph();
        tenon_tensor_map *inputs = network_inputs(0), *outputs;
        tenon_session *session;
        OK(tenon_session_create(context, graph, NULL, &session));
        OK(tenon_session_run(session, inputs, &outputs));
        tenon_tensor_map_destroy(inputs);

        int left[KINDS] = {CONTEXT, GRAPH, SESSION, OUTPUTS};
        for (int count = KINDS, digits = permutation; count > 0; digits /= count--) {
            switch (left[digits % count]) {
                case CONTEXT: tenon_context_destroy(context); break;
                case GRAPH: tenon_graph_destroy(graph); break;
                case SESSION: tenon_session_destroy(session), session = NULL; break;
                case OUTPUTS: tenon_tensor_map_destroy(outputs), outputs = NULL; break;
            }
            left[digits % count] = left[count - 1];
            // Whichever of these outlives the other three must still work.
            if (count == 2 && session != NULL) run_and_check(session, 1);
            if (count == 2 && outputs != NULL) check_outputs(outputs, 0);
        }
    }
}

typedef struct {
    pthread_t thread;
    const tenon_session *session;
    int seed;
} Caller;

static void *run_repeatedly(void *argument) {
    const Caller *caller = argument;
    for (int i = 0; i < 3; i++) run_and_check(caller->session, caller->seed + i);
    return NULL;
}

static void threads_share_a_session(void) {
    tenon_context *context = context_with_threads(2);
    tenon_session *session = network_session(context);
    Caller callers[4];
    for (int i = 0; i < 4; i++) {
        callers[i].session = session;
        callers[i].seed = i;
        CHECK(pthread_create(&callers[i].thread, NULL, run_repeatedly, &callers[i]) == 0);
    }
    for (int i = 0; i < 4; i++) CHECK(pthread_join(callers[i].thread, NULL) == 0);
    tenon_session_destroy(session);
    tenon_context_destroy(context);
}

static pthread_key_t exit_key;

static void fail_at_thread_exit(void *failed) {
    *(bool *)failed = tenon_graph_create(17, NULL) != TENON_OK && strlen(tenon_last_error()) > 0;
}

static void *fail_now_and_at_exit(void *failed) {
    CHECK(strcmp(tenon_last_error(), "") == 0);
    INVALID(tenon_tensor_map_create(NULL), "out_map");
    CHECK(pthread_setspecific(exit_key, failed) == 0);
    return NULL;
}

static void each_thread_has_its_own_message_to_the_end(void) {
    bool failed = false;
    pthread_t thread;
    INVALID(tenon_context_create(NULL, NULL), "out_context");
    CHECK(pthread_key_create(&exit_key, fail_at_thread_exit) == 0);
    CHECK(pthread_create(&thread, NULL, fail_now_and_at_exit, &failed) == 0);
    CHECK(pthread_join(thread, NULL) == 0);
    CHECK(failed && strstr(tenon_last_error(), "out_context"));
}

static void a_session_runs_in_a_forked_child(void) {
    tenon_context *context = context_with_threads(2);
    tenon_session *session = network_session(context);
    tenon_context_destroy(context);
    run_and_check(session, 0);
    const pid_t child = fork();
    CHECK(child >= 0);
    run_and_check(session, 1);
    tenon_session_destroy(session);
    // The parent's threads do not exist in the child, where valgrind would call their records
    // leaks at an exit. A program that it does not follow ends the child instead.
    if (child == 0) CHECK(execlp("true", "true", (char *)NULL) == 0);
    int status;
    CHECK(waitpid(child, &status, 0) == child && status == 0);
}

int main(void) {
    RUN(a_session_describes_its_inputs_and_outputs);
    RUN(a_run_leaves_a_profile_and_a_memory_plan);
    RUN(wrong_inputs_are_refused_by_name);
    RUN(wrong_graphs_and_options_are_refused);
    RUN(handles_may_be_destroyed_in_any_order);
    RUN(threads_share_a_session);
    RUN(each_thread_has_its_own_message_to_the_end);
    RUN_FORKING(a_session_runs_in_a_forked_child);
    return 0;
}
