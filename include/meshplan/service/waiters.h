/* Waiting for a plan without holding a thread. */
#pragma once

#include <stdatomic.h>

#include "meshplan/service/plans.h"

/* The caller owns it, and leaves it alone from a WAIT_BEGUN until `wake` is called, once, on any thread. */
typedef struct Waiter {
    const Plan *plan; /* a reference of the caller's, swapped for a newer one as the wait ends */
    double deadline_s;
    const atomic_bool *abandoned; /* ends the wait early; may be NULL */
    void (*wake)(void *context);  /* must not block */
    void *context;
    struct Waiter *next;
} Waiter;

typedef enum {
    WAIT_BEGUN,
    WAIT_NEEDLESS, /* the plan is finished, the deadline has passed, or the service drains */
    WAIT_REFUSED,  /* too many are waiting */
} WaitStart;

WaitStart waiter_begin(Service *service, Waiter *waiter);
