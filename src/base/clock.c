#include "meshplan/base/clock.h"

#include <stdio.h>

double clock_monotonic_s(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

int64_t clock_unix_ms(void) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return (int64_t)now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

void clock_format(int64_t unix_ms, char out[CLOCK_TEXT_SIZE]) {
    time_t seconds = unix_ms / 1000;
    struct tm parts = {0};
    gmtime_r(&seconds, &parts);
    size_t length = strftime(out, CLOCK_TEXT_SIZE, "%Y-%m-%dT%H:%M:%S", &parts);
    snprintf(out + length, CLOCK_TEXT_SIZE - length, ".%03dZ", (int)(unix_ms % 1000));
}

void clock_condition_init(pthread_cond_t *condition) {
    pthread_condattr_t attributes;
    pthread_condattr_init(&attributes);
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
    pthread_cond_init(condition, &attributes);
    pthread_condattr_destroy(&attributes);
}

bool clock_condition_wait(pthread_cond_t *condition, pthread_mutex_t *lock, double deadline_s) {
    struct timespec deadline = {.tv_sec = (time_t)deadline_s};
    deadline.tv_nsec = (long)((deadline_s - (double)deadline.tv_sec) * 1e9);
    return pthread_cond_timedwait(condition, lock, &deadline) == 0;
}
