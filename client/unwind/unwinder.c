#include "client/unwind/unwinder.h"

#include <errno.h>

#include "client/base/lock.h"
#include "client/base/thread.h"
#include "client/loader/libc.h"
#include "client/unwind/stepper.h"
#include "client/unwind/trail.h"

enum { OWN_STACK_SIZE = 64 << 10 };

static const uint64_t LOCK_TIMEOUT = MILLISECONDS(1000);

static uintptr_t fiber_entry;
static struct lock lock;

bool unwinder_start(void)
{
    fiber_entry = libc_fiber_entry();
    trail_start(fiber_entry);
    return stepper_start();
}

bool unwinder_is_fiber_entry(uintptr_t return_address)
{
    return return_address == fiber_entry;
}

#ifdef __x86_64__
// The frame pointer keeps the way back, for a debugger as well.
HIDDEN void call_on_stack(void *argument, void (*job)(void *), void *stack_top);
__asm__(".pushsection .text\n"
        ".globl call_on_stack\n.hidden call_on_stack\n.type call_on_stack, @function\n"
        "call_on_stack:\n"
        "    .cfi_startproc\n"
        "    push %rbp\n"
        "    .cfi_def_cfa_offset 16\n"
        "    .cfi_offset %rbp, -16\n"
        "    mov %rsp, %rbp\n"
        "    .cfi_def_cfa_register %rbp\n"
        "    mov %rdx, %rsp\n"
        "    call *%rsi\n"
        "    leave\n"
        "    .cfi_def_cfa %rsp, 8\n"
        "    ret\n"
        "    .cfi_endproc\n"
        ".size call_on_stack, . - call_on_stack\n"
        ".popsection");
#else
static void call_on_stack(void *argument, void (*job)(void *), void *stack_top)
{
    (void)stack_top;
    job(argument);
}
#endif

bool unwinder_run(void (*job)(void *argument), void *argument)
{
    static _Alignas(16) char own_stack[OWN_STACK_SIZE];
    int saved_errno = errno;

    if (!system_begin(NEEDED_TO_UNWIND))
        return false;

    // A fork handler that runs after ours may allocate.
    struct blocked_signals signals = system_block_signals();
    bool is_locked = this_thread.holds_unwinder_for_fork || lock_acquire(&lock, LOCK_TIMEOUT);
    if (is_locked)
        call_on_stack(argument, job, own_stack + sizeof own_stack);
    if (is_locked && !this_thread.holds_unwinder_for_fork)
        lock_release(&lock);
    errno = saved_errno;
    system_end();
    system_unblock_signals(signals);
    return is_locked;
}

void unwinder_before_fork(void)
{
    this_thread.holds_unwinder_for_fork = lock_acquire(&lock, LOCK_TIMEOUT);
}

void unwinder_after_fork(void)
{
    if (this_thread.holds_unwinder_for_fork) {
        this_thread.holds_unwinder_for_fork = false;
        lock_release(&lock);
    }
}
