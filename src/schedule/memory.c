#include "schedule/memory.h"

#include <math.h>
#include <string.h>

/* The running sum drifts by rounding, which must not pass for a new peak. */
static const double PEAK_MARGIN = 1e-12;

void memory_watch_start(MemoryWatch *watch, const ScheduleShape *shape, const StageCost *stages,
                        ScheduleSummary *summary) {
    watch->shape = shape;
    watch->stages = stages;
    watch->summary = summary;
    for (int rank = 0; rank < shape->pp; rank++) {
        watch->held[rank] = 0;
        watch->to_beat[rank] = -INFINITY;
        summary->ranks[rank].peak_stage = -1;
    }
    size_t stage_count = (size_t)shape->pp * (size_t)shape->vpp;
    memset(watch->kept, 0, stage_count * sizeof watch->kept[0]);
    memset(watch->waiting, 0, stage_count * sizeof watch->waiting[0]);
    memset(summary->live, 0, stage_count * sizeof summary->live[0]);
}

static void record_peak(MemoryWatch *watch, int rank, double memory, int transient_stage) {
    const ScheduleShape *shape = watch->shape;
    watch->to_beat[rank] = memory * (1 + PEAK_MARGIN);
    watch->summary->ranks[rank].peak_stage = transient_stage;
    for (int chunk = 0; chunk < shape->vpp; chunk++) {
        int stage = schedule_rank_stage(shape->kind, shape->pp, rank, chunk);
        watch->summary->live[stage].kept = watch->kept[stage];
        watch->summary->live[stage].kept_for_weights = watch->waiting[stage];
    }
}

/* Memory falls only at the end of a B or a W, so it peaks during one of them. */
void memory_watch_follow(MemoryWatch *watch, int rank, const Action *actions, int count) {
    double held = watch->held[rank];
    for (int i = 0; i < count; i++) {
        ActionKind kind = action_kind(actions[i]);
        int stage = action_stage(actions[i]);
        const StageCost *cost = &watch->stages[stage];
        if (kind == ACTION_FORWARD) {
            held += cost->kept;
            watch->kept[stage]++;
        } else if (kind == ACTION_WEIGHT) {
            if (held > watch->to_beat[rank]) {
                record_peak(watch, rank, held, -1);
            }
            held -= cost->kept_for_weights;
            watch->waiting[stage]--;
        } else {
            if (held + cost->transient > watch->to_beat[rank]) {
                record_peak(watch, rank, held + cost->transient, stage);
            }
            held -= cost->kept;
            watch->kept[stage]--;
            if (kind == ACTION_INPUT) {
                held += cost->kept_for_weights;
                watch->waiting[stage]++;
            }
        }
    }
    watch->held[rank] = held;
}

void memory_watch_finish(MemoryWatch *watch) {
    const ScheduleShape *shape = watch->shape;
    ScheduleSummary *summary = watch->summary;
    double share = 1.0 / shape->seq_splits;
    for (int rank = 0; rank < shape->pp; rank++) {
        int peak_stage = summary->ranks[rank].peak_stage;
        double memory = peak_stage < 0 ? 0 : share * watch->stages[peak_stage].transient;
        for (int chunk = 0; chunk < shape->vpp; chunk++) {
            int stage = schedule_rank_stage(shape->kind, shape->pp, rank, chunk);
            summary->live[stage].kept *= share;
            summary->live[stage].kept_for_weights *= share;
            memory += summary->live[stage].kept * watch->stages[stage].kept +
                      summary->live[stage].kept_for_weights * watch->stages[stage].kept_for_weights;
        }
        summary->ranks[rank].peak_memory = memory;
    }
}
