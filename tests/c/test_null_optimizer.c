// Gives NULL for each pointer of the optimisers' functions.

#include "network.h"

#define REFUSES(call, name) INVALID(call, name " is NULL")

static void making_one_refuses_null_but_for_options(void) {
    tenon_optimizer *optimizer;
    double rate;
    tenon_optimizer_destroy(NULL);
    tenon_sgd_options_init(NULL, sizeof(tenon_sgd_options));
    tenon_adam_options_init(NULL, sizeof(tenon_adam_options));
    REFUSES(tenon_optimizer_create_sgd(NULL, NULL), "out_optimizer");
    REFUSES(tenon_optimizer_create_adam(NULL, NULL), "out_optimizer");
    OK(tenon_optimizer_create_sgd(NULL, &optimizer));
    REFUSES(tenon_optimizer_set_learning_rate(NULL, 1), "optimizer");
    REFUSES(tenon_optimizer_learning_rate(NULL, &rate), "optimizer");
    REFUSES(tenon_optimizer_learning_rate(optimizer, NULL), "out_learning_rate");
    OK(tenon_optimizer_learning_rate(optimizer, &rate));
    CHECK(rate == 0.001);
    tenon_optimizer_destroy(optimizer);
}

static void steps_and_state_refuse_null(void) {
    DEFAULTS(tenon_scheduler_options, options);
    options.training = 1;
    tenon_graph *graph = network_graph();
    tenon_scheduler *scheduler;
    tenon_optimizer *optimizer;
    tenon_tensor_map *map;
    OK(tenon_scheduler_create(NULL, graph, &options, &scheduler));
    OK(tenon_optimizer_create_adam(NULL, &optimizer));
    REFUSES(tenon_optimizer_state(NULL, &map), "optimizer");
    REFUSES(tenon_optimizer_state(optimizer, NULL), "out_state");
    OK(tenon_optimizer_state(optimizer, &map));
    REFUSES(tenon_optimizer_step(NULL, scheduler, map), "optimizer");
    REFUSES(tenon_optimizer_step(optimizer, NULL, map), "scheduler");
    REFUSES(tenon_optimizer_step(optimizer, scheduler, NULL), "gradients");
    REFUSES(tenon_optimizer_load_state(NULL, scheduler, map), "optimizer");
    REFUSES(tenon_optimizer_load_state(optimizer, NULL, map), "scheduler");
    REFUSES(tenon_optimizer_load_state(optimizer, scheduler, NULL), "state");
    tenon_tensor_map_destroy(map);
    tenon_optimizer_destroy(optimizer);
    tenon_scheduler_destroy(scheduler);
    tenon_graph_destroy(graph);
}

int main(void) {
    RUN(making_one_refuses_null_but_for_options);
    RUN(steps_and_state_refuse_null);
    return 0;
}
