/* SIGKILL at random moments of plans, uploads and fits. Whatever got a 2xx must be there afterwards. */
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "meshplan/base/clock.h"
#include "support/random.h"
#include "support/wire.h"

enum { KILLS = 100, MOST_STEPS = 3 };

typedef enum { STEP_PLAN, STEP_UPLOAD, STEP_FIT, STEP_KIND_COUNT } StepKind;

typedef struct {
    Server server;
    int steps;
    Buffer plans; /* of PlanName */
    int uploads;
    int version;
    int cut_short;
    double duration_s[STEP_KIND_COUNT]; /* of the last of each kind, so that kills land inside on any machine */
} Ledger;

typedef struct {
    pid_t pid;
    double delay_s;
} Fuse;

static void *burn(void *argument) {
    const Fuse *fuse = argument;
    usleep((useconds_t)(fuse->delay_s * 1e6));
    kill(fuse->pid, SIGKILL);
    return NULL;
}

static void take_step(Ledger *ledger, StepKind kind) {
    Server *server = &ledger->server;
    int variant = ledger->steps++;
    double started_s = clock_monotonic_s();
    const Reply *reply = kind == STEP_UPLOAD ? lab_upload(server, variant)
                         : kind == STEP_FIT  ? lab_fit(server)
                                             : api_post(server, "/v1/plans?wait=0", small_spec(variant, NULL));
    if (reply->code == 0) {
        ledger->cut_short++;
        return;
    }
    ck_assert_msg(reply->code < 300, "%.1000s", reply->body.data);
    ledger->duration_s[kind] = clock_monotonic_s() - started_s;
    if (kind == STEP_PLAN) {
        PlanName plan = plan_name(reply);
        buffer_append(&ledger->plans, &plan, sizeof plan);
    } else if (kind == STEP_UPLOAD) {
        ledger->uploads++;
    } else {
        ledger->version = (int)reply_number(reply, "/version");
    }
}

static long count(Ledger *ledger, const char *sql) {
    return strtol(sql_output(server_path(&ledger->server, "meshplan.db"), sql), NULL, 10);
}

static void check_database(Ledger *ledger) {
    ck_assert_str_eq(
        sql_output(server_path(&ledger->server, "meshplan.db"), "PRAGMA integrity_check; PRAGMA foreign_key_check"),
        "ok");
    /* An upload whose reply was lost may be there too, but only whole. It counts from now on. */
    long uploads = count(ledger, "SELECT count(*) FROM calibration_traces");
    ck_assert_int_ge(uploads, ledger->uploads);
    ck_assert_int_eq(count(ledger, "SELECT count(*) FROM calibration_samples"), uploads * LAB_SAMPLES);
    ledger->uploads = (int)uploads;
    ck_assert_int_ge(count(ledger, "SELECT max(version) FROM calibration_fits"), ledger->version);
    ck_assert_int_eq(count(ledger, "SELECT size_bytes - (SELECT sum(size_bytes) FROM plans) FROM plan_totals"), 0);
}

START_TEST(nothing_acknowledged_is_lost_in_a_hundred_kills) {
    Random random = {7};
    Ledger ledger = {.server = server_start(NULL)};
    expect(201, lab_create(&ledger.server));
    for (int kind = 0; kind < STEP_KIND_COUNT; kind++) {
        take_step(&ledger, kind);
    }
    for (int kills = 0; kills < KILLS; kills++) {
        for (int steps = random_between(&random, 1, MOST_STEPS); steps > 0; steps--) {
            take_step(&ledger, random_between(&random, 0, STEP_KIND_COUNT - 1));
        }
        StepKind kind = kills % STEP_KIND_COUNT;
        if (kind == STEP_FIT) {
            take_step(&ledger, STEP_UPLOAD); /* so that there is something new to fit */
        }
        Fuse fuse = {ledger.server.pid, 1.5 * random_unit(&random) * ledger.duration_s[kind]};
        pthread_t thread;
        ck_assert_int_eq(pthread_create(&thread, NULL, burn, &fuse), 0);
        take_step(&ledger, kind);
        pthread_join(thread, NULL);
        ck_assert_int_eq(server_halt(&ledger.server, SIGKILL), SIGKILL);
        check_database(&ledger);
        server_launch(&ledger.server, NULL);
    }
    /* Unasked, so it is the start that resumes them. */
    while (count(&ledger, "SELECT count(*) FROM plans WHERE status = 'queued'") > 0) {
        usleep(10000);
    }
    const PlanName *plans = (const PlanName *)ledger.plans.data;
    size_t plan_count = ledger.plans.length / sizeof *plans;
    for (size_t i = 0; i < plan_count; i++) {
        ck_assert_int_gt(reply_count(expect(200, api_get(&ledger.server, plans[i].path)), "/candidates"), 0);
    }
    expect(200, api_post(&ledger.server, "/v1/estimates", calibrated_spec(0, formatted("lab@%d", ledger.version))));
    printf("%d of %d kills cut a request short; kept %zu plans, %d uploads and %d fits\n", ledger.cut_short, KILLS,
           plan_count, ledger.uploads, ledger.version);
    ck_assert_int_gt(ledger.cut_short, 0);
    buffer_free(&ledger.plans);
    server_stop(&ledger.server);
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_test(tests, nothing_acknowledged_is_lost_in_a_hundred_kills);
}
