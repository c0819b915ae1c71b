/* What the tests of fitting share. A test runs in a process of its own, so each starts with nothing gathered. */
#pragma once

#include <math.h>
#include <string.h>

#include "meshplan/base/numbers.h"
#include "meshplan/codec/calibration.h"
#include "meshplan/cost/estimate.h"
#include "support/random.h"
#include "support/suite.h"

#define assert_within(value, wanted, share) ck_assert_double_eq_tol((value), (wanted), fabs((double)(wanted)) * (share))

static SampleSet samples;
static RunSet runs;
static Fit fit;
static Problem problem;

/* A factor from 1 - `spread` to 1 + `spread`. */
static inline double noise(Random *random, double spread) {
    return 1 + spread * (2 * random_unit(random) - 1);
}

static inline void add_sample(Sample sample) {
    ck_assert(sample_set_add(&samples, &sample));
}

/* Fits what was gathered, and forgets it. */
static inline Status fit_for(const char *device) {
    json_t *json = json_pack("{ss}", "device", device);
    FitInput input = {"test", .samples = samples.items, .sample_count = samples.count, .runs = runs.items,
                      .run_count = runs.count};
    ck_assert_int_eq(codec_calibration_cluster_read(json, &input.cluster, &problem), STATUS_OK);
    json_decref(json);
    Status status = fit_calibration(&input, &fit, &problem);
    sample_set_free(&samples);
    run_set_free(&runs);
    return status;
}

static inline void fit_h100(void) {
    ck_assert_msg(fit_for("h100-sxm-80gb") == STATUS_OK, "%s", problem.errors.items[0].detail);
}

static Source source;

static inline double predicted_s(Collective collective, double bytes, int ranks, int nodes) {
    return cost_collective_time_s(&fit.cluster, &fit.calibration, collective, bytes, ranks, nodes, &source);
}

static inline double built_in_s(Collective collective, double bytes, int ranks, int nodes) {
    return cost_collective_time_s(&fit.cluster, NULL, collective, bytes, ranks, nodes, NULL);
}
