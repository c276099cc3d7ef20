// Indices as digits, with no division instruction.
#pragma once

#include "../common.cuh"
#include "../params/divisor.h"

__device__ __forceinline__ uint32_t quotient(uint32_t number, Divisor divisor) {
    return (__umulhi(number, divisor.multiplier) + number) >> divisor.shift;
}

// Gives the remainder, and leaves the quotient in `number`.
__device__ __forceinline__ uint32_t take_digit(uint32_t& number, Divisor divisor) {
    const uint32_t rest = quotient(number, divisor), digit = number - rest * divisor.value;
    number = rest;
    return digit;
}

// A pixel as its image, row and column, or a place in a filter as its row, column and channel.
struct Digits {
    uint32_t outer, middle, inner;
};

struct Radix {
    Divisor middle, inner;

    __device__ Digits split(uint32_t index) const {
        const uint32_t inner_digit = take_digit(index, inner),
                       middle_digit = take_digit(index, middle);
        return {index, middle_digit, inner_digit};
    }

    __device__ Digits add(Digits a, Digits b) const {
        Digits sum = {a.outer + b.outer, a.middle + b.middle, a.inner + b.inner};
        if (sum.inner >= inner.value) {
            sum.inner -= inner.value;
            sum.middle += 1;
        }
        if (sum.middle >= middle.value) {
            sum.middle -= middle.value;
            sum.outer += 1;
        }
        return sum;
    }
};

// A thread's place along the depth of a product, which moves on by `STEP` for each stage.
template <uint32_t STEP>
struct Cursor {
    Radix radix;
    uint32_t index;
    Digits at, step;

    __device__ Cursor(Radix radix, uint32_t index)
        : radix(radix), index(index), at(radix.split(index)), step(radix.split(STEP)) {}

    // The analytic algorithm derives the digits from the index, and the others only add.
    __device__ void advance(bool is_analytic) {
        index += STEP;
        at = is_analytic ? radix.split(index) : radix.add(at, step);
    }
};
