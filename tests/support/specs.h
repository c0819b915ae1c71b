/* Job specs from JSON text. Anything unexpected fails the test. */
#pragma once

#include "meshplan/codec/spec.h"

/* Parses a document; the caller releases it. */
json_t *json_of(const char *text);

/*
 * Llama-3.1-8B on 64 H100s, 256 sequences of 4,096 tokens, with `changes` laid over it: the keys of its cluster and
 * training are merged, and any other section is replaced. The caller releases it.
 */
json_t *spec_json_with(const char *changes);

/* The same, read. Good until the next call. */
const JobSpec *spec_with(const char *changes);

/* Requires that it is refused as invalid. Good until the next call. */
const Problem *spec_problem_with(const char *changes);

/* Requires the same JSON, in any order of keys. */
void expect_json(const json_t *value, const char *expected);
