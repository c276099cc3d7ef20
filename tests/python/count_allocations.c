// Prints how often the whole process calls malloc and its kin in each of a few runs of a model with
// a fixed size and bound outputs. It needs glibc.
//
// Usage: count_allocations MODEL.onnx INPUTS.safetensors REPLICAS STAGES MICRO_BATCH_SIZE

#include <errno.h>

#include "../c/check.h"

void *__libc_malloc(size_t size);
void *__libc_calloc(size_t count, size_t size);
void *__libc_realloc(void *block, size_t size);
void *__libc_memalign(size_t alignment, size_t size);

static size_t calls;

static void *counted(void *block) {
    __atomic_fetch_add(&calls, 1, __ATOMIC_RELAXED);
    return block;
}

void *malloc(size_t size) { return counted(__libc_malloc(size)); }
void *calloc(size_t count, size_t size) { return counted(__libc_calloc(count, size)); }
void *realloc(void *block, size_t size) { return counted(__libc_realloc(block, size)); }

int posix_memalign(void **out, size_t alignment, size_t size) {
    *out = counted(__libc_memalign(alignment, size));
    return *out ? 0 : ENOMEM;
}

static tenon_session *load(char **arguments) {
    DEFAULTS(tenon_context_options, threads);
    threads.threads = 2;
    DEFAULTS(tenon_session_options, options);
    options.fixed_size = options.collect_shape_ranges = 1;
    options.replicas = strtoul(arguments[3], NULL, 10);
    options.stages = strtoul(arguments[4], NULL, 10);
    options.micro_batch_size = strtoul(arguments[5], NULL, 10);
    tenon_context *context;
    tenon_graph *graph;
    tenon_session *session;
    OK(tenon_context_create(&threads, &context));
    OK(tenon_graph_load_onnx(context, arguments[1], &graph));
    OK(tenon_session_create(context, graph, &options, &session));
    tenon_graph_destroy(graph);
    tenon_context_destroy(context);
    return session;
}

// Large blocks are mapped rather than taken from malloc, and only Tenon counts those.
static size_t allocations(void) {
    DEFAULTS(tenon_memory_statistics, statistics);
    OK(tenon_process_memory_statistics(TENON_MEMORY_HOST, &statistics));
    return __atomic_load_n(&calls, __ATOMIC_RELAXED) + statistics.total_allocations;
}

int main(int count, char **arguments) {
    CHECK(count == 6);
    tenon_session *session = load(arguments);
    tenon_tensor_map *inputs, *outputs;
    OK(tenon_tensor_map_load_safetensors(NULL, arguments[2], TENON_ACCESS_COPY, &inputs));
    OK(tenon_session_allocate_outputs(session, inputs, &outputs));
    DEFAULTS(tenon_run_options, options);
    options.outputs = outputs;
    for (int run = 0; run < 3; run++) {
        const size_t before = allocations();
        OK(tenon_session_run_with(session, inputs, &options, NULL));
        printf("%zu\n", allocations() - before);
    }
    return 0;
}
