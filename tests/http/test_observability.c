#include <signal.h>
#include <string.h>
#include <unistd.h>

#include "meshplan/base/log.h"
#include "support/wire.h"

START_TEST(every_log_line_is_json_and_a_request_is_found_by_its_id) {
    Server server = server_start(NULL);
    const Reply *named = api_request(&server, "GET", "/v1/%22%5C%0A%FF", STRINGS("X-Request-Id: job-17"), NULL, 0);
    ck_assert_str_eq(reply_header_value(named, "X-Request-Id"), "job-17");
    const Reply *renamed = api_request(&server, "GET", "/v1/models", STRINGS("X-Request-Id: \"a b\""), NULL, 0);
    const char *given_id = reply_header_value(renamed, "X-Request-Id");
    ck_assert_uint_eq(strspn(given_id, "0123456789abcdef"), 16);
    expect(200, api_get(&server, "/healthz"));
    server_halt(&server, SIGTERM);

    const char *log = server_read_file(&server, "log");
    expect_text(log, "\"request_id\":\"job-17\",\"method\":\"GET\",\"path\":\"/v1/\\\"\\\\ ?\",\"status\":404");
    expect_text(log, given_id);
    ck_assert_ptr_null(strstr(log, "/healthz"));
    for (const char *line = log; *line != '\0'; line = strchr(line, '\n') + 1) {
        json_t *entry = json_loadb(line, strcspn(line, "\n"), 0, NULL);
        ck_assert_int_eq(json_unpack(entry, "{s:s, s:s, s:s}", "time", &(const char *){NULL}, "level",
                                     &(const char *){NULL}, "message", &(const char *){NULL}),
                         0);
        json_decref(entry);
    }
    server_stop(&server);
}
END_TEST

START_TEST(a_log_that_nobody_reads_stalls_nobody) {
    int ends[2];
    int real_stderr = dup(STDERR_FILENO);
    ck_assert_int_eq(pipe(ends), 0);
    signal(SIGPIPE, SIG_IGN);
    dup2(ends[1], STDERR_FILENO);
    log_start(LOG_LEVEL_INFO);
    for (int i = 0; i < 20000; i++) {
        LOG(LOG_LEVEL_INFO, "unread", LOG_NUMBER("line", i));
    }
    close(ends[0]);
    log_stop();
    dup2(real_stderr, STDERR_FILENO);
    ck_assert_uint_gt(log_dropped_lines(), 0);
}
END_TEST

START_TEST(metrics_count_by_route_pattern_and_code) {
    Server server = server_start(NULL);
    expect(200, api_post(&server, "/v1/plans?wait=300", small_spec(0, NULL)));
    expect(200, api_post(&server, "/v1/plans", small_spec(0, NULL)));
    expect(404, api_get(&server, "/v1/plans/one"));
    expect(404, api_get(&server, "/v1/plans/two"));
    ck_assert_double_eq(
        metric_value(&server, "meshplan_http_requests_total{method=\"GET\",route=\"/v1/plans/{id}\",code=\"404\"}"), 2);
    ck_assert_double_eq(metric_value(&server, "meshplan_plan_requests_total{cache=\"hit\"}"), 1);
    ck_assert_double_eq(metric_value(&server, "meshplan_plan_requests_total{cache=\"miss\"}"), 1);
    ck_assert_double_eq(metric_value(&server, "meshplan_search_duration_seconds_bucket{le=\"+Inf\"}"), 1);
    ck_assert_double_eq(metric_value(&server, "meshplan_database_up"), 1);
    ck_assert_double_eq(metric_value(&server, "meshplan_http_connections"), 1); /* so all were kept alive */
    server_stop(&server);
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_test(tests, every_log_line_is_json_and_a_request_is_found_by_its_id);
    tcase_add_test(tests, a_log_that_nobody_reads_stalls_nobody);
    tcase_add_test(tests, metrics_count_by_route_pattern_and_code);
}
