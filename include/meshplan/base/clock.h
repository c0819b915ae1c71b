/* The two clocks. */
#pragma once

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>

enum { CLOCK_TEXT_SIZE = 32 };

/* For durations and deadlines. */
double clock_monotonic_s(void);

int64_t clock_unix_ms(void);

/* RFC 3339 in UTC, such as 2025-01-31T12:00:00.000Z. */
void clock_format(int64_t unix_ms, char out[CLOCK_TEXT_SIZE]);

/* A condition whose waits end at a time of clock_monotonic_s. The wait gives false when that time has come. */
void clock_condition_init(pthread_cond_t *condition);
bool clock_condition_wait(pthread_cond_t *condition, pthread_mutex_t *lock, double deadline_s);
