/* MindFormers, within the limits that its own planner, hyper-parallel's SAPP-ND, applies. */
#include "domain/rule.h"

static bool is_power_of_two(int value) {
    return (value & (value - 1)) == 0;
}

static bool tp_power_of_two(const Layout *l) {
    return !is_power_of_two(l->s->tp) && rule_broken(l, "tp %d is not a power of two", l->s->tp);
}

static bool shard_power_of_two(const Layout *l) {
    return l->s->zero > 0 && !is_power_of_two(l->s->dp_shard) &&
           rule_broken(l, "the optimizer's shard group of %d ranks is not a power of two", l->s->dp_shard);
}

static bool enough_microbatches(const Layout *l) {
    int least = l->s->schedule == SCHEDULE_DUALPIPE_V ? 2 * l->s->pp : l->s->pp;
    return l->microbatches < least &&
           rule_broken(l, "%s on pp %d needs %d micro-batches or more, not %d", schedule_kind_names[l->s->schedule],
                       l->s->pp, least, l->microbatches);
}

static bool sp_with_cp(const Layout *l) {
    return l->s->cp > 1 && l->s->tp > 1 && l->s->sequence_parallel &&
           rule_broken(l, "sequence parallelism does not go with context parallelism");
}

static bool expert_tensor_degree(const Layout *l) {
    return l->s->etp > 1 && l->s->etp != l->s->tp &&
           rule_broken(l, "mindformers splits an expert over tp ranks or not at all");
}

static const Rule mindformers_rules[] = {
    {"tp_power_of_two", "/strategy/tp", tp_power_of_two, "use 1, 2, 4, 8 or the like"},
    {"dp_shard_power_of_two", "/strategy/dp_shard", shard_power_of_two,
     "set dp_shard to a power of two that divides dp * cp"},
    {"too_few_microbatches", "/strategy/micro_batch", enough_microbatches, "lower micro_batch, dp or pp"},
    {"sequence_parallel_cp", "/strategy/sequence_parallel", sp_with_cp, "set sequence_parallel to false"},
    {"etp_tp", "/strategy/etp", expert_tensor_degree, "leave etp out"},
    {0},
};

const FrameworkRules rules_mindformers = {
    .can =
        {
            .schedules =
                BIT(SCHEDULE_1F1B) | BIT(SCHEDULE_INTERLEAVED) | BIT(SCHEDULE_SEQPIPE) | BIT(SCHEDULE_DUALPIPE_V),
            .cp_algos = BIT(CP_RING) | BIT(CP_ULYSSES) | BIT(CP_HYBRID),
            .zero_stages = ALL_ZERO_STAGES,
            .recompute_modules = MODULE_NORM | MODULE_ACTIVATION,
            .counted_modules = MODULE_NORM | MODULE_ACTIVATION,
            .dispatchers = BIT(DISPATCHER_ALLTOALL),
            .tensor_parallel = true,
            .sequence_parallel = true,
            .pipeline_parallel = true,
            .expert_parallel = true,
            .partial_sharding = true,
            .uneven_stages = true,
            .partial_full_recompute = true,
            .partial_selective_recompute = true,
            .recompute_per_stage = true,
            .mixed_recompute = true,
            .shard_recompute_input = true,
        },
    .degree_rules = {rules_usual_splits, rules_whole_kv_heads, rules_ulysses_kv_heads, mindformers_rules},
};
