/* Summaries of lists of numbers. */
#pragma once

#include <stdbool.h>

void statistics_sort(double *values, int count);

/* Interpolates between neighbours; `share` is 0 for the least and 1 for the greatest. Sorts `values`; 0 for none. */
double statistics_quantile(double *values, int count, double share);

/* Spearman's, with ties sharing a rank. False when it is undefined, as for a constant list, or memory ran out. */
bool statistics_rank_correlation(const double *a, const double *b, int count, double *correlation);
