// The tracer is a thread of its own, because only a tracer's exit lets go of a thread that has not
// stopped yet. It is no process of its own, because Yama may let only ancestors trace.
#include "daemon/freeze/freeze.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/prctl.h>
#include <time.h>

#include "daemon/freeze/registers.h"
#include "daemon/freeze/threads.h"
#include "daemon/process/process.h"

// For how long the other threads are kept from running on among destroyed globals.
#define TIME_TO_EXIT (50 * MILLISECOND)

struct freezer {
    const struct freeze_request *request;
    struct stopped_threads threads;
    struct frozen frozen;
    atomic_bool is_stopping; // a hint for the calling thread, which orders nothing
    struct error *error;
    int result;
};

static int explain_end(struct error *error)
{
    return error_set(error, ESRCH, "it ended or called exec before it could be searched");
}

static bool is_alive(const struct freezer *freezer)
{
    return process_is_alive(freezer->request->pid, freezer->request->start);
}

static int stop(struct freezer *freezer)
{
    if (!is_alive(freezer))
        return explain_end(freezer->error);

    atomic_store_explicit(&freezer->is_stopping, true, memory_order_relaxed);
    int result = threads_stop(&freezer->threads, freezer->error);
    atomic_store_explicit(&freezer->is_stopping, false, memory_order_relaxed);
    if (result < 0)
        return result;

    array_for_each (stop, &freezer->threads.stops) {
        struct frozen_thread *thread = array_push(&freezer->frozen.threads);
        thread->id = stop->thread;
        if (!registers_read(thread))
            return explain_end(freezer->error);
        if (!registers_have_stack(thread->stack_pointer))
            freezer->frozen.threads.count--;
    }
    return is_alive(freezer) ? 0 : explain_end(freezer->error);
}

static void forget(struct frozen *frozen)
{
    array_for_each (thread, &frozen->threads)
        array_free(&thread->registers);
    array_free(&frozen->threads);
}

static void examine_in_place(struct freezer *freezer)
{
    const struct freeze_request *request = freezer->request;

    freezer->frozen.holder = request->pid;
    request->while_stopped(request->context, &freezer->frozen);
    request->examine(request->context, &freezer->frozen);
}

static int freeze_exiting(struct freezer *freezer)
{
    int result = stop(freezer);

    if (result == 0) {
        examine_in_place(freezer);
        threads_await_end(&freezer->threads, TIME_TO_EXIT);
    }
    threads_release(&freezer->threads);
    forget(&freezer->frozen);
    return result;
}

static int freeze_running(struct freezer *freezer)
{
    return error_set(freezer->error, ENOTSUP, "heaptap cannot copy a running process");
}

static void *trace(void *argument)
{
    struct freezer *freezer = argument;

    prctl(PR_SET_TIMERSLACK, 1000); // its many short sleeps add to the pause
    freezer->result = (freezer->request->exiting_thread ? freeze_exiting : freeze_running)(freezer);
    return NULL;
}

// Whether the thread ended within a short while.
static bool join_soon(pthread_t thread)
{
    struct timespec now;

    clock_gettime(CLOCK_REALTIME, &now);
    uint64_t end = (uint64_t)now.tv_nsec + 20 * MILLISECOND;
    struct timespec deadline = {now.tv_sec + (time_t)(end / SECOND), (long)(end % SECOND)};
    return pthread_timedjoin_np(thread, NULL, &deadline) == 0;
}

int freeze_process(const struct freeze_request *request, uint64_t *pause, struct error *error)
{
    struct freezer freezer = {request, {request->pid, request->exiting_thread}, .error = error};
    sigset_t all, before;
    pthread_t tracer;

    *pause = 0;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int code = pthread_create(&tracer, NULL, trace, &freezer);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (code)
        return error_set(error, code, "heaptap cannot start a thread (%m); raise its limits");

    // A thread in exec waits for its traced siblings to be reaped, and holds a lock meanwhile that
    // PTRACE_SEIZE waits for. So the tracer cannot be the one to reap them.
    while (!join_soon(tracer))
        if (atomic_load_explicit(&freezer.is_stopping, memory_order_relaxed))
            threads_reap(request->pid);
    *pause = freezer.threads.pause;
    return freezer.result;
}
