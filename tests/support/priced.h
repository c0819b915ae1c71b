/* Estimates of specs written in a test. Anything that cannot be priced fails the test. */
#pragma once

#include "meshplan/cost/estimate.h"
#include "support/random.h"
#include "support/suite.h"

/* The spec is JSON with ' for ". The result is good until the eighth next call. */
const Estimate *priced(const char *format, ...) PRINTF_LIKE(1, 2);
const Estimate *priced_spec(const JobSpec *spec);
JobSpec parsed_spec(const char *format, ...) PRINTF_LIKE(1, 2);

/* A small job of any architecture, framework and device, with a strategy whose op order does not depend on costs. */
JobSpec random_priced_spec(Random *random);

#define assert_near(value, expected, share) ck_assert_double_eq_tol(value, expected, (share) * (expected))
