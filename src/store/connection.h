/*
 * The store's connections. `write_lock` is held for the whole of a transaction on `writer`. Readers are opened on
 * demand and kept in a list under `reader_lock`; a thread has one to itself from sql_begin to sql_end.
 */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "store/sql.h"

enum { STORE_APPLICATION_ID = 0x4D504C4E /* "MPLN" */, STORE_BUSY_MS = 3000, STORE_MAX_STATEMENTS = 128 };

/* A connection, and the state of the transaction that it is in. */
struct Transaction {
    Store *store;
    sqlite3 *database;
    SqlAccess access;
    Status status;
    Problem *problem;
    struct Transaction *next_idle;
    int statement_count;
    struct {
        const char *sql;
        sqlite3_stmt *prepared;
    } statements[STORE_MAX_STATEMENTS];
};

struct Store {
    char *path;
    bool in_memory; /* the writer then serves readers too */
    int owner_file; /* holds the lock that keeps a second service out; -1 for none */
    pthread_mutex_t write_lock, reader_lock;
    Transaction writer;
    Transaction *idle_readers;
    _Atomic Status write_status; /* of the last write that reached SQLite */
};

/* `database` is to be closed whatever the status. */
Status sql_connect(const char *path, int flags, sqlite3 **database, Problem *problem);
void sql_disconnect(Transaction *connection);

/* Turns an SQLite result code into a problem. */
Status sql_problem(sqlite3 *database, int code, Problem *problem);

/* These two run outside the statement cache. The script may hold many statements. */
Status sql_script(sqlite3 *database, const char *script, Problem *problem);
Status sql_scalar(sqlite3 *database, const char *sql, int64_t *value, Problem *problem);

/* Fails unless the file is empty or meshplan's; with `every_page`, also unless it passes SQLite's quick check. */
Status sql_verify(sqlite3 *database, bool every_page, Problem *problem);
