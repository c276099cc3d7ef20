// The types that NVRTC lacks, since it comes with no headers.
#pragma once

using int8_t = signed char;
using int16_t = short;
using int32_t = int;
using int64_t = long;
using uint8_t = unsigned char;
using uint16_t = unsigned short;
using uint32_t = unsigned int;
using uint64_t = unsigned long;

// The 16-bit floats are for storage. Arithmetic goes through to_float.
struct Half {
    uint16_t bits;
};

struct BFloat16 {
    uint16_t bits;
};

constexpr int WARP_SIZE = 32;
constexpr uint32_t FULL_WARP = 0xffffffff;
