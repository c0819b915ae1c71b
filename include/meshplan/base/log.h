/* The log: one JSON object a line, on standard error. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

typedef enum { LOG_LEVEL_DEBUG, LOG_LEVEL_INFO, LOG_LEVEL_WARNING, LOG_LEVEL_ERROR, LOG_LEVEL_NONE } LogLevel;

extern const char *const log_level_names[];

typedef struct {
    const char *key;
    const char *text; /* NULL for a number */
    double number;
} LogField;

#define LOG_TEXT(key, value) ((LogField){(key), (value), 0})
#define LOG_NUMBER(key, value) ((LogField){(key), NULL, (double)(value)})

/* LOG(LOG_LEVEL_INFO, "fit done", LOG_TEXT("calibration", name), LOG_NUMBER("version", 3)); */
#define LOG(level, message, ...) log_write((level), (message), (const LogField[]){{0}, ##__VA_ARGS__, {0}} + 1)

/* `fields` ends with a NULL key. */
void log_write(LogLevel level, const char *message, const LogField *fields);
bool log_is_enabled(LogLevel level);

/*
 * From here until log_stop a thread does the writing, so that a reader who stalls never stalls a request: lines that
 * find its buffer full are dropped, and counted.
 */
void log_start(LogLevel lowest);
void log_stop(void);
uint64_t log_dropped_lines(void);
