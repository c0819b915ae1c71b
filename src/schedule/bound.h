#pragma once

#include "meshplan/schedule/schedule.h"

/* When each rank of a GPipe step ends, in closed form. */
void gpipe_finishes(const ScheduleShape *shape, const StageCost *stages, double *finishes);
