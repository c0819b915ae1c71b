/* Drafts every layout of one slicing that can still enter the top. */
#pragma once

#include "meshplan/search/search.h"
#include "search/findings.h"
#include "search/leaders.h"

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
