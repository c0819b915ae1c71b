/* API tests: the real binary on a free port, spoken to over a socket. Anything unexpected fails the test. */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>

#include "meshplan/base/buffer.h"
#include "support/suite.h"

#define STRINGS(...) ((const char *const[]){__VA_ARGS__, NULL})

/* JSON without backslashes: JSON({"a": 1}). */
#define JSON(...) #__VA_ARGS__

typedef struct {
    pid_t pid;
    char url[64];
    int port;
    char folder[128];  /* scratch; holds meshplan.db, and the standard error in `log` */
    const char *token; /* sent with each request when not NULL */
    void *curl;
} Server;

typedef struct {
    long code; /* 0 when no reply came */
    Buffer headers;
    Buffer body;
    json_t *json; /* NULL when the body is not JSON */
} Reply;

/* Serves a new database. `flags` is NULL or STRINGS("--workers", "1"). The server dies with the test. */
Server server_start(const char *const *flags);

/* Sends SIGTERM, requires exit code 0 (so no leak under a sanitizer), and removes the folder. */
void server_stop(Server *server);

/* Sends the signal and waits for the end; the folder stays. Gives the wait status. */
int server_halt(Server *server, int signal_number);

/* Starts a halted server again on its database. On a Server that is all zeros, it is server_start. */
void server_launch(Server *server, const char *const *flags);

/* Writes a file into the server's folder, which is made if need be, and gives its path, as `formatted` does. */
const char *server_write_file(Server *server, const char *name, const char *content);
const char *server_path(Server *server, const char *name);

/* The content of a file in the server's folder, until the next call. */
const char *server_read_file(Server *server, const char *name);

/* Frees this thread's replies and the connection. Another thread works on a copy of the Server with `curl` NULL. */
void api_disconnect(Server *server);

/*
 * A reply is good until the sixteenth next one on this thread, or server_stop: never free it. `path` may have a query.
 * `headers` is NULL or STRINGS("Origin: x").
 */
const Reply *api_request(Server *server, const char *method, const char *path, const char *const *headers,
                         const void *body, size_t length);
const Reply *api_get(Server *server, const char *path);
const Reply *api_post(Server *server, const char *path, const char *body);
const Reply *api_put(Server *server, const char *path, const char *body);
const Reply *api_delete(Server *server, const char *path);

/* NULL when absent. */
const char *reply_header_value(const Reply *reply, const char *name);

/* The value at a JSON pointer such as "/candidates/0/mfu". The first gives NULL when it is absent; the rest fail. */
json_t *reply_find(const Reply *reply, const char *pointer);
const char *reply_string(const Reply *reply, const char *pointer);
double reply_number(const Reply *reply, const char *pointer);
bool reply_bool(const Reply *reply, const char *pointer);
int reply_count(const Reply *reply, const char *pointer);

/* Requires the status code, showing the body if it is another, and gives the reply back. */
#define expect(code, reply) expect_at(__FILE__, __LINE__, (code), (reply))
const Reply *expect_at(const char *file, int line, long code, const Reply *reply);

/* Requires problem+json with that code and an error at that pointer. */
#define expect_problem(code, pointer, reply) expect_problem_at(__FILE__, __LINE__, (code), (pointer), (reply))
const Reply *expect_problem_at(const char *file, int line, long code, const char *pointer, const Reply *reply);

/* printf into a string that is good until the sixteenth next call on this thread. */
const char *formatted(const char *format, ...) PRINTF_LIKE(1, 2);

typedef struct {
    int exit_code;
    Buffer out, err;
} Run;

/* Runs the binary to its end: run_program(STRINGS("plan", "-"), spec). `input` may be NULL. Good until the next run. */
const Run *run_program(const char *const *arguments, const char *input);

/* Requires `part` in `text`, showing the text if it is not. */
#define expect_text(text, part) expect_text_at(__FILE__, __LINE__, (text), (part))
void expect_text_at(const char *file, int line, const char *text, const char *part);
