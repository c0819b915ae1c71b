/* How far an estimate can be trusted: its error bands, and warnings about what the model only approximates. */
#pragma once

#include "meshplan/cost/layout.h"

void caveats_add(const CostContext *context, Estimate *estimate);
