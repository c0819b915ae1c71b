#include "meshplan/numeric/statistics.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static int compare_doubles(const void *left, const void *right) {
    double a = *(const double *)left;
    double b = *(const double *)right;
    return (a > b) - (a < b);
}

void statistics_sort(double *values, int count) {
    if (count > 1) {
        qsort(values, count, sizeof *values, compare_doubles);
    }
}

double statistics_quantile(double *values, int count, double share) {
    if (count == 0) {
        return 0;
    }
    statistics_sort(values, count);
    double position = share * (count - 1);
    int below = (int)position;
    if (below + 1 >= count) {
        return values[count - 1];
    }
    return values[below] + (position - below) * (values[below + 1] - values[below]);
}

/* How many of `sorted` are below `value`, or with `inclusive` at most `value`. */
static int count_below(const double *sorted, int count, double value, bool inclusive) {
    int low = 0;
    while (low < count) {
        int middle = low + (count - low) / 2;
        if (sorted[middle] < value || (inclusive && sorted[middle] == value)) {
            low = middle + 1;
        } else {
            count = middle;
        }
    }
    return low;
}

static double centred_rank(const double *sorted, int count, double value) {
    return (count_below(sorted, count, value, false) + count_below(sorted, count, value, true) - count) / 2.0;
}

bool statistics_rank_correlation(const double *a, const double *b, int count, double *correlation) {
    double *sorted_a = count > 1 ? malloc(2 * sizeof *a * count) : NULL;
    if (sorted_a == NULL) {
        return false;
    }
    double *sorted_b = sorted_a + count;
    statistics_sort(memcpy(sorted_a, a, sizeof *a * count), count);
    statistics_sort(memcpy(sorted_b, b, sizeof *b * count), count);
    double cross = 0;
    double square_a = 0;
    double square_b = 0;
    for (int i = 0; i < count; i++) {
        double rank_a = centred_rank(sorted_a, count, a[i]);
        double rank_b = centred_rank(sorted_b, count, b[i]);
        cross += rank_a * rank_b;
        square_a += rank_a * rank_a;
        square_b += rank_b * rank_b;
    }
    free(sorted_a);
    if (square_a == 0 || square_b == 0) {
        return false;
    }
    *correlation = cross / sqrt(square_a * square_b);
    return true;
}
