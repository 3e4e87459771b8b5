#include "client/malloc/shim.h"

#include <dlfcn.h>
#include <errno.h>
#include <link.h>

#include "client/core/core.h"
#include "client/malloc/redirect.h"

// Each function that allocates reaches shim_judge() first, since a new thread's countdown is 0.
struct next_allocator next;

void shim_find_allocator(void)
{
    if (next.malloc)
        return;

    // glibc defines all of these, and a lookup that succeeds allocates nothing.
    int saved_errno = errno;
    next.free = dlsym(RTLD_NEXT, "free");
    next.calloc = dlsym(RTLD_NEXT, "calloc");
    next.realloc = dlsym(RTLD_NEXT, "realloc");
    next.memalign = dlsym(RTLD_NEXT, "memalign");
    next.aligned_alloc = dlsym(RTLD_NEXT, "aligned_alloc");
    next.posix_memalign = dlsym(RTLD_NEXT, "posix_memalign");
    next.valloc = dlsym(RTLD_NEXT, "valloc");
    next.pvalloc = dlsym(RTLD_NEXT, "pvalloc");
    next.malloc = dlsym(RTLD_NEXT, "malloc");
    errno = saved_errno;
}

struct ignored_code ignored_code;

void shim_ignore_module(const void *address)
{
    struct dl_find_object module;

    if (_dl_find_object((void *)address, &module) == 0) {
        ignored_code.start = (uintptr_t)module.dlfo_map_start;
        ignored_code.size = (uintptr_t)module.dlfo_map_end - ignored_code.start;
    }
}

void shim_record(const struct shim_call *call, void *block, void *caller)
{
    if (block && !shim_ignores(caller))
        recorder_allocate(HEAP_MALLOC, (uintptr_t)block, call->size, call->verdict, ORIGIN(caller));
    KEEP_FRAME();
}

// An executable that takes malloc's address has a stub of that name, which is no definition.
static bool is_bypassed(void)
{
    void *first = dlsym(RTLD_DEFAULT, "malloc");
    struct dl_find_object own;
    ElfW(Sym) *symbol = NULL;
    Dl_info info;

    if (_dl_find_object(&next, &own) != 0 ||
        (first >= own.dlfo_map_start && first < own.dlfo_map_end))
        return false;
    return dladdr1(first, &info, (void **)&symbol, RTLD_DL_SYMENT) && symbol &&
           symbol->st_shndx != SHN_UNDEF;
}

uint32_t shim_start(void)
{
    shim_find_allocator();
    shim_find_mapping_functions();
    heaps_add_builtin(HEAP_MALLOC, "libc.malloc", false);
    heaps_add_builtin(HEAP_MMAP, "mmap", true);

    uint32_t flags = redirect_allocator() ? 0 : HELLO_ALLOCATOR_UNSEEN;
    return flags | (is_bypassed() ? HELLO_MALLOC_BYPASSED : 0);
}
