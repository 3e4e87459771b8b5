#include "daemon/freeze/registers.h"

#include <elf.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <sys/user.h>

#ifdef __x86_64__

static bool add_set(struct frozen_thread *thread, long set)
{
    uint64_t words[2048]; // AMX's tiles end at 11 KiB
    struct iovec filled = {words, sizeof words};

    if (ptrace(PTRACE_GETREGSET, thread->id, set, &filled) < 0)
        return false;
    for (size_t i = 0; i < filled.iov_len / sizeof *words; i++)
        if (words[i])
            *array_push(&thread->registers) = words[i];
    return true;
}

bool registers_read(struct frozen_thread *thread)
{
    struct user_regs_struct general;

    if (ptrace(PTRACE_GETREGS, thread->id, 0, &general) < 0)
        return false;
    thread->stack_pointer = general.rsp;
    thread->thread_pointer = general.fs_base;
    return !registers_have_stack(general.rsp) ||
           (add_set(thread, NT_PRSTATUS) &&
            (add_set(thread, NT_X86_XSTATE) || add_set(thread, NT_PRFPREG)));
}

#else

// No thread is ever stopped here: see thread_stop_request().
bool registers_read(struct frozen_thread *thread)
{
    (void)thread;
    return false;
}

#endif
