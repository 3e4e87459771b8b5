#include "client/api/start_up.h"

#include "client/exact/store.h"
#include "client/loader/guard.h"
#include "client/loader/libc.h"
#include "client/loader/module.h"
#include "client/session/sandbox.h"
#include "client/session/session.h"
#include "client/unwind/unwinder.h"

// A signal handler can fork in the middle of a fork. The locks belong to the outer one, so the
// count rises before they are taken and falls after they are released.
void start_up_before_fork(void)
{
    bool is_outermost = this_thread.forks++ == 0;

    atomic_signal_fence(memory_order_seq_cst);
    session_before_fork();
    if (is_outermost) {
        store_before_fork();
        unwinder_before_fork();
    }
}

void start_up_after_fork(void)
{
    if (this_thread.forks == 1) {
        unwinder_after_fork();
        store_after_fork();
    }
    atomic_signal_fence(memory_order_seq_cst);
    this_thread.forks--;
}

void start_up_after_fork_in_child(void)
{
    start_up_after_fork();
    sandbox_after_fork();
    session_after_fork();
}

void start_up_core(uint32_t hello_flags, bool is_first)
{
    guard_start();
    module_note_start_up(is_first);
    if (!unwinder_start())
        hello_flags |= HELLO_WITHOUT_UNWINDER;
    libc_add_fork_handlers(start_up_before_fork, start_up_after_fork, start_up_after_fork_in_child);
    session_start_up(hello_flags);
}

// The session goes on, since other destructors have yet to allocate and free. The presence file is
// left for a sweep: by now a sandbox may forbid the call that would remove it.
__attribute__((destructor)) static void shut_down(void)
{
    session_note_exit();
}
