#include "meshplan/service/schedules.h"

#include <stdlib.h>
#include <string.h>

#include "meshplan/cost/estimate.h"

Status schedules_of_job(const JobSpec *spec, const Calibration *calibration, ScheduleRequest *request,
                        Problem *problem) {
    struct {
        Estimate estimate;
        EstimateDetail detail;
    } *priced = malloc(sizeof *priced);
    if (priced == NULL) {
        return problem_no_memory(problem);
    }
    Status status =
        cost_estimate(&spec->job, &spec->strategy, calibration, &priced->estimate, &priced->detail, problem);
    if (status == STATUS_OK) {
        request->shape = priced->detail.shape;
        request->step_time_s = priced->estimate.step_time_s;
        memcpy(request->stages, priced->detail.stages, (size_t)strategy_stages(&spec->strategy) * sizeof(StageCost));
    }
    free(priced);
    return status;
}
