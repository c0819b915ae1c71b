#include "support/wire.h"

#include <arpa/inet.h>
#include <sqlite3.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

bool wire_send(int socket, const char *bytes, size_t length) {
    while (length > 0) {
        ssize_t sent = send(socket, bytes, length, MSG_NOSIGNAL);
        if (sent < 0) {
            return false;
        }
        bytes += sent;
        length -= (size_t)sent;
    }
    return true;
}

int wire_open(const Server *server, const char *text) {
    struct sockaddr_in address = {
        .sin_family = AF_INET, .sin_port = htons(server->port), .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    int client = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    ck_assert_int_eq(connect(client, (struct sockaddr *)&address, sizeof address), 0);
    wire_send(client, text, strlen(text));
    return client;
}

int wire_get(const Server *server, const char *path) {
    return wire_open(server, formatted("GET %s HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n", path));
}

const char *wire_finish(int socket) {
    static Buffer text;
    char chunk[4096];
    buffer_clear(&text);
    for (ssize_t length = 0; (length = recv(socket, chunk, sizeof chunk, 0)) > 0;) {
        buffer_append(&text, chunk, (size_t)length);
    }
    close(socket);
    return buffer_text(&text);
}

double metric_value(Server *server, const char *sample) {
    const char *line = strstr(buffer_text(&api_get(server, "/metrics")->body), formatted("\n%s ", sample));
    return line != NULL ? strtod(line + 1 + strlen(sample), NULL) : -1;
}

void await_metric(Server *server, const char *sample, double value) {
    while (metric_value(server, sample) != value) {
        usleep(5000);
    }
}

static const char *write_spec(int variant, const char *in_cluster, const char *more) {
    return formatted("{\"model\": \"llama-3.1-8b\", \"cluster\": {\"device\": \"h100-sxm-80gb\", \"devices\": 8%s},"
                     " \"training\": {\"seq_len\": 2048, \"global_batch\": %d},"
                     " \"search\": {\"top\": 2, \"tp\": [2, 4], \"pp\": 1, \"cp\": 1, \"micro_batch\": 1}%s%s}",
                     in_cluster, 8 * (variant + 1), more != NULL ? ", " : "", more != NULL ? more : "");
}

const char *small_spec(int variant, const char *more) {
    return write_spec(variant, "", more);
}

const char *calibrated_spec(int variant, const char *calibration) {
    return write_spec(variant, formatted(", \"calibration\": \"%s\"", calibration), NULL);
}

PlanName plan_name(const Reply *plan) {
    PlanName name;
    snprintf(name.id, sizeof name.id, "%s", reply_string(plan, "/id"));
    snprintf(name.path, sizeof name.path, "/v1/plans/%s", name.id);
    return name;
}

static int collect_row(void *output, int count, char **values, char **names) {
    (void)names;
    for (int i = 0; i < count; i++) {
        const char *separator = ((Buffer *)output)->length > 0 ? "\n" : "";
        buffer_printf(output, "%s%s", i > 0 ? "|" : separator, values[i] != NULL ? values[i] : "");
    }
    return 0;
}

const char *sql_output(const char *path, const char *sql) {
    sqlite3 *database = NULL;
    Buffer output = {0};
    sqlite3_open(path, &database);
    sqlite3_busy_timeout(database, 60000);
    /* Leaves the log as it was found, for the service to recover. */
    sqlite3_db_config(database, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, access(formatted("%s-wal", path), F_OK) == 0, NULL);
    int code = sqlite3_exec(database, sql, collect_row, &output, NULL);
    ck_assert_msg(code == SQLITE_OK, "%s", sqlite3_errmsg(database));
    sqlite3_close(database);
    const char *text = formatted("%s", buffer_text(&output));
    buffer_free(&output);
    return text;
}

const Reply *lab_create(Server *server) {
    return api_put(server, "/v1/calibrations/lab", JSON({"device" : "h100-sxm-80gb", "devices_per_node" : 8}));
}

const Reply *lab_upload(Server *server, int variant) {
    char samples[2048] = "collective,bytes,ranks,nodes,time_s\n";
    for (int i = 0; i < LAB_SAMPLES; i++) {
        long bytes = 1024L << i;
        size_t used = strlen(samples);
        snprintf(samples + used, sizeof samples - used, "all_reduce,%ld,8,1,%.9g\n", bytes,
                 2e-5 + (double)bytes / (2e11 + 1e7 * variant));
    }
    return api_post(server, "/v1/calibrations/lab/traces", samples);
}

const Reply *lab_fit(Server *server) {
    return api_post(server, "/v1/calibrations/lab/fit", "");
}
