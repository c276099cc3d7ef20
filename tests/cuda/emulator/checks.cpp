// Checks each memory access of a kernel: its bounds, its alignment, and races in shared memory.
#include <algorithm>
#include <array>
#include <cstring>

#include "machine.hpp"

namespace emulator {
namespace {

constexpr size_t MAX_SHARED_BYTES = 256 << 10;
// A shared address is a variable's number, from 1, above this many bits of offset.
constexpr int OFFSET_BITS = 20;

// The last read or write of a byte. Time advances at each barrier.
struct Touch {
    uint64_t time : 48;
    uint64_t thread : 16;
};

struct History {
    Touch read, write;
};

struct SharedVariable {
    Range range;
    uint64_t poisoned_at = 0;
    std::vector<History> history = {};
};

alignas(1024) std::byte dynamic_shared[MAX_SHARED_BYTES];

const Grid* grid;
Range own;
// The dynamic memory comes first.
std::vector<SharedVariable> shared;
// Blocks of global memory that this grid has been allowed.
std::array<Range, 8> recent;
size_t next_recent;
unsigned thread;
uint64_t now, block_started, block_synced;
std::array<uint64_t, MAX_BLOCK_THREADS / 32> warp_synced;

const char* verb(Access access) { return access == Access::read ? "reads" : "writes"; }

bool races_with(Touch earlier) {
    if (earlier.time < block_synced || earlier.thread == thread) return false;
    return earlier.thread / 32 != thread / 32 || earlier.time >= warp_synced[thread / 32];
}

// Two writes are not reported, as many threads may set one flag. The shuffled order shows the rest.
void touch_shared(SharedVariable& variable, size_t offset, size_t size, Access access) {
    if (variable.poisoned_at != block_started) {
        variable.poisoned_at = block_started;
        std::memset(reinterpret_cast<void*>(variable.range.start), POISON, variable.range.size);
        variable.history.resize(variable.range.size);
    }
    const Touch touch = {now & ((uint64_t{1} << 48) - 1), thread & 0xffff};
    for (History& byte : std::span(variable.history).subspan(offset, size)) {
        const Touch rival = access == Access::write ? byte.read : byte.write;
        if (races_with(rival)) {
            fault("race: it %s byte %zu of a shared variable that thread %u %s, with no barrier",
                  verb(access), offset, unsigned(rival.thread),
                  access == Access::write ? "read" : "wrote");
        }
        if (access == Access::read) byte.read = touch;
        if (access == Access::write) byte.write = touch;
    }
}

bool is_near_shared(uintptr_t address) {
    return std::ranges::any_of(shared, [&](const SharedVariable& variable) {
        const size_t reach = &variable == &shared[0] ? MAX_SHARED_BYTES : 64 << 10;
        return Range{variable.range.start - 1024, reach + 1024}.holds(address);
    });
}

void check_elsewhere(uintptr_t address, size_t size, Access access) {
    for (const Range& range : recent) {
        if (range.holds(address, size)) return;
    }
    for (SharedVariable& variable : shared) {
        if (variable.range.holds(address, size)) {
            return touch_shared(variable, address - variable.range.start, size, access);
        }
    }
    if (is_near_shared(address)) fault("it %s outside its shared memory", verb(access));
    // Constant tables.
    if (access == Access::read && grid->image->whole.holds(address, size)) return;
    const Range range = global_range(address, grid->device);
    if (!range.holds(address, size)) {
        fault("it %s %zu bytes at offset %zu of a block of %zu", verb(access), size,
              address - range.start, range.size);
    }
    recent[next_recent++ % recent.size()] = range;
}

}  // namespace

void checks::begin_grid(const Grid& launched, Range own_memory) {
    grid = &launched;
    own = own_memory;
    recent = {};
    shared = {{{reinterpret_cast<uintptr_t>(dynamic_shared), grid->dynamic_shared_bytes}}};
    for (Range range : grid->image->shared_variables) shared.push_back({range});
}

void checks::begin_block() { block_started = block_synced = ++now; }
void checks::switch_to(unsigned next) { thread = next; }
void checks::pass_block_barrier() { block_synced = ++now; }
void checks::pass_warp_barrier(unsigned warp) { warp_synced[warp] = ++now; }

void* dynamic_shared_memory() { return dynamic_shared; }

uint32_t shared_address(const void* pointer) {
    for (size_t index = 0; index < shared.size(); ++index) {
        const size_t offset = reinterpret_cast<uintptr_t>(pointer) - shared[index].range.start;
        if (offset <= shared[index].range.size)
            return uint32_t((index + 1) << OFFSET_BITS | offset);
    }
    fault("%p is outside its shared memory", pointer);
}

void* shared_pointer(uint32_t address) {
    const size_t index = (address >> OFFSET_BITS) - 1, offset = address % (1u << OFFSET_BITS);
    if (index >= shared.size()) fault("%#x is outside its shared memory", address);
    return reinterpret_cast<void*>(shared[index].range.start + offset);
}

void check_access(const void* pointer, size_t size, Access access) {
    const auto address = reinterpret_cast<uintptr_t>(pointer);
    if (address - own.start >= own.size) check_elsewhere(address, size, access);
}

void check_alignment(const void* pointer, size_t alignment) {
    if (reinterpret_cast<uintptr_t>(pointer) % alignment != 0) {
        fault("%p is misaligned for %zu bytes", pointer, alignment);
    }
}

// The calls that -fsanitize=thread,alignment plants in the kernels.
extern "C" {

#define TENON_HOOKS(size)                                                            \
    void __tsan_read##size(const void* at) { check_access(at, size, Access::read); } \
    void __tsan_write##size(const void* at) { check_access(at, size, Access::write); }

TENON_HOOKS(1)
TENON_HOOKS(2)
TENON_HOOKS(4)
TENON_HOOKS(8)
TENON_HOOKS(16)

void __tsan_read_range(const void* at, size_t size) { check_access(at, size, Access::read); }
void __tsan_write_range(const void* at, size_t size) { check_access(at, size, Access::write); }
void __tsan_init() {}

struct SourceLocation {
    const char* file;
    unsigned line;
};

void __ubsan_handle_type_mismatch_v1_abort(const SourceLocation* location, const void* pointer) {
    fault("%p is misaligned, at %s:%u", pointer, location->file, location->line);
}
}

}  // namespace emulator
