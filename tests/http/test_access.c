#include <signal.h>
#include <string.h>
#include <unistd.h>

#include "http/state.h"
#include "support/wire.h"

static const char TOKENS[] = "# who may do what\r\nread reader-secret\r\n\nplan\tplanner-secret # a note\n"
                             "write writer-secret";

static Server start_with_tokens(void) {
    Server server = {0};
    server_launch(&server,
                  STRINGS("--token-file", server_write_file(&server, "tokens", TOKENS), "--log-level", "debug"));
    return server;
}

static long code_as(Server *server, const char *token, const Route *route) {
    char path[128] = "";
    for (size_t from = 0, to = 0; route->path[from] != '\0'; from++) {
        if (strchr("{}*", route->path[from]) == NULL) {
            path[to++] = route->path[from];
        }
    }
    server->token = token;
    return api_request(server, route->method, path, NULL, NULL, 0)->code;
}

/* The rule is stated here apart from the table, so that a row with the wrong scope fails. */
START_TEST(every_route_needs_the_scope_that_its_method_and_resource_call_for) {
    Server server = start_with_tokens();
    for (int i = 0; route_at(i) != NULL; i++) {
        const Route *route = route_at(i);
        bool guarded = strncmp(route->path, "/v1/", 4) == 0 || strcmp(route->path, "/metrics") == 0;
        bool reads = strcmp(route->method, "GET") == 0;
        bool writes = !reads && (strcmp(route->method, "POST") != 0 ||
                                 (strstr(route->path, "/calibrations") != NULL &&
                                  strstr(route->path, "/predict") == NULL && strstr(route->path, "/compar") == NULL));
        ck_assert_msg(guarded || reads, "%s", route->path);
        ck_assert_msg((code_as(&server, NULL, route) == 401) == guarded, "%s", route->path);
        ck_assert_msg((code_as(&server, "writer-secre", route) == 401) == guarded, "%s", route->path);
        ck_assert_msg((code_as(&server, "reader-secret", route) == 403) == !reads, "%s", route->path);
        ck_assert_msg((code_as(&server, "planner-secret", route) == 403) == writes, "%s", route->path);
        long code = code_as(&server, "writer-secret", route);
        ck_assert_msg(code != 401 && code != 403 && code < 500, "%s", route->path);
    }
    server.token = NULL;
    expect_text(reply_header_value(expect_problem(401, "", api_get(&server, "/v1/nothing")), "WWW-Authenticate"),
                "Bearer");
    server_stop(&server);
}
END_TEST

static void reload(Server *server, const char *tokens, const char *logged) {
    server_write_file(server, "tokens", tokens);
    kill(server->pid, SIGHUP);
    while (strstr(server_read_file(server, "log"), logged) == NULL) {
        usleep(5000);
    }
}

START_TEST(sighup_reloads_tokens_unless_the_file_is_wrong_and_none_is_logged) {
    Server server = start_with_tokens();
    server.token = "reader-secret";
    reload(&server, "read newer-secret\nswapped-secret read\n", "line 2 of");
    expect(200, api_get(&server, "/v1/models"));
    expect(422, api_get(&server, "/v1/models?token=reader-secret"));
    reload(&server, "read newer-secret\n", "\"reloaded\",\"what\":\"tokens\"");
    expect(401, api_get(&server, "/v1/models"));
    server.token = "newer-secret";
    expect(200, api_get(&server, "/v1/models"));
    ck_assert_int_eq(server_halt(&server, SIGTERM), 0);
    ck_assert_ptr_null(strstr(server_read_file(&server, "log"), "secret"));
    server_stop(&server);
}
END_TEST

static const Reply *get_with(Server *server, const char *header) {
    return api_request(server, "GET", "/v1/models", STRINGS(header), NULL, 0);
}

START_TEST(without_tokens_foreign_hosts_and_origins_are_refused) {
    Server server = server_start(STRINGS("--allow-host", "planner.internal"));
    for (const char *const *header =
             STRINGS("Host: rebound.example", "Host: localhost.example:80", "Host: 127.0.0.1.example",
                     "Origin: https://page.example", "Origin: null", "Origin: http://127.0.0.1:1");
         *header != NULL; header++) {
        expect_problem(403, "", get_with(&server, *header));
    }
    for (const char *const *header = STRINGS("Host: localhost:8080", "Host: [::1]:8080", "Host: Planner.Internal:80");
         *header != NULL; header++) {
        expect(200, get_with(&server, *header));
    }
    expect(200, get_with(&server, formatted("Origin: %s", server.url)));
    const char *spec = small_spec(0, NULL);
    expect(403, api_request(&server, "POST", "/v1/plans", STRINGS("Origin: https://page.example"), spec, strlen(spec)));
    ck_assert_int_eq(reply_count(api_get(&server, "/v1/plans"), "/items"), 0);
    server_stop(&server);
}
END_TEST

START_TEST(listed_origins_get_cors_headers_and_preflights_need_no_token) {
    Server server = {0};
    server_launch(&server, STRINGS("--cors-origin", "https://a.example,https://b.example/", "--token-file",
                                   server_write_file(&server, "tokens", TOKENS)));
    const Reply *preflight =
        expect(204, api_request(&server, "OPTIONS", "/v1/plans", STRINGS("Origin: https://b.example"), NULL, 0));
    ck_assert_str_eq(reply_header_value(preflight, "Access-Control-Allow-Origin"), "https://b.example");
    expect_text(reply_header_value(preflight, "Access-Control-Allow-Methods"), "POST");
    expect_text(reply_header_value(preflight, "Access-Control-Allow-Headers"), "Authorization");
    const Reply *refused = expect(401, get_with(&server, "Origin: https://a.example"));
    ck_assert_str_eq(reply_header_value(refused, "Access-Control-Allow-Origin"), "https://a.example");
    server.token = "reader-secret";
    const Reply *unlisted = expect(200, get_with(&server, "Origin: https://a.example.org"));
    ck_assert_ptr_null(reply_header_value(unlisted, "Access-Control-Allow-Origin"));
    ck_assert_str_eq(reply_header_value(unlisted, "Vary"), "Origin");
    server_stop(&server);
}
END_TEST

START_TEST(an_unsafe_or_mistaken_start_is_refused_before_the_database_is_made) {
    Server scratch = {0};
    const struct {
        const char *flag, *value, *complaint;
    } cases[] = {
        {"--listen", "0.0.0.0:0", "--allow-unauthenticated"},
        {"--listen", "127.0.0.1:99999", "HOST:PORT"},
        {"--token-file", server_write_file(&scratch, "empty", "# nobody\n"), "holds no token"},
        {"--token-file", server_path(&scratch, "absent"), "cannot open"},
        {"--tls-cert", "cert.pem", "both"},
    };
    const char *database = server_path(&scratch, "meshplan.db");
    for (size_t i = 0; i < sizeof cases / sizeof cases[0]; i++) {
        const Run *run = run_program(
            STRINGS("serve", "--db", database, "--listen", "127.0.0.1:0", cases[i].flag, cases[i].value), NULL);
        ck_assert_int_eq(run->exit_code, 2);
        expect_text(run->err.data, cases[i].complaint);
    }
    ck_assert_int_ne(access(database, F_OK), 0);
    server_stop(&scratch);
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_test(tests, every_route_needs_the_scope_that_its_method_and_resource_call_for);
    tcase_add_test(tests, sighup_reloads_tokens_unless_the_file_is_wrong_and_none_is_logged);
    tcase_add_test(tests, without_tokens_foreign_hosts_and_origins_are_refused);
    tcase_add_test(tests, listed_origins_get_cors_headers_and_preflights_need_no_token);
    tcase_add_test(tests, an_unsafe_or_mistaken_start_is_refused_before_the_database_is_made);
}
