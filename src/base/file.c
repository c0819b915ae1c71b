#include "meshplan/base/file.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

Status file_read(const char *path, size_t limit_bytes, Buffer *content, Problem *problem) {
    bool piped = strcmp(path, "-") == 0;
    const char *name = piped ? "standard input" : path;
    FILE *file = piped ? stdin : fopen(path, "rb");
    if (file == NULL) {
        return problem_add(problem, STATUS_NOT_FOUND, "", "cannot open %s: %s", name, strerror(errno));
    }
    char chunk[1 << 16];
    size_t length = 0;
    do {
        length = fread(chunk, 1, sizeof chunk, file);
        buffer_append(content, chunk, length);
    } while (length == sizeof chunk && content->length <= limit_bytes && !content->failed);
    Status status = STATUS_OK;
    if (ferror(file)) {
        status = problem_add(problem, STATUS_IO, "", "cannot read %s: %s", name, strerror(errno));
    } else if (content->failed) {
        status = problem_no_memory(problem);
    } else if (content->length > limit_bytes) {
        status = problem_add(problem, STATUS_TOO_LARGE, "", "%s is larger than %zu bytes", name, limit_bytes);
    }
    if (!piped) {
        fclose(file);
    }
    return status;
}

bool file_write_all(int file, const char *bytes, size_t length) {
    while (length > 0) {
        ssize_t written = write(file, bytes, length);
        if (written < 0 && errno != EINTR) {
            return false;
        }
        if (written > 0) {
            bytes += written;
            length -= (size_t)written;
        }
    }
    return true;
}
