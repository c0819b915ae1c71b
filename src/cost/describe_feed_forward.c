/* The feed-forward block of a layer: a dense MLP or a mixture of experts. */
#include "cost/ops.h"

#include <stddef.h>

#include "meshplan/base/numbers.h"

static void add_activation(Builder *builder, double elements, unsigned module) {
    Op *op = NULL;
    if (builder->model->mlp == MLP_GELU) {
        op = add_vector(builder, elements, 4, 6, ACTIVATION_BYTES);
    } else if (builder->stack->fused_activation) {
        op = add_vector(builder, elements, 6, 10, 2 * ACTIVATION_BYTES);
    } else {
        /* As two kernels, SiLU's output is kept too, and the two gradients are joined by a copy. */
        op = add_vector(builder, elements, 10, 26, 2 * ACTIVATION_BYTES);
        Op *gate = add_vector(builder, elements, 0, 0, ACTIVATION_BYTES);
        gate->freed_by |= module;
    }
    op->rerun_by |= module;
    op->workspace_bytes = op->kept_bytes;
}

/* `first` gives the rows, experts and split; the MLP's width is the local one. Returns its last product. */
static Op *add_mlp(Builder *builder, Linear first, double width) {
    const Model *model = builder->model;
    bool gated = model->mlp == MLP_SWIGLU;
    unsigned activation = first.count > 0 || builder->stack->recomputes_dense_activation ? MODULE_ACTIVATION : 0;
    first.inputs = model->hidden;
    first.outputs = gated ? 2 * width : width;
    first.lora_targets = gated ? LORA_GATE | LORA_UP : LORA_UP;
    first.bias = model->bias.mlp;
    Op *up = add_linear(builder, first);
    if (first.count == 0) {
        /* A recomputed block starts from this input. */
        up->freed_by = first.input_from;
    }
    add_activation(builder, first.rows * max_double(first.count, 1) * width, activation);
    return add_linear(builder, (Linear){.rows = first.rows,
                                        .inputs = width,
                                        .outputs = model->hidden,
                                        .count = first.count,
                                        .split = first.split == SPLIT_COLUMN ? SPLIT_ROW : SPLIT_NONE,
                                        .lora_targets = LORA_DOWN,
                                        .bias = model->bias.mlp,
                                        .input_from = activation});
}

void add_dense_mlp(Builder *builder) {
    builder->module = MODULE_MLP;
    Op *down =
        add_mlp(builder, (Linear){.rows = builder->tokens, .split = SPLIT_COLUMN, .input_from = builder->norm_module},
                divide_up(builder->model->ffn_hidden, builder->sharding.tp));
    down->ends_layer = !builder->training->dropout && builder->model->norms_per_layer <= 2 && !builder->adapted;
    builder->module = 0;
}

/* Rows that each local expert of the busiest rank gets from one micro-batch of every rank that feeds it. */
static double rows_per_expert(const Builder *builder) {
    const Training *training = builder->training;
    const MoeShape *moe = &builder->model->moe;
    if (training->moe_tokens_per_expert > 0) {
        return training->moe_tokens_per_expert;
    }
    double load = training->moe_capacity_factor > 0 ? training->moe_capacity_factor : training->moe_imbalance;
    return builder->outer_tokens * builder->sharding.ep * builder->sharding.etp * moe->top_k / moe->experts * load;
}

static void add_router(Builder *builder) {
    const Model *model = builder->model;
    Op *router = add_linear(builder, (Linear){.rows = builder->outer_tokens,
                                              .inputs = model->hidden,
                                              .outputs = model->moe.experts,
                                              .bias = model->bias.router,
                                              .half_precision = true});
    router->freed_by = builder->norm_module;
    /* Scores, top-k, the balancing loss and the routing map: many small fp32 kernels. */
    add_vector(builder, builder->outer_tokens * model->moe.experts, 64, 48, 12)->launches = 12;
}

/* Sends the tokens to their experts or back, and sorts them on both sides. */
static void add_exchange(Builder *builder, double rows) {
    double hidden = builder->model->hidden;

    MoeDispatcher dispatcher = builder->training->moe_dispatcher;
    bool sorts_once = dispatcher == DISPATCHER_DEEPEP || dispatcher == DISPATCHER_HYBRIDEP || builder->sharding.ep == 1;
    /* A permutation touches each routed row once and each token once; a second sort, by local expert, copies the rows.
     */
    double touches = 1 + 1.0 / builder->model->moe.top_k + (sorts_once ? 0 : 2);
    double bytes = touches * ACTIVATION_BYTES * builder->constants[VECTOR_ROUTING];
    add_vector(builder, rows * hidden, bytes, bytes, 0)->launches = sorts_once ? 4 : 8;
    Op *exchange = add_op(builder, OP_DISPATCH);
    exchange->forward_bytes = rows * hidden * ACTIVATION_BYTES;
    exchange->launches = 3;
}

void add_moe(Builder *builder) {
    const MoeShape *moe = &builder->model->moe;
    double experts = divide_up(moe->experts, builder->sharding.ep);
    double rows = rows_per_expert(builder);
    builder->module = MODULE_MOE;
    add_router(builder);
    add_exchange(builder, rows * experts);
    add_mlp(builder, (Linear){.rows = rows, .count = experts},
            divide_up(moe->expert_ffn_hidden, builder->sharding.etp));
    add_exchange(builder, rows * experts);
    if (moe->shared_ffn_hidden > 0) {
        add_mlp(builder, (Linear){.rows = builder->tokens, .split = SPLIT_COLUMN, .shares_input = true},
                divide_up(moe->shared_ffn_hidden, builder->sharding.tp));
        Op *sum = add_vector(builder, builder->outer_tokens * builder->model->hidden, 6, 6,
                             moe->shared_gate ? ACTIVATION_BYTES : 0);
        sum->weights = moe->shared_gate ? builder->model->hidden : 0;
    }
    builder->module = 0;
}
