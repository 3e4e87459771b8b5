#include "daemon/freeze/threads.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/param.h>
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <unistd.h>

#include "daemon/process/status.h"
#include "daemon/process/thread_list.h"

struct candidate {
    struct thread_stop stop;
    bool is_filtered, is_requested;
};

typedef ARRAY(struct candidate) candidate_list;

static void reap(pid_t pid, pid_t thread)
{
    siginfo_t event = {0};

    // Without the first look, the second could collect a stop.
    if (thread != pid &&
        waitid(P_PID, (id_t)thread, &event, WEXITED | WNOHANG | WNOWAIT | __WALL) == 0 &&
        event.si_pid && event.si_code != CLD_TRAPPED)
        waitid(P_PID, (id_t)thread, &event, WEXITED | WNOHANG | __WALL);
}

void threads_reap(pid_t pid)
{
    thread_ids ids = thread_list_read(pid);

    array_for_each (id, &ids)
        reap(pid, *id);
    array_free(&ids);
}

static int explain_transfer(pid_t thread, int code, struct error *error)
{
    return error_set(error, code,
                     "stopping thread %d could cut short the transfer that it is in; try again",
                     thread);
}

static pid_t find_transfer(pid_t pid)
{
    thread_ids ids = thread_list_read(pid);
    pid_t found = 0;

    array_for_each (id, &ids)
        if (!found && thread_stop_effect(*id) == STOP_CUTS_TRANSFER)
            found = *id;
    array_free(&ids);
    return found;
}

// The kernel shows a call only while it is blocked, and a long transfer blocks on and off. So one
// clear look proves little, least of all just after a transfer was seen.
int threads_await_quiet(pid_t pid, uint64_t deadline, struct error *error)
{
    enum { LOOKS = 4, LOOKS_AFTER_TRANSFER = 40, MICROSECONDS_BETWEEN = 500 };

    for (int left = LOOKS; left > 0; left--) {
        usleep(MICROSECONDS_BETWEEN);
        pid_t thread = find_transfer(pid);
        if (thread && units_now() > deadline)
            return explain_transfer(thread, EBUSY, error);
        if (thread)
            left = LOOKS_AFTER_TRANSFER;
    }
    return 0;
}

static bool is_stopped(const struct stopped_threads *threads, pid_t id)
{
    array_for_each (stop, &threads->stops)
        if (stop->thread == id)
            return true;
    return false;
}

static int explain_tracer(pid_t tracer, struct error *error)
{
    return error_set(error, EBUSY, "a debugger or tracer (pid %d) is attached to it; detach that",
                     tracer);
}

// The main thread comes last: while it is traced, the kernel wakes other threads for signals that
// the process ignores.
static int find_running(const struct stopped_threads *threads, candidate_list *running,
                        struct error *error)
{
    thread_ids ids = thread_list_read(threads->pid);
    int result = 0;

    for (size_t i = ids.count; result == 0 && i-- > 0;) {
        pid_t id = ids.items[i];
        if (id == threads->exiting_thread || is_stopped(threads, id))
            continue;

        char *status = status_read(AT_FDCWD, "/proc/%d/task/%d/status", threads->pid, id);
        if (status_has_exited(status))
            reap(threads->pid, id);
        else if (status_number(status, "TracerPid", 0) > 0)
            result = explain_tracer((pid_t)status_number(status, "TracerPid", 0), error);
        else
            *array_push(running) =
                (struct candidate){{id}, status_number(status, "Seccomp", 0) > 0};
        free(status);
    }
    array_free(&ids);
    return result;
}

static int request(struct stopped_threads *threads, struct candidate *thread, struct error *error)
{
    pid_t id = thread->stop.thread;

    if (!threads->exiting_thread && thread_stop_effect(id) == STOP_CUTS_TRANSFER)
        return explain_transfer(id, EAGAIN, error);
    if (!threads->stopped_at)
        threads->stopped_at = units_now();

    int result = thread_stop_request(&thread->stop);
    thread->is_requested = result == 0;
    if (result == 0 || result == -ESRCH || thread_has_exited(id))
        return 0;
    if (result == -ENOTSUP)
        return error_set(error, ENOTSUP, "heaptap can stop threads only on x86-64");
    return error_set(error, -result,
                     "its threads cannot be stopped (ptrace: %m); run heaptap with sudo, or with "
                     "CAP_SYS_PTRACE in a container");
}

// Whether it is in a wait that nothing interrupts, as for a disk or for a child of vfork().
static bool is_held_up(pid_t thread)
{
    char *status = status_read(AT_FDCWD, "/proc/%d/status", thread);
    bool is_so = *status_value(status, "State") == 'D';

    free(status);
    return is_so;
}

// Returns false if it has yet to stop.
static bool take_stop(struct stopped_threads *threads, struct candidate *thread, uint64_t timeout)
{
    int outcome = thread_stop_await(&thread->stop, timeout);

    thread->is_requested = outcome == -ETIMEDOUT;
    if (outcome < 0)
        return !thread->is_requested;

    if (!threads->stopped_at)
        threads->stopped_at = units_now();
    if (thread->is_filtered)
        thread_stop_mind_filters(&thread->stop);
    if (threads->repair && !thread->stop.signal && !thread->stop.is_group_stop)
        threads->repair(threads->context, thread->stop.thread);
    *array_push(&threads->stops) = thread->stop;
    return true;
}

// It passes over those that are held up, and returns whether there are any.
static bool take_prompt_stops(struct stopped_threads *threads, candidate_list *running,
                              uint64_t deadline)
{
    uint64_t patience = 2 * MILLISECOND;
    bool has_late = false;

    array_for_each (thread, running) {
        while (thread->is_requested && !take_stop(threads, thread, patience) &&
               !is_held_up(thread->stop.thread) && units_now() < deadline)
            patience = MILLISECOND;
        has_late |= thread->is_requested;
        patience = has_late ? 0 : patience;
    }
    return has_late;
}

// Every thread that was asked is waited for even after a failure, since its call may need repair.
// The others run on while one is held up, and the next round stops them again.
static int stop_all(struct stopped_threads *threads, candidate_list *running, struct error *error)
{
    uint64_t deadline = units_now() + THREAD_STOP_TIMEOUT;
    int result = 0;

    array_for_each (thread, running)
        if (result == 0)
            result = request(threads, thread, error);

    if (take_prompt_stops(threads, running, deadline) && !threads->exiting_thread)
        threads_release(threads);
    array_for_each (thread, running) {
        uint64_t now = units_now();
        if (thread->is_requested && !take_stop(threads, thread, deadline - MIN(now, deadline)))
            result = error_set(error, ETIMEDOUT, "thread %d is held up in the kernel; try again",
                               thread->stop.thread);
    }
    return result;
}

// A listing can miss a thread while others come and go. The kernel's count cannot.
static bool are_all_stopped(const struct stopped_threads *threads)
{
    char *status = status_read(AT_FDCWD, "/proc/%d/status", threads->pid);
    int64_t left = status_number(status, "Threads", 0) - (int64_t)threads->stops.count;

    left -= (threads->exiting_thread != 0) + status_has_exited(status);
    free(status);
    return left <= 0;
}

int threads_stop(struct stopped_threads *threads, struct error *error)
{
    uint64_t deadline = units_now() + 2 * THREAD_STOP_TIMEOUT;
    int result = 0;

    while (result == 0 && !are_all_stopped(threads)) {
        candidate_list running = {0};
        if (units_now() > deadline)
            return error_set(error, ETIMEDOUT,
                             "its threads kept starting and ending, or being held up; try again");

        result = find_running(threads, &running, error);
        if (result == 0)
            result = stop_all(threads, &running, error);
        if (running.count == 0)
            usleep(50); // one is on its way out
        array_free(&running);
    }
    return result;
}

void threads_release(struct stopped_threads *threads)
{
    array_for_each (stop, &threads->stops)
        if (stop->thread == threads->pid)
            thread_stop_end(stop);
    array_for_each (stop, &threads->stops)
        if (stop->thread != threads->pid)
            thread_stop_end(stop);
    array_free(&threads->stops);

    if (threads->stopped_at)
        threads->pause += units_now() - threads->stopped_at;
    threads->stopped_at = 0;
}

// What kills one stopped thread kills them all.
bool threads_are_alive(const struct stopped_threads *threads)
{
    unsigned long message;

    return threads->stops.count &&
           ptrace(PTRACE_GETEVENTMSG, threads->stops.items[0].thread, 0, &message) == 0;
}
