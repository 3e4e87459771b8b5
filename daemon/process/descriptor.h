// Descriptors that may be absent, which any negative number stands for.
#pragma once

#include <stdbool.h>
#include <sys/resource.h>
#include <unistd.h>

// An optional descriptor has a substitute. A needed one has none, and may take all but a reserve
// for those that are closed again at once.
enum descriptor_need { DESCRIPTOR_OPTIONAL, DESCRIPTOR_NEEDED };

// Whether enough are left to keep `fd`, which must have just been opened.
bool descriptor_may_keep(int fd, enum descriptor_need need);

// Whether this process could open so many more.
bool descriptor_are_free(int count);

// Raises this process's limit as far as it may, and returns the old one.
struct rlimit descriptor_raise_limit(void);

static inline void descriptor_close(int fd)
{
    if (fd >= 0)
        close(fd);
}

// Moves it to a new owner, and leaves -1 with the old.
static inline int descriptor_take(int *fd)
{
    int taken = *fd;

    *fd = -1;
    return taken;
}
