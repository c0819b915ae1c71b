#include "search/contest.h"

/* The most that polishing is expected to gain on a draft, as a share of its time. */
static const double GAIN_MOST = 0.08;

/* In the units of Balancer.effort. */
enum { QUICK_EFFORT_MOST = 8000000, DEEP_EFFORT_MOST = 6000000 };

double contest_limit_s(const Leaders *leaders, double floor_s) {
    Price first = leaders->entries[0].price;
    bool is_open = leaders->count > 0 && first.over_bytes == 0 && floor_s < first.time_s;
    return is_open ? first.time_s * (1 + GAIN_MOST) : 0;
}

bool contest_admits(const Leaders *leaders, const Finding *finding) {
    return !price_less((Price){0, contest_limit_s(leaders, finding->floor_s)}, finding->price);
}

/* The best first, until the effort is spent. */
static void polish_contenders(Workbench *bench, Buffer *findings, Leaders *leaders, Polish polish,
                              int64_t effort_most) {
    findings_sort(findings);
    bench->balancer.effort = 0;
    for (int i = 0; i < findings_count(findings) && bench->balancer.effort < effort_most; i++) {
        Finding *finding = findings_at(findings, i);
        if (contest_admits(leaders, finding)) {
            finding_polish(bench, finding, polish);
            Family family = family_of(&finding->strategy, bench->brief->is_narrow);
            leaders_add(leaders, &family, finding->price);
        }
    }
}

void contest_run(Workbench *bench, Buffer *findings, Leaders *leaders) {
    polish_contenders(bench, findings, leaders, POLISH_QUICK, QUICK_EFFORT_MOST);
    polish_contenders(bench, findings, leaders, POLISH_DEEP, DEEP_EFFORT_MOST);
}
