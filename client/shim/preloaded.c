// How the shim starts when it is preloaded.
#include <errno.h>
#include <unistd.h>

#include "client/api/start_up.h"
#include "client/api/watched_calls.h"
#include "client/hooks/launch.h"
#include "client/loader/libc.h"
#include "client/loader/library.h"
#include "client/loader/preload.h"
#include "client/malloc/allocator.h"
#include "client/malloc/exit.h"
#include "client/malloc/glibc.h"
#include "client/malloc/mmap.h"
#include "client/malloc/shim.h"
#include "client/session/aside.h"
#include "client/session/sandbox.h"

static void start_core(bool is_first)
{
    struct loaded_module own;
    uint32_t flags = 0;

    shim_become_core();
    watched_calls_redirect_lookups();
    if (!allocator_redirect())
        flags |= HELLO_ALLOCATOR_UNSEEN;
    if (module_find(&next, &own) && !module_holds(&own, (void *)library_resolve("malloc")))
        flags |= HELLO_MALLOC_BYPASSED;
    if (is_first)
        mmap_note_early_calls();
    start_up_core(flags, is_first);
    mmap_report_early_calls();
    glibc_redirect();
    if (!session_is_own())
        return;
    exit_watch();
#ifdef __x86_64__
    launch_hook_allocators(environ);
#endif
}

// It runs before all other constructors, so that the shim sees what they allocate. Only glibc
// passes the arguments, and it may not have set `environ` yet.
__attribute__((constructor(101))) static void start_shim(int argc, char **argv, char **environment)
{
    if (preload_is_attached())
        return;
    shim_prepare();
    int saved_errno = errno;

    sandbox_start();
    if (next.obstacle)
        aside_announce(next.obstacle, next.obstacle == OBSTACLE_OTHER_LIBC ? environ : environment);
    else
        start_core(
            libc_start(preload_find_in_glibc("gnu_get_libc_version"), argc, argv, environment));
    errno = saved_errno;
}
