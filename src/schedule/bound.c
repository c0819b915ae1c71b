#include "meshplan/base/numbers.h"
#include "schedule/shape.h"

double schedule_lower_bound(const ScheduleShape *shape, const StageCost *stages) {
    double bound = 0;
    double wait = 0;
    for (int rank = 0; rank < shape->pp; rank++) {
        double work = 0;
        for (int chunk = 0; chunk < shape->vpp; chunk++) {
            work += stage_work(&stages[schedule_rank_stage(shape->kind, shape->pp, rank, chunk)]);
        }
        bound = max_double(bound, wait + work * shape->microbatches);
        wait += (stages[rank].forward + shape_hop(shape, stages, rank)) / shape->seq_splits;
    }
    return bound;
}
