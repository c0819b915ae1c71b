#include "schedule/shape.h"

#include <stddef.h>
#include <stdint.h>

ScheduleShape shape_effective(const ScheduleShape *shape) {
    ScheduleShape effective = *shape;
    if (shape->pp == 1 && shape->vpp == 1 && shape->kind != SCHEDULE_GPIPE && shape->kind != SCHEDULE_SEQPIPE) {
        effective.kind = SCHEDULE_1F1B;
    }
    return effective;
}

bool schedule_depends_on_costs(const ScheduleShape *shape) {
    ScheduleShape effective = shape_effective(shape);
    bool has_stock_order = shape->kind == SCHEDULE_ZB_V || shape->kind == SCHEDULE_INTERLEAVED_ZB;
    return shape_is_zero_bubble(&effective) && !(has_stock_order && shape->stock_order);
}

static Status check_range(int value, int highest, const char *pointer, Problem *problem) {
    if (value < 1 || value > highest) {
        return problem_add(problem, STATUS_INVALID, pointer, "%s must be from 1 to %d, not %d", pointer + 1, highest,
                           value);
    }
    return STATUS_OK;
}

static Status check_sizes(const ScheduleShape *shape, Problem *problem) {
    int faults = (check_range(shape->pp, PIPELINE_MAX_RANKS, "/pp", problem) != STATUS_OK);
    faults += check_range(shape->vpp, PIPELINE_MAX_STAGES, "/vpp", problem) != STATUS_OK;
    faults += check_range(shape->microbatches, SCHEDULE_MAX_MICROBATCHES, "/microbatches", problem) != STATUS_OK;
    faults += check_range(shape->seq_splits, SCHEDULE_MAX_SEQ_SPLITS, "/seq_splits", problem) != STATUS_OK;
    if (faults > 0) {
        return STATUS_INVALID;
    }
    if (shape->pp * shape->vpp > PIPELINE_MAX_STAGES) {
        return problem_add(problem, STATUS_INVALID, "/vpp", "pp * vpp must be at most %d, not %d", PIPELINE_MAX_STAGES,
                           shape->pp * shape->vpp);
    }
    return STATUS_OK;
}

static Status check_chunks(const ScheduleShape *shape, Problem *problem) {
    const char *name = schedule_kind_names[shape->kind];
    if (shape->kind == SCHEDULE_SEQPIPE || (shape->pp == 1 && shape->vpp == 1)) {
        return STATUS_OK;
    }
    if (schedule_is_v_shaped(shape->kind)) {
        if (shape->vpp != 2) {
            return problem_add(problem, STATUS_INVALID, "/vpp",
                               "%s puts two chunks on each device, so vpp must be 2, not %d", name, shape->vpp);
        }
    } else if (shape->kind == SCHEDULE_INTERLEAVED || shape->kind == SCHEDULE_INTERLEAVED_ZB) {
        if (shape->vpp < 2) {
            problem_add(problem, STATUS_INVALID, "/vpp", "%s needs a vpp of at least 2", name);
            problem_hint(problem, "with one chunk on each device, use %s",
                         shape->kind == SCHEDULE_INTERLEAVED ? "1f1b" : "zb-1p");
            return STATUS_INVALID;
        }
    } else if (shape->vpp != 1) {
        problem_add(problem, STATUS_INVALID, "/vpp", "%s puts one chunk on each device, so vpp must be 1, not %d", name,
                    shape->vpp);
        problem_hint(problem, "for several chunks, use interleaved, interleaved-zb or zb-v");
        return STATUS_INVALID;
    }
    return STATUS_OK;
}

static Status check_options(const ScheduleShape *shape, Problem *problem) {
    const char *name = schedule_kind_names[shape->kind];
    if (shape->seq_splits != 1 && shape->kind != SCHEDULE_SEQPIPE) {
        return problem_add(problem, STATUS_INVALID, "/seq_splits", "only seqpipe splits sequences, %s does not", name);
    }
    if (shape->max_activations == 0) {
        return STATUS_OK;
    }
    if (!shape_is_zero_bubble(shape) || shape->stock_order) {
        problem_add(problem, STATUS_INVALID, "/max_activations",
                    "%s has a fixed order here, which max_activations cannot change", name);
        problem_hint(problem, "zb-1p, zb-2p, zb-v and interleaved-zb can be built for a memory limit");
        return STATUS_INVALID;
    }
    if (!(shape->max_activations >= 1)) {
        return problem_add(
            problem, STATUS_INVALID, "/max_activations",
            "max_activations must be at least 1: a device holds a whole micro-batch before its backward");
    }
    return STATUS_OK;
}

Status schedule_check(const ScheduleShape *shape, Problem *problem) {
    if ((unsigned)shape->kind >= SCHEDULE_KIND_COUNT) {
        return problem_add(problem, STATUS_INVALID, "/schedule", "unknown schedule");
    }
    Status status = check_sizes(shape, problem);
    if (status != STATUS_OK) {
        return status;
    }
    status = check_chunks(shape, problem);
    return check_options(shape, problem) == STATUS_OK ? status : STATUS_INVALID;
}
