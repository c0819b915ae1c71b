/* The simulator proper: gives each op of a program the earliest time that its rank and its input allow. */
#pragma once

#include "schedule/program.h"

/* When a floating W runs. */
typedef struct {
    int most_held;    /* activations on a rank: an F past this waits for a W */
    double least_gap; /* a W runs early when the rank would otherwise idle for this share of its length */
} Filling;

/* Is told of each op, those of one rank in their order. */
typedef struct {
    void (*on_op)(void *context, int rank, Action action, double start, double end);
    void *context;
} Observer;

/* How much of the loop is run. Only RUN_EVERY_OP shows an observer the turns that repeat. */
typedef enum {
    RUN_BRIEFLY,   /* a few pipeline depths */
    RUN_PATIENTLY, /* as many ops as the longest timeline has */
    RUN_EVERY_OP,
} Thoroughness;

typedef struct {
    double duration;
    double delay; /* until the next lane has the result */
} ActionCost;

typedef struct {
    unsigned first; /* the ring of Ws that wait */
    unsigned last;
    int held;
} Backlog;

typedef struct {
    const Program *program;
    Filling filling;
    const Observer *observer;
    bool approximate; /* turns were skipped before the state had repeated */
    double free_at[PIPELINE_MAX_RANKS];
    unsigned passed[PROGRAM_MAX_LANES];
    ActionCost costs[ACTION_KIND_COUNT * PIPELINE_MAX_STAGES];
    Backlog backlogs[PIPELINE_MAX_RANKS];
    size_t backlog_slots;
    Array weights;    /* Action[rank][backlog_slots] */
    Array arrivals;   /* double[queue_slots][lanes] */
    Array checkpoint; /* doubles */
} Run;

void run_set_costs(Run *run, const ScheduleShape *shape, const StageCost *stages);

/* Leaves each rank's finish in `free_at`. `observer` may be NULL. False without memory. */
bool run_to_end(Run *run, const Program *program, Filling filling, Thoroughness thoroughness, const Observer *observer);

void run_free(Run *run);
