// Each thread has its own filters, and any thread may be the one that loads the shim or takes a
// sample. The kernel shows only how many a thread has, unless it is stopped.
#include "daemon/attach/filters.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/capability.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "daemon/attach/access.h"
#include "daemon/attach/attach_calls.h"
#include "daemon/base/array.h"
#include "daemon/process/process.h"
#include "daemon/process/status.h"
#include "daemon/process/thread_list.h"
#include "daemon/process/thread_stop.h"

#define RESTART "start it under 'heaptap record'"

// How long to wait for a thread to wake from a timed wait, and to finish a transfer.
enum { MILLISECONDS_FOR_WAKING = 250, MILLISECONDS_FOR_TRANSFER = 1000 };

struct thread {
    pid_t id;
    int64_t filter_count;
    bool has_only_inherited; // it cannot have installed a filter itself
    bool is_traced;
    bool is_done;
    int64_t wait_count; // when we last looked
};
typedef ARRAY(struct thread) thread_list;

struct findings {
    struct forbidden_calls forbidden;
    struct error unread; // why some filter was not read, if its text is not empty
};

static struct thread describe_thread(pid_t id, const char *status)
{
    return (struct thread){
        .id = id,
        .filter_count = status_number(status, "Seccomp_filters", 0),
        .has_only_inherited = status_number(status, "NoNewPrivs", 0) == 0 &&
                              !(status_capabilities(status, "CapBnd") >> CAP_SYS_ADMIN & 1) &&
                              !(status_capabilities(status, "CapPrm") >> CAP_SYS_ADMIN & 1),
        .is_traced = status_number(status, "TracerPid", 0) > 0,
        .wait_count = status_number(status, "voluntary_ctxt_switches", 0),
    };
}

static int list_filtered_threads(pid_t pid, thread_list *threads, struct error *error)
{
    thread_ids ids = thread_list_read(pid);
    bool is_strict = false;

    if (ids.count == 0)
        return errno == ENOENT ? error_set(error, ESRCH, "it has ended")
                               : error_set(error, errno, "cannot list its threads: %m");

    array_for_each (id, &ids) {
        char *status = status_read(AT_FDCWD, "/proc/%d/task/%d/status", pid, *id);
        int64_t mode = status_has_exited(status) ? 0 : status_number(status, "Seccomp", 0);

        is_strict |= mode == SECCOMP_MODE_STRICT;
        if (mode == SECCOMP_MODE_FILTER)
            *array_push(threads) = describe_thread(*id, status);
        free(status);
    }
    array_free(&ids);

    if (is_strict)
        return error_set(error, EPERM,
                         "it is in seccomp's strict mode, where loading a library would kill "
                         "it; " RESTART);
    return 0;
}

const char *filters_lack_of_right(void)
{
    char *own = status_read(AT_FDCWD, "/proc/self/status");
    bool is_admin = status_capabilities(own, "CapEff") >> CAP_SYS_ADMIN & 1;
    bool is_filtered = status_number(own, "Seccomp", 0) > 0;

    free(own);
    if (!is_admin || !process_is_in_first_user_namespace())
        return "that takes CAP_SYS_ADMIN on the host; run heaptap there with sudo";
    if (is_filtered)
        return "heaptap is under a filter itself; run it from outside any sandbox";
    if (access("/proc/sys/kernel/ns_last_pid", F_OK) < 0)
        return "this kernel lacks CONFIG_CHECKPOINT_RESTORE; " RESTART;
    return NULL;
}

static int read_filters(pid_t thread, struct forbidden_calls *forbidden)
{
    filter_list filters = {0};
    struct thread_stop stop = {thread};

    int result = thread_stop_request(&stop);
    if (result < 0 || (result = thread_stop_await(&stop, THREAD_STOP_TIMEOUT)) < 0)
        return result;
    thread_stop_mind_filters(&stop);
    result = thread_stop_read_filters(&stop, &filters);
    thread_stop_end(&stop);

    array_for_each (filter, &filters)
        attach_calls_try_filter(forbidden, filter->filter, filter->len);
    filter_list_free(&filters);
    return result;
}

// Threads with equally many filters may have different ones, as in a virtual machine monitor. They
// are known to have the same only if neither could have added any, as in most containers.
static void mark_read(thread_list *threads, const struct thread *read)
{
    array_for_each (thread, threads)
        thread->is_done |= read->has_only_inherited && thread->has_only_inherited &&
                           read->filter_count > 0 && thread->filter_count == read->filter_count;
}

// A timeout that has only just begun loses nothing by starting again.
static enum stop_effect current_effect(pid_t pid, struct thread *thread)
{
    enum stop_effect effect = thread_stop_effect(thread->id);
    if (effect != STOP_DELAYS)
        return effect;

    char *status = status_read(AT_FDCWD, "/proc/%d/task/%d/status", pid, thread->id);
    int64_t before = thread->wait_count;
    thread->wait_count = status_number(status, "voluntary_ctxt_switches", 0);
    free(status);
    return thread->wait_count == before ? STOP_DELAYS : STOP_REPAIRED;
}

// Reads from the threads that a stop would affect no worse than `worst`, and returns how many are
// left, or a negative errno. The main thread comes last: while it is traced, the kernel wakes other
// threads for signals that the process ignores.
static int read_round(pid_t pid, thread_list *threads, enum stop_effect worst,
                      struct findings *findings)
{
    int left = 0;

    for (size_t i = threads->count; i-- > 0;) {
        struct thread *thread = &threads->items[i];
        if (thread->is_done || thread->is_traced || current_effect(pid, thread) > worst)
            continue;

        int result = read_filters(thread->id, &findings->forbidden);
        if (result == -ETIMEDOUT)
            return error_set(&findings->unread, ETIMEDOUT,
                             "thread %d is held up in the kernel; try again", thread->id);
        if (result == 0)
            mark_read(threads, thread);
        else if (result != -ESRCH && !thread_has_exited(thread->id))
            error_set(&findings->unread, -result, "ptrace failed (%m); " RESTART);
        thread->is_done = true;
    }
    array_for_each (thread, threads)
        left += !thread->is_done && !thread->is_traced;
    return left;
}

static int64_t milliseconds_now(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

static void read_all(pid_t pid, thread_list *threads, struct findings *findings)
{
    int64_t start = milliseconds_now();
    int left = read_round(pid, threads, STOP_UNSEEN, findings);

    for (int64_t waited = 0; left > 0 && waited < MILLISECONDS_FOR_TRANSFER;) {
        waited = milliseconds_now() - start;
        left = read_round(pid, threads,
                          waited < MILLISECONDS_FOR_WAKING ? STOP_REPAIRED : STOP_DELAYS, findings);
        if (left > 0)
            usleep(1000);
    }
    if (left < 0)
        return;

    array_for_each (thread, threads) {
        if (!thread->is_done && thread->is_traced)
            error_set(&findings->unread, EBUSY, "a debugger or tracer is attached; detach that");
        else if (!thread->is_done)
            error_set(&findings->unread, EBUSY,
                      "stopping thread %d could cut short the transfer that it is in; try again",
                      thread->id);
    }
}

// A tracer that dies during a stop leaves the thread's call unrepaired. So the tracer is a process
// of its own, which what is sent to the command, its group or its terminal does not reach.
static void read_in_child(pid_t pid, thread_list *threads, struct findings *findings)
{
    struct findings *shared =
        mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    sigset_t all, before;

    if (shared == MAP_FAILED) {
        error_set(&findings->unread, errno, "mmap failed (%m); try again");
        return;
    }
    error_set(&shared->unread, ECHILD, "the process that was to do it did not finish; try again");

    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pid_t child = fork();
    if (child == 0) {
        setsid();
        closefrom(0);
        read_all(pid, threads, findings);
        *shared = *findings;
        _exit(0);
    }
    pthread_sigmask(SIG_SETMASK, &before, NULL);

    while (child > 0 && waitpid(child, NULL, 0) < 0 && errno == EINTR)
        continue;
    *findings = *shared;
    munmap(shared, sizeof *shared);
}

static int judge(pid_t pid, const struct findings *findings, bool is_forced, struct error *error)
{
    char *calls = attach_calls_list(attach_calls_missed(findings->forbidden));
    int result = 0;

    if (calls[0])
        result = error_set(error, EPERM,
                           "its seccomp filter forbids %s, which attaching needs; allow that, "
                           "or " RESTART,
                           calls);
    else if (findings->forbidden.client & calls_needed(NEEDED_TO_UNPROTECT_CODE) &&
             !access_is_open_to_itself(pid))
        result = error_set(error, EPERM,
                           "its seccomp filter forbids making code writable, as "
                           "MemoryDenyWriteExecute does, and it is not dumpable, so it cannot "
                           "write to /proc/self/mem either; " RESTART);
    else if (findings->unread.text[0] && !is_forced)
        result = error_set(error, EACCES,
                           "its seccomp filter may kill it for heaptap's calls, and cannot be "
                           "read: %s, or take the risk with --force",
                           findings->unread.text);
    free(calls);
    return result;
}

int filters_check(pid_t pid, bool is_forced, call_set *forbidden, struct error *error)
{
    thread_list threads = {0};
    struct findings findings = {0};

    int result = list_filtered_threads(pid, &threads, error);
    if (result == 0 && threads.count > 0) {
        const char *lack = filters_lack_of_right();
        if (lack)
            error_set(&findings.unread, EACCES, "%s", lack);
        else
            read_in_child(pid, &threads, &findings);
        result = judge(pid, &findings, is_forced, error);
    }
    *forbidden = findings.forbidden.client;
    array_free(&threads);
    return result;
}
