#include <math.h>

#include "meshplan/numeric/least_squares.h"
#include "meshplan/numeric/statistics.h"
#include "support/random.h"
#include "support/suite.h"

START_TEST(quantiles_interpolate) {
    double values[] = {9, 1, 5, 3};
    ck_assert_double_eq(statistics_quantile(values, 4, 0), 1);
    ck_assert_double_eq(statistics_quantile(values, 4, 0.5), 4);
    ck_assert_double_eq(statistics_quantile(values, 4, 1), 9);
}
END_TEST

START_TEST(rank_correlation_shares_tied_ranks) {
    double correlation = 0;
    ck_assert(statistics_rank_correlation((double[]){1, 2, 3, 4, 5}, (double[]){5, 6, 7, 8, 7}, 5, &correlation));
    ck_assert_double_eq_tol(correlation, 8 / sqrt(10 * 9.5), 1e-12);
    ck_assert(statistics_rank_correlation((double[]){1, 2, 30}, (double[]){9, 8, 1}, 3, &correlation));
    ck_assert_double_eq(correlation, -1);
    ck_assert(!statistics_rank_correlation((double[]){1, 1}, (double[]){1, 2}, 2, &correlation));
}
END_TEST

START_TEST(nnls_finds_known_solutions) {
    double x[2];
    nnls_solve((double[]){1, 0, 1, 0, 0, 1}, (double[]){2, 1, 1}, 3, 2, x);
    ck_assert_double_eq_tol(x[0], 1.5, 1e-12);
    ck_assert_double_eq_tol(x[1], 1, 1e-12);
    nnls_solve((double[]){1, 1, 1, 2, 1, 3}, (double[]){1, 3, 5}, 3, 2, x); /* unconstrained: -1 and 2 */
    ck_assert_double_eq(x[0], 0);
    ck_assert_double_eq_tol(x[1], 22.0 / 14, 1e-12);
    nnls_solve((double[]){1, 1, 2, 2}, (double[]){1, 2}, 2, 2, x);
    ck_assert_double_eq_tol(x[0] + x[1], 1, 1e-12);
}
END_TEST

START_TEST(nnls_meets_the_optimality_conditions) {
    enum { ROWS = 12, COLUMNS = 6 };
    Random random = {_i + 1};
    double a[ROWS][COLUMNS], b[ROWS], x[COLUMNS];
    for (int row = 0; row < ROWS; row++) {
        b[row] = random_unit(&random) - 0.3;
        for (int j = 0; j < COLUMNS; j++) {
            a[row][j] = random_unit(&random) - 0.3;
        }
    }
    nnls_solve(&a[0][0], b, ROWS, COLUMNS, x);
    for (int row = 0; row < ROWS; row++) {
        for (int j = 0; j < COLUMNS; j++) {
            b[row] -= a[row][j] * x[j];
        }
    }
    for (int j = 0; j < COLUMNS; j++) {
        double descent = 0;
        for (int row = 0; row < ROWS; row++) {
            descent += a[row][j] * b[row];
        }
        ck_assert_double_ge(x[j], 0);
        ck_assert_double_lt(x[j] > 0 ? fabs(descent) : descent, 1e-9);
    }
}
END_TEST

static Status rosenbrock(void *context, const double *p, double *residuals) {
    (void)context;
    residuals[0] = 10 * (p[1] - p[0] * p[0]);
    residuals[1] = 1 - p[0];
    return STATUS_OK;
}

START_TEST(the_solver_crosses_rosenbrocks_valley_and_stops_at_a_bound) {
    LeastSquares problem = {.parameter_count = 2, .residual_count = 2, .residuals = rosenbrock};
    double p[] = {-1.2, 1};
    ck_assert_int_eq(least_squares_minimize(&problem, p, NULL), STATUS_OK);
    ck_assert_double_eq_tol(p[0], 1, 1e-4);
    problem.upper = (double[]){0.5, 9};
    ck_assert_int_eq(least_squares_minimize(&problem, p, NULL), STATUS_OK);
    ck_assert_double_eq(p[0], 0.5);
    ck_assert_double_eq_tol(p[1], 0.25, 1e-4);
}
END_TEST

static Status distances(void *context, const double *p, double *residuals) {
    for (int i = 0; i < 5; i++) {
        residuals[i] = p[0] - ((const double *)context)[i];
    }
    return STATUS_OK;
}

START_TEST(a_robust_loss_ignores_an_outlier_and_a_prior_pulls) {
    double values[] = {1, 1, 1, 1, 101};
    LeastSquares problem = {.parameter_count = 1, .residual_count = 5, .residuals = distances, .context = values};
    double p = 0;
    problem.prior_width = (double[]){0.5};
    ck_assert_int_eq(least_squares_minimize(&problem, &p, NULL), STATUS_OK);
    ck_assert_double_eq_tol(p, 105.0 / (5 + 4), 1e-3);
    problem.prior_width = NULL;
    problem.robust_scale = 0.02;
    ck_assert_int_eq(least_squares_minimize(&problem, &p, NULL), STATUS_OK);
    ck_assert_double_eq_tol(p, 1, 0.01);
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_test(tests, quantiles_interpolate);
    tcase_add_test(tests, rank_correlation_shares_tied_ranks);
    tcase_add_test(tests, nnls_finds_known_solutions);
    tcase_add_loop_test(tests, nnls_meets_the_optimality_conditions, 0, 30);
    tcase_add_test(tests, the_solver_crosses_rosenbrocks_valley_and_stops_at_a_bound);
    tcase_add_test(tests, a_robust_loss_ignores_an_outlier_and_a_prior_pulls);
}
