// The part of the emulator that runs a grid. It knows nothing of streams or of the driver's API.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "thread.hpp"

namespace emulator {

// Unwritten memory holds this byte, which makes NaN of every float and -1 of every integer.
constexpr int POISON = 0xff;
constexpr unsigned MAX_BLOCK_THREADS = 1024;
constexpr size_t MAX_PARAMS_BYTES = 4096;

struct Range {
    uintptr_t start = 0;
    size_t size = 0;

    bool holds(uintptr_t address, size_t bytes = 1) const {
        return address - start < size && bytes <= size - (address - start);
    }
};

// A CUDA source, compiled for the host and loaded.
struct Image {
    void* library = nullptr;
    Range whole;
    std::vector<Range> shared_variables;
};

// Loads the library built from a source such as "copy.cu", or gives null.
const Image* load_image(const std::string& source);

struct Grid {
    std::string name;
    const Image* image;
    void (*kernel)(const void*);
    std::vector<std::byte> params;
    Dim3 blocks;
    Dim3 threads;
    size_t dynamic_shared_bytes;
    int device;
};

// Runs every block, and gives false after a fault.
bool run(const Grid& grid);

// The block of memory around an address, if `device` may touch it now. Otherwise it faults.
Range global_range(uintptr_t address, int device);

// What block.cpp tells checks.cpp.
namespace checks {
// `own` holds the threads' stacks and whatever else they may always touch.
void begin_grid(const Grid& grid, Range own);
void begin_block();
void switch_to(unsigned thread);
void pass_block_barrier();
void pass_warp_barrier(unsigned warp);
}  // namespace checks

}  // namespace emulator
