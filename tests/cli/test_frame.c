#include <signal.h>
#include <stdlib.h>

#include "support/wire.h"

static void expect_run(const char *const *arguments, int exit_code, const char *said) {
    const Run *run = run_program(arguments, NULL);
    expect_text(exit_code == 0 ? run->out.data : run->err.data, said);
    ck_assert_int_eq(run->exit_code, exit_code);
}

START_TEST(help_and_version_succeed) {
    expect_run(STRINGS("--version"), 0, "meshplan " MESHPLAN_VERSION "\n");
    expect_run(STRINGS("--help"), 0, "Exit codes");
    expect_run(STRINGS("help", "backup"), 0, "Usage: meshplan backup [OPTION...] DESTINATION");
    expect_run(STRINGS("serve", "--no-such-flag", "-h"), 0, "[MESHPLAN_TOKEN_FILE]");
}
END_TEST

START_TEST(a_mistake_is_named_and_exits_with_2) {
    expect_run(STRINGS(NULL), 2, "Usage:");
    expect_run(STRINGS("srve"), 2, "did you mean serve?");
    expect_run(STRINGS("serve", "--worker=2"), 2, "did you mean --workers?");
    expect_run(STRINGS("serve", "--workers", "0"), 2, "--workers must be from 1 to 256");
    expect_run(STRINGS("serve", "--workers", "1.5"), 2, "whole number");
    expect_run(STRINGS("serve", "--db", "--workers", "1"), 2, "--db needs a value");
    expect_run(STRINGS("serve", "--log-level", "loud"), 2, "debug, info, warning, error");
    expect_run(STRINGS("serve", "extra"), 2, "does not expect \"extra\"");
    expect_run(STRINGS("backup"), 2, "needs DESTINATION");
    setenv("MESHPLAN_MAX_QUEUE", "many", 1);
    expect_run(STRINGS("serve"), 2, "MESHPLAN_MAX_QUEUE must be a whole number");
}
END_TEST

START_TEST(a_flag_beats_its_variable) {
    setenv("MESHPLAN_WORKERS", "3", 1);
    setenv("MESHPLAN_MAX_QUEUE", "7", 1);
    Server server = server_start(STRINGS("--max-queue=9"));
    ck_assert_double_eq(metric_value(&server, "meshplan_workers"), 3);
    ck_assert_double_eq(metric_value(&server, "meshplan_work_queue_limit"), 9);
    server_stop(&server);
}
END_TEST

START_TEST(the_health_probe_follows_the_service) {
    Server server = server_start(NULL);
    expect_run(STRINGS("health", "--server", server.url), 0, "ready");
    expect_run(STRINGS("serve", "--db", ":memory:", "--listen", formatted("127.0.0.1:%d", server.port)), 1, "in use");
    /* Stopped, not ended: the port stays ours. */
    kill(server.pid, SIGSTOP);
    expect_run(STRINGS("health", "--live", "--timeout", "0.1", "--server", server.url), 1, "no answer");
    kill(server.pid, SIGCONT);
    server_stop(&server);
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_test(tests, help_and_version_succeed);
    tcase_add_test(tests, a_mistake_is_named_and_exits_with_2);
    tcase_add_test(tests, a_flag_beats_its_variable);
    tcase_add_test(tests, the_health_probe_follows_the_service);
}
