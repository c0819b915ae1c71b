#include "cli/pricing.h"

#include <stdlib.h>

#include "cli/calibration_input.h"
#include "cli/spec_input.h"
#include "meshplan/base/text.h"

/* A service knows its calibrations by name. */
static Status name_calibration(const Arguments *arguments, json_t *request, Problem *problem) {
    json_t *cluster = json_object_get(request, "cluster");
    if (option_given(arguments, "calibration") && json_is_object(cluster) &&
        json_object_set_new(cluster, "calibration", codec_text(option_text(arguments, "calibration"))) != 0) {
        return problem_no_memory(problem);
    }
    return STATUS_OK;
}

static Status load_calibration(const Arguments *arguments, CommandJob *job, Problem *problem) {
    Cluster *cluster = &job->spec.job.cluster;
    Status status = calibration_input_read(arguments, cluster->calibration, &job->calibration, problem);
    if (job->calibration != NULL && option_given(arguments, "calibration")) {
        const Calibration *calibration = resolved_calibration(job->calibration);
        text_format(cluster->calibration, sizeof cluster->calibration, "%s@%d", calibration->name,
                    calibration->version);
    }
    return status;
}

Status command_job_read(const Arguments *arguments, const char *strategy_section, StrategyNeed need, CommandJob *job,
                        Problem *problem) {
    job->is_remote = option_given(arguments, "server");
    Status status = spec_input_read(arguments, operand_at(arguments, 0), strategy_section, &job->request, problem);
    if (status == STATUS_OK && job->is_remote) {
        status = name_calibration(arguments, job->request, problem);
    }
    if (status == STATUS_OK) {
        SpecOptions options = {.strategy = need, .labels = &job->labels, .warnings = &job->warnings};
        status = codec_spec_read(job->request, &options, &job->spec, problem);
    }
    return status == STATUS_OK && !job->is_remote ? load_calibration(arguments, job, problem) : status;
}

void command_job_free(CommandJob *job) {
    json_decref(job->request);
    json_decref(job->labels);
    free(job->calibration);
}

Status remote_call(const Arguments *arguments, const ClientCall *call, const char *expected_key, json_t **body,
                   Problem *problem) {
    ClientReply reply;
    Status status = client_call(arguments, call, &reply, problem);
    if (status == STATUS_OK && json_object_get(reply.json, expected_key) == NULL) {
        status = problem_add(problem, STATUS_IO, "", "%s does not answer as a meshplan service does",
                             option_text(arguments, "server"));
    }
    *body = status == STATUS_OK ? json_incref(reply.json) : NULL;
    client_reply_free(&reply);
    return status;
}
