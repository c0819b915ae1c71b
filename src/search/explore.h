/* Drafts every layout of one slicing that can still enter the top. */
#pragma once

#include "meshplan/search/search.h"
#include "search/leaders.h"
#include "search/workbench.h"

typedef struct {
    Price price;
    Slicing slicing;
    int treatment; /* an index into the space's */
    Strategy strategy;
} Finding;

/* The input and output of one task. */
typedef struct {
    Slicing slicing;
    bool is_scout; /* a quick look at a few layouts, for a first cutoff */
    Leaders leaders;
    Buffer findings; /* of Finding */
    SearchStats stats;
    int64_t effort;
    bool cut_short;
    bool failed; /* memory ran out */
} Exploration;

void explore_slicing(Workbench *bench, Exploration *exploration);

/* A draft that is slower than the cutoff by up to this share may still win once it is polished. */
double explore_margin(const Brief *brief, int pp);

/* Whether a price, or a bound on one, is beyond the cutoff and the margin. */
bool explore_is_beyond(const Brief *brief, int pp, Price price, Price cutoff);

void stats_reject(SearchStats *stats, const char *reason, int64_t count);
void stats_merge(SearchStats *stats, const SearchStats *more);
