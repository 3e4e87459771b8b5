#include "daemon/process/pagemap.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "daemon/process/thread_list.h"

int pagemap_open(pid_t pid)
{
    char path[40];

    snprintf(path, sizeof path, "/proc/%d/pagemap", thread_list_oldest(pid));
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    return fd < 0 ? -errno : fd;
}

void pagemap_count_resident(int pagemap, uint64_t start, uint64_t size, struct resident_bytes *sum)
{
    enum { PRESENT_BIT = 63, FILE_BIT = 61, AT_ONCE = 2048 };
    uint64_t page_size = (uint64_t)getpagesize();
    uint64_t end = (start + size + page_size - 1) / page_size;
    uint64_t entries[AT_ONCE];

    for (uint64_t page = start / page_size; page < end; page += AT_ONCE) {
        size_t wanted = (end - page < AT_ONCE ? end - page : AT_ONCE) * sizeof *entries;
        ssize_t got = pread(pagemap, entries, wanted, (off_t)(page * sizeof *entries));
        if (got <= 0)
            break;
        for (size_t i = 0; i < (size_t)got / sizeof *entries; i++) {
            uint64_t bytes = (entries[i] >> PRESENT_BIT) * page_size;
            sum->all += bytes;
            sum->anonymous += entries[i] >> FILE_BIT & 1 ? 0 : bytes;
        }
    }
}
