#include "meshplan/service/sizings.h"

Status sizings_run(Service *service, const json_t *request, const ResolvedCalibration *calibration,
                   const SearchControl *control, json_t **result, Problem *problem) {
    (void)service, (void)request, (void)calibration, (void)control, (void)result;
    return problem_add(problem, STATUS_INVALID, "", "sizing is not built yet");
}
