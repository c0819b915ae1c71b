#include <math.h>

#include "meshplan/base/text.h"
#include "meshplan/fit/compare.h"
#include "support/suite.h"

static MeasuredRun runs[8];
static Prediction predictions[8];
static int count;

/* A measured time of 0 is a run that ran out of memory. */
static void add(const char *group, double measured_s, double predicted_s, bool fits) {
    text_copy(runs[count].group, sizeof runs[count].group, group);
    runs[count].measured = measurement_empty();
    runs[count].measured.step_time_s = measured_s;
    runs[count].measured.oom = measured_s == 0;
    predictions[count++] = (Prediction){true, fits, .step_time_s = predicted_s};
}

static Comparison compare(void) {
    Comparison comparison;
    ck_assert_int_eq(compare_runs(runs, predictions, count, &comparison, NULL), STATUS_OK);
    return comparison;
}

#define assert_metric(metric, wanted_count, wanted_mean)                                                               \
    ck_assert_msg((metric).count == (wanted_count) && fabs((metric).mean - (wanted_mean)) < 1e-9, "%d, %g",            \
                  (metric).count, (metric).mean)

START_TEST(each_metric_counts_its_own_runs) {
    add("a", 10, 11, true);
    add("b", 2, 2, false);
    add("a", 12, 9, true);
    add("a", 20, 40, true);
    add("a", 0, 1, false);
    add("b", 0, 1, true);
    runs[0].measured.peak_reserved_bytes = 50;
    predictions[0].peak_reserved_bytes = 45;
    runs[0].measured.time_s[TIME_TP] = 2;
    predictions[0].time_s[TIME_TP] = 3;
    Comparison comparison = compare();
    assert_metric(comparison.time, 3, (0.1 + 0 + 0.25) / 3);
    assert_metric(comparison.time_bias, 3, (0.1 + 0 - 0.25) / 3);
    assert_metric(comparison.memory, 1, 0.1);
    assert_metric(comparison.false_fit, 2, 0.5);
    assert_metric(comparison.false_oom, 4, 0.25);
    assert_metric(comparison.regret, 1, 0.2);
    assert_metric(comparison.rank_correlation, 1, 0.5);
    assert_metric(comparison.overall_rank_correlation, 4, 0.8);
    assert_metric(comparison.parts[TIME_TP], 1, 0.1);
    assert_metric(comparison.parts[TIME_DP], 0, 0);
}
END_TEST

START_TEST(regret_takes_the_worse_of_a_tie_and_is_whole_when_the_pick_failed) {
    add("a", 10, 5, true);
    add("a", 13, 5, true);
    add("a", 11, 6, true);
    assert_metric(compare().regret, 1, 0.3);
    add("a", 0, 4, true);
    assert_metric(compare().regret, 1, 1);
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_test(tests, each_metric_counts_its_own_runs);
    tcase_add_test(tests, regret_takes_the_worse_of_a_tie_and_is_whole_when_the_pick_failed);
}
