// Switches between stacks, without the system call that swapcontext makes.
#pragma once

#include <cstddef>
#include <span>

namespace emulator {

// The stack pointer of a fiber that is not running.
using Fiber = void*;

// A fiber that will call `entry`, which must never return.
Fiber make_fiber(std::span<std::byte> stack, void (*entry)());

// Parks the running code in `from`, and resumes `to`.
extern "C" [[gnu::visibility("hidden")]] void switch_fiber(Fiber* from, Fiber to);

}  // namespace emulator
