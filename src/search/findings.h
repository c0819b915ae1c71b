/* The drafts that may still win, with what it takes to put each in hand again. */
#pragma once

#include "search/workbench.h"

typedef struct {
    Price price;
    double floor_s; /* of its layout and treatment */
    Slicing slicing;
    int treatment; /* an index into the space's */
    Polish polish; /* the deepest that it has had */
    Strategy strategy;
} Finding;

static inline int findings_count(const Buffer *findings) {
    return (int)(findings->length / sizeof(Finding));
}

static inline Finding *findings_at(const Buffer *findings, int index) {
    return (Finding *)findings->data + index;
}

/* The best first, and of equals the plainer. */
void findings_sort(Buffer *findings);

/* They must be sorted. */
void findings_drop_repeats(Buffer *findings);

/* Does nothing when the finding has had as deep a polish. */
void finding_polish(Workbench *bench, Finding *finding, Polish polish);
