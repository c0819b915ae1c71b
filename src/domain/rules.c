#include "meshplan/domain/rules.h"

bool rules_usual_sequence_parallel(const Job *job, const Strategy *strategy) {
    Framework framework = job->training.framework;
    bool splits = job->training.seq_len % ((int64_t)strategy->tp * strategy->cp) == 0;
    bool offered = framework != FRAMEWORK_DEEPSPEED && framework != FRAMEWORK_FSDP &&
                   (framework != FRAMEWORK_MINDFORMERS || strategy->cp == 1);
    return strategy->tp > 1 && splits && offered;
}

CpAlgo rules_usual_cp_algo(Framework framework) {
    return framework == FRAMEWORK_DEEPSPEED ? CP_ULYSSES : CP_RING;
}
