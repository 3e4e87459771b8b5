#include "daemon/process/descriptor.h"

#include <fcntl.h>

// The kernel hands out the lowest free number, so a new descriptor tells how many are in use.
bool descriptor_may_keep(int fd, enum descriptor_need need)
{
    enum { RESERVE = 32 };
    struct rlimit limit = {RLIM_INFINITY};

    getrlimit(RLIMIT_NOFILE, &limit);
    rlim_t reserve = limit.rlim_cur / 4 < RESERVE ? limit.rlim_cur / 4 : RESERVE;
    return (rlim_t)fd <
           (need == DESCRIPTOR_OPTIONAL ? limit.rlim_cur / 2 : limit.rlim_cur - reserve);
}

bool descriptor_are_free(int count)
{
    struct rlimit limit = {RLIM_INFINITY};

    getrlimit(RLIMIT_NOFILE, &limit);
    for (int fd = 0; count > 0 && (rlim_t)fd < limit.rlim_cur; fd++)
        count -= fcntl(fd, F_GETFD) < 0;
    return count == 0;
}

struct rlimit descriptor_raise_limit(void)
{
    struct rlimit old = {0};

    if (getrlimit(RLIMIT_NOFILE, &old) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){old.rlim_max, old.rlim_max});
    return old;
}
