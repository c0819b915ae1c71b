#pragma once

#include <stdbool.h>
#include <stdlib.h>

/* Storage that only grows. Starts as {0}. */
typedef struct {
    void *data;
    size_t bytes;
} Array;

/* Keeps the contents. Gives NULL when memory runs out. */
static inline void *array_reserve(Array *array, size_t count, size_t item_bytes) {
    size_t bytes = count * item_bytes;
    if (bytes > array->bytes || array->data == NULL) {
        bytes += bytes / 4 + 1;
        void *data = realloc(array->data, bytes);
        if (data == NULL) {
            return NULL;
        }
        *array = (Array){data, bytes};
    }
    return array->data;
}
