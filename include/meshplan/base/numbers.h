/* Small arithmetic, and the units. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define COUNT_OF(array) ((int)(sizeof(array) / sizeof((array)[0])))

#define BYTES_PER_MIB 1048576.0
#define BYTES_PER_GIB 1073741824.0
#define BYTES_PER_GB 1e9
#define SECONDS_PER_DAY 86400.0

static inline int min_int(int a, int b) {
    return a < b ? a : b;
}

static inline int max_int(int a, int b) {
    return a > b ? a : b;
}

/* Unlike fmin and fmax these are single instructions, because they do not order NaN. */
static inline double min_double(double a, double b) {
    return a < b ? a : b;
}

static inline double max_double(double a, double b) {
    return a > b ? a : b;
}

static inline int divide_up(int value, int divisor) {
    return value / divisor + (value % divisor != 0);
}

static inline int greatest_common_divisor(int a, int b) {
    while (b != 0) {
        int rest = a % b;
        a = b;
        b = rest;
    }
    return a;
}

/* False when the product does not fit. */
static inline bool checked_multiply(int64_t a, int64_t b, int64_t *product) {
    return !__builtin_mul_overflow(a, b, product);
}
