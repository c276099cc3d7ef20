// Numbers keys by first appearance, in a hash table.
//
// Each key claims its slot with its position, and the least claim stays. Running sums over the
// claims that stayed then give the numbers, whatever the order in which the threads ran.
#include "sampling/random.cuh"
#include "sampling/scan.cuh"

constexpr uint64_t EMPTY = ~uint64_t{0};
// Claims lie above every number, so that none displaces one.
constexpr uint64_t FIRST_CLAIM = uint64_t{1} << 62;

// The atomic functions know 64 bits only by this other name.
__device__ __forceinline__ auto* atomic(uint64_t* word) {
    return reinterpret_cast<unsigned long long*>(word);
}

// The first slot on the key's path that is empty or has it, as `look` sees them.
template <class Look>
__device__ inline uint64_t probe(const NumberingParams& p, uint64_t key, Look look) {
    const uint64_t mask = (uint64_t{1} << p.slot_bits) - 1;
    for (uint64_t slot = mix(key) & mask;; slot = (slot + 1) & mask) {
        const uint64_t found = look(&p.slots[slot].key);
        if (found == EMPTY || found == key) return slot;
    }
}

__device__ inline uint64_t insert(const NumberingParams& p, uint64_t key) {
    return probe(p, key, [&](uint64_t* place) { return atomicCAS(atomic(place), EMPTY, key); });
}

__device__ inline bool is_first(const NumberingParams& p, int64_t position) {
    return p.slots[p.keys[position]].number == FIRST_CLAIM + position;
}

// Fills an empty table with the nodes that have numbers.
TENON_KERNEL(numbering_restore, NumberingParams, SAMPLE_THREADS) {
    const int64_t known = value_of(p.known);
    for (int64_t number = first_item(); number < known; number += item_step()) {
        p.slots[insert(p, p.nodes[number])].number = number;
    }
}

// Replaces each key by its slot.
TENON_KERNEL(numbering_claim, NumberingParams, SAMPLE_THREADS) {
    const Range span = range_of(p.span);
    for (int64_t at = span.first + first_item(); at < span.end; at += item_step()) {
        const uint64_t slot = insert(p, p.keys[at]);
        atomicMin(atomic(&p.slots[slot].number), FIRST_CLAIM + at);
        p.keys[at] = slot;
    }
}

TENON_KERNEL(numbering_count, NumberingParams, SAMPLE_THREADS) {
    const Range span = range_of(p.span);
    sum_stretch(span.length(), p.block_sums,
                [&](int64_t at) { return is_first(p, span.first + at); });
}

// Other threads may see a slot before or after it gets its number. Neither is their own claim.
TENON_KERNEL(numbering_assign, NumberingParams, SAMPLE_THREADS) {
    const Range span = range_of(p.span);
    const int64_t known = value_of(p.known);
    scan_stretch(
        span.length(), p.block_sums, [&](int64_t at) { return is_first(p, span.first + at); },
        [&](int64_t at, uint64_t is_new, uint64_t before) {
            if (!is_new) return;
            NumberingSlot& slot = p.slots[p.keys[span.first + at]];
            p.nodes[known + before] = slot.key;
            slot.number = known + before;
        },
        [&](uint64_t added) { *p.known_after = known + added; });
}

// Replaces each slot by its number.
TENON_KERNEL(numbering_finish, NumberingParams, SAMPLE_THREADS) {
    const Range span = range_of(p.span);
    for (int64_t at = span.first + first_item(); at < span.end; at += item_step()) {
        p.keys[at] = p.slots[p.keys[at]].number;
    }
}

// Replaces each key by its number, or by -1.
TENON_KERNEL(numbering_find, NumberingParams, SAMPLE_THREADS) {
    const Range span = range_of(p.span);
    for (int64_t at = span.first + first_item(); at < span.end; at += item_step()) {
        const uint64_t slot = probe(p, p.keys[at], [](uint64_t* place) { return *place; });
        p.keys[at] = p.slots[slot].number;
        if (p.fault && p.keys[at] < 0) report(p.fault, at);
    }
}
