#include "common/presence.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "common/text.h"

bool runtime_paths_find(struct runtime_paths *paths, const char *socket, uid_t user)
{
    struct text folder = TEXT_IN(paths->folder);
    struct text own = TEXT_IN(paths->socket);

    paths->is_default = !socket || !*socket;
    if (!paths->is_default) {
        text_add(&own, socket);
        text_add(&folder, socket);
        text_add(&folder, ".d");
        return !own.is_cut;
    }

    text_add(&folder, USER_FOLDER_PREFIX);
    text_add_number(&folder, user, 10);
    text_add(&own, user == 0 ? SYSTEM_FOLDER : paths->folder);
    text_add(&own, "/socket");
    return true;
}

int runtime_folder_open(const struct runtime_paths *paths, uid_t user)
{
    // The folder beside a chosen socket is for everyone who can reach that socket, like /tmp.
    mode_t mode = paths->is_default ? S_IRWXU : S_ISVTX | ACCESSPERMS;
    bool is_new = mkdir(paths->folder, mode) == 0;
    struct stat status;

    int folder = (int)syscall(SYS_openat, AT_FDCWD, paths->folder,
                              O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (folder < 0)
        return -errno;
    if (is_new)
        fchmod(folder, mode);

    if (paths->is_default && (fstat(folder, &status) < 0 || status.st_uid != user)) {
        syscall(SYS_close, folder);
        return -EPERM;
    }
    return folder;
}

bool presence_sweep_file(int folder, const char *name)
{
    struct stat status;

    if (strncmp(name, PRESENCE_PREFIX, strlen(PRESENCE_PREFIX)) != 0)
        return false;
    int file = (int)syscall(SYS_openat, folder, name,
                            O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    if (file < 0)
        return false;

    // A client locks its file before it fills it, so an empty one may be on its way.
    bool is_stale = fstat(file, &status) == 0 && S_ISREG(status.st_mode) && status.st_size > 0 &&
                    flock(file, LOCK_SH | LOCK_NB) == 0;
    if (is_stale)
        unlinkat(folder, name, 0);
    syscall(SYS_close, file);
    return is_stale;
}
