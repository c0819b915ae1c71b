/* Pipeline schedules: an op order per device, and the one simulator that times any of them. */
#pragma once

#include "meshplan/base/problem.h"
#include "meshplan/domain/cluster.h"
#include "meshplan/domain/strategy.h"

typedef struct {
    ScheduleKind kind;
    int pp;
    int vpp;
    int microbatches;
    int seq_splits;         /* 1 unless seqpipe */
    double max_activations; /* for the zero-bubble kinds, in micro-batches of a whole device; 0 for the kind's own */
} ScheduleShape;

/* One virtual stage and one whole micro-batch. Times are in any one unit, and so is memory. */
typedef struct {
    double forward;
    double backward_input;
    double backward_weight;
    double p2p;              /* delays what crosses to the next stage and back, when that is on another device */
    double kept;             /* memory held from the start of F to the end of B */
    double kept_for_weights; /* what of it stays until the end of W, when W is an op of its own */
    double transient;        /* further memory, only while a B of this stage runs */
} StageCost;

typedef struct {
    double makespan;
    struct {
        double busy;
        double finish;
        double peak_memory;
        int peak_stage; /* whose `transient` is part of the peak; -1 for none */
    } ranks[PIPELINE_MAX_RANKS];
    struct {
        double kept;             /* micro-batches that hold `kept` at their rank's peak; fractional with seqpipe */
        double kept_for_weights; /* those that only wait for their W */
    } live[PIPELINE_MAX_STAGES];
} ScheduleSummary;

/* Scratch space for one thread. It grows on demand and is reused, so that repeated calls allocate nothing. */
typedef struct Simulator Simulator;

Simulator *simulator_new(void);
void simulator_free(Simulator *simulator);

/* Whether an op order exists for the shape. `problem` may be NULL. */
Status schedule_check(const ScheduleShape *shape, Problem *problem);

/*
 * Times one step from pp * vpp stage costs. Past a few pipeline depths of micro-batches it extends the steady state
 * instead of running it, so the cost stops growing with their number.
 */
Status schedule_summarize(Simulator *simulator, const ScheduleShape *shape, const StageCost *stages,
                          ScheduleSummary *summary);
