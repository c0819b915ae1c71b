#include "support/random.h"

/* SplitMix64 (Steele, Lea and Flood, OOPSLA 2014). */
double random_unit(Random *random) {
    uint64_t bits = random->state += 0x9E3779B97F4A7C15U;
    bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9U;
    bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EBU;
    return (double)((bits ^ (bits >> 31)) >> 11) * 0x1p-53;
}

int random_between(Random *random, int lowest, int highest) {
    return lowest + (int)(random_unit(random) * (highest - lowest + 1));
}
