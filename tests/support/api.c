#include "support/api.h"

#include <curl/curl.h>
#include <fcntl.h>
#include <ftw.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

enum { KEPT = 16, MAX_WORDS = 96 };

static _Thread_local Reply replies[KEPT];

const char *formatted(const char *format, ...) {
    static _Thread_local char texts[KEPT][8192];
    static _Thread_local unsigned next;
    char *text = texts[next++ % KEPT];
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(text, sizeof texts[0], format, arguments);
    va_end(arguments);
    ck_assert_int_lt(length, sizeof texts[0]);
    return text;
}

const char *server_path(Server *server, const char *name) {
    if (server->folder[0] == '\0') {
        const char *parent = getenv("TMPDIR");
        snprintf(server->folder, sizeof server->folder, "%s/meshplan-test-XXXXXX", parent != NULL ? parent : "/tmp");
        ck_assert_ptr_nonnull(mkdtemp(server->folder));
    }
    return formatted("%s/%s", server->folder, name);
}

const char *server_write_file(Server *server, const char *name, const char *content) {
    const char *path = server_path(server, name);
    FILE *file = fopen(path, "w");
    ck_assert_ptr_nonnull(file);
    fputs(content, file);
    ck_assert_int_eq(fclose(file), 0);
    return path;
}

static void read_all(int file, Buffer *content) {
    char chunk[4096];
    buffer_clear(content);
    buffer_append(content, "", 0);
    lseek(file, 0, SEEK_SET);
    for (ssize_t length = 0; (length = read(file, chunk, sizeof chunk)) > 0;) {
        buffer_append(content, chunk, (size_t)length);
    }
}

const char *server_read_file(Server *server, const char *name) {
    static Buffer content;
    int file = open(server_path(server, name), O_RDONLY | O_CLOEXEC);
    read_all(file, &content);
    close(file);
    return buffer_text(&content);
}

static const char *log_tail(Server *server) {
    const char *log = server_read_file(server, "log");
    const char *report = strstr(log, "Sanitizer");
    if (report != NULL) {
        return report;
    }
    return strlen(log) > 1500 ? log + strlen(log) - 1500 : log;
}

static pid_t spawn(const char *const *first, const char *const *rest, const int streams[3]) {
    const char *words[MAX_WORDS] = {getenv("MESHPLAN_PROGRAM")};
    if (words[0] == NULL) {
        words[0] = "build/meshplan";
    }
    int count = 1;
    for (; *first != NULL && count < MAX_WORDS - 1; first++) {
        words[count++] = *first;
    }
    for (; rest != NULL && *rest != NULL && count < MAX_WORDS - 1; rest++) {
        words[count++] = *rest;
    }
    pid_t pid = fork();
    if (pid == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        for (int i = 0; i < 3; i++) {
            dup2(streams[i], i);
        }
        execv(words[0], (char *const *)words);
        _exit(127);
    }
    ck_assert_int_gt(pid, 0);
    return pid;
}

void server_launch(Server *server, const char *const *flags) {
    int out[2];
    ck_assert_int_eq(pipe2(out, O_CLOEXEC), 0);
    int log = open(server_path(server, "log"), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
    server->pid = spawn(STRINGS("serve", "--listen", "127.0.0.1:0", "--db", server_path(server, "meshplan.db")), flags,
                        (int[]){STDIN_FILENO, out[1], log});
    close(log);
    close(out[1]);
    char line[128] = "";
    bool started = read(out[0], line, sizeof line - 1) > 0 && sscanf(line, "listening on %63s", server->url) == 1;
    close(out[0]);
    if (!started) {
        ck_abort_msg("the server did not start: %.1500s", log_tail(server));
    }
    server->port = (int)strtol(strrchr(server->url, ':') + 1, NULL, 10);
}

Server server_start(const char *const *flags) {
    Server server = {0};
    server_launch(&server, flags);
    return server;
}

static void free_reply(Reply *reply) {
    buffer_free(&reply->headers);
    buffer_free(&reply->body);
    json_decref(reply->json);
    *reply = (Reply){0};
}

void api_disconnect(Server *server) {
    curl_easy_cleanup(server->curl);
    server->curl = NULL;
    for (int i = 0; i < KEPT; i++) {
        free_reply(&replies[i]);
    }
}

int server_halt(Server *server, int signal_number) {
    int status = 0;
    ck_assert_int_gt(server->pid, 0);
    kill(server->pid, signal_number);
    waitpid(server->pid, &status, 0);
    server->pid = 0;
    curl_easy_cleanup(server->curl);
    server->curl = NULL;
    return status;
}

static int remove_entry(const char *path, const struct stat *facts, int type, struct FTW *walk) {
    (void)facts, (void)type, (void)walk;
    return remove(path);
}

void server_stop(Server *server) {
    int status = server->pid > 0 ? server_halt(server, SIGTERM) : 0;
    if (status != 0) {
        ck_abort_msg("the server ended with wait status %d: %.1500s", status, log_tail(server));
    }
    api_disconnect(server);
    nftw(server->folder, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

static size_t collect(char *bytes, size_t size, size_t count, void *buffer) {
    buffer_append(buffer, bytes, size * count);
    return size * count;
}

const Reply *api_request(Server *server, const char *method, const char *path, const char *const *headers,
                         const void *body, size_t length) {
    static _Thread_local unsigned next;
    Reply *reply = &replies[next++ % KEPT];
    Reply fresh = {0};
    char text[9000];
    struct curl_slist *list = NULL;
    for (; headers != NULL && *headers != NULL; headers++) {
        list = curl_slist_append(list, *headers);
    }
    if (server->token != NULL) {
        snprintf(text, sizeof text, "Authorization: Bearer %s", server->token);
        list = curl_slist_append(list, text);
    }
    CURL *curl = server->curl = server->curl != NULL ? server->curl : curl_easy_init();
    curl_easy_reset(curl);
    snprintf(text, sizeof text, "%s%s", server->url, path);
    curl_easy_setopt(curl, CURLOPT_URL, text);
    curl_easy_setopt(curl, CURLOPT_PROXY, "");
    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(curl, CURLOPT_CUSTOMREQUEST, method);
    curl_easy_setopt(curl, CURLOPT_NOBODY, (long)(strcmp(method, "HEAD") == 0));
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, list);
    if (body != NULL) {
        curl_easy_setopt(curl, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)length);
        curl_easy_setopt(curl, CURLOPT_POSTFIELDS, body);
    }
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, collect);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, &fresh.body);
    curl_easy_setopt(curl, CURLOPT_HEADERFUNCTION, collect);
    curl_easy_setopt(curl, CURLOPT_HEADERDATA, &fresh.headers);
    if (curl_easy_perform(curl) == CURLE_OK) {
        curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &fresh.code);
    }
    curl_slist_free_all(list);
    fresh.json = json_loadb(buffer_text(&fresh.body), fresh.body.length, JSON_REJECT_DUPLICATES, NULL);
    free_reply(reply);
    *reply = fresh;
    return reply;
}

const Reply *api_get(Server *server, const char *path) {
    return api_request(server, "GET", path, NULL, NULL, 0);
}

const Reply *api_post(Server *server, const char *path, const char *body) {
    return api_request(server, "POST", path, NULL, body != NULL ? body : "", body != NULL ? strlen(body) : 0);
}

const Reply *api_put(Server *server, const char *path, const char *body) {
    return api_request(server, "PUT", path, NULL, body != NULL ? body : "", body != NULL ? strlen(body) : 0);
}

const Reply *api_delete(Server *server, const char *path) {
    return api_request(server, "DELETE", path, NULL, NULL, 0);
}

const char *reply_header_value(const Reply *reply, const char *name) {
    const char *line = strcasestr(buffer_text(&reply->headers), formatted("\n%s: ", name));
    if (line == NULL) {
        return NULL;
    }
    const char *value = line + strlen(name) + 3;
    return formatted("%.*s", (int)strcspn(value, "\r\n"), value);
}

json_t *reply_find(const Reply *reply, const char *pointer) {
    json_t *value = reply->json;
    while (value != NULL && *pointer == '/') {
        size_t length = strcspn(++pointer, "/");
        value = json_is_array(value) ? json_array_get(value, strtoul(pointer, NULL, 10))
                                     : json_object_getn(value, pointer, length);
        pointer += length;
    }
    return value;
}

static void require(bool holds, const Reply *reply, const char *what, const char *pointer) {
    if (!holds) {
        ck_abort_msg("no %s at %s in the %ld reply %.1500s", what, pointer, reply->code, buffer_text(&reply->body));
    }
}

const char *reply_string(const Reply *reply, const char *pointer) {
    require(json_is_string(reply_find(reply, pointer)), reply, "string", pointer);
    return json_string_value(reply_find(reply, pointer));
}

double reply_number(const Reply *reply, const char *pointer) {
    require(json_is_number(reply_find(reply, pointer)), reply, "number", pointer);
    return json_number_value(reply_find(reply, pointer));
}

bool reply_bool(const Reply *reply, const char *pointer) {
    const json_t *value = reply_find(reply, pointer);
    require(json_is_boolean(value), reply, "boolean", pointer);
    return json_is_true(value);
}

int reply_count(const Reply *reply, const char *pointer) {
    const json_t *value = reply_find(reply, pointer);
    require(json_is_array(value) || json_is_object(value), reply, "array or object", pointer);
    return (int)(json_is_array(value) ? json_array_size(value) : json_object_size(value));
}

const Reply *expect_at(const char *file, int line, long code, const Reply *reply) {
    if (reply->code != code) {
        ck_abort_msg("%s:%d: got %ld, not %ld: %.1500s", file, line, reply->code, code, buffer_text(&reply->body));
    }
    return reply;
}

const Reply *expect_problem_at(const char *file, int line, long code, const char *pointer, const Reply *reply) {
    expect_at(file, line, code, reply);
    ck_assert_pstr_eq(reply_header_value(reply, "Content-Type"), "application/problem+json");
    const json_t *errors = reply_find(reply, "/errors");
    for (size_t i = 0; i < json_array_size(errors); i++) {
        const char *at = json_string_value(json_object_get(json_array_get(errors, i), "pointer"));
        if (at != NULL && strcmp(at, pointer) == 0) {
            return reply;
        }
    }
    ck_abort_msg("%s:%d: no error at \"%s\": %.1500s", file, line, pointer, buffer_text(&reply->body));
}

const Run *run_program(const char *const *arguments, const char *input) {
    static Run run;
    int streams[3];
    for (int i = 0; i < 3; i++) {
        streams[i] = memfd_create("stream", MFD_CLOEXEC);
    }
    if (input != NULL) {
        ck_assert_int_eq(pwrite(streams[0], input, strlen(input), 0), strlen(input));
    }
    int status = 0;
    waitpid(spawn(arguments, NULL, streams), &status, 0);
    run.exit_code = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
    read_all(streams[1], &run.out);
    read_all(streams[2], &run.err);
    for (int i = 0; i < 3; i++) {
        close(streams[i]);
    }
    return &run;
}

void expect_text_at(const char *file, int line, const char *text, const char *part) {
    if (text == NULL || strstr(text, part) == NULL) {
        ck_abort_msg("%s:%d: no \"%s\" in: %.1500s", file, line, part, text != NULL ? text : "(nothing)");
    }
}
