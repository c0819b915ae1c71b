/* Clients that plan, poll, cancel, list and refit at once, on a cache and a store that are too small. For TSan too. */
#include <pthread.h>
#include <signal.h>
#include <string.h>

#include "meshplan/base/numbers.h"
#include "support/random.h"
#include "support/wire.h"

enum { CLIENTS = 6, ROUNDS = 120, SPECS = 12 };

typedef struct {
    Server server;
    Random random;
    pthread_t thread;
    int answered;
} Client;

static double step_times_s[SPECS];
static PlanName plans[SPECS];

static void check_plan(const Reply *reply, int variant) {
    const char *status = json_string_value(reply_find(reply, "/status"));
    if (status != NULL && strcmp(status, "done") == 0 && variant >= 0) {
        ck_assert_double_eq(reply_number(reply, "/candidates/0/step_time_s"), step_times_s[variant]);
    }
    ck_assert_msg(status == NULL || strcmp(status, "failed") != 0, "%.1000s", reply->body.data);
}

static const Reply *act(Client *client, int *variant) {
    Server *server = &client->server;
    const char *labels = formatted("\"labels\": [\"%d\"]", random_between(&client->random, 0, 3));
    switch (random_between(&client->random, 0, 11)) {
    case 0:
    case 1:
        return api_post(server, "/v1/plans?wait=600", small_spec(*variant, labels));
    case 2:
    case 3:
        return api_post(server, "/v1/plans?wait=0.001", small_spec(*variant, NULL));
    case 4:
        return api_get(server, formatted("%s?wait=600", plans[*variant].path));
    case 5:
        return api_get(server, formatted("%s/latest", plans[*variant].path));
    case 6:
    case 7:
        return api_delete(server, plans[*variant].path);
    case 8:
        return api_get(server, *variant % 2 ? "/v1/plans?status=running" : "/metrics");
    case 9:
        *variant = -1;
        return api_post(server, "/v1/plans?wait=0", calibrated_spec(random_between(&client->random, 0, 1), "lab"));
    case 10:
        return *variant % 2 ? lab_fit(server) : lab_upload(server, random_between(&client->random, 1, 1000));
    default:
        kill(server->pid, SIGHUP);
        return api_post(server, "/v1/estimates", calibrated_spec(*variant, "lab"));
    }
}

static void *run_client(void *argument) {
    Client *client = argument;
    for (int round = 0; round < ROUNDS; round++) {
        int variant = random_between(&client->random, 0, SPECS - 1);
        const Reply *reply = act(client, &variant);
        ck_assert_msg((reply->code >= 200 && reply->code < 300) || reply->code == 404, "%ld: %.1000s", reply->code,
                      buffer_text(&reply->body));
        check_plan(reply, variant);
        client->answered++;
    }
    api_disconnect(&client->server);
    return NULL;
}

START_TEST(every_answer_is_right_under_contention) {
    Server server = {.token = "w"};
    server_launch(&server, STRINGS("--workers", "3", "--plan-cache-mib", "0.03", "--plan-store-mib", "0.08",
                                   "--token-file", server_write_file(&server, "tokens", "write w")));
    lab_create(&server);
    lab_upload(&server, 0);
    lab_fit(&server);
    for (int i = 0; i < SPECS; i++) {
        const Reply *plan = expect(200, api_post(&server, "/v1/plans?wait=600", small_spec(i, NULL)));
        plans[i] = plan_name(plan);
        step_times_s[i] = reply_number(plan, "/candidates/0/step_time_s");
    }
    Client clients[CLIENTS];
    for (int i = 0; i < CLIENTS; i++) {
        clients[i] = (Client){.server = server, .random = {(uint64_t)i + 1}};
        clients[i].server.curl = NULL;
        ck_assert_int_eq(pthread_create(&clients[i].thread, NULL, run_client, &clients[i]), 0);
    }
    for (int i = 0; i < CLIENTS; i++) {
        pthread_join(clients[i].thread, NULL);
        ck_assert_int_eq(clients[i].answered, ROUNDS);
    }
    ck_assert_double_eq(metric_value(&server, "meshplan_waiters"), 0);
    server_stop(&server);
}
END_TEST

/* Whatever state the signal finds them in, long polls get an answer and the process ends well. */
START_TEST(sigterm_amid_searches_and_long_polls_loses_no_plan) {
    enum { PLANS = 8 };
    static const char SPEC[] =
        "{\"model\": \"llama-3.1-70b\", \"cluster\": {\"device\": \"h100-sxm-80gb\", \"devices\": 64},"
        " \"training\": {\"seq_len\": 4096, \"global_batch\": %d}}";
    Server server = server_start(STRINGS("--workers", "1"));
    int polls[PLANS];
    for (int i = 0; i < PLANS; i++) {
        plans[i] = plan_name(api_post(&server, "/v1/plans?wait=0", formatted(SPEC, 64 * (i + 1))));
    }
    for (int i = 0; i < PLANS; i++) {
        polls[i] = wire_get(&server, formatted("%s?wait=300", plans[i].path));
    }
    const char *answered = "meshplan_http_requests_total{method=\"GET\",route=\"/v1/plans/{id}\",code=\"200\"}";
    int arrived = 0;
    while (arrived < PLANS) {
        arrived = max_int(0, (int)metric_value(&server, answered));
        arrived += (int)metric_value(&server, "meshplan_waiters");
    }
    ck_assert_int_eq(server_halt(&server, SIGTERM), 0);
    for (int i = 0; i < PLANS; i++) {
        expect_text(wire_finish(polls[i]), "HTTP/1.1 200");
    }
    server_launch(&server, NULL);
    for (int i = 0; i < PLANS; i++) {
        ck_assert_str_eq(reply_string(api_get(&server, formatted("%s?wait=300", plans[i].path)), "/status"), "done");
    }
    server_stop(&server);
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_test(tests, every_answer_is_right_under_contention);
    tcase_add_test(tests, sigterm_amid_searches_and_long_polls_loses_no_plan);
}
