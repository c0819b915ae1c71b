/* Which order each kind of schedule runs. Shapes are effective ones. */
#pragma once

#include "schedule/order.h"

enum { RECIPES_MOST = 6 };

/* The order of a shape that does not depend on costs. */
void recipe_fixed(const ScheduleShape *shape, Recipe *recipe);

/* The activations of single chunks that a rank of a zero-bubble schedule may hold. */
int recipe_most_held(const ScheduleShape *shape);

/* The orders worth trying for a shape that depends on costs; none holds more than recipe_most_held. Gives their count.
 */
int recipe_candidates(const ScheduleShape *shape, const StageCost *stages, Recipe recipes[RECIPES_MOST]);
