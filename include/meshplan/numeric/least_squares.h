/* Linear and non-linear least squares. */
#pragma once

#include <stdbool.h>

#include "meshplan/base/problem.h"

enum { NNLS_MAX_COLUMNS = 16, LEAST_SQUARES_MAX_PARAMETERS = 128 };

/*
 * Solves `matrix` x = `vector` for a symmetric positive definite matrix, row by row in memory, of which it reads the
 * lower triangle. The solution replaces `vector`, and `matrix` is overwritten. False when it is singular.
 */
bool cholesky_solve(double *matrix, double *vector, int size);

/* The x >= 0 that minimises |A x - b|. A is row by row in memory. A column that adds nothing gets 0. */
void nnls_solve(const double *a, const double *b, int rows, int columns, double *x);

/* Writes every residual. A status other than STATUS_OK ends the fit with that status. */
typedef Status (*ResidualFunction)(void *context, const double *parameters, double *residuals);

/*
 * Minimises the sum of weight * loss(residual), plus the sum of ((parameter - prior_mean) / prior_width)^2. The loss is
 * r^2 for residuals well under `robust_scale` s and 2 s |r| well above it (pseudo-Huber); an s of 0 keeps it r^2.
 * Derivatives are forward differences, so give parameters a scale near 1, as logarithms have.
 */
typedef struct {
    int parameter_count;
    int residual_count;
    ResidualFunction residuals;
    void *context;
    double robust_scale;
    const double *weights; /* each of these five may be NULL */
    const double *lower;
    const double *upper;
    const double *prior_mean;  /* NULL: 0 */
    const double *prior_width; /* NULL: no prior */
    int max_iterations;        /* 0: 50 */
    double tolerance;          /* stop when a step gains less than this share of the cost; 0: 1e-8 */
    double derivative_step;    /* 0: 1e-5; larger smooths over small steps in the residuals */
} LeastSquares;

/* Bounded Levenberg-Marquardt from `parameters`, which end as the best found. `cost` may be NULL. */
Status least_squares_minimize(const LeastSquares *problem, double *parameters, double *cost);

/* The loss above. */
double robust_loss(double residual, double scale);
