#include "daemon/base/temporary_folder.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "daemon/base/memory.h"

enum { FOLDER_FLAGS = O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC };

// A folder gets this bit once it is locked. One without it is being made, or is not of this kind.
enum { LOCKED_MARK = S_ISVTX };

// Takes `fd`.
static void remove_folder(int fd, int parent, const char *name)
{
    DIR *folder = fdopendir(fd);

    if (!folder) {
        close(fd);
        return;
    }
    for (const struct dirent *entry; (entry = readdir(folder));)
        unlinkat(fd, entry->d_name, 0);
    unlinkat(parent, name, AT_REMOVEDIR);
    closedir(folder);
}

static void remove_if_abandoned(int parent, const char *name)
{
    int fd = openat(parent, name, FOLDER_FLAGS);
    struct stat status;

    if (fd < 0)
        return;
    if (fstat(fd, &status) == 0 && status.st_uid == geteuid() && status.st_mode & LOCKED_MARK &&
        flock(fd, LOCK_EX | LOCK_NB) == 0)
        remove_folder(fd, parent, name);
    else
        close(fd);
}

static void sweep(const char *pattern)
{
    const char *name = basename(pattern);
    size_t length = strlen(name);
    char *path = memory_format("%.*s.", (int)(name - pattern), pattern);
    DIR *parent = opendir(path);

    free(path);
    if (!parent)
        return;
    for (const struct dirent *entry; (entry = readdir(parent));)
        if (strlen(entry->d_name) == length &&
            strncmp(entry->d_name, name, length - strlen("XXXXXX")) == 0)
            remove_if_abandoned(dirfd(parent), entry->d_name);
    closedir(parent);
}

int temporary_folder_create(char *path, mode_t mode)
{
    sweep(path);
    if (!mkdtemp(path))
        return -errno;

    int fd = open(path, FOLDER_FLAGS);
    if (fd >= 0 && fchmod(fd, flock(fd, LOCK_EX | LOCK_NB) == 0 ? mode | LOCKED_MARK : mode) == 0)
        return fd;

    int result = -errno;
    if (fd >= 0)
        close(fd);
    rmdir(path);
    return result;
}

void temporary_folder_remove(const char *path)
{
    int fd = open(path, FOLDER_FLAGS);

    if (fd >= 0)
        remove_folder(fd, AT_FDCWD, path);
}
