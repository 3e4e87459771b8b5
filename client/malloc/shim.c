#include "client/malloc/shim.h"

#include "client/api/watched_calls.h"
#include "client/loader/notes.h"
#include "client/loader/preload.h"

MARK_AS_ADAPTER;

struct next_functions next;
struct loaded_module allocator_module, ignored_module;
uint32_t shim_heap = HEAP_MALLOC;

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

uintptr_t shim_count_slowly(uintptr_t block, size_t size, void *caller)
{
    if (shim_heap != HEAP_MALLOC) {
        if (!this_thread.forwarding)
            core_primary()->report(shim_heap, block, size, NULL, caller);
        return block;
    }

    struct verdict verdict = recorder_judge_malloc(size);
    if (verdict.is_sampled)
        shim_record(verdict, (void *)block, size, caller);
    return block;
}

void shim_free_slowly(const void *block)
{
    if (shim_heap == HEAP_MALLOC)
        blocks_free_malloc(block);
    else
        core_primary()->free(shim_heap, (uintptr_t)block, NULL, NULL, NULL);
}

struct detached shim_detach_slowly(const void *block)
{
    return shim_heap == HEAP_MALLOC ? blocks_detach(HEAP_MALLOC, (uintptr_t)block)
                                    : core_primary()->detach(shim_heap, (uintptr_t)block);
}

void shim_become_core(void)
{
    core_become_primary();
    module_count_as_ours(&next);
    live_filter_on_change = shim_follow_filter;
    heaps_add_builtin(HEAP_MALLOC, "libc.malloc", false);
    heaps_add_builtin(HEAP_MMAP, "mmap", true);
    heaps_add_builtin(HEAP_UNLISTED, "unlisted mappings", true);
}
