// The argument of every kernel in this folder. driver.py has its twin.
#pragma once

#include "common.cuh"

struct Probe {
    const void* in;
    void* out;
    int64_t count;
};
