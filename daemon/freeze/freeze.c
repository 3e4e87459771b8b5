// The tracer is a thread of its own, because only a tracer's exit lets go of a thread that has not
// stopped yet. It is no process of its own, because Yama may let only ancestors trace.
#include "daemon/freeze/freeze.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/prctl.h>
#include <time.h>
#include <unistd.h>

#include "daemon/freeze/copy.h"
#include "daemon/freeze/registers.h"
#include "daemon/freeze/room.h"
#include "daemon/freeze/saved.h"
#include "daemon/freeze/threads.h"
#include "daemon/process/process.h"

// For how long the other threads are kept from running on among destroyed globals.
#define TIME_TO_EXIT (50 * MILLISECOND)

// For how long to wait for a moment at which a running process can be stopped and copied.
#define TIME_TO_WAIT (2 * SECOND)
enum { MOST_STOPS = 20 };

struct freezer {
    const struct freeze_request *request;
    struct stopped_threads threads;
    struct frozen frozen;
    struct fork_facts facts;
    uint64_t reserve;        // see room_check()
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
    array_for_each (saved, &frozen->saved)
        free(saved->words);
    array_free(&frozen->saved);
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
        for (uint64_t end = units_now() + TIME_TO_EXIT;
             threads_are_alive(&freezer->threads) && units_now() < end;)
            usleep(200);
    }
    threads_release(&freezer->threads);
    forget(&freezer->frozen);
    return result;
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

static int explain_no_thread(int code, struct error *error)
{
    return error_set(error, code, "heaptap cannot start a thread (%m); raise its limits");
}

static void *examine(void *argument)
{
    const struct freezer *freezer = argument;

    freezer->request->examine(freezer->request->context, &freezer->frozen);
    return NULL;
}

// The tracer keeps watch meanwhile. A dead copy must be reaped at once, since a pid namespace
// cannot end before that.
static int examine_copy(struct freezer *freezer, pid_t copy)
{
    pthread_t examiner;

    copy_settle(copy);
    int result = saved_check(&freezer->frozen, &freezer->facts, freezer->error);
    int code = result < 0 ? 0 : pthread_create(&examiner, NULL, examine, freezer);
    if (code)
        result = explain_no_thread(code, freezer->error);

    bool is_examining = result == 0;
    while (is_examining && result == 0) {
        is_examining = !join_soon(examiner);
        if (!copy_is_alive(copy))
            result = error_set(freezer->error, ESRCH,
                               "its copy was killed, perhaps for lack of memory; try again");
        else if (is_examining && !room_is_left(copy, freezer->reserve))
            result = error_set(freezer->error, ENOMEM,
                               "memory ran short, so its copy was given up; free some memory");
    }
    copy_end(copy);
    if (is_examining)
        pthread_join(examiner, NULL);
    return result;
}

static int prepare(struct freezer *freezer, struct image *image, uint64_t deadline)
{
    pid_t pid = freezer->request->pid, thread = threads_find_oldest(pid);
    struct error *error = freezer->error;

    if (!thread)
        return explain_end(error);
    int result = copy_prepare(image, thread, error);
    if (result == 0)
        result = smaps_read(thread, &freezer->facts, error);
    if (result == 0)
        result = room_check(thread, freezer->facts.bytes_to_save, &freezer->reserve, error);
    return result < 0 ? result : threads_await_quiet(pid, deadline, error);
}

// Sets `copy` if there is one to end. A process that a signal has stopped needs none, and could not
// reap it.
static int use_stop(struct freezer *freezer, const struct image *image, pid_t *copy)
{
    const struct freeze_request *request = freezer->request;

    array_for_each (stop, &freezer->threads.stops)
        if (stop->is_group_stop) {
            examine_in_place(freezer);
            return threads_are_alive(&freezer->threads) ? 0 : explain_end(freezer->error);
        }

    // After an exec, what was prepared is of the old program.
    if (!image_read(image, image->glibc->start, &(char){0}, 1))
        return explain_end(freezer->error);
    int result = copy_make(image, &freezer->threads, freezer->error);
    if (result < 0)
        return result;

    freezer->frozen.holder = *copy = result;
    result = saved_take(&freezer->frozen, image, &freezer->facts, request->ignored, freezer->error);
    if (result == 0)
        request->while_stopped(request->context, &freezer->frozen);
    return result;
}

static int try_running(struct freezer *freezer, uint64_t deadline)
{
    struct image image = {.memory = -1};
    pid_t copy = 0;

    int result = prepare(freezer, &image, deadline);
    if (result == 0)
        result = stop(freezer);
    if (result == 0)
        result = use_stop(freezer, &image, &copy);
    threads_release(&freezer->threads);
    copy_unprepare(&image);

    if (copy && result == 0)
        result = examine_copy(freezer, copy);
    else if (copy)
        copy_end(copy);
    smaps_free(&freezer->facts);
    forget(&freezer->frozen);
    return result;
}

static int freeze_running(struct freezer *freezer)
{
    uint64_t deadline = units_now() + TIME_TO_WAIT;
    int result = try_running(freezer, deadline);

    // Once there has been a holder, a callback may have run.
    for (int stops = 1; result == -EAGAIN && !freezer->frozen.holder && stops < MOST_STOPS &&
                        units_now() < deadline;
         stops++)
        result = try_running(freezer, deadline);
    return result;
}

static void *trace(void *argument)
{
    struct freezer *freezer = argument;

    prctl(PR_SET_TIMERSLACK, 1000); // its many short sleeps add to the pause
    freezer->result = (freezer->request->exiting_thread ? freeze_exiting : freeze_running)(freezer);
    return NULL;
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
        return explain_no_thread(code, error);

    // A thread in exec waits for its traced siblings to be reaped, and holds a lock meanwhile that
    // PTRACE_SEIZE waits for. So the tracer cannot be the one to reap them.
    while (!join_soon(tracer))
        if (atomic_load_explicit(&freezer.is_stopping, memory_order_relaxed))
            threads_reap(request->pid);
    *pause = freezer.threads.pause;
    return freezer.result;
}
