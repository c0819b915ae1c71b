/* nccl-tests, rccl-tests and hccl_test output. */
#include "any_upload.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    Span head = {(const char *)data, size};
    return span_contains(head, "bw") || span_contains(head, "|") ? check_upload(data, size) : 0;
}
