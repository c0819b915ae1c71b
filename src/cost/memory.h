/* A pipeline rank's memory, from live tensors up to what the device must hold. */
#pragma once

#include "meshplan/cost/layout.h"

/* Buffers of the collective library, outside the framework's allocator. */
double memory_collective_bytes(const Job *job, const Strategy *strategy);

/* `first_layers` holds each virtual stage's first layer. */
void memory_explain_rank(const Layout *layout, const Step *step, const int *first_layers, int rank, RankMemory *memory);
