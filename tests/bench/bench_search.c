/* CPU time of whole default searches, and of one estimate. An argument picks the jobs whose name holds it. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "meshplan/base/numbers.h"
#include "meshplan/base/text.h"
#include "meshplan/codec/spec.h"
#include "meshplan/search/search.h"
#include "support/timing.h"

enum { REPEATS = 3, ESTIMATES = 200 };

typedef struct {
    const char *name;
    const char *model;
    const char *device;
    int devices;
    int seq_len;
    int global_batch;
    const char *framework;
    double target_ms; /* 0: none */
} Case;

static const Case cases[] = {
    {"GPT-3 175B, 64 A100", "gpt3-175b", "a100-sxm-80gb", 64, 2048, 64, "megatron", 50},
    {"Llama-3.1-70B, 512 H100", "llama-3.1-70b", "h100-sxm-80gb", 512, 8192, 1024, "megatron", 100},
    {"Llama-3.1-8B at 128K, 64 H100", "llama-3.1-8b", "h100-sxm-80gb", 64, 131072, 32, "megatron", 100},
    {"Qwen3-32B, 48 Ascend 910B", "qwen3-32b", "ascend-910b", 48, 4096, 384, "mindspeed", 100},
    {"DeepSeek-V3, 2,048 H100", "deepseek-v3", "h100-sxm-80gb", 2048, 4096, 15360, "megatron", 500},
    {"Llama-3.1-405B, 16,384 H100", "llama-3.1-405b", "h100-sxm-80gb", 16384, 8192, 2048, "megatron", 500},
    {"Llama-3.1-405B, 131,072 H100", "llama-3.1-405b", "h100-sxm-80gb", 131072, 8192, 16384, "megatron", 0},
    {"Llama-3.1-70B, ten times the batch", "llama-3.1-70b", "h100-sxm-80gb", 512, 8192, 10240, "megatron", 0},
    {"Llama-3.1-70B, torchtitan", "llama-3.1-70b", "h100-sxm-80gb", 512, 8192, 1024, "torchtitan", 0},
    {"Qwen3-32B, mindformers", "qwen3-32b", "ascend-910b", 64, 4096, 512, "mindformers", 0},
    {"Llama-3.1-70B, generic", "llama-3.1-70b", "h100-sxm-80gb", 512, 8192, 1024, "generic", 0},
    {"DeepSeek-V3, generic", "deepseek-v3", "h100-sxm-80gb", 2048, 4096, 15360, "generic", 0},
    {"DeepSeek-V3 on 64, where nothing fits", "deepseek-v3", "h100-sxm-80gb", 64, 4096, 1024, "megatron", 0},
};

static Problem problem;

static void require(bool holds, const char *name) {
    if (!holds) {
        fprintf(stderr, "%s: %s\n", name, problem.errors.items[0].detail);
        exit(1);
    }
}

static void read_case(const Case *job, JobSpec *spec) {
    char text[512];
    text_format(text, sizeof text,
                "{\"model\": \"%s\", \"cluster\": {\"device\": \"%s\", \"devices\": %d},"
                " \"training\": {\"framework\": \"%s\", \"seq_len\": %d, \"global_batch\": %d}}",
                job->model, job->device, job->devices, job->framework, job->seq_len, job->global_batch);
    require(codec_spec_parse(text, strlen(text), NULL, spec, &problem) == STATUS_OK, job->name);
}

static void time_estimate(const JobSpec *spec, const Strategy *strategy) {
    static Estimate estimate;
    double start_s = cpu_time_s();
    for (int i = 0; i < ESTIMATES; i++) {
        require(cost_estimate(&spec->job, strategy, NULL, &estimate, NULL, &problem) == STATUS_OK, "estimate");
    }
    printf("%-40s %9.3f %9.1f\n", "  one estimate of its best plan", (cpu_time_s() - start_s) * 1e3 / ESTIMATES, 0.2);
}

static void time_search(const Case *job) {
    static JobSpec spec;
    static SearchResult result;
    read_case(job, &spec);
    double least_s = 0;
    for (int i = 0; i < REPEATS; i++) {
        search_result_free(&result);
        double start_s = cpu_time_s();
        require(search_plans(&spec, NULL, NULL, &result, &problem) == STATUS_OK, job->name);
        least_s = i == 0 ? cpu_time_s() - start_s : min_double(least_s, cpu_time_s() - start_s);
    }
    char target[16] = "";
    if (job->target_ms > 0) {
        text_format(target, sizeof target, "%.0f", job->target_ms);
    }
    printf("%-40s %9.1f %9s %12lld %10lld %10.4f%s\n", job->name, least_s * 1e3, target, (long long)result.stats.space,
           (long long)result.stats.evaluated, result.candidate_count > 0 ? result.candidates[0].step_time_s : 0,
           notes_contain(&result.warnings, "search_limit") ? "  (work limit)" : "");
    if (job == &cases[1] && result.candidate_count > 0) {
        time_estimate(&spec, &result.candidates[0].strategy);
    }
    search_result_free(&result);
}

int main(int argc, char **argv) {
    printf("%-40s %9s %9s %12s %10s %10s\n", "search, best of three", "CPU ms", "target", "layouts", "simulated",
           "step s");
    for (int i = 0; i < COUNT_OF(cases); i++) {
        if (argc < 2 || strstr(cases[i].name, argv[1]) != NULL) {
            time_search(&cases[i]);
            fflush(stdout);
        }
    }
    return 0;
}
