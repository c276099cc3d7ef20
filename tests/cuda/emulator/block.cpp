// Runs one block at a time, with a fiber for each thread, in shuffled orders.
#include <algorithm>
#include <array>
#include <cstdarg>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <numeric>
#include <random>
#include <utility>

#include "fiber.hpp"
#include "machine.hpp"

namespace emulator {
namespace {

constexpr unsigned LANES = 32;
// Not a power of two, so that the stacks' tops fall in different cache sets.
constexpr size_t STACK_BYTES = (128 << 10) + 320;

// Where some lanes of a warp wait for one another.
struct Meeting {
    uint32_t mask, arrived;
    // Lanes that wait here, or may still read `values`.
    uint32_t holders;
    bool is_open;
    // 0 for a barrier.
    size_t value_size;
    alignas(64) std::byte values[LANES * MAX_EXCHANGE_BYTES];
};

struct Warp {
    uint32_t alive;
    unsigned meetings_used;
};

struct AsyncCopy {
    void* target;
    const void* source;
    size_t size, source_size, group;
};

struct Thread {
    Fiber fiber;
    Dim3 index;
    Meeting* meeting;
    std::vector<AsyncCopy> copies;
    size_t committed_groups;
};

// All that a kernel may touch without a check.
struct {
    alignas(64) std::byte params[MAX_PARAMS_BYTES];
    // A lane holds one meeting at most.
    Meeting meetings[MAX_BLOCK_THREADS / LANES][LANES];
    alignas(64) std::byte stacks[MAX_BLOCK_THREADS][STACK_BYTES];
} own;

const Grid* grid;
Dim3 block;
std::array<Thread, MAX_BLOCK_THREADS> threads;
std::array<Warp, MAX_BLOCK_THREADS / LANES> warps;
unsigned current, alive;
std::vector<unsigned> ready, at_barrier;
int barrier_line;
bool has_failed;
Fiber scheduler;

std::minstd_rand seeded_generator() {
    const char* seed = std::getenv("TENON_EMULATOR_SEED");
    return std::minstd_rand(seed ? std::strtoul(seed, nullptr, 10) : 1);
}

std::minstd_rand generator = seeded_generator();

Dim3 unflatten(size_t index, Dim3 size) {
    return {unsigned(index % size.x), unsigned(index / size.x % size.y),
            unsigned(index / size.x / size.y)};
}

void park() { switch_fiber(&threads[current].fiber, scheduler); }

void open_barrier_if_full() {
    if (at_barrier.empty() || at_barrier.size() < alive) return;
    checks::pass_block_barrier();
    ready.insert(ready.end(), at_barrier.begin(), at_barrier.end());
    at_barrier.clear();
}

void close_if_full(Meeting& meeting, unsigned warp) {
    if (!meeting.is_open || (meeting.mask & warps[warp].alive & ~meeting.arrived) != 0) return;
    meeting.is_open = false;
    const size_t size = meeting.value_size;
    if (size == 0) checks::pass_warp_barrier(warp);
    for (unsigned lane = 0; lane < LANES; ++lane) {
        if (meeting.arrived >> lane & 1) {
            ready.push_back(warp * LANES + lane);
        } else {
            std::memset(meeting.values + lane * size, POISON, size);
        }
    }
}

Meeting& find_meeting(uint32_t mask, size_t value_size) {
    auto& meetings = own.meetings[current / LANES];
    unsigned& used = warps[current / LANES].meetings_used;
    Meeting* vacant = nullptr;
    for (Meeting& meeting : std::span(meetings, used)) {
        if (meeting.is_open && meeting.mask == mask) return meeting;
        if (meeting.holders == 0) vacant = &meeting;
    }
    Meeting& meeting = vacant ? *vacant : meetings[used++];
    meeting.mask = mask;
    meeting.arrived = meeting.holders = 0;
    meeting.is_open = true;
    meeting.value_size = value_size;
    return meeting;
}

void leave_meeting() {
    Meeting* last = std::exchange(threads[current].meeting, nullptr);
    if (last) last->holders &= ~(1u << lane());
}

[[noreturn]] void thread_main() {
    grid->kernel(own.params);
    leave_meeting();
    // A thread that has ended is no longer waited for.
    const unsigned warp = current / LANES;
    --alive;
    warps[warp].alive &= ~(1u << lane());
    for (Meeting& meeting : std::span(own.meetings[warp], warps[warp].meetings_used)) {
        close_if_full(meeting, warp);
    }
    open_barrier_if_full();
    park();
    std::abort();
}

void start_threads() {
    alive = grid->threads.x * grid->threads.y * grid->threads.z;
    warps = {};
    ready.clear();
    at_barrier.clear();
    for (unsigned index = 0; index < alive; ++index) {
        const Fiber fiber = make_fiber(own.stacks[index], thread_main);
        threads[index] = {fiber, unflatten(index, grid->threads), nullptr, {}, 0};
        warps[index / LANES].alive |= 1u << index % LANES;
        ready.push_back(index);
    }
}

void report(const char* problem) {
    const Dim3 thread = threads[current].index;
    std::fprintf(stderr, "emulator: %s, block (%u, %u, %u), thread (%u, %u, %u): %s\n",
                 grid->name.c_str(), block.x, block.y, block.z, thread.x, thread.y, thread.z,
                 problem);
    has_failed = true;
}

void run_block() {
    checks::begin_block();
    start_threads();
    while (!ready.empty() && !has_failed) {
        std::swap(ready[generator() % ready.size()], ready.back());
        current = ready.back();
        ready.pop_back();
        checks::switch_to(current);
        switch_fiber(&scheduler, threads[current].fiber);
    }
    if (alive > 0 && !has_failed) {
        report("deadlock: threads wait at a barrier or a shuffle that the others never reach");
    }
}

}  // namespace

bool run(const Grid& launched) {
    grid = &launched;
    has_failed = false;
    std::ranges::copy(grid->params, own.params);
    checks::begin_grid(launched, {reinterpret_cast<uintptr_t>(&own), sizeof own});
    std::vector<size_t> order(size_t{grid->blocks.x} * grid->blocks.y * grid->blocks.z);
    std::iota(order.begin(), order.end(), 0);
    std::ranges::shuffle(order, generator);
    for (size_t index : order) {
        block = unflatten(index, grid->blocks);
        run_block();
        if (has_failed) return false;
    }
    return true;
}

Dim3 thread_index() { return threads[current].index; }
Dim3 block_index() { return block; }
Dim3 block_size() { return grid->threads; }
Dim3 grid_size() { return grid->blocks; }
int lane() { return int(current % LANES); }

void fault(const char* format, ...) {
    char problem[400];
    va_list arguments;
    va_start(arguments, format);
    std::vsnprintf(problem, sizeof problem, format, arguments);
    va_end(arguments);
    report(problem);
    park();
    std::abort();
}

void block_barrier(int line) {
    if (!at_barrier.empty() && line != barrier_line) {
        fault("threads wait at different barriers, on lines %d and %d", barrier_line, line);
    }
    barrier_line = line;
    at_barrier.push_back(current);
    open_barrier_if_full();
    park();
}

const void* exchange_bytes(uint32_t mask, const void* value, size_t size) {
    const uint32_t self = 1u << lane();
    if ((mask & self) == 0) fault("the mask %#x leaves out its own lane", mask);
    // The value may lie in the last meeting, which can be reused at once.
    std::byte copy[MAX_EXCHANGE_BYTES];
    std::copy_n(static_cast<const std::byte*>(value), size, copy);
    leave_meeting();
    Meeting& meeting = find_meeting(mask, size);
    if (meeting.value_size != size) fault("the lanes of a warp run different warp operations");
    std::copy_n(copy, size, meeting.values + current % LANES * size);
    meeting.arrived |= self;
    meeting.holders |= self;
    threads[current].meeting = &meeting;
    close_if_full(meeting, current / LANES);
    park();
    return meeting.values;
}

void warp_barrier(uint32_t mask) { exchange_bytes(mask, nullptr, 0); }

void yield() {
    ready.push_back(current);
    park();
}

void copy_async(void* target, const void* source, size_t size, size_t source_size) {
    if (source_size > size) fault("cp.async reads %zu bytes for %zu", source_size, size);
    check_alignment(target, size);
    check_access(shared_pointer(shared_address(target)), size, Access::write);
    if (source_size > 0) {
        check_alignment(source, size);
        check_access(source, source_size, Access::read);
    }
    std::memset(target, POISON, size);
    Thread& thread = threads[current];
    thread.copies.push_back({target, source, size, source_size, thread.committed_groups});
}

void commit_copies() { ++threads[current].committed_groups; }

void wait_for_copies(size_t pending) {
    Thread& thread = threads[current];
    auto copy = thread.copies.begin();
    for (; copy != thread.copies.end() && copy->group + pending < thread.committed_groups; ++copy) {
        check_access(copy->target, copy->size, Access::write);
        std::memset(copy->target, 0, copy->size);
        if (copy->source_size > 0) std::memcpy(copy->target, copy->source, copy->source_size);
    }
    thread.copies.erase(thread.copies.begin(), copy);
}

}  // namespace emulator
