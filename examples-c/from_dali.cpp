// A program that tunes DALI's buffer policy, with only its include line changed, and then shows
// one of Tenon's buffers following that policy.
//
//     c++ -std=c++17 from_dali.cpp -o from_dali $(pkg-config --cflags --libs tenon)

#include <tenon/compat/dali.hpp>  // It was "dali/pipeline/data/buffer.h".

#include <iostream>
#include <tenon/buffer.hpp>

static void tune_buffers() {
    dali::Buffer<dali::CPUBackend>::SetGrowthFactor(1.5);
    dali::Buffer<dali::CPUBackend>::SetShrinkThreshold(0.25);
    // Memory is scarce where pinning it is restricted.
    const double factor = dali::RestrictPinnedMemUsage() ? 1 : 2;
    dali::Buffer<dali::GPUBackend>::SetGrowthFactor(factor);
}

int main() {
    tune_buffers();

    tenon::Buffer buffer;
    for (size_t size : {1000u, 1001u, 375u, 374u}) {
        buffer.resize(size);
        std::cout << size << " bytes in " << buffer.capacity() << '\n';
    }
    return 0;
}
