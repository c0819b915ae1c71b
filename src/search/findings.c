#include "search/findings.h"

#include <math.h>
#include <stdlib.h>

#include "search/leaders.h"

/* Prices that differ only by rounding fall on the same step of this scale, but for the rare pair across an edge. */
static double rounded(double value) {
    int exponent = 0;
    double mantissa = frexp(value, &exponent);
    return ldexp(round(mantissa / PRICE_ROUNDING) * PRICE_ROUNDING, exponent);
}

static int compare_findings(const void *a, const void *b) {
    const Finding *left = a;
    const Finding *right = b;
    Price left_price = {rounded(left->price.over_bytes), rounded(left->price.time_s)};
    Price right_price = {rounded(right->price.over_bytes), rounded(right->price.time_s)};
    if (price_less(left_price, right_price) || price_less(right_price, left_price)) {
        return price_less(left_price, right_price) ? -1 : 1;
    }
    int order = strategy_compare_plainness(&left->strategy, &right->strategy);
    return order != 0 ? order : left->treatment - right->treatment;
}

void findings_sort(Buffer *findings) {
    if (findings_count(findings) > 1) {
        qsort(findings->data, (size_t)findings_count(findings), sizeof(Finding), compare_findings);
    }
}

void findings_drop_repeats(Buffer *findings) {
    int kept = 0;
    for (int i = 0; i < findings_count(findings); i++) {
        const Finding *finding = findings_at(findings, i);
        if ((kept == 0 || compare_findings(finding, findings_at(findings, kept - 1)) != 0) && kept++ != i) {
            *findings_at(findings, kept - 1) = *finding;
        }
    }
    findings->length = (size_t)kept * sizeof(Finding);
}

void finding_polish(Workbench *bench, Finding *finding, Polish polish) {
    if (finding->polish >= polish) {
        return;
    }
    finding->polish = polish;
    workbench_take(bench, &finding->slicing, &finding->strategy);
    if (!workbench_start_balancer(bench, treatment_at(&bench->brief->space, finding->treatment))) {
        return;
    }
    balancer_load(&bench->balancer, &finding->strategy);
    Price price = balancer_polish(&bench->balancer, polish);
    Strategy polished;
    if (price_less(price, finding->price) && workbench_read_strategy(bench, &polished) == NULL) {
        finding->price = price;
        finding->strategy = polished;
    }
}
