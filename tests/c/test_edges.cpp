// Edge lists, from C++ and through the C functions.

#include <fstream>
#include <tenon.hpp>

#include "check.h"

static void text_ids_are_renumbered() {
    std::ofstream("names.csv") << "from,to,weight\nbob,ann,0.5\n";
    tenon::CsrReadOptions options;
    options.renumber = options.undirected = 1;
    options.weight_column = "weight";
    const tenon::TensorMap arrays = tenon::Csr::read_edges("names.csv", options).arrays();
    const tenon::Tensor names = arrays.get("node_names");
    CHECK(memcmp(&names.data<const uint8_t>()[0], "ann\0bob", 8) == 0);
    CHECK(arrays.get("indices").data<const int32_t>()[0] == 1);
    CHECK(arrays.get("weights").data<const float>()[1] == 0.5f);
}

static void progress_is_told_and_may_stop_the_read() {
    std::ofstream("edges.txt") << "0 1\n1 2\n";
    tenon_csr *csr;
    OK(tenon_csr_read_edges(nullptr, "edges.txt", nullptr, &csr));
    CHECK(tenon::Csr(csr).describe().node_count == 3);

    int64_t told = 0;
    tenon::CsrReadOptions options;
    options.user_data = &told;
    options.progress = [](void *user_data, int64_t read_bytes, int64_t total_bytes) -> int32_t {
        *static_cast<int64_t *>(user_data) = read_bytes + total_bytes;
        return 1;
    };
    FAILS(tenon_csr_read_edges(nullptr, "edges.txt", &options, &csr), TENON_CANCELLED, "stopped");
    CHECK(told == 16 && csr == nullptr);
    options.header = 2;
    INVALID(tenon_csr_read_edges(nullptr, "edges.txt", &options, &csr), "options->header is 2");
}

int main() {
    RUN(text_ids_are_renumbered);
    RUN(progress_is_told_and_may_stop_the_read);
}
