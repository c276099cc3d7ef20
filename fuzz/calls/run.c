// Runs one sequence, and checks what must hold whatever the calls were.

#define _POSIX_C_SOURCE 200809L

#include <stdio.h>
#include <stdlib.h>

#include "calls.h"

enum { MAX_LIVE_BYTES = 4 << 20, MAX_STEPS = 100, MAX_THREADS = 3 };

// Loaders' threads change it too.
static size_t live_bytes;

static void require(bool holds, const char *what) {
    if (!holds) {
        fprintf(stderr, "%s; the last error was: %s\n", what, tenon_last_error());
        abort();
    }
}

bool succeeded(tenon_status status) {
    require(status != TENON_INTERNAL_ERROR, "a call panicked");
    require(status == TENON_OK || *tenon_last_error(), "a call failed with no message");
    return status == TENON_OK;
}

static void *allocate(void *user_data, size_t bytes, size_t alignment) {
    (void)user_data;
    void *block = NULL;
    if (bytes > MAX_LIVE_BYTES) return NULL;
    if (__atomic_add_fetch(&live_bytes, bytes, __ATOMIC_RELAXED) > MAX_LIVE_BYTES ||
        posix_memalign(&block, alignment, bytes) != 0) {
        __atomic_sub_fetch(&live_bytes, bytes, __ATOMIC_RELAXED);
    }
    return block;
}

static void deallocate(void *user_data, void *block, size_t bytes) {
    (void)user_data;
    __atomic_sub_fetch(&live_bytes, bytes, __ATOMIC_RELAXED);
    free(block);
}

void limit_context(tenon_context_options *options) {
    tenon_allocator *allocator = scratch(1, sizeof *allocator);
    tenon_allocator_init(allocator, sizeof *allocator);
    allocator->allocate = allocate;
    allocator->deallocate = deallocate;
    options->allocator = allocator;
    options->threads = 1 + options->threads % MAX_THREADS;
}

static void ignore_log(void *user_data, tenon_log_level level, const char *message) {
    (void)user_data, (void)level, (void)message;
}

// With no context, a call would take the process's, whose memory has no limit.
static void ensure_context(void) {
    if (context_pool.count > 0) return;
    DEFAULTS(tenon_context_options, options);
    limit_context(&options);
    tenon_context *context;
    require(succeeded(tenon_context_create(&options, &context)), "there is no context");
    keep(&context_pool, context);
}

static void destroy_all(void) {
    size_t first = draw_below(pool_count);
    for (size_t i = 0; i < pool_count; i++) {
        Pool *pool = pools[(first + i) % pool_count];
        while (pool->count > 0) destroy_one(pool);
    }
}

void run_calls(const uint8_t *choices, size_t count) {
    succeeded(tenon_log_set_callback(TENON_LOG_DEBUG, ignore_log, NULL, NULL));
    start_choices(choices, count);
    for (size_t i = 0; i < MAX_STEPS && has_choices(); i++) {
        ensure_context();
        bool is_starter = draw_below(4) == 0;
        (is_starter ? starters[draw_below(starter_count)] : steps[draw_below(step_count)])();
        end_step();
    }
    destroy_all();
    remove_files();
    require(__atomic_load_n(&live_bytes, __ATOMIC_RELAXED) == 0, "memory outlived every handle");
}
