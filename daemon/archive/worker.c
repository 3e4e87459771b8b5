#include "daemon/archive/worker.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <sys/eventfd.h>

#include "daemon/base/memory.h"
#include "daemon/process/descriptor.h"

// The demangler recurses, and a thread's default size follows RLIMIT_STACK.
enum { THREAD_STACK_SIZE = 8 << 20 };

STAILQ_HEAD(queue, job);

struct worker {
    struct worker_options options;
    pthread_t thread;

    // The loop's.
    struct event *done_event;
    unsigned backlog;

    // Shared.
    pthread_mutex_t mutex;
    pthread_cond_t has_work;
    struct queue to_do, done;
    int done_signal;
};

static struct job *queue_pop(struct queue *queue)
{
    struct job *job = STAILQ_FIRST(queue);

    if (job)
        STAILQ_REMOVE_HEAD(queue, link);
    return job;
}

static void *work(void *argument)
{
    struct worker *worker = argument;

    rights_assume(worker->options.rights);
    for (bool is_finished = false; !is_finished;) {
        struct job *job;
        pthread_mutex_lock(&worker->mutex);
        while (!(job = queue_pop(&worker->to_do)))
            pthread_cond_wait(&worker->has_work, &worker->mutex);
        pthread_mutex_unlock(&worker->mutex);

        worker->options.run(worker->options.context, job);
        is_finished = job->kind == JOB_FINISH;

        pthread_mutex_lock(&worker->mutex);
        STAILQ_INSERT_TAIL(&worker->done, job, link);
        pthread_mutex_unlock(&worker->mutex);
        eventfd_write(worker->done_signal, 1);
    }
    return NULL;
}

// The descriptor is a semaphore, so this is called once for each job.
static void on_job_done(evutil_socket_t fd, short events, void *argument)
{
    struct worker *worker = argument;
    eventfd_t count;

    (void)events;
    if (eventfd_read(fd, &count) < 0)
        return;
    pthread_mutex_lock(&worker->mutex);
    struct job *job = queue_pop(&worker->done);
    pthread_mutex_unlock(&worker->mutex);

    worker->backlog--;
    worker->options.on_done(worker->options.context, job);
}

// Returns 0 or an errno.
static int start_thread(struct worker *worker)
{
    pthread_attr_t attributes;
    sigset_t all;

    sigfillset(&all);
    pthread_attr_init(&attributes);
    pthread_attr_setsigmask_np(&attributes, &all);
    pthread_attr_setstacksize(&attributes, THREAD_STACK_SIZE);
    int code = pthread_create(&worker->thread, &attributes, work, worker);
    pthread_attr_destroy(&attributes);
    return code;
}

struct worker *worker_create(struct event_base *base, const struct worker_options *options)
{
    struct worker *worker = memory_zeroed(1, sizeof *worker);

    *worker = (struct worker){
        .options = *options,
        .mutex = PTHREAD_MUTEX_INITIALIZER,
        .has_work = PTHREAD_COND_INITIALIZER,
        .to_do = STAILQ_HEAD_INITIALIZER(worker->to_do),
        .done = STAILQ_HEAD_INITIALIZER(worker->done),
        .done_signal = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK | EFD_SEMAPHORE),
    };
    int code = worker->done_signal < 0 ? errno : start_thread(worker);
    if (code != 0) {
        descriptor_close(worker->done_signal);
        free(worker);
        errno = code;
        return NULL;
    }

    worker->done_event =
        event_new(base, worker->done_signal, EV_READ | EV_PERSIST, on_job_done, worker);
    event_add(worker->done_event, NULL);
    return worker;
}

void worker_submit(struct worker *worker, struct job *job)
{
    worker->backlog++;
    pthread_mutex_lock(&worker->mutex);
    STAILQ_INSERT_TAIL(&worker->to_do, job, link);
    pthread_cond_signal(&worker->has_work);
    pthread_mutex_unlock(&worker->mutex);
}

unsigned worker_backlog(const struct worker *worker)
{
    return worker->backlog;
}

void worker_destroy(struct worker *worker)
{
    pthread_join(worker->thread, NULL);
    event_free(worker->done_event);
    close(worker->done_signal);
    free(worker);
}
