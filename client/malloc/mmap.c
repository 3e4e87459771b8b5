// The program's own anonymous mappings, as the heap `mmap`. The C library's mappings, for malloc
// and for thread stacks, do not come through here, and another allocator's are left out.
#include <dlfcn.h>
#include <stdarg.h>
#include <sys/auxv.h>
#include <sys/mman.h>

#include "client/core/mappings.h"
#include "client/malloc/shim.h"

static struct {
    void *(*mmap)(void *address, size_t length, int protection, int flags, int fd, off_t offset);
    int (*munmap)(void *address, size_t length);
    void *(*mremap)(void *address, size_t old_length, size_t length, int flags, ...);
    uintptr_t allocator_start, allocator_end;
} real;

void shim_find_mapping_functions(void)
{
    struct dl_find_object allocator;

    if (real.mmap)
        return;
    shim_find_allocator();
    if (_dl_find_object((void *)next.free, &allocator) == 0) {
        real.allocator_start = (uintptr_t)allocator.dlfo_map_start;
        real.allocator_end = (uintptr_t)allocator.dlfo_map_end;
    }
    real.munmap = dlsym(RTLD_NEXT, "munmap");
    real.mremap = dlsym(RTLD_NEXT, "mremap");
    real.mmap = dlsym(RTLD_NEXT, "mmap");
}

// The allocator calls with its locks held, which is no moment to wait for ours.
static bool begin(const void *caller)
{
    shim_find_mapping_functions();
    return ((uintptr_t)caller < real.allocator_start || (uintptr_t)caller >= real.allocator_end) &&
           !this_thread.forwarding && mappings_begin();
}

static size_t whole_pages(size_t length)
{
    size_t mask = getauxval(AT_PAGESZ) - 1;
    return (length + mask) & ~mask;
}

static __attribute__((noinline)) void finish_mapping(void *mapping, size_t length, bool is_counted,
                                                     void *caller)
{
    if (mapping != MAP_FAILED) {
        mappings_remove((uintptr_t)mapping, whole_pages(length)); // what it has replaced
        if (is_counted)
            mappings_add((uintptr_t)mapping, whole_pages(length), ORIGIN(caller));
    }
    mappings_end();
}

// With 64-bit offsets, <sys/mman.h> would give this the name mmap64.
EXPORTED void *map(void *address, size_t length, int protection, int flags, int fd,
                   off_t offset) __asm__("mmap");
EXPORTED void *map_large(void *address, size_t length, int protection, int flags, int fd,
                         off_t offset) __asm__("mmap64") __attribute__((alias("mmap")));

void *map(void *address, size_t length, int protection, int flags, int fd, off_t offset)
{
    if (!begin(CALLER))
        return real.mmap(address, length, protection, flags, fd, offset);

    void *mapping = real.mmap(address, length, protection, flags, fd, offset);
    finish_mapping(mapping, length, flags & MAP_ANONYMOUS, CALLER);
    return mapping;
}

EXPORTED int munmap(void *address, size_t length)
{
    if (!begin(CALLER))
        return real.munmap(address, length);

    int result = real.munmap(address, length);
    if (result == 0)
        mappings_remove((uintptr_t)address, whole_pages(length));
    mappings_end();
    return result;
}

// Like realloc(), it frees the old range and charges the new one to its caller.
EXPORTED void *mremap(void *address, size_t old_length, size_t length, int flags, ...)
{
    void *wanted = NULL;
    va_list arguments;

    va_start(arguments, flags);
    if (flags & (MREMAP_FIXED | MREMAP_DONTUNMAP))
        wanted = va_arg(arguments, void *);
    va_end(arguments);
    if (!begin(CALLER))
        return real.mremap(address, old_length, length, flags, wanted);

    bool is_counted = mappings_include((uintptr_t)address);
    void *mapping = real.mremap(address, old_length, length, flags, wanted);
    if (mapping != MAP_FAILED && !(flags & MREMAP_DONTUNMAP))
        mappings_remove((uintptr_t)address, whole_pages(old_length));
    finish_mapping(mapping, length, is_counted, CALLER);
    return mapping;
}
