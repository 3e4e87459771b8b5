// libheaptap-ucx.so. libucs calls its own allocators through the PLT, so these see every block that
// its memtrack would, whether or not that is on. Each forwards, and reports to the heap "ucx".
#include <sys/mman.h>

#include "client/loader/notes.h"
#include "client/memtrack/setup.h"
#include "client/memtrack/tracker.h"
#include "client/memtrack/ucx_originals.h"

MARK_AS_ADAPTER;

#pragma GCC visibility push(default)
__typeof__(heaptap_named_malloc) ucs_malloc;
__typeof__(heaptap_named_calloc) ucs_calloc;
__typeof__(heaptap_named_realloc) ucs_realloc;
__typeof__(heaptap_named_posix_memalign) ucs_posix_memalign;
__typeof__(heaptap_named_strdup) ucs_strdup;
__typeof__(heaptap_named_strndup) ucs_strndup;
__typeof__(heaptap_named_free) ucs_free;
__typeof__(heaptap_named_mmap) ucs_mmap;
__typeof__(heaptap_named_munmap) ucs_munmap;
__typeof__(heaptap_named_allocated) ucs_memtrack_allocated;
__typeof__(heaptap_named_releasing) ucs_memtrack_releasing;
void ucs_memtrack_init(void);
void ucs_memtrack_cleanup(void);
#pragma GCC visibility pop

#define ORIGINAL(function, name) ((__typeof__(&name))ucx_original(function, CALLER))

static struct tracker ucx = {.heap_name = "ucx", .is_always_on = true};

// UCX counts what its init allocates, and what its cleanup frees before the dump.
void ucs_memtrack_init(void)
{
    tracker_start(&ucx, NULL);
    ORIGINAL(UCX_INIT, ucs_memtrack_init)();
}

void ucs_memtrack_cleanup(void)
{
    ORIGINAL(UCX_CLEANUP, ucs_memtrack_cleanup)();
    tracker_stop(&ucx);
}

void *ucs_malloc(size_t size, const char *name)
{
    return tracker_add(&ucx, ORIGINAL(UCX_MALLOC, ucs_malloc)(size, name), size, name, CALLER);
}

void *ucs_calloc(size_t count, size_t size, const char *name)
{
    void *block = ORIGINAL(UCX_CALLOC, ucs_calloc)(count, size, name);
    return tracker_add(&ucx, block, count * size, name, CALLER);
}

void *ucs_realloc(void *block, size_t size, const char *name)
{
    struct parked_block parked;

    tracker_park(&ucx, &parked, block);
    block = ORIGINAL(UCX_REALLOC, ucs_realloc)(block, size, name);
    tracker_settle(&parked, block || size == 0);
    return tracker_add(&ucx, block, size, name, CALLER);
}

int ucs_posix_memalign(void **block, size_t boundary, size_t size, const char *name)
{
    int result = ORIGINAL(UCX_POSIX_MEMALIGN, ucs_posix_memalign)(block, boundary, size, name);

    if (result == 0)
        tracker_add(&ucx, *block, size, name, CALLER);
    return result;
}

char *ucs_strdup(const char *text, const char *name)
{
    return tracker_add_text(&ucx, ORIGINAL(UCX_STRDUP, ucs_strdup)(text, name), name, CALLER);
}

char *ucs_strndup(const char *text, size_t most, const char *name)
{
    char *copy = ORIGINAL(UCX_STRNDUP, ucs_strndup)(text, most, name);
    return tracker_add_text(&ucx, copy, name, CALLER);
}

void ucs_free(void *block)
{
    tracker_remove(&ucx, block);
    ORIGINAL(UCX_FREE, ucs_free)(block);
}

void *ucs_mmap(void *address, size_t length, int protection, int flags, int fd, off_t offset,
               const char *name)
{
    address = ORIGINAL(UCX_MMAP, ucs_mmap)(address, length, protection, flags, fd, offset, name);
    return address == MAP_FAILED ? address : tracker_add(&ucx, address, length, name, CALLER);
}

int ucs_munmap(void *address, size_t length)
{
    struct parked_block parked;

    tracker_park(&ucx, &parked, address);
    int result = ORIGINAL(UCX_MUNMAP, ucs_munmap)(address, length);
    tracker_settle(&parked, result == 0);
    return result;
}

// System V segments come this way.
void ucs_memtrack_allocated(void *block, size_t size, const char *name)
{
    ORIGINAL(UCX_ALLOCATED, ucs_memtrack_allocated)(block, size, name);
    tracker_add(&ucx, block, size, name, CALLER);
}

void ucs_memtrack_releasing(void *block)
{
    tracker_remove(&ucx, block);
    ORIGINAL(UCX_RELEASING, ucs_memtrack_releasing)(block);
}
