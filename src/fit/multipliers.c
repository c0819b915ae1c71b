#include "fit/multipliers.h"

#include <math.h>
#include <stdlib.h>

#include "meshplan/base/numbers.h"
#include "meshplan/numeric/least_squares.h"

const double response_factors[RESPONSE_POINTS] = {0.25, 0.5, 0.75, 1, 1.4, 2, 4};

enum { MAX_FOLDS = 8, MOST_KNOBS_KEPT = 4 };

/* Added by itself, a knob must lower the held-out error by this much. */
static const double REQUIRED_GAIN = 0.003;
static const double NEGLIGIBLE_GAIN = 1e-5;

/* All knobs are tried together when the error is this many times the noise, and must leave at most this share of it. */
static const double FAR_OFF_FACTOR = 1.5;
static const double JOINT_ERROR_SHARE = 0.8;

/* No knob moves by more than a factor of 12. */
static const double KNOB_LIMIT = 2.5;

typedef struct {
    const MultiplierFamily *family;
    const Observation *observations;
    int count;
    int runs;
    unsigned knobs; /* bit i: knob i is being fitted */
    double *weights;
    double *errors;       /* by observation */
    double *best_losses;  /* held out, by run, under the knobs kept so far */
    double *trial_losses; /* the same with one more knob */
    Status status;
} Selection;

/* Which runs take part: bit i leaves out the runs of fold i. */
typedef unsigned Folds;

static int fold_of(int run) {
    return run % MAX_FOLDS;
}

static bool is_in(Folds folds, int run) {
    return (folds >> fold_of(run) & 1U) != 0;
}

void multipliers_apply(const MultiplierFamily *family, int axis, double factor, Calibration *calibration) {
    for (int i = 0; i < MULTIPLIER_COUNT; i++) {
        calibration->multipliers[i] *= (family->axis_multipliers[axis] >> i & 1U) != 0 ? factor : 1;
    }
}

/* `values` has one logarithm for each knob in `knobs`. */
static void axis_factors_of(const MultiplierFamily *family, unsigned knobs, const double *values, double *factors) {
    for (int axis = 0; axis < family->axis_count; axis++) {
        double sum = 0;
        for (int knob = 0, at = 0; knob < family->knob_count; knob++) {
            sum += (knobs >> knob & 1U) != 0 ? family->knobs[knob].axes[axis] * values[at++] : 0;
        }
        factors[axis] = exp(sum);
    }
}

static double interpolate(const double response[RESPONSE_POINTS], double factor) {
    int at = 0;
    while (at + 2 < RESPONSE_POINTS && factor > response_factors[at + 1]) {
        at++;
    }
    double share = (factor - response_factors[at]) / (response_factors[at + 1] - response_factors[at]);
    return response[at] + share * (response[at + 1] - response[at]);
}

static double error_of(const Observation *observation, int axis_count, const double *factors) {
    double base = observation->response[0][RESPONSE_UNIT_POINT];
    double predicted = base;
    for (int axis = 1; axis < axis_count; axis++) {
        predicted += factors[axis] != 1 ? interpolate(observation->response[axis], factors[axis]) - base : 0;
    }
    predicted *= base > 0 ? interpolate(observation->response[0], factors[0]) / base : 1;
    double error = predicted - observation->measured;
    bool within_bound = observation->bound == (error > 0 ? BOUND_AT_LEAST : BOUND_AT_MOST);
    /* A ratio has no upper bound: without the logarithm, one time in the wrong unit would outweigh all others. */
    return within_bound ? 0 : error > 0 ? log1p(error) : error;
}

static Status selection_errors(void *context, const double *values, double *errors) {
    const Selection *selection = context;
    double factors[RESPONSE_AXES] = {0};
    axis_factors_of(selection->family, selection->knobs, values, factors);
    for (int i = 0; i < selection->count; i++) {
        errors[i] = error_of(&selection->observations[i], selection->family->axis_count, factors);
    }
    return STATUS_OK;
}

/* Fits `knobs` without the runs of `left_out`, and leaves every observation's error in selection->errors. */
static void solve(Selection *selection, unsigned knobs, Folds left_out, double values[MAX_KNOBS]) {
    const MultiplierFamily *family = selection->family;
    double widths[MAX_KNOBS];
    double lower[MAX_KNOBS];
    double upper[MAX_KNOBS];
    int count = 0;
    for (int knob = 0; knob < family->knob_count; knob++) {
        if ((knobs >> knob & 1U) != 0) {
            values[count] = 0;
            lower[count] = -KNOB_LIMIT;
            upper[count] = KNOB_LIMIT;
            widths[count++] = family->knobs[knob].prior_width;
        }
    }
    for (int i = 0; i < selection->count; i++) {
        const Observation *observation = &selection->observations[i];
        selection->weights[i] = is_in(left_out, observation->run) ? 0 : observation->weight / pow(family->noise, 2);
    }
    selection->knobs = knobs;
    LeastSquares problem = {.parameter_count = count,
                            .residual_count = selection->count,
                            .residuals = selection_errors,
                            .context = selection,
                            .robust_scale = family->noise,
                            .weights = selection->weights,
                            .lower = lower,
                            .upper = upper,
                            .prior_width = widths,
                            .tolerance = 1e-4};
    Status status = least_squares_minimize(&problem, values, NULL);
    selection->status = selection->status != STATUS_OK ? selection->status : status;
    selection_errors(selection, values, selection->errors);
}

/* Writes each run's loss under a fit to the other folds, 0 for those left out altogether, and gives their mean. */
static double cross_validate(Selection *selection, unsigned knobs, Folds left_out, double *losses) {
    double total_loss = 0;
    double total_weight = 0;
    for (int run = 0; run < selection->runs; run++) {
        losses[run] = 0;
    }
    for (int fold = 0; fold < min_int(selection->runs, MAX_FOLDS); fold++) {
        if (is_in(left_out, fold)) {
            continue;
        }
        double values[MAX_KNOBS];
        solve(selection, knobs, left_out | 1U << fold, values);
        for (int i = 0; i < selection->count; i++) {
            const Observation *observation = &selection->observations[i];
            if (fold_of(observation->run) == fold) {
                losses[observation->run] += observation->weight * fabs(selection->errors[i]);
                total_loss += observation->weight * fabs(selection->errors[i]);
                total_weight += i == 0 || observation[-1].run != observation->run ? observation->weight : 0;
            }
        }
    }
    return total_loss / total_weight;
}

/* The mean gain of the trial over the best so far, or 0 when it could be chance. */
static double trusted_gain(const Selection *selection, Folds left_out) {
    double sum = 0;
    double squares = 0;
    int runs = 0;
    for (int run = 0; run < selection->runs; run++) {
        double gain = selection->best_losses[run] - selection->trial_losses[run];
        runs += !is_in(left_out, run);
        sum += gain;
        squares += gain * gain;
    }
    double mean = sum / runs;
    double standard_error = sqrt(max_double(squares / runs - mean * mean, 0) / (runs - 1));
    return mean > REQUIRED_GAIN && mean > selection->family->confidence * standard_error ? mean : 0;
}

/* One run cannot be cross-validated: the first knob is kept if the run is off by more than the usual error. */
static unsigned choose_for_one_run(Selection *selection, Folds left_out) {
    double values[MAX_KNOBS];
    solve(selection, 0, left_out, values);
    for (int i = 0; i < selection->count; i++) {
        const Observation *observation = &selection->observations[i];
        if (!is_in(left_out, observation->run) && observation->reported &&
            fabs(selection->errors[i]) > selection->family->noise) {
            return 1;
        }
    }
    return 0;
}

/* Adds the knob that gains most, for as long as one does. */
static unsigned choose_forward(Selection *selection, Folds left_out, int runs) {
    unsigned kept = 0;
    for (int round = 0; round < min_int(MOST_KNOBS_KEPT, runs - 1); round++) {
        cross_validate(selection, kept, left_out, selection->best_losses);
        unsigned best = kept;
        double most = 0;
        for (int knob = 0; knob < selection->family->knob_count; knob++) {
            if ((kept >> knob & 1U) == 0) {
                cross_validate(selection, kept | 1U << knob, left_out, selection->trial_losses);
                double gain = trusted_gain(selection, left_out);
                best = gain > most ? kept | 1U << knob : best;
                most = max_double(gain, most);
            }
        }
        if (best == kept) {
            break;
        }
        kept = best;
    }
    return kept;
}

/* Starts from all knobs, and drops each that does not help, the most specific first. */
static unsigned choose_backward(Selection *selection, Folds left_out, double *error) {
    unsigned kept = (1U << selection->family->knob_count) - 1;
    *error = cross_validate(selection, kept, left_out, selection->trial_losses);
    for (int knob = selection->family->knob_count - 1; knob >= 0; knob--) {
        double without = cross_validate(selection, kept & ~(1U << knob), left_out, selection->trial_losses);
        if (without <= *error + NEGLIGIBLE_GAIN) {
            kept &= ~(1U << knob);
            *error = without;
        }
    }
    return kept;
}

/*
 * An unfamiliar cluster is usually off in several ways at once, which no single knob shows. One that the model nearly
 * has right mostly shows noise, which several knobs would fit.
 */
static unsigned choose_knobs(Selection *selection, Folds left_out) {
    int runs = 0;
    for (int run = 0; run < selection->runs; run++) {
        runs += !is_in(left_out, run);
    }
    if (runs < 2) {
        return choose_for_one_run(selection, left_out);
    }
    double unfitted = cross_validate(selection, 0, left_out, selection->trial_losses);
    if (selection->family->tries_all_knobs && unfitted > FAR_OFF_FACTOR * selection->family->noise) {
        double error = 0;
        unsigned kept = choose_backward(selection, left_out, &error);
        if (error < JOINT_ERROR_SHARE * unfitted) {
            return kept;
        }
    }
    return choose_forward(selection, left_out, runs);
}

/* Repeats the whole choice without each fold, so that the error does not profit from having chosen on that fold. */
static double held_out_error(Selection *selection) {
    double sum = 0;
    int count = 0;
    for (int fold = 0; selection->runs > 1 && fold < min_int(selection->runs, MAX_FOLDS); fold++) {
        double values[MAX_KNOBS];
        solve(selection, choose_knobs(selection, 1U << fold), 1U << fold, values);
        for (int i = 0; i < selection->count; i++) {
            if (fold_of(selection->observations[i].run) == fold && selection->observations[i].reported) {
                sum += selection->errors[i] > 0 ? expm1(selection->errors[i]) : -selection->errors[i];
                count++;
            }
        }
    }
    return count > 1 ? sum / count : -1;
}

Status multipliers_fit(const MultiplierFamily *family, const Observation *observations, int count,
                       MultiplierFit *result) {
    double *storage = calloc(4 * (size_t)count + 1, sizeof *storage);
    if (storage == NULL) {
        return STATUS_NO_MEMORY;
    }
    Selection selection = {family, observations, count, .runs = count > 0 ? observations[count - 1].run + 1 : 0};
    selection.weights = storage;
    selection.errors = selection.weights + count;
    selection.best_losses = selection.errors + count;
    selection.trial_losses = selection.best_losses + count;
    result->held_out_error = held_out_error(&selection);
    unsigned knobs = choose_knobs(&selection, 0);
    double values[MAX_KNOBS];
    solve(&selection, knobs, 0, values);
    axis_factors_of(family, knobs, values, result->axis_factors);
    free(storage);
    return selection.status;
}
