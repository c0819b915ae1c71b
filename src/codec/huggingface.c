#include "meshplan/codec/huggingface.h"

bool codec_is_huggingface(const json_t *json) {
    return json_object_get(json, "model_type") != NULL || json_object_get(json, "architectures") != NULL;
}

Status codec_huggingface_read(const json_t *config, const char *pointer, Model *model, Notes *warnings,
                              Problem *problem) {
    (void)config, (void)model, (void)warnings;
    return problem_add(problem, STATUS_INVALID, pointer, "this model_type is not known");
}
