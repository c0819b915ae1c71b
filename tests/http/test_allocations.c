/*
 * Fails the service's first allocation in a request, then its second, and so on until the request needs no more. Each
 * time the client must get the right reply, "out of memory", a 202 or a closed connection; under ASan nothing may leak
 * either.
 */
#include <errno.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "support/embedded.h"
#include "support/wire.h"

/* The real allocator: a sanitizer's if there is one, else glibc's. */
void *__interceptor_malloc(size_t size) __attribute__((weak));
void *__interceptor_calloc(size_t count, size_t size) __attribute__((weak));
void *__interceptor_realloc(void *block, size_t size) __attribute__((weak));
void *__libc_malloc(size_t size);
void *__libc_calloc(size_t count, size_t size);
void *__libc_realloc(void *block, size_t size);

/* These run before a sanitizer has started. */
#define UNSANITIZED __attribute__((no_sanitize("address", "thread", "undefined")))

static atomic_long countdown; /* the allocation that takes it from 1 to 0 fails */
static _Thread_local bool is_client;

UNSANITIZED static bool fails(void) {
    if (is_client || countdown <= 0 || --countdown != 0) {
        return false;
    }
    errno = ENOMEM;
    return true;
}

UNSANITIZED void *malloc(size_t size) {
    return fails() ? NULL : (__interceptor_malloc != NULL ? __interceptor_malloc : __libc_malloc)(size);
}

UNSANITIZED void *calloc(size_t count, size_t size) {
    return fails() ? NULL : (__interceptor_calloc != NULL ? __interceptor_calloc : __libc_calloc)(count, size);
}

UNSANITIZED void *realloc(void *block, size_t size) {
    return fails() ? NULL : (__interceptor_realloc != NULL ? __interceptor_realloc : __libc_realloc)(block, size);
}

enum { TRIAL_COUNT = 18 };

static Embedded embedded;
static Server *const server = &embedded.server;

typedef struct {
    const char *method, *path, *body;
    const char *compared; /* the part of a successful reply that must not differ; NULL for a whole text */
    const char *undo;     /* a path to DELETE after each try */
    int stride;           /* of a request with thousands of allocations, every one in so many is failed */
} Trial;

static const Reply *ask(const Trial *trial) {
    return api_request(server, trial->method, trial->path, NULL, trial->body,
                       trial->body != NULL ? strlen(trial->body) : 0);
}

static void settle(const Trial *trial) {
    PoolLoad load;
    do {
        load = pool_load(service_pool(embedded.service));
    } while (load.queued[WORK_SEARCH] + load.running[WORK_SEARCH] > 0 && usleep(100) == 0);
    while (trial->undo != NULL && api_delete(server, trial->undo)->code != 404) {
    }
}

static json_t *outcome(const Trial *trial, const Reply *reply) {
    return trial->compared != NULL ? json_incref(reply_find(reply, trial->compared))
                                   : json_string(buffer_text(&reply->body));
}

static void run_trial(const Trial *trial) {
    ask(trial); /* an upload's first reply differs from the rest */
    settle(trial);
    const Reply *reply = ask(trial);
    long code = reply->code;
    json_t *expected = outcome(trial, reply);
    ck_assert_msg(expected != NULL && code < 500, "%s gave %ld", trial->path, code);
    settle(trial);
    int refusals = 0;
    for (long nth = 1, left = 0; left <= 0; nth += trial->stride > 0 ? trial->stride : 1) {
        countdown = nth;
        reply = ask(trial);
        left = atomic_exchange(&countdown, 0);
        bool refused = reply->code == 0 || reply->code == 202 ||
                       (reply->code >= 400 && strstr(reply->body.data, "out of memory") != NULL);
        json_t *got = outcome(trial, reply);
        if (!refused && (reply->code != code || !json_equal(got, expected))) {
            ck_abort_msg("%s with allocation %ld failing gave %ld: %.1000s", trial->path, nth, reply->code,
                         buffer_text(&reply->body));
        }
        json_decref(got);
        refusals += refused;
        settle(trial);
    }
    ck_assert_int_gt(refusals, 0);
    json_decref(expected);
}

START_TEST(a_failed_allocation_is_an_error_and_nothing_worse) {
    is_client = true;
    embedded_prepare(&embedded);
    embedded.service_options.database = ":memory:";
    embedded.service_options.memory_cache_bytes = 1;
    embedded_start(&embedded);
    lab_create(server);
    lab_upload(server, 0);
    lab_fit(server);
    char spec[512];
    char calibrated[512];
    char strategic[512];
    char latest_path[128];
    snprintf(strategic, sizeof strategic, "%s", small_spec(0, "\"strategy\": {\"tp\": 4}"));
    snprintf(spec, sizeof spec, "%s", small_spec(0, "\"labels\": [\"a label of some length\"]"));
    snprintf(calibrated, sizeof calibrated, "%s", calibrated_spec(0, "lab"));
    PlanName plan = plan_name(expect(200, api_post(server, "/v1/plans?wait=600", spec)));
    snprintf(latest_path, sizeof latest_path, "%s/latest", plan.path);
    const Trial trials[] = {
        {"POST", "/v1/estimates", calibrated, .compared = ""},
        {"POST", "/v1/estimates?detail=x", "{\"modle\": 1, \"cluster\": []}", .compared = "/errors"},
        {"POST", "/v1/plans?wait=600", spec, .compared = "/candidates", .undo = plan.path, .stride = 3},
        {"POST", "/v1/plans", spec, .compared = ""},
        {"GET", latest_path, .compared = ""},
        {"GET", "/v1/plans?status=done", .compared = ""},
        {"GET", "/v1/devices?limit=2", .compared = "", .stride = 5},
        {"POST", "/v1/schedules", JSON({"schedule" : "zb-v", "pp" : 2, "microbatches" : 4}), .compared = "",
         .stride = 3},
        {"POST", "/v1/admissions", strategic, .compared = "/env"},
        {"POST", "/v1/exports?format=slurm", strategic, .compared = NULL},
        {"POST", "/v1/imports", "N=2\ntorchrun a.py --num-layers $((N * 2)) --hidden-size 512 --num-attention-heads 8",
         .compared = ""},
        {"POST", "/v1/imports?format=mindformers",
         "a: &a {num_layers: 2, hidden_size: 512, num_heads: 8}\nmodel: {model_config: *a}\n", .compared = ""},
        {"GET", "/v1/calibrations/lab", .compared = "", .stride = 2},
        {"POST", "/v1/calibrations/lab/traces", "collective,bytes,ranks,nodes,time_s\nall_gather,4096,8,1,1e-5",
         .compared = "/comm_ops"},
        {"POST", "/v1/calibrations/lab/traces",
         JSON([ {"collective" : "all_gather", "bytes" : 4096, "ranks" : 8, "nodes" : 1, "time_s" : 1e-5} ]),
         .compared = "/comm_ops"},
        {"POST", "/v1/calibrations/lab/fit", "", .compared = "/name", .stride = 23},
        {"POST", "/v1/sizings?wait=600", spec, .compared = "/options", .stride = 7},
        {"POST", "/v1/hccl-buffers", JSON({"seq_length" : 8192, "hidden_size" : 4096}), .compared = ""},
    };
    ck_assert_int_eq(sizeof trials / sizeof trials[0], TRIAL_COUNT);
    run_trial(&trials[_i]);
    embedded_stop(&embedded);
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_loop_test(tests, a_failed_allocation_is_an_error_and_nothing_worse, 0, TRIAL_COUNT);
}
