/* Statuses as HTTP status codes, and back. */
#pragma once

#include "meshplan/base/problem.h"

int http_code_of(Status status);

/* STATUS_OK below 400. */
Status http_status_of(long code);
