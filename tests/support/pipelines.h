/* Pipelines to test the simulator with. */
#pragma once

#include "meshplan/schedule/timeline.h"
#include "support/random.h"

typedef struct {
    ScheduleShape shape;
    StageCost stages[PIPELINE_MAX_STAGES];
} Pipeline;

/* Every op of a device's chunks together takes the given time, and each micro-batch holds 1. */
void pipeline_even(Pipeline *pipeline, ScheduleShape shape, double forward, double input, double weight, double p2p);

/* Any valid shape of the kind, with costs from nearly equal to very unlike, some of them zero. */
void pipeline_random(Pipeline *pipeline, Random *random, ScheduleKind kind, int most_pp, int most_microbatches);

/* Names the shape in a failure, until the next call. */
const char *pipeline_name(const Pipeline *pipeline);

/* Fails the test if there is none. The caller frees it. */
Timeline *pipeline_timeline(const Pipeline *pipeline);
