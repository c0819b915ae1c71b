/* Lawson and Hanson's active-set method (Solving Least Squares Problems, 1974, ch. 23), on the normal equations. */
#include <assert.h>
#include <math.h>

#include "meshplan/numeric/least_squares.h"

static const double SINGULAR_PIVOT = 1e-13;
static const double NEGLIGIBLE_GRADIENT = 1e-11;

bool cholesky_solve(double *matrix, double *vector, int size) {
    for (int i = 0; i < size; i++) {
        for (int j = 0; j <= i; j++) {
            double sum = matrix[i * size + j];
            for (int k = 0; k < j; k++) {
                sum -= matrix[i * size + k] * matrix[j * size + k];
            }
            if (i == j && !(sum > SINGULAR_PIVOT * matrix[i * size + i])) {
                return false;
            }
            matrix[i * size + j] = i == j ? sqrt(sum) : sum / matrix[j * size + j];
        }
    }
    for (int i = 0; i < size; i++) {
        for (int k = 0; k < i; k++) {
            vector[i] -= matrix[i * size + k] * vector[k];
        }
        vector[i] /= matrix[i * size + i];
    }
    for (int i = size - 1; i >= 0; i--) {
        for (int k = i + 1; k < size; k++) {
            vector[i] -= matrix[k * size + i] * vector[k];
        }
        vector[i] /= matrix[i * size + i];
    }
    return true;
}

/* With columns scaled to length 1, because bytes and constants differ by ten orders of magnitude. */
typedef struct {
    int size;
    double gram[NNLS_MAX_COLUMNS][NNLS_MAX_COLUMNS];
    double target[NNLS_MAX_COLUMNS];
    double length[NNLS_MAX_COLUMNS];
    double target_length;
    bool is_free[NNLS_MAX_COLUMNS];
    bool is_redundant[NNLS_MAX_COLUMNS];
} Normal;

static void build_normal(Normal *normal, const double *a, const double *b, int rows) {
    int size = normal->size;
    for (int row = 0; row < rows; row++, a += size) {
        normal->target_length += b[row] * b[row];
        for (int i = 0; i < size; i++) {
            normal->target[i] += a[i] * b[row];
            for (int j = 0; j < size; j++) {
                normal->gram[i][j] += a[i] * a[j];
            }
        }
    }
    normal->target_length = sqrt(normal->target_length);
    for (int i = 0; i < size; i++) {
        normal->length[i] = normal->gram[i][i] > 0 ? sqrt(normal->gram[i][i]) : 1;
    }
    for (int i = 0; i < size; i++) {
        normal->target[i] /= normal->length[i];
        for (int j = 0; j < size; j++) {
            normal->gram[i][j] /= normal->length[i] * normal->length[j];
        }
    }
}

/* The unconstrained solution over the free columns, with 0 for the others. */
static bool solve_free(const Normal *normal, double *solution) {
    int size = normal->size;
    double matrix[NNLS_MAX_COLUMNS * NNLS_MAX_COLUMNS] = {0};
    for (int i = 0; i < size; i++) {
        solution[i] = normal->is_free[i] ? normal->target[i] : 0;
        for (int j = 0; j < size; j++) {
            matrix[i * size + j] = normal->is_free[i] && normal->is_free[j] ? normal->gram[i][j] : i == j;
        }
    }
    return cholesky_solve(matrix, solution, size);
}

static int steepest_column(const Normal *normal, const double *x) {
    int steepest = -1;
    double most = NEGLIGIBLE_GRADIENT * normal->target_length;
    for (int i = 0; i < normal->size; i++) {
        double gradient = normal->target[i];
        for (int j = 0; j < normal->size; j++) {
            gradient -= normal->gram[i][j] * x[j];
        }
        if (!normal->is_free[i] && !normal->is_redundant[i] && gradient > most) {
            most = gradient;
            steepest = i;
        }
    }
    return steepest;
}

/* Moves `x` towards `goal` until a coefficient reaches 0, and fixes that one. True when it arrived. */
static bool advance(Normal *normal, const double *goal, double *x) {
    double step = 1;
    int blocking = -1;
    for (int i = 0; i < normal->size; i++) {
        if (normal->is_free[i] && goal[i] < 0 && x[i] / (x[i] - goal[i]) < step) {
            step = x[i] / (x[i] - goal[i]);
            blocking = i;
        }
    }
    for (int i = 0; i < normal->size; i++) {
        x[i] = i == blocking ? 0 : fmax(0, x[i] + step * (goal[i] - x[i]));
    }
    if (blocking >= 0) {
        normal->is_free[blocking] = false;
    }
    return blocking < 0;
}

void nnls_solve(const double *a, const double *b, int rows, int columns, double *x) {
    assert(columns <= NNLS_MAX_COLUMNS);
    Normal normal = {.size = columns};
    build_normal(&normal, a, b, rows);
    for (int i = 0; i < columns; i++) {
        x[i] = 0;
    }
    for (int round = 0; round < 4 * columns; round++) {
        int entering = steepest_column(&normal, x);
        if (entering < 0) {
            break;
        }
        normal.is_free[entering] = true;
        double goal[NNLS_MAX_COLUMNS] = {0};
        bool solved = solve_free(&normal, goal);
        if (!solved) {
            normal.is_free[entering] = false;
            normal.is_redundant[entering] = true;
        }
        while (solved && !advance(&normal, goal, x)) {
            solved = solve_free(&normal, goal);
        }
    }
    for (int i = 0; i < columns; i++) {
        x[i] /= normal.length[i];
    }
}
