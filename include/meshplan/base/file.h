/* Whole files. */
#pragma once

#include "meshplan/base/buffer.h"

/* Appends a file, or standard input for "-". One that cannot be opened is STATUS_NOT_FOUND. */
Status file_read(const char *path, size_t limit_bytes, Buffer *content, Problem *problem);

/* False, with errno set, when not all could be written. */
bool file_write_all(int file, const char *bytes, size_t length);
