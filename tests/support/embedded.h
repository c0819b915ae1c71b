/* The service inside the test's own process, where a test can hold its workers still instead of racing them. */
#pragma once

#include <semaphore.h>

#include "meshplan/http/server.h"
#include "support/api.h"

typedef struct {
    Server server; /* for api_get and the rest */
    ServiceOptions service_options;
    HttpOptions http_options;
    Service *service;
    HttpServer *http;
    char database[192];
    Work parking;
    sem_t parked, released;
    bool is_parked;
} Embedded;

/* Sets the default options, with one worker. Change them, then start. */
void embedded_prepare(Embedded *embedded);
void embedded_start(Embedded *embedded);

/* Keeps the worker busy until it is released. */
void embedded_park_worker(Embedded *embedded);
void embedded_release_worker(Embedded *embedded);

/* Ends the service and keeps its folder; server_stop removes that. */
void embedded_halt(Embedded *embedded);
void embedded_stop(Embedded *embedded);
