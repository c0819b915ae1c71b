/* `lock` guards `sink`. Callers fill one of its two buffers while the writer thread empties the other. */
#include "meshplan/base/log.h"

#include <math.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "meshplan/base/clock.h"
#include "meshplan/base/file.h"
#include "meshplan/base/text.h"

enum { LINE_BYTES = 4096, VALUE_BYTES = 400, BUFFER_BYTES = 256 * 1024 };

/* Lines that come within this time share one write, and one wake-up of the writer. */
static const useconds_t GATHER_US = 10000;
static const double FLUSH_LIMIT_S = 2;

const char *const log_level_names[] = {"debug", "info", "warning", "error", "none", NULL};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static _Atomic LogLevel lowest_level = LOG_LEVEL_WARNING;
static struct {
    pthread_cond_t changed;
    pthread_t writer;
    bool running;
    bool stopping;
    int filling;
    size_t length;
    uint64_t dropped;
    char buffers[2][BUFFER_BYTES];
} sink;

typedef struct {
    size_t length;
    char text[LINE_BYTES];
} Line;

static void put(Line *line, const char *text) {
    size_t length = strlen(text);
    memcpy(line->text + line->length, text, length);
    line->length += length;
}

static void put_quoted(Line *line, const char *text) {
    char valid[VALUE_BYTES];
    text_copy(valid, sizeof valid, text);
    put(line, "\"");
    for (const char *at = valid; *at != '\0'; at++) {
        if (*at == '"' || *at == '\\') {
            put(line, "\\");
        }
        line->text[line->length++] = (unsigned char)*at < ' ' ? ' ' : *at;
    }
    put(line, "\"");
}

static void put_field(Line *line, LogField field) {
    if (line->length + 5 * (size_t)VALUE_BYTES > sizeof line->text) {
        return;
    }
    put(line, line->length == 0 ? "{" : ",");
    put_quoted(line, field.key);
    put(line, ":");
    if (field.text != NULL) {
        put_quoted(line, field.text);
    } else {
        char number[32];
        snprintf(number, sizeof number, "%.12g", field.number);
        put(line, isfinite(field.number) ? number : "null");
    }
}

void log_write(LogLevel level, const char *message, const LogField *fields) {
    if (level < lowest_level) {
        return;
    }
    char now[CLOCK_TEXT_SIZE];
    clock_format(clock_unix_ms(), now);
    Line line;
    line.length = 0;
    put_field(&line, LOG_TEXT("time", now));
    put_field(&line, LOG_TEXT("level", log_level_names[level]));
    put_field(&line, LOG_TEXT("message", message));
    for (; fields->key != NULL; fields++) {
        put_field(&line, *fields);
    }
    put(&line, "}\n");

    pthread_mutex_lock(&lock);
    if (!sink.running) {
        file_write_all(STDERR_FILENO, line.text, line.length);
    } else if (sink.length + line.length > BUFFER_BYTES) {
        sink.dropped++;
    } else {
        memcpy(sink.buffers[sink.filling] + sink.length, line.text, line.length);
        sink.length += line.length;
        pthread_cond_signal(&sink.changed);
    }
    pthread_mutex_unlock(&lock);
}

static void *run_writer(void *unused) {
    pthread_mutex_lock(&lock);
    while (sink.length > 0 || !sink.stopping) {
        if (sink.length == 0) {
            pthread_cond_wait(&sink.changed, &lock);
            continue;
        }
        const char *full = sink.buffers[sink.filling];
        size_t length = sink.length;
        sink.filling = !sink.filling;
        sink.length = 0;
        pthread_mutex_unlock(&lock);
        file_write_all(STDERR_FILENO, full, length);
        usleep(GATHER_US);
        pthread_mutex_lock(&lock);
    }
    sink.running = false;
    pthread_cond_signal(&sink.changed);
    pthread_mutex_unlock(&lock);
    return unused;
}

void log_start(LogLevel lowest) {
    lowest_level = lowest;
    pthread_mutex_lock(&lock);
    clock_condition_init(&sink.changed);
    sink.stopping = false;
    sink.running = pthread_create(&sink.writer, NULL, run_writer, NULL) == 0;
    pthread_mutex_unlock(&lock);
}

void log_stop(void) {
    double deadline_s = clock_monotonic_s() + FLUSH_LIMIT_S;
    pthread_mutex_lock(&lock);
    bool was_running = sink.running;
    sink.stopping = true;
    pthread_cond_signal(&sink.changed);
    while (sink.running && clock_condition_wait(&sink.changed, &lock, deadline_s)) {
    }
    bool ended = was_running && !sink.running;
    pthread_mutex_unlock(&lock);
    if (ended) {
        pthread_join(sink.writer, NULL);
    }
}

uint64_t log_dropped_lines(void) {
    pthread_mutex_lock(&lock);
    uint64_t dropped = sink.dropped;
    pthread_mutex_unlock(&lock);
    return dropped;
}

bool log_is_enabled(LogLevel level) {
    return level >= lowest_level;
}
