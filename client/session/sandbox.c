// The set of forbidden calls crosses exec in RLIMIT_LOCKS. The kernel has ignored that limit since
// 2.4.25, and hands it down exactly as it does a filter, whatever becomes of the environment.
#include "client/session/sandbox.h"

#include <linux/seccomp.h>
#include <sys/resource.h>

#include "client/base/clock.h"
#include "client/base/lock.h"
#include "client/session/session.h"
#include "common/newer_constants.h"
#include "common/seccomp.h"

// In the top bits of a limit that is ours. The rest is the set.
static const uint64_t MARK = UINT64_C(6) << MOST_CALL_FORMS;
static const call_set ALL_CALLS = (UINT64_C(1) << MOST_CALL_FORMS) - 1;

static const uint64_t QUIET_TIMEOUT = MILLISECONDS(2000);

// Held from the beginning of an entry to its end, as threads may install filters at once.
static struct lock entry_lock;

static void forbid(call_set calls)
{
    // The C library's clock makes the call when it cannot use the counter.
    if (calls & calls_needed(NEEDED_FOR_CLOCK))
        clock_avoid_counter();
    system_set_forbidden_calls(calls);
}

void sandbox_start(void)
{
    struct rlimit limit = {0};

    system_call(SYS_prlimit64, 0, RLIMIT_LOCKS, NULL, &limit);
    if ((limit.rlim_cur & ~ALL_CALLS) != MARK)
        return;

    // No time has been read yet, and reading one might be forbidden.
    system_set_forbidden_calls(system_forbidden_calls() | (limit.rlim_cur & ALL_CALLS));
    forbid(system_forbidden_calls());
}

void sandbox_learn(call_set forbidden)
{
    forbid(system_forbidden_calls() | forbidden);
}

// Where the hard limit has been lowered this fails, and the next program knows nothing.
static void hand_down(call_set calls)
{
    struct rlimit limit = {0};

    if (system_call(SYS_prlimit64, 0, RLIMIT_LOCKS, NULL, &limit) == 0) {
        limit.rlim_cur = calls ? MARK | calls : limit.rlim_max;
        system_call(SYS_prlimit64, 0, RLIMIT_LOCKS, &limit, NULL);
    }
}

void sandbox_after_fork(void)
{
    entry_lock = (struct lock){0};
    if (system_forbidden_calls())
        hand_down(system_forbidden_calls()); // the program may have raised the limit since
}

// It may also say no because a filter forbids the test.
static bool is_readable(const void *start, size_t size)
{
    for (size_t offset = 0; offset < size; offset += SMALLEST_PAGE)
        if (!system_can_read((uintptr_t)start + offset))
            return false;
    return size > 0 && system_can_read((uintptr_t)start + size - 1);
}

struct sandbox_entry sandbox_begin_entry(bool is_strict, const struct sock_fprog *program,
                                         unsigned flags)
{
    struct sandbox_entry entry = {.flags = flags};

    // Programs test for seccomp with a null pointer.
    if (!is_strict && !program)
        return entry;
    entry.is_locked = lock_acquire(&entry_lock, QUIET_TIMEOUT);
    entry.before = system_forbidden_calls();
    entry.after = ALL_CALLS;
    if (!is_strict && is_readable(program, sizeof *program) &&
        is_readable(program->filter, program->len * sizeof *program->filter))
        entry.after = entry.before | seccomp_find_forbidden(program->filter, program->len);
    else if (!is_strict)
        entry.unread = program;
    if (entry.after == entry.before)
        return entry;

    hand_down(entry.after);
    entry.is_borrowed = session_is_borrowed();
    if (entry.is_borrowed)
        return entry;

    // Without this flag the filter binds only the calling thread, which is here.
    forbid(entry.after);
    for (uint64_t start = clock_now(); flags & SECCOMP_FILTER_FLAG_TSYNC && system_is_busy() &&
                                       clock_now() - start < QUIET_TIMEOUT;)
        clock_wait(MILLISECONDS(1));
    return entry;
}

static void settle(const struct sandbox_entry *entry, bool has_failed)
{
    call_set calls = entry->after;

    if (has_failed)
        calls = entry->before;
    else if (entry->unread) // the kernel has read it, so we can
        calls = entry->before | seccomp_find_forbidden(entry->unread->filter, entry->unread->len);

    if (!entry->is_borrowed && system_forbidden_calls() == entry->after)
        system_set_forbidden_calls(calls);
    if (calls != entry->after && (has_failed || !entry->is_borrowed))
        hand_down(calls);
    if (!has_failed && !entry->is_borrowed)
        session_note_sandbox();
}

void sandbox_end_entry(const struct sandbox_entry *entry, long result)
{
    // With a listener the result is its descriptor. Otherwise it names a thread that could not
    // join.
    if (entry->after != entry->before)
        settle(entry,
               result < 0 || (result > 0 && !(entry->flags & SECCOMP_FILTER_FLAG_NEW_LISTENER)));
    if (entry->is_locked)
        lock_release(&entry_lock);
}
