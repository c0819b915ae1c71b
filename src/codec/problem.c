#include "meshplan/codec/problem.h"

static const char *text_member(const json_t *object, const char *key) {
    const char *text = json_string_value(json_object_get(object, key));
    return text != NULL ? text : "";
}

Status codec_problem_read(const json_t *json, Status status, const char *fallback, Problem *problem) {
    const json_t *errors = json_object_get(json, "errors");
    for (size_t i = 0; i < json_array_size(errors); i++) {
        const json_t *error = json_array_get(errors, i);
        problem_add(problem, status, text_member(error, "pointer"), "%s", text_member(error, "detail"));
        problem_hint(problem, "%s", text_member(error, "hint"));
    }
    return json_array_size(errors) > 0 ? status : problem_add(problem, status, "", "%s", fallback);
}
