#include "daemon/intake/client_root.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "daemon/base/memory.h"
#include "daemon/intake/file_pool.h"
#include "daemon/process/descriptor.h"

static time_t time_of_tick(uint64_t tick)
{
    struct timespec now, since_boot;

    clock_gettime(CLOCK_REALTIME, &now);
    clock_gettime(CLOCK_BOOTTIME, &since_boot);
    return now.tv_sec - since_boot.tv_sec - 1 + (time_t)(tick / (uint64_t)sysconf(_SC_CLK_TCK));
}

static bool is_our_namespace(int fd)
{
    struct stat theirs, ours;

    return fstat(fd, &theirs) == 0 && stat("/proc/self/ns/mnt", &ours) == 0 &&
           theirs.st_dev == ours.st_dev && theirs.st_ino == ours.st_ino;
}

static int hold_mounts(pid_t pid)
{
    int fd = process_open(pid, "ns/mnt", O_RDONLY);

    if (fd >= 0 && (is_our_namespace(fd) || !descriptor_may_keep(fd, DESCRIPTOR_OPTIONAL)))
        close(descriptor_take(&fd));
    return file_pool_add(fd);
}

struct client_root *client_root_open(const struct process *process, uid_t user)
{
    struct client_root *root = memory_zeroed(1, sizeof *root);

    root->folder = file_pool_add(process_open(process->pid, "root", O_PATH | O_DIRECTORY));
    root->mounts = hold_mounts(process->pid);
    root->own_pid = process_own_pid(process->pid);
    root->user = user;
    root->started = time_of_tick(process->start);
    return client_root_share(root);
}

struct client_root *client_root_share(struct client_root *root)
{
    atomic_fetch_add_explicit(&root->users, 1, memory_order_relaxed);
    return root;
}

// Each user releases its reads to the last, which acquires them.
void client_root_release(struct client_root *root)
{
    if (!root || atomic_fetch_sub_explicit(&root->users, 1, memory_order_acq_rel) > 1)
        return;
    file_pool_release(root->folder);
    file_pool_release(root->mounts);
    free(root);
}

int client_root_open_file(const struct client_root *root, const char *path, int flags)
{
    bool is_known = root->folder >= 0;
    int folder = is_known ? root->folder : AT_FDCWD;
    struct open_how how = {
        .flags = (unsigned)(O_PATH | O_CLOEXEC | flags),
        .resolve = RESOLVE_NO_MAGICLINKS | (is_known ? RESOLVE_IN_ROOT : 0),
    };

    if (path[0] != '/')
        return -1;
    int place = (int)syscall(SYS_openat2, folder, path, &how, sizeof how);
    if (place < 0 && (errno == ENOSYS || errno == EPERM))
        place = openat(folder, is_known ? path + strspn(path, "/") : path, (int)how.flags);
    return client_root_open_place(place);
}

int client_root_open_place(int place)
{
    struct stat status;
    bool is_regular = place >= 0 && fstat(place, &status) == 0 && S_ISREG(status.st_mode);
    int fd = is_regular ? process_reopen(place, O_RDONLY | O_NONBLOCK) : -1;

    descriptor_close(place);
    return fd;
}
