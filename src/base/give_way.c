#include "meshplan/base/give_way.h"

#include <sched.h>
#include <stdatomic.h>

#include "meshplan/base/clock.h"

static const double TURN_S = 300e-6;
/* A yield forfeits the thread's turn to any busy process, so it is made only this long after a request. */
static const double RECENT_S = 20e-3;

static _Atomic double needed_until_s;
static _Thread_local double turn_ends_s;

void give_way_note_request(double now_s) {
    /* Few requests write, so that the threads do not fight over the cache line. */
    if (atomic_load_explicit(&needed_until_s, memory_order_relaxed) < now_s + RECENT_S / 2) {
        atomic_store_explicit(&needed_until_s, now_s + RECENT_S, memory_order_relaxed);
    }
}

void give_way(void) {
    double until_s = atomic_load_explicit(&needed_until_s, memory_order_relaxed);
    if (until_s <= turn_ends_s) {
        return;
    }
    double now_s = clock_monotonic_s();
    if (now_s >= turn_ends_s) {
        if (now_s < until_s) {
            sched_yield();
        }
        turn_ends_s = clock_monotonic_s() + TURN_S;
    }
}
