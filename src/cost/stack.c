#include "meshplan/cost/stack.h"

/* Transformer Engine's kernel overwrites the 16-bit logits with their gradient. */
static const LossKernel IN_PLACE_LOSS = {.kept = 2, .workspace = 0, .forward_traffic = 6, .backward_traffic = 4};
/* Inductor keeps the 16-bit logits and writes a gradient beside them. */
static const LossKernel COMPILED_LOSS = {.kept = 2, .workspace = 4, .forward_traffic = 4, .backward_traffic = 6};
/* Megatron's vocab_parallel_cross_entropy: an fp32 copy, then max, subtract, exp, sum and divide in place. */
static const LossKernel SHARDED_LOSS = {.kept = 4, .workspace = 2, .forward_traffic = 38, .backward_traffic = 14};
/* F.cross_entropy on logits.float(): the logits and an fp32 log-softmax, then two fp32 gradients. */
static const LossKernel EAGER_LOSS = {.kept = 6, .workspace = 8, .forward_traffic = 18, .backward_traffic = 26};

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
    .overlaps_sharded_update = true,
    .vocab_multiple = 1,
};

static Stack framework_stack(Framework framework) {
    Stack stack = TORCH_STACK;
    stack.loss = EAGER_LOSS;
    switch (framework) {
    case FRAMEWORK_MEGATRON:
    case FRAMEWORK_MINDSPEED:
    case FRAMEWORK_MINDFORMERS:
        stack = MEGATRON_STACK;
        stack.loss = SHARDED_LOSS;
        stack.recomputes_dense_activation = framework != FRAMEWORK_MEGATRON;
        stack.graphed = framework == FRAMEWORK_MINDFORMERS;
        break;
    case FRAMEWORK_TORCHTITAN:
        stack.checkpoints_per_op = true;
        break;
    case FRAMEWORK_FSDP:
        stack.attention = ATTENTION_KERNEL_TRITON;
        break;
    case FRAMEWORK_NANOTRON:
    case FRAMEWORK_GENERIC:
        stack.loss = SHARDED_LOSS;
        stack.fused_norm = stack.regathers_input = stack.async_input_gradient = true;
        stack.keeps_half_gradients = framework == FRAMEWORK_NANOTRON;
        stack.overlaps_sharded_update = framework != FRAMEWORK_NANOTRON;
        break;
    default:
        break;
    }
    return stack;
}

Stack stack_of(const Training *training) {
    Stack stack = framework_stack(training->framework);
    if (training->compile && !stack.fused_activation) {
        stack.fused_norm = stack.fused_activation = true;
        stack.loss = COMPILED_LOSS;
    }
    if (training->fused_cross_entropy) {
        stack.loss = IN_PLACE_LOSS;
    }
    stack.graphed |= training->cuda_graphs;
    return stack;
}
