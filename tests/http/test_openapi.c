/* The route table against the OpenAPI document. scripts/checks/40-openapi.sh checks real replies against it. */
#include <string.h>

#include "http/state.h"
#include "meshplan/base/text.h"
#include "support/suite.h"

static const json_t *resolve(const json_t *document, const json_t *parameter) {
    const char *reference = json_string_value(json_object_get(parameter, "$ref"));
    const json_t *shared = json_object_get(json_object_get(document, "components"), "parameters");
    return reference != NULL ? json_object_get(shared, strrchr(reference, '/') + 1) : parameter;
}

static void check_query(const json_t *document, const json_t *operation, const Route *route) {
    const json_t *parameters = json_object_get(operation, "parameters");
    const char *const *names = route->query != NULL ? route->query : QUERY(NULL);
    int described = 0;
    for (size_t i = 0; i < json_array_size(parameters); i++) {
        const json_t *parameter = resolve(document, json_array_get(parameters, i));
        const char *name = json_string_value(json_object_get(parameter, "name"));
        ck_assert_ptr_nonnull(name);
        if (strcmp(json_string_value(json_object_get(parameter, "in")), "query") == 0) {
            ck_assert_msg(text_find_name(names, name) >= 0, "%s does not take ?%s", route->path, name);
            described++;
        }
    }
    ck_assert_msg(names[described] == NULL, "%s %s has undescribed parameters", route->method, route->path);
}

START_TEST(every_route_is_described_and_every_operation_is_served) {
    json_t *document = http_openapi_document();
    ck_assert_ptr_nonnull(document);
    ck_assert_ptr_null(route_at(MAX_ROUTES));
    for (int i = 0; route_at(i) != NULL; i++) {
        const Route *route = route_at(i);
        json_t *operation = openapi_operation(document, route);
        if (operation == NULL) {
            ck_assert_msg(strncmp(route->path, "/v1/", 4) != 0, "%s %s is not described", route->method, route->path);
            continue;
        }
        check_query(document, operation, route);
        ck_assert_msg((json_object_get(operation, "requestBody") != NULL) == (route->body != BODY_NONE),
                      "%s %s and its description differ on a body", route->method, route->path);
        json_object_set_new(operation, "served", json_true());
    }
    const char *path = NULL;
    const char *method = NULL;
    json_t *item = NULL;
    json_t *operation = NULL;
    json_object_foreach(json_object_get(document, "paths"), path, item) {
        json_object_foreach(item, method, operation) {
            ck_assert_msg(!json_is_object(operation) || json_object_get(operation, "served") != NULL,
                          "%s %s has no route", method, path);
        }
    }
    json_decref(document);
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_test(tests, every_route_is_described_and_every_operation_is_served);
}
