#include "meshplan/cost/stack.h"

#include "meshplan/base/numbers.h"

/* Transformer Engine's kernel overwrites the 16-bit logits with their gradient. */
static const LossKernel IN_PLACE_LOSS = {.kept = 2, .workspace = 0, .forward_traffic = 6, .backward_traffic = 4};
/* flash-attn's and Liger's kernels write a 16-bit gradient beside the logits. */
static const LossKernel FUSED_LOSS = {.kept = 2, .workspace = 2, .forward_traffic = 2, .backward_traffic = 4};
/* Inductor keeps the 16-bit logits and writes an fp32 gradient beside them. */
static const LossKernel COMPILED_LOSS = {.kept = 2, .workspace = 4, .forward_traffic = 4, .backward_traffic = 6};
/* Megatron's vocab_parallel_cross_entropy: an fp32 copy, then max, subtract, exp, sum and divide in place. */
static const LossKernel SHARDED_LOSS = {.kept = 4, .workspace = 2, .forward_traffic = 38, .backward_traffic = 14};
/* nanotron's copy of it subtracts out of place. */
static const LossKernel COPYING_LOSS = {.kept = 4, .workspace = 6, .forward_traffic = 38, .backward_traffic = 14};
/* F.cross_entropy on logits.float(): the logits and an fp32 log-softmax, then two fp32 gradients. */
static const LossKernel EAGER_LOSS = {.kept = 6, .workspace = 8, .forward_traffic = 18, .backward_traffic = 26};

/* DeepSpeed's defaults: two reduce buckets of 5e8 elements, and stage3_max_live_parameters of 1e9, in 16 bits. */
static const double DEEPSPEED_BUCKET_BYTES = 2e9;
static const double DEEPSPEED_LIVE_WEIGHT_BYTES = 2e9;

/* Of 787 completed runs in Hugging Face's Ultra-Scale Playbook, none reserved the last 9 GiB of its device. */
static const double NANOTRON_OUTSIDE_BYTES = 6 * BYTES_PER_GIB;

static const Stack MEGATRON_STACK = {
    .attention = ATTENTION_KERNEL_NATIVE,
    .launch = LAUNCH_MEGATRON_S,
    .fused_norm = true,
    .fused_activation = true,
    .fused_weight_gradient = true,
    .regathers_input = true,
    .async_input_gradient = true,
    .overlaps_sharded_update = true,
    .vocab_multiple = 128,
};

static const Stack TORCH_STACK = {
    .attention = ATTENTION_KERNEL_PORTABLE,
    .launch = LAUNCH_TORCH_S,
    .recomputes_dense_activation = true,
    .caches_blocks = true,
    .overlaps_sharded_update = true,
    .vocab_multiple = 1,
};

static Stack framework_stack(Framework framework, bool model_parallel) {
    Stack stack = TORCH_STACK;
    stack.loss = EAGER_LOSS;
    switch (framework) {
    case FRAMEWORK_MEGATRON:
    case FRAMEWORK_MINDSPEED:
    case FRAMEWORK_MINDFORMERS:
        stack = MEGATRON_STACK;
        stack.loss = SHARDED_LOSS;
        stack.recomputes_dense_activation = framework != FRAMEWORK_MEGATRON;
        stack.graphed = stack.shards_stored_weights = framework == FRAMEWORK_MINDFORMERS;
        stack.groups_experts = framework != FRAMEWORK_MEGATRON;
        stack.queues_gradients = stack.stores_mtp = framework != FRAMEWORK_MINDFORMERS;
        stack.joins_norms_to_products = framework == FRAMEWORK_MEGATRON;
        break;
    case FRAMEWORK_TORCHTITAN:
        stack.attention = ATTENTION_KERNEL_SDPA;
        stack.groups_experts = stack.checkpoints_per_op = stack.stops_recompute_early = true;
        stack.shards_stored_weights = stack.regathers_weights = stack.buckets_copy_gradients = true;
        stack.casts_eagerly = true; /* torchao's Float8Linear */
        break;
    case FRAMEWORK_FSDP:
        stack.attention = ATTENTION_KERNEL_TRITON;
        stack.shards_stored_weights = stack.regathers_weights = stack.stops_recompute_early = true;
        break;
    case FRAMEWORK_DEEPSPEED: /* Hugging Face modules, or Megatron's once the model is split */
        stack.fused_norm = model_parallel;
        stack.loss = model_parallel ? SHARDED_LOSS : EAGER_LOSS;
        stack.regathers_input = stack.async_input_gradient = true;
        stack.overlaps_sharded_update = false;
        /* runtime/bf16_optimizer.py; communication_data_type, use_multi_rank_bucket_allreduce and partition_grads. */
        stack.accumulates_apart = stack.sends_half_gradients = true;
        stack.all_reduces_shards = stack.offloads_gradients = true;
        stack.bucket_bytes = DEEPSPEED_BUCKET_BYTES;
        stack.live_weight_bytes = DEEPSPEED_LIVE_WEIGHT_BYTES;
        break;
    case FRAMEWORK_NANOTRON:
        stack.loss = COPYING_LOSS;
        stack.outside_bytes = NANOTRON_OUTSIDE_BYTES;
        stack.fused_norm = stack.regathers_input = stack.async_input_gradient = true;
        stack.keeps_half_gradients = stack.sends_shards_as_lists = stack.records_streams = true;
        stack.overlaps_sharded_update = false;
        break;
    default: /* a careful stack of its own: fused norms, FlashAttention-2, and Megatron's tensor parallelism */
        stack.loss = SHARDED_LOSS;
        stack.fused_norm = stack.regathers_input = stack.async_input_gradient = true;
        break;
    }

    return stack;
}

Stack stack_of(const Training *training, bool model_parallel) {
    Stack stack = framework_stack(training->framework, model_parallel);
    bool has_own_kernels = stack.fused_activation;
    if (training->compile && !has_own_kernels) {
        stack.fused_norm = stack.fused_activation = true;
        stack.casts_eagerly = false;
        stack.loss = COMPILED_LOSS;
        stack.compiled_loss = !training->fused_cross_entropy;
    }
    if (training->fused_cross_entropy) {
        stack.loss = has_own_kernels ? IN_PLACE_LOSS : FUSED_LOSS;
    }
    stack.graphed |= training->cuda_graphs;
    return stack;
}

double stack_plain_loss_bytes_per_logit(void) {
    return EAGER_LOSS.kept + EAGER_LOSS.workspace;
}
