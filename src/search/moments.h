/* The moments at which each rank's memory can peak, kept per schedule shape. */
#pragma once

#include "meshplan/schedule/schedule.h"

/* Micro-batches that a rank's chunks hold at its fullest moment. */
typedef struct {
    double total;
    double least;
    double most;
    bool has_transient;
} InFlight;

typedef struct {
    ScheduleShape shape;
    PeakMoments peaks;
    InFlight *ranks;
} Moments;

enum { MOMENT_SLOTS = 1024 };

/* Starts as {0}. */
typedef struct {
    Moments *slots[MOMENT_SLOTS];
} MomentCache;

/* Lasts until the next call; NULL when memory runs out. An order that depends on costs is built for equal ones. */
const Moments *moments_find(MomentCache *cache, Simulator *simulator, const ScheduleShape *shape);
void moments_free(MomentCache *cache);
