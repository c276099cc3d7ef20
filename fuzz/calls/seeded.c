// Runs sequences of random calls without a fuzzer: quickly, and the same ones each time.
// Usage: seeded COUNT

#include <stdio.h>
#include <stdlib.h>

#include "calls.h"

int main(int argc, char **argv) {
    unsigned long count = argc == 2 ? strtoul(argv[1], NULL, 10) : 0;
    uint64_t state = 1;
    for (unsigned long sequence = 0; sequence < count; sequence++) {
        uint8_t choices[600];
        for (size_t i = 0; i < sizeof choices; i++) {
            // Knuth's generator from MMIX, whose high bits are its best.
            state = state * 6364136223846793005U + 1442695040888963407U;
            choices[i] = (uint8_t)(state >> 56);
        }
        run_calls(choices, sizeof choices);
    }
    printf("%lu sequences ran\n", count);
    return count == 0;
}
