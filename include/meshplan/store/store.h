/* The SQLite file: write-ahead logged, migrated on opening, and safe to use from any thread. */
#pragma once

#include <stdint.h>

#include "meshplan/base/problem.h"

typedef struct Store Store;

/*
 * Creates the file if need be; ":memory:" keeps nothing. Refuses, and leaves untouched, a file that is corrupt, not
 * meshplan's, from a newer version, or in use by another service.
 */
Status store_open(const char *path, Store **store, Problem *problem);
void store_close(Store *store);

/* The number of the last embedded migration. */
int store_schema_version(void);

/* Whether the database answers, and its last write did not fail for want of space or on an I/O error. */
Status store_check(Store *store, Problem *problem);

/* Copies a database, which may be in use, as of one moment. `destination` appears only once it is whole. */
Status store_backup(const char *path, const char *destination, Problem *problem);
