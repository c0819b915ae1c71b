#include "support/pipelines.h"

#include <check.h>
#include <stdio.h>

#include "meshplan/base/numbers.h"

void pipeline_even(Pipeline *pipeline, ScheduleShape shape, double forward, double input, double weight, double p2p) {
    pipeline->shape = shape;
    pipeline->shape.seq_splits = max_int(shape.seq_splits, 1);
    double share = 1.0 / shape.vpp;
    for (int stage = 0; stage < shape.pp * shape.vpp; stage++) {
        pipeline->stages[stage] = (StageCost){share * forward, share * input, share * weight, p2p, share, share, 0};
    }
}

static ScheduleShape random_shape(Random *random, ScheduleKind kind, int most_pp, int most_microbatches) {
    ScheduleShape shape = {.kind = kind, .pp = random_between(random, 1, most_pp), .vpp = 1, .seq_splits = 1};
    shape.microbatches = random_between(random, 1, random_unit(random) < 0.3 ? 3 * shape.pp : most_microbatches);
    if (kind == SCHEDULE_INTERLEAVED || kind == SCHEDULE_INTERLEAVED_ZB) {
        shape.vpp = random_between(random, 2, 4);
    } else if (schedule_is_v_shaped(kind)) {
        shape.vpp = 2;
    } else if (kind == SCHEDULE_SEQPIPE) {
        shape.vpp = random_between(random, 1, 3);
        shape.seq_splits = random_between(random, 1, 5);
    }
    if (shape.pp == 1 && random_unit(random) < 0.3) {
        shape.vpp = 1;
    }
    shape.stock_order = random_unit(random) < 0.25;
    if (!shape.stock_order && schedule_depends_on_costs(&shape) && random_unit(random) < 0.5) {
        shape.max_activations = 1 + 2.5 * shape.pp * random_unit(random);
    }
    return shape;
}

void pipeline_random(Pipeline *pipeline, Random *random, ScheduleKind kind, int most_pp, int most_microbatches) {
    static const double SPREADS[] = {0, 0.002, 0.02, 0.2, 5};
    static const double DELAYS[] = {0, 0.01, 0.1, 2};
    pipeline->shape = random_shape(random, kind, most_pp, most_microbatches);
    double spread = SPREADS[random_between(random, 0, COUNT_OF(SPREADS) - 1)];
    double delay = DELAYS[random_between(random, 0, COUNT_OF(DELAYS) - 1)];
    for (int stage = 0; stage < pipeline->shape.pp * pipeline->shape.vpp; stage++) {
        StageCost *cost = &pipeline->stages[stage];
        cost->forward = 1 + spread * random_unit(random);
        cost->backward_input = 1.2 + spread * random_unit(random);
        cost->backward_weight = 0.8 + spread * random_unit(random);
        cost->p2p = delay * (1 + spread * random_unit(random));
        cost->kept = 1 + 3 * random_unit(random);
        cost->kept_for_weights = 1.2 * cost->kept * random_unit(random);
        cost->transient = 4 * random_unit(random);
        if (spread > 1 && random_unit(random) < 0.2) {
            *cost = (StageCost){.p2p = cost->p2p};
        }
    }
}

const char *pipeline_name(const Pipeline *pipeline) {
    static char name[160];
    const ScheduleShape *shape = &pipeline->shape;
    snprintf(name, sizeof name, "%s%s pp %d vpp %d microbatches %d seq_splits %d max_activations %g",
             shape->stock_order ? "stock " : "", schedule_kind_names[shape->kind], shape->pp, shape->vpp,
             shape->microbatches, shape->seq_splits, shape->max_activations);
    return name;
}

Timeline *pipeline_timeline(const Pipeline *pipeline) {
    Timeline *timeline = NULL;
    Status status = timeline_build(&pipeline->shape, pipeline->stages, &timeline, NULL);
    ck_assert_msg(status == STATUS_OK, "no timeline for %s", pipeline_name(pipeline));
    return timeline;
}
