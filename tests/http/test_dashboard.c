#include <string.h>

#include "meshplan/base/resources.h"
#include "support/api.h"

#define WEB_ROOT "src/dashboard/web/"

START_TEST(serves_the_page_under_a_strict_policy) {
    Server server = server_start(NULL);
    const Reply *page = expect(200, api_get(&server, "/"));
    expect_text(reply_header_value(page, "Content-Type"), "text/html");
    const char *policy = reply_header_value(page, "Content-Security-Policy");
    expect_text(policy, "default-src 'none'");
    ck_assert_ptr_null(strstr(policy, "unsafe"));
    const char *unchanged = formatted("If-None-Match: %s", reply_header_value(page, "ETag"));
    expect(304, api_request(&server, "GET", "/", STRINGS(unchanged), NULL, 0));
    server_stop(&server);
}
END_TEST

START_TEST(serves_its_own_files_to_anyone_and_no_others) {
    Server server = {0};
    server_launch(&server, STRINGS("--token-file", server_write_file(&server, "tokens", "read 0123456789abcdef\n")));
    expect(401, api_get(&server, "/v1/plans"));
    int served = 0;
    for (const Resource *file = resources; file->path != NULL; file++) {
        if (strncmp(file->path, WEB_ROOT, strlen(WEB_ROOT)) == 0) {
            const Reply *reply = expect(200, api_get(&server, formatted("/assets/%s", file->path + strlen(WEB_ROOT))));
            ck_assert_uint_eq(reply->body.length, file->length);
            ck_assert_str_ne(reply_header_value(reply, "Content-Type"), "application/octet-stream");
            served++;
        }
    }
    ck_assert_int_gt(served, 0);
    expect(404, api_get(&server, "/assets/absent.js"));
    expect(404, api_get(&server, "/assets/..%2F..%2F..%2Fschemas/openapi.json"));
    server_stop(&server);
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_test(tests, serves_the_page_under_a_strict_policy);
    tcase_add_test(tests, serves_its_own_files_to_anyone_and_no_others);
}
