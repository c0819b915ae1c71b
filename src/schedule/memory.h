/* Follows the ops of each rank, in order, and keeps the moment at which it holds the most. */
#pragma once

#include "schedule/order.h"

typedef struct {
    const ScheduleShape *shape;
    const StageCost *stages;
    ScheduleSummary *summary;
    double held[PIPELINE_MAX_RANKS];
    double to_beat[PIPELINE_MAX_RANKS];
    int kept[PIPELINE_MAX_STAGES]; /* pieces of micro-batches */
    int waiting[PIPELINE_MAX_STAGES];
} MemoryWatch;

void memory_watch_start(MemoryWatch *watch, const ScheduleShape *shape, const StageCost *stages,
                        ScheduleSummary *summary);
void memory_watch_follow(MemoryWatch *watch, int rank, const Action *actions, int count);

/* Completes the summary's `peak_memory`, `peak_stage` and `live`. */
void memory_watch_finish(MemoryWatch *watch);
