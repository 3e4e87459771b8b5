#include "client/memtrack/ucx_originals.h"

#include <dlfcn.h>
#include <errno.h>
#include <heaptap/named.h>
#include <stdatomic.h>

#include "client/loader/module.h"

static void do_nothing(void) {}

// The preload's copy of the named allocators is never turned on, so they are the C library's.
static const struct {
    const char *name;
    void *substitute;
} SYMBOLS[UCX_FUNCTIONS] = {
    [UCX_MALLOC] = {"ucs_malloc", heaptap_named_malloc},
    [UCX_CALLOC] = {"ucs_calloc", heaptap_named_calloc},
    [UCX_REALLOC] = {"ucs_realloc", heaptap_named_realloc},
    [UCX_POSIX_MEMALIGN] = {"ucs_posix_memalign", heaptap_named_posix_memalign},
    [UCX_STRDUP] = {"ucs_strdup", heaptap_named_strdup},
    [UCX_STRNDUP] = {"ucs_strndup", heaptap_named_strndup},
    [UCX_FREE] = {"ucs_free", heaptap_named_free},
    [UCX_MMAP] = {"ucs_mmap", heaptap_named_mmap},
    [UCX_MUNMAP] = {"ucs_munmap", heaptap_named_munmap},
    [UCX_ALLOCATED] = {"ucs_memtrack_allocated", heaptap_named_allocated},
    [UCX_RELEASING] = {"ucs_memtrack_releasing", heaptap_named_releasing},
    [UCX_INIT] = {"ucs_memtrack_init", do_nothing},
    [UCX_CLEANUP] = {"ucs_memtrack_cleanup", do_nothing},
};

// Threads that race to fill one in write the same values. Storing `address` releases both.
static struct {
    void *_Atomic address;
    void *_Atomic landmark;
} originals[UCX_FUNCTIONS];

// An address inside the module that holds `address`, which another module loaded in its place would
// not share; NULL if there is no module. It takes no lock.
static void *landmark_of(void *address)
{
    struct loaded_module module;

    if (!module_find(address, &module))
        return NULL;
    return module.unwind_table ? (void *)module.unwind_table : (void *)module.end;
}

static void *recall(enum ucx_function function)
{
    void *address = atomic_load_explicit(&originals[function].address, memory_order_acquire);
    void *landmark = atomic_load_explicit(&originals[function].landmark, memory_order_relaxed);

    return landmark_of(address) == landmark ? address : NULL;
}

// A search from the program itself, or from this library, would find our own functions.
static void *open_scope_of(const void *caller)
{
    struct loaded_module module;

    if (!module_find(caller, &module) || !module.map->l_name[0] ||
        landmark_of((void *)caller) == landmark_of(do_nothing))
        return NULL;
    return dlopen(module.map->l_name, RTLD_LAZY | RTLD_NOLOAD);
}

// The first call comes from the constructor of libucs. All are found then, because a later one may
// be a tail call, whose return address is in a module that knows nothing of libucs.
static void find_all(const void *caller)
{
    int saved_errno = errno;
    void *scope = NULL;

    heaptap_suspend();
    for (enum ucx_function function = 0; function < UCX_FUNCTIONS; function++) {
        if (recall(function))
            continue;
        void *address = dlsym(RTLD_NEXT, SYMBOLS[function].name);
        if (!address && (scope || (scope = open_scope_of(caller))))
            address = dlsym(scope, SYMBOLS[function].name);
        atomic_store_explicit(&originals[function].landmark, landmark_of(address),
                              memory_order_relaxed);
        atomic_store_explicit(&originals[function].address, address, memory_order_release);
    }
    if (scope)
        dlclose(scope);
    dlerror(); // leaves the program no message of ours
    heaptap_resume();
    errno = saved_errno;
}

void *ucx_original(enum ucx_function function, const void *caller)
{
    void *address = recall(function);

    if (!address) {
        find_all(caller);
        address = recall(function);
    }
    return address ? address : SYMBOLS[function].substitute;
}
