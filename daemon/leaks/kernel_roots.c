#include "daemon/leaks/kernel_roots.h"

#include <dirent.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "daemon/process/process.h"
#include "daemon/process/status.h"

void kernel_roots_prepare(struct kernel_roots *roots, pid_t pid)
{
    int folder = process_open(pid, "fd", O_RDONLY | O_DIRECTORY);
    DIR *descriptors = folder < 0 ? NULL : fdopendir(folder);

    if (!descriptors)
        return;
    for (const struct dirent *entry; (entry = readdir(descriptors));) {
        char target[32] = "";
        if (readlinkat(folder, entry->d_name, target, sizeof target - 1) < 0)
            continue;
        if (strcmp(target, "anon_inode:[eventpoll]") == 0)
            *array_push(&roots->epoll_sets) = (int)strtol(entry->d_name, NULL, 10);
        else if (strcmp(target, "anon_inode:[io_uring]") == 0)
            *array_push(&roots->rings) = (int)strtol(entry->d_name, NULL, 10);
    }
    closedir(descriptors);
}

// Each request that was submitted ends in one completion, unless it goes on giving them.
static bool has_requests_under_way(const char *ring)
{
    int64_t submitted = status_number(ring, "SqHead", 0);

    return submitted < 0 || submitted != status_number(ring, "CqTail", 0) || strstr(ring, "op=");
}

void kernel_roots_read(struct kernel_roots *roots, struct scan *scan)
{
    pid_t pid = scan->facts.pid;

    array_for_each (descriptor, &roots->epoll_sets) {
        char *text = status_read(AT_FDCWD, "/proc/%d/fdinfo/%d", pid, *descriptor);
        for (char *at = text; (at = strstr(at, " data:"));)
            *array_push(&roots->of_epoll) = strtoull(at + strlen(" data:"), &at, 16);
        free(text);
    }

    char *timers = status_read(AT_FDCWD, "/proc/%d/timers", pid);
    for (char *at = timers; (at = strstr(at, "signal:")) && (at = strchr(at, '/'));)
        *array_push(&roots->of_timers) = strtoull(at + 1, &at, 16);
    free(timers);

    array_for_each (descriptor, &roots->rings) {
        char *text = status_read(AT_FDCWD, "/proc/%d/fdinfo/%d", pid, *descriptor);
        if (has_requests_under_way(text))
            scan_doubt(scan,
                       "it has io_uring requests under way, whose pointers only the kernel knows");
        free(text);
    }
}

void kernel_roots_free(struct kernel_roots *roots)
{
    array_free(&roots->epoll_sets);
    array_free(&roots->rings);
    array_free(&roots->of_epoll);
    array_free(&roots->of_timers);
}
