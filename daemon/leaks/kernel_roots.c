#include "daemon/leaks/kernel_roots.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "daemon/freeze/threads.h"
#include "daemon/process/process.h"
#include "daemon/process/status.h"
#include "daemon/process/thread_list.h"

enum { MOST_DESCRIPTORS_IN_STOP = 256 };

struct pipe_end {
    uint64_t inode;
    int descriptor;
    bool is_for_reading;
};

typedef ARRAY(struct pipe_end) pipe_end_list;

static int compare_ends(const void *left, const void *right)
{
    const struct pipe_end *first = left, *second = right;

    if (first->inode != second->inode)
        return first->inode < second->inode ? -1 : 1;
    return first->is_for_reading - second->is_for_reading;
}

static int compare_holders(const void *left, const void *right)
{
    const struct holder *first = left, *second = right;

    return first->descriptor != second->descriptor ? first->descriptor - second->descriptor
                                                   : (int)first->kind - (int)second->kind;
}

// Only those of which the process has both ends.
static void add_pipes(struct holders *holders, pipe_end_list *ends)
{
    if (ends->count)
        qsort(ends->items, ends->count, sizeof *ends->items, compare_ends);
    array_for_each (end, ends)
        if (end > ends->items && end[-1].inode == end->inode && end->is_for_reading &&
            !end[-1].is_for_reading)
            *array_push(&holders->list) = (struct holder){HOLDER_PIPE, end->descriptor};
}

static void add_descriptor(struct holders *holders, pipe_end_list *ends, pid_t pid, int folder,
                           const char *name)
{
    int descriptor = (int)strtol(name, NULL, 10);
    char target[32] = "";
    struct stat link;

    if (readlinkat(folder, name, target, sizeof target - 1) < 0)
        return;
    holders->descriptor_count++;
    if (strcmp(target, "anon_inode:[eventpoll]") == 0)
        *array_push(&holders->list) = (struct holder){HOLDER_EPOLL, descriptor};
    else if (strcmp(target, "anon_inode:[io_uring]") == 0)
        *array_push(&holders->list) = (struct holder){HOLDER_RING, descriptor};
    else if (strncmp(target, "socket:[", 8) == 0 && in_transit_is_own_socket(pid, descriptor))
        *array_push(&holders->list) = (struct holder){HOLDER_SOCKET, descriptor};
    else if (strncmp(target, "pipe:[", 6) == 0 &&
             fstatat(folder, name, &link, AT_SYMLINK_NOFOLLOW) == 0)
        *array_push(ends) =
            (struct pipe_end){strtoull(target + 6, NULL, 10), descriptor, link.st_mode & S_IRUSR};
}

// Once the main thread has exited, only the others' folders show the descriptors.
static struct holders list_holders(pid_t pid)
{
    int folder = process_open(thread_list_oldest(pid), "fd", O_RDONLY | O_DIRECTORY);
    DIR *descriptors = folder < 0 ? NULL : fdopendir(folder);
    struct holders holders = {0};
    pipe_end_list ends = {0};

    if (!descriptors)
        return holders;
    for (const struct dirent *entry; (entry = readdir(descriptors));)
        add_descriptor(&holders, &ends, pid, folder, entry->d_name);
    closedir(descriptors);

    add_pipes(&holders, &ends);
    array_free(&ends);
    if (holders.list.count)
        qsort(holders.list.items, holders.list.count, sizeof(struct holder), compare_holders);
    return holders;
}

void kernel_roots_prepare(struct kernel_roots *roots, pid_t pid)
{
    roots->holders = list_holders(pid);
}

// Adds the number that follows `mark` in each line that has `key`. A file may have any length.
static void read_numbers(int fd, const char *key, char mark, word_list *words)
{
    FILE *file = fd < 0 ? NULL : fdopen(fd, "r");
    char line[256];

    if (!file)
        return;
    while (fgets(line, sizeof line, file)) {
        const char *at = strstr(line, key);
        if (at && (at = strchr(at, mark)))
            *array_push(words) = strtoull(at + 1, NULL, 16);
    }
    fclose(file);
}

static void read_epoll_set(pid_t thread, int descriptor, word_list *words)
{
    char name[24];

    snprintf(name, sizeof name, "fdinfo/%d", descriptor);
    read_numbers(process_open(thread, name, O_RDONLY), " data:", ':', words);
}

// Each request that was submitted ends in one completion, unless it goes on giving them.
static bool has_requests_under_way(pid_t thread, int descriptor)
{
    char *ring = status_read(AT_FDCWD, "/proc/%d/fdinfo/%d", thread, descriptor);
    int64_t submitted = status_number(ring, "SqHead", 0);
    bool has_any =
        submitted < 0 || submitted != status_number(ring, "CqTail", 0) || strstr(ring, "op=");

    free(ring);
    return has_any;
}

static void read_holder(struct kernel_roots *roots, struct scan *scan, pid_t thread,
                        struct holder holder)
{
    bool is_seen = true;

    switch (holder.kind) {
    case HOLDER_EPOLL:
        read_epoll_set(thread, holder.descriptor, &roots->of_epoll);
        break;
    case HOLDER_RING:
        if (has_requests_under_way(thread, holder.descriptor))
            scan_doubt(scan,
                       "it has io_uring requests under way, whose pointers only the kernel knows");
        break;
    case HOLDER_PIPE:
        is_seen = in_transit_read_pipe(thread, holder.descriptor, &roots->in_transit);
        break;
    case HOLDER_SOCKET:
        is_seen = in_transit_read_socket(scan->facts.pid, holder.descriptor, &roots->in_transit);
        break;
    }
    if (!is_seen)
        scan_doubt(scan, "messages to itself, which may hold pointers, wait in its descriptor %d",
                   holder.descriptor);
}

void kernel_roots_read(struct kernel_roots *roots, struct scan *scan)
{
    pid_t pid = scan->facts.pid, thread = thread_list_oldest(pid);

    roots->is_current =
        roots->holders.descriptor_count <= MOST_DESCRIPTORS_IN_STOP || scan->facts.exit_stack;
    if (roots->is_current) {
        array_free(&roots->holders.list);
        roots->holders = list_holders(pid);
    }
    array_for_each (holder, &roots->holders.list)
        read_holder(roots, scan, thread, *holder);
    read_numbers(process_open(thread, "timers", O_RDONLY), "signal:", '/', &roots->of_timers);
}

void kernel_roots_check(const struct kernel_roots *roots, struct scan *scan)
{
    if (roots->is_current)
        return;

    struct holders now = list_holders(scan->facts.pid);
    array_for_each (holder, &now.list)
        if (!roots->holders.list.count ||
            !bsearch(holder, roots->holders.list.items, roots->holders.list.count, sizeof *holder,
                     compare_holders))
            scan_doubt(scan, "it had just opened descriptor %d, which may hold pointers; try again",
                       holder->descriptor);
    array_free(&now.list);
}

void kernel_roots_free(struct kernel_roots *roots)
{
    array_free(&roots->holders.list);
    array_free(&roots->of_epoll);
    array_free(&roots->of_timers);
    array_free(&roots->in_transit);
}
