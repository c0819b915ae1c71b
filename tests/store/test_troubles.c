/* Databases that are full, locked, read-only, corrupt, foreign or from another version; backups; old schemas. */
#include <fcntl.h>
#include <signal.h>
#include <sqlite3.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "meshplan/base/file.h"
#include "meshplan/base/hash.h"
#include "meshplan/store/store.h"
#include "support/wire.h"

static const char *database(Server *server) {
    return server_path(server, "meshplan.db");
}

static PlanName make_plan(Server *server, int variant) {
    return plan_name(expect(200, api_post(server, "/v1/plans?wait=600", small_spec(variant, NULL))));
}

static void hash_file(const char *path, char hash[HASH_TEXT_SIZE]) {
    Buffer content = {0};
    ck_assert_int_eq(file_read(path, 1 << 30, &content, NULL), STATUS_OK);
    hash_bytes(content.data, content.length, hash);
    buffer_free(&content);
}

static void overwrite(const char *path, off_t offset, int byte, size_t length) {
    char bytes[8192];
    memset(bytes, byte, sizeof bytes);
    int file = open(path, O_WRONLY);
    ck_assert_int_eq(pwrite(file, bytes, length, offset), length);
    close(file);
}

static void expect_refused_untouched(Server *server, const char *complaint) {
    char before[HASH_TEXT_SIZE];
    char after[HASH_TEXT_SIZE];
    hash_file(database(server), before);
    const Run *run = run_program(STRINGS("serve", "--listen", "127.0.0.1:0", "--db", database(server)), NULL);
    expect_text(run->err.data, complaint);
    ck_assert_int_eq(run->exit_code, 1);
    hash_file(database(server), after);
    ck_assert_str_eq(after, before);
}

static Server halted_with_a_plan(int signal_number) {
    Server server = server_start(NULL);
    make_plan(&server, 0);
    server_halt(&server, signal_number);
    return server;
}

/* After SIGKILL the newer version's changes are still in the log, and must stay there. */
START_TEST(a_database_from_a_newer_version_is_refused_untouched) {
    Server server = halted_with_a_plan(_i == 0 ? SIGTERM : SIGKILL);
    sql_output(database(&server), formatted("PRAGMA user_version = %d", store_schema_version() + 1));
    expect_refused_untouched(&server, "from a newer meshplan");
    server_stop(&server);
}
END_TEST

START_TEST(a_corrupt_read_only_or_foreign_file_is_refused_untouched) {
    enum { PAGE_BYTES = 4096, WRITE_VERSION_OFFSET = 18 };
    Server server = halted_with_a_plan(SIGTERM);
    /* Root may write to any file, but SQLite writes to none whose header says this. */
    overwrite(database(&server), WRITE_VERSION_OFFSET, 3, 1);
    expect_refused_untouched(&server, "read-only");
    overwrite(database(&server), WRITE_VERSION_OFFSET, 2, 1);
    overwrite(database(&server), PAGE_BYTES, 0x5A, 2UL * PAGE_BYTES);
    expect_refused_untouched(&server, "corrupt");
    ck_assert_int_eq(
        run_program(STRINGS("backup", "--db", database(&server), server_path(&server, "copy")), NULL)->exit_code, 1);
    ck_assert_int_ne(access(server_path(&server, "copy"), F_OK), 0);

    server_write_file(&server, "meshplan.db", "These are somebody's notes, and no database.\n");
    expect_refused_untouched(&server, "corrupt");
    unlink(database(&server));
    sql_output(database(&server), "CREATE TABLE recipes (name)");
    expect_refused_untouched(&server, "another program's");
    server_stop(&server);
}
END_TEST

START_TEST(a_second_service_on_one_database_is_refused) {
    Server server = server_start(NULL);
    expect_refused_untouched(&server, "another meshplan");
    make_plan(&server, 0);
    server_stop(&server);
}
END_TEST

static void expect_reads_only(Server *server, const PlanName *stored, long write_code) {
    expect_problem(write_code, "", api_post(server, "/v1/plans", small_spec(1, NULL)));
    expect_problem(write_code, "", api_delete(server, stored->path));
    expect_problem(write_code, "", lab_upload(server, 0));
    expect_problem(503, "", api_get(server, "/readyz"));
    ck_assert_double_eq(metric_value(server, "meshplan_database_up"), 0);
    expect(200, api_get(server, stored->path));
    expect(200, api_post(server, "/v1/plans", small_spec(0, NULL)));
    expect(200, api_post(server, "/v1/estimates", small_spec(0, NULL)));
    ck_assert_int_eq(reply_count(api_get(server, "/v1/plans"), "/items"), 1);
}

static void expect_recovered(Server *server) {
    expect(200, api_get(server, "/readyz"));
    make_plan(server, 1);
    expect(201, lab_upload(server, 0));
    ck_assert_str_eq(sql_output(database(server), "PRAGMA integrity_check; SELECT count(*) FROM plans"), "ok\n2");
}

START_TEST(while_another_process_holds_the_lock_writes_are_503_and_reads_go_on) {
    Server server = server_start(NULL);
    PlanName plan = make_plan(&server, 0);
    lab_create(&server);
    sqlite3 *other = NULL;
    sqlite3_open(database(&server), &other);
    ck_assert_int_eq(sqlite3_exec(other, "BEGIN IMMEDIATE", NULL, NULL, NULL), SQLITE_OK);
    expect_reads_only(&server, &plan, 503);
    sqlite3_close(other);
    expect_recovered(&server);
    server_stop(&server);
}
END_TEST

/* A limit on file size fails writes as a full disk does, and needs no privilege. */
static void limit_files(const Server *server, rlim_t bytes) {
    ck_assert_int_eq(prlimit(server->pid, RLIMIT_FSIZE, &(struct rlimit){bytes, RLIM_INFINITY}, NULL), 0);
}

START_TEST(on_a_full_disk_writes_are_507_and_reads_go_on) {
    Server server = server_start(NULL);
    PlanName plan = make_plan(&server, 0);
    lab_create(&server);
    limit_files(&server, _i == 0 ? 0 : 8192); /* the second lets the upload be spooled, and not stored */
    expect_reads_only(&server, &plan, 507);
    limit_files(&server, RLIM_INFINITY);
    expect_recovered(&server);
    server_stop(&server);
}
END_TEST

START_TEST(a_backup_of_a_running_service_restores) {
    Server server = server_start(NULL);
    PlanName kept = make_plan(&server, 0);
    lab_create(&server);
    lab_upload(&server, 0);
    lab_fit(&server);
    const char *const *backup = STRINGS("backup", "--db", database(&server), server_path(&server, "saved.db"));
    ck_assert_int_eq(run_program(backup, NULL)->exit_code, 0);
    expect_text(run_program(backup, NULL)->err.data, "already exists");
    PlanName later = make_plan(&server, 1);
    const Reply *original = api_get(&server, kept.path);

    server_halt(&server, SIGKILL);
    unlink(database(&server));
    const char *const *restore = STRINGS("backup", "--db", server_path(&server, "saved.db"), database(&server));
    expect_text(run_program(restore, NULL)->err.data, "meshplan.db-wal already exists");
    unlink(server_path(&server, "meshplan.db-wal"));
    unlink(server_path(&server, "meshplan.db-shm"));
    ck_assert_int_eq(run_program(restore, NULL)->exit_code, 0);
    server_launch(&server, NULL);
    ck_assert_str_eq(api_get(&server, kept.path)->body.data, original->body.data);
    expect(404, api_get(&server, later.path));
    expect(200, api_post(&server, "/v1/estimates", calibrated_spec(0, "lab@1")));
    server_stop(&server);
}
END_TEST

/* scripts/dump-schema writes a new version's dump, which never changes after. */
START_TEST(a_populated_database_of_each_schema_version_opens_whole) {
    Server server = {0};
    Buffer dump = {0};
    const char *path = formatted("%s/tests/fixtures/schema/version-%d.sql", getenv("MESHPLAN_SOURCE_ROOT"), _i);
    ck_assert_msg(file_read(path, 1 << 24, &dump, NULL) == STATUS_OK, "%s is missing", path);
    sql_output(database(&server), dump.data);
    ck_assert_str_eq(sql_output(database(&server), "PRAGMA user_version"), formatted("%d", _i));
    buffer_clear(&dump);
    buffer_append_text(&dump, sql_output(database(&server), "SELECT id FROM plans"));
    ck_assert_uint_gt(dump.length, 2UL * HASH_TEXT_SIZE);

    server_launch(&server, NULL);
    for (char *rest = dump.data; rest != NULL;) {
        const Reply *plan = expect(200, api_get(&server, formatted("/v1/plans/%s?wait=600", strsep(&rest, "\n"))));
        ck_assert_int_gt(reply_count(plan, "/candidates"), 0);
        expect(200, api_get(&server, formatted("%s/export?format=megatron", plan_name(plan).path)));
    }
    ck_assert_int_ge(reply_count(api_get(&server, "/v1/plans?label=kept"), "/items"), 1);
    if (_i >= 2) {
        ck_assert_int_eq(reply_count(api_get(&server, "/v1/calibrations/lab/samples"), "/items"), 4);
        expect(200, api_post(&server, "/v1/estimates", calibrated_spec(0, "lab@1")));
        expect(201, lab_upload(&server, 0));
        ck_assert_double_eq(reply_number(lab_fit(&server), "/version"), 2);
    }
    ck_assert_str_eq(sql_output(database(&server), "PRAGMA integrity_check; PRAGMA user_version"),
                     formatted("ok\n%d", store_schema_version()));
    buffer_free(&dump);
    server_stop(&server);
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_loop_test(tests, a_database_from_a_newer_version_is_refused_untouched, 0, 2);
    tcase_add_test(tests, a_corrupt_read_only_or_foreign_file_is_refused_untouched);
    tcase_add_test(tests, a_second_service_on_one_database_is_refused);
    tcase_add_test(tests, while_another_process_holds_the_lock_writes_are_503_and_reads_go_on);
    tcase_add_loop_test(tests, on_a_full_disk_writes_are_507_and_reads_go_on, 0, 2);
    tcase_add_test(tests, a_backup_of_a_running_service_restores);
    tcase_add_loop_test(tests, a_populated_database_of_each_schema_version_opens_whole, 1, store_schema_version() + 1);
}
