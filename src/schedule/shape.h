#pragma once

#include "meshplan/schedule/schedule.h"

/* The same shape, but that a single stage runs 1F1B whatever its kind: it has no bubble to fill. */
ScheduleShape shape_effective(const ScheduleShape *shape);

/* Whether the kind takes `max_activations`. */
static inline bool shape_is_zero_bubble(const ScheduleShape *shape) {
    return shape->kind == SCHEDULE_ZB_1P || shape->kind == SCHEDULE_ZB_2P || shape->kind == SCHEDULE_ZB_V ||
           shape->kind == SCHEDULE_INTERLEAVED_ZB;
}

/* Whether any W is an op of its own. */
static inline bool shape_splits_backward(const ScheduleShape *shape) {
    return shape_is_zero_bubble(shape) || shape->kind == SCHEDULE_DUALPIPE_V;
}

/* The delay between a stage and the next, which is none when one rank runs both. */
static inline double shape_hop(const ScheduleShape *shape, const StageCost *stages, int stage) {
    bool stays = shape->pp == 1 || (schedule_is_v_shaped(shape->kind) && stage == shape->pp - 1);
    return stays || stage == shape->pp * shape->vpp - 1 ? 0 : stages[stage].p2p;
}

static inline double stage_work(const StageCost *stage) {
    return stage->forward + stage->backward_input + stage->backward_weight;
}

/* A rank's time for one micro-batch. */
static inline double rank_work(const ScheduleShape *shape, const StageCost *stages, int rank) {
    double work = 0;
    for (int chunk = 0; chunk < shape->vpp; chunk++) {
        work += stage_work(&stages[schedule_rank_stage(shape->kind, shape->pp, rank, chunk)]);
    }
    return work;
}
