/* Any bytes: the wrappers, and telling the formats apart. */
#include "any_upload.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    return check_upload(data, size);
}
