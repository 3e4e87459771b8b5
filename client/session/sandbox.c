// The set of forbidden calls crosses exec in RLIMIT_LOCKS. The kernel has ignored that limit since
// 2.4.25, and hands it down exactly as it does a filter, whatever becomes of the environment.
#include "client/session/sandbox.h"

#include <linux/seccomp.h>
#include <sys/resource.h>

#include "client/base/clock.h"
#include "client/session/session.h"
#include "common/seccomp.h"

// In the top byte of a limit that is ours. The rest is the set.
static const uint64_t MARK = UINT64_C(0x68) << MOST_CALL_FORMS;
static const call_set ALL_CALLS = (UINT64_C(1) << MOST_CALL_FORMS) - 1;

static const uint64_t QUIET_TIMEOUT = MILLISECONDS(2000);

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
    system_set_forbidden_calls(limit.rlim_cur & ALL_CALLS);
    forbid(system_forbidden_calls());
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

// Programs test for seccomp with a null pointer. Where a filter forbids our test, only that is
// caught.
static bool is_readable(const void *start, size_t size)
{
    if (system_forbidden_calls() & calls_needed(NEEDED_TO_UNWIND))
        return start;
    for (size_t offset = 0; offset < size; offset += SMALLEST_PAGE)
        if (!system_can_read((uintptr_t)start + offset))
            return false;
    return size > 0 && system_can_read((uintptr_t)start + size - 1);
}

struct sandbox_entry sandbox_begin_entry(bool is_strict, const struct sock_fprog *program,
                                         unsigned flags)
{
    struct sandbox_entry entry = {system_forbidden_calls(), system_forbidden_calls(), flags};

    if (is_strict)
        entry.after = ALL_CALLS;
    else if (is_readable(program, sizeof *program) &&
             is_readable(program->filter, program->len * sizeof *program->filter))
        entry.after |= seccomp_find_forbidden(program->filter, program->len);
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

void sandbox_end_entry(const struct sandbox_entry *entry, long result)
{
    // With a listener the result is its descriptor. Otherwise it names a thread that could not
    // join.
    bool has_failed =
        result < 0 || (result > 0 && !(entry->flags & SECCOMP_FILTER_FLAG_NEW_LISTENER));

    if (entry->after == entry->before)
        return;
    if (has_failed && system_forbidden_calls() == entry->after)
        system_set_forbidden_calls(entry->before);
    if (has_failed)
        hand_down(entry->before);
    else if (!entry->is_borrowed)
        session_note_sandbox();
}
