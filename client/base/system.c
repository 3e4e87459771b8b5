#include "client/base/system.h"

#include <errno.h>
#include <linux/futex.h>
#include <sys/mman.h>
#include <unistd.h>

long system_call_six(long number, long a, long b, long c, long d, long e, long f)
{
    int saved = errno;
    long result = syscall(number, a, b, c, d, e, f);

    if (result == -1)
        result = -errno;
    errno = saved;
    return result;
}

static void *to_address(long result)
{
    return result < 0 ? NULL : (void *)result;
}

static void *map(void *address, size_t size, int flags, int fd, uint64_t offset)
{
    if (address)
        flags |= MAP_FIXED;
    return to_address(
        system_call(SYS_mmap, address, size, PROT_READ | PROT_WRITE, flags, fd, offset));
}

void *pages_map(size_t size)
{
    return map(NULL, size, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

void *pages_map_unforked(size_t size)
{
    void *pages = pages_map(size);

    if (pages)
        system_call(SYS_madvise, pages, size, MADV_DONTFORK);
    return pages;
}

void *pages_resize(void *pages, size_t old_size, size_t size)
{
    return to_address(system_call(SYS_mremap, pages, old_size, size, MREMAP_MAYMOVE));
}

void *pages_share(void *address, size_t size, int fd, uint64_t offset)
{
    return map(address, size, MAP_SHARED, fd, offset);
}

void pages_replace(void *pages, size_t size)
{
    map(pages, size, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

void pages_discard(void *pages, size_t size)
{
    system_call(SYS_madvise, pages, size, MADV_DONTNEED);
}

void pages_unmap(void *pages, size_t size)
{
    if (pages)
        system_call(SYS_munmap, pages, size);
}

bool system_can_read(uintptr_t address)
{
    // The kernel reads the word and then moves no waiters. Every sandbox allows futex().
    uint32_t unused;
    long result =
        system_call(SYS_futex, address & ~(uintptr_t)3, FUTEX_CMP_REQUEUE_PRIVATE, 0, 0, &unused);
    return result >= 0 || result == -EAGAIN;
}
