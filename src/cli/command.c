#include "cli/command.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "meshplan/codec/json.h"

enum { JSON_FILE_LIMIT_BYTES = 64 << 20 };

Status cli_read_file(const char *path, size_t limit_bytes, Buffer *content, Problem *problem) {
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

Status cli_read_json(const char *path, json_t **document, Problem *problem) {
    Buffer content = {0};
    *document = NULL;
    Status status = cli_read_file(path, JSON_FILE_LIMIT_BYTES, &content, problem);
    if (status == STATUS_OK) {
        status = codec_parse(buffer_text(&content), content.length, document, problem);
    }
    buffer_free(&content);
    return status;
}

Status cli_print_json(const json_t *document, Problem *problem) {
    Buffer text = {0};
    Status status = codec_dump_indented(document, &text, problem);
    if (status == STATUS_OK) {
        puts(buffer_text(&text));
    }
    buffer_free(&text);
    return status;
}

ExitCode cli_fail(const Problem *problem) {
    fflush(stdout);
    for (int i = 0; i < problem->errors.count; i++) {
        const Note *error = &problem->errors.items[i];
        fprintf(stderr, "meshplan: %s%s%s\n", error->pointer, error->pointer[0] != '\0' ? ": " : "", error->detail);
        if (error->hint[0] != '\0') {
            fprintf(stderr, "  hint: %s\n", error->hint);
        }
    }
    if (problem->errors.dropped > 0) {
        fprintf(stderr, "meshplan: and %d more errors\n", problem->errors.dropped);
    }
    switch (problem->status) {
    case STATUS_MALFORMED:
    case STATUS_INVALID:
    case STATUS_TOO_LARGE:
    case STATUS_NOT_FOUND:
    case STATUS_CONFLICT:
        return EXIT_BAD_INPUT;
    default:
        return EXIT_TROUBLE;
    }
}
