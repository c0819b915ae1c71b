/* Seeded random numbers for property tests. */
#pragma once

#include <stdint.h>

typedef struct {
    uint64_t state;
} Random;

/* In [0, 1). */
double random_unit(Random *random);

/* Both ends included. */
int random_between(Random *random, int lowest, int highest);
