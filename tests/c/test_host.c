// The host's own thread pool, allocator and log.

#define _POSIX_C_SOURCE 200809L

#include <pthread.h>

#include "network.h"

enum { THREADS = 3 };

typedef struct {
    int releases;  // First, for count_release.
    int loops;
} Pool;

typedef struct {
    pthread_t thread;
    tenon_job_fn job;
    void *job_data;
    size_t index;
} Task;

static void *run_task(void *argument) {
    const Task *task = argument;
    task->job(task->job_data, task->index);
    return NULL;
}

static void thread_per_job(void *pool, size_t count, tenon_job_fn job, void *job_data) {
    Task tasks[THREADS];
    CHECK(count <= THREADS);
    ((Pool *)pool)->loops++;
    for (size_t i = 0; i < count; i++) {
        tasks[i] = (Task){.job = job, .job_data = job_data, .index = i};
        CHECK(pthread_create(&tasks[i].thread, NULL, run_task, &tasks[i]) == 0);
    }
    for (size_t i = 0; i < count; i++) CHECK(pthread_join(tasks[i].thread, NULL) == 0);
}

static tenon_thread_pool pool_callbacks(Pool *pool) {
    DEFAULTS(tenon_thread_pool, callbacks);
    callbacks.parallel_for = thread_per_job;
    callbacks.user_data = pool;
    callbacks.release = count_release;
    return callbacks;
}

typedef struct {
    int releases;  // First, for count_release.
    int allocations;
    int failing_allocation;  // Counted from 1.
    size_t live_bytes;
} Heap;

static void *allocate(void *user_data, size_t size, size_t alignment) {
    Heap *heap = user_data;
    void *block;
    CHECK(size > 0 && heap->releases == 0);
    if (++heap->allocations == heap->failing_allocation) return NULL;
    CHECK(posix_memalign(&block, alignment, size) == 0);
    heap->live_bytes += size;
    return memset(block, 0xff, size);
}

static void deallocate(void *user_data, void *block, size_t size) {
    Heap *heap = user_data;
    CHECK(heap->releases == 0);
    heap->live_bytes -= size;
    free(block);
}

static tenon_allocator heap_callbacks(Heap *heap) {
    DEFAULTS(tenon_allocator, callbacks);
    callbacks.allocate = allocate;
    callbacks.deallocate = deallocate;
    callbacks.user_data = heap;
    callbacks.release = count_release;
    return callbacks;
}

static tenon_context *context_on_heap(Heap *heap) {
    const tenon_allocator callbacks = heap_callbacks(heap);
    DEFAULTS(tenon_context_options, options);
    options.threads = 1;
    options.allocator = &callbacks;
    tenon_context *context;
    OK(tenon_context_create(&options, &context));
    return context;
}

static void a_session_runs_on_the_hosts_pool(void) {
    Pool pool = {0};
    const tenon_thread_pool callbacks = pool_callbacks(&pool);
    DEFAULTS(tenon_context_options, options);
    options.threads = THREADS;
    options.thread_pool = &callbacks;
    tenon_context *context;
    OK(tenon_context_create(&options, &context));
    tenon_session *session = network_session(context);
    tenon_context_destroy(context);
    pool.loops = 0;
    run_and_check(session, 0);
    CHECK(pool.loops > 0 && pool.releases == 0);
    tenon_session_destroy(session);
    CHECK(pool.releases == 1);
}

static void the_hosts_allocator_is_kept_until_the_last_block_is_back(void) {
    Heap heap = {0};
    tenon_context *context = context_on_heap(&heap);
    tenon_session *session = network_session(context);
    tenon_context_destroy(context);
    CHECK(heap.live_bytes >= WEIGHTS * sizeof(float));

    tenon_tensor_map *inputs = network_inputs(0), *outputs;
    OK(tenon_session_run(session, inputs, &outputs));
    tenon_session_destroy(session);
    check_outputs(outputs, 0);
    CHECK(heap.live_bytes >= CHANNELS * PIXELS * sizeof(float) && heap.releases == 0);
    tenon_tensor_map_destroy(outputs);
    CHECK(heap.live_bytes == 0 && heap.releases == 1);
    tenon_tensor_map_destroy(inputs);
}

// Makes a session and runs it, repeating the call that fails. Returns how many failed.
static int survive_failure(Heap *heap, const tenon_graph *graph, const tenon_tensor_map *inputs) {
    tenon_context *context = context_on_heap(heap);
    tenon_session *session;
    tenon_tensor_map *outputs;
    tenon_status status;
    int failures = 0;
    while ((status = tenon_session_create(context, graph, NULL, &session)) != TENON_OK) {
        CHECK(status == TENON_OUT_OF_MEMORY && session == NULL && ++failures == 1);
    }
    while ((status = tenon_session_run(session, inputs, &outputs)) != TENON_OK) {
        CHECK(status == TENON_OUT_OF_MEMORY && outputs == NULL && ++failures == 1);
    }
    check_outputs(outputs, 0);
    tenon_tensor_map_destroy(outputs);
    tenon_session_destroy(session);
    tenon_context_destroy(context);
    return failures;
}

static void any_allocation_may_fail(void) {
    tenon_graph *graph = network_graph();
    tenon_tensor_map *inputs = network_inputs(0);
    Heap unfailing = {0};
    CHECK(survive_failure(&unfailing, graph, inputs) == 0 && unfailing.allocations >= 2);
    for (int n = 1; n <= unfailing.allocations; n++) {
        Heap heap = {.failing_allocation = n};
        CHECK(survive_failure(&heap, graph, inputs) == 1);
        CHECK(heap.live_bytes == 0 && heap.releases == 1);
    }
    tenon_tensor_map_destroy(inputs);
    tenon_graph_destroy(graph);
}

static void a_refused_context_releases_nothing(void) {
    Pool pool = {0};
    Heap heap = {0};
    tenon_thread_pool threads = pool_callbacks(&pool);
    tenon_allocator memory = heap_callbacks(&heap);
    DEFAULTS(tenon_context_options, options);
    options.thread_pool = &threads;
    options.allocator = &memory;
    options.threads = 1000000;
    tenon_context *context;
    INVALID(tenon_context_create(&options, &context), "threads is 1000000");
    memory.deallocate = NULL;
    INVALID(tenon_context_create(&options, &context), "allocator->deallocate is NULL");
    memory.allocate = NULL;
    INVALID(tenon_context_create(&options, &context), "allocator->allocate is NULL");
    threads.parallel_for = NULL;
    INVALID(tenon_context_create(&options, &context), "thread_pool->parallel_for is NULL");
    CHECK(pool.releases == 0 && heap.releases == 0);
}

typedef struct {
    int releases;  // First, for count_release.
    int messages;
} Log;

static void record(void *log, tenon_log_level level, const char *message) {
    CHECK(level >= TENON_LOG_DEBUG && level <= TENON_LOG_WARNING && strlen(message) > 0);
    ((Log *)log)->messages++;
}

static void do_something_worth_logging(void) {
    tenon_session *session = network_session(NULL);
    run_and_check(session, 0);
    tenon_session_destroy(session);
}

static void the_log_gets_messages_of_its_level(void) {
    Log all = {0}, warnings = {0};
    OK(tenon_log_set_callback(TENON_LOG_DEBUG, record, &all, count_release));
    INVALID(tenon_log_set_callback(9, record, &warnings, count_release), "level is 9");
    do_something_worth_logging();
    const int messages = all.messages;
    CHECK(messages > 0 && all.releases == 0 && warnings.releases == 0);

    OK(tenon_log_set_callback(TENON_LOG_WARNING, record, &warnings, count_release));
    do_something_worth_logging();
    CHECK(all.releases == 1 && all.messages == messages && warnings.messages == 0);
    OK(tenon_log_set_callback(TENON_LOG_DEBUG, NULL, NULL, NULL));
    CHECK(warnings.releases == 1);
}

int main(void) {
    RUN(a_session_runs_on_the_hosts_pool);
    RUN(the_hosts_allocator_is_kept_until_the_last_block_is_back);
    RUN(any_allocation_may_fail);
    RUN(a_refused_context_releases_nothing);
    RUN(the_log_gets_messages_of_its_level);
    return 0;
}
