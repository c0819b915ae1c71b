/* Drops the ways to shard the training state that cannot pay, before any schedule is tried with them. */
#pragma once

#include "search/workbench.h"

enum { MERITS_MOST = 32 };

/* What a StateSharding gives a typical rank. Lower is better in each, and no order between two depends on the
 * micro-batch. */
enum { MERIT_BARE_TAIL, MERIT_COVERED_TAIL, MERIT_MEMORY, MERIT_MEMORY_WITH_HEAD, MERIT_COUNT };

typedef struct {
    int zero;
    double costs[MERIT_COUNT];
} Merits;

/* Those of one slicing and depth so far. */
typedef struct {
    int count;
    Merits items[MERITS_MOST];
} MeritList;

/* Gives the reason to drop the sharding of the bench's floor, or NULL after adding it to the list. */
const char *merits_judge(MeritList *list, const Workbench *bench);
