#include "meshplan/base/problem.h"

#include <stdarg.h>
#include <string.h>

#include "meshplan/base/text.h"

PRINTF_LIKE(4, 0)
static void add(Notes *notes, const char *code, const char *pointer, const char *format, va_list arguments) {
    if (notes->count == NOTES_CAPACITY) {
        notes->dropped++;
        return;
    }
    Note *note = &notes->items[notes->count++];
    text_copy(note->code, sizeof note->code, code);
    text_copy(note->pointer, sizeof note->pointer, pointer);
    text_vformat(note->detail, sizeof note->detail, format, arguments);
    note->hint[0] = '\0';
}

PRINTF_LIKE(2, 0) static void hint(Notes *notes, const char *format, va_list arguments) {
    if (notes->count > 0 && notes->dropped == 0) {
        Note *note = &notes->items[notes->count - 1];
        text_vformat(note->hint, sizeof note->hint, format, arguments);
    }
}

void notes_clear(Notes *notes) {
    notes->count = 0;
    notes->dropped = 0;
}

void notes_add(Notes *notes, const char *code, const char *pointer, const char *format, ...) {
    if (notes != NULL) {
        va_list arguments;
        va_start(arguments, format);
        add(notes, code, pointer, format, arguments);
        va_end(arguments);
    }
}

void notes_hint(Notes *notes, const char *format, ...) {
    if (notes != NULL) {
        va_list arguments;
        va_start(arguments, format);
        hint(notes, format, arguments);
        va_end(arguments);
    }
}

bool notes_contain(const Notes *notes, const char *code) {
    for (int i = 0; i < notes->count; i++) {
        if (strcmp(notes->items[i].code, code) == 0) {
            return true;
        }
    }
    return false;
}

void problem_clear(Problem *problem) {
    problem->status = STATUS_OK;
    notes_clear(&problem->errors);
}

Status problem_add(Problem *problem, Status status, const char *pointer, const char *format, ...) {
    if (problem != NULL) {
        if (problem->status == STATUS_OK) {
            problem->status = status;
        }
        va_list arguments;
        va_start(arguments, format);
        add(&problem->errors, "", pointer, format, arguments);
        va_end(arguments);
    }
    return status;
}

void problem_hint(Problem *problem, const char *format, ...) {
    if (problem != NULL) {
        va_list arguments;
        va_start(arguments, format);
        hint(&problem->errors, format, arguments);
        va_end(arguments);
    }
}

Status problem_no_memory(Problem *problem) {
    return problem_add(problem, STATUS_NO_MEMORY, "", "out of memory");
}
