/* A growing byte string. A failed allocation is sticky, so a writer checks `failed` once, at the end. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "meshplan/base/problem.h"

/* Starts as {0}. `data` is NUL-terminated once anything was appended. */
typedef struct {
    char *data;
    size_t length;
    size_t capacity;
    bool failed;
} Buffer;

void buffer_append(Buffer *buffer, const void *bytes, size_t length);
void buffer_append_text(Buffer *buffer, const char *text);
void buffer_printf(Buffer *buffer, const char *format, ...) PRINTF_LIKE(2, 3);

/* Never NULL. */
const char *buffer_text(const Buffer *buffer);

/* Empties the buffer and keeps its storage. */
void buffer_clear(Buffer *buffer);
void buffer_free(Buffer *buffer);
