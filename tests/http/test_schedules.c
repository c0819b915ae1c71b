#include <math.h>
#include <string.h>

#include "meshplan/base/numbers.h"
#include "support/api.h"

#define SMALL_1F1B JSON({"schedule" : "1f1b", "pp" : 2, "microbatches" : 3, "p2p" : 0.5})
#define JOB_KEYS                                                                                                       \
    "\"model\": \"llama-3.1-8b\", \"cluster\": {\"device\": \"h100-sxm-80gb\", \"devices\": 16}, "                     \
    "\"training\": {\"framework\": \"generic\", \"seq_len\": 4096, \"global_batch\": 64}"

static const Reply *simulate(Server *server, const char *query, const char *body) {
    return expect(200, api_post(server, formatted("/v1/schedules%s", query), body));
}

static int occurrences(const Reply *reply, const char *needle) {
    int count = 0;
    for (const char *at = buffer_text(&reply->body); (at = strstr(at, needle)) != NULL; at++) {
        count++;
    }
    return count;
}

START_TEST(a_step_has_its_ops_transfers_and_totals) {
    Server server = server_start(NULL);
    const Reply *reply = simulate(&server, "", SMALL_1F1B);
    ck_assert_double_eq(reply_number(reply, "/makespan"), 14);
    ck_assert_double_eq(reply_number(reply, "/bubble_time"), 5);
    ck_assert_double_eq_tol(reply_number(reply, "/bubble_ratio"), 5.0 / 14, 1e-11);
    ck_assert_double_eq_tol(reply_number(reply, "/throughput"), 3.0 / 14, 1e-11);
    ck_assert_double_eq(reply_number(reply, "/devices/0/idle"), 5);
    ck_assert_double_eq(reply_number(reply, "/devices/0/peak_activations"), 2);
    ck_assert_int_eq(reply_count(reply, "/devices/1/ops"), 6);
    ck_assert_int_eq(occurrences(reply, "{\"kind\":\"B\",\"stage\":1,\"microbatch\":0,\"start\":2.5,\"end\":4.5}"), 1);
    ck_assert_int_eq(reply_count(reply, "/transfers"), 6);
    ck_assert_int_eq(occurrences(reply, "{\"kind\":\"gradient\",\"microbatch\":0,\"from_stage\":1,\"to_stage\":0,"
                                        "\"from_device\":1,\"to_device\":0,\"start\":4.5,\"end\":5}"),
                     1);
    server_stop(&server);
}
END_TEST

START_TEST(times_read_back_in_any_unit) {
    static const double UNITS[] = {1e-14, 1e-6, 0.1, 1e4, 1e9, 1e14};
    Server server = server_start(NULL);
    for (int i = 0; i < COUNT_OF(UNITS); i++) {
        const Reply *reply = simulate(
            &server, "",
            formatted(
                "{\"pp\": 4, \"microbatches\": 8, \"forward\": %g, \"backward_input\": %g, \"backward_weight\": 0}",
                UNITS[i], 2 * UNITS[i]));
        ck_assert_double_eq_tol(reply_number(reply, "/makespan") / UNITS[i], 33, 1e-9);
    }
    server_stop(&server);
}
END_TEST

START_TEST(costs_may_differ_by_device_and_by_link) {
    Server server = server_start(NULL);
    const Reply *reply = simulate(&server, "", JSON({
        "schedule" : "zb-v",
        "pp" : 3,
        "microbatches" : 1,
        "forward" : [ 2, 4, 6 ],
        "backward_input" : 0,
        "backward_weight" : 0,
        "p2p" : [ 10, 100, 1000 ]
    }));
    ck_assert_double_eq(reply_number(reply, "/makespan"), 12 + 4 * 110);
    ck_assert_double_eq(reply_number(reply, "/devices/1/busy"), 4);
    ck_assert_double_eq(reply_number(reply, "/devices/0/stages/1"), 5);
    ck_assert_int_eq(reply_count(reply, "/transfers"), 8);
    reply = simulate(&server, "", JSON({"pp" : 2, "microbatches" : 1, "seq_splits" : 4, "p2p" : 3}));
    ck_assert_double_eq(reply_number(reply, "/transfers/0/end"), 0.25 + 3);
    ck_assert_double_eq(reply_number(reply, "/devices/1/ops/4/piece"), 3);
    server_stop(&server);
}
END_TEST

START_TEST(at_a_time_each_micro_batch_is_somewhere) {
    Server server = server_start(NULL);
    const Reply *reply = simulate(&server, "?at=3", SMALL_1F1B);
    ck_assert_str_eq(reply_string(reply, "/at/microbatches/0/state"), "backward");
    ck_assert(reply_bool(reply, "/at/microbatches/0/running"));
    ck_assert_str_eq(reply_string(reply, "/at/microbatches/1/state"), "forward");
    ck_assert_double_eq(reply_number(reply, "/at/microbatches/1/stage"), 1);
    ck_assert(!reply_bool(reply, "/at/microbatches/1/running"));
    ck_assert_str_eq(reply_string(reply, "/at/microbatches/2/state"), "pending");
    ck_assert_str_eq(reply_string(simulate(&server, "?at=7", SMALL_1F1B), "/at/microbatches/0/state"), "complete");

    /* The sum of tenths is a little over the makespan that the reply shows. */
    const char *tenths =
        JSON({"pp" : 1, "microbatches" : 1, "forward" : 0.1, "backward_input" : 0.2, "backward_weight" : 0});
    ck_assert_str_eq(reply_string(simulate(&server, "?at=0.3", tenths), "/at/microbatches/0/state"), "complete");
    server_stop(&server);
}
END_TEST

START_TEST(the_text_grid_lines_up_and_wraps) {
    Server server = server_start(NULL);
    const Reply *reply = simulate(&server, "?format=text&at=3", JSON({"pp" : 2, "microbatches" : 3}));
    ck_assert_str_eq(reply_header_value(reply, "Content-Type"), "text/plain; charset=utf-8");
    ck_assert_int_eq(occurrences(reply, "device 0   F0 F1 .  .  B0 -  F2 B1 -  .  B2 -\n"
                                        "device 1   .  F0 B0 -  F1 B1 -  F2 B2 -  .  .\n"),
                     1);
    ck_assert_int_eq(occurrences(reply, "micro-batch 1: forward at stage 1 on device 1, waiting for F1\n"), 1);

    /* An op that is far shorter than a column still shows. */
    reply = simulate(&server, "?format=text&width=40",
                     JSON({"schedule" : "zb-1p", "pp" : 2, "microbatches" : 9, "backward_weight" : 1e-9}));
    ck_assert_int_gt(occurrences(reply, "device 0 "), 1);
    for (int i = 0; i < 9; i++) {
        ck_assert_int_eq(occurrences(reply, formatted(" W%d", i)), 2);
    }
    server_stop(&server);
}
END_TEST

START_TEST(the_chart_shows_every_op_and_needs_no_style_or_script) {
    Server server = server_start(NULL);
    const Reply *reply =
        simulate(&server, "?format=svg&at=2", JSON({"schedule" : "zb-v", "pp" : 4, "microbatches" : 8}));
    ck_assert_str_eq(reply_header_value(reply, "Content-Type"), "image/svg+xml");
    ck_assert_int_eq(occurrences(reply, "<rect class=\"weight\""), 64);
    ck_assert_int_eq(occurrences(reply, "<path class=\"memory\""), 4);
    ck_assert_int_eq(occurrences(reply, "<path class=\"at\""), 1);
    ck_assert_int_eq(occurrences(reply, "style") + occurrences(reply, "script") + occurrences(reply, "nan"), 0);
    reply = simulate(&server, "?format=svg", JSON({"pp" : 16, "microbatches" : 1000}));
    ck_assert_uint_lt(reply->body.length, 2000000);
    server_stop(&server);
}
END_TEST

START_TEST(slices_of_the_trace_never_overlap) {
    Server server = server_start(NULL);
    const Reply *reply = simulate(&server, "?format=chrome",
                                  JSON({"schedule" : "zb-2p", "pp" : 3, "microbatches" : 7, "forward" : 0.3333333}));
    long long free_at_ns[4] = {0};
    int slices = 0;
    size_t index = 0;
    json_t *event = NULL;
    json_array_foreach(reply_find(reply, "/traceEvents"), index, event) {
        int process = 0;
        double start = 0;
        double length = 0;
        if (json_unpack(event, "{s:i, s:F, s:F}", "pid", &process, "ts", &start, "dur", &length) == 0) {
            ck_assert_int_ge(llround(start * 1e3), free_at_ns[process]);
            free_at_ns[process] = llround(start * 1e3) + llround(length * 1e3);
            slices++;
        }
    }
    ck_assert_int_eq(slices, 63);
    ck_assert_int_eq(occurrences(reply, "flow_out"), 35);
    server_stop(&server);
}
END_TEST

START_TEST(a_job_is_drawn_as_it_is_priced) {
    Server server = server_start(NULL);
    const char *spec = "{" JOB_KEYS ", \"strategy\": {\"pp\": 4, \"schedule\": \"zb-v\"}}";
    const Reply *estimate = expect(200, api_post(&server, "/v1/estimates", spec));
    const Reply *reply = simulate(&server, "", spec);
    double step_time_s = reply_number(estimate, "/step_time_s");
    ck_assert_double_eq_tol(reply_number(reply, "/step_time_s"), step_time_s, 1e-6 * step_time_s);
    ck_assert_double_le(reply_number(reply, "/makespan"), step_time_s);
    ck_assert_double_gt(reply_number(reply, "/makespan"), 0.8 * step_time_s);
    ck_assert_double_eq(reply_number(reply, "/microbatches"), 16);
    ck_assert_double_gt(reply_number(reply, "/devices/1/peak_activation_bytes"), 1e9);
    ck_assert_double_lt(reply_number(reply, "/devices/1/peak_activation_bytes"),
                        reply_number(estimate, "/memory/pp_ranks/1/peak_allocated_bytes"));
    ck_assert_int_eq(reply_count(simulate(&server, "?microbatches=2", spec), "/devices/0/ops"), 12);
    expect_problem(422, "?microbatches", api_post(&server, "/v1/schedules?microbatches=100000", spec));
    expect_problem(422, "/strategy", api_post(&server, "/v1/schedules", "{" JOB_KEYS "}"));
    server_stop(&server);
}
END_TEST

START_TEST(a_plans_candidate_is_drawn) {
    Server server = server_start(NULL);
    const Reply *plan =
        expect(200, api_post(&server, "/v1/plans?wait=120",
                             "{" JOB_KEYS ", \"search\": {\"pp\": 2, \"top\": 2, \"schedule\": \"1f1b\"}}"));
    const char *id = reply_string(plan, "/id");
    const Reply *reply = expect(200, api_get(&server, formatted("/v1/plans/%s/schedule?candidate=1", id)));
    ck_assert_int_eq(reply_count(reply, "/devices"), 2);
    ck_assert_double_eq_tol(reply_number(reply, "/step_time_s") / reply_number(plan, "/candidates/1/step_time_s"), 1,
                            1e-6);
    ck_assert_int_eq(
        occurrences(expect(200, api_get(&server, formatted("/v1/plans/%s/schedule?format=svg", id))), "</svg>"), 1);
    expect(404, api_get(&server, formatted("/v1/plans/%s/schedule?candidate=2", id)));
    expect(404, api_get(&server, "/v1/plans/unknown/schedule"));
    server_stop(&server);
}
END_TEST

START_TEST(an_impossible_request_names_its_rule) {
    static const char *const CASES[][3] = {
        {JSON({"pp" : 0, "microbatches" : 4}), "/pp", "from 1 to 128"},
        {JSON({"pp" : 4}), "/microbatches", "required"},
        {JSON({"pp" : 4, "microbatches" : 1e12}), "/microbatches", "from 1 to"},
        {JSON({"pp" : 128, "microbatches" : 100000}), "/microbatches", "at most 1562 micro-batches"},
        {JSON({"pp" : 4, "micro_batches" : 4}), "/micro_batches", "did you mean"},
        {JSON({"schedule" : "zb-v", "pp" : 4, "vpp" : 3, "microbatches" : 8}), "/vpp", "must be 2"},
        {JSON({"schedule" : "dualpipe-v", "pp" : 4, "microbatches" : 4}), "/microbatches", "at least 2 * pp - 1"},
        {JSON({"pp" : 4, "microbatches" : 8, "max_activations" : 2}), "/max_activations", "fixed order"},
        {JSON({"pp" : 4, "microbatches" : 8, "forward" : [ 1, 2 ]}), "/forward", "2 costs for 4 devices"},
        {JSON({"pp" : 2, "microbatches" : 8, "p2p" : [ 1, -1 ]}), "/p2p/1", "from 0"},
        {JSON({"pp" : 2, "microbatches" : 8, "forward" : 0, "backward_input" : 0, "backward_weight" : 0}), "/forward",
         "no time"},
        {"[]", "", "an object"},
    };
    Server server = server_start(NULL);
    for (int i = 0; i < COUNT_OF(CASES); i++) {
        const Reply *reply = expect_problem(422, CASES[i][1], api_post(&server, "/v1/schedules", CASES[i][0]));
        ck_assert_msg(occurrences(reply, CASES[i][2]) > 0, "%s", buffer_text(&reply->body));
    }
    expect_problem(422, "?format", api_post(&server, "/v1/schedules?format=png", SMALL_1F1B));
    expect_problem(422, "?at", api_post(&server, "/v1/schedules?at=-1", SMALL_1F1B));
    expect(400, api_post(&server, "/v1/schedules", "{"));
    server_stop(&server);
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_test(tests, a_step_has_its_ops_transfers_and_totals);
    tcase_add_test(tests, times_read_back_in_any_unit);
    tcase_add_test(tests, costs_may_differ_by_device_and_by_link);
    tcase_add_test(tests, at_a_time_each_micro_batch_is_somewhere);
    tcase_add_test(tests, the_text_grid_lines_up_and_wraps);
    tcase_add_test(tests, the_chart_shows_every_op_and_needs_no_style_or_script);
    tcase_add_test(tests, slices_of_the_trace_never_overlap);
    tcase_add_test(tests, a_job_is_drawn_as_it_is_priced);
    tcase_add_test(tests, a_plans_candidate_is_drawn);
    tcase_add_test(tests, an_impossible_request_names_its_rule);
}
