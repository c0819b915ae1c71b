/* Prometheus' text format. Counting is lock-free. */
#pragma once

#include <stdatomic.h>

#include "meshplan/base/buffer.h"
#include "meshplan/service/service.h"

enum { HISTOGRAM_BUCKETS = 13 };

/* Of durations. Starts as {0}. */
typedef struct {
    atomic_ullong counts[HISTOGRAM_BUCKETS];
    atomic_ullong total_ns;
} Histogram;

void histogram_observe(Histogram *histogram, double duration_s);

/* Names get the prefix "meshplan_". `labels` is "" or such as `kind="quick"`. */
void metrics_declare(Buffer *out, const char *name, const char *type, const char *help);
void metrics_sample(Buffer *out, const char *name, const char *labels, double value);
void metrics_single(Buffer *out, const char *name, const char *type, const char *help, double value);
void metrics_histogram(Buffer *out, const char *name, const char *labels, const Histogram *histogram);

/* Those of the plans, the pool, the store and the process. */
void metrics_write_service(Service *service, Buffer *out);
