// The scheduler and custom operators through tenon.hpp.

#include <fstream>
#include <memory>
#include <stdexcept>
#include <string>
#include <tenon.hpp>

#include "check.h"

namespace {

const float weights[] = {2, 3}, sequence[] = {1, 2, 3, 4, 5, 6}, ones[] = {1, 1};

template <class Function>
bool fails(Function function, tenon_status status, const char *text) {
    try {
        function();
    } catch (const tenon::Error &error) {
        return error.status() == status && strstr(error.what(), text);
    }
    return false;
}

bool holds(const tenon::TensorMap &map, const char *name, float first, float second) {
    const tenon::Tensor tensor = map.get(name);
    return tensor.data<const float>()[0] == first && tensor.data<const float>()[1] == second;
}

// Multiplies its two inputs, and throws while `is_broken` is set.
tenon::CustomOperator times(std::shared_ptr<bool> is_broken) {
    tenon::CustomOperator callbacks;
    callbacks.infer = [](tenon::Call &call) {
        call.set_output(0, TENON_DTYPE_F32, call.shape(TENON_ROLE_INPUT, 0));
    };
    callbacks.forward = [is_broken](tenon::Call &call) {
        if (*is_broken) throw std::logic_error("it broke");
        const auto a = call.data<const float>(TENON_ROLE_INPUT, 0);
        const auto b = call.data<const float>(TENON_ROLE_INPUT, 1);
        const auto y = call.data<float>(TENON_ROLE_OUTPUT, 0);
        for (size_t i = 0; i < y.size(); i++) y[i] = a[i] * b[i];
    };
    callbacks.backward = [](tenon::Call &call) {
        const auto dy = call.data<const float>(TENON_ROLE_OUTPUT_GRADIENT, 0);
        for (size_t input = 0; input < call.count(TENON_ROLE_INPUT); input++) {
            const auto other = call.data<const float>(TENON_ROLE_INPUT, 1 - input);
            const auto gradient = call.data<float>(TENON_ROLE_INPUT_GRADIENT, input);
            for (size_t i = 0; i < gradient.size(); i++) gradient[i] = dy[i] * other[i];
        }
    };
    return callbacks;
}

// Multiplies w by each row of x in turn.
tenon::Graph product(std::shared_ptr<bool> is_broken) {
    tenon::Graph graph(17);
    graph.add_input("x", TENON_DTYPE_F32, {3, 2});
    graph.add_constant("w", tenon::Tensor::wrap(weights, {2}));
    graph.add_node(tenon::Node("tenon.Pop", {"x"}, {"row"}));
    graph.add_node(
        tenon::Node("Times", {"row", "last"}, {"next"}).set_custom_operator(times(is_broken)));
    graph.add_node(tenon::Node("tenon.Memorize", {"next", "w"}, {"state", "last"}));
    graph.add_output("state");
    return graph;
}

tenon::TensorMap inputs() { return {{"x", tenon::Tensor::wrap(sequence, {3, 2})}}; }

void a_loop_of_custom_operators_trains() {
    tenon::Graph graph = product(std::make_shared<bool>(false));
    tenon::SchedulerOptions options;
    options.training = options.timing = true;
    options.losses = {"state"};
    options.variables = {"w"};
    tenon::Scheduler scheduler(graph, options);
    const tenon::TensorMap seeds{{"state", tenon::Tensor::wrap(ones, {2})}};
    CHECK(fails([&] { scheduler.backward(seeds); }, TENON_INVALID_ARGUMENT, "\"state\""));
    CHECK(holds(scheduler.forward(inputs()), "state", 30, 144));
    CHECK(holds(scheduler.backward(seeds), "w", 15, 48));
    CHECK(scheduler.timings().size() == scheduler.planned_steps().size());

    scheduler.load_weights({{"w", tenon::Tensor::wrap(ones, {2})}});
    const tenon::TensorMap gradients{{"w", tenon::Tensor(TENON_DTYPE_F32, {2})}};
    scheduler.forward(inputs());
    scheduler.backward_into(seeds, gradients);
    CHECK(holds(gradients, "w", 15, 48));
    graph.replace_constants(scheduler.weights());
    CHECK(holds(tenon::Session(graph, {}, scheduler.context()).run(inputs()), "state", 15, 48));
}

void a_plan_is_listed_and_drawn() {
    tenon::Scheduler scheduler(product(std::make_shared<bool>(false)));
    CHECK(scheduler.inputs()[0].name == "x" && scheduler.outputs()[0].name == "state");
    scheduler.generate();
    CHECK(scheduler.step_count() == 1 && scheduler.entries().back().run == 3);
    CHECK(fails([&] { scheduler.entries(1); }, TENON_INVALID_ARGUMENT, "step 1"));
    const tenon::Tensor arena(TENON_DTYPE_U8, {int64_t(scheduler.plan().peak_bytes)});
    scheduler.set_arena(&arena);
    CHECK(holds(scheduler.forward(inputs()), "state", 30, 144));
    CHECK(scheduler.allocations()[0].size_bytes <= scheduler.memory_plan().peak_bytes);
    scheduler.save_diagram(TENON_DIAGRAM_STATIC_GANTT, "slots.mmd");
    std::string first_word;
    std::ifstream("slots.mmd") >> first_word;
    CHECK(first_word == "gantt");
    scheduler.reset();
    CHECK(scheduler.step_count() == 0);
}

void an_exception_names_its_node() {
    const auto is_broken = std::make_shared<bool>(true);
    {
        tenon::Scheduler scheduler(product(is_broken));
        CHECK(fails([&] { scheduler.forward(inputs()); }, TENON_CALLBACK_ERROR,
                    "Times node \"next\": its forward failed: it broke"));
        *is_broken = false;
        CHECK(holds(scheduler.forward(inputs()), "state", 30, 144));
    }
    CHECK(is_broken.use_count() == 1);
}

}  // namespace

int main() {
    RUN(a_loop_of_custom_operators_trains);
    RUN(a_plan_is_listed_and_drawn);
    RUN(an_exception_names_its_node);
}
