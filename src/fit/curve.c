#include "fit/curve.h"

#include <math.h>
#include <stdlib.h>

#include "meshplan/base/numbers.h"
#include "meshplan/numeric/least_squares.h"
#include "meshplan/numeric/statistics.h"

enum { MIN_SEGMENT_POINTS = 3, FOLDS = 6, SOFT_ROUNDS = 4, ROUNDS = 8 };

/* Relative errors well beyond this are outliers. */
static const double NOISE = 0.06;

/* A further piece must take the held-out loss below this share, and gain this much a point. */
static const double REQUIRED_GAIN = 0.85;
static const double NEGLIGIBLE_LOSS = 0.01;

/* Sizes must span this factor to tell latency from rate. */
static const double LEAST_SPAN = 3;

/* A term that makes up less than this share of every time was not measured. */
static const double UNSEEN_LATENCY_SHARE = 0.02;
static const double UNSEEN_TRANSFER_SHARE = 0.3;

/* Protocol switches make time fall with size, but not by this factor. */
static const double SPIKE_FACTOR = 2;

static double line_time_s(Segment line, double size) {
    return line.latency_s + size * line.seconds_per_unit;
}

/* Cauchy's loss, under which a far outlier has almost no pull. */
static double point_loss(const Point *point, double predicted_s) {
    double error = log(predicted_s / point->time_s) / NOISE;
    return point->weight * log1p(error * error);
}

/* Gauss-Newton on the logarithm of the time, reweighted by a convex loss first and by Cauchy's once it is close. */
static Segment fit_line(const Point *points, int count, double *loss) {
    Segment line = {0};
    for (int round = 0; round < ROUNDS; round++) {
        double rows[CURVE_MAX_POINTS][2];
        double targets[CURVE_MAX_POINTS];
        for (int i = 0; i < count; i++) {
            double predicted_s = round == 0 ? points[i].time_s : line_time_s(line, points[i].size);
            double error = log(points[i].time_s / predicted_s);
            double spread = 1 + error * error / (NOISE * NOISE);
            double root_weight = sqrt(points[i].weight / (round < SOFT_ROUNDS ? sqrt(spread) : spread));
            rows[i][0] = root_weight / predicted_s;
            rows[i][1] = root_weight * points[i].size / predicted_s;
            targets[i] = root_weight * max_double(1 + error, 0.1);
        }
        double solution[2];
        nnls_solve(&rows[0][0], targets, count, 2, solution);
        line = (Segment){0, solution[0], solution[1]};
    }
    *loss = 0;
    for (int i = 0; i < count; i++) {
        *loss += point_loss(&points[i], line_time_s(line, points[i].size));
    }
    return line;
}

/* Where two pieces meet, if that is between their points, so that the curve has no step; else half-way. */
static double break_between(Segment left, Segment right, double last_left, double first_right) {
    double crossing = (right.latency_s - left.latency_s) / (left.seconds_per_unit - right.seconds_per_unit);
    return crossing > last_left && crossing <= first_right ? crossing : sqrt(last_left * first_right);
}

typedef struct {
    Curve curve;
    double loss;
} Pieces;

/* Bellman's segmented least squares (CACM 4, 1961). With too few points for k + 1 pieces, curves[k] has fewer. */
static void fit_pieces(const Point *points, int count, Curve curves[CURVE_MAX_SEGMENTS]) {
    Pieces best[CURVE_MAX_POINTS + 1][CURVE_MAX_SEGMENTS]; /* by the number of leading points */
    for (int end = min_int(MIN_SEGMENT_POINTS, count); end <= count; end++) {
        Pieces whole = {.curve.count = 1};
        whole.curve.segments[0] = fit_line(points, end, &whole.loss);
        for (int k = 0; k < CURVE_MAX_SEGMENTS; k++) {
            best[end][k] = whole;
        }
        for (int start = MIN_SEGMENT_POINTS; start + MIN_SEGMENT_POINTS <= end; start++) {
            double loss = 0;
            Segment last = fit_line(points + start, end - start, &loss);
            for (int k = 1; k < CURVE_MAX_SEGMENTS; k++) {
                Pieces joined = best[start][k - 1];
                joined.loss += loss;
                if (joined.loss + NEGLIGIBLE_LOSS < best[end][k].loss) {
                    last.from = break_between(joined.curve.segments[joined.curve.count - 1], last,
                                              points[start - 1].size, points[start].size);
                    joined.curve.segments[joined.curve.count++] = last;
                    best[end][k] = joined;
                }
            }
        }
    }
    for (int k = 0; k < CURVE_MAX_SEGMENTS; k++) {
        curves[k] = best[count][k].curve;
    }
}

Curve curve_through(const Point *points, int count) {
    Curve curves[CURVE_MAX_SEGMENTS];
    fit_pieces(points, count, curves);
    return curves[CURVE_MAX_SEGMENTS - 1];
}

static int by_time_per_unit(const void *left, const void *right) {
    const Point *a = left;
    const Point *b = right;
    double difference = a->time_s / a->size - b->time_s / b->size;
    return difference != 0 ? (difference > 0) - (difference < 0) : (a->size > b->size) - (a->size < b->size);
}

/* The weighted median, which reorders the points; between two equal halves, their geometric mean. */
static Point typical_point(Point *points, size_t count) {
    qsort(points, count, sizeof *points, by_time_per_unit);
    double total = 0;
    double heaviest = 0;
    for (size_t i = 0; i < count; i++) {
        total += points[i].weight;
        heaviest = max_double(heaviest, points[i].weight);
    }
    size_t at = 0;
    double below = points[0].weight;
    while (2 * below < total && at + 1 < count) {
        below += points[++at].weight;
    }
    Point other = points[2 * below == total && at + 1 < count ? at + 1 : at];
    if (other.time_s / other.size > SPIKE_FACTOR * points[at].time_s / points[at].size) {
        other = points[at]; /* noise only ever adds time */
    }
    return (Point){sqrt(points[at].size * other.size), sqrt(points[at].time_s * other.time_s), heaviest};
}

/* Keeps the expected line's smaller term, and gives the rest of the time to the other. */
static Segment line_through_one(Point point, Segment expected) {
    double transfer_s = point.size * expected.seconds_per_unit;
    if (transfer_s >= expected.latency_s) {
        double latency_s = min_double(expected.latency_s, point.time_s / 2);
        return (Segment){0, latency_s, (point.time_s - latency_s) / point.size};
    }
    transfer_s = min_double(transfer_s, point.time_s / 2);
    return (Segment){0, point.time_s - transfer_s, transfer_s / point.size};
}

static void fill_unseen_terms(Curve *curve, Point first, Point last, Segment expected) {
    Segment *head = &curve->segments[0];
    if (head->latency_s == 0) {
        head->latency_s = min_double(expected.latency_s, UNSEEN_LATENCY_SHARE * first.time_s);
    }
    Segment *tail = &curve->segments[curve->count - 1];
    double end_s = line_time_s(*tail, last.size);
    if (tail->seconds_per_unit * last.size < UNSEEN_TRANSFER_SHARE * end_s) {
        double rate = min_double(expected.seconds_per_unit, UNSEEN_TRANSFER_SHARE * end_s / last.size);
        tail->seconds_per_unit = max_double(tail->seconds_per_unit, rate);
    }
}

static void fit_candidates(const Point *points, int count, Segment expected, Curve curves[CURVE_MAX_SEGMENTS]) {
    if (points[count - 1].size >= LEAST_SPAN * points[0].size) {
        fit_pieces(points, count, curves);
        for (int k = 0; k < CURVE_MAX_SEGMENTS; k++) {
            fill_unseen_terms(&curves[k], points[0], points[count - 1], expected);
        }
        return;
    }
    Point copy[CURVE_MAX_POINTS];
    for (int i = 0; i < count; i++) {
        copy[i] = points[i];
    }
    Segment line = line_through_one(typical_point(copy, count), expected);
    for (int k = 0; k < CURVE_MAX_SEGMENTS; k++) {
        curves[k] = (Curve){1, {line}};
    }
}

/* Gives the index of the best candidate, and its held-out error. */
static int cross_validate(const Point *points, int count, Segment expected, double *held_out_error) {
    double errors[CURVE_MAX_SEGMENTS][CURVE_MAX_POINTS];
    double losses[CURVE_MAX_SEGMENTS] = {0};
    for (int fold = 0; fold < min_int(FOLDS, count); fold++) {
        Point kept[CURVE_MAX_POINTS];
        int kept_count = 0;
        for (int i = 0; i < count; i++) {
            if (i % FOLDS != fold) {
                kept[kept_count++] = points[i];
            }
        }
        Curve curves[CURVE_MAX_SEGMENTS];
        fit_candidates(kept, kept_count, expected, curves);
        for (int i = fold; i < count; i += FOLDS) {
            for (int k = 0; k < CURVE_MAX_SEGMENTS; k++) {
                double predicted_s = curve_time_s(&curves[k], points[i].size);
                errors[k][i] = fabs(predicted_s / points[i].time_s - 1);
                losses[k] += point_loss(&points[i], predicted_s);
            }
        }
    }
    int chosen = 0;
    for (int k = 1; k < CURVE_MAX_SEGMENTS; k++) {
        if (losses[k] + NEGLIGIBLE_LOSS * count < REQUIRED_GAIN * losses[chosen]) {
            chosen = k;
        }
    }
    *held_out_error = statistics_quantile(errors[chosen], count, 0.5);
    return chosen;
}

static int by_size(const void *left, const void *right) {
    const Point *a = left;
    const Point *b = right;
    return (a->size > b->size) - (a->size < b->size);
}

/* Leaves one point for each size, or, when there are too many sizes, for each of equal steps on a log scale. */
static int condense(Point *points, size_t count, int sizes) {
    double step = sizes > CURVE_MAX_POINTS ? pow(points[count - 1].size / points[0].size, 1.0 / CURVE_MAX_POINTS) : 1;
    int kept = 0;
    for (size_t start = 0, end = 0; start < count; start = end) {
        while (end < count && (points[end].size <= points[start].size * step || kept == CURVE_MAX_POINTS - 1)) {
            end++;
        }
        Point typical = typical_point(points + start, end - start);
        points[kept++] = typical;
    }
    return kept;
}

/* Drops each point that is far slower than a larger size, or far faster than a smaller one, with its neighbours' word.
 */
static int drop_spikes(Point *points, int count) {
    int kept = 0;
    for (int i = 0; i < count; i++) {
        double time_s = points[i].time_s;
        bool high = i + 2 < count && time_s > SPIKE_FACTOR * max_double(points[i + 1].time_s, points[i + 2].time_s);
        bool low = kept >= 2 && time_s * SPIKE_FACTOR < min_double(points[kept - 1].time_s, points[kept - 2].time_s);
        if (!high && !low) {
            points[kept++] = points[i];
        }
    }
    return kept;
}

Evidence curve_fit(Point *points, size_t count, Segment expected, Curve *curve) {
    qsort(points, count, sizeof *points, by_size);
    Evidence evidence = {(int)count, 1, points[0].size, points[count - 1].size, .held_out_error = -1};
    for (size_t i = 1; i < count; i++) {
        evidence.sizes += points[i].size != points[i - 1].size;
    }
    int kept = drop_spikes(points, condense(points, count, evidence.sizes));
    int chosen = kept > 1 ? cross_validate(points, kept, expected, &evidence.held_out_error) : 0;
    Curve curves[CURVE_MAX_SEGMENTS];
    fit_candidates(points, kept, expected, curves);
    *curve = curves[chosen];
    return evidence;
}
