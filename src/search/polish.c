/* Moves one layer at a time, from any stage to any other, for as long as the simulated step gets shorter. */
#include <string.h>

#include "meshplan/base/numbers.h"
#include "search/balance.h"

/* In the units of Balancer.effort. It is enough to try every move many times over on up to some thirty stages. */
enum { POLISH_EFFORT_MOST = 1500000 };

typedef struct {
    Balancer *balancer;
    Price best;
    int64_t effort_end;
    /* The state that `best` belongs to. */
    int shared[KEEP_COUNT];
    StageContent contents[PIPELINE_MAX_STAGES];
    StageCost costs[PIPELINE_MAX_STAGES];
    RankPrice ranks[PIPELINE_MAX_RANKS];
} Polisher;

static void accept(Polisher *polisher, Price price) {
    const Balancer *balancer = polisher->balancer;
    polisher->best = price;
    memcpy(polisher->shared, balancer->shared, sizeof polisher->shared);
    memcpy(polisher->contents, balancer->contents, (size_t)balancer->stages * sizeof polisher->contents[0]);
    memcpy(polisher->costs, balancer->costs, (size_t)balancer->stages * sizeof polisher->costs[0]);
    memcpy(polisher->ranks, balancer->ranks, (size_t)balancer->layout->shape.pp * sizeof polisher->ranks[0]);
}

static void restore_rank(Polisher *polisher, int rank) {
    Balancer *balancer = polisher->balancer;
    balancer->ranks[rank] = polisher->ranks[rank];
    for (int chunk = 0; chunk < balancer->layout->shape.vpp; chunk++) {
        int stage = balancer_stage(balancer, rank, chunk);
        balancer->contents[stage] = polisher->contents[stage];
        balancer->costs[stage] = polisher->costs[stage];
    }
}

static bool is_hopeless(const Polisher *polisher, Price rank_price) {
    const Layout *layout = polisher->balancer->layout;
    rank_price.time_s = cost_step_time_s(layout, layout->shape.microbatches * rank_price.time_s, 0);
    return !price_less(rank_price, polisher->best);
}

/* Settles the changed ranks again, `first` before the others. Keeps the result if it is better, else undoes it. */
static bool try_ranks(Polisher *polisher, const bool *changed, int first) {
    Balancer *balancer = polisher->balancer;
    int pp = balancer->layout->shape.pp;
    bool has_hope = true;
    int tried = 0;
    for (; tried < pp && has_hope; tried++) {
        int rank = (first + tried) % pp;
        if (changed[rank]) {
            balancer->ranks[rank] = balancer_settle_rank(balancer, rank);
            has_hope = !is_hopeless(polisher, balancer->ranks[rank].price);
        }
    }
    if (has_hope && price_clearly_less((Price){0, balancer_bound_s(balancer)}, polisher->best)) {
        Price price = balancer_simulate(balancer);
        if (price_clearly_less(price, polisher->best)) {
            accept(polisher, price);
            return true;
        }
    }
    for (int i = 0; i < tried; i++) {
        if (changed[(first + i) % pp]) {
            restore_rank(polisher, (first + i) % pp);
        }
    }
    memcpy(balancer->shared, polisher->shared, sizeof balancer->shared);
    return false;
}

static bool try_all_ranks(Polisher *polisher, int first) {
    bool changed[PIPELINE_MAX_RANKS];
    memset(changed, true, sizeof changed);
    return try_ranks(polisher, changed, first);
}

/* Tries each shared count one higher or lower. */
static bool try_shared_counts(Polisher *polisher, int step, int first) {
    Balancer *balancer = polisher->balancer;
    for (int tier = 0; tier < balancer->tier_count && !balancer->treatment.per_stage; tier++) {
        if (balancer->shared[balancer->tiers[tier]] + step >= 0) {
            balancer->shared[balancer->tiers[tier]] += step;
            if (try_all_ranks(polisher, first)) {
                return true;
            }
        }
    }
    return false;
}

static bool try_move(Polisher *polisher, int from, int to) {
    Balancer *balancer = polisher->balancer;
    int giver = balancer_rank(balancer, from);
    int receiver = balancer_rank(balancer, to);
    Price grown = {0, balancer->ranks[receiver].price.time_s + balancer->least_layer_s};
    if (giver != receiver && is_hopeless(polisher, grown)) {
        return false;
    }
    bool changed[PIPELINE_MAX_RANKS] = {0};
    changed[giver] = changed[receiver] = true;
    balancer->layers[from]--;
    balancer->layers[to]++;
    balancer_place(balancer, changed);
    balancer->effort += 4 * (int64_t)balancer->stages;
    /* With one count for all stages, a move may need a higher one, or allow a lower one. */
    if (try_ranks(polisher, changed, receiver) ||
        (balancer->layout->shape.vpp == 1 &&
         (try_shared_counts(polisher, 1, receiver) || try_shared_counts(polisher, -1, 0)))) {
        return true;
    }
    balancer->layers[from]++;
    balancer->layers[to]--;
    balancer_place(balancer, NULL);
    return false;
}

static bool has_effort_left(const Polisher *polisher) {
    return polisher->balancer->effort < polisher->effort_end && !polisher->balancer->failed;
}

/* From the ends inwards: the first and last stages of a pipeline shape its bubble. */
static int nth_stage(int stages, int n) {
    return n % 2 == 0 ? stages - 1 - n / 2 : n / 2;
}

/* Tries every move once, those among the outer stages first. True when one helped. */
static bool sweep(Polisher *polisher) {
    Balancer *balancer = polisher->balancer;
    bool has_helped = false;
    for (int inner = 1; inner < balancer->stages; inner++) {
        for (int outer = 0; outer < 2 * inner && has_effort_left(polisher); outer++) {
            int from = nth_stage(balancer->stages, outer % 2 == 0 ? outer / 2 : inner);
            int to = nth_stage(balancer->stages, outer % 2 == 0 ? inner : outer / 2);
            while (balancer->layers[from] > balancer->least[from] && balancer->layers[to] < balancer->most[to] &&
                   try_move(polisher, from, to)) {
                has_helped = true;
            }
        }
    }
    while (try_shared_counts(polisher, -1, 0)) {
        has_helped = true;
    }
    return has_helped;
}

Price balancer_polish(Balancer *balancer) {
    Polisher polisher;
    polisher.balancer = balancer;
    polisher.effort_end = balancer->effort + POLISH_EFFORT_MOST;
    balancer->is_thorough = true;
    accept(&polisher, balancer_simulate(balancer));
    if (balancer->treatment.per_stage && balancer->tier_count > 0 && !try_all_ranks(&polisher, 0)) {
        for (int rank = 0; rank < balancer->layout->shape.pp && has_effort_left(&polisher); rank++) {
            bool changed[PIPELINE_MAX_RANKS] = {0};
            changed[rank] = true;
            try_ranks(&polisher, changed, rank);
        }
    }
    while (sweep(&polisher) && has_effort_left(&polisher)) {
    }
    return balancer_solve(balancer, polisher.best);
}
