#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cli/client.h"
#include "cli/report.h"
#include "cli/spec_input.h"
#include "meshplan/codec/admission.h"
#include "meshplan/codec/spec.h"
#include "meshplan/search/sizing.h"

static const Option options[] = {
    {"env", OPTION_FLAG, .help = "Print the layout as export lines for a shell, and the reason to standard error"},
    {"json", OPTION_FLAG, .help = "Print the API's body"},
    {0},
};

typedef struct {
    SizingRequest request; /* its one pool holds the spec */
    Sizing sizing;
    SearchResult plan;
    Admission admission;
} Work;

static Status judge_here(const json_t *json, Work *work, json_t **body, Problem *problem) {
    JobSpec *spec = &work->request.pools[0].spec;
    work->request.pool_count = 1;
    work->request.max_options = 1;
    work->request.pools[0].max_devices = ADMISSION_MAX_DEVICES;
    if (codec_spec_read(json, NULL, spec, problem) != STATUS_OK) {
        return problem->status;
    }
    if (spec->job.cluster.calibration[0] != '\0') {
        problem_add(problem, STATUS_INVALID, "/cluster/calibration", "only a service has calibrations");
        problem_hint(problem, "add --server URL");
        return STATUS_INVALID;
    }
    if (search_plans(spec, NULL, NULL, &work->plan, problem) != STATUS_OK ||
        sizing_run(&work->request, NULL, NULL, &work->sizing, problem) != STATUS_OK) {
        return problem->status;
    }
    const Estimate *best = work->plan.candidate_count > 0 ? &work->plan.candidates[0] : NULL;
    const Estimate *found = best != NULL ? best : work->plan.closest;
    const Estimate *judged = spec->has_strategy ? work->plan.baseline : found;
    admission_judge(spec, judged, &work->admission);
    admission_advise(spec, best != NULL ? &best->strategy : NULL, work->sizing.overall.min_devices, &work->admission);
    *body = codec_admission_json(&work->admission, &spec->job, judged);
    return *body != NULL ? STATUS_OK : problem_no_memory(problem);
}

static Status judge(const Arguments *arguments, const json_t *spec, json_t **body, Problem *problem) {
    Status status;
    if (option_given(arguments, "server")) {
        ClientReply reply;
        status = client_call(arguments, &(ClientCall){.method = "POST", .path = "/v1/admissions", .json = spec}, &reply,
                             problem);
        *body = json_incref(reply.json);
        client_reply_free(&reply);
        return status;
    }
    Work *work = calloc(1, sizeof *work);
    if (work == NULL) {
        return problem_no_memory(problem);
    }
    status = judge_here(spec, work, body, problem);
    search_result_free(&work->plan);
    free(work);
    return status;
}

static bool is_made_of(const char *text, const char *allowed) {
    return text != NULL && text[strspn(text, allowed)] == '\0';
}

/* A shell will evaluate these lines, so a server's reply gets through only if it needs no escaping. */
static void append_exports(json_t *env, Buffer *out) {
    const char *name;
    json_t *value;
    json_object_foreach(env, name, value) {
        if (is_made_of(name, "ABCDEFGHIJKLMNOPQRSTUVWXYZ_") &&
            strncmp(name, "MESHPLAN_JOB_", strlen("MESHPLAN_JOB_")) == 0 &&
            is_made_of(json_string_value(value), "abcdefghijklmnopqrstuvwxyz0123456789_+-. ")) {
            buffer_printf(out, "export %s='%s'\n", name, json_string_value(value));
        }
    }
}

static Status print_admission(const Arguments *arguments, const json_t *body, const char *verdict, Problem *problem) {
    const char *reason = json_string_value(json_object_get(body, "reason"));
    Buffer text = {0};
    if (verdict == NULL || reason == NULL) {
        return problem_add(problem, STATUS_IO, "", "the server's reply holds no verdict");
    }
    if (option_flag(arguments, "json")) {
        return cli_print_json(body, problem);
    }
    if (option_flag(arguments, "env")) {
        fprintf(stderr, "%s: %s\n", verdict, reason);
        append_exports(json_object_get(body, "env"), &text);
    } else {
        buffer_printf(&text, "%s: %s\n", verdict, reason);
    }
    return report_print(&text, problem);
}

static ExitCode run(const Arguments *arguments, Problem *problem) {
    json_t *spec = NULL;
    json_t *body = NULL;
    Status status = spec_input_read(arguments, operand_at(arguments, 0), "strategy", &spec, problem);
    if (status == STATUS_OK) {
        status = judge(arguments, spec, &body, problem);
    }
    const char *verdict = json_string_value(json_object_get(body, "verdict"));
    if (status == STATUS_OK) {
        status = print_admission(arguments, body, verdict, problem);
    }
    bool rejected = verdict != NULL && strcmp(verdict, verdict_names[VERDICT_REJECT]) == 0;
    json_decref(spec);
    json_decref(body);
    if (status != STATUS_OK) {
        return spec_input_fail(problem);
    }
    return rejected ? EXIT_NO_FIT : EXIT_OK;
}

const Command admit_command = {
    .name = "admit",
    .operands = "[SPEC]",
    .most_operands = 1,
    .summary = "Judge a job as a scheduler would: admit, reject or unknown",
    .description =
        "Judges the spec's strategy, or searches when it has none. Works by itself, or with --server through a\n"
        "service. The exit code is 3 for a rejection, and 0 for both other verdicts.\n"
        "\n"
        "  layout=$(meshplan admit job.json --env) && eval \"$layout\"\n",
    .options = {spec_options, strategy_options, options, client_options},
    .run = run,
};
