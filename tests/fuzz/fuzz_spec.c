/* Any bytes as a job spec. One that is accepted must read back as itself, and be priced or refused. */
#include <math.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "meshplan/codec/estimate.h"
#include "meshplan/codec/spec.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void require(bool holds) {
    if (!holds) {
        abort();
    }
}

static void check_round_trip(const JobSpec *spec) {
    static JobSpec again;
    Buffer first = {0};
    Buffer second = {0};
    require(codec_spec_canonical(spec, &first, NULL) == STATUS_OK);
    require(codec_spec_parse(first.data, first.length, NULL, &again, NULL) == STATUS_OK);
    require(codec_spec_canonical(&again, &second, NULL) == STATUS_OK);
    require(strcmp(buffer_text(&first), buffer_text(&second)) == 0);
    buffer_free(&first);
    buffer_free(&second);
}

static void check_estimate(const JobSpec *spec) {
    static Estimate estimate;
    if (cost_estimate(&spec->job, &spec->strategy, NULL, &estimate, NULL, NULL) == STATUS_OK) {
        require(isfinite(estimate.step_time_s) && estimate.step_time_s > 0);
        require(isfinite(estimate.ranks[estimate.worst_rank].peak_device_bytes));
        json_t *json = codec_estimate_json(&spec->job, &estimate, NULL);
        require(json != NULL);
        json_decref(json);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static JobSpec spec;
    static Problem problem;
    problem_clear(&problem);
    Status status =
        codec_spec_parse((const char *)data, size, &(SpecOptions){.strategy = STRATEGY_DEFAULTED}, &spec, &problem);
    require(status == problem.status && (status == STATUS_OK) == (problem.errors.count == 0));
    if (status == STATUS_OK) {
        check_round_trip(&spec);
        check_estimate(&spec);
    }
    return 0;
}
