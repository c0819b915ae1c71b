/* How much of each dimension's communication compute hides, and the terms of a step of ring attention. */
#include <stdlib.h>

#include "fit/curve.h"
#include "fit/stages.h"
#include "meshplan/base/numbers.h"

enum { MOST_COUNTED_OPS = 1 << 30 };

/* A job that hides less probably ran with its overlap off. */
static const double SUSPECT_SHARE = 0.05;

/* Plain samples may give their overlap on the collectives themselves; an overlap of 0 then means "not said". */
static DimensionTime overlap_of_timings(const FitInput *input, Dimension dimension) {
    DimensionTime time = {0};
    for (const Sample *sample = input->samples; sample < input->samples + input->sample_count; sample++) {
        bool counts = sample->kind == SAMPLE_RING_STEP
                          ? dimension == DIMENSION_CP
                          : sample->kind == SAMPLE_COLLECTIVE && sample->dimension == dimension;
        if (counts) {
            time.ops += sample->count;
            time.total_s += sample->count * max_double(sample->total_s, sample->time_s);
            time.overlapped_s += sample->count * sample->overlapped_s;
        }
    }
    return time.overlapped_s > 0 ? time : (DimensionTime){0};
}

static void fit_hidden_shares(const FitInput *input, Calibration *calibration) {
    DimensionTime times[DIMENSION_COUNT];
    samples_dimension_times(input->samples, input->sample_count, times);
    for (Dimension dimension = 0; dimension < DIMENSION_COUNT; dimension++) {
        DimensionTime time = times[dimension].total_s > 0 ? times[dimension] : overlap_of_timings(input, dimension);
        if (time.total_s > 0) {
            calibration->overlap[dimension] = (OverlapModel){(int)min_double(max_double(time.ops, 1), MOST_COUNTED_OPS),
                                                             min_double(time.overlapped_s / time.total_s, 1)};
        }
    }
}

static void warn_of_no_overlap(Fit *fit) {
    for (Dimension dimension = 0; dimension < DIMENSION_COUNT; dimension++) {
        const OverlapModel *model = &fit->calibration.overlap[dimension];
        if (dimension != DIMENSION_PP && model->samples > 0 && model->hidden_share < SUSPECT_SHARE) {
            notes_add(&fit->warnings, "no_overlap", "/overlap",
                      "the traces hide almost no %s communication, so no job is expected to, even with its overlap on",
                      dimension_names[dimension]);
            notes_hint(&fit->warnings, "if the profiled job had that overlap off, name its spec and fit again");
        }
    }
}

/* 0 when the step says nothing about the term. */
static double ring_term_s(const Sample *step, RingTerm term) {
    switch (term) {
    case RING_COMMUNICATION:
        return step->time_s;
    case RING_OVERLAPPED:
        return min_double(step->overlapped_s, step->time_s);
    case RING_ATTENTION_FORWARD:
        return step->backward ? 0 : step->attention_s;
    case RING_ATTENTION_BACKWARD:
        return step->backward ? step->attention_s : 0;
    default:
        return step->vector_s;
    }
}

Status fit_overlap(const FitInput *input, Fit *fit) {
    fit_hidden_shares(input, &fit->calibration);
    warn_of_no_overlap(fit);
    Point *points = calloc(input->sample_count + 1, sizeof *points);
    if (points == NULL) {
        return STATUS_NO_MEMORY;
    }
    for (RingTerm term = 0; term < RING_TERM_COUNT; term++) {
        size_t count = 0;
        for (const Sample *step = input->samples; step < input->samples + input->sample_count; step++) {
            if (step->kind == SAMPLE_RING_STEP && step->bytes >= 1 && ring_term_s(step, term) > 0) {
                points[count++] = (Point){step->bytes, ring_term_s(step, term), 1};
            }
        }
        if (count > 0) {
            /* With one size, every term is taken to grow in proportion to it. */
            Segment proportional = {.seconds_per_unit = points[0].time_s / points[0].size};
            RingModel *model = &fit->calibration.ring[term];
            model->evidence = curve_fit(points, count, proportional, &model->curve);
        }
    }
    free(points);
    return STATUS_OK;
}
