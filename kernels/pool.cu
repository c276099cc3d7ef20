// Pooling, its gradient, and resizing. Neighbouring threads take neighbouring channels.
#include "conv/index.cuh"
#include "extremes.cuh"
#include "params/pool.h"

struct Place {
    int32_t image, row, column, channel;
};

__device__ inline Place locate(const PoolParams& p, uint32_t item) {
    const int32_t channel = take_digit(item, p.sizes[2]), column = take_digit(item, p.sizes[1]);
    const int32_t row = take_digit(item, p.sizes[0]);
    return {static_cast<int32_t>(item), row, column, channel};
}

__device__ inline float& at(const PoolImages& images, Place place) {
    const int32_t* strides = images.strides;
    return static_cast<float*>(images.data)[place.image * strides[0] + place.row * strides[1] +
                                            place.column * strides[2] + place.channel * strides[3]];
}

__device__ inline int32_t position(const PoolAxis& axis, int32_t output, int32_t tap) {
    return output * axis.stride + tap * axis.dilation - axis.padding;
}

__device__ inline int32_t counted_taps(const PoolAxis& axis, int32_t output) {
    int32_t count = 0;
#pragma unroll 1
    for (int32_t tap = 0; tap < axis.taps; ++tap) {
        const int32_t place = position(axis, output, tap);
        count += axis.counted[0] <= place && place < axis.counted[1];
    }
    return count;
}

__device__ inline float share(const PoolParams& p, Place output) {
    return 1.0f / (counted_taps(p.axes[0], output.row) * counted_taps(p.axes[1], output.column));
}

// Visits the places of the input that an output's window covers.
template <class Visit>
__device__ inline void for_window(const PoolParams& p, Place output, Visit visit) {
    Place place = output;
#pragma unroll 1
    for (int32_t down = 0; down < p.axes[0].taps; ++down) {
        place.row = position(p.axes[0], output.row, down);
        if (place.row < 0 || place.row >= p.axes[0].input) {
            continue;
        }
#pragma unroll 3
        for (int32_t across = 0; across < p.axes[1].taps; ++across) {
            place.column = position(p.axes[1], output.column, across);
            if (0 <= place.column && place.column < p.axes[1].input) {
                visit(place);
            }
        }
    }
}

TENON_KERNEL(pool_windows, PoolParams, 256) {
    for (int64_t item = first_item(); item < p.count; item += item_step()) {
        const Place output = locate(p, item);
        float total = p.is_maximum ? -infinity() : 0.0f;
        for_window(p, output, [&](Place place) {
            const float value = at(p.input, place);
            total = p.is_maximum ? greater(total, value) : total + value;
        });
        at(p.result, output) = p.is_maximum ? total : total * share(p, output);
    }
}

// The output whose window has this position as that tap, or -1.
__device__ inline int32_t reader(const PoolAxis& axis, int32_t place, int32_t tap) {
    const int32_t start = place + axis.padding - tap * axis.dilation, output = start / axis.stride;
    return start >= 0 && output * axis.stride == start && output < axis.output ? output : -1;
}

// Whether a place holds the first of the greatest values in an output's window.
__device__ inline bool wins(const PoolParams& p, Place own, Place output) {
    const float value = at(p.input, own);
    bool is_beaten = false;
    for_window(p, output, [&](Place place) {
        const bool is_earlier =
            place.row < own.row || (place.row == own.row && place.column < own.column);
        const float other = at(p.input, place);
        is_beaten |= is_earlier ? other >= value : other > value;
    });
    return !is_beaten;
}

// Each element gathers from the windows that cover it, so no atomics are needed.
TENON_KERNEL(pool_gradient, PoolParams, 256, 4) {
    for (int64_t item = first_item(); item < p.count; item += item_step()) {
        const Place own = locate(p, item);
        Place output = own;
        float total = 0.0f;
#pragma unroll 1
        for (int32_t down = 0; down < p.axes[0].taps; ++down) {
            output.row = reader(p.axes[0], own.row, down);
#pragma unroll 1
            for (int32_t across = 0; output.row >= 0 && across < p.axes[1].taps; ++across) {
                output.column = reader(p.axes[1], own.column, across);
                if (output.column >= 0 && (!p.is_maximum || wins(p, own, output))) {
                    total += at(p.gradient, output) * (p.is_maximum ? 1.0f : share(p, output));
                }
            }
        }
        at(p.result, own) = total;
    }
}

// The way from the first of two samples to the second, and how far along it to go.
struct Blend {
    int32_t step;
    float weight;

    // With no weight the second is not read, so that its infinity could not make a NaN.
    template <class Read>
    __device__ float of(const float* first, Read read) const {
        const float near = read(first);
        return weight == 0.0f ? near : near * (1.0f - weight) + read(first + step) * weight;
    }
};

TENON_KERNEL(resize_samples, ResizeParams, 256) {
    for (int64_t item = first_item(); item < p.count; item += item_step()) {
        uint32_t rest = item;
        int32_t source = 0, target = 0;
        Blend inner = {}, outer = {};
#pragma unroll 1
        for (int axis = 0; axis < p.rank; ++axis) {
            const int32_t index = take_digit(rest, p.axes[axis].size);
            const ResizeTap tap = p.taps[p.axes[axis].first_tap + index];
            const Blend blend = {tap.offsets[1] - tap.offsets[0], tap.weight};
            source += tap.offsets[0];
            target += index * p.axes[axis].output_stride;
            inner = axis == p.blended[0] ? blend : inner;
            outer = axis == p.blended[1] ? blend : outer;
        }
        p.output[target] = outer.of(p.input + source, [=](const float* line) {
            return inner.of(line, [](const float* sample) { return *sample; });
        });
    }
}
