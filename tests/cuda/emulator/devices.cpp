// The driver's API for initialisation, devices and contexts.
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <mutex>

#include "driver.hpp"

namespace emulator {
namespace {

std::mutex lock;
std::atomic<pid_t> initialised_in;
CUctx_st contexts[MAX_DEVICES] = {{0}, {1}, {2}, {3}, {4}, {5}, {6}, {7}};
// Not a vector, since calls may come after a thread's destructors have run.
thread_local CUcontext context_stack[64];
thread_local size_t depth;

int setting(const std::string& name, int fallback) {
    const char* value = std::getenv(("TENON_EMULATOR_" + name).c_str());
    return value ? std::atoi(value) : fallback;
}

int attribute_value(CUdevice_attribute attribute) {
    switch (attribute) {
        case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR: return settings().capability / 10;
        case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR: return settings().capability % 10;
        // Few, so that small problems already make threads loop.
        case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT: return setting("MULTIPROCESSORS", 2);
        case CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR: return 2048;
        case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN: return settings().shared_bytes;
        case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR:
            return settings().shared_bytes + 1024;
        case CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED: return setting("POOLS", 1);
        default: throw CUDA_ERROR_INVALID_VALUE;
    }
}

const char* error_name(CUresult status) {
#define TENON_NAME(name) \
    case CUDA_ERROR_##name: return "CUDA_ERROR_" #name;
    switch (status) {
        TENON_NAME(INVALID_VALUE)
        TENON_NAME(OUT_OF_MEMORY)
        TENON_NAME(NOT_INITIALIZED)
        TENON_NAME(NO_DEVICE)
        TENON_NAME(INVALID_DEVICE)
        TENON_NAME(INVALID_CONTEXT)
        TENON_NAME(INVALID_HANDLE)
        TENON_NAME(INVALID_PTX)
        TENON_NAME(NOT_FOUND)
        TENON_NAME(LAUNCH_FAILED)
        TENON_NAME(PEER_ACCESS_UNSUPPORTED)
        TENON_NAME(HOST_MEMORY_ALREADY_REGISTERED)
        TENON_NAME(HOST_MEMORY_NOT_REGISTERED)
        default: return nullptr;
    }
}

}  // namespace

const Settings& settings() {
    static const Settings read = {
        .devices = std::clamp(setting("DEVICES", 2), 0, MAX_DEVICES),
        .driver_version = setting("DRIVER_VERSION", 12000),
        .capability = setting("CAPABILITY", 80),
        .shared_bytes = std::min(setting("SHARED_KB", 163), 227) << 10,
        .has_peer_access = setting("PEER_ACCESS", 1) != 0,
        .memory_bytes = size_t(setting("MEMORY_MB", 2048)) << 20,
    };
    return read;
}

CUresult call(const std::function<void()>& body) {
    // As with NVIDIA's driver, nothing works in the forked child of a process that has used it.
    if (initialised_in != getpid()) return CUDA_ERROR_NOT_INITIALIZED;
    const std::lock_guard guard(lock);
    CUresult status = CUDA_SUCCESS;
    try {
        body();
    } catch (CUresult failure) {
        status = failure;
    }
    hide_device_memory();
    return status;
}

CUctx_st& context_of(int device) {
    require(device >= 0 && device < settings().devices, CUDA_ERROR_INVALID_DEVICE);
    return contexts[device];
}

CUctx_st& current_context() {
    require(depth > 0, CUDA_ERROR_INVALID_CONTEXT);
    CUctx_st& context = *context_stack[depth - 1];
    require(context.references > 0, CUDA_ERROR_INVALID_CONTEXT);
    require(context.failure == CUDA_SUCCESS, context.failure);
    return context;
}

void enable_peer(CUctx_st& context, int peer) {
    require(settings().has_peer_access, CUDA_ERROR_PEER_ACCESS_UNSUPPORTED);
    context.peers |= 1u << peer;
}

}  // namespace emulator

using namespace emulator;

CUresult cuInit(unsigned flags) {
    if (settings().devices == 0) return CUDA_ERROR_NO_DEVICE;
    pid_t nobody = 0;
    initialised_in.compare_exchange_strong(nobody, getpid());
    return call([&] { require(flags == 0); });
}

CUresult cuDriverGetVersion(int* version) {
    *version = settings().driver_version;
    return CUDA_SUCCESS;
}

CUresult cuGetErrorName(CUresult status, const char** name) {
    *name = error_name(status);
    return *name ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuDeviceGetCount(int* count) {
    return call([&] { *count = settings().devices; });
}

CUresult cuDeviceGet(CUdevice* device, int ordinal) {
    return call([&] { *device = context_of(ordinal).device; });
}

CUresult cuDeviceGetName(char* name, int size, CUdevice device) {
    return call([&] {
        std::snprintf(name, size_t(size), "Emulated GPU %d", context_of(device).device);
    });
}

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice device) {
    return call([&] {
        context_of(device);
        *value = attribute_value(attribute);
    });
}

CUresult cuDeviceCanAccessPeer(int* can, CUdevice device, CUdevice peer) {
    return call([&] {
        *can = &context_of(device) != &context_of(peer) && settings().has_peer_access;
    });
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device) {
    return call([&] {
        *context = &context_of(device);
        ++(*context)->references;
    });
}

CUresult cuDevicePrimaryCtxRelease(CUdevice device) {
    return call([&] {
        require(context_of(device).references > 0, CUDA_ERROR_INVALID_CONTEXT);
        --context_of(device).references;
    });
}

CUresult cuCtxPushCurrent(CUcontext context) {
    return call([&] {
        require(context && depth < std::size(context_stack));
        context_stack[depth++] = context;
    });
}

CUresult cuCtxPopCurrent(CUcontext* context) {
    return call([&] {
        require(depth > 0, CUDA_ERROR_INVALID_CONTEXT);
        --depth;
        if (context) *context = context_stack[depth];
    });
}

CUresult cuCtxSetCurrent(CUcontext context) {
    return call([&] {
        if (depth > 0) --depth;
        if (context) context_stack[depth++] = context;
    });
}

CUresult cuCtxGetCurrent(CUcontext* context) {
    return call([&] { *context = depth > 0 ? context_stack[depth - 1] : nullptr; });
}

CUresult cuCtxGetDevice(CUdevice* device) {
    return call([&] { *device = current_context().device; });
}

CUresult cuCtxSynchronize() {
    return call([&] { finish_device(current_context().device); });
}

CUresult cuCtxEnablePeerAccess(CUcontext peer, unsigned flags) {
    return call([&] {
        CUctx_st& context = current_context();
        require(peer && peer != &context && flags == 0);
        require(!(context.peers >> peer->device & 1), CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED);
        enable_peer(context, peer->device);
    });
}
