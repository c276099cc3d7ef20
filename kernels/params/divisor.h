#pragma once

// Divides numbers below 2^31 by multiplying.
struct Divisor {
    uint32_t value;
    uint32_t multiplier;
    uint32_t shift;
};
