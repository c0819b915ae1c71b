#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "meshplan/base/resources.h"
#include "store/connection.h"

/* Reading all of a larger file would hold up each start. Damage in it shows when it is met, and in a backup. */
static const off_t CHECKED_BYTES = 1 << 30;

static const char MIGRATIONS[] = "migrations/";

/* 0 for a resource that is no migration. */
static int migration_number(const Resource *resource) {
    size_t length = strlen(MIGRATIONS);
    return strncmp(resource->path, MIGRATIONS, length) == 0 ? (int)strtol(resource->path + length, NULL, 10) : 0;
}

int store_schema_version(void) {
    int version = 0;
    for (const Resource *resource = resources; resource->path != NULL; resource++) {
        version = migration_number(resource) > version ? migration_number(resource) : version;
    }
    return version;
}

Status sql_verify(sqlite3 *database, bool every_page, Problem *problem) {
    int64_t ours = 0;
    int64_t sound = 1;
    char query[160];
    snprintf(query, sizeof query,
             "SELECT application_id = %d OR NOT EXISTS (SELECT 1 FROM sqlite_schema) FROM pragma_application_id",
             STORE_APPLICATION_ID);
    Status status = sql_scalar(database, query, &ours, problem);
    if (status == STATUS_OK && !ours) {
        return problem_add(problem, STATUS_IO, "", "%s is another program's database",
                           sqlite3_db_filename(database, "main"));
    }
    if (status == STATUS_OK && every_page) {
        status = sql_scalar(database, "SELECT quick_check = 'ok' FROM pragma_quick_check(1)", &sound, problem);
    }
    return status == STATUS_OK && !sound ? sql_problem(database, SQLITE_CORRUPT, problem) : status;
}

/* All or nothing. It writes even with nothing to do, which shows at once whether the file is read-only. */
static Status migrate(Store *store, int64_t version, Problem *problem) {
    Transaction *transaction = sql_begin(store, SQL_WRITE, problem);
    for (const Resource *resource = resources; resource->path != NULL; resource++) {
        if (migration_number(resource) > version && sql_status(transaction) == STATUS_OK) {
            sql_fail(transaction, sql_script(transaction->database, resource->data, problem));
        }
    }
    if (sql_status(transaction) == STATUS_OK) {
        char stamp[96];
        snprintf(stamp, sizeof stamp, "PRAGMA application_id = %d; PRAGMA user_version = %d", STORE_APPLICATION_ID,
                 store_schema_version());
        sql_fail(transaction, sql_script(transaction->database, stamp, problem));
    }
    Status status = sql_end(transaction);
    if (status == STATUS_NO_SPACE && version == store_schema_version()) {
        /* What is stored can still be served, and readiness reports the rest. */
        problem_clear(problem);
        return STATUS_OK;
    }
    return status;
}

/* flock is independent of the record locks that SQLite takes, so backups and the sqlite3 shell still get in. */
static Status become_owner(Store *store, Problem *problem) {
    store->owner_file = open(store->path, O_RDWR | O_CREAT | O_CLOEXEC, 0640);
    if (store->owner_file < 0) {
        return problem_add(problem, STATUS_IO, "", "cannot open %s for writing: %s", store->path, strerror(errno));
    }
    if (flock(store->owner_file, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
        problem_add(problem, STATUS_UNAVAILABLE, "", "another meshplan is serving %s", store->path);
        problem_hint(problem, "stop it, or give this one its own file with --db");
        return STATUS_UNAVAILABLE;
    }
    return STATUS_OK;
}

static Status inspect(Store *store, int64_t *version, Problem *problem) {
    sqlite3 *database = store->writer.database;
    char log_path[PATH_MAX + 8];
    snprintf(log_path, sizeof log_path, "%s-wal", store->path);
    bool had_log = access(log_path, F_OK) == 0;
    Status status = sql_scalar(database, "PRAGMA user_version", version, problem);
    if (status == STATUS_OK) {
        struct stat facts;
        status = sql_verify(database, stat(store->path, &facts) != 0 || facts.st_size <= CHECKED_BYTES, problem);
    }
    if (status == STATUS_OK && *version > store_schema_version()) {
        status = problem_add(problem, STATUS_IO, "", "%s is from a newer meshplan: its schema is %lld, and ours %d",
                             store->path, (long long)*version, store_schema_version());
        problem_hint(problem, "upgrade meshplan, or restore a backup from before the upgrade");
    }
    if (status != STATUS_OK && had_log) {
        /* Closing would otherwise fold the log into the file that was just refused. */
        sqlite3_db_config(database, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, NULL);
    }
    return status;
}

static Status open_file(Store *store, Problem *problem) {
    int64_t version = 0;
    Status status = store->in_memory ? STATUS_OK : become_owner(store, problem);
    if (status == STATUS_OK) {
        status = sql_connect(store->path, SQLITE_OPEN_READWRITE, &store->writer.database, problem);
    }
    if (status == STATUS_OK) {
        status = inspect(store, &version, problem);
    }
    if (status == STATUS_OK) {
        status = sql_script(store->writer.database,
                            "PRAGMA journal_mode = WAL; PRAGMA journal_size_limit = 67108864; PRAGMA foreign_keys = ON",
                            problem);
    }
    return status == STATUS_OK ? migrate(store, version, problem) : status;
}

Status store_open(const char *path, Store **opened, Problem *problem) {
    Store *store = calloc(1, sizeof *store);
    *opened = NULL;
    if (store == NULL) {
        return problem_no_memory(problem);
    }
    store->path = strdup(path);
    store->in_memory = strcmp(path, ":memory:") == 0;
    store->owner_file = -1;
    store->writer.store = store;
    pthread_mutex_init(&store->write_lock, NULL);
    pthread_mutex_init(&store->reader_lock, NULL);
    Status status = store->path != NULL ? open_file(store, problem) : problem_no_memory(problem);
    if (status == STATUS_OK) {
        *opened = store;
    } else {
        store_close(store);
    }
    return status;
}

void store_close(Store *store) {
    if (store == NULL) {
        return;
    }
    while (store->idle_readers != NULL) {
        Transaction *reader = store->idle_readers;
        store->idle_readers = reader->next_idle;
        sql_disconnect(reader);
        free(reader);
    }
    sql_disconnect(&store->writer);
    /* Last, because closing any descriptor of the file drops SQLite's locks on it. */
    if (store->owner_file >= 0) {
        close(store->owner_file);
    }
    pthread_mutex_destroy(&store->write_lock);
    pthread_mutex_destroy(&store->reader_lock);
    free(store->path);
    free(store);
}

Status store_check(Store *store, Problem *problem) {
    /* A service that is not ready gets no traffic, so only this write can show that the trouble has passed. */
    bool troubled = store->write_status != STATUS_OK;
    Transaction *transaction = sql_begin(store, troubled ? SQL_WRITE : SQL_READ, problem);
    if (troubled) {
        SQL_EXECUTE(transaction, "REPLACE INTO write_probe VALUES (1, randomblob(65536))");
    } else {
        SQL_EXECUTE(transaction, "SELECT count(*) FROM write_probe");
    }
    return sql_end(transaction);
}
