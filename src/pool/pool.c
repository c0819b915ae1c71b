/*
 * Two crews share one lock, which guards the queues, the counts and the list of batches. The quick crew takes only
 * WORK_QUICK. The workers take searches and slow work in turn, and help with a batch while nothing is queued for them.
 */
#include "meshplan/pool/pool.h"

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

#include "meshplan/base/numbers.h"

/* Quick work also waits for the disk, so it gets a few threads even on one core. */
enum { LEAST_QUICK_THREADS = 4, STACK_BYTES = 8 << 20, WORKER_NICENESS = 5 };

const char *const work_kind_names[] = {"quick", "search", "slow", "background", NULL};

typedef struct {
    Work *first;
    Work **end;
    atomic_int queued; /* written under the lock; batch helpers read it without */
    int running;
} Queue;

/* One call of pool_run_parallel, on its caller's stack. */
typedef struct Batch {
    void (*task)(void *argument, int index);
    void *argument;
    int count;
    atomic_long next_index;
    int helpers;
    struct Batch *next;
} Batch;

struct Pool {
    pthread_mutex_t lock;
    pthread_cond_t quick_ready, worker_ready, helper_left;
    Queue queues[WORK_KIND_COUNT];
    Batch *batches;
    WorkKind last_taken;
    int workers;
    int queue_limit;
    bool stopping;
    int thread_count;
    pthread_t threads[];
};

/* Called with the lock held, which it gives up meanwhile. */
static void run_first(Pool *pool, WorkKind kind) {
    Queue *queue = &pool->queues[kind];
    Work work = *queue->first;
    queue->first = work.next;
    if (queue->first == NULL) {
        queue->end = &queue->first;
    }
    queue->queued--;
    queue->running++;
    pthread_mutex_unlock(&pool->lock);
    work.run(work.argument);
    pthread_mutex_lock(&pool->lock);
    queue->running--;
}

static void *run_quick_thread(void *argument) {
    Pool *pool = argument;
    pthread_setname_np(pthread_self(), "quick");
    pthread_mutex_lock(&pool->lock);
    while (pool->queues[WORK_QUICK].queued > 0 || !pool->stopping) {
        if (pool->queues[WORK_QUICK].queued > 0) {
            run_first(pool, WORK_QUICK);
        } else {
            pthread_cond_wait(&pool->quick_ready, &pool->lock);
        }
    }
    pthread_mutex_unlock(&pool->lock);
    return NULL;
}

static bool run_next_task(Batch *batch) {
    long index = batch->next_index++;
    if (index < batch->count) {
        batch->task(batch->argument, (int)index);
    }
    return index < batch->count;
}

static bool help_a_batch(Pool *pool) {
    Batch *batch = pool->batches;
    while (batch != NULL && batch->next_index >= batch->count) {
        batch = batch->next;
    }
    if (batch == NULL) {
        return false;
    }
    int slow_queued = pool->queues[WORK_SLOW].queued;
    batch->helpers++;
    pthread_mutex_unlock(&pool->lock);
    while (run_next_task(batch) && pool->queues[WORK_SEARCH].queued == 0 &&
           pool->queues[WORK_SLOW].queued <= slow_queued) {
    }
    pthread_mutex_lock(&pool->lock);
    batch->helpers--;
    pthread_cond_broadcast(&pool->helper_left);
    return true;
}

static bool run_queued_work(Pool *pool) {
    const Queue *queues = pool->queues;
    bool half_has_room = queues[WORK_SLOW].running + queues[WORK_BACKGROUND].running < max_int(1, pool->workers / 2);
    bool slow_ready = half_has_room && queues[WORK_SLOW].queued > 0;
    bool search_ready = queues[WORK_SEARCH].queued > 0;
    if (slow_ready || search_ready) {
        pool->last_taken = slow_ready && (!search_ready || pool->last_taken == WORK_SEARCH) ? WORK_SLOW : WORK_SEARCH;
    } else if (half_has_room && queues[WORK_BACKGROUND].queued > 0) {
        pool->last_taken = WORK_BACKGROUND;
    } else {
        return false;
    }
    run_first(pool, pool->last_taken);
    return true;
}

/* On Linux both settings hold for the calling thread alone. They let a poll take the core from a search at once. */
static void yield_to_requests(void) {
    sched_setscheduler(0, SCHED_BATCH, &(struct sched_param){0});
    id_t thread = (id_t)gettid();
    setpriority(PRIO_PROCESS, thread, getpriority(PRIO_PROCESS, thread) + WORKER_NICENESS);
}

static void *run_worker_thread(void *argument) {
    Pool *pool = argument;
    pthread_setname_np(pthread_self(), "worker");
    yield_to_requests();
    pthread_mutex_lock(&pool->lock);
    for (;;) {
        if (run_queued_work(pool) || help_a_batch(pool)) {
            continue;
        }
        if (pool->stopping) {
            break;
        }
        pthread_cond_wait(&pool->worker_ready, &pool->lock);
    }
    pthread_mutex_unlock(&pool->lock);
    return NULL;
}

Pool *pool_create(int workers, int queue_limit) {
    int wanted = workers + max_int(workers, LEAST_QUICK_THREADS);
    Pool *pool = calloc(1, sizeof *pool + (size_t)wanted * sizeof(pthread_t));
    if (pool == NULL) {
        return NULL;
    }
    pool->workers = workers;
    pool->queue_limit = queue_limit;
    pthread_mutex_init(&pool->lock, NULL);
    pthread_cond_init(&pool->quick_ready, NULL);
    pthread_cond_init(&pool->worker_ready, NULL);
    pthread_cond_init(&pool->helper_left, NULL);
    for (int kind = 0; kind < WORK_KIND_COUNT; kind++) {
        pool->queues[kind].end = &pool->queues[kind].first;
    }
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    while (pool->thread_count < wanted &&
           pthread_create(&pool->threads[pool->thread_count], &attributes,
                          pool->thread_count < workers ? run_worker_thread : run_quick_thread, pool) == 0) {
        pool->thread_count++;
    }
    pthread_attr_destroy(&attributes);
    if (pool->thread_count < wanted) {
        pool_destroy(pool);
        return NULL;
    }
    return pool;
}

void pool_destroy(Pool *pool) {
    if (pool == NULL) {
        return;
    }
    pthread_mutex_lock(&pool->lock);
    pool->stopping = true;
    pthread_cond_broadcast(&pool->quick_ready);
    pthread_cond_broadcast(&pool->worker_ready);
    pthread_mutex_unlock(&pool->lock);
    for (int i = 0; i < pool->thread_count; i++) {
        pthread_join(pool->threads[i], NULL);
    }
    /* Work that the last running work queued, after the crew for its kind had left. */
    pthread_mutex_lock(&pool->lock);
    for (int kind = 0; kind < WORK_KIND_COUNT; kind++) {
        if (pool->queues[kind].queued > 0) {
            run_first(pool, kind);
            kind = -1;
        }
    }
    pthread_mutex_unlock(&pool->lock);
    pthread_cond_destroy(&pool->quick_ready);
    pthread_cond_destroy(&pool->worker_ready);
    pthread_cond_destroy(&pool->helper_left);
    pthread_mutex_destroy(&pool->lock);
    free(pool);
}

static bool enqueue(Pool *pool, WorkKind kind, Work *work, bool limited) {
    Queue *queue = &pool->queues[kind];
    pthread_mutex_lock(&pool->lock);
    bool accepted = !limited || queue->queued < pool->queue_limit;
    if (accepted) {
        work->next = NULL;
        *queue->end = work;
        queue->end = &work->next;
        queue->queued++;
    }
    pthread_mutex_unlock(&pool->lock);
    if (accepted) {
        pthread_cond_signal(kind == WORK_QUICK ? &pool->quick_ready : &pool->worker_ready);
    }
    return accepted;
}

Status pool_submit(Pool *pool, WorkKind kind, Work *work, Problem *problem) {
    if (enqueue(pool, kind, work, true)) {
        return STATUS_OK;
    }
    problem_add(problem, STATUS_BUSY, "", "the queue of %s work is full (%d)", work_kind_names[kind],
                pool->queue_limit);
    problem_hint(problem, "try again shortly; --max-queue sets the limit");
    return STATUS_BUSY;
}

void pool_submit_accepted(Pool *pool, WorkKind kind, Work *work) {
    enqueue(pool, kind, work, false);
}

bool pool_withdraw(Pool *pool, WorkKind kind, Work *work) {
    Queue *queue = &pool->queues[kind];
    pthread_mutex_lock(&pool->lock);
    Work **link = &queue->first;
    while (*link != NULL && *link != work) {
        link = &(*link)->next;
    }
    bool found = *link != NULL;
    if (found) {
        *link = work->next;
        if (*link == NULL) {
            queue->end = link;
        }
        queue->queued--;
    }
    pthread_mutex_unlock(&pool->lock);
    return found;
}

void pool_run_parallel(Pool *pool, int count, void (*task)(void *argument, int index), void *argument) {
    Batch batch = {.task = task, .argument = argument, .count = count};
    pthread_mutex_lock(&pool->lock);
    batch.next = pool->batches;
    pool->batches = &batch;
    for (int i = 1; i < min_int(count, pool->workers); i++) {
        pthread_cond_signal(&pool->worker_ready);
    }
    pthread_mutex_unlock(&pool->lock);

    while (run_next_task(&batch)) {
    }

    pthread_mutex_lock(&pool->lock);
    Batch **link = &pool->batches;
    while (*link != &batch) {
        link = &(*link)->next;
    }
    *link = batch.next;
    while (batch.helpers > 0) {
        pthread_cond_wait(&pool->helper_left, &pool->lock);
    }
    pthread_mutex_unlock(&pool->lock);
}

PoolLoad pool_load(Pool *pool) {
    PoolLoad load = {.workers = pool->workers};
    pthread_mutex_lock(&pool->lock);
    for (int kind = 0; kind < WORK_KIND_COUNT; kind++) {
        load.queued[kind] = pool->queues[kind].queued;
        load.running[kind] = pool->queues[kind].running;
    }
    pthread_mutex_unlock(&pool->lock);
    return load;
}
