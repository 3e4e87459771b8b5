// Descriptors that may be absent, which any negative number stands for.
#pragma once

#include <unistd.h>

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
