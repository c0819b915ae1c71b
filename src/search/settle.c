/* Chooses one rank's counts for a given split: as little recomputation and offload as lets it fit. */
#include "meshplan/base/numbers.h"
#include "search/balance.h"

/* A thorough try also trades selectively recomputed layers for up to this many more whole ones. */
enum { TRADES_MOST = 3 };

/* How many of a rank's layers get each treatment. */
typedef struct {
    int amounts[KEEP_COUNT];
    bool is_packed; /* into the first chunks, which hold the most micro-batches; else dealt round from the first */
} Dose;

static RankPrice price_dose(Balancer *balancer, int rank, const Dose *dose) {
    int vpp = balancer->layout->shape.vpp;
    Dose left = *dose;
    for (int chunk = 0; chunk < vpp; chunk++) {
        int stage = balancer_stage(balancer, rank, chunk);
        int wanted[KEEP_COUNT] = {0};
        for (Keep keep = KEEP_SELECTIVE; keep < KEEP_COUNT; keep++) {
            wanted[keep] = dose->is_packed ? left.amounts[keep] : (dose->amounts[keep] + vpp - 1 - chunk) / vpp;
        }
        StageContent content = treatment_content(&balancer->treatment, stage, balancer->first_layers[stage],
                                                 balancer->layers[stage], wanted);
        left.amounts[KEEP_SELECTIVE] -= content.selective;
        left.amounts[KEEP_FULL] -= content.full;
        left.amounts[KEEP_OFFLOADED] -= content.offloaded;
        balancer->contents[stage] = content;
    }
    return balancer_price_rank(balancer, rank);
}

/* Lowers an amount that fits to the least that does. Memory falls about evenly with it, which aims the first tries. */
static void trim(Balancer *balancer, int rank, Dose *dose, Keep keep, int too_few, int guess) {
    int enough = dose->amounts[keep];
    for (int tries = 0; enough - too_few > 1; tries++) {
        guess = tries < 3 ? max_int(too_few + 1, min_int(guess, enough - 1)) : (enough + too_few) / 2;
        dose->amounts[keep] = guess;
        if (price_dose(balancer, rank, dose).price.over_bytes == 0) {
            enough = guess--;
        } else {
            too_few = guess++;
        }
    }
    dose->amounts[keep] = enough;
}

/* Fills each tier before it starts the next, then gives back what the last one made needless. */
static RankPrice climb_tiers(Balancer *balancer, int rank, RankPrice below, Dose *dose) {
    int vpp = balancer->layout->shape.vpp;
    int all = 0;
    for (int chunk = 0; chunk < vpp; chunk++) {
        all = max_int(all, vpp * balancer->layers[balancer_stage(balancer, rank, chunk)]);
    }
    for (int tier = 0; tier < balancer->tier_count; tier++) {
        dose->amounts[balancer->tiers[tier]] = all;
        RankPrice priced = price_dose(balancer, rank, dose);
        if (priced.price.over_bytes == 0) {
            double share = below.price.over_bytes / (below.price.over_bytes + priced.spare_bytes);
            trim(balancer, rank, dose, balancer->tiers[tier], 0, (int)(share * all) + 1);
            if (tier > 0) {
                trim(balancer, rank, dose, balancer->tiers[0], -1, all - dose->amounts[balancer->tiers[tier]]);
            }
            return price_dose(balancer, rank, dose);
        }
        below = priced;
    }
    return below;
}

static void try_dose(Balancer *balancer, int rank, const Dose *dose, Dose *best, Price *best_price) {
    Price price = price_dose(balancer, rank, dose).price;
    if (price_clearly_less(price, *best_price)) {
        *best = *dose;
        *best_price = price;
    }
}

static RankPrice settle_thoroughly(Balancer *balancer, int rank, RankPrice untreated) {
    Dose best = {0};
    Price best_price = untreated.price;
    for (int is_packed = 0; is_packed <= (balancer->layout->shape.vpp > 1); is_packed++) {
        Dose dose = {.is_packed = is_packed};
        bool fits = climb_tiers(balancer, rank, untreated, &dose).price.over_bytes == 0;
        try_dose(balancer, rank, &dose, &best, &best_price);
        Keep cheap = balancer->tiers[0];
        for (int trades = 0; fits && balancer->tier_count > 1 && dose.amounts[cheap] > 0 && trades < TRADES_MOST;
             trades++) {
            dose.amounts[balancer->tiers[1]]++;
            trim(balancer, rank, &dose, cheap, -1, dose.amounts[cheap] / 2);
            try_dose(balancer, rank, &dose, &best, &best_price);
        }
    }
    return price_dose(balancer, rank, &best);
}

RankPrice balancer_settle_rank(Balancer *balancer, int rank) {
    for (int chunk = 0; chunk < balancer->layout->shape.vpp; chunk++) {
        balancer_fill_stage(balancer, balancer_stage(balancer, rank, chunk), balancer->shared);
    }
    RankPrice priced = balancer_price_rank(balancer, rank);
    if (!balancer->treatment.per_stage || balancer->tier_count == 0 || priced.price.over_bytes == 0) {
        return priced;
    }
    return balancer->is_thorough ? settle_thoroughly(balancer, rank, priced)
                                 : climb_tiers(balancer, rank, priced, &(Dose){0});
}
