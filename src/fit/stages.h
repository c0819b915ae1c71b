/* The stages of a fit, in the order they run. Each fails only with STATUS_NO_MEMORY or STATUS_CANCELLED. */
#pragma once

#include "meshplan/fit/fit.h"

static inline bool fit_is_cancelled(const FitInput *input) {
    return input->cancelled != NULL && input->cancelled(input->context);
}

/* One model for each collective and group that has samples. */
Status fit_measured_links(const FitInput *input, Fit *fit);

/* The models that follow from those: the parts of mixed groups, and related collectives. */
void fit_derived_links(Fit *fit);

Status fit_kernels(const FitInput *input, Fit *fit);
Status fit_overlap(const FitInput *input, Fit *fit);
Status fit_runs(const FitInput *input, Fit *fit);

/* The latency and large-message rate that the cost model gives a group. `calibration` may be NULL. */
Segment fit_expected_line(const Cluster *cluster, const Calibration *calibration, Collective collective, int ranks,
                          int nodes);
