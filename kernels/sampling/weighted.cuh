// One row's weighted draws, step for step as src/sampling/weighted.rs makes them.
//
// Floats appear only where sums are made afresh. There no product meets a sum, so the compiler has
// nothing to fuse, and every operation rounds as the CPU's does.
#pragma once

#include "sampling/ids.cuh"
#include "sampling/random.cuh"

constexpr uint64_t ALL_POINTS = uint64_t{1} << 63;

// Shell's sort: as quick as any for a usual fanout, and not quadratic for a large one.
__device__ inline void sort(int64_t* values, int64_t count) {
    int64_t gap = 1;
    while (gap * 9 < count) gap = gap * 3 + 1;
#pragma unroll 1
    for (; gap > 0; gap /= 3) {
#pragma unroll 1
        for (int64_t next = gap; next < count; ++next) {
            const int64_t value = values[next];
            int64_t place = next;
            for (; place >= gap && values[place - gap] > value; place -= gap) {
                values[place] = values[place - gap];
            }
            values[place] = value;
        }
    }
}

// The sums of a row in which the ranks that are taken have no weight. There is no memory to keep
// them in, so a search works them out as it passes along the row.
struct FreshWheel {
    const HopLaw& law;
    HopRow row;
    const int64_t* taken;
    int64_t taken_count;
    int64_t heaviest = 0;
    double largest = 0;
    double scale = 0;
    uint64_t slack = 0;

    __device__ double weight(int64_t rank) const {
        const int64_t place =
            partition_point(taken_count, [&](int64_t at) { return taken[at] < rank; });
        if (place < taken_count && taken[place] == rank) return 0;
        const int64_t edge = row.start + (law.order ? law.order[row.start + rank] : rank);
        return law.weights_are_double ? static_cast<const double*>(law.weights)[edge]
                                      : static_cast<const float*>(law.weights)[edge];
    }

    __device__ uint64_t points(int64_t rank) const {
        const double own = weight(rank);
        const auto share = static_cast<uint64_t>(__dmul_rn(own / largest, scale));
        return (share == 0 && own > 0 ? 1 : share) + (rank == heaviest ? slack : 0);
    }

    __device__ void measure() {
#pragma unroll 1
        for (int64_t rank = 0; rank < row.choices; ++rank) {
            const double own = weight(rank);
            if (own > largest) largest = own, heaviest = rank;
        }
        double sum = 0, lost = 0;
#pragma unroll 1
        for (int64_t rank = 0; rank < row.choices; ++rank) {
            const double term = __dadd_rn(weight(rank) / largest, -lost);
            const double next = __dadd_rn(sum, term);
            lost = __dadd_rn(__dadd_rn(next, -sum), -term);
            sum = next;
        }
        scale = static_cast<double>(ALL_POINTS) / sum;
        uint64_t total = 0;
#pragma unroll 1
        for (int64_t rank = 0; rank < row.choices; ++rank) total += points(rank);
        slack = ALL_POINTS - total;
    }

    // Turns points into their owners' ranks: in one pass, if they ascend.
    __device__ void find_owners(int64_t* picks, int64_t count) const {
        int64_t rank = -1;
        uint64_t sum = 0, last = 0;
#pragma unroll 1
        for (int64_t index = 0; index < count; ++index) {
            const uint64_t point = picks[index];
            if (point < last) rank = -1, sum = 0;
            while (sum <= point && rank + 1 < row.choices) sum += points(++rank);
            picks[index] = rank;
            last = point;
        }
    }
};

struct WeightedDraw {
    const HopLaw& law;
    HopRow row;
    Random random;
    int64_t* picks;
    int64_t wanted;

    __device__ uint64_t sum_before(int64_t rank) const {
        return rank == 0 ? 0 : __ldg(law.sums + row.start + rank - 1);
    }

    __device__ int64_t owner(uint64_t point) const {
        auto is_below = [&](int64_t at) { return __ldg(law.sums + row.start + at) <= point; };
        return partition_point(row.choices - 1, is_below);
    }

    __device__ bool is_precise(uint64_t points) const {
        return points >> 20 >= static_cast<uint64_t>(row.choices);
    }

    // Counts the picks that stand. Without replacement, it first sorts them and drops repeats.
    __device__ int64_t keep() {
        if (law.replace) return wanted;
        sort(picks, wanted);
        int64_t count = 1;
#pragma unroll 1
        for (int64_t index = 1; index < wanted; ++index) {
            if (picks[index] != picks[count - 1]) picks[count++] = picks[index];
        }
        return count;
    }

    // Adds a rank that the first `count` picks lack, if that can be done precisely.
    __device__ bool draw_other(int64_t count) {
        uint64_t left = sum_before(row.choices);
#pragma unroll 1
        for (int64_t at = 0; at < count; ++at) {
            left -= sum_before(picks[at] + 1) - sum_before(picks[at]);
        }
        if (!is_precise(left)) return false;
        uint64_t point = random.below(left);
#pragma unroll 1
        for (int64_t at = 0; at < count; ++at) {
            const uint64_t first = sum_before(picks[at]);
            if (point >= first) point += sum_before(picks[at] + 1) - first;
        }
        const int64_t rank = owner(point);
        for (; count > 0 && picks[count - 1] > rank; --count) picks[count] = picks[count - 1];
        picks[count] = rank;
        return true;
    }

    __device__ void draw_afresh(int64_t count) {
        FreshWheel wheel = {law, row, picks, count};
        wheel.measure();
#pragma unroll 1
        for (int64_t at = count; at < wanted; ++at) picks[at] = random.below(ALL_POINTS);
        if (!law.replace) sort(picks + count, wanted - count);
        wheel.find_owners(picks + count, wanted - count);
    }

    // Fills the picks with ranks.
    __device__ void run() {
        const uint64_t total = sum_before(row.choices);
#pragma unroll 1
        for (int64_t at = 0; at < wanted; ++at) picks[at] = owner(random.below(total));
        int64_t count = is_precise(total) ? keep() : 0;
        while (count < wanted) {
            if ((wanted - count) * count <= 16 * row.choices && draw_other(count)) {
                ++count;
            } else {
                draw_afresh(count);
                count = keep();
            }
        }
    }
};
