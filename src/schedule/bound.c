/* Every bound here is the length of a chain of ops that must run one after another. */
#include "schedule/bound.h"

#include "meshplan/base/numbers.h"
#include "schedule/recipes.h"
#include "schedule/shape.h"

/* Each half of GPipe is a flow shop of equal jobs: one job's way through, and the slowest stage for all the others. */
void gpipe_finishes(const ScheduleShape *shape, const StageCost *stages, double *finishes) {
    double way = 0;
    double slowest = 0;
    for (int stage = 0; stage < shape->pp; stage++) {
        way += stages[stage].forward + shape_hop(shape, stages, stage);
        slowest = max_double(slowest, stages[stage].forward);
    }
    way += (shape->microbatches - 1) * slowest;
    slowest = 0;
    for (int stage = shape->pp - 1; stage >= 0; stage--) {
        double backward = stages[stage].backward_input + stages[stage].backward_weight;
        way += backward + shape_hop(shape, stages, stage);
        slowest = max_double(slowest, backward);
        finishes[stage] = way + (shape->microbatches - 1) * slowest;
    }
}

/* One piece of a micro-batch on its way through an empty pipeline. */
typedef struct {
    double to_forward[PIPELINE_MAX_STAGES + 1];    /* from the start until the stage's F can start */
    double from_backward[PIPELINE_MAX_STAGES + 1]; /* from the end of the stage's B until the end */
    double round_trip;
} Way;

/* The part of a backward that the stage before waits for. */
static double awaited_backward(const ScheduleShape *shape, const StageCost *stage) {
    return stage->backward_input + (shape_splits_backward(shape) ? 0 : stage->backward_weight);
}

static void measure_way(const ScheduleShape *shape, const StageCost *stages, Way *way) {
    int count = shape->pp * shape->vpp;
    double share = 1.0 / shape->seq_splits;
    for (int stage = 0; stage < count; stage++) {
        double hop = shape_hop(shape, stages, stage);
        way->to_forward[stage + 1] = way->to_forward[stage] + share * (stages[stage].forward + hop);
        way->from_backward[stage + 1] =
            way->from_backward[stage] + share * (awaited_backward(shape, &stages[stage]) + hop);
    }
    way->round_trip = way->to_forward[count] + way->from_backward[count];
}

/* At most how much a rank does before its first B and after its last F. */
typedef struct {
    double warmup;
    double cooldown;
    bool apart; /* the first B comes before the last F */
} Ends;

/* A rank that holds at most `held` activations runs no more forwards first, and no more backwards last. */
static Ends ends_by_count(const ScheduleShape *shape, const StageCost *stages, int rank, double held) {
    double pieces = (double)shape->microbatches * shape->vpp * shape->seq_splits;
    double share = min_double(held, pieces) / shape->seq_splits;
    Ends ends = {.apart = held < pieces};
    for (int chunk = 0; chunk < shape->vpp; chunk++) {
        const StageCost *stage = &stages[schedule_rank_stage(shape->kind, shape->pp, rank, chunk)];
        ends.warmup = max_double(ends.warmup, share * stage->forward);
        ends.cooldown = max_double(ends.cooldown, share * (stage->backward_input + stage->backward_weight));
    }
    return ends;
}

/* In a loop of equal groups the last backwards mirror the first forwards, chunk for chunk. */
static Ends ends_of_loop(const ScheduleShape *shape, const StageCost *stages, int rank, const Recipe *recipe) {
    int held = (int)order_warmup(recipe, rank) + 1;
    if (shape->vpp == 1 || shape->microbatches % recipe->group != 0) {
        return ends_by_count(shape, stages, rank, held);
    }
    double pieces = (double)shape->microbatches * shape->vpp * shape->seq_splits;
    Ends ends = {.apart = held < pieces};
    held = (int)min_double(held, pieces);
    int run = recipe->group * shape->seq_splits;
    int rounds = held / (run * shape->vpp);
    int rest = held % (run * shape->vpp);
    for (int chunk = 0; chunk < shape->vpp; chunk++) {
        const StageCost *stage = &stages[chunk * shape->pp + rank];
        double count = (double)(rounds * run + max_int(0, min_int(rest - chunk * run, run))) / shape->seq_splits;
        ends.warmup += count * stage->forward;
        ends.cooldown += count * (stage->backward_input + stage->backward_weight);
    }
    return ends;
}

/* Warm-up, work and cool-down: the rank idles until its first F and B can start, and after its last ones have ended. */
static double rank_bound(const ScheduleShape *shape, const StageCost *stages, const Way *way, int rank, Ends ends) {
    int deepest = schedule_rank_stage(shape->kind, shape->pp, rank, shape->vpp - 1);
    double share = 1.0 / shape->seq_splits;
    double first_backward =
        way->round_trip - way->from_backward[deepest] - share * awaited_backward(shape, &stages[deepest]);
    double after_last_forward = way->round_trip - way->to_forward[deepest] - share * stages[deepest].forward;
    double head = way->to_forward[rank];
    double tail = shape_splits_backward(shape) ? 0 : way->from_backward[rank];
    double head_stall = max_double(0, first_backward - ends.warmup - head);
    double tail_stall = max_double(0, after_last_forward - ends.cooldown - tail);
    double stalls = ends.apart ? head_stall + tail_stall : max_double(head_stall, tail_stall);
    return head + rank_work(shape, stages, rank) * shape->microbatches + tail + stalls;
}

/*
 * In 1F1B a rank runs only `span` micro-batches ahead of its own backwards, so one in every `span` must go to the last
 * stage and back before the next sets out. The rest of the chain stays on the last stage.
 */
static double round_trips_bound(const ScheduleShape *shape, const StageCost *stages, const Way *way, int rank) {
    int span = shape->pp - rank;
    double approach = way->to_forward[rank] + way->from_backward[rank];
    int trips = divide_up(shape->microbatches, span);
    int rest = (shape->microbatches - 1) % span;
    return approach + trips * (way->round_trip - approach) + rest * stage_work(&stages[shape->pp - 1]);
}

static double pipeline_bound(const ScheduleShape *shape, const StageCost *stages) {
    Way way = {0};
    measure_way(shape, stages, &way);
    bool is_loop = !shape_splits_backward(shape);
    int most_held = shape_is_zero_bubble(shape) ? recipe_most_held(shape) : 2 * shape->pp + 1;
    Recipe recipe;
    recipe_fixed(shape, &recipe);
    double bound = 0;
    for (int rank = 0; rank < shape->pp; rank++) {
        Ends ends =
            is_loop ? ends_of_loop(shape, stages, rank, &recipe) : ends_by_count(shape, stages, rank, most_held);
        bound = max_double(bound, rank_bound(shape, stages, &way, rank, ends));
        if (shape->kind == SCHEDULE_1F1B) {
            bound = max_double(bound, round_trips_bound(shape, stages, &way, rank));
        }
    }
    /* One stage's forwards, or its backwards, with one micro-batch's way there and on. */
    double others = shape->microbatches - 1.0 / shape->seq_splits;
    for (int stage = 0; stage < shape->pp * shape->vpp; stage++) {
        double slowest = max_double(stages[stage].forward, awaited_backward(shape, &stages[stage]));
        bound = max_double(bound, way.round_trip + others * slowest);
    }
    return bound;
}

double schedule_lower_bound(const ScheduleShape *shape, const StageCost *stages) {
    if (shape->kind == SCHEDULE_GPIPE) {
        double finishes[PIPELINE_MAX_RANKS] = {0};
        gpipe_finishes(shape, stages, finishes);
        return finishes[0];
    }
    ScheduleShape effective = shape_effective(shape);
    return pipeline_bound(&effective, stages);
}
