/* Plans in flight. The one worker is parked, so they stay in flight until a test says otherwise. */
#include <unistd.h>

#include "support/embedded.h"
#include "support/wire.h"

static Embedded embedded;
static Server *const server = &embedded.server;

static PlanName start_with_a_queued_plan(void) {
    embedded_start(&embedded);
    embedded_park_worker(&embedded);
    return plan_name(expect(202, api_post(server, "/v1/plans?wait=0", small_spec(0, NULL))));
}

static int long_poll(const PlanName *plan) {
    return wire_get(server, formatted("%s?wait=600", plan->path));
}

START_TEST(identical_requests_share_one_search_and_busy_workers_block_nothing_quick) {
    embedded_prepare(&embedded);
    PlanName plan = start_with_a_queued_plan();
    const Reply *second = expect(202, api_post(server, "/v1/plans?wait=0.02", small_spec(0, "\"labels\": [\"x\"]")));
    ck_assert_str_eq(reply_header_value(second, "Location"), plan.path);
    ck_assert_str_eq(reply_header_value(second, "X-Plan-Cache"), "hit");
    ck_assert_str_eq(reply_string(expect(200, api_get(server, plan.path)), "/status"), "queued");
    ck_assert_int_eq(reply_count(api_get(server, "/v1/plans?status=queued"), "/items"), 1);
    ck_assert_int_eq(reply_count(api_get(server, "/v1/plans?status=running"), "/items"), 0);
    expect(200, api_post(server, "/v1/estimates", small_spec(0, NULL)));

    embedded_release_worker(&embedded);
    const Reply *done = expect(200, api_get(server, formatted("%s?wait=600", plan.path)));
    ck_assert_str_eq(reply_string(done, "/status"), "done");
    ck_assert_str_eq(reply_string(done, "/labels/0"), "x");
    ck_assert_double_eq(metric_value(server, "meshplan_search_duration_seconds_count"), 1);
    embedded_stop(&embedded);
}
END_TEST

START_TEST(a_thousand_long_polls_are_held_and_all_answered) {
    enum { POLLS = 1000 };
    embedded_prepare(&embedded);
    PlanName plan = start_with_a_queued_plan();
    int polls[POLLS];
    for (int i = 0; i < POLLS; i++) {
        polls[i] = long_poll(&plan);
    }
    await_metric(server, "meshplan_waiters", POLLS);
    embedded_release_worker(&embedded);
    for (int i = 0; i < POLLS; i++) {
        expect_text(wire_finish(polls[i]), "\"status\":\"done\"");
    }
    embedded_stop(&embedded);
}
END_TEST

START_TEST(cancelling_wakes_the_waiters_and_the_same_request_starts_again) {
    embedded_prepare(&embedded);
    PlanName plan = start_with_a_queued_plan();
    int poll = long_poll(&plan);
    await_metric(server, "meshplan_waiters", 1);
    ck_assert_str_eq(reply_string(expect(200, api_delete(server, plan.path)), "/status"), "cancelled");
    expect_text(wire_finish(poll), "\"status\":\"cancelled\"");
    ck_assert_double_eq(metric_value(server, "meshplan_work_queued{kind=\"search\"}"), 0);

    embedded_release_worker(&embedded);
    const Reply *again = expect(200, api_post(server, "/v1/plans?wait=600", small_spec(0, NULL)));
    ck_assert_str_eq(reply_header_value(again, "X-Plan-Cache"), "miss");
    ck_assert_str_eq(reply_string(again, "/status"), "done");
    embedded_stop(&embedded);
}
END_TEST

START_TEST(past_the_queue_or_the_waiters_the_refusal_says_when_to_retry) {
    embedded_prepare(&embedded);
    embedded.service_options.queue_limit = 1;
    embedded.service_options.waiter_limit = 1;
    PlanName plan = start_with_a_queued_plan();
    const Reply *refused = expect_problem(429, "", api_post(server, "/v1/plans", small_spec(1, NULL)));
    ck_assert_ptr_nonnull(reply_header_value(refused, "Retry-After"));
    ck_assert_int_eq(reply_count(api_get(server, "/v1/plans"), "/items"), 1);

    int poll = long_poll(&plan);
    await_metric(server, "meshplan_waiters", 1);
    expect_problem(429, "", api_get(server, formatted("%s?wait=600", plan.path)));
    expect(202, api_post(server, "/v1/plans?wait=600", small_spec(0, NULL)));

    close(poll);
    await_metric(server, "meshplan_waiters", 0);
    embedded_stop(&embedded);
}
END_TEST

START_TEST(a_result_that_cannot_be_stored_is_served_and_searched_again_after_a_restart) {
    embedded_prepare(&embedded);
    PlanName plan = start_with_a_queued_plan();
    sql_output(embedded.database, "CREATE TRIGGER refuse BEFORE UPDATE ON plan_documents"
                                  " BEGIN SELECT RAISE(FAIL, 'refused'); END");
    embedded_release_worker(&embedded);
    ck_assert_str_eq(reply_string(api_get(server, formatted("%s?wait=600", plan.path)), "/status"), "done");
    ck_assert_double_eq(metric_value(server, "meshplan_plan_store_failures_total"), 1);
    embedded_halt(&embedded);

    ck_assert_str_eq(sql_output(embedded.database, "DROP TRIGGER refuse; SELECT status FROM plans"), "queued");
    server_launch(server, NULL);
    ck_assert_int_gt(reply_count(api_get(server, formatted("%s?wait=600", plan.path)), "/candidates"), 0);
    server_stop(server);
}
END_TEST

START_TEST(a_wait_is_cut_to_the_longest_allowed) {
    embedded_prepare(&embedded);
    embedded.http_options.wait_limit_s = 0.05;
    PlanName plan = start_with_a_queued_plan();
    expect_text(wire_finish(wire_get(server, formatted("%s?wait=1e9", plan.path))), "\"status\":\"queued\"");
    embedded_stop(&embedded);
}
END_TEST

START_TEST(draining_answers_long_polls_and_the_next_start_resumes_the_plan) {
    embedded_prepare(&embedded);
    PlanName plan = start_with_a_queued_plan();
    int polls[] = {long_poll(&plan), long_poll(&plan)};
    await_metric(server, "meshplan_waiters", 2);
    service_drain(embedded.service);
    expect_text(wire_finish(polls[0]), "\"status\":\"queued\"");
    expect_problem(503, "", api_get(server, "/readyz"));
    expect_problem(503, "", api_post(server, "/v1/plans", small_spec(1, NULL)));
    expect(200, api_get(server, "/healthz"));
    embedded_halt(&embedded);
    expect_text(wire_finish(polls[1]), "HTTP/1.1 200");

    bool resumes = _i == 0;
    server_launch(server, resumes ? NULL : STRINGS("--no-resume"));
    if (resumes) {
        await_metric(server, "meshplan_searches_total{status=\"done\"}", 1);
    }
    ck_assert_str_eq(reply_string(api_get(server, plan.path), "/status"), resumes ? "done" : "cancelled");
    server_stop(server);
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_test(tests, identical_requests_share_one_search_and_busy_workers_block_nothing_quick);
    tcase_add_test(tests, a_thousand_long_polls_are_held_and_all_answered);
    tcase_add_test(tests, cancelling_wakes_the_waiters_and_the_same_request_starts_again);
    tcase_add_test(tests, past_the_queue_or_the_waiters_the_refusal_says_when_to_retry);
    tcase_add_test(tests, a_result_that_cannot_be_stored_is_served_and_searched_again_after_a_restart);
    tcase_add_test(tests, a_wait_is_cut_to_the_longest_allowed);
    tcase_add_loop_test(tests, draining_answers_long_polls_and_the_next_start_resumes_the_plan, 0, 2);
}
