#include "support/priced.h"

#include <string.h>

#include "meshplan/base/numbers.h"
#include "meshplan/base/text.h"
#include "meshplan/codec/spec.h"

enum { KEPT_ESTIMATES = 8 };

PRINTF_LIKE(1, 0) static JobSpec parse(const char *format, va_list arguments) {
    char text[4096];
    text_vformat(text, sizeof text, format, arguments);
    for (char *quote = strchr(text, '\''); quote != NULL; quote = strchr(quote, '\'')) {
        *quote = '"';
    }
    JobSpec spec;
    Problem problem = {0};
    Status status =
        codec_spec_parse(text, strlen(text), &(SpecOptions){.strategy = STRATEGY_DEFAULTED}, &spec, &problem);
    ck_assert_msg(status == STATUS_OK, "%s: %s in %.900s", problem.errors.items[0].pointer,
                  problem.errors.items[0].detail, text);
    return spec;
}

JobSpec parsed_spec(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    JobSpec spec = parse(format, arguments);
    va_end(arguments);
    return spec;
}

const Estimate *priced_spec(const JobSpec *spec) {
    static Estimate estimates[KEPT_ESTIMATES];
    static int next;
    Estimate *estimate = &estimates[next++ % KEPT_ESTIMATES];
    Problem problem = {0};
    Status status = cost_estimate(&spec->job, &spec->strategy, NULL, estimate, NULL, &problem);
    ck_assert_msg(status == STATUS_OK, "%s", problem.errors.items[0].detail);
    return estimate;
}

const Estimate *priced(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    JobSpec spec = parse(format, arguments);
    va_end(arguments);
    return priced_spec(&spec);
}

#define ONE_OF(random, list) (list)[random_between(random, 0, COUNT_OF(list) - 1)]

static const char *flag(Random *random) {
    return random_unit(random) < 0.5 ? "true" : "false";
}

JobSpec random_priced_spec(Random *random) {
    static const char *const models[] = {"llama-3.1-8b", "gpt3-175b", "mixtral-8x7b", "deepseek-v3", "qwen3-32b"};
    static const char *const devices[] = {"h100-sxm-80gb", "a100-sxm-40gb", "gb200",
                                          "mi300x",        "ascend-910b",   "ascend-910c"};
    static const char *const algorithms[] = {"ring", "ulysses", "allgather"};
    static const char *const extras[] = {
        "", "", "", ", 'lora': {'rank': 16}", ", 'frozen_layers': 5", ", 'grad_dtype': 'bf16'"};
    const char *model = ONE_OF(random, models);
    int tp = 1 << random_between(random, 0, 3);
    int cp = 1 << random_between(random, 0, 2);
    int pp = random_between(random, 1, 5);
    int dp = random_between(random, 1, 6);
    int vpp = pp > 1 ? random_between(random, 1, 3) : 1;
    int ep = model_preset_find(model)->moe.experts > 0 ? greatest_common_divisor(8, dp * tp * cp) : 1;
    const char *device = ONE_OF(random, devices);
    const char *framework = framework_names[random_between(random, 0, FRAMEWORK_COUNT - 1)];
    int global_batch = dp * pp * random_between(random, 1, 4);
    const char *extra = ONE_OF(random, extras);
    const char *algorithm = ONE_OF(random, algorithms);
    const char *flash = flag(random);
    const char *overlap = flag(random);
    const char *sequence_parallel = tp > 1 ? flag(random) : "false";
    int zero = random_between(random, 0, 3);
    const char *schedule = vpp > 1 ? "interleaved" : random_unit(random) < 0.3 ? "gpipe" : "1f1b";
    return parsed_spec("{'model': '%s', 'cluster': {'device': '%s', 'devices': %d},"
                       " 'training': {'framework': '%s', 'seq_len': 4096, 'global_batch': %d, 'flash_attention': %s,"
                       "  'overlap': {'dp': %s, 'tp': %s, 'ep': %s}%s},"
                       " 'strategy': {'tp': %d, 'cp': %d, 'pp': %d, 'vpp': %d, 'ep': %d, 'zero': %d, 'cp_algo': '%s',"
                       "  'sequence_parallel': %s, 'schedule': '%s'}}",
                       model, device, dp * tp * cp * pp, framework, global_batch, flash, overlap, overlap, overlap,
                       extra, tp, cp, pp, vpp, ep, zero, algorithm, sequence_parallel, schedule);
}
