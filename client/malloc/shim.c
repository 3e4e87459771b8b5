#include "client/malloc/shim.h"

#include <errno.h>

#include "client/api/core.h"
#include "client/api/start_up.h"
#include "client/loader/libc.h"
#include "client/loader/library.h"
#include "client/malloc/allocator.h"

MARK_AS_ADAPTER;

// Each function that allocates reaches shim_judge() first, since a new thread's countdown is 0.
struct next_allocator next;
struct loaded_module ignored_module;

void shim_find_allocator(void)
{
    if (next.malloc)
        return;

    // glibc defines all of these, and a lookup that succeeds allocates nothing.
    int saved_errno = errno;
    next.free = libc_next("free");
    next.calloc = libc_next("calloc");
    next.realloc = libc_next("realloc");
    next.memalign = libc_next("memalign");
    next.aligned_alloc = libc_next("aligned_alloc");
    next.posix_memalign = libc_next("posix_memalign");
    next.valloc = libc_next("valloc");
    next.pvalloc = libc_next("pvalloc");
    next.malloc = libc_next("malloc");
    errno = saved_errno;
}

void shim_record(const struct shim_call *call, void *block, void *caller)
{
    if (block && !shim_ignores(caller))
        recorder_allocate(HEAP_MALLOC, (uintptr_t)block, call->size, call->verdict, ORIGIN(caller),
                          NULL);
    KEEP_FRAME();
}

// It runs before all other constructors, so that the shim sees what they allocate.
__attribute__((constructor(101))) static void start_shim(int argc, char **argv, char **environment)
{
    int saved_errno = errno;
    bool is_first = libc_start(argc, argv, environment);
    struct loaded_module own;
    uint32_t flags = 0;

    core_become_primary();
    shim_find_allocator();
    shim_find_mapping_functions();
    live_filter_on_change = shim_follow_filter;
    heaps_add_builtin(HEAP_MALLOC, "libc.malloc", false);
    heaps_add_builtin(HEAP_MMAP, "mmap", true);

    if (!allocator_redirect())
        flags |= HELLO_ALLOCATOR_UNSEEN;
    if (module_find(&next, &own) && !module_holds(&own, (void *)library_resolve("malloc")))
        flags |= HELLO_MALLOC_BYPASSED;
    start_up_core(flags, is_first);
    errno = saved_errno;
}
