#include <signal.h>
#include <stdio.h>
#include <string.h>

#include "support/wire.h"

static const char RESPELLED[] = "\xEF\xBB\xBF" JSON({
    "search" : {"micro_batch" : [1], "cp" : 1, "pp" : 1.0, "tp" : [ 2, 4 ], "top" : 2},
    "training" : {"global_batch" : 8.0, "seq_len" : 2.048e3, "framework" : "Megatron"},
    "cluster" : {"devices" : 8, "device" : "H100-SXM-80GB"},
    "model" : {"base" : "Llama-3.1-8B"}
});

START_TEST(specs_that_mean_the_same_share_a_plan_that_survives_a_restart) {
    Server server = server_start(NULL);
    const Reply *first = expect(200, api_post(&server, "/v1/plans?wait=300", small_spec(0, NULL)));
    PlanName plan = plan_name(first);
    ck_assert_str_eq(reply_header_value(first, "X-Plan-Cache"), "miss");
    ck_assert_str_eq(reply_header_value(first, "Location"), plan.path);
    ck_assert_str_eq(reply_string(first, "/status"), "done");
    ck_assert_double_eq(reply_number(first, "/progress"), 1);
    ck_assert_double_le(reply_number(first, "/candidates/0/step_time_s"),
                        reply_number(first, "/candidates/1/step_time_s"));

    const Reply *again = expect(200, api_post(&server, "/v1/plans", RESPELLED));
    ck_assert_str_eq(reply_header_value(again, "X-Plan-Cache"), "hit");
    ck_assert_str_eq(again->body.data, first->body.data);
    ck_assert_str_ne(reply_string(api_post(&server, "/v1/plans", small_spec(1, NULL)), "/id"), plan.id);

    ck_assert_int_eq(server_halt(&server, SIGTERM), 0);
    server_launch(&server, NULL);
    ck_assert_str_eq(expect(200, api_get(&server, plan.path))->body.data, first->body.data);
    ck_assert_str_eq(reply_header_value(api_post(&server, "/v1/plans", RESPELLED), "X-Plan-Cache"), "hit");
    server_stop(&server);
}
END_TEST

START_TEST(the_resolved_spec_and_a_candidate_can_be_sent_back) {
    Server server = server_start(NULL);
    const Reply *plan = expect(200, api_post(&server, "/v1/plans?wait=300", small_spec(0, NULL)));
    char text[8192] = "";
    json_dumpb(reply_find(plan, "/spec"), text, sizeof text - 1, 0);
    ck_assert_str_eq(reply_string(api_post(&server, "/v1/plans", text), "/id"), reply_string(plan, "/id"));

    memset(text, 0, sizeof text);
    json_dumpb(reply_find(plan, "/candidates/0/strategy"), text, sizeof text - 1, 0);
    const char *spec = small_spec(0, formatted("\"strategy\": %s", text));
    const Reply *estimate = expect(200, api_post(&server, "/v1/estimates", spec));
    ck_assert_double_eq(reply_number(estimate, "/step_time_s"), reply_number(plan, "/candidates/0/step_time_s"));
    ck_assert_ptr_null(reply_find(estimate, "/memory/pp_ranks/0/chunks"));
    ck_assert_int_eq(reply_count(api_post(&server, "/v1/estimates?detail=layers", spec), "/memory/pp_ranks/0/chunks"),
                     1);
    server_stop(&server);
}
END_TEST

START_TEST(a_poll_with_the_current_etag_gets_no_body) {
    Server server = server_start(NULL);
    PlanName plan = plan_name(expect(200, api_post(&server, "/v1/plans?wait=300", small_spec(0, NULL))));
    for (const char *const *path = STRINGS(plan.path, "/v1/plans", "/v1/models"); *path != NULL; path++) {
        const char *etag = reply_header_value(api_get(&server, *path), "ETag");
        const char *condition = formatted("If-None-Match: \"other\", W/%s", etag);
        const Reply *unchanged = expect(304, api_request(&server, "GET", *path, STRINGS(condition), NULL, 0));
        ck_assert_uint_eq(unchanged->body.length, 0);
        ck_assert_str_eq(reply_header_value(unchanged, "ETag"), etag);
        expect(200, api_request(&server, "GET", *path, STRINGS("If-None-Match: \"other\""), NULL, 0));
        ck_assert_uint_eq(expect(200, api_request(&server, "HEAD", *path, NULL, NULL, 0))->body.length, 0);
    }
    server_stop(&server);
}
END_TEST

START_TEST(labels_gather_on_one_plan_and_lists_page_and_filter) {
    Server server = server_start(NULL);
    PlanName plans[5];
    for (int i = 0; i < 5; i++) {
        const char *labels = i % 2 == 0 ? "\"labels\": [\"even\"]" : NULL;
        plans[i] = plan_name(expect(200, api_post(&server, "/v1/plans?wait=300", small_spec(i, labels))));
    }
    const Reply *relabelled = api_post(&server, "/v1/plans", small_spec(0, "\"labels\": {\"team\": \"a \\\"b\\\"\"}"));
    ck_assert_str_eq(reply_string(relabelled, "/id"), plans[0].id);
    ck_assert_int_eq(reply_count(relabelled, "/labels"), 2);
    ck_assert_int_eq(reply_count(api_get(&server, "/v1/plans?label=team%3Da%20%22b%22"), "/items"), 1);

    const Reply *page = expect(200, api_get(&server, "/v1/plans?label=even&status=done&limit=2"));
    ck_assert_str_eq(reply_string(page, "/items/0/id"), plans[4].id);
    ck_assert_str_eq(reply_string(page, "/items/1/id"), plans[2].id);
    ck_assert_str_eq(reply_string(page, "/items/0/model"), "llama-3.1-8b");
    ck_assert_double_eq(reply_number(page, "/items/0/best/mfu"),
                        reply_number(api_get(&server, plans[4].path), "/candidates/0/mfu"));
    page = api_get(&server, formatted("/v1/plans?label=even&limit=2&cursor=%s", reply_string(page, "/next_cursor")));
    ck_assert_int_eq(reply_count(page, "/items"), 1);
    ck_assert_int_eq(json_typeof(reply_find(page, "/next_cursor")), JSON_NULL);
    ck_assert_int_eq(reply_count(api_get(&server, "/v1/plans?status=failed"), "/items"), 0);
    ck_assert_int_eq(reply_count(api_get(&server, "/v1/plans?calibration=none"), "/items"), 0);

    expect(204, api_delete(&server, plans[0].path));
    expect_problem(404, "", api_get(&server, plans[0].path));
    expect_problem(404, "", api_delete(&server, plans[0].path));
    ck_assert_int_eq(reply_count(api_get(&server, "/v1/plans?label=even"), "/items"), 2);
    server_stop(&server);
}
END_TEST

START_TEST(a_repeated_request_never_gets_a_plan_that_has_since_changed) {
    Server server = server_start(NULL);
    char labelled[512];
    snprintf(labelled, sizeof labelled, "%s", small_spec(0, "\"labels\": [\"mine\"]"));
    PlanName plan = plan_name(expect(200, api_post(&server, "/v1/plans?wait=300", labelled)));
    for (int i = 0; i < 2; i++) {
        ck_assert_str_eq(reply_header_value(api_post(&server, "/v1/plans", labelled), "X-Plan-Cache"), "hit");
    }
    expect_problem(422, "?wait", api_post(&server, "/v1/plans?wait=-1", labelled));
    expect(204, api_delete(&server, plan.path));
    ck_assert_int_eq(reply_count(api_post(&server, "/v1/plans?wait=300", small_spec(0, NULL)), "/labels"), 0);
    ck_assert_int_eq(reply_count(api_post(&server, "/v1/plans", labelled), "/labels"), 1);
    server_stop(&server);
}
END_TEST

START_TEST(a_wrong_request_is_told_everything_that_is_wrong) {
    Server server = server_start(NULL);
    const Reply *reply = api_post(&server, "/v1/plans?wait=soon", JSON({
        "model" : "llama-3.1-8",
        "cluster" : {"device" : "h100-sxm-80gb", "devices" : -1},
        "training" : {"seqlen" : 1, "global_batch" : 8}
    }));
    for (const char *const *at = STRINGS("?wait", "/model", "/cluster/devices", "/training/seqlen"); *at != NULL;
         at++) {
        expect_problem(422, *at, reply);
    }
    ck_assert_str_eq(reply_string(reply, "/request_id"), reply_header_value(reply, "X-Request-Id"));
    expect_problem(400, "", api_post(&server, "/v1/plans", "{\"model\": "));
    expect_problem(400, "", api_post(&server, "/v1/estimates", ""));
    expect_problem(422, "?detail", api_post(&server, "/v1/estimates?detail=all", small_spec(0, NULL)));
    expect_text(reply_string(expect_problem(422, "?limt", api_get(&server, "/v1/plans?limt=1")), "/errors/0/hint"),
                "limit");
    expect_problem(422, "?limit", api_get(&server, "/v1/plans?limit=1&limit=2"));
    expect_problem(422, "?cursor", api_get(&server, "/v1/plans?cursor=1e300"));
    expect_problem(404, "", api_get(&server, "/v1/plans/%FF%00"));
    expect_text(reply_string(expect_problem(404, "", api_get(&server, "/v1/plan")), "/errors/0/hint"), "/v1/plans");
    ck_assert_str_eq(reply_header_value(expect_problem(405, "", api_put(&server, "/v1/plans", "{}")), "Allow"),
                     "POST, GET");
    server_stop(&server);
}
END_TEST

START_TEST(the_least_recently_used_plans_are_evicted) {
    Server server = server_start(STRINGS("--plan-store-mib", "0.05", "--plan-cache-mib", "0.03"));
    PlanName used = plan_name(expect(200, api_post(&server, "/v1/plans?wait=300", small_spec(0, NULL))));
    PlanName unused = plan_name(expect(200, api_post(&server, "/v1/plans?wait=300", small_spec(1, NULL))));
    for (int i = 2; i < 20; i++) {
        expect(200, api_get(&server, used.path));
        expect(200, api_post(&server, "/v1/plans?wait=300", small_spec(i, NULL)));
    }
    expect(200, api_get(&server, used.path));
    expect(404, api_get(&server, unused.path));
    ck_assert_double_le(metric_value(&server, "meshplan_plans_stored_bytes"), 0.05 * 1048576);
    ck_assert_double_le(metric_value(&server, "meshplan_plan_memory_cache_bytes"), 0.03 * 1048576);
    ck_assert_double_eq(
        metric_value(&server, "meshplan_plans_stored") + metric_value(&server, "meshplan_plans_evicted_total"), 20);
    server_stop(&server);
}
END_TEST

START_TEST(a_search_past_its_time_limit_fails_and_can_start_again) {
    Server server = server_start(STRINGS("--search-timeout", "1e-6"));
    expect_problem(413, "/search", api_post(&server, "/v1/plans?wait=300", small_spec(0, NULL)));
    const char *id = reply_string(api_get(&server, "/v1/plans?status=failed"), "/items/0/id");
    ck_assert_str_eq(reply_string(api_get(&server, formatted("/v1/plans/%s", id)), "/error/code"), "too_large");
    server_halt(&server, SIGTERM);
    server_launch(&server, NULL);
    const Reply *retried = expect(200, api_post(&server, "/v1/plans?wait=300", small_spec(0, NULL)));
    ck_assert_str_eq(reply_header_value(retried, "X-Plan-Cache"), "miss");
    ck_assert_str_eq(reply_string(retried, "/status"), "done");
    ck_assert_str_eq(reply_string(retried, "/id"), id);
    server_stop(&server);
}
END_TEST

START_TEST(a_running_search_shows_progress_and_stops_when_cancelled) {
    Server server = server_start(STRINGS("--workers", "1", "--search-timeout", "86400"));
    PlanName plan =
        plan_name(expect(202, api_post(&server, "/v1/plans?wait=0", JSON({
                             "model" : "deepseek-v3",
                             "cluster" : {"device" : "h100-sxm-80gb", "devices" : 2880},
                             "training" : {"framework" : "generic", "seq_len" : 32768, "global_batch" : 5760},
                             "search" : {"top" : 50}
                         }))));
    while (reply_number(api_get(&server, formatted("%s?wait=0.01", plan.path)), "/progress") == 0) {
    }
    ck_assert_str_eq(reply_string(api_get(&server, "/v1/plans?status=running"), "/items/0/id"), plan.id);
    ck_assert_str_eq(reply_string(expect(200, api_delete(&server, plan.path)), "/status"), "cancelled");
    await_metric(&server, "meshplan_work_running{kind=\"search\"}", 0);
    ck_assert_str_eq(reply_string(api_get(&server, plan.path), "/status"), "cancelled");
    ck_assert_double_eq(metric_value(&server, "meshplan_search_duration_seconds_count"), 0);
    server_stop(&server);
}
END_TEST

START_TEST(presets_come_in_pages) {
    Server server = server_start(STRINGS("--db", ":memory:"));
    expect_text(api_get(&server, "/v1/models")->body.data, "\"name\":\"deepseek-v3\"");
    const Reply *all = expect(200, api_get(&server, "/v1/devices"));
    const char *cursor = reply_string(api_get(&server, "/v1/devices?limit=2"), "/next_cursor");
    const Reply *rest = expect(200, api_get(&server, formatted("/v1/devices?cursor=%s", cursor)));
    ck_assert_int_eq(reply_count(rest, "/items"), reply_count(all, "/items") - 2);
    ck_assert_str_eq(reply_string(rest, "/items/0/name"), reply_string(all, "/items/2/name"));
    server_stop(&server);
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_test(tests, specs_that_mean_the_same_share_a_plan_that_survives_a_restart);
    tcase_add_test(tests, the_resolved_spec_and_a_candidate_can_be_sent_back);
    tcase_add_test(tests, a_poll_with_the_current_etag_gets_no_body);
    tcase_add_test(tests, labels_gather_on_one_plan_and_lists_page_and_filter);
    tcase_add_test(tests, a_repeated_request_never_gets_a_plan_that_has_since_changed);
    tcase_add_test(tests, a_wrong_request_is_told_everything_that_is_wrong);
    tcase_add_test(tests, the_least_recently_used_plans_are_evicted);
    tcase_add_test(tests, a_search_past_its_time_limit_fails_and_can_start_again);
    tcase_add_test(tests, a_running_search_shows_progress_and_stops_when_cancelled);
    tcase_add_test(tests, presets_come_in_pages);
}
