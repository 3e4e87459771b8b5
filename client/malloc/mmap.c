// Mappings. With --mmap, the program's own anonymous ones are the heap `mmap`. The rest go to
// HEAP_UNLISTED. Those of the C library, for malloc and for thread stacks, do not come through
// here.
#include "client/malloc/mmap.h"

#include <stdarg.h>
#include <sys/auxv.h>
#include <sys/mman.h>

#include "client/loader/redirect.h"
#include "client/malloc/shim.h"
#include "client/session/heaps.h"
#include "common/newer_constants.h"

struct call {
    void *caller;
    bool is_allocators;
    bool is_locked; // so that the heap `mmap` is exact whatever fails
    struct guard guard;
};

// Our own start-up allocates, so the allocator maps its first memory before there is a session.
// There is only one thread then.
static struct {
    bool is_open;
    size_t count;
    struct early_call {
        void *caller, *address;
        size_t length;
        bool is_unmap;
    } calls[32];
} early;

// If it returns true, report what the call does and then call end(). libunwind may map memory in
// the middle of a sample. The allocator calls with its locks held, which is no moment to wait for
// another thread's system call.
static inline __attribute__((always_inline)) bool begin(struct call *call, void *caller)
{
    if (shim_stands_aside() || this_thread.is_busy || this_thread.is_mapping ||
        this_thread.is_locking)
        return false;

    *call =
        (struct call){caller, module_holds(&allocator_module, caller) || this_thread.forwarding};
    if (!call->is_allocators)
        session_refresh_if_stale();
    if (!call->is_allocators && heaps_interval(HEAP_MMAP))
        call->is_locked = blocks_lock_mappings(&call->guard);
    return call->is_locked || heaps_interval(HEAP_UNLISTED);
}

static void end(const struct call *call)
{
    if (call->is_locked)
        blocks_unlock_mappings(&call->guard);
}

static size_t whole_pages(size_t length)
{
    size_t mask = getauxval(AT_PAGESZ) - 1;
    return (length + mask) & ~mask;
}

// Half a history might leave the allocator with addresses that it has given back.
static void *note_early(struct early_call call)
{
    if (!early.is_open || call.address == MAP_FAILED ||
        !module_holds(&allocator_module, call.caller))
        return call.address;
    early.is_open = early.count < sizeof early.calls / sizeof *early.calls;
    if (early.is_open)
        early.calls[early.count++] = call;
    return call.address;
}

static __attribute__((noinline)) void add_mapping(const struct call *call, void *mapping,
                                                  size_t length, bool is_listed)
{
    static const struct heaptap_details no_stack = {.frames_only = true};
    uint32_t heap = is_listed && call->is_locked ? HEAP_MMAP : HEAP_UNLISTED;
    struct verdict verdict = recorder_judge_weighted(heap);

    verdict.flags = 0;
    blocks_unmap((uintptr_t)mapping, whole_pages(length)); // what it has replaced
    if (verdict.is_sampled)
        recorder_allocate(heap, (uintptr_t)mapping, whole_pages(length), verdict,
                          ORIGIN(call->caller), call->is_allocators ? &no_stack : NULL);
    KEEP_FRAME();
}

// With 64-bit offsets, <sys/mman.h> would give this the name mmap64.
EXPORTED void *map(void *address, size_t length, int protection, int flags, int fd,
                   off_t offset) __asm__("mmap");
EXPORTED void *map_large(void *address, size_t length, int protection, int flags, int fd,
                         off_t offset) __asm__("mmap64") __attribute__((alias("mmap")));

void *map(void *address, size_t length, int protection, int flags, int fd, off_t offset)
{
    struct call call;

    if (!begin(&call, CALLER))
        return note_early((struct early_call){
            CALLER, next.mmap(address, length, protection, flags, fd, offset), length});

    void *mapping = next.mmap(address, length, protection, flags, fd, offset);
    if (mapping != MAP_FAILED)
        add_mapping(&call, mapping, length, flags & MAP_ANONYMOUS);
    end(&call);
    return mapping;
}

// With no lock, another thread may get the addresses as soon as they are free.
EXPORTED int munmap(void *address, size_t length)
{
    struct call call;

    if (!begin(&call, CALLER))
        return next.munmap(note_early((struct early_call){CALLER, address, length, true}), length);

    if (!call.is_locked && whole_pages((uintptr_t)address) == (uintptr_t)address)
        blocks_unmap((uintptr_t)address, whole_pages(length));
    int result = next.munmap(address, length);
    if (call.is_locked && result == 0)
        blocks_unmap((uintptr_t)address, whole_pages(length));
    end(&call);
    return result;
}

// Like realloc(), it frees the old range and charges the new one to its caller. With no lock, a
// mapping that another thread makes there at once may lose its owner.
EXPORTED void *mremap(void *address, size_t old_length, size_t length, int flags, ...)
{
    struct call call;
    void *wanted = NULL;
    va_list arguments;

    va_start(arguments, flags);
    if (flags & (MREMAP_FIXED | MREMAP_DONTUNMAP))
        wanted = va_arg(arguments, void *);
    va_end(arguments);
    if (!begin(&call, CALLER))
        return next.mremap(address, old_length, length, flags, wanted);

    bool is_listed = blocks_is_mapped((uintptr_t)address);
    void *mapping = next.mremap(address, old_length, length, flags, wanted);
    if (mapping != MAP_FAILED && !(flags & MREMAP_DONTUNMAP))
        blocks_unmap((uintptr_t)address, whole_pages(old_length));
    if (mapping != MAP_FAILED)
        add_mapping(&call, mapping, length, is_listed);
    end(&call);
    return mapping;
}

void mmap_note_early_calls(void)
{
    early.is_open = true;
}

void mmap_report_early_calls(void)
{
    bool is_wanted = early.is_open && session_is_own() && heaps_interval(HEAP_UNLISTED);

    early.is_open = false;
    for (const struct early_call *call = early.calls; is_wanted && call < early.calls + early.count;
         call++) {
        if (call->is_unmap)
            blocks_unmap((uintptr_t)call->address, whole_pages(call->length));
        else
            add_mapping(&(struct call){call->caller, true}, call->address, call->length, false);
    }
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
