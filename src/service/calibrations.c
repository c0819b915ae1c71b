#include "meshplan/service/calibration_source.h"

Status calibrations_open(Store *store, const char *directory, Calibrations **calibrations, Problem *problem) {
    (void)store, (void)directory, (void)problem;
    *calibrations = NULL;
    return STATUS_OK;
}

void calibrations_close(Calibrations *calibrations) {
    (void)calibrations;
}

Status calibrations_reload(Calibrations *calibrations, Problem *problem) {
    (void)calibrations, (void)problem;
    return STATUS_OK;
}

Status calibrations_resolve(Calibrations *calibrations, const char *reference, ResolvedCalibration **resolved,
                            Problem *problem) {
    (void)calibrations;
    *resolved = NULL;
    if (reference[0] != '\0') {
        return problem_add(problem, STATUS_INVALID, "/cluster/calibration", "no calibration is named %s", reference);
    }
    return STATUS_OK;
}
