// The program's own anonymous mappings, as the heap `mmap`. The C library's mappings, for malloc
// and for thread stacks, do not come through here, and another allocator's are left out.
#include "client/malloc/mmap.h"

#include <stdarg.h>
#include <sys/auxv.h>
#include <sys/mman.h>

#include "client/loader/redirect.h"
#include "client/malloc/shim.h"
#include "client/session/heaps.h"

// If it returns true, report what the call does and then unlock the mappings. The allocator calls
// with its locks held, which is no moment to wait for ours, and libunwind in the middle of a
// sample.
static bool begin(const void *caller, struct verdict *verdict, struct guard *guard)
{
    if (shim_stands_aside() || module_holds(&allocator_module, caller) || this_thread.forwarding ||
        this_thread.is_busy || this_thread.is_mapping)
        return false;

    *verdict = recorder_judge_weighted(HEAP_MMAP);
    verdict->flags = 0;
    return verdict->session && heaps_interval(HEAP_MMAP) && blocks_lock_mappings(guard);
}

static size_t whole_pages(size_t length)
{
    size_t mask = getauxval(AT_PAGESZ) - 1;
    return (length + mask) & ~mask;
}

static __attribute__((noinline)) void finish_mapping(void *mapping, size_t length,
                                                     struct verdict verdict, void *caller)
{
    if (mapping != MAP_FAILED) {
        blocks_unmap((uintptr_t)mapping, whole_pages(length)); // what it has replaced
        if (verdict.is_sampled)
            recorder_allocate(HEAP_MMAP, (uintptr_t)mapping, whole_pages(length), verdict,
                              ORIGIN(caller), NULL);
    }
    KEEP_FRAME();
}

// With 64-bit offsets, <sys/mman.h> would give this the name mmap64.
EXPORTED void *map(void *address, size_t length, int protection, int flags, int fd,
                   off_t offset) __asm__("mmap");
EXPORTED void *map_large(void *address, size_t length, int protection, int flags, int fd,
                         off_t offset) __asm__("mmap64") __attribute__((alias("mmap")));

void *map(void *address, size_t length, int protection, int flags, int fd, off_t offset)
{
    struct verdict verdict;
    struct guard guard;

    if (!begin(CALLER, &verdict, &guard))
        return next.mmap(address, length, protection, flags, fd, offset);

    void *mapping = next.mmap(address, length, protection, flags, fd, offset);
    verdict.is_sampled &= (flags & MAP_ANONYMOUS) != 0;
    finish_mapping(mapping, length, verdict, CALLER);
    blocks_unlock_mappings(&guard);
    return mapping;
}

EXPORTED int munmap(void *address, size_t length)
{
    struct guard guard;

    if (!begin(CALLER, &(struct verdict){0}, &guard))
        return next.munmap(address, length);

    int result = next.munmap(address, length);
    if (result == 0)
        blocks_unmap((uintptr_t)address, whole_pages(length));
    blocks_unlock_mappings(&guard);
    return result;
}

// Like realloc(), it frees the old range and charges the new one to its caller.
EXPORTED void *mremap(void *address, size_t old_length, size_t length, int flags, ...)
{
    struct verdict verdict;
    struct guard guard;
    void *wanted = NULL;
    va_list arguments;

    va_start(arguments, flags);
    if (flags & (MREMAP_FIXED | MREMAP_DONTUNMAP))
        wanted = va_arg(arguments, void *);
    va_end(arguments);
    if (!begin(CALLER, &verdict, &guard))
        return next.mremap(address, old_length, length, flags, wanted);

    verdict.is_sampled &= blocks_is_mapped((uintptr_t)address);
    void *mapping = next.mremap(address, old_length, length, flags, wanted);
    if (mapping != MAP_FAILED && !(flags & MREMAP_DONTUNMAP))
        blocks_unmap((uintptr_t)address, whole_pages(old_length));
    finish_mapping(mapping, length, verdict, CALLER);
    blocks_unlock_mappings(&guard);
    return mapping;
}

HIDDEN void own_mmap(void), own_munmap(void), own_mremap(void);
#define OWN_NAME(name) \
    __asm__(".globl own_" #name "\n.hidden own_" #name "\n.set own_" #name ", " #name)
OWN_NAME(mmap);
OWN_NAME(munmap);
OWN_NAME(mremap);

void mmap_redirect(void)
{
    static void *large_mmap;
    const struct replacement replacements[] = {
        {"munmap", own_munmap, (void **)&next.munmap, true},
        {"mremap", own_mremap, (void **)&next.mremap, true},
        {"mmap", own_mmap, (void **)&next.mmap, true},
        {"mmap64", own_mmap, &large_mmap, true},
        {0},
    };

    if (!next.munmap)
        redirect_by_name(replacements);
}
