// The state behind the driver's API, which one lock guards.
#pragma once

#include <cuda.h>

#include <functional>
#include <memory>

#include "machine.hpp"

// A device and its primary context, which is the only kind there is.
struct CUctx_st {
    int device;
    int references = 0;
    // A kernel's fault spoils the context for good, as on a GPU.
    CUresult failure = CUDA_SUCCESS;
    size_t memory_taken = 0;
    // A bit for each device whose memory it has been given access to.
    unsigned peers = 0;
};

namespace emulator {

constexpr int MAX_DEVICES = 8;
// Those of an A100.
constexpr int DEFAULT_SHARED_BYTES = 48 << 10;

// What the TENON_EMULATOR_ variables say.
struct Settings {
    int devices, driver_version, capability, shared_bytes;
    bool has_peer_access;
    size_t memory_bytes;
};

const Settings& settings();

// Ends the call of the API with `status` unless the condition holds.
inline void require(bool condition, CUresult status = CUDA_ERROR_INVALID_VALUE) {
    if (!condition) throw status;
}

// Runs the body of an API function under the lock, once the driver is initialised.
CUresult call(const std::function<void()>& body);

CUctx_st& context_of(int device);
// It must exist, and not have failed.
CUctx_st& current_context();
void enable_peer(CUctx_st& context, int peer);

// Work gives false after a fault.
using Work = std::function<bool()>;

// These check their arguments now, and give what a stream or a graph will run.
Work launch_work(const CUDA_KERNEL_NODE_PARAMS& launch);
Work fill_work(CUdeviceptr target, unsigned char value, size_t size);

// Queues work on a stream of the current context.
void enqueue(CUstream stream, Work work);
void finish_stream(CUstream stream);
void finish_device(int device);

// Device memory is mapped only while work runs, so that the host faults if it touches any.
void expose_device_memory();
void hide_device_memory();

}  // namespace emulator
