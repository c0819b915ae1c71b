#pragma once

#include <stdbool.h>

/* What fits beats what does not; what is less over beats what is more; then the faster wins. */
typedef struct {
    double over_bytes; /* 0 when it fits */
    double time_s;
} Price;

static inline bool price_less(Price a, Price b) {
    return a.over_bytes != b.over_bytes ? a.over_bytes < b.over_bytes : a.time_s < b.time_s;
}

/* Two ways to add up the same time differ by less than this share. */
#define PRICE_ROUNDING 1e-9

static inline bool price_clearly_less(Price a, Price b) {
    return price_less((Price){a.over_bytes, a.time_s * (1 + PRICE_ROUNDING)}, b);
}
