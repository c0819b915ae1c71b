#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "store/connection.h"

/* One step copies under one read transaction, which in WAL mode holds up no writer. */
static Status copy_pages(sqlite3 *source, sqlite3 *copy, Problem *problem) {
    sqlite3_backup *backup = sqlite3_backup_init(copy, "main", source, "main");
    if (backup == NULL) {
        return sql_problem(copy, sqlite3_errcode(copy), problem);
    }
    int code = sqlite3_backup_step(backup, -1);
    sqlite3_backup_finish(backup);
    return code == SQLITE_DONE ? STATUS_OK : sql_problem(copy, code, problem);
}

static Status write_copy(const char *path, const char *draft, Problem *problem) {
    sqlite3 *source = NULL;
    sqlite3 *copy = NULL;
    Status status = sql_connect(path, SQLITE_OPEN_READONLY, &source, problem);
    if (status == STATUS_OK) {
        status = sql_connect(draft, SQLITE_OPEN_READWRITE, &copy, problem);
    }
    if (status == STATUS_OK) {
        status = copy_pages(source, copy, problem);
    }
    if (status == STATUS_OK) {
        status = sql_verify(copy, true, problem);
    }
    if (status == STATUS_OK) {
        /* Out of WAL mode the copy is one file, which can be read from read-only media. */
        status = sql_script(copy, "PRAGMA journal_mode = DELETE", problem);
    }
    sqlite3_close(copy);
    sqlite3_close(source);
    return status;
}

static void sync_folder_of(char *path) {
    int folder = open(dirname(path), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder >= 0) {
        fsync(folder);
        close(folder);
    }
}

Status store_backup(const char *path, const char *destination, Problem *problem) {
    char draft[PATH_MAX + 32];
    /* A log left from another database would be replayed into the copy. */
    snprintf(draft, sizeof draft, "%s-wal", destination);
    const char *taken = access(destination, F_OK) == 0 ? destination : draft;
    if (access(taken, F_OK) == 0) {
        problem_add(problem, STATUS_CONFLICT, "", "%s already exists", taken);
        problem_hint(problem, "a backup never overwrites: move it away, or choose another name");
        return STATUS_CONFLICT;
    }
    snprintf(draft, sizeof draft, "%s.partial-XXXXXX", destination);
    int file = mkstemp(draft);
    if (file < 0) {
        return problem_add(problem, STATUS_IO, "", "cannot write %s: %s", destination, strerror(errno));
    }
    Status status = write_copy(path, draft, problem);
    if (status == STATUS_OK && (fsync(file) != 0 || rename(draft, destination) != 0)) {
        status = problem_add(problem, STATUS_IO, "", "cannot write %s: %s", destination, strerror(errno));
    }
    close(file);
    if (status == STATUS_OK) {
        sync_folder_of(draft);
    } else {
        unlink(draft);
    }
    return status;
}
