#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "store/connection.h"

/* Once another process was found holding the database, writers queued behind each other fail fast. */
enum { BUSY_AGAIN_MS = 50 };

SqlValue sql_int(int64_t value) {
    return (SqlValue){.type = SQLITE_INTEGER, .integer = value};
}

SqlValue sql_real(double value) {
    return (SqlValue){.type = SQLITE_FLOAT, .real = value};
}

SqlValue sql_text(const char *text) {
    return text == NULL ? (SqlValue){.type = SQLITE_NULL}
                        : (SqlValue){.type = SQLITE_TEXT, .bytes = text, .length = strlen(text)};
}

/* SQLite 3.40 notes the errno of a failed commit only on the log's own file. */
static int cause_of_io_error(sqlite3 *database) {
    int cause = 0;
    sqlite3_file *log = NULL;
    if (sqlite3_file_control(database, "main", SQLITE_FCNTL_JOURNAL_POINTER, &log) == SQLITE_OK && log != NULL &&
        log->pMethods != NULL) {
        log->pMethods->xFileControl(log, SQLITE_FCNTL_LAST_ERRNO, &cause);
    }
    return cause != 0 ? cause : sqlite3_system_errno(database);
}

Status sql_problem(sqlite3 *database, int code, Problem *problem) {
    int primary = code & 0xFF;
    int cause = database != NULL && primary == SQLITE_IOERR ? cause_of_io_error(database) : 0;
    if (primary == SQLITE_NOMEM || code == SQLITE_IOERR_NOMEM) {
        return problem_no_memory(problem);
    }
    if (primary == SQLITE_FULL || cause == ENOSPC || cause == EDQUOT || cause == EFBIG) {
        problem_add(problem, STATUS_NO_SPACE, "", "the database's disk is full");
        problem_hint(problem, "nothing was changed; free some space and try again");
        return STATUS_NO_SPACE;
    }
    switch (primary) {
    case SQLITE_BUSY:
    case SQLITE_LOCKED:
        return problem_add(problem, STATUS_UNAVAILABLE, "", "another process has locked the database");
    case SQLITE_READONLY:
        return problem_add(problem, STATUS_IO, "", "the database or its folder is read-only");
    case SQLITE_CORRUPT:
    case SQLITE_NOTADB:
        problem_add(problem, STATUS_IO, "", "the database is corrupt: %s", sqlite3_errstr(code));
        problem_hint(problem, "restore a copy made by `meshplan backup`");
        return STATUS_IO;
    case SQLITE_TOOBIG:
        return problem_add(problem, STATUS_TOO_LARGE, "", "a value is too large to store");
    default:
        return problem_add(problem, STATUS_IO, "", "the database failed: %s",
                           database != NULL ? sqlite3_errmsg(database) : sqlite3_errstr(code));
    }
}

Status sql_script(sqlite3 *database, const char *script, Problem *problem) {
    int code = sqlite3_exec(database, script, NULL, NULL, NULL);
    return code == SQLITE_OK ? STATUS_OK : sql_problem(database, code, problem);
}

Status sql_scalar(sqlite3 *database, const char *sql, int64_t *value, Problem *problem) {
    sqlite3_stmt *statement = NULL;
    int code = sqlite3_prepare_v2(database, sql, -1, &statement, NULL);
    if (code == SQLITE_OK) {
        code = sqlite3_step(statement);
    }
    *value = code == SQLITE_ROW ? sqlite3_column_int64(statement, 0) : 0;
    Status status = code == SQLITE_ROW ? STATUS_OK : sql_problem(database, code, problem);
    sqlite3_finalize(statement);
    return status;
}

Status sql_connect(const char *path, int flags, sqlite3 **database, Problem *problem) {
    int code = sqlite3_open_v2(path, database, flags | SQLITE_OPEN_NOMUTEX, NULL);
    if (code == SQLITE_CANTOPEN) {
        return problem_add(problem, STATUS_IO, "", "cannot open %s: %s", path,
                           strerror(sqlite3_system_errno(*database)));
    }
    if (code != SQLITE_OK) {
        return sql_problem(*database, code, problem);
    }
    sqlite3_extended_result_codes(*database, true);
    sqlite3_busy_timeout(*database, STORE_BUSY_MS);
    return STATUS_OK;
}

void sql_disconnect(Transaction *connection) {
    for (int i = 0; i < connection->statement_count; i++) {
        sqlite3_finalize(connection->statements[i].prepared);
    }
    sqlite3_close(connection->database);
}

static Transaction *take_reader(Store *store, Problem *problem) {
    pthread_mutex_lock(&store->reader_lock);
    Transaction *reader = store->idle_readers;
    if (reader != NULL) {
        store->idle_readers = reader->next_idle;
    }
    pthread_mutex_unlock(&store->reader_lock);
    if (reader != NULL) {
        return reader;
    }
    reader = calloc(1, sizeof *reader);
    Status status = reader == NULL ? problem_no_memory(problem)
                                   : sql_connect(store->path, SQLITE_OPEN_READONLY, &reader->database, problem);
    if (reader != NULL && status == STATUS_OK) {
        reader->store = store;
        return reader;
    }
    if (reader != NULL) {
        sql_disconnect(reader);
        free(reader);
    }
    static _Thread_local Transaction unconnected;
    unconnected.status = status;
    return &unconnected;
}

static void roll_back(Transaction *transaction) {
    if (!sqlite3_get_autocommit(transaction->database)) {
        sql_script(transaction->database, "ROLLBACK", NULL);
    }
}

Transaction *sql_begin(Store *store, SqlAccess access, Problem *problem) {
    Transaction *transaction = &store->writer;
    if (access == SQL_READ && !store->in_memory) {
        transaction = take_reader(store, problem);
    } else {
        pthread_mutex_lock(&store->write_lock);
    }
    if (transaction->database == NULL) {
        return transaction;
    }
    roll_back(transaction); /* in case the last one could not, for want of memory */
    transaction->access = access;
    transaction->problem = problem;
    transaction->status = STATUS_OK;
    if (access == SQL_READ) {
        SQL_EXECUTE(transaction, "BEGIN");
        return transaction;
    }
    sqlite3_busy_timeout(transaction->database,
                         store->write_status == STATUS_UNAVAILABLE ? BUSY_AGAIN_MS : STORE_BUSY_MS);
    transaction->status = sql_script(transaction->database,
                                     access == SQL_WRITE ? "PRAGMA synchronous = FULL; BEGIN IMMEDIATE"
                                                         : "PRAGMA synchronous = NORMAL; BEGIN IMMEDIATE",
                                     problem);
    return transaction;
}

static void note_write_status(Store *store, Status status) {
    if (status == STATUS_OK || status == STATUS_UNAVAILABLE || status == STATUS_NO_SPACE || status == STATUS_IO) {
        store->write_status = status;
    }
}

Status sql_end(Transaction *transaction) {
    if (transaction->database == NULL) {
        return transaction->status;
    }
    for (int i = 0; i < transaction->statement_count; i++) {
        sqlite3_reset(transaction->statements[i].prepared);
    }
    SQL_EXECUTE(transaction, "COMMIT");
    roll_back(transaction);
    Store *store = transaction->store;
    Status status = transaction->status;
    if (transaction->access != SQL_READ) {
        note_write_status(store, status);
    }
    if (transaction == &store->writer) {
        pthread_mutex_unlock(&store->write_lock);
    } else {
        pthread_mutex_lock(&store->reader_lock);
        transaction->next_idle = store->idle_readers;
        store->idle_readers = transaction;
        pthread_mutex_unlock(&store->reader_lock);
    }
    return status;
}

Status sql_status(const Transaction *transaction) {
    return transaction->status;
}

void sql_fail(Transaction *transaction, Status status) {
    if (transaction->status == STATUS_OK) {
        transaction->status = status;
    }
}

static bool succeeded(Transaction *transaction, int code) {
    if (code != SQLITE_OK && code != SQLITE_ROW && code != SQLITE_DONE) {
        sql_fail(transaction, sql_problem(transaction->database, code, transaction->problem));
    }
    return transaction->status == STATUS_OK;
}

static sqlite3_stmt *prepare(Transaction *transaction, const char *sql) {
    for (int i = 0; i < transaction->statement_count; i++) {
        if (transaction->statements[i].sql == sql) {
            sqlite3_reset(transaction->statements[i].prepared);
            return transaction->statements[i].prepared;
        }
    }
    sqlite3_stmt *statement = NULL;
    if (transaction->statement_count == STORE_MAX_STATEMENTS) {
        sql_fail(transaction, problem_add(transaction->problem, STATUS_IO, "", "too many kinds of SQL statement"));
    } else if (succeeded(transaction, sqlite3_prepare_v3(transaction->database, sql, -1, SQLITE_PREPARE_PERSISTENT,
                                                         &statement, NULL))) {
        transaction->statements[transaction->statement_count].sql = sql;
        transaction->statements[transaction->statement_count++].prepared = statement;
    }
    return statement;
}

static int bind_value(sqlite3_stmt *statement, int position, const SqlValue *value) {
    switch (value->type) {
    case SQLITE_INTEGER:
        return sqlite3_bind_int64(statement, position, value->integer);
    case SQLITE_FLOAT:
        return sqlite3_bind_double(statement, position, value->real);
    case SQLITE_TEXT:
        return sqlite3_bind_text64(statement, position, value->bytes, value->length, SQLITE_STATIC, SQLITE_UTF8);
    case SQLITE_BLOB:
        return sqlite3_bind_blob64(statement, position, value->bytes, value->length, SQLITE_STATIC);
    default:
        return sqlite3_bind_null(statement, position);
    }
}

sqlite3_stmt *sql_query(Transaction *transaction, const char *sql, const SqlValue *values) {
    sqlite3_stmt *statement = transaction->status == STATUS_OK ? prepare(transaction, sql) : NULL;
    for (int i = 0; transaction->status == STATUS_OK && values[i].type != 0; i++) {
        succeeded(transaction, bind_value(statement, i + 1, &values[i]));
    }
    return statement;
}

bool sql_next(Transaction *transaction, sqlite3_stmt *rows) {
    if (transaction->status != STATUS_OK) {
        return false;
    }
    int code = sqlite3_step(rows);
    if (code == SQLITE_ROW) {
        /* Text may need memory for its NUL. Asked for here, a failure cannot later pass for an empty column. */
        for (int i = 0; i < sqlite3_column_count(rows); i++) {
            if (sqlite3_column_type(rows, i) == SQLITE_TEXT && sqlite3_column_text(rows, i) == NULL) {
                code = SQLITE_NOMEM;
            }
        }
    }
    return succeeded(transaction, code) && code == SQLITE_ROW;
}

int64_t sql_execute(Transaction *transaction, const char *sql, const SqlValue *values) {
    sqlite3_stmt *statement = sql_query(transaction, sql, values);
    while (sql_next(transaction, statement)) {
    }
    return transaction->status == STATUS_OK ? sqlite3_changes64(transaction->database) : 0;
}

int64_t sql_last_row_id(Transaction *transaction) {
    return transaction->status == STATUS_OK ? sqlite3_last_insert_rowid(transaction->database) : 0;
}

const char *sql_column_text(sqlite3_stmt *rows, int column) {
    const char *text = (const char *)sqlite3_column_text(rows, column);
    return text != NULL ? text : "";
}
