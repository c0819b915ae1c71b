#include "support/embedded.h"

#include <signal.h>
#include <sodium.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "meshplan/base/log.h"

void embedded_prepare(Embedded *embedded) {
    *embedded = (Embedded){
        .service_options = {.database = embedded->database,
                            .workers = 1,
                            .queue_limit = 64,
                            .waiter_limit = 2048,
                            .search_limit_s = 600,
                            .memory_cache_bytes = 1 << 24,
                            .stored_plan_bytes = 1 << 28},
        .http_options = {.listen = "127.0.0.1:0",
                         .spool_directory = embedded->server.folder,
                         .body_limit_bytes = 1 << 20,
                         .upload_limit_bytes = 1 << 24,
                         .upload_limit = 8,
                         .connection_limit = 2048,
                         .threads = 2,
                         .request_limit_s = 600,
                         .upload_limit_s = 600,
                         .wait_limit_s = 600,
                         .drain_limit_s = 600},
    };
    snprintf(embedded->database, sizeof embedded->database, "%s", server_path(&embedded->server, "meshplan.db"));
    sem_init(&embedded->parked, 0, 0);
    sem_init(&embedded->released, 0, 0);
}

void embedded_start(Embedded *embedded) {
    Problem problem = {0};
    signal(SIGPIPE, SIG_IGN);
    log_start(LOG_LEVEL_NONE);
    ck_assert_int_ge(sodium_init(), 0);
    json_object_seed(0);
    bool started = http_open(&embedded->http_options, &embedded->http, &problem) == STATUS_OK &&
                   service_open(&embedded->service_options, &embedded->service, &problem) == STATUS_OK &&
                   http_start(embedded->http, embedded->service, &problem) == STATUS_OK;
    ck_assert_msg(started, "%s", problem.errors.items[0].detail);
    snprintf(embedded->server.url, sizeof embedded->server.url, "%s", http_url(embedded->http));
    embedded->server.port = (int)strtol(strrchr(embedded->server.url, ':') + 1, NULL, 10);
}

static void stand_still(void *argument) {
    Embedded *embedded = argument;
    sem_post(&embedded->parked);
    sem_wait(&embedded->released);
}

void embedded_park_worker(Embedded *embedded) {
    embedded->parking = (Work){stand_still, embedded, NULL};
    embedded->is_parked = true;
    pool_submit_accepted(service_pool(embedded->service), WORK_SEARCH, &embedded->parking);
    sem_wait(&embedded->parked);
}

void embedded_release_worker(Embedded *embedded) {
    if (embedded->is_parked) {
        embedded->is_parked = false;
        sem_post(&embedded->released);
    }
}

void embedded_halt(Embedded *embedded) {
    http_close(embedded->http);
    embedded_release_worker(embedded);
    service_close(embedded->service);
    log_stop();
    embedded->http = NULL;
    embedded->service = NULL;
}

void embedded_stop(Embedded *embedded) {
    embedded_halt(embedded);
    server_stop(&embedded->server);
}
