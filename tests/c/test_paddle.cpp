// Paddle's models, from C++ and through the C functions.

#include <filesystem>
#include <fstream>
#include <sstream>
#include <tenon.hpp>

#include "check.h"

// It multiplies "x" by its three parameters.
static std::string model() {
    std::ostringstream text;
    const auto path = std::filesystem::path(__FILE__).replace_filename("paddle_scale.json");
    text << std::ifstream(path).rdbuf();
    return text.str();
}

static std::string parameters(float factor) {
    const float factors[] = {factor, factor, factor};
    const std::string header = std::string(16, 0) + std::string{4, 0, 0, 0, 8, 5, 16, 3};
    return header + std::string(reinterpret_cast<const char *>(factors), sizeof factors);
}

static float times_two(const tenon::Graph &graph) {
    tenon::Tensor x(TENON_DTYPE_F32, {1, 3});
    for (float &element : x.data<float>()) element = 2;
    return floats(tenon::Session(graph).run({{"x", x}}).get("y").handle(), 3)[2];
}

static void a_model_loads_from_files_or_a_folder() {
    std::filesystem::create_directory("scale");
    std::ofstream("scale/inference.json") << model();
    std::ofstream("scale/inference.pdiparams") << parameters(3);
    std::ofstream("other.pdiparams") << parameters(5);
    CHECK(times_two(tenon::Graph::load("scale")) == 6);
    CHECK(times_two(tenon::Graph::load_paddle("scale/inference.json")) == 6);
    CHECK(times_two(tenon::Graph::load_paddle("scale", "other.pdiparams")) == 10);
}

static void a_model_loads_from_bytes() {
    const std::string text = model(), weights = parameters(4);
    const char *bytes = text.data();
    const size_t size = text.size();
    CHECK(times_two(tenon::Graph::load_paddle_bytes(bytes, size, weights.data(), 36)) == 8);
    tenon_graph *graph;
    FAILS(tenon_graph_load_paddle_bytes(nullptr, bytes, size, weights.data(), 35, &graph),
          TENON_INVALID_DATA, "\"factors\": the file is truncated");
    CHECK(graph == nullptr);
}

int main() {
    RUN(a_model_loads_from_files_or_a_folder);
    RUN(a_model_loads_from_bytes);
}
