#include "common/presence.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/file.h>
#include <sys/random.h>
#include <sys/stat.h>

#include "common/kernel.h"
#include "common/text.h"

static int open_folder(const char *path, int flags)
{
    return (int)kernel_call(SYS_openat, AT_FDCWD, path, O_RDONLY | O_DIRECTORY | O_CLOEXEC | flags);
}

// Returns 0, -EPERM if it is anything but a folder of the user's, or another negative errno.
static int check_owner(int parent, const char *name, uid_t user)
{
    struct stat status = {0};
    int result = (int)kernel_call(SYS_newfstatat, parent, name, &status, AT_SYMLINK_NOFOLLOW);

    return result < 0 || (S_ISDIR(status.st_mode) && status.st_uid == user) ? result : -EPERM;
}

// Adds the suffix of the user's spare folder to its usual path, if there is such a folder. Two
// processes may make one each at once, and then all agree on the first in order.
static bool find_spare_folder(struct text *path, uid_t user)
{
    const size_t start = sizeof SHARED_MEMORY_FOLDER;
    const size_t usual = path->length;
    _Alignas(struct dirent64) char entries[512];
    int parent = open_folder(SHARED_MEMORY_FOLDER, 0);

    for (long size; (size = kernel_call(SYS_getdents64, parent, entries, sizeof entries)) > 0;) {
        for (const struct dirent64 *entry = (void *)entries; (char *)entry < entries + size;
             entry = (const void *)((const char *)entry + entry->d_reclen)) {
            const char *suffix = entry->d_name + (usual - start);
            if (strncmp(entry->d_name, path->buffer + start, usual - start) != 0 ||
                *suffix != '.' ||
                (path->length > usual && strcmp(suffix, path->buffer + usual) > 0) ||
                check_owner(parent, entry->d_name, user) < 0)
                continue;
            path->length = usual;
            text_add(path, suffix);
        }
    }
    if (parent >= 0)
        kernel_call(SYS_close, parent);
    return path->length > usual;
}

static void find_default_paths(struct runtime_paths *paths, uid_t user)
{
    struct text folder = TEXT_IN(paths->folder);
    struct text socket = TEXT_IN(paths->socket);
    uint64_t random = 0;

    text_add(&folder, USER_FOLDER_PREFIX);
    text_add_number(&folder, user, 10);
    int usual = check_owner(AT_FDCWD, paths->folder, user);
    if (usual < 0 && !find_spare_folder(&folder, user) && usual == -EPERM) {
        kernel_call(SYS_getrandom, &random, sizeof random, GRND_NONBLOCK);
        text_add(&folder, ".");
        text_add_number(&folder, random, 16);
    }
    text_add(&socket, user == 0 ? SYSTEM_FOLDER : paths->folder);
    text_add(&socket, "/socket");
}

bool runtime_paths_find(struct runtime_paths *paths, const char *socket, uid_t user)
{
    struct text folder = TEXT_IN(paths->folder);
    struct text own = TEXT_IN(paths->socket);

    paths->is_default = !socket || !*socket;
    if (paths->is_default) {
        find_default_paths(paths, user);
    } else {
        text_add(&own, socket);
        text_add(&folder, socket);
        text_add(&folder, ".d");
    }
    return !own.is_cut;
}

int runtime_folder_open(struct runtime_paths *paths, uid_t user)
{
    // The folder beside a chosen socket is for everyone who can reach that socket, like /tmp.
    mode_t mode = paths->is_default ? S_IRWXU : S_ISVTX | ACCESSPERMS;
    int folder = open_folder(paths->folder, O_NOFOLLOW);
    struct stat status = {0};

    if (folder == -ENOENT) {
        int made = (int)kernel_call(SYS_mkdirat, AT_FDCWD, paths->folder, mode);
        if (made < 0 && made != -EEXIST)
            return made;
        if (paths->is_default)
            find_default_paths(paths, user);
        folder = open_folder(paths->folder, O_NOFOLLOW);
        if (made == 0 && folder >= 0)
            kernel_call(SYS_fchmod, folder, mode); // whatever the umask
    }

    if (folder >= 0 && paths->is_default &&
        (kernel_call(SYS_fstat, folder, &status) < 0 || status.st_uid != user)) {
        kernel_call(SYS_close, folder);
        return -EPERM;
    }
    return folder;
}

bool presence_sweep_file(int folder, const char *name)
{
    struct stat status = {0};

    if (strncmp(name, PRESENCE_PREFIX, strlen(PRESENCE_PREFIX)) != 0)
        return false;
    int file = (int)kernel_call(SYS_openat, folder, name,
                                O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    if (file < 0)
        return false;

    // A client locks its file before it fills it, so an empty one may be on its way.
    bool is_stale = kernel_call(SYS_fstat, file, &status) == 0 && S_ISREG(status.st_mode) &&
                    status.st_size > 0 && kernel_call(SYS_flock, file, LOCK_SH | LOCK_NB) == 0;
    if (is_stale)
        kernel_call(SYS_unlinkat, folder, name, 0);
    kernel_call(SYS_close, file);
    return is_stale;
}
