/* The files that the build embeds: schemas/, migrations/ and the dashboard's src/dashboard/web/. */
#pragma once

#include <stddef.h>

typedef struct {
    const char *path; /* from the project's root, such as "migrations/001_plans.sql" */
    const char *data; /* followed by a NUL that `length` leaves out */
    size_t length;
} Resource;

/* Sorted by path; the last entry has a NULL path. */
extern const Resource resources[];

const Resource *resource_find(const char *path);
