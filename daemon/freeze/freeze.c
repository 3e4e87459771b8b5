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
#include "daemon/freeze/timeouts.h"
#include "daemon/freeze/transfers.h"
#include "daemon/process/process.h"
#include "daemon/process/thread_list.h"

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
    struct image image;
    timed_wait_list waits;
    sigset_t signal_mask;    // for while no thread is stopped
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
    array_free(&frozen->saved_words);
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

static void repair_call(void *context, pid_t thread)
{
    const struct freezer *freezer = context;

    timeouts_shorten(&freezer->waits, thread);
    transfers_finish(&freezer->image, thread);
}

static int open_image(struct freezer *freezer)
{
    pid_t thread = thread_list_oldest(freezer->request->pid);

    freezer->image = (struct image){.memory = -1};
    return thread ? copy_prepare(&freezer->image, thread, freezer->error)
                  : explain_end(freezer->error);
}

static int prepare_fork(struct freezer *freezer)
{
    pid_t thread = freezer->image.pid;
    int result = smaps_read(thread, &freezer->facts, freezer->error);

    if (result == 0)
        result =
            room_check(thread, freezer->facts.bytes_to_save, &freezer->reserve, freezer->error);
    if (result == 0)
        saved_prepare(&freezer->frozen, &freezer->facts);
    return result;
}

// From here until let_go(), a signal such as Ctrl-C's must wait. It would leave calls unrepaired.
static int stop_gently(struct freezer *freezer, uint64_t deadline)
{
    pid_t pid = freezer->request->pid;
    thread_ids ids = thread_list_read(pid);
    sigset_t all;

    array_for_each (id, &ids)
        timeouts_note(&freezer->waits, &freezer->image, *id);
    array_free(&ids);
    int result = threads_await_quiet(pid, deadline, freezer->error);
    if (result < 0)
        return result;

    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, NULL);
    return stop(freezer);
}

static void let_go(struct freezer *freezer)
{
    threads_release(&freezer->threads);
    pthread_sigmask(SIG_SETMASK, &freezer->signal_mask, NULL);
    copy_unprepare(&freezer->image);
    array_free(&freezer->waits);
}

// Sets `copy` if there is one to end. A process that a signal has stopped needs none, and could not
// reap it.
static int use_stop(struct freezer *freezer, struct copy *copy)
{
    const struct freeze_request *request = freezer->request;
    const struct image *image = &freezer->image;

    array_for_each (stop, &freezer->threads.stops)
        if (stop->is_group_stop) {
            examine_in_place(freezer);
            return threads_are_alive(&freezer->threads) ? 0 : explain_end(freezer->error);
        }

    // After an exec, what was prepared is of the old program.
    if (!image_read(image, image->glibc->start, &(char){0}, 1))
        return explain_end(freezer->error);
    int result = copy_make(copy, image, &freezer->threads, freezer->error);
    if (result < 0)
        return result;

    freezer->frozen.holder = copy->pid;
    request->while_stopped(request->context, &freezer->frozen);
    return saved_take(&freezer->frozen, image, &freezer->facts, request->ignored, freezer->error);
}

// An exec ends the copy's parent, and the new program knows of no child to wait for.
static void leave_no_zombie(struct freezer *freezer, struct copy *copy)
{
    uint64_t deadline = units_now() + TIME_TO_WAIT;
    struct error *kept = freezer->error, ignored;

    freezer->error = &ignored;
    for (int result = 0, stops = 0; (result == 0 || result == -EAGAIN) && stops < MOST_STOPS &&
                                    copy_is_orphan(copy, freezer->request->pid);
         stops++) {
        result = open_image(freezer);
        if (result == 0)
            result = stop_gently(freezer, deadline);
        if (result == 0)
            result = copy_adopt(copy, &freezer->image, &freezer->threads, &ignored);
        let_go(freezer);
    }
    freezer->error = kept;
}

static int try_running(struct freezer *freezer, uint64_t deadline)
{
    struct copy copy = {0};

    int result = open_image(freezer);
    if (result == 0)
        result = prepare_fork(freezer);
    if (result == 0)
        result = stop_gently(freezer, deadline);
    if (result == 0)
        result = use_stop(freezer, &copy);
    let_go(freezer);

    if (copy.pid && result == 0)
        result = examine_copy(freezer, copy.pid);
    else if (copy.pid)
        copy_end(copy.pid);
    if (copy.pid)
        leave_no_zombie(freezer, &copy);
    smaps_free(&freezer->facts);
    forget(&freezer->frozen);
    return result;
}

static int freeze_running(struct freezer *freezer)
{
    uint64_t deadline = units_now() + TIME_TO_WAIT;

    // Were Ctrl-Z to stop us, nobody would watch the copy's memory.
    sigaddset(&freezer->signal_mask, SIGTSTP);
    pthread_sigmask(SIG_SETMASK, &freezer->signal_mask, NULL);
    freezer->threads.repair = repair_call;
    freezer->threads.context = freezer;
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

    // The tracer takes this thread's signals meanwhile, when it can afford to.
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    freezer.signal_mask = before;
    int code = pthread_create(&tracer, NULL, trace, &freezer);

    // A thread in exec waits for its traced siblings to be reaped, and holds a lock meanwhile that
    // PTRACE_SEIZE waits for. So the tracer cannot be the one to reap them.
    while (!code && !join_soon(tracer))
        if (atomic_load_explicit(&freezer.is_stopping, memory_order_relaxed))
            threads_reap(request->pid);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    *pause = freezer.threads.pause;
    return code ? explain_no_thread(code, error) : freezer.result;
}
