#include "daemon/process/descriptor.h"

#include <sys/resource.h>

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
