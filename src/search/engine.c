#include "search/engine.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "meshplan/base/give_way.h"
#include "meshplan/base/numbers.h"
#include "search/contest.h"
#include "search/merits.h"
#include "search/stats.h"

enum { ROUND_MOST = 32 };
/* Below this effort a round is not worth waking threads for. */
static const int64_t PARALLEL_EFFORT_LEAST = 5000000;
/* Findings that can no longer win are dropped whenever there are this many more. */
enum { FINDINGS_SLACK = 256 };
enum { FAMILY_POLISH_EFFORT = 700000, POLISHED_FAMILIES_PER_WINNER = 4 };

typedef struct Engine Engine;

struct Engine {
    Brief brief;
    const SearchControl *control;
    const PassOptions *options;
    PassResult *result;
    Leaders leaders;
    Buffer findings;
    int findings_kept;
    int64_t effort;
    void (*task)(Engine *engine, Workbench *bench, int index);
    atomic_bool failed;
    atomic_bool is_cancelled;
    atomic_bool is_reporting;
    double fraction_done;
    /* A task takes the first bench that is idle, so one thread always finds its own caches warm. */
    atomic_bool is_taken[ROUND_MOST];
    Workbench *benches[ROUND_MOST];
    Exploration explorations[ROUND_MOST];
    Family families[ROUND_MOST];
    int polished_families; /* in the rounds before this one */
    int *polishers;        /* for each finding, the number of the family that it is polished with, from 1 */
};

/* A thread that finds another one reporting goes on without. */
static bool is_cancelled(void *argument) {
    Engine *engine = argument;
    const SearchControl *control = engine->control;
    if (control->progress != NULL && !atomic_exchange(&engine->is_reporting, true)) {
        if (!atomic_load(&engine->is_cancelled) && !control->progress(control->context, engine->fraction_done)) {
            atomic_store(&engine->is_cancelled, true);
        }
        atomic_store(&engine->is_reporting, false);
    }
    return atomic_load(&engine->is_cancelled);
}

static void run_task(void *argument, int index) {
    Engine *engine = argument;
    give_way();
    if (is_cancelled(engine)) {
        return;
    }
    int slot = 0;
    while (atomic_exchange(&engine->is_taken[slot], true)) {
        slot = (slot + 1) % ROUND_MOST;
    }
    if (engine->benches[slot] == NULL) {
        engine->benches[slot] = workbench_new(&engine->brief);
    }
    if (engine->benches[slot] != NULL) {
        engine->task(engine, engine->benches[slot], index);
    } else {
        atomic_store(&engine->failed, true);
    }
    atomic_store(&engine->is_taken[slot], false);
}

static Status run_round(Engine *engine, int count, double done) {
    const SearchControl *control = engine->control;
    const double *range = engine->options->progress;
    engine->fraction_done = range[0] + done * (range[1] - range[0]);
    if (control->run_parallel != NULL && count > 1 && engine->effort >= PARALLEL_EFFORT_LEAST) {
        control->run_parallel(control->context, count, run_task, engine);
    } else {
        for (int i = 0; i < count; i++) {
            run_task(engine, i);
        }
    }
    return atomic_load(&engine->is_cancelled) ? STATUS_CANCELLED
           : atomic_load(&engine->failed)     ? STATUS_NO_MEMORY
                                              : STATUS_OK;
}

static void explore_task(Engine *engine, Workbench *bench, int index) {
    explore_slicing(bench, &engine->explorations[index]);
}

static bool can_win(const Engine *engine, const Leaders *leaders, const Finding *finding) {
    Family family = family_of(&finding->strategy, engine->brief.is_narrow);
    Price reach = leaders_reach(engine->brief.space.job, &finding->strategy, leaders_cutoff(leaders, &family));
    return !price_less(reach, finding->price);
}

static bool is_worth_keeping(const Engine *engine, const Finding *finding) {
    return can_win(engine, &engine->leaders, finding) || contest_admits(&engine->leaders, finding);
}

static void drop_losers(Engine *engine) {
    int kept = 0;
    for (int i = 0; i < findings_count(&engine->findings); i++) {
        if (is_worth_keeping(engine, findings_at(&engine->findings, i)) && kept++ != i) {
            *findings_at(&engine->findings, kept - 1) = *findings_at(&engine->findings, i);
        }
    }
    engine->findings.length = (size_t)kept * sizeof(Finding);
    engine->findings_kept = kept;
}

static Status merge_exploration(Engine *engine, const Exploration *exploration) {
    for (int i = 0; i < findings_count(&exploration->findings); i++) {
        const Finding *finding = findings_at(&exploration->findings, i);
        Family family = family_of(&finding->strategy, engine->brief.is_narrow);
        leaders_add(&engine->leaders, &family, finding->price);
    }
    for (int i = 0; i < findings_count(&exploration->findings); i++) {
        if (is_worth_keeping(engine, findings_at(&exploration->findings, i))) {
            buffer_append(&engine->findings, findings_at(&exploration->findings, i), sizeof(Finding));
        }
    }
    if (findings_count(&engine->findings) > 2 * engine->findings_kept + FINDINGS_SLACK) {
        drop_losers(engine);
    }
    if (!exploration->is_scout) {
        stats_merge(&engine->result->stats, &exploration->stats);
    }
    engine->effort += exploration->effort;
    engine->result->cut_short |= exploration->cut_short;
    return exploration->failed || engine->findings.failed ? STATUS_NO_MEMORY : STATUS_OK;
}

static bool is_finished(Engine *engine, bool is_scout) {
    if (is_scout && engine->effort > engine->options->effort_most / 4) {
        return true;
    }
    if (engine->effort > engine->options->effort_most && !engine->brief.is_exhaustive) {
        engine->result->cut_short = true;
        return true;
    }
    return engine->brief.is_probe && engine->leaders.count > 0;
}

/* `progress` has the fractions done at the start and at the end. */
static Status draft_slicings(Engine *engine, const Buffer *list, bool is_scout, const double progress[2]) {
    const Slicing *slicings = (const Slicing *)list->data;
    int count = (int)(list->length / sizeof(Slicing));
    Status status = list->failed ? STATUS_NO_MEMORY : STATUS_OK;
    engine->task = explore_task;
    for (int next = 0; next < count && status == STATUS_OK && !is_finished(engine, is_scout);) {
        /* Early finds prune the most, so the first rounds are short. */
        int size = min_int(count - next, min_int(1 + next / 8, ROUND_MOST));
        for (int i = 0; i < size; i++) {
            Exploration *exploration = &engine->explorations[i];
            buffer_clear(&exploration->findings);
            *exploration = (Exploration){.slicing = slicings[next + i],
                                         .is_scout = is_scout,
                                         .leaders = engine->leaders,
                                         .findings = exploration->findings};
        }
        status = run_round(engine, size, progress[0] + (progress[1] - progress[0]) * next / count);
        for (int i = 0; i < size && status == STATUS_OK; i++) {
            status = merge_exploration(engine, &engine->explorations[i]);
        }
        next += size;
    }
    return status;
}

static bool is_of_family(const Engine *engine, const Finding *finding, const Family *family) {
    Family own = family_of(&finding->strategy, engine->brief.is_narrow);
    return family_equal(&own, family);
}

/* Polishes a family's drafts, the best first, until the rest cannot win or its share of the effort is spent. */
static void polish_task(Engine *engine, Workbench *bench, int index) {
    const Family *family = &engine->families[index];
    Leaders leaders = engine->leaders;
    bench->balancer.effort = 0;
    bench->balancer.failed = false;
    for (int i = 0; i < findings_count(&engine->findings) && bench->balancer.effort < FAMILY_POLISH_EFFORT; i++) {
        Finding *finding = findings_at(&engine->findings, i);
        if (engine->polishers[i] == engine->polished_families + index + 1 && can_win(engine, &leaders, finding)) {
            finding_polish(bench, finding, POLISH_FULL);
            leaders_add(&leaders, family, finding->price);
        }
    }
    if (bench->balancer.failed) {
        atomic_store(&engine->failed, true);
    }
}

/* Gives the next families that can still win a task each. Returns how many. */
static int assign_polishers(Engine *engine) {
    int count = 0;
    int total = findings_count(&engine->findings);
    for (int i = 0; i < total && count < min_int(engine->options->top, ROUND_MOST); i++) {
        const Finding *first = findings_at(&engine->findings, i);
        if (engine->polishers[i] != 0 || !can_win(engine, &engine->leaders, first)) {
            continue;
        }
        Family *family = &engine->families[count++];
        *family = family_of(&first->strategy, engine->brief.is_narrow);
        for (int member = i; member < total; member++) {
            if (is_of_family(engine, findings_at(&engine->findings, member), family)) {
                engine->polishers[member] = engine->polished_families + count;
            }
        }
    }
    return count;
}

static void contest_task(Engine *engine, Workbench *bench, int index) {
    (void)index;
    bench->balancer.failed = false;
    contest_run(bench, &engine->findings, &engine->leaders);
    if (bench->balancer.failed) {
        atomic_store(&engine->failed, true);
    }
}

static Status settle_first_place(Engine *engine) {
    findings_sort(&engine->findings);
    /* The full pass finds the scout's findings again. */
    findings_drop_repeats(&engine->findings);
    engine->task = contest_task;
    return run_round(engine, 1, 0.9);
}

static Status polish_families(Engine *engine) {
    findings_sort(&engine->findings);
    engine->polishers = calloc((size_t)findings_count(&engine->findings) + 1, sizeof *engine->polishers);
    if (engine->polishers == NULL) {
        return STATUS_NO_MEMORY;
    }
    engine->task = polish_task;
    Status status = STATUS_OK;
    int most = POLISHED_FAMILIES_PER_WINNER * engine->options->top;
    for (int count = 0;
         status == STATUS_OK && engine->polished_families < most && (count = assign_polishers(engine)) > 0;) {
        status = run_round(engine, count, 0.9 + 0.1 * engine->polished_families / most);
        engine->polished_families += count;
        for (int i = 0; i < findings_count(&engine->findings); i++) {
            const Finding *finding = findings_at(&engine->findings, i);
            Family family = family_of(&finding->strategy, engine->brief.is_narrow);
            leaders_add(&engine->leaders, &family, finding->price);
        }
    }
    free(engine->polishers);
    return status;
}

static Status pick_winners(Engine *engine) {
    Buffer *winners = &engine->result->winners;
    findings_sort(&engine->findings);
    for (int i = 0; i < findings_count(&engine->findings) && findings_count(winners) < engine->options->top; i++) {
        const Finding *finding = findings_at(&engine->findings, i);
        Family family = family_of(&finding->strategy, engine->brief.is_narrow);
        bool is_new = i == 0 || finding->price.over_bytes == 0;
        for (int known = 0; is_new && known < findings_count(winners); known++) {
            Family other = family_of(&findings_at(winners, known)->strategy, engine->brief.is_narrow);
            is_new = !family_equal(&family, &other);
        }
        if (is_new) {
            buffer_append(winners, finding, sizeof *finding);
        }
    }
    return winners->failed ? STATUS_NO_MEMORY : STATUS_OK;
}

/* Moves the slicings of the leading families to the front, or only the plain ones of them. */
static void promote_leaders(const Engine *engine, Buffer *list, bool only_plain) {
    Slicing *slicings = (Slicing *)list->data;
    size_t front = 0;
    for (int leader = 0; leader < engine->leaders.count; leader++) {
        const Family *family = &engine->leaders.entries[leader].family;
        for (size_t i = front; i < list->length / sizeof(Slicing); i++) {
            Slicing slicing = slicings[i];
            if (slicing.tp == family->tp && slicing.cp == family->cp && slicing.ep == family->ep &&
                (!only_plain || slicing_is_plain(&engine->brief.space, &slicing))) {
                memmove(&slicings[front + 1], &slicings[front], (i - front) * sizeof slicing);
                slicings[front++] = slicing;
            }
        }
    }
}

/* A first look at the plain slicings gives a cutoff, and moves those of the leaders to the front. */
static Status scout(Engine *engine, Buffer *list) {
    const Slicing *slicings = (const Slicing *)list->data;
    Buffer plain = {0};
    for (size_t i = 0; i < list->length / sizeof(Slicing); i++) {
        if (slicing_is_plain(&engine->brief.space, &slicings[i])) {
            buffer_append(&plain, &slicings[i], sizeof slicings[i]);
        }
    }
    Status status = draft_slicings(engine, &plain, true, (const double[]){0, 0.1});
    buffer_free(&plain);
    promote_leaders(engine, list, false);
    promote_leaders(engine, list, true);
    return status;
}

static Status run_pass(Engine *engine) {
    engine->benches[0] = workbench_new(&engine->brief);
    if (engine->benches[0] == NULL) {
        return STATUS_NO_MEMORY;
    }
    if (engine->brief.is_probe && !merits_state_may_fit(engine->benches[0])) {
        return STATUS_OK;
    }
    Buffer slicings = {0};
    Status status = space_slicings(&engine->brief.space, &slicings);
    if (status == STATUS_OK) {
        status = scout(engine, &slicings);
    }
    if (status == STATUS_OK) {
        status = draft_slicings(engine, &slicings, false, (const double[]){0.1, 0.9});
    }
    buffer_free(&slicings);
    engine->result->cut_short |= engine->brief.space.cut_short;
    drop_losers(engine);
    if (status == STATUS_OK && !engine->brief.is_probe) {
        status = settle_first_place(engine);
        status = status == STATUS_OK ? polish_families(engine) : status;
    }
    return status == STATUS_OK ? pick_winners(engine) : status;
}

Status engine_run(const JobSpec *spec, const Calibration *calibration, const SearchControl *control,
                  const PassOptions *options, PassResult *result) {
    *result = (PassResult){0};
    Engine *engine = calloc(1, sizeof *engine);
    if (engine == NULL) {
        return STATUS_NO_MEMORY;
    }
    engine->control = control;
    engine->options = options;
    engine->result = result;
    engine->leaders = (Leaders){.top = options->top, .ignores_misfits = options->is_probe};
    Brief *brief = &engine->brief;
    brief->is_exhaustive = control->exhaustive;
    brief->is_cancelled = is_cancelled;
    brief->cancel_context = engine;
    brief->is_narrow = options->is_narrow;
    brief->is_probe = options->is_probe;
    Status status = brief_init(brief, spec, calibration);

    if (status == STATUS_OK) {
        status = run_pass(engine);
    }
    for (int i = 0; i < ROUND_MOST; i++) {
        workbench_free(engine->benches[i]);
        buffer_free(&engine->explorations[i].findings);
    }
    space_free(&brief->space);
    buffer_free(&engine->findings);
    free(engine);
    return status;
}
