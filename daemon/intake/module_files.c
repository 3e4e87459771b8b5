#include "daemon/intake/module_files.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "daemon/intake/file_pool.h"
#include "daemon/process/descriptor.h"
#include "daemon/process/process.h"

void module_files_open(struct module_files *files, pid_t pid, const struct rights *client,
                       const struct rights *owner)
{
    *files = (struct module_files){pid, rights_copy(client), owner};

    files->root = file_pool_add(process_open(pid, "root", O_PATH | O_DIRECTORY));
    rights_assume(owner);
    files->executable = file_pool_add(process_open(pid, "exe", O_RDONLY));
    rights_resume();
}

void module_files_close(struct module_files *files)
{
    file_pool_release(files->root);
    file_pool_release(files->executable);
    rights_free(&files->client);
}

// Takes a descriptor that was opened with O_PATH. Opening a device could have effects.
static int open_if_regular(int place)
{
    struct stat status;
    bool is_regular = place >= 0 && fstat(place, &status) == 0 && S_ISREG(status.st_mode);
    int fd = is_regular ? process_reopen(place, O_RDONLY | O_NONBLOCK) : -1;

    descriptor_close(place);
    return file_pool_add(fd);
}

static int open_by_path(const struct module_files *files, const char *path)
{
    bool has_root = files->root >= 0;
    int folder = has_root ? files->root : AT_FDCWD;
    struct open_how how = {
        .flags = O_PATH | O_CLOEXEC,
        .resolve = RESOLVE_NO_MAGICLINKS | (has_root ? RESOLVE_IN_ROOT : 0),
    };

    if (path[0] != '/')
        return -1;
    rights_assume(&files->client);
    int place = (int)syscall(SYS_openat2, folder, path, &how, sizeof how);
    if (place < 0 && (errno == ENOSYS || errno == EPERM))
        place = openat(folder, has_root ? path + strspn(path, "/") : path, O_PATH | O_CLOEXEC);
    int fd = open_if_regular(place);
    rights_resume();
    return fd;
}

// The very file that is mapped, even if it has been deleted. Only root may follow these links.
static int open_mapped(const struct module_files *files, const struct update_module *module)
{
    int fd = geteuid() == 0 ? process_open(files->pid, "map_files", O_RDONLY | O_DIRECTORY) : -1;
    DIR *folder = fd < 0 ? NULL : fdopendir(fd);
    int place = -1;

    if (!folder)
        return -1;
    for (const struct dirent *entry; place < 0 && (entry = readdir(folder));) {
        uint64_t start = strtoull(entry->d_name, NULL, 16);
        if (start && start >= module->start && start < module->end)
            place = openat(fd, entry->d_name, O_PATH | O_CLOEXEC);
    }

    // After exec of a setuid program the folder is root's, and its addresses are not for the user.
    struct stat status;
    if (place >= 0 && files->owner->user != 0 &&
        (fstat(fd, &status) < 0 || status.st_uid != files->owner->user))
        close(descriptor_take(&place));
    closedir(folder);

    rights_assume(files->owner);
    fd = open_if_regular(place);
    rights_resume();
    return fd;
}

static uint64_t stamp_of(int fd, const struct update_module *module)
{
    struct stat status;

    if (fd < 0 || fstat(fd, &status) < 0)
        return module->end - module->start;
    return hash_pair(hash_pair(status.st_ino, (uint64_t)status.st_size),
                     hash_bytes(&status.st_mtim, sizeof status.st_mtim));
}

// A build id lets the symbolizer choose between candidates. Without one there is a single
// candidate, and only where it must be the right file.
void module_files_find(struct module_files *files, struct update_module *module, bool is_deleted)
{
    int by_path = is_deleted ? -1 : open_by_path(files, module->path);
    int loaded = -1;
    struct stat status;

    if (by_path >= 0 && !module->build_id[0] &&
        (fstat(by_path, &status) < 0 || status.st_ino != module->inode))
        file_pool_release(descriptor_take(&by_path));

    if (module->build_id[0] || by_path < 0)
        loaded = module->is_executable ? descriptor_take(&files->executable)
                                       : open_mapped(files, module);

    module->files[0] = by_path;
    module->files[1] = loaded;
    if (!module->build_id[0] && module->path[0])
        module->stamp = stamp_of(by_path >= 0 ? by_path : loaded, module);
}
