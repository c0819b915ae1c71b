/* Bare sockets to a test's server, for clients that libcurl would not be; and what the service's tests share. */
#pragma once

#include "support/api.h"

/* Connects and sends `text`. */
int wire_open(const Server *server, const char *text);

/* False when the server has closed the connection. */
bool wire_send(int socket, const char *bytes, size_t length);

/* Reads until the server closes, and closes too. The text is good until the next call. */
const char *wire_finish(int socket);

/* Sends a GET that asks for the connection to be closed after it. */
int wire_get(const Server *server, const char *path);

/* A sample of /metrics, such as "meshplan_waiters"; -1 when it is absent. */
double metric_value(Server *server, const char *sample);
void await_metric(Server *server, const char *sample, double value);

/* A job spec whose search takes about a millisecond. Each `variant` from 0 up is another plan. `more` adds members. */
const char *small_spec(int variant, const char *more);

typedef struct {
    char id[40];
    char path[64];
} PlanName;

PlanName plan_name(const Reply *plan);

/* The output of a query on a database file: columns joined by '|', rows by newlines. Good as `formatted` is. */
const char *sql_output(const char *path, const char *sql);

/* A calibration named "lab", and an upload to it of LAB_SAMPLES samples that differ with `variant`. */
enum { LAB_SAMPLES = 24 };
const Reply *lab_create(Server *server);
const Reply *lab_upload(Server *server, int variant);
const Reply *lab_fit(Server *server);

/* As small_spec, priced with that calibration. */
const char *calibrated_spec(int variant, const char *calibration);
