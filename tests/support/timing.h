/* For benchmarks only: no test may depend on a clock. */
#pragma once

#include <time.h>

static inline double cpu_time_s(void) {
    struct timespec now;
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}
