// What the emulator offers to code that runs as a CUDA thread: the twins are written over this.
#pragma once

#include <cstddef>
#include <cstdint>
#include <type_traits>

// For a twin's own arithmetic, whose memory accesses need no checks.
#define TENON_UNCHECKED __attribute__((no_sanitize("thread", "alignment")))

#pragma GCC visibility push(default)
namespace emulator {

struct Dim3 {
    unsigned x, y, z;
};

// They are `const` because each fiber has its own stack and registers.
[[gnu::const]] Dim3 thread_index();
[[gnu::const]] Dim3 block_index();
[[gnu::const]] Dim3 block_size();
[[gnu::const]] Dim3 grid_size();
[[gnu::const]] int lane();

// Prints the message with the kernel and thread, and fails the launch as a GPU would.
[[noreturn, gnu::format(printf, 1, 2)]] void fault(const char* format, ...);

// Waits for every thread of the block that has not ended. All must come from the same `line`.
void block_barrier(int line);
void warp_barrier(uint32_t mask);

// Lets other threads run.
void yield();

constexpr size_t MAX_EXCHANGE_BYTES = 256;
const void* exchange_bytes(uint32_t mask, const void* value, size_t size);

// Waits for the lanes in `mask`, and gives the 32 lanes' values, which last until this thread's
// next exchange. Lanes that took no part give poison. Unlike warp_barrier it does not order memory.
template <class T>
const T* exchange(uint32_t mask, const T& value) {
    static_assert(sizeof(T) <= MAX_EXCHANGE_BYTES && std::is_trivially_copyable_v<T>);
    return static_cast<const T*>(exchange_bytes(mask, &value, sizeof(T)));
}

void* dynamic_shared_memory();
uint32_t shared_address(const void* pointer);
void* shared_pointer(uint32_t address);

enum class Access { read, write, atomic };

// Checks bounds and races, as is done unasked for each access in code that is not TENON_UNCHECKED.
void check_access(const void* pointer, size_t size, Access access);
void check_alignment(const void* pointer, size_t alignment);

// cp.async: poisons `size` bytes of shared memory now. When its group is waited for, they get
// `source_size` bytes of global memory, and then zeros.
void copy_async(void* target, const void* source, size_t size, size_t source_size);
void commit_copies();
// Finishes all of this thread's committed groups but the newest `pending`.
void wait_for_copies(size_t pending);

}  // namespace emulator
#pragma GCC visibility pop
