// Device and pinned memory, and its sharing between processes.
#include "memory.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstdio>
#include <cstring>
#include <map>

namespace emulator {
namespace {

constexpr size_t PAGE = 4096;
constexpr int UNBACKED = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
// Addresses are never used twice, so that a stale one always shows.
constexpr size_t SPACE_BYTES = size_t{256} << 30;

auto& blocks = *new std::map<uintptr_t, Block>;
std::byte* const space = static_cast<std::byte*>(mmap(0, SPACE_BYTES, PROT_NONE, UNBACKED, -1, 0));
size_t space_used = PAGE;
bool is_exposed;

struct IpcHandle {
    pid_t process;
    int file, device;
    size_t size;
};

void* start_of(const Block& block) { return reinterpret_cast<void*>(block.range.start); }

void add_host_block(void* pointer, size_t size, Kind kind) {
    const auto start = reinterpret_cast<uintptr_t>(pointer);
    blocks[start] = {{start, size}, kind, current_context().device};
}

void write_attribute(CUpointer_attribute attribute, void* out, uintptr_t address) {
    const Block* block = find_block(address);
    if (block && block->is_freed) block = nullptr;
    const auto put = [&](auto value) { std::memcpy(out, &value, sizeof value); };
    switch (attribute) {
        case CU_POINTER_ATTRIBUTE_MEMORY_TYPE:
            if (!block) return put(0u);
            return put(block->is_on_host() ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_DEVICE);
        case CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL:
            return put(block ? block->device : int{CU_DEVICE_INVALID});
        case CU_POINTER_ATTRIBUTE_RANGE_START_ADDR: return put(block ? block->range.start : 0);
        case CU_POINTER_ATTRIBUTE_RANGE_SIZE: return put(block ? block->range.size : 0);
        default: throw CUDA_ERROR_INVALID_VALUE;
    }
}

}  // namespace

Block* find_block(uintptr_t address) {
    const auto next = blocks.upper_bound(address);
    if (next == blocks.begin()) return nullptr;
    Block& block = std::prev(next)->second;
    return block.range.holds(address) ? &block : nullptr;
}

bool may_access(int device, const Block& block) {
    if (block.is_on_host() || block.device == device) return true;
    return (block.pool ? block.pool->peers >> device : context_of(device).peers >> block.device) &
           1;
}

Block& block_at(uintptr_t address, Kind kind) {
    Block* block = find_block(address);
    require(block && block->range.start == address && block->kind == kind && !block->is_freed);
    return *block;
}

bool is_device_address(uintptr_t address) {
    return Range{reinterpret_cast<uintptr_t>(space), SPACE_BYTES}.holds(address);
}

Block& add_device_block(size_t size, Kind kind, int device, int file) {
    require(space != MAP_FAILED && size < SPACE_BYTES / 2 && space_used < SPACE_BYTES / 2,
            CUDA_ERROR_OUT_OF_MEMORY);
    hide_device_memory();
    std::byte* start = space + space_used;
    space_used += size / PAGE * PAGE + 2 * PAGE;
    const int flags = MAP_FIXED | (file < 0 ? UNBACKED : MAP_SHARED);
    require(mmap(start, size, PROT_WRITE, flags, file, 0) == start, CUDA_ERROR_OUT_OF_MEMORY);
    if (kind != Kind::imported) std::memset(start, POISON, size);
    mprotect(start, size, PROT_NONE);
    const auto address = reinterpret_cast<uintptr_t>(start);
    return blocks[address] = {
               .range = {address, size}, .kind = kind, .device = device, .file = file};
}

void remove_block(Block& block) {
    if (block.kind == Kind::pinned) munmap(start_of(block), block.range.size);
    if (!block.is_on_host()) {
        mmap(start_of(block), block.range.size, PROT_NONE, MAP_FIXED | UNBACKED, -1, 0);
    }
    if (block.file >= 0) close(block.file);
    blocks.erase(uintptr_t{block.range.start});
}

void take_memory(int device, size_t size) {
    size_t& taken = context_of(device).memory_taken;
    require(size <= settings().memory_bytes - taken, CUDA_ERROR_OUT_OF_MEMORY);
    taken += size;
}

void expose_device_memory() {
    if (!is_exposed) mprotect(space, space_used, PROT_READ | PROT_WRITE);
    is_exposed = true;
}

void hide_device_memory() {
    if (is_exposed) mprotect(space, space_used, PROT_NONE);
    is_exposed = false;
}

Range global_range(uintptr_t address, int device) {
    const Block* block = find_block(address);
    if (!block && is_device_address(address)) {
        fault("it touches %#lx, which is out of bounds or has been freed", address);
    }
    if (!block) fault("it touches %#lx, which is neither device memory nor pinned", address);
    if (!block->is_usable) fault("it touches %#lx before the stream has allocated it", address);
    if (!may_access(device, *block)) {
        fault("it touches memory of device %d from device %d, without access", block->device,
              device);
    }
    return block->range;
}

}  // namespace emulator

using namespace emulator;

CUresult cuMemGetInfo(size_t* free, size_t* total) {
    return call([&] {
        *total = settings().memory_bytes;
        *free = *total - current_context().memory_taken;
    });
}

CUresult cuMemAlloc(CUdeviceptr* pointer, size_t size) {
    return call([&] {
        const int device = current_context().device;
        require(size > 0);
        take_memory(device, size);
        const int file = memfd_create("device memory", MFD_CLOEXEC);
        require(file >= 0 && ftruncate(file, off_t(size)) == 0, CUDA_ERROR_OUT_OF_MEMORY);
        *pointer = add_device_block(size, Kind::plain, device, file).range.start;
    });
}

// NVIDIA's driver usually waits for the device first, but does not promise to.
CUresult cuMemFree(CUdeviceptr pointer) {
    return call([&] {
        current_context();
        Block& block = block_at(pointer, Kind::plain);
        context_of(block.device).memory_taken -= block.range.size;
        remove_block(block);
    });
}

CUresult cuMemHostAlloc(void** pointer, size_t size, unsigned) {
    return call([&] {
        current_context();
        require(size > 0);
        require(size <= settings().memory_bytes, CUDA_ERROR_OUT_OF_MEMORY);
        *pointer = mmap(nullptr, size, PROT_READ | PROT_WRITE, UNBACKED, -1, 0);
        require(*pointer != MAP_FAILED, CUDA_ERROR_OUT_OF_MEMORY);
        add_host_block(std::memset(*pointer, POISON, size), size, Kind::pinned);
    });
}

CUresult cuMemFreeHost(void* pointer) {
    return call([&] {
        current_context();
        remove_block(block_at(reinterpret_cast<uintptr_t>(pointer), Kind::pinned));
    });
}

CUresult cuMemHostRegister(void* pointer, size_t size, unsigned) {
    return call([&] {
        const auto start = reinterpret_cast<uintptr_t>(pointer);
        require(pointer && size > 0 && !is_device_address(start));
        const auto next = blocks.lower_bound(start);
        const bool overlaps =
            find_block(start) || (next != blocks.end() && next->first < start + size);
        require(!overlaps, CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED);
        add_host_block(pointer, size, Kind::registered);
    });
}

CUresult cuMemHostUnregister(void* pointer) {
    return call([&] {
        current_context();
        remove_block(block_at(reinterpret_cast<uintptr_t>(pointer), Kind::registered));
    });
}

CUresult cuMemHostGetDevicePointer(CUdeviceptr* mapped, void* pointer, unsigned flags) {
    return call([&] {
        current_context();
        const Block* block = find_block(reinterpret_cast<uintptr_t>(pointer));
        require(block && block->is_on_host() && flags == 0);
        *mapped = reinterpret_cast<uintptr_t>(pointer);
    });
}

CUresult cuPointerGetAttributes(unsigned count, CUpointer_attribute* attributes, void** values,
                                CUdeviceptr pointer) {
    return call([&] {
        for (unsigned i = 0; i < count; ++i) write_attribute(attributes[i], values[i], pointer);
    });
}

CUresult cuMemGetAddressRange(CUdeviceptr* start, size_t* size, CUdeviceptr pointer) {
    return call([&] {
        current_context();
        const Block* block = find_block(pointer);
        require(block && !block->is_freed, CUDA_ERROR_NOT_FOUND);
        *start = block->range.start;
        *size = block->range.size;
    });
}

CUresult cuIpcGetMemHandle(CUipcMemHandle* handle, CUdeviceptr pointer) {
    return call([&] {
        current_context();
        const Block& block = block_at(pointer, Kind::plain);
        const IpcHandle contents = {getpid(), block.file, block.device, block.range.size};
        *handle = {};
        std::memcpy(handle->reserved, &contents, sizeof contents);
    });
}

CUresult cuIpcOpenMemHandle(CUdeviceptr* pointer, CUipcMemHandle handle, unsigned flags) {
    return call([&] {
        CUctx_st& context = current_context();
        IpcHandle contents;
        std::memcpy(&contents, handle.reserved, sizeof contents);
        require(flags == CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS);
        require(contents.process != getpid(), CUDA_ERROR_INVALID_CONTEXT);
        const int owner = context_of(contents.device).device;
        if (owner != context.device) enable_peer(context, owner);
        char path[64];
        std::snprintf(path, sizeof path, "/proc/%d/fd/%d", contents.process, contents.file);
        const int file = open(path, O_RDWR | O_CLOEXEC);
        require(file >= 0, CUDA_ERROR_INVALID_HANDLE);
        *pointer = add_device_block(contents.size, Kind::imported, owner, file).range.start;
    });
}

CUresult cuIpcCloseMemHandle(CUdeviceptr pointer) {
    return call([&] {
        current_context();
        remove_block(block_at(pointer, Kind::imported));
    });
}
