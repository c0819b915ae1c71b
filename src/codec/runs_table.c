/*
 * A column's name is the path of a key, with dots: "strategy.tp", "measured.time_s.dp". The usual keys may stand alone.
 * A cell holds a JSON value or bare text.
 */
#include "codec/runs_table.h"

#include <csv.h>
#include <ctype.h>
#include <string.h>
#include <strings.h>

#include "meshplan/base/numbers.h"
#include "meshplan/base/text.h"
#include "meshplan/codec/fields.h"

enum { MAX_COLUMNS = 192, MAX_PATH_BYTES = 96 };

typedef struct {
    const char *parent;
    const char *const *keys;
} Section;

#define KEYS(...) ((const char *const[]){__VA_ARGS__, NULL})

static const Section sections[] = {
    {"", KEYS("id", "group", "spec", "measured", "note", "peers")},
    {"spec.", KEYS("model", "cluster", "training", "strategy", "labels")},
    {"spec.cluster.", KEYS("device", "devices", "devices_per_node", "inter_node_gbit_per_device", "levels")},
    {"spec.training.", KEYS("framework", "seq_len", "global_batch", "precision", "param_dtype", "grad_dtype",
                            "flash_attention", "dropout", "fused_cross_entropy", "compile", "cuda_graphs", "overlap",
                            "optimizer", "lora", "moe_dispatcher", "moe_capacity_factor", "moe_imbalance")},
    {"spec.strategy.",
     KEYS("dp", "tp", "pp", "cp", "vpp", "ep", "etp", "micro_batch", "sequence_parallel", "zero", "dp_shard", "cp_algo",
          "ulysses_degree", "cp_window", "schedule", "seq_splits", "stage_layers", "recompute", "recompute_layers",
          "recompute_modules", "selective_layers", "shard_recompute_input", "offload")},
    {"measured.", KEYS("oom", "step_time_s", "time_s", "peak_allocated_bytes", "peak_reserved_bytes",
                       "peak_device_bytes", "memory_pp_rank")},
};

typedef struct {
    RunTaker take;
    void *context;
    Problem *problem;
    Status status;
    char delimiter;
    long line;
    bool has_header;
    int columns;
    int column;
    json_t *run;                             /* NULL until a cell of the row holds something */
    char paths[MAX_COLUMNS][MAX_PATH_BYTES]; /* empty for a column without a name */
} Table;

static void refuse_column(Table *table, const char *name) {
    table->status =
        problem_add(table->problem, STATUS_MALFORMED, "", "line %ld: unknown column \"%.64s\"", table->line, name);
    for (int i = 0; i < COUNT_OF(sections); i++) {
        const char *nearest = text_nearest_name(sections[i].keys, name);
        if (nearest != NULL) {
            problem_hint(table->problem, "did you mean \"%s\"?", nearest);
            return;
        }
    }
    problem_hint(table->problem, "send JSON, or CSV with columns such as model, device, devices, seq_len, "
                                 "global_batch, tp, step_time_s, or any key's path, such as training.overlap.dp");
}

static void name_column(Table *table, const char *cell) {
    char name[MAX_PATH_BYTES];
    text_copy(name, sizeof name, cell);
    for (char *at = name; *at != '\0'; at++) {
        *at = *at == ' ' ? '_' : (char)tolower((unsigned char)*at);
    }
    char first[MAX_PATH_BYTES];
    text_format(first, sizeof first, "%.*s", (int)strcspn(name, "."), name);
    int section = 0;
    while (section < COUNT_OF(sections) && text_find_name(sections[section].keys, first) < 0) {
        section++;
    }
    if (section == COUNT_OF(sections)) {
        refuse_column(table, cell);
        return;
    }
    char *path = table->paths[table->column];
    text_format(path, MAX_PATH_BYTES, "%s%s", sections[section].parent, name);
    for (int other = 0; other < table->column; other++) {
        if (strcmp(table->paths[other], path) == 0) {
            table->status = problem_add(table->problem, STATUS_MALFORMED, "", "line %ld: two columns are named %s",
                                        table->line, name);
            problem_hint(table->problem, "remove one of them");
        }
    }
    table->columns = table->column + 1;
}

static json_t *cell_value(const Table *table, const char *path, char *cell) {
    if (strcmp(path, "id") == 0 || strcmp(path, "group") == 0) {
        return codec_text(cell);
    }
    if (strcasecmp(cell, "true") == 0 || strcasecmp(cell, "false") == 0) {
        return json_boolean(strcasecmp(cell, "true") == 0);
    }
    if (strcmp(path, "measured.oom") == 0 && (strcmp(cell, "0") == 0 || strcmp(cell, "1") == 0)) {
        return json_boolean(cell[0] == '1');
    }
    /* Where the comma is the decimal sign, spreadsheets separate cells by semicolons. */
    char *comma = strchr(cell, ',');
    if (table->delimiter == ';' && comma != NULL && cell[strspn(cell, "0123456789,eE+-")] == '\0') {
        *comma = '.';
    }
    json_t *value = NULL;
    return codec_parse(cell, strlen(cell), &value, NULL) == STATUS_OK ? value : codec_text(cell);
}

/* The object that holds the path's last key, which `*key` is left at. NULL when memory ran out. */
static json_t *parent_of(json_t *object, char **key) {
    for (char *dot = strchr(*key, '.'); object != NULL && dot != NULL; dot = strchr(*key, '.')) {
        *dot = '\0';
        json_t *child = json_object_get(object, *key);
        if (!json_is_object(child)) {
            /* A preset's name and further columns, such as model and model.layers, make a shape with that base. */
            child = child != NULL ? json_pack("{sO}", "base", child) : json_object();
            child = json_object_set_new(object, *key, child) == 0 ? child : NULL;
        }
        object = child;
        *key = dot + 1;
    }
    return object;
}

static void set_cell(Table *table, char *cell) {
    char path[MAX_PATH_BYTES];
    text_copy(path, sizeof path, table->paths[table->column]);
    json_t *value = cell_value(table, path, cell);
    table->run = table->run != NULL ? table->run : json_object();
    char *key = path;
    json_t *parent = parent_of(table->run, &key);
    json_t *earlier = json_object_get(parent, key);
    int failed = 0;
    if (!json_is_object(earlier)) {
        failed = json_object_set(parent, key, value);
    } else if (json_is_object(value)) {
        failed = json_object_update_missing(earlier, value);
    } else {
        failed = json_object_set(earlier, "base", value);
    }
    json_decref(value);
    if (failed != 0) {
        table->status = problem_no_memory(table->problem);
    }
}

static void on_cell(void *cell, size_t length, void *context) {
    Table *table = context;
    if (table->status != STATUS_OK) {
        return;
    }
    if (length > 0 && !table->has_header && table->column < MAX_COLUMNS) {
        name_column(table, cell);
    } else if (length > 0 && (table->column >= table->columns || table->paths[table->column][0] == '\0')) {
        table->status = problem_add(table->problem, STATUS_MALFORMED, "", "line %ld: cell %d has no column",
                                    table->line, table->column + 1);
        problem_hint(table->problem, "put a cell that holds '%c' in double quotes; a table has at most %d columns",
                     table->delimiter, MAX_COLUMNS);
    } else if (length > 0) {
        set_cell(table, cell);
    }
    table->column++;
}

static void on_row(int terminator, void *context) {
    (void)terminator;
    Table *table = context;
    if (table->status == STATUS_OK && table->run != NULL && table->column < table->columns) {
        table->status = problem_add(table->problem, STATUS_MALFORMED, "", "line %ld: %d cells under %d columns",
                                    table->line, table->column, table->columns);
        problem_hint(table->problem, "check whether the file was cut short; an empty cell still needs its '%c'",
                     table->delimiter);
    }
    if (table->status == STATUS_OK && table->run != NULL) {
        table->status = table->take(table->context, table->run, table->line);
    }
    json_decref(table->run);
    table->run = NULL;
    table->column = 0;
    table->has_header = table->columns > 0;
}

static char first_delimiter(const char *bytes, size_t length) {
    for (size_t at = 0; at < length; at++) {
        if (bytes[at] == ',' || bytes[at] == ';' || bytes[at] == '\t') {
            return bytes[at];
        }
    }
    return ',';
}

static int is_space(unsigned char character) {
    return character == ' ';
}

static void parse_lines(Table *table, struct csv_parser *parser, const char *bytes, size_t length) {
    for (size_t at = 0; at < length && table->status == STATUS_OK; table->line += at < length) {
        const char *newline = memchr(bytes + at, '\n', length - at);
        size_t size = newline != NULL ? (size_t)(newline - bytes) + 1 - at : length - at;
        bool names_delimiter = at == 0 && size > 4 && strncmp(bytes, "sep=", 4) == 0; /* Excel's own first line */
        if (!names_delimiter && csv_parse(parser, bytes + at, size, on_cell, on_row, table) != size) {
            return;
        }
        at += size;
    }
    csv_fini(parser, on_cell, on_row, table);
}

Status runs_table_read(const char *bytes, size_t length, RunTaker take, void *context, Problem *problem) {
    if (memchr(bytes, '\0', length) != NULL) {
        problem_add(problem, STATUS_MALFORMED, "", "the runs are not UTF-8 text");
        problem_hint(problem, "unpack the file, or save it as \"CSV UTF-8\"");
        return STATUS_MALFORMED;
    }
    size_t bom = length >= 3 && memcmp(bytes, "\xEF\xBB\xBF", 3) == 0 ? 3 : 0;
    Table table = {.take = take, .context = context, .problem = problem, .line = 1};
    table.delimiter = first_delimiter(bytes, length);
    struct csv_parser parser;
    csv_init(&parser, CSV_STRICT | CSV_STRICT_FINI | CSV_APPEND_NULL);
    csv_set_delim(&parser, table.delimiter);
    csv_set_space_func(&parser, is_space);
    parse_lines(&table, &parser, bytes + bom, length - bom);
    if (table.status == STATUS_OK && csv_error(&parser) == CSV_EPARSE) {
        table.status = problem_add(problem, STATUS_MALFORMED, "", "line %ld: a stray or unclosed quote", table.line);
        problem_hint(problem, "put a cell that holds quotes in double quotes, and double those inside it");
    } else if (table.status == STATUS_OK && csv_error(&parser) != CSV_SUCCESS) {
        table.status = problem_no_memory(problem);
    }
    json_decref(table.run);
    csv_free(&parser);
    return table.status;
}
