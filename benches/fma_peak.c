// Prints the GFLOP/s of independent float32 multiply-adds in the widest vectors that the CPU has.
//
//     cc -O2 -march=native -ffp-contract=fast -pthread fma_peak.c -o fma_peak && ./fma_peak THREADS

#define _POSIX_C_SOURCE 200809L

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

// There must be enough chains to hide the latency, and few enough to stay in registers.
#if defined(__AVX512F__)
enum { LANES = 16, CHAINS = 24 };
#elif defined(__AVX__)
enum { LANES = 8, CHAINS = 12 };
#elif defined(__aarch64__)
enum { LANES = 4, CHAINS = 24 };
#else
enum { LANES = 4, CHAINS = 12 };
#endif
enum { STEPS = 5000000, TRIES = 15, MOST_THREADS = 1024 };

typedef float vector __attribute__((vector_size(LANES * sizeof(float))));

// The compiler may assume nothing about it.
static volatile float seed = 1e-3f;

static void *multiply_add(void *unused) {
    const vector factor = (vector){0} + seed;
    vector sums[CHAINS];
#pragma GCC unroll 24
    for (int chain = 0; chain < CHAINS; chain++) sums[chain] = (vector){0} + seed;
    for (int step = 0; step < STEPS; step++) {
#pragma GCC unroll 24
        for (int chain = 0; chain < CHAINS; chain++) sums[chain] = sums[chain] * factor + factor;
    }
#pragma GCC unroll 24
    for (int chain = 1; chain < CHAINS; chain++) sums[0] += sums[chain];
    volatile vector kept = sums[0];
    (void)kept;
    return unused;
}

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

static double gflops(int count) {
    pthread_t threads[MOST_THREADS];
    const double start = now();
    for (int i = 1; i < count; i++) {
        if (pthread_create(&threads[i], NULL, multiply_add, NULL) != 0) {
            fprintf(stderr, "fma_peak: cannot start thread %d\n", i + 1);
            exit(EXIT_FAILURE);
        }
    }
    multiply_add(NULL);
    for (int i = 1; i < count; i++) pthread_join(threads[i], NULL);
    return 2e-9 * LANES * CHAINS * STEPS * count / (now() - start);
}

int main(int argc, char **argv) {
    const int threads = argc == 2 ? atoi(argv[1]) : 0;
    if (threads < 1 || threads > MOST_THREADS) {
        fprintf(stderr, "usage: fma_peak THREADS, from 1 to %d\n", MOST_THREADS);
        return EXIT_FAILURE;
    }
    double best = 0;
    for (int i = 0; i < TRIES; i++) {
        const double rate = gflops(threads);
        if (rate > best) best = rate;
    }
    printf("%.1f\n", best);
    return EXIT_SUCCESS;
}
