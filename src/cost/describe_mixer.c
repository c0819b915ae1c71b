/* The token-mixing block of a layer: grouped-query attention, MLA or Gated DeltaNet. */
#include "cost/ops.h"

#include <math.h>

#include "meshplan/base/numbers.h"

/* Tokens in a chunk of the gated delta rule's kernel (flash-linear-attention). */
static const double DELTA_CHUNK_TOKENS = 64;

/* The busiest rank's share, when heads do not divide; fewer heads than ranks are replicated. */
static double local_heads(const Builder *builder, int heads) {
    return divide_up(heads, builder->sharding.tp);
}

static double keys_per_query(const Builder *builder, Mixer mixer) {
    double length = builder->training->seq_len;
    double window = mixer == MIXER_WINDOW ? min_double(builder->model->window.tokens, length) : length;
    if (mixer == MIXER_WINDOW && builder->model->window.kind == WINDOW_SLIDING) {
        return window - window * window / (2 * length);
    }
    return window / 2;
}

static void add_rotation(Builder *builder, double elements) {
    if (builder->model->learned_positions == 0) {
        double passes = builder->stack->fused_norm ? 1 : builder->constants[VECTOR_EAGER];
        add_vector(builder, elements, 4 * passes, 4 * passes, 0)->launches = 2 * passes;
    }
}

/* Keeps queries, keys and values, which `inputs_from` can bring back; the output projection keeps the result. */
static void add_core(Builder *builder, AttentionOp shape, unsigned inputs_from) {
    shape.batch = builder->sharding.micro_batch;
    shape.tokens = (double)builder->training->seq_len / builder->sharding.cp;
    double inputs = shape.heads * shape.qk_dim + shape.kv_heads * (shape.qk_dim + shape.v_dim);
    /* The inputs are sliced into place, and their gradients are joined again. */
    add_vector(builder, builder->tokens * inputs, 2, 4, ACTIVATION_BYTES)->freed_by = inputs_from;

    Op *core = add_op(builder, OP_ATTENTION);
    core->attention = shape;
    core->rerun_by = core->freed_by = MODULE_ATTENTION;
    core->launches = 4;
    core->weights = builder->model->attention_sinks && !shape.linear ? shape.heads : 0;
    double rows = builder->tokens * shape.heads;
    if (shape.linear) {
        core->kept_bytes = rows * DELTA_CHUNK_TOKENS * ACTIVATION_BYTES;
        core->workspace_bytes = 2 * rows / DELTA_CHUNK_TOKENS * shape.qk_dim * shape.v_dim * ACTIVATION_BYTES;
        core->launches = 10;
    } else if (builder->training->flash_attention) {
        /* A log-sum-exp a row; and the output, when the projection keeps it in fp8 or not at all. */
        bool own_output =
            (builder->training->precision == PRECISION_FP8 && !builder->stack->casts_eagerly) || !builder->trained;
        core->kept_bytes = rows * (4 + (own_output ? shape.v_dim * ACTIVATION_BYTES : 0));
        core->workspace_bytes = builder->tokens * inputs * ACTIVATION_BYTES + rows * shape.qk_dim * 4;
    } else {
        /* Softmax output, dropout mask and dropout output (Korthikanti et al., arXiv 2205.05198, section 4.1). */
        double scores = rows * builder->training->seq_len;
        double softmax_bytes = dtype_bytes(builder->training->softmax_dtype);
        bool dropout = builder->training->dropout;
        bool second_copy = dropout || softmax_bytes > ACTIVATION_BYTES;
        core->kept_bytes = scores * (softmax_bytes + dropout + (second_copy ? ACTIVATION_BYTES : 0));
        /* The product's preallocated output, and the gradients on both sides of the softmax. */
        core->workspace_bytes = scores * (ACTIVATION_BYTES + 2 * softmax_bytes);
        core->forward_bytes = scores * (2 * ACTIVATION_BYTES + 2 * softmax_bytes + (dropout ? 5 : 0));
        core->backward_bytes = scores * (4 * ACTIVATION_BYTES + 3 * softmax_bytes + (dropout ? 5 : 0));
        core->launches = 6;
    }
}

static void add_output_projection(Builder *builder, double width) {
    add_linear(builder, (Linear){.rows = builder->tokens,
                                 .inputs = width,
                                 .outputs = builder->model->hidden,
                                 .split = SPLIT_ROW,
                                 .lora_targets = LORA_O,
                                 .bias = builder->model->bias.attention_output});
}

static void add_qk_norm(Builder *builder, double heads) {
    double head_dim = builder->model->head_dim;
    if (builder->model->qk_norm == QK_NORM_HEAD) {
        add_norm(builder, builder->tokens * heads, head_dim);
    } else if (builder->model->qk_norm == QK_NORM_PROJECTION) {
        add_norm(builder, builder->tokens, heads * head_dim);
    }
}

static void add_grouped_attention(Builder *builder, Mixer mixer) {
    const Model *model = builder->model;
    AttentionOp shape = {.heads = local_heads(builder, model->heads),
                         .kv_heads = local_heads(builder, model->kv_heads),
                         .qk_dim = model->head_dim,
                         .v_dim = model->head_dim,
                         .keys_per_query = keys_per_query(builder, mixer)};
    double query_width = shape.heads * model->head_dim;
    double key_width = shape.kv_heads * model->head_dim;
    add_linear(builder, (Linear){.rows = builder->tokens,
                                 .inputs = model->hidden,
                                 .outputs = query_width * (1 + model->attention_gate) + 2 * key_width,
                                 .split = SPLIT_COLUMN,
                                 .lora_targets = LORA_Q | LORA_K | LORA_V,
                                 .bias = model->bias.qkv,
                                 .input_from = builder->norm_module});
    add_qk_norm(builder, shape.heads);
    add_qk_norm(builder, shape.kv_heads);
    add_rotation(builder, builder->tokens * (query_width + key_width));
    add_core(builder, shape, 0);
    if (model->attention_gate) {
        add_vector(builder, builder->tokens * query_width, 6, 10, 2 * ACTIVATION_BYTES);
    }
    add_output_projection(builder, query_width);
}

/* A replicated down-projection and its norm, then an up-projection by heads. */
static void add_latent_path(Builder *builder, double latent, double extra, double outputs, unsigned lora_targets,
                            bool shares_input) {
    add_linear(builder, (Linear){.rows = builder->outer_tokens,
                                 .inputs = builder->model->hidden,
                                 .outputs = latent + extra,
                                 .lora_targets = lora_targets,
                                 .bias = builder->model->bias.qkv,
                                 .shares_input = shares_input,
                                 .input_from = builder->norm_module});
    add_norm(builder, builder->outer_tokens, latent);
    builder->module = MODULE_MLA_UP_PROJ;
    add_linear(builder, (Linear){.rows = builder->tokens,
                                 .inputs = latent,
                                 .outputs = outputs,
                                 .split = SPLIT_COLUMN,
                                 .lora_targets = lora_targets});
    builder->module = 0;
}

/* DeepSeek-V2, arXiv 2405.04434, section 2.1. Training expands the latents to one key and value a head. */
static void add_latent_attention(Builder *builder, Mixer mixer) {
    const MlaShape *mla = &builder->model->mla;
    double heads = local_heads(builder, builder->model->heads);
    AttentionOp shape = {.heads = heads,
                         .kv_heads = heads,
                         .qk_dim = mla->qk_nope_dim + mla->qk_rope_dim,
                         .v_dim = mla->v_head_dim,
                         .keys_per_query = keys_per_query(builder, mixer)};
    if (mla->q_lora_rank > 0) {
        add_latent_path(builder, mla->q_lora_rank, 0, heads * shape.qk_dim, LORA_Q, false);
    } else {
        add_linear(builder, (Linear){.rows = builder->tokens,
                                     .inputs = builder->model->hidden,
                                     .outputs = heads * shape.qk_dim,
                                     .split = SPLIT_COLUMN,
                                     .lora_targets = LORA_Q,
                                     .input_from = builder->norm_module});
    }
    add_latent_path(builder, mla->kv_lora_rank, mla->qk_rope_dim, heads * (mla->qk_nope_dim + mla->v_head_dim),
                    LORA_K | LORA_V, true);
    builder->module = MODULE_MLA_UP_PROJ;
    add_rotation(builder, builder->tokens * 2 * heads * shape.qk_dim);
    builder->module = 0;
    add_core(builder, shape, MODULE_MLA_UP_PROJ);
    add_output_projection(builder, heads * shape.v_dim);
}

/* Yang, Kautz and Hatamizadeh, arXiv 2412.06464, as Qwen3-Next lays it out. */
static void add_gated_delta_net(Builder *builder) {
    const LinearAttentionShape *linear = &builder->model->linear_attention;
    double heads = local_heads(builder, linear->value_heads);
    double value_width = heads * linear->value_dim;
    double convolved = 2 * local_heads(builder, linear->key_heads) * linear->key_dim + value_width;
    add_linear(builder, (Linear){.rows = builder->tokens,
                                 .inputs = builder->model->hidden,
                                 .outputs = convolved + value_width + 2 * heads,
                                 .split = SPLIT_COLUMN,
                                 .lora_targets = LORA_Q | LORA_K | LORA_V,
                                 .input_from = builder->norm_module});
    Op *convolution = add_vector(builder, builder->tokens * convolved, 8, 12, 2 * ACTIVATION_BYTES);
    convolution->weights = convolved * linear->conv_kernel + 2 * heads;
    convolution->launches = 6;
    /* A chunk attends within itself, and reads and writes a state of key_dim by value_dim. */
    add_core(builder,
             (AttentionOp){.heads = heads,
                           .kv_heads = heads,
                           .qk_dim = linear->key_dim,
                           .v_dim = linear->value_dim,
                           .keys_per_query = DELTA_CHUNK_TOKENS + 1.5 * linear->key_dim,
                           .linear = true},
             0);
    add_vector(builder, builder->tokens * value_width, 6, 10, 2 * ACTIVATION_BYTES)->weights = linear->value_dim;
    add_output_projection(builder, value_width);
}

void add_mixer(Builder *builder, Mixer mixer) {
    if (mixer == MIXER_LINEAR) {
        add_gated_delta_net(builder);
    } else if (builder->model->mla.kv_lora_rank > 0) {
        add_latent_attention(builder, mixer);
    } else {
        add_grouped_attention(builder, mixer);
    }
}
