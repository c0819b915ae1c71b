#include <poll.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

#include "support/wire.h"

static const char UPLOADS[] = "/v1/calibrations/lab/traces";

static int open_post(const Server *server, const char *path, const char *framing) {
    return wire_open(
        server, formatted("POST %s HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n%s\r\n\r\n", path, framing));
}

/* As Python's clients do: the whole body first, and only then a look at the reply. */
START_TEST(a_client_that_is_still_sending_gets_to_read_its_413) {
    static char chunk[1 << 20];
    Server server = server_start(STRINGS("--max-upload-mib", "8"));
    bool chunked = _i % 2;
    int client = open_post(&server, _i < 2 ? "/v1/plans" : UPLOADS,
                           chunked ? "Transfer-Encoding: chunked" : "Content-Length: 67108864");
    for (int i = 0; i < 64; i++) {
        ck_assert(wire_send(client, "100000\r\n", chunked ? 8 : 0) && wire_send(client, chunk, sizeof chunk) &&
                  wire_send(client, "\r\n", chunked ? 2 : 0));
    }
    wire_send(client, "0\r\n\r\n", chunked ? 5 : 0);
    const char *reply = wire_finish(client);
    expect_text(reply, "HTTP/1.1 413");
    expect_text(reply, _i < 2 ? "limit of 4 MiB" : "limit of 8 MiB");
    server_stop(&server);
}
END_TEST

START_TEST(a_declared_size_is_refused_before_any_of_it_is_sent) {
    Server server = server_start(NULL);
    expect_text(wire_finish(open_post(&server, "/v1/plans", "Content-Length: 1000000000000")), "HTTP/1.1 413");
    expect_text(wire_finish(open_post(&server, "/v1/nothing", "Content-Length: 9\r\nExpect: 100-continue")),
                "HTTP/1.1 404");
    server_stop(&server);
}
END_TEST

START_TEST(deep_nesting_and_absurd_values_are_refused) {
    static char nested[1 << 20];
    Server server = server_start(NULL);
    memset(nested, '[', sizeof nested - 1);
    expect_problem(400, "", api_post(&server, "/v1/plans", nested));
    expect_problem(422, "/strategy/tp",
                   api_post(&server, "/v1/estimates", small_spec(0, "\"strategy\": {\"tp\": 1e18}")));
    server_stop(&server);
}
END_TEST

/* Sends a byte every few milliseconds, never idle, until the server has something to say. */
static const char *trickle(int client) {
    while (poll(&(struct pollfd){.fd = client, .events = POLLIN}, 1, 40) == 0 && wire_send(client, "a", 1)) {
    }
    return wire_finish(client);
}

START_TEST(clients_that_trickle_or_say_nothing_are_cut_off) {
    Server server = server_start(STRINGS("--request-timeout", "0.5"));
    int silent = wire_open(&server, "");
    ck_assert_str_eq(trickle(wire_open(&server, "GET /healthz HTTP/1.1\r\nX-Slow: ")), "");
    ck_assert_str_eq(wire_finish(silent), "");
    /* A stalled machine can use up the time before the headers are read, and then there is no request to answer. */
    const char *reply = "";
    while (reply[0] == '\0') {
        reply = trickle(open_post(&server, "/v1/plans", "Content-Length: 1000000"));
    }
    expect_text(reply, "HTTP/1.1 408");
    server_stop(&server);
}
END_TEST

START_TEST(uploads_are_counted_and_one_that_vanishes_frees_its_place) {
    Server server = server_start(STRINGS("--max-uploads", "1", "--request-timeout", "3000"));
    int client = open_post(&server, UPLOADS, "Content-Length: 1000000");
    await_metric(&server, "meshplan_http_uploads", 1);
    expect_problem(429, "", api_post(&server, UPLOADS, "x"));
    wire_send(client, "half", 4);
    close(client);
    await_metric(&server, "meshplan_http_uploads", 0);

    for (int i = 0; i < 50; i++) {
        client = open_post(&server, "/v1/estimates", "Content-Length: 100");
        wire_send(client, "{", 1);
        close(client);
    }
    await_metric(&server, "meshplan_http_requests_total{method=\"POST\",route=\"/v1/estimates\",code=\"499\"}", 50);
    server_stop(&server);
}
END_TEST

START_TEST(past_the_connection_limit_a_client_is_told_so) {
    Server server = server_start(STRINGS("--max-connections", "3"));
    expect(200, api_get(&server, "/healthz"));
    int idle[] = {wire_open(&server, ""), wire_open(&server, "")};
    await_metric(&server, "meshplan_http_connections", 3);
    const char *reply = wire_finish(wire_get(&server, "/v1/models"));
    expect_text(reply, "HTTP/1.1 503");
    expect_text(reply, "Retry-After");
    close(idle[0]);
    close(idle[1]);
    await_metric(&server, "meshplan_http_connections", 1);
    expect_text(wire_finish(wire_get(&server, "/v1/models")), "HTTP/1.1 200");
    server_stop(&server);
}
END_TEST

START_TEST(sigterm_lets_a_request_that_has_begun_end) {
    Server server = server_start(STRINGS("--drain-timeout", "600"));
    const char *spec = small_spec(0, NULL);
    int client = open_post(&server, "/v1/estimates", formatted("Content-Length: %zu", strlen(spec)));
    await_metric(&server, "meshplan_http_requests_in_flight", 2);
    kill(server.pid, SIGTERM);
    while (api_get(&server, "/readyz")->code != 503) {
    }
    spec = small_spec(0, NULL);
    wire_send(client, spec, strlen(spec));
    expect_text(wire_finish(client), "\"step_time_s\"");
    server_stop(&server);
}
END_TEST

START_TEST(sigterm_does_not_wait_for_ever_for_a_stalled_one) {
    Server server = server_start(STRINGS("--drain-timeout", "0.05", "--request-timeout", "3000"));
    int client = open_post(&server, "/v1/estimates", "Content-Length: 100");
    await_metric(&server, "meshplan_http_requests_in_flight", 2);
    server_stop(&server);
    ck_assert_str_eq(wire_finish(client), "");
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_loop_test(tests, a_client_that_is_still_sending_gets_to_read_its_413, 0, 4);
    tcase_add_test(tests, a_declared_size_is_refused_before_any_of_it_is_sent);
    tcase_add_test(tests, deep_nesting_and_absurd_values_are_refused);
    tcase_add_test(tests, clients_that_trickle_or_say_nothing_are_cut_off);
    tcase_add_test(tests, uploads_are_counted_and_one_that_vanishes_frees_its_place);
    tcase_add_test(tests, past_the_connection_limit_a_client_is_told_so);
    tcase_add_test(tests, sigterm_lets_a_request_that_has_begun_end);
    tcase_add_test(tests, sigterm_does_not_wait_for_ever_for_a_stalled_one);
}
