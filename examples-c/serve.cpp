// Serves pictures of changing sizes from several threads, with one session and flat memory.
//
//     c++ -std=c++17 -pthread serve.cpp -o serve $(pkg-config --cflags --libs tenon)
//     ./serve [MODEL.onnx]
//
// A model must take one float32 input of shape [1, 3, height, width], for any multiples of 32.

#include <atomic>
#include <cstdlib>
#include <future>
#include <iostream>
#include <string>
#include <tenon.hpp>
#include <utility>
#include <vector>

namespace {

constexpr int WORKERS = 4;
constexpr size_t MEMORY_LIMIT = 256 << 20;

struct Request {
    int64_t height;
    int64_t width;
};

tenon::Graph built_in_model() {
    tenon::Tensor filters(TENON_DTYPE_F32, {64, 3, 3, 3});
    for (float &weight : filters.data<float>()) weight = 1.0f / 27;
    tenon::Graph graph(17);
    graph.add_input("x", TENON_DTYPE_F32, {1, 3, TENON_ANY_SIZE, TENON_ANY_SIZE});
    graph.add_constant("filters", filters);
    graph.add_node(tenon::Node("Conv", {"x", "filters"}, {"features"}));
    graph.add_node(tenon::Node("GlobalMaxPool", {"features"}, {"y"}));
    graph.add_output("y");
    return graph;
}

tenon::Session load(const tenon::Graph &graph) {
    // Requests already run side by side, so each keeps to the thread that took it.
    tenon::ContextOptions threads;
    threads.threads = 1;
    tenon::SessionOptions options;
    options.memory_limit_bytes = MEMORY_LIMIT;
    return tenon::Session(graph, options, tenon::Context(threads));
}

class Server {
public:
    Server(const tenon::Graph &graph, std::vector<Request> requests)
        : session_(load(graph)), requests_(std::move(requests)) {}

    // Takes requests until there are none left. Any number of threads may do so at once.
    void work() {
        for (size_t next = taken_++; next < requests_.size(); next = taken_++) {
            try {
                answer(requests_[next]);
            } catch (const tenon::Error &error) {
                // A request that is too large fails alone.
                if (error.status() != TENON_OUT_OF_MEMORY) throw;
                refused_++;
            }
        }
    }

    void report() const {
        std::cout << session_.statistics().runs << " answered, " << refused_ << " too large\n";
        std::cerr << "peak memory: " << session_.memory_statistics().peak_bytes << " bytes\n";
        session_.release_unused_memory();
        std::cerr << "when idle: " << session_.memory_statistics().live_bytes << " bytes\n";
    }

private:
    tenon::TensorMap answer(const Request &request) const {
        const tenon::Tensor picture(TENON_DTYPE_F32, {1, 3, request.height, request.width});
        tenon::TensorMap inputs;
        inputs.set(session_.inputs().at(0).name, picture);
        return session_.run(inputs);
    }

    const tenon::Session session_;
    const std::vector<Request> requests_;
    std::atomic<size_t> taken_{0};
    std::atomic<size_t> refused_{0};
};

std::vector<Request> some_requests() {
    std::vector<Request> requests{{2048, 2048}};
    for (int64_t i = 0; i < 12; i++) requests.push_back({32 + i % 2 * 32, 32 + i % 3 * 32});
    return requests;
}

}  // namespace

int main(int argc, char **argv) try {
    Server server(argc > 1 ? tenon::Graph::load_onnx(argv[1]) : built_in_model(), some_requests());
    std::vector<std::future<void>> workers;
    for (int i = 0; i < WORKERS; i++) {
        workers.push_back(std::async(std::launch::async, &Server::work, &server));
    }
    for (auto &worker : workers) worker.get();
    server.report();
    return EXIT_SUCCESS;
} catch (const std::exception &error) {
    std::cerr << error.what() << '\n';
    return EXIT_FAILURE;
}
