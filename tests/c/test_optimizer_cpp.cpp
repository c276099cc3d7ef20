// The optimisers, through the C++ classes.

#include <cmath>
#include <tenon.hpp>

#include "check.h"

// Its one weight is all zeros.
static tenon::Scheduler trainer() {
    tenon::Graph graph(17);
    graph.add_constant("w", tenon::Tensor(TENON_DTYPE_F32, {3}));
    graph.add_node(tenon::Node("Exp", {"w"}, {"y"}));
    graph.add_output("y");
    tenon::SchedulerOptions options;
    options.training = 1;
    return tenon::Scheduler(graph, options);
}

static tenon::TensorMap gradient_of(float value) {
    tenon::Tensor gradient(TENON_DTYPE_F32, {3});
    for (float &element : gradient.data<float>()) element = value;
    return {{"w", gradient}};
}

static float weight(const tenon::Scheduler &scheduler) {
    return floats(scheduler.weights().get("w").handle(), 3)[2];
}

static void momentum_carries_over_to_another_optimizer() {
    tenon::SgdOptions options;
    options.learning_rate = 1;
    options.momentum = 0.5;
    auto scheduler = trainer();
    auto first = tenon::Optimizer::sgd(options), second = tenon::Optimizer::sgd(options);
    first.step(scheduler, gradient_of(4));
    CHECK(weight(scheduler) == -4);
    second.load_state(scheduler, first.state());
    second.set_learning_rate(2);
    second.step(scheduler, gradient_of(1));
    CHECK(weight(scheduler) == -10 && second.learning_rate() == 2);
}

static void adams_first_step_is_its_learning_rate() {
    auto scheduler = trainer();
    tenon::Optimizer::adam().step(scheduler, gradient_of(-50));
    CHECK(std::fabs(weight(scheduler) - 0.001f) < 1e-8f);
}

int main() {
    RUN(momentum_carries_over_to_another_optimizer);
    RUN(adams_first_step_is_its_learning_rate);
}
