// What the C and C++ tests share. A test program prints one line for each of its tests, and stops
// at the first check that fails.

#ifndef TENON_TESTS_CHECK_H
#define TENON_TESTS_CHECK_H

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <tenon.h>

#define COUNT(array) (sizeof(array) / sizeof((array)[0]))

#define CHECK(condition) check_that((condition), #condition, __FILE__, __LINE__)

#define OK(call) CHECK((call) == TENON_OK)

// Checks that a call fails with this status, and with a message that contains `text`.
#define FAILS(call, status, text) CHECK((call) == (status) && strstr(tenon_last_error(), text))

#define INVALID(call, text) FAILS(call, TENON_INVALID_ARGUMENT, text)

// Declares a struct with its defaults.
#define DEFAULTS(type, name) \
    type name;               \
    type##_init(&name, sizeof name)

#define RUN(test) (test(), printf("ok %s\n", #test), fflush(stdout))

// For a test that forks while there are threads, which the race detector cannot follow.
#ifdef __SANITIZE_THREAD__
#define RUN_FORKING(test) ((void)(test), printf("skipped %s\n", #test), fflush(stdout))
#else
#define RUN_FORKING(test) RUN(test)
#endif

static inline void check_that(bool holds, const char *condition, const char *file, int line) {
    if (!holds) {
        fprintf(stderr, "%s:%d: %s\nlast error: %s\n", file, line, condition, tenon_last_error());
        exit(EXIT_FAILURE);
    }
}

// A release callback whose user data is an int that counts its calls.
static inline void count_release(void *count) { ++*(int *)count; }

// The elements of a contiguous float tensor, which must have `count` of them.
static inline float *floats(const tenon_tensor *tensor, size_t count) {
    void *data = NULL;
    size_t found = 0;
    OK(tenon_tensor_data(tensor, TENON_DTYPE_F32, &data, &found));
    CHECK(found == count);
    return (float *)data;
}

#endif
