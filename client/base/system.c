#include "client/base/system.h"

#include <errno.h>
#include <linux/futex.h>
#include <signal.h>
#include <sys/uio.h>

// Both are sequentially consistent: a caller raises the count and then reads the set, and whoever
// forbids writes the set and then reads the count, so one of them sees the other.
static _Atomic call_set forbidden;
static _Atomic int32_t calls_under_way;

call_set system_forbidden_calls(void)
{
    return forbidden;
}

void system_set_forbidden_calls(call_set calls)
{
    forbidden = calls;
}

bool system_is_busy(void)
{
    return calls_under_way > 0;
}

void system_after_fork(void)
{
    calls_under_way = 0;
}

bool system_begin(unsigned needs)
{
    calls_under_way++;
    if (likely(!forbidden) || !(forbidden & calls_needed(needs)))
        return true;
    calls_under_way--;
    return false;
}

void system_end(void)
{
    calls_under_way--;
}

static bool is_forbidden(long number, const long arguments[4])
{
    call_set forms = calls_matching(number, arguments);

    // After a stop, the kernel resumes a wait that has a timeout with a call of its own.
    if (forms && number == SYS_futex && arguments[3])
        forms |= calls_matching(SYS_restart_syscall, arguments);
    return !forms || forms & forbidden;
}

// A wait is not counted, since it lasts long and has passed the filter when it starts. A filter
// that reaches other threads and forbids their futexes would kill the C library's calls too.
long system_call_six(long number, long a, long b, long c, long d, long e, long f)
{
    int32_t counted = number != SYS_futex;
    long result = -EPERM;

    if (counted)
        calls_under_way++;
    if (likely(!forbidden) || !is_forbidden(number, (long[]){a, b, c, d}))
        result = kernel_call_six(number, a, b, c, d, e, f);
    if (counted)
        calls_under_way--;
    return result;
}

struct blocked_signals system_block_signals(void)
{
    struct blocked_signals signals = {0, system_begin(NEEDED_TO_BLOCK_SIGNALS)};
    uint64_t all = UINT64_MAX;

    if (signals.are_blocked)
        kernel_call(SYS_rt_sigprocmask, SIG_BLOCK, &all, &signals.old_mask, sizeof all);
    return signals;
}

void system_unblock_signals(struct blocked_signals signals)
{
    if (!signals.are_blocked)
        return;
    kernel_call(SYS_rt_sigprocmask, SIG_SETMASK, &signals.old_mask, NULL, sizeof signals.old_mask);
    system_end();
}

bool system_can_read(uintptr_t address)
{
    // The kernel reads the word and then moves no waiters. Nearly every sandbox allows futex().
    uint32_t unused = 0;
    long result =
        system_call(SYS_futex, address & ~(uintptr_t)3, FUTEX_CMP_REQUEUE_PRIVATE, 0, 0, &unused);
    return result >= 0 || result == -EAGAIN;
}

bool system_copy(void *copy, const void *address, size_t size)
{
    struct iovec to = {copy, size}, from = {(void *)address, size};

    return system_call(SYS_process_vm_readv, system_call(SYS_gettid), &to, 1, &from, 1) ==
           (long)size;
}
