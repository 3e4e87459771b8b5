#include "client/base/pages.h"

#include <sys/mman.h>

// The daemon makes only an estimate from these, so a copy may lag for an instant.
static struct own_mappings list;
static struct own_mappings *_Atomic published;

static void publish_entry(uint32_t index)
{
    struct own_mappings *shared = atomic_load_explicit(&published, memory_order_relaxed);

    if (shared) {
        shared->items[index].size = list.items[index].size;
        shared->items[index].start = list.items[index].start;
        shared->count = list.count;
    }
}

// Changes the entry that starts at `old`. A free entry starts at 0.
static void change_entry(uint64_t old, uint64_t start, uint64_t size)
{
    for (uint32_t i = 0; i < MOST_OWN_MAPPINGS && i <= list.count; i++) {
        uint64_t expected = old;
        if (list.items[i].start != old ||
            !atomic_compare_exchange_strong(&list.items[i].start, &expected, start))
            continue;
        if (start)
            list.items[i].size = size;
        for (uint32_t count = list.count; count <= i;)
            atomic_compare_exchange_weak(&list.count, &count, i + 1);
        publish_entry(i);
        return;
    }
}

void pages_adopt(uintptr_t start, size_t size)
{
    change_entry(0, start, size);
}

void pages_publish(struct own_mappings *shared)
{
    atomic_store_explicit(&published, shared, memory_order_relaxed);
    for (uint32_t i = 0; shared && i < list.count; i++)
        publish_entry(i);
}

static void *map(void *address, size_t size, int protection, int flags, int fd, uint64_t offset)
{
    long result = system_call(SYS_mmap, address, size, protection,
                              address ? flags | MAP_FIXED : flags, fd, offset);

    if (result < 0)
        return NULL;
    if (!address)
        pages_adopt((uintptr_t)result, size);
    return (void *)result;
}

void *pages_map(size_t size)
{
    return map(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

bool pages_have_room(size_t size)
{
    long result = system_call(SYS_mmap, NULL, size, PROT_NONE,
                              MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK, -1, 0);

    if (result >= 0)
        system_call(SYS_munmap, result, size);
    return result >= 0;
}

void *pages_map_code(uintptr_t hint)
{
    long result = system_call(SYS_mmap, hint, SMALLEST_PAGE, PROT_READ | PROT_EXEC,
                              MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    if (result < 0)
        return NULL;
    pages_adopt((uintptr_t)result, SMALLEST_PAGE);
    return (void *)result;
}

void *pages_resize(void *pages, size_t old_size, size_t size)
{
    long result = system_call(SYS_mremap, pages, old_size, size, MREMAP_MAYMOVE);

    if (result < 0)
        return NULL;
    change_entry((uintptr_t)pages, (uint64_t)result, size);
    return (void *)result;
}

void *pages_share(void *address, size_t size, int fd, uint64_t offset)
{
    return map(address, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, offset);
}

const void *pages_share_read_only(size_t size, int fd)
{
    return map(NULL, size, PROT_READ, MAP_SHARED, fd, 0);
}

bool pages_replace(void *pages, size_t size)
{
    return map(pages, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

void pages_discard(void *pages, size_t size)
{
    system_call(SYS_madvise, pages, size, MADV_DONTNEED);
}

void pages_unmap(const void *pages, size_t size)
{
    if (!pages)
        return;
    change_entry((uintptr_t)pages, 0, 0);
    system_call(SYS_munmap, pages, size);
}
