// The blocks of memory that the driver knows.
#pragma once

#include "driver.hpp"

struct CUmemPoolHandle_st {
    int device;
    size_t used = 0, reserved = 0;
    // A bit for each other device that has been given access.
    unsigned peers = 0;
    bool is_destroyed = false;
};

namespace emulator {

enum class Kind { plain, pooled, imported, pinned, registered };

struct Block {
    Range range;
    Kind kind;
    int device;
    CUmemoryPool pool = nullptr;
    // A pool's block is usable from when its stream reaches the allocation until it reaches the
    // free.
    bool is_usable = true;
    bool is_freed = false;
    // What other processes open, for a plain block.
    int file = -1;

    bool is_on_host() const { return kind == Kind::pinned || kind == Kind::registered; }
};

// The block that holds an address, or null.
Block* find_block(uintptr_t address);
// Whether the device's kernels may touch the block.
bool may_access(int device, const Block& block);
// Whether the address is in the space of device memory, in a block or not.
bool is_device_address(uintptr_t address);
// Maps device memory, which is poisoned unless it is another process's.
Block& add_device_block(size_t size, Kind kind, int device, int file = -1);
void remove_block(Block& block);
// The block of this kind that starts at the address.
Block& block_at(uintptr_t address, Kind kind);
void take_memory(int device, size_t size);

}  // namespace emulator
