// Copies and fills.
#include <cstdio>
#include <cstring>

#include "memory.hpp"

using namespace emulator;

namespace {

void* as_pointer(CUdeviceptr address) { return reinterpret_cast<void*>(address); }

// Whether it is the host's ordinary memory. Otherwise the bytes must lie within one block.
bool is_pageable(CUdeviceptr address, size_t size) {
    const Block* block = find_block(address);
    require(block ? block->range.holds(address, size) : address && !is_device_address(address));
    return !block;
}

bool is_still_usable(CUdeviceptr address) {
    const Block* block = find_block(address);
    if (block && block->is_usable) return true;
    std::fprintf(stderr, "emulator: a copy or fill runs while %#llx is not allocated\n", address);
    return false;
}

// Pageable memory is read before the call returns, and written too, which takes a wait.
void copy(CUdeviceptr target, CUdeviceptr source, size_t size, CUstream stream) {
    if (size == 0) return;
    const bool from_pageable = is_pageable(source, size), to_pageable = is_pageable(target, size);
    require(target + size <= source || source + size <= target);
    std::string staged;
    if (from_pageable) staged.assign(static_cast<const char*>(as_pointer(source)), size);
    enqueue(stream, [=, staged = std::move(staged)] {
        if (!from_pageable && !is_still_usable(source)) return false;
        if (!to_pageable && !is_still_usable(target)) return false;
        std::memcpy(as_pointer(target), from_pageable ? staged.data() : as_pointer(source), size);
        return true;
    });
    if (to_pageable) finish_stream(stream);
}

}  // namespace

Work emulator::fill_work(CUdeviceptr target, unsigned char value, size_t size) {
    require(!is_pageable(target, size));
    return [=] { return is_still_usable(target) && std::memset(as_pointer(target), value, size); };
}

CUresult cuMemcpyAsync(CUdeviceptr target, CUdeviceptr source, size_t size, CUstream stream) {
    return call([&] {
        // Another device's pool takes cuMemcpyPeerAsync, unless it has granted access.
        for (const Block* block : {find_block(target), find_block(source)}) {
            require(!block || !block->pool || may_access(current_context().device, *block));
        }
        copy(target, source, size, stream);
    });
}

CUresult cuMemcpyPeerAsync(CUdeviceptr target, CUcontext to, CUdeviceptr source, CUcontext from,
                           size_t size, CUstream stream) {
    return call([&] {
        require(to && from && is_device_address(target) && is_device_address(source));
        copy(target, source, size, stream);
    });
}

CUresult cuMemsetD8Async(CUdeviceptr target, unsigned char value, size_t size, CUstream stream) {
    return call([&] {
        if (size > 0) enqueue(stream, fill_work(target, value, size));
    });
}
