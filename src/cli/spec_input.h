/* A job spec from a file, from flags, or from a file with flags laid over it. */
#pragma once

#include "cli/command.h"

/* --model, --device, --devices, --seq-len, --global-batch, --set KEY=VALUE and the like. */
extern const Option spec_options[];

/* --tp, --pp, --micro-batch and the like. */
extern const Option strategy_options[];

/*
 * `path` is a job spec or a Hugging Face config.json, "-" for standard input, or NULL for flags alone. The strategy
 * flags, if the command has them, go into the section `strategy_section`: "strategy", or "search" to pin them. The
 * result is not checked yet: give it to codec_spec_read, or send it.
 */
Status spec_input_read(const Arguments *arguments, const char *path, const char *strategy_section, json_t **spec,
                       Problem *problem);

/* Lays the flags over a spec from elsewhere, such as an import. */
Status spec_input_apply(const Arguments *arguments, const char *strategy_section, json_t *spec, Problem *problem);

/* The value of --model as a spec's "model". */
Status spec_input_model(const char *text, json_t **model, Problem *problem);

/* Like cli_fail, but the hint for a missing key names the flag that gives it. */
ExitCode spec_input_fail(Problem *problem);
