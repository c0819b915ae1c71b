#include "schedule/simulator.h"

#include <math.h>
#include <string.h>

#include "meshplan/base/numbers.h"
#include "schedule/bound.h"
#include "schedule/memory.h"
#include "schedule/recipes.h"
#include "schedule/shape.h"

/* Gaps that a W may fill, as shares of its length. A whole one delays nothing; a smaller one can still pay. */
static const double LEAST_GAPS[] = {1, 0.5, 0.1};

/* An order must win by more than rounding, so that the choice does not turn on the unit of time. */
static const double LEAST_GAIN = 1e-9;

Simulator *simulator_new(void) {
    Simulator *simulator = malloc(sizeof *simulator);
    if (simulator != NULL) {
        memset(simulator->programs, 0, sizeof simulator->programs);
        simulator->moments = simulator->moment_counts = (Array){0};
        simulator->run.weights = simulator->run.arrivals = simulator->run.checkpoint = (Array){0};
    }
    return simulator;
}

void simulator_free(Simulator *simulator) {
    if (simulator == NULL) {
        return;
    }
    for (int i = 0; i < SIMULATOR_PROGRAMS && simulator->programs[i] != NULL; i++) {
        program_free(simulator->programs[i]);
        free(simulator->programs[i]);
    }
    free(simulator->moments.data);
    free(simulator->moment_counts.data);
    run_free(&simulator->run);
    free(simulator);
}

static bool same_recipe(const Recipe *a, const Recipe *b) {
    return memcmp(a, b, sizeof *a) == 0;
}

Status simulator_program(Simulator *simulator, const Recipe *recipe, const Program **program) {
    Program **programs = simulator->programs;
    int index = 0;
    while (index < SIMULATOR_PROGRAMS - 1 && programs[index] != NULL &&
           !same_recipe(&programs[index]->recipe, recipe)) {
        index++;
    }
    Program *found = programs[index] != NULL ? programs[index] : calloc(1, sizeof *found);
    if (found == NULL) {
        return STATUS_NO_MEMORY;
    }
    for (; index > 0; index--) {
        programs[index] = programs[index - 1];
    }
    *program = programs[0] = found;
    Status status = same_recipe(&found->recipe, recipe) ? STATUS_OK : program_build(found, recipe);
    if (status != STATUS_OK) {
        found->recipe = (Recipe){0};
    }
    return status;
}

static double latest(const double *times, int count) {
    double time = 0;
    for (int i = 0; i < count; i++) {
        time = max_double(time, times[i]);
    }
    return time;
}

typedef struct {
    const Program *program;
    Filling filling;
    double makespan;
} Choice;

static bool try_program(Run *run, const Program *program, int most_held, double unbeatable, Choice *best) {
    int tries = program->recipe.weights == WEIGHTS_FLOATING ? COUNT_OF(LEAST_GAPS) : 1;
    for (int i = 0; i < tries && best->makespan > unbeatable; i++) {
        Filling filling = {most_held, LEAST_GAPS[i]};
        if (!run_program(run, program, filling, NULL)) {
            return false;
        }
        double makespan = latest(run->free_at, program->recipe.pp);
        if (makespan < best->makespan * (1 - LEAST_GAIN)) {
            *best = (Choice){program, filling, makespan};
        }
    }
    return true;
}

/* The cache holds more programs than there are candidates, so the best one outlives the rest of the search. */
static Status choose_for_costs(Simulator *simulator, const ScheduleShape *shape, const StageCost *stages,
                               Choice *best) {
    Recipe recipes[RECIPES_MOST];
    int count = recipe_candidates(shape, stages, recipes);
    int most_held = recipe_most_held(shape);
    double unbeatable = schedule_lower_bound(shape, stages) * (1 + LEAST_GAIN);
    *best = (Choice){.makespan = INFINITY};
    for (int i = 0; i < count && best->makespan > unbeatable; i++) {
        bool is_new = true;
        for (int earlier = 0; earlier < i; earlier++) {
            is_new = is_new && !same_recipe(&recipes[earlier], &recipes[i]);
        }
        const Program *program = NULL;
        Status status = is_new ? simulator_program(simulator, &recipes[i], &program) : STATUS_OK;
        if (status != STATUS_OK) {
            return status;
        }
        if (is_new && !try_program(&simulator->run, program, most_held, unbeatable, best)) {
            return STATUS_NO_MEMORY;
        }
    }
    return best->program != NULL ? STATUS_OK : STATUS_INVALID;
}

Status simulator_choose(Simulator *simulator, const ScheduleShape *shape, const StageCost *stages,
                        const Program **program, Filling *filling) {
    run_set_costs(&simulator->run, shape, stages);
    if (schedule_depends_on_costs(shape)) {
        Choice best;
        Status status = choose_for_costs(simulator, shape, stages, &best);
        *program = best.program;
        *filling = best.filling;
        return status;
    }
    Recipe recipe;
    recipe_fixed(shape, &recipe);
    *filling = (Filling){0};
    return simulator_program(simulator, &recipe, program);
}

static void watch_op(void *watch, int rank, Action action, double start, double end) {
    (void)start;
    (void)end;
    memory_follow(watch, rank, &action, 1);
}

/* Leaves each rank's finish in the run. `watch` may be NULL. */
static Status simulate(Simulator *simulator, const ScheduleShape *shape, const StageCost *stages, MemoryWatch *watch) {
    if (shape->kind == SCHEDULE_GPIPE) {
        gpipe_finishes(shape, stages, simulator->run.free_at);
        for (int rank = 0; watch != NULL && rank < shape->pp; rank++) {
            watch->summary->ranks[rank].peak_stage = rank;
            watch->summary->live[rank].kept = shape->microbatches;
        }
        return STATUS_OK;
    }
    const Program *program = NULL;
    Filling filling;
    Status status = simulator_choose(simulator, shape, stages, &program, &filling);
    if (status != STATUS_OK) {
        return status;
    }
    /* Unless its Ws float, the order alone gives the memory, and one turn of the loop shows all of it. */
    bool floating = program->recipe.weights == WEIGHTS_FLOATING;
    for (int rank = 0; watch != NULL && !floating && rank < shape->pp; rank++) {
        memory_follow(watch, rank, order_actions(&program->order, rank), program->order.ranks[rank].length);
    }
    Observer observer = {watch_op, watch, false};
    bool ran = run_program(&simulator->run, program, filling, watch != NULL && floating ? &observer : NULL);
    return ran ? STATUS_OK : STATUS_NO_MEMORY;
}

Status schedule_makespan(Simulator *simulator, const ScheduleShape *shape, const StageCost *stages, double *makespan) {
    ScheduleShape effective = shape_effective(shape);
    Status status = schedule_check(shape, NULL);
    status = status == STATUS_OK ? simulate(simulator, &effective, stages, NULL) : status;
    if (status == STATUS_OK) {
        *makespan = latest(simulator->run.free_at, shape->pp);
    }
    return status;
}

Status schedule_summarize(Simulator *simulator, const ScheduleShape *shape, const StageCost *stages,
                          ScheduleSummary *summary) {
    Status status = schedule_check(shape, NULL);
    if (status != STATUS_OK) {
        return status;
    }
    ScheduleShape effective = shape_effective(shape);
    MemoryWatch watch;
    memory_start(&watch, &effective, stages, summary);
    status = simulate(simulator, &effective, stages, &watch);
    if (status != STATUS_OK) {
        return status;
    }
    memory_finish(&watch);
    summary->makespan = latest(simulator->run.free_at, shape->pp);
    for (int rank = 0; rank < shape->pp; rank++) {
        summary->ranks[rank].busy = rank_work(shape, stages, rank) * shape->microbatches;
        summary->ranks[rank].finish = simulator->run.free_at[rank];
    }
    return STATUS_OK;
}
