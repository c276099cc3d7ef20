// Builds a small network in code, and runs it on a picture to draw the picture's edges.
//
//     c++ -std=c++17 find_edges.cpp -o find_edges $(pkg-config --cflags --libs tenon)

#include <cstdlib>
#include <iostream>
#include <string>
#include <tenon.hpp>
#include <vector>

namespace {

// A convolution that is positive where a pixel is brighter than its four neighbours' mean.
tenon::Graph edge_detector() {
    static const float laplacian[] = {0, -1, 0, -1, 4, -1, 0, -1, 0};
    tenon::Graph graph(17);
    graph.add_input("picture", TENON_DTYPE_F32, {1, 1, TENON_ANY_SIZE, TENON_ANY_SIZE});
    graph.add_constant("filter", tenon::Tensor::wrap(laplacian, {1, 1, 3, 3}));
    graph.add_node(
        tenon::Node("Conv", {"picture", "filter"}, {"contrast"}).set_ints("pads", {1, 1, 1, 1}));
    graph.add_node(tenon::Node("Relu", {"contrast"}, {"edges"}));
    graph.add_output("edges");
    return graph;
}

tenon::Tensor picture_of(const std::vector<std::string> &rows) {
    const auto height = static_cast<int64_t>(rows.size());
    const auto width = static_cast<int64_t>(rows[0].size());
    tenon::Tensor picture(TENON_DTYPE_F32, {1, 1, height, width});
    float *pixel = picture.data<float>().begin();
    for (const std::string &row : rows) {
        for (char mark : row) *pixel++ = mark == '#' ? 1.0f : 0.0f;
    }
    return picture;
}

void print(const tenon::Tensor &picture) {
    const int64_t width = picture.shape().back();
    int64_t printed = 0;
    for (float pixel : picture.data<const float>()) {
        std::cout << (pixel > 0.5f ? '#' : '.');
        if (++printed % width == 0) std::cout << '\n';
    }
}

}  // namespace

int main() {
    try {
        const tenon::Session session(edge_detector());
        const tenon::Tensor picture = picture_of({
            "..........",
            ".########.",
            ".########.",
            ".########.",
            "..........",
        });
        print(session.run({{"picture", picture}}).get("edges"));
        return EXIT_SUCCESS;
    } catch (const tenon::Error &error) {
        std::cerr << "find_edges: " << error.what() << '\n';
        return EXIT_FAILURE;
    }
}
