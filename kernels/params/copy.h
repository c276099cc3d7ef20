#pragma once

constexpr int32_t COPY_MAX_AXES = 32;

// Strides count elements.
struct CopyAxis {
    int64_t size;
    int64_t target_stride;
    int64_t source_stride;
};

struct CopyParams {
    void* target;
    const void* source;
    int64_t count;
    int32_t rank;
    // Only a cast reads the dtypes.
    int32_t target_dtype;
    int32_t source_dtype;
    // Innermost first.
    CopyAxis axes[COPY_MAX_AXES];
};
