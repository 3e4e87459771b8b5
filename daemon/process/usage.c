#include "daemon/process/usage.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "daemon/base/units.h"
#include "daemon/process/status.h"
#include "daemon/process/thread_list.h"

static uint64_t bytes_of(const char *text, const char *key)
{
    const char *line = strstr(text, key);
    return line ? strtoull(line + strlen(key), NULL, 10) << 10 : 0;
}

struct usage usage_read(pid_t pid)
{
    char *status = status_read(AT_FDCWD, "/proc/%d/status", pid);

    if (status_has_exited(status)) {
        free(status);
        status = status_read(AT_FDCWD, "/proc/%d/task/%d/status", pid, thread_list_oldest(pid));
    }
    struct usage usage = {bytes_of(status, "\nVmRSS:"), bytes_of(status, "\nRssAnon:"),
                          bytes_of(status, "\nVmSwap:")};
    free(status);
    return usage;
}

uint64_t usage_rss(pid_t pid)
{
    char *pages = status_read(AT_FDCWD, "/proc/%d/statm", pid);
    uint64_t rss = strtoull(strchrnul(pages, ' '), NULL, 10) * (uint64_t)getpagesize();

    free(pages);
    return rss ? rss : usage_read(pid).resident;
}

uint64_t usage_cpu_time(pid_t pid)
{
    struct timespec time;
    clockid_t clock;

    if (clock_getcpuclockid(pid, &clock) != 0 || clock_gettime(clock, &time) < 0)
        return 0;
    return (uint64_t)time.tv_sec * SECOND + (uint64_t)time.tv_nsec;
}

uint64_t usage_pss(pid_t pid, uint64_t *rss)
{
    char *sums =
        status_read(AT_FDCWD, "/proc/%d/task/%d/smaps_rollup", pid, thread_list_oldest(pid));
    uint64_t pss = bytes_of(sums, "\nPss:");

    *rss = bytes_of(sums, "\nRss:");
    free(sums);
    return pss;
}
