/* Says why no layout launches. */
#include <stdlib.h>

#include "meshplan/base/numbers.h"
#include "search/advice.h"
#include "search/workbench.h"

enum { LAYOUTS_MOST = 5000 };

typedef struct {
    Brief brief;
    Workbench *bench;
    int layouts_left;
    bool some_add_up;
    const char *undivided; /* why the layout with the fewest sequences in flight did not add up */
    Strategy undivided_layout;
    Strategy nearest;
    Notes fewest; /* the rules that `nearest` breaks */
    Notes broken;
} Inquiry;

static void check_treatments(Inquiry *inquiry) {
    const Space *space = &inquiry->brief.space;
    Workbench *bench = inquiry->bench;
    for (int i = 0; i < treatment_count(space) && inquiry->layouts_left-- > 0; i++) {
        const Treatment *treatment = treatment_at(space, i);
        const char *misfit = treatment_set(space, treatment, &bench->strategy);
        Strategy strategy = bench->strategy;
        notes_clear(&inquiry->broken);
        rules_check(space->job, &strategy, RULES_DEGREES, &inquiry->broken);
        workbench_forget_tables(bench);
        if (inquiry->broken.count == 0 && misfit == NULL && workbench_start_balancer(bench, treatment)) {
            balancer_draft(&bench->balancer, 0);
            workbench_read_strategy(bench, &strategy);
            rules_check(space->job, &strategy, RULES_ALL, &inquiry->broken);
        }
        if (inquiry->broken.count > 0 &&
            (inquiry->fewest.count == 0 || inquiry->broken.count < inquiry->fewest.count)) {
            inquiry->fewest = inquiry->broken;
            inquiry->nearest = strategy;
        }
    }
}

static void check_depth(Inquiry *inquiry, int pp) {
    const Space *space = &inquiry->brief.space;
    Workbench *bench = inquiry->bench;
    const char *reason = space_set_depth(space, pp, &bench->strategy);
    if (reason != NULL) {
        int64_t sequences = (int64_t)bench->strategy.dp * bench->strategy.micro_batch;
        if (inquiry->undivided == NULL ||
            sequences < (int64_t)inquiry->undivided_layout.dp * inquiry->undivided_layout.micro_batch) {
            inquiry->undivided = reason;
            inquiry->undivided_layout = bench->strategy;
        }
        return;
    }
    inquiry->some_add_up = true;
    int shardings = space_shardings(space, &bench->strategy, bench->shardings);
    int pipelines = space_pipelines(space, &bench->strategy, bench->pipelines);
    for (int i = 0; i < shardings * pipelines && inquiry->layouts_left > 0 && inquiry->fewest.count != 1; i++) {
        space_set_sharding(&bench->shardings[i / pipelines], &bench->strategy);
        bench->strategy.schedule = bench->pipelines[i % pipelines].schedule;
        bench->strategy.vpp = bench->pipelines[i % pipelines].vpp;
        check_treatments(inquiry);
    }
}

static void report(const Inquiry *inquiry, Notes *advice) {
    const Job *job = inquiry->brief.space.job;
    const Strategy *s = &inquiry->nearest;
    for (int i = 0; i < inquiry->fewest.count; i++) {
        const Note *rule = &inquiry->fewest.items[i];
        notes_add(advice, rule->code, rule->pointer,
                  "no layout launches; in the nearest, dp %d, tp %d, pp %d, cp %d: %s", s->dp, s->tp, s->pp, s->cp,
                  rule->detail);
        notes_hint(advice, "%s", rule->hint);
    }
    s = &inquiry->undivided_layout;
    bool none_adds_up = inquiry->undivided != NULL && !inquiry->some_add_up;
    if (none_adds_up && job->training.global_batch % ((int64_t)s->dp * s->micro_batch) != 0) {
        notes_add(advice, inquiry->undivided, "/training/global_batch",
                  "no layout adds up: dp * micro_batch must divide the global batch of %d, and %d * %d does not",
                  job->training.global_batch, s->dp, s->micro_batch);
    } else if (none_adds_up) {
        notes_add(advice, inquiry->undivided, "/search/ep",
                  "no layout adds up: ep %d * etp %d does not divide the %d ranks of a pipeline stage", s->ep, s->etp,
                  job->cluster.devices / s->pp);
    } else if (advice->count == 0) {
        notes_add(advice, "no_layout", "/search",
                  "no layout has all the pinned values, with dp * tp * pp * cp equal to the %d devices and"
                  " dp * micro_batch dividing the global batch of %d",
                  job->cluster.devices, job->training.global_batch);
        notes_hint(advice, "a list of per-stage counts has pp * vpp entries, and one of memory limits has pp");
    }
}

static Status inquire(Inquiry *inquiry, Notes *advice) {
    Buffer slicings = {0};
    Space *space = &inquiry->brief.space;
    inquiry->bench = workbench_new(&inquiry->brief);
    Status status = inquiry->bench != NULL ? space_slicings(space, &slicings) : STATUS_NO_MEMORY;
    for (size_t i = 0; status == STATUS_OK && i < slicings.length / sizeof(Slicing) && inquiry->layouts_left > 0; i++) {
        Slicing slicing = ((const Slicing *)slicings.data)[i];
        Values micro_batches;
        space_micro_batches(space, &slicing, &micro_batches);
        for (int j = 0; j < micro_batches.count; j++) {
            slicing.micro_batch = micro_batches.values[j];
            space_set_slicing(space, &slicing, &inquiry->bench->strategy);
            Values depths;
            space_depths(space, &inquiry->bench->strategy, &depths);
            for (int k = 0; k < depths.count; k++) {
                check_depth(inquiry, depths.values[k]);
            }
        }
    }
    if (status == STATUS_OK && inquiry->bench->balancer.failed) {
        status = STATUS_NO_MEMORY;
    } else if (status == STATUS_OK) {
        report(inquiry, advice);
    }
    buffer_free(&slicings);
    workbench_free(inquiry->bench);
    return status;
}

Status advice_explain_refusal(const JobSpec *spec, const Calibration *calibration, Notes *advice) {
    Inquiry *inquiry = calloc(1, sizeof *inquiry);
    if (inquiry == NULL) {
        return STATUS_NO_MEMORY;
    }
    inquiry->layouts_left = LAYOUTS_MOST;
    Status status = brief_init(&inquiry->brief, spec, calibration);
    status = status == STATUS_OK ? inquire(inquiry, advice) : status;
    space_free(&inquiry->brief.space);
    free(inquiry);
    return status;
}
