// <heaptap/named.h>: the C library's allocators, reported to a tracker.
#include <malloc.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "client/memtrack/setup.h"
#include "client/memtrack/tracker.h"

static struct tracker named = {.heap_name = "named"};

void heaptap_named_init(const struct heaptap_named_options *options)
{
    tracker_start(&named, options);
}

void heaptap_named_cleanup(void)
{
    tracker_stop(&named);
}

bool heaptap_named_is_enabled(void)
{
    return tracker_heap_if_on(&named) != 0;
}

struct heaptap_totals heaptap_named_totals(const char *name)
{
    struct heaptap_totals totals = {0};
    uint32_t heap = tracker_heap_if_on(&named);

    if (heap)
        heaptap_get_totals(heap, name ? tracker_tag(name) : HEAPTAP_ALL_TAGS, &totals);
    return totals;
}

void heaptap_named_dump(FILE *stream)
{
    tracker_dump(&named, stream);
}

void *heaptap_named_malloc(size_t size, const char *name)
{
    return tracker_add(&named, malloc(size), size, name, CALLER);
}

void *heaptap_named_calloc(size_t count, size_t size, const char *name)
{
    return tracker_add(&named, calloc(count, size), count * size, name, CALLER);
}

int heaptap_named_posix_memalign(void **block, size_t boundary, size_t size, const char *name)
{
    int result = posix_memalign(block, boundary, size);

    if (result == 0)
        tracker_add(&named, *block, size, name, CALLER);
    return result;
}

char *heaptap_named_strdup(const char *text, const char *name)
{
    return tracker_add_text(&named, strdup(text), name, CALLER);
}

char *heaptap_named_strndup(const char *text, size_t most, const char *name)
{
    return tracker_add_text(&named, strndup(text, most), name, CALLER);
}

void heaptap_named_free(void *block)
{
    tracker_remove(&named, block);
    free(block);
}

void *heaptap_named_realloc(void *block, size_t size, const char *name)
{
    struct parked_block parked;

    tracker_park(&named, &parked, block);
    void *resized = realloc(block, size);
    tracker_settle(&parked, resized || size == 0);
    return tracker_add(&named, resized, size, name, CALLER);
}

// It always copies: after a realloc() that lost the alignment, a failure could not be undone.
int heaptap_named_posix_memalign_realloc(void **block, size_t boundary, size_t size,
                                         const char *name)
{
    size_t old_size = malloc_usable_size(*block);
    void *resized;

    int result = posix_memalign(&resized, boundary, size);
    if (result != 0)
        return result;
    if (old_size > 0 && size > 0)
        memcpy(resized, *block, old_size < size ? old_size : size);
    heaptap_named_free(*block);
    *block = tracker_add(&named, resized, size, name, CALLER);
    return 0;
}

void *heaptap_named_mmap(void *address, size_t length, int protection, int flags, int fd,
                         off_t offset, const char *name)
{
    void *mapping = mmap(address, length, protection, flags, fd, offset);
    return mapping == MAP_FAILED ? mapping : tracker_add(&named, mapping, length, name, CALLER);
}

int heaptap_named_munmap(void *address, size_t length)
{
    struct parked_block parked;

    tracker_park(&named, &parked, address);
    int result = munmap(address, length);
    tracker_settle(&parked, result == 0);
    return result;
}

void heaptap_named_allocated(void *block, size_t size, const char *name)
{
    tracker_add(&named, block, size, name, CALLER);
}

void heaptap_named_releasing(void *block)
{
    tracker_remove(&named, block);
}
