/* Settles first place: a draft well behind the best one may have more to gain. */
#pragma once

#include "search/findings.h"
#include "search/leaders.h"

/* The slowest draft with this floor that may come first once it is polished; 0 when none may. */
double contest_limit_s(const Leaders *leaders, double floor_s);

bool contest_admits(const Leaders *leaders, const Finding *finding);

/* Polishes the contenders, and tells the leaders. Only the leaders' first counts, so `top` changes nothing. */
void contest_run(Workbench *bench, Buffer *findings, Leaders *leaders);
