#include "client/malloc/shim.h"

#include <errno.h>
#include <unistd.h>

#include "client/api/core.h"
#include "client/api/start_up.h"
#include "client/api/watched_calls.h"
#include "client/loader/libc.h"
#include "client/loader/library.h"
#include "client/loader/preload.h"
#include "client/malloc/allocator.h"
#include "client/malloc/glibc.h"
#include "client/session/aside.h"
#include "client/session/sandbox.h"

MARK_AS_ADAPTER;

struct next_functions next;
struct loaded_module allocator_module, ignored_module;

// A program may look a function up, and find ours where its C library has none. Then the nearest
// that it has stands in.
static void *find_next(const char *name, const char *nearest)
{
    void *function = preload_find_next(name);
    return function || !nearest ? function : preload_find_next(nearest);
}

static void *find_allocating(const char *name, const char *nearest)
{
    void *function = find_next(name, nearest);

    next.may_nest |= function != preload_find_in_glibc(name);
    return function;
}

void shim_prepare_slowly(void)
{
    enum obstacle obstacle = preload_prepare();

    next.malloc = find_allocating("malloc", NULL);
    next.free = find_allocating("free", NULL);
    next.calloc = find_allocating("calloc", NULL);
    next.realloc = find_allocating("realloc", NULL);
    next.memalign = find_allocating("memalign", NULL);
    next.aligned_alloc = find_allocating("aligned_alloc", "memalign");
    next.posix_memalign = find_allocating("posix_memalign", NULL);
    next.valloc = find_allocating("valloc", NULL);
    next.pvalloc = find_allocating("pvalloc", "valloc");
    next.mmap = find_next("mmap", NULL);
    next.munmap = find_next("munmap", NULL);
    next.mremap = find_next("mremap", NULL);
    next.fork = find_next("_Fork", "fork");
    watched_next = (struct watched_functions){find_next("prctl", NULL), find_next("syscall", NULL),
                                              find_next("unshare", NULL), find_next("setns", NULL)};

    if (obstacle)
        next.may_nest = false;
    else if (next.free != preload_find_in_glibc("free"))
        module_find((void *)next.free, &allocator_module);
    next.obstacle = obstacle;
    next.is_known = true;
    next.is_usable = !obstacle;
    shim_follow_filter(0);
}

void shim_record(struct verdict verdict, void *block, size_t size, void *caller)
{
    if (block && !shim_ignores(caller))
        recorder_allocate_malloc(block, size, verdict, ORIGIN(caller));
    KEEP_FRAME();
}

static void start_core(bool is_first)
{
    struct loaded_module own;
    uint32_t flags = 0;

    core_become_primary();
    module_count_as_ours(&next);
    live_filter_on_change = shim_follow_filter;
    heaps_add_builtin(HEAP_MALLOC, "libc.malloc", false);
    heaps_add_builtin(HEAP_MMAP, "mmap", true);

    watched_calls_redirect_lookups();
    if (!allocator_redirect())
        flags |= HELLO_ALLOCATOR_UNSEEN;
    if (module_find(&next, &own) && !module_holds(&own, (void *)library_resolve("malloc")))
        flags |= HELLO_MALLOC_BYPASSED;
    start_up_core(flags, is_first);
    glibc_redirect();
}

// It runs before all other constructors, so that the shim sees what they allocate. Only glibc
// passes the arguments, and it may not have set `environ` yet.
__attribute__((constructor(101))) static void start_shim(int argc, char **argv, char **environment)
{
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
