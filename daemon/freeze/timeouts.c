#include "daemon/freeze/timeouts.h"

#ifdef __x86_64__

#include <fcntl.h>
#include <sched.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/user.h>
#include <unistd.h>

#include "daemon/process/status.h"
#include "daemon/process/thread_stop.h"

static bool is_epoll(uint64_t number)
{
    return number == SYS_epoll_wait || number == SYS_epoll_pwait;
}

// The timeout of a wait that glibc has made, or 0. Other code may count on its register afterwards.
static int find_timeout(const struct image *image, pid_t thread)
{
    struct blocked_call call;

    return thread_find_call(thread, &call) && is_epoll((uint64_t)call.number) &&
                   image_module_at(image, call.address) == image->glibc
               ? (int)call.arguments[3]
               : 0;
}

static int64_t count_sleeps(pid_t thread)
{
    char *status = status_read(AT_FDCWD, "/proc/%d/status", thread);
    int64_t count = status_number(status, "voluntary_ctxt_switches", 0);

    free(status);
    return count;
}

// In nanoseconds, or 0. Each processor has a clock of its own, which leaves out stolen time.
static uint64_t last_ran_at(pid_t thread)
{
    char *text = status_read(AT_FDCWD, "/proc/%d/sched", thread);
    const char *line = strstr(text, "\nse.exec_start "), *value = line ? strchr(line, ':') : NULL;
    double milliseconds = value ? strtod(value + 1, NULL) : 0;

    free(text);
    return milliseconds > 0 ? (uint64_t)(milliseconds * MILLISECOND) : 0;
}

static int last_ran_on(pid_t thread)
{
    enum { SPACES_AFTER_NAME = 37 };
    char *text = status_read(AT_FDCWD, "/proc/%d/task/%d/stat", thread, thread);
    const char *field = strrchr(text, ')');

    for (int i = 0; field && i < SPACES_AFTER_NAME; i++)
        field = strchr(field + 1, ' ');
    int processor = field ? (int)strtol(field, NULL, 10) : -1;
    free(text);
    return processor;
}

// Only a thread that runs there can read it. Returns 0 if ours may not.
static uint64_t read_clock_of(int processor)
{
    cpu_set_t before, only;

    if (processor < 0 || processor >= CPU_SETSIZE || sched_getaffinity(0, sizeof before, &before))
        return 0;
    CPU_ZERO(&only);
    CPU_SET(processor, &only);
    uint64_t now =
        sched_setaffinity(0, sizeof only, &only) == 0 ? last_ran_at((pid_t)syscall(SYS_gettid)) : 0;
    sched_setaffinity(0, sizeof before, &before);
    return now;
}

void timeouts_note(timed_wait_list *waits, const struct image *image, pid_t thread)
{
    if (find_timeout(image, thread) <= 0)
        return;

    // The count comes first, so that it shows a wake-up in the middle of the rest.
    int64_t sleeps = count_sleeps(thread);
    uint64_t then = last_ran_at(thread), now = then ? read_clock_of(last_ran_on(thread)) : 0;
    int milliseconds = find_timeout(image, thread);
    if (milliseconds > 0 && now > then && now - then < (uint64_t)milliseconds * MILLISECOND)
        *array_push(waits) =
            (struct timed_wait){thread, milliseconds, units_now() - (now - then), sleeps};
}

// The stop is itself one more sleep.
static bool is_same_wait(const struct timed_wait *wait)
{
    struct user_regs_struct call;

    return ptrace(PTRACE_GETREGS, wait->thread, 0, &call) == 0 && is_epoll(call.orig_rax) &&
           -call.rax == ERESTARTNOHAND && (int)call.r10 == wait->milliseconds &&
           count_sleeps(wait->thread) == wait->sleeps + 1;
}

void timeouts_shorten(const timed_wait_list *waits, pid_t thread)
{
    array_for_each (wait, waits) {
        if (wait->thread != thread || !is_same_wait(wait))
            continue;
        long left = wait->milliseconds - (long)((units_now() - wait->asleep_since) / MILLISECOND);
        ptrace(PTRACE_POKEUSER, thread, offsetof(struct user, regs.r10), left > 0 ? left : 0);
    }
}

#else

void timeouts_note(timed_wait_list *waits, const struct image *image, pid_t thread)
{
    (void)waits, (void)image, (void)thread;
}

void timeouts_shorten(const timed_wait_list *waits, pid_t thread)
{
    (void)waits, (void)thread;
}

#endif
