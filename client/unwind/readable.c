#include "client/unwind/readable.h"

#include "client/loader/libc.h"

// Less than the gap that the kernel leaves under the main stack, which probing would grow.
static const uintptr_t DEEPEST_STACK = 64 << 20;

static uintptr_t page_of(uintptr_t address)
{
    return address & ~(SMALLEST_PAGE - 1);
}

bool readable_is_process_entry(uintptr_t address)
{
    const uintptr_t slack = 64;
    return address - (libc_main_stack_top() - slack) <= 2 * slack;
}

// The first thread of a forked child keeps the stack that it had, so the thread id does not tell
// the main stack from another.
static uintptr_t find_stack_top(uintptr_t address)
{
    uintptr_t main_top = libc_main_stack_top();
    uintptr_t top =
        main_top + SMALLEST_PAGE - address <= DEEPEST_STACK ? main_top : libc_thread_stack_top();

    if (top != main_top && system_call(SYS_gettid) == system_call(SYS_getpid) &&
        (top < address || top - address > DEEPEST_STACK))
        return 0;
    return page_of(top) + SMALLEST_PAGE;
}

// Only the thread's own stack is remembered between walks, since a fiber's can be unmapped. It is
// what can be read without a break from its top down, and its guard page ends the search for good.
static bool is_on_own_stack(uintptr_t address)
{
    struct thread *thread = &this_thread;

    if (!thread->stack_high)
        thread->stack_low = thread->stack_high = find_stack_top(address);
    if (address >= thread->stack_high || thread->stack_high - address > DEEPEST_STACK)
        return false;

    while (address < thread->stack_low && !thread->stack_is_measured) {
        if (system_can_read(thread->stack_low - SMALLEST_PAGE))
            thread->stack_low -= SMALLEST_PAGE;
        else
            thread->stack_is_measured = true;
    }
    return address >= thread->stack_low;
}

bool readable_extend(struct readable *range, uintptr_t address)
{
    uintptr_t page = page_of(address);

    if (is_on_own_stack(address)) {
        *range = readable_own_stack();
        return true;
    }
    if (!system_can_read(page))
        return false;

    if (page != range->high)
        range->low = page;
    range->high = page + SMALLEST_PAGE;
    return true;
}
