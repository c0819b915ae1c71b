#include <string.h>
#include <unistd.h>

#include "cli/calibration_input.h"
#include "cli/client.h"
#include "cli/figures.h"
#include "cli/pricing.h"
#include "cli/report.h"
#include "cli/spec_input.h"
#include "meshplan/base/numbers.h"
#include "meshplan/base/text.h"
#include "meshplan/service/plans.h"

enum { MAX_HELPER_THREADS = 15 };

static const char WAIT_S[] = "20";

static const Option plan_options[] = {
    {"json", OPTION_FLAG, .help = "Print the API's body instead of a table"},
    {"top", OPTION_INTEGER, "N", .help = "How many layouts to give; 5 unless the spec says otherwise"},
    {0},
};

static void run_parallel(void *pool, int count, void (*task)(void *argument, int index), void *argument) {
    pool_run_parallel(pool, count, task, argument);
}

static Status write_plan(const CommandJob *given, const SearchResult *result, json_t **json, Problem *problem) {
    const Plan *plan = NULL;
    Status status =
        plan_of_result(&given->spec, &given->warnings, given->labels, given->calibration, result, &plan, problem);
    if (status == STATUS_OK) {
        status = codec_parse(plan->body, plan->length, json, problem);
    }
    plan_release(plan);
    return status;
}

static Status plan_here(const CommandJob *given, json_t **plan, Problem *problem) {
    int helpers = min_int((int)sysconf(_SC_NPROCESSORS_ONLN) - 1, MAX_HELPER_THREADS);
    Pool *pool = helpers > 0 ? pool_create(helpers, 1) : NULL;
    SearchControl control = {.context = pool, .run_parallel = pool != NULL ? run_parallel : NULL};
    SearchResult result = {0};
    Status status = search_plans(&given->spec, resolved_calibration(given->calibration), &control, &result, problem);
    if (status == STATUS_OK) {
        status = write_plan(given, &result, plan, problem);
        search_result_free(&result);
    }
    if (pool != NULL) {
        pool_destroy(pool);
    }
    return status;
}

static bool has_status(const json_t *plan, PlanState state) {
    return strcmp(member_text(plan, "status"), plan_state_names[state]) == 0;
}

static Status plan_there(const Arguments *arguments, const json_t *request, json_t **plan, Problem *problem) {
    ClientCall call = {.method = "POST", .path = "/v1/plans", .query = {{"wait", WAIT_S}}, .json = request};
    Status status = remote_call(arguments, &call, "status", plan, problem);
    while (status == STATUS_OK && (has_status(*plan, PLAN_QUEUED) || has_status(*plan, PLAN_RUNNING))) {
        char path[128];
        text_format(path, sizeof path, "/v1/plans/%s", member_text(*plan, "id"));
        json_decref(*plan);
        status =
            remote_call(arguments, &(ClientCall){.path = path, .query = {{"wait", WAIT_S}}}, "status", plan, problem);
    }
    if (status == STATUS_OK && !has_status(*plan, PLAN_DONE)) {
        const char *reason = member_text(json_object_get(*plan, "error"), "detail");
        return problem_add(problem, STATUS_IO, "", "plan %s ended as %s%s%s", member_text(*plan, "id"),
                           member_text(*plan, "status"), reason[0] != '\0' ? ": " : "", reason);
    }
    return status;
}

static Status print(const Arguments *arguments, const CommandJob *given, const json_t *plan, Problem *problem) {
    if (plan == NULL || option_flag(arguments, "json")) {
        return cli_print_json(plan, problem);
    }
    Buffer text = {0};
    report_plan(plan, &text);
    if (given->is_remote) {
        buffer_printf(&text, "Stored as /v1/plans/%s\n", member_text(plan, "id"));
    }
    return report_print(&text, problem);
}

static ExitCode run(const Arguments *arguments, Problem *problem) {
    static CommandJob given;
    json_t *plan = NULL;
    Status status = command_job_read(arguments, "search", STRATEGY_OPTIONAL, &given, problem);
    if (status == STATUS_OK) {
        status =
            given.is_remote ? plan_there(arguments, given.request, &plan, problem) : plan_here(&given, &plan, problem);
    }
    if (status == STATUS_OK) {
        status = print(arguments, &given, plan, problem);
    }
    bool fits = json_array_size(json_object_get(plan, "candidates")) > 0;
    json_decref(plan);
    command_job_free(&given);
    return status != STATUS_OK ? spec_input_fail(problem) : fits ? EXIT_OK : EXIT_NO_FIT;
}

const Command plan_command = {
    .name = "plan",
    .operands = "[SPEC]",
    .most_operands = 1,
    .summary = "Find the fastest layouts that fit and launch",
    .description =
        "SPEC is a job spec or a Hugging Face config.json, or - for standard input. Flags add to it, or stand for it.\n"
        "A layout flag pins its value (--cp 1) or lists those to try (--tp 4,8). The spec's own strategy is priced\n"
        "beside the result. It runs here unless --server is given. Exits with 3 when nothing fits.\n\n"
        "  meshplan plan --model llama-3.1-70b --device h100-sxm-80gb --devices 512 --seq-len 8192 \\\n"
        "      --global-batch 1024\n"
        "  meshplan plan job.json --set strategy.tp=8 --set strategy.pp=4\n",
    .options = {plan_options, spec_options, strategy_options, calibration_options, client_options},
    .run = run,
};
