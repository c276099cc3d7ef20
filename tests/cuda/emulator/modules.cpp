// Modules and launches. The PTX gives a kernel's limits, and its source, built for the host, runs.
#include <dlfcn.h>

#include <cstdio>
#include <cstdlib>
#include <list>
#include <string_view>

#include "driver.hpp"

using namespace emulator;

struct CUfunc_st {
    CUcontext context;
    std::string name;
    const Image* image;
    void (*kernel)(const void*);
    size_t params_bytes, max_threads, static_shared_bytes, max_dynamic_shared_bytes;
};

struct CUmod_st {
    CUcontext context;
    std::string ptx;
    const Image* image;
    std::list<CUfunc_st> functions = {};
};

namespace {

// The text after the first `marker`, or nothing.
std::string_view after(std::string_view text, std::string_view marker) {
    const size_t start = text.find(marker);
    return start == text.npos ? "" : text.substr(start + marker.size());
}

std::string_view before(std::string_view text, std::string_view marker) {
    return text.substr(0, text.find(marker));
}

size_t leading_number(std::string_view text) { return std::strtoul(text.data(), nullptr, 10); }

// Counts the arrays, which is nearly all.
size_t static_shared_bytes(std::string_view entry) {
    size_t bytes = 0;
    while (!(entry = after(entry, "\n.shared ")).empty()) {
        bytes += leading_number(after(before(entry, ";"), "["));
    }
    return bytes;
}

CUfunc_st find_function(const CUmod_st& module, const std::string& name) {
    const auto entry = before(after(module.ptx, ".entry " + name + "("), ".entry ");
    require(!entry.empty(), CUDA_ERROR_NOT_FOUND);
    void* kernel = dlsym(module.image->library, ("kernel_" + name).c_str());
    void* size = dlsym(module.image->library, ("size_of_" + name).c_str());
    const size_t params_bytes = leading_number(after(entry, "["));
    if (!kernel || *static_cast<size_t*>(size) != params_bytes) {
        std::fprintf(stderr, "emulator: the PTX and the source of %s differ\n", name.c_str());
        throw CUDA_ERROR_INVALID_PTX;
    }
    const size_t fixed = static_shared_bytes(entry);
    return {
        .context = module.context,
        .name = name,
        .image = module.image,
        .kernel = reinterpret_cast<void (*)(const void*)>(kernel),
        .params_bytes = params_bytes,
        .max_threads = leading_number(after(entry, ".maxntid ")),
        .static_shared_bytes = fixed,
        .max_dynamic_shared_bytes = DEFAULT_SHARED_BYTES - fixed,
    };
}

bool is_within(Dim3 size, Dim3 limit) {
    return size.x - 1 < limit.x && size.y - 1 < limit.y && size.z - 1 < limit.z;
}

}  // namespace

Work emulator::launch_work(const CUDA_KERNEL_NODE_PARAMS& launch) {
    const CUfunction function = launch.func;
    require(function && function->context == &current_context(), CUDA_ERROR_INVALID_HANDLE);
    const Dim3 blocks = {launch.gridDimX, launch.gridDimY, launch.gridDimZ};
    const Dim3 threads = {launch.blockDimX, launch.blockDimY, launch.blockDimZ};
    require(is_within(blocks, {0x7fffffff, 65535, 65535}));
    require(is_within(threads, {MAX_BLOCK_THREADS, MAX_BLOCK_THREADS, 64}));
    require(threads.x * threads.y * threads.z <= function->max_threads);
    require(launch.sharedMemBytes <= function->max_dynamic_shared_bytes);
    require(launch.kernelParams && !launch.extra && function->params_bytes <= MAX_PARAMS_BYTES);
    const auto* params = static_cast<const std::byte*>(launch.kernelParams[0]);
    const Grid grid = {
        .name = function->name,
        .image = function->image,
        .kernel = function->kernel,
        .params = {params, params + function->params_bytes},
        .blocks = blocks,
        .threads = threads,
        .dynamic_shared_bytes = launch.sharedMemBytes,
        .device = function->context->device,
    };
    return [grid] { return run(grid); };
}

CUresult cuModuleLoadDataEx(CUmodule* module, const void* text, unsigned, CUjit_option*, void**) {
    return call([&] {
        const std::string ptx = static_cast<const char*>(text);
        const Image* image = load_image(std::string(before(after(ptx, "Made from "), " ")));
        require(image, CUDA_ERROR_INVALID_PTX);
        *module = new CUmod_st{&current_context(), ptx, image};
    });
}

CUresult cuModuleGetFunction(CUfunction* function, CUmodule module, const char* name) {
    return call([&] {
        require(module && module->context == &current_context(), CUDA_ERROR_INVALID_HANDLE);
        *function = &module->functions.emplace_back(find_function(*module, name));
    });
}

CUresult cuFuncGetAttribute(int* value, CUfunction_attribute attribute, CUfunction function) {
    return call([&] {
        require(function && attribute == CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES);
        *value = int(function->static_shared_bytes);
    });
}

CUresult cuFuncSetAttribute(CUfunction function, CUfunction_attribute attribute, int value) {
    return call([&] {
        require(function && attribute == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES);
        const int room = settings().shared_bytes - int(function->static_shared_bytes);
        require(value >= 0 && value <= room);
        function->max_dynamic_shared_bytes = size_t(value);
    });
}

CUresult cuLaunchKernel(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                        unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes,
                        CUstream stream, void** arguments, void** extra) {
    return call([&] {
        enqueue(stream, launch_work({function, grid_x, grid_y, grid_z, block_x, block_y, block_z,
                                     shared_bytes, arguments, extra, nullptr, nullptr}));
    });
}
