// The memory packer from C++.

#include <tenon.hpp>

#include "check.h"

static void offsets_are_aligned_and_the_arena_ends_with_its_last_block() {
    CHECK(tenon::plan_memory({0, 1, 2}, {2, 3, 4}, {8, 4, 8}).arena_bytes == 12);
    tenon::PackerOptions options;
    options.alignment = 16;
    const tenon::Packing packing = tenon::plan_memory({0, 1}, {2, 3}, {5, 5}, options);
    CHECK(packing.offsets[0] + packing.offsets[1] == 16 && packing.arena_bytes == 21);
}

static void unequal_lengths_throw() {
    try {
        tenon::plan_memory({0, 1}, {2}, {5, 5});
        CHECK(false);
    } catch (const tenon::Error &error) {
        CHECK(error.status() == TENON_INVALID_ARGUMENT && strstr(error.what(), "[2, 1, 2]"));
    }
}

int main() {
    RUN(offsets_are_aligned_and_the_arena_ends_with_its_last_block);
    RUN(unequal_lengths_throw);
}
