// Steps that make valid things of drawn sizes, for the other steps to use and misuse.

#include "calls.h"

static const tenon_context *context(void) { return draw_handle(&context_pool); }

static int64_t draw_size(void) { return 1 + (int64_t)draw_below(6); }

// Its elements are below `limit`.
static tenon_tensor *small_numbers(tenon_dtype dtype, const int64_t *shape, size_t rank,
                                   int64_t limit) {
    tenon_tensor *numbers, *cast;
    void *data = NULL;
    size_t count = 0;
    succeeded(tenon_tensor_create(context(), TENON_DTYPE_I64, shape, rank, &numbers));
    succeeded(tenon_tensor_data(numbers, TENON_DTYPE_I64, &data, &count));
    size_t step = 1 + draw_below(7);
    for (size_t i = 0; i < count; i++) ((int64_t *)data)[i] = (int64_t)(i * step) % limit;
    succeeded(tenon_tensor_cast(context(), numbers, dtype, &cast));
    tenon_tensor_destroy(numbers);
    return keep(&tensor_pool, cast);
}

static tenon_tensor_map *map_of(const char *name, const tenon_tensor *tensor) {
    tenon_tensor_map *map;
    succeeded(tenon_tensor_map_create(&map));
    succeeded(tenon_tensor_map_set(map, name, tensor));
    return keep(&tensor_map_pool, map);
}

static void any_vector(void) {
    int64_t length = (int64_t)draw_below(MAX_ARRAY);
    bool is_real = draw_below(4) == 0;
    tenon_dtype dtype = is_real ? TENON_DTYPE_F32 : TENON_DTYPE_I64;
    void *data = NULL;
    size_t count = 0;
    succeeded(tenon_tensor_data(small_numbers(dtype, &length, 1, 1), dtype, &data, &count));
    for (size_t i = 0; i < count; i++) {
        if (is_real) ((float *)data)[i] = (float)draw_real();
        else ((int64_t *)data)[i] = draw_integer();
    }
}

static void any_map(void) { map_of(draw_text(), draw_handle(&tensor_pool)); }

static void release_tensor(void *tensor) { tenon_tensor_destroy(tensor); }

// A view of a drawn tensor, with one axis reversed, repeated or cut short.
static void strided_view(void) {
    tenon_tensor *base;
    DEFAULTS(tenon_tensor_info, info);
    if (!succeeded(tenon_tensor_copy(context(), draw_handle(&tensor_pool), &base))) return;
    succeeded(tenon_tensor_describe(base, &info));
    int64_t *shape = scratch(info.rank, sizeof *shape), *strides = scratch(info.rank, sizeof *shape);
    bool is_empty = false;
    for (size_t axis = 0; axis < info.rank; axis++) {
        shape[axis] = info.shape[axis], strides[axis] = info.strides[axis];
        is_empty |= shape[axis] == 0;
    }
    if (info.rank > 0 && !is_empty) {
        size_t axis = draw_below(info.rank), change = draw_below(3);
        int64_t stride_bytes = strides[axis] * (int64_t)tenon_dtype_bytes(info.dtype);
        if (change == 0) info.data = (char *)info.data + (shape[axis] - 1) * stride_bytes;
        if (change == 2) shape[axis] = (shape[axis] + 1) / 2;
        strides[axis] *= change == 0 ? -1 : change == 1 ? 0 : 2;
    }
    info.shape = shape, info.strides = strides, info.read_only = draw_below(4) == 0;
    tenon_tensor *view;
    if (!succeeded(tenon_tensor_wrap(&info, base, release_tensor, &view))) release_tensor(base);
    keep(&tensor_pool, view);
}

static void through_dlpack(void) {
    struct DLManagedTensorVersioned *managed;
    tenon_tensor *tensor;
    if (!succeeded(tenon_tensor_to_dlpack(draw_handle(&tensor_pool), &managed))) return;
    succeeded(tenon_tensor_from_dlpack(managed, &tensor));
    keep(&tensor_pool, tensor);
}

static void add_node(tenon_graph *graph, const char *op_type, const char *const names[3]) {
    tenon_node *node;
    succeeded(tenon_node_create(op_type, NULL, &node));
    succeeded(tenon_node_set_outputs(node, names, 1));
    succeeded(tenon_node_set_inputs(node, names + 1, names[2] ? 2 : 1));
    succeeded(tenon_graph_add_node(graph, node));
    keep(&node_pool, node);
}

// A graph from x to a loss through a convolution and a drawn operator, with its inputs.
static void network(void) {
    int64_t channels = draw_size(), side = draw_size(), filters = draw_size();
    const int64_t declared[] = {-1, channels, -1, -1}, image[] = {2, channels, side + 2, 3};
    const int64_t kernel[] = {filters, channels, 3, 3};
    const char *drawn = tenon_operator_name_at(draw_below(tenon_operator_count()));
    tenon_graph *graph;
    succeeded(tenon_graph_create(17, &graph));
    succeeded(tenon_graph_add_input(graph, "x", TENON_DTYPE_F32, declared, 4));
    succeeded(tenon_graph_add_constant(graph, "w", small_numbers(TENON_DTYPE_F32, kernel, 4, 3)));
    add_node(graph, "Conv", (const char *[]){"y", "x", "w"});
    const char *names[] = {"z", "y", draw_below(2) ? "y" : NULL};
    bool is_drawn = draw_below(2);
    add_node(graph, is_drawn ? drawn : names[2] ? "Mul" : "Relu", names);
    add_node(graph, "ReduceSum", (const char *[]){"loss", "z", NULL});
    succeeded(tenon_graph_add_output(graph, draw_below(2) ? "z" : "loss"));
    keep(&graph_pool, graph);
    map_of("x", small_numbers(TENON_DTYPE_F32, image, 4, 3));
}

static void serving(void) {
    network();
    tenon_session *session;
    succeeded(tenon_session_create(context(), draw_handle(&graph_pool), NULL, &session));
    keep(&session_pool, session);
}

static void training(void) {
    network();
    DEFAULTS(tenon_scheduler_options, options);
    options.training = options.timing = 1;
    tenon_scheduler *scheduler;
    tenon_tensor_map *outputs, *gradients;
    succeeded(tenon_scheduler_create(context(), draw_handle(&graph_pool), &options, &scheduler));
    succeeded(tenon_scheduler_forward(scheduler, draw_handle(&tensor_map_pool), NULL, &outputs));
    succeeded(tenon_scheduler_backward(scheduler, outputs, &gradients));
    keep(&scheduler_pool, scheduler);
    keep(&tensor_map_pool, outputs);
    keep(&tensor_map_pool, gradients);
}

// A graph with weights and times, a sampler of it, and seeds.
static void sampling(void) {
    int64_t nodes = draw_size(), edges = 3 * draw_size(), seeds = draw_size();
    DEFAULTS(tenon_csr_build_options, options);
    options.weights = small_numbers(TENON_DTYPE_F32, &edges, 1, 3);
    options.times = small_numbers(TENON_DTYPE_I64, &edges, 1, 9);
    const tenon_tensor *sources = small_numbers(TENON_DTYPE_I64, &edges, 1, nodes);
    const tenon_tensor *targets = small_numbers(TENON_DTYPE_I32, &edges, 1, nodes);
    tenon_csr *csr;
    tenon_neighbor_sampler *sampler;
    const int64_t fanouts[] = {draw_integer(), 2};
    succeeded(tenon_csr_from_edges(context(), sources, targets, &options, &csr));
    succeeded(tenon_neighbor_sampler_create(context(), csr, fanouts, 2, NULL, &sampler));
    keep(&csr_pool, csr);
    keep(&neighbor_sampler_pool, sampler);
    map_of("x", small_numbers(TENON_DTYPE_I64, &seeds, 1, nodes));
}

// Tensors of the shapes that a drawn plan takes, and a run on them.
static void convolving(void) {
    const tenon_conv_plan *plan = draw_handle(&conv_plan_pool);
    DEFAULTS(tenon_conv_plan_info, info);
    DEFAULTS(tenon_conv_arguments, arguments);
    if (!succeeded(tenon_conv_plan_describe(plan, &info))) return;
    arguments.a = small_numbers(info.a_dtype, info.a_shape, 4, 3);
    arguments.b = small_numbers(info.b_dtype, info.b_shape, 4, 3);
    tenon_tensor *d;
    succeeded(tenon_conv_plan_run(plan, &arguments, &d));
    keep(&tensor_pool, d);
}

const Step starters[] = {any_vector, any_map, strided_view, through_dlpack, network,
                         serving,    training, sampling,    convolving};
const size_t starter_count = COUNT(starters);
