#include "schedule/order.h"

#include "meshplan/base/numbers.h"

/* Spreading a remainder over every group would save little memory, and would put off the steady state. */
enum { MOST_WIDENED_GROUPS = 8 };

/* Groups have `size` micro-batches, and the first `widened` share `extra` more. */
typedef struct {
    int size;
    int widened;
    int extra;
} Groups;

/* Equal groups where they come out even, as in PyTorch; of pp each where pp divides, as in Megatron. */
static Groups loop_groups(const Recipe *recipe) {
    int count = recipe->microbatches / recipe->group;
    int rest = recipe->microbatches % recipe->group;
    if (count == 0) {
        return (Groups){.size = rest};
    }
    if (rest % count == 0) {
        return (Groups){.size = recipe->group + rest / count};
    }
    return (Groups){recipe->group, min_int(min_int(count, rest), MOST_WIDENED_GROUPS), rest};
}

static int group_size(const Groups *groups, int group) {
    if (group >= groups->widened) {
        return groups->size;
    }
    return groups->size + groups->extra / groups->widened + (group < groups->extra % groups->widened);
}

int order_widest_group(const Recipe *recipe) {
    Groups groups = loop_groups(recipe);
    return group_size(&groups, 0);
}

int64_t order_warmup(const Recipe *recipe, int rank) {
    return ((int64_t)(recipe->vpp - 1) * order_widest_group(recipe) + 1) * recipe->seq_splits - 1 + recipe->lead[rank];
}

Period order_period(const Recipe *recipe) {
    if (recipe->pattern == PATTERN_RATIONED) {
        return (Period){recipe->group, 3 * recipe->group};
    }
    if (recipe_is_v_shaped(recipe)) {
        return (Period){1, 3 * recipe->pp + 2};
    }
    Groups groups = loop_groups(recipe);
    int64_t warmup = order_warmup(recipe, 0) / ((int64_t)recipe->vpp * recipe->seq_splits) + 1;
    int64_t shortest = (int64_t)(groups.widened + 1) * groups.size + groups.extra + warmup;
    return (Period){groups.size, shortest < recipe->microbatches ? (int)shortest : recipe->microbatches};
}

/* Walks the chunks in the order in which a rank's forwards visit them. */
typedef struct {
    const Groups *groups;
    int vpp;
    int seq_splits;
    int group;
    int chunk;
    int pieces; /* of this group */
    int left;   /* of them, in this chunk */
} ChunkWalk;

static inline int next_chunk(ChunkWalk *walk) {
    if (walk->left == 0) {
        if (++walk->chunk == walk->vpp) {
            walk->pieces = group_size(walk->groups, walk->group++) * walk->seq_splits;
            walk->chunk = 0;
        }
        walk->left = walk->pieces;
    }
    walk->left--;
    return walk->chunk;
}

/* Narayanan et al. 2021, section 2.2. With placed weights, rank r runs each W r backwards late (ZB-H1). */
static RankOrder write_loop(Action *out, const Recipe *recipe, int microbatches, int rank) {
    Groups groups = loop_groups(recipe);
    int per_microbatch = recipe->vpp * recipe->seq_splits;
    int total = microbatches * per_microbatch;
    int warmup = order_warmup(recipe, rank) < total ? (int)order_warmup(recipe, rank) : total;
    bool placed = recipe->weights == WEIGHTS_PLACED;
    int lag = placed ? min_int(rank, total) : 0;
    ActionKind backward = recipe->weights == WEIGHTS_FUSED ? ACTION_BACKWARD : ACTION_INPUT;
    int pp = recipe->pp;
    int last_stage = (recipe->vpp - 1) * pp + rank;
    ChunkWalk forwards = {&groups, recipe->vpp, recipe->seq_splits, .chunk = recipe->vpp - 1};
    ChunkWalk backwards = forwards;
    ChunkWalk weights = forwards;

    int length = 0;
    for (int i = 0; i < warmup; i++) {
        out[length++] = action_of(ACTION_FORWARD, rank + pp * next_chunk(&forwards));
    }
    for (int i = 0; i < total; i++) {
        if (warmup + i < total) {
            out[length++] = action_of(ACTION_FORWARD, rank + pp * next_chunk(&forwards));
        }
        out[length++] = action_of(backward, last_stage - pp * next_chunk(&backwards));
        if (placed && i >= lag) {
            out[length++] = action_of(ACTION_WEIGHT, last_stage - pp * next_chunk(&weights));
        }
    }
    for (int i = 0; i < lag; i++) {
        out[length++] = action_of(ACTION_WEIGHT, last_stage - pp * next_chunk(&weights));
    }

    int widened = groups.widened * groups.size + groups.extra;
    int first_pair = widened * per_microbatch + lag;
    int last_pair = total - warmup;
    int per_pair = placed ? 3 : 2;
    return (RankOrder){length, warmup + first_pair * per_pair - lag, warmup + last_pair * per_pair - lag};
}

/* Leaving seats empty keeps each rank a seat ahead of the next. Shorter warm-ups would make neighbours take turns. */
static RankOrder write_rationed(Action *out, const Recipe *recipe, int microbatches, int rank) {
    int pp = recipe->pp;
    int seats_per_group = pp * recipe->vpp;
    int seats = divide_up(microbatches, recipe->group) * seats_per_group;
    int warmup = seats_per_group - 1 - rank;
    RankOrder order = {0};
    for (int turn = 0; turn < 2 * (seats + warmup); turn++) {
        bool is_forward = turn % 2 == 0;
        int seat = turn / 2 - (is_forward ? 0 : warmup);
        int microbatch = seat / seats_per_group * recipe->group + seat % pp;
        if (seat >= 0 && seat % pp < recipe->group && microbatch < microbatches) {
            int chunk = seat % seats_per_group / pp;
            out[order.length++] = is_forward ? action_of(ACTION_FORWARD, chunk * pp + rank)
                                             : action_of(ACTION_INPUT, (recipe->vpp - 1 - chunk) * pp + rank);
        }
        if (turn / 2 < warmup) {
            order.steady_begin = order.length;
        }
        if (turn / 2 < microbatches / recipe->group * seats_per_group) {
            order.steady_end = order.length;
        }
    }
    return order;
}

/* Writes one rank of a V. It drops the ops of micro-batches past the last, so the patterns serve short steps too. */
typedef struct {
    Action *out;
    RankOrder order;
    const Recipe *recipe;
    int microbatches;
    int stages[2];
    int forwards[2];
    int backwards[2];
    int waiting[2]; /* for their W */
} VWriter;

static void v_forward(VWriter *writer, int chunk) {
    if (writer->forwards[chunk]++ < writer->microbatches) {
        writer->out[writer->order.length++] = action_of(ACTION_FORWARD, writer->stages[chunk]);
    }
}

static void v_backward(VWriter *writer, int chunk, ActionKind kind) {
    if (writer->backwards[chunk]++ < writer->microbatches) {
        writer->out[writer->order.length++] = action_of(kind, writer->stages[chunk]);
        writer->waiting[chunk] += kind == ACTION_INPUT;
    }
}

static void v_weight(VWriter *writer, int chunk) {
    if (writer->recipe->weights == WEIGHTS_PLACED && writer->waiting[chunk] > 0) {
        writer->out[writer->order.length++] = action_of(ACTION_WEIGHT, writer->stages[chunk]);
        writer->waiting[chunk]--;
    }
}

static void v_backward_then_weight(VWriter *writer, int chunk) {
    v_backward(writer, chunk, ACTION_INPUT);
    v_weight(writer, chunk);
}

static void v_remaining_weights(VWriter *writer) {
    for (int chunk = 1; chunk >= 0; chunk--) {
        for (int i = writer->waiting[chunk]; i > 0; i--) {
            v_weight(writer, chunk);
        }
    }
}

static void write_zb_v(VWriter *writer, int pp, int rank) {
    int microbatches = max_int(writer->microbatches, 2 * pp - 1);
    for (int i = 0; i < 2 * (pp - rank) - 1; i++) {
        v_forward(writer, 0);
    }
    for (int i = 0; i < rank; i++) {
        v_forward(writer, 1);
        v_forward(writer, 0);
    }
    for (int i = 0; i < pp - rank; i++) {
        v_forward(writer, 1);
        v_backward_then_weight(writer, 1);
    }
    writer->order.steady_begin = writer->order.length;
    while (writer->forwards[1] < microbatches) {
        v_forward(writer, 0);
        v_backward_then_weight(writer, 0);
        v_forward(writer, 1);
        v_backward_then_weight(writer, 1);
        if (writer->forwards[0] <= writer->microbatches) {
            writer->order.steady_end = writer->order.length;
        }
    }
    for (int i = 0; i < rank; i++) {
        v_backward(writer, 0, ACTION_INPUT);
        v_backward(writer, 1, ACTION_INPUT);
    }
    for (int i = 0; i < pp - rank; i++) {
        v_backward_then_weight(writer, 0);
    }
    v_remaining_weights(writer);
}

/* Of the last backwards the second half put off their W, and those run oldest first. */
static void write_dualpipe_v_drain(VWriter *writer, int pp, int rank) {
    int deferred[2 * PIPELINE_MAX_RANKS];
    int count = 0;
    int done = 0;
    for (int i = 0; i < 2 * (rank + 1); i++) {
        int chunk = 1 - i % 2;
        bool defers = i > rank;
        v_backward(writer, chunk, defers ? ACTION_INPUT : ACTION_BACKWARD);
        if (defers) {
            deferred[count++] = chunk;
        }
    }
    for (int i = 0; i < pp - rank - 1 && done < count; i++) {
        v_weight(writer, deferred[done++]);
        v_backward(writer, 0, ACTION_INPUT);
        deferred[count++] = 0;
    }
    while (done < count) {
        v_weight(writer, deferred[done++]);
    }
}

static void write_dualpipe_v(VWriter *writer, int pp, int rank) {
    int microbatches = max_int(writer->microbatches, 2 * pp - 1);
    int later_ranks = pp - rank - 1;
    for (int i = 0; i < 2 * later_ranks; i++) {
        v_forward(writer, 0);
    }
    for (int i = 0; i <= rank; i++) {
        v_forward(writer, 0);
        v_forward(writer, 1);
    }
    for (int i = 0; i < later_ranks; i++) {
        v_backward_then_weight(writer, 1);
        v_forward(writer, 1);
    }
    writer->order.steady_begin = writer->order.length;
    while (writer->forwards[0] < microbatches) {
        v_forward(writer, 0);
        v_backward(writer, 1, ACTION_BACKWARD);
        v_forward(writer, 1);
        v_backward(writer, 0, ACTION_BACKWARD);
    }
    writer->order.steady_end = writer->order.length;
    for (int i = 0; i < later_ranks; i++) {
        v_backward(writer, 1, ACTION_BACKWARD);
        v_forward(writer, 1);
        v_backward(writer, 0, ACTION_BACKWARD);
    }
    write_dualpipe_v_drain(writer, pp, rank);
}

/* Sorts by the tick at which an op would run if each took one tick and micro-batches entered `spacing` ticks apart. */
static void write_spaced_v(VWriter *writer, int pp, int rank) {
    int ticks[4] = {rank, 2 * pp - 1 - rank, 2 * pp + rank, 4 * pp - 1 - rank};
    while (writer->backwards[0] < writer->microbatches) {
        int visit = 3;
        for (int other = 2; other >= 0; other--) {
            visit = ticks[other] < ticks[visit] ? other : visit;
        }
        ticks[visit] += writer->recipe->spacing;
        if (visit == 3 && writer->backwards[0] == 0) {
            writer->order.steady_begin = writer->order.length;
        }
        if (visit < 2) {
            v_forward(writer, visit);
        } else {
            v_backward(writer, 3 - visit, ACTION_INPUT);
        }
        if (writer->forwards[0] <= writer->microbatches) {
            writer->order.steady_end = writer->order.length;
        }
    }
}

static RankOrder write_v(Action *out, const Recipe *recipe, int microbatches, int rank) {
    int pp = recipe->pp;
    VWriter writer = {.out = out, .recipe = recipe, .microbatches = microbatches, .stages = {rank, 2 * pp - 1 - rank}};
    if (recipe->pattern == PATTERN_ZB_V) {
        write_zb_v(&writer, pp, rank);
    } else if (recipe->pattern == PATTERN_DUALPIPE_V) {
        write_dualpipe_v(&writer, pp, rank);
    } else {
        write_spaced_v(&writer, pp, rank);
    }
    return writer.order;
}

bool order_build(Order *order, const Recipe *recipe, int microbatches) {
    order->pp = recipe->pp;
    order->stride = microbatches * recipe->vpp * recipe->seq_splits * (recipe->weights == WEIGHTS_PLACED ? 3 : 2);
    Action *actions = array_reserve(&order->actions, (size_t)order->stride * (size_t)recipe->pp, sizeof *actions);
    if (actions == NULL) {
        return false;
    }
    for (int rank = 0; rank < recipe->pp; rank++, actions += order->stride) {
        order->ranks[rank] = recipe_is_v_shaped(recipe)        ? write_v(actions, recipe, microbatches, rank)
                             : recipe->pattern == PATTERN_LOOP ? write_loop(actions, recipe, microbatches, rank)
                                                               : write_rationed(actions, recipe, microbatches, rank);
    }
    return true;
}
