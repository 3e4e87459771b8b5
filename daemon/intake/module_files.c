#include "daemon/intake/module_files.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>

#include "daemon/intake/file_pool.h"
#include "daemon/process/descriptor.h"
#include "daemon/process/process.h"

void module_files_open(struct module_files *files, const struct process *process,
                       const struct rights *client, const struct rights *owner)
{
    *files = (struct module_files){process->pid, rights_copy(client), owner};

    files->root = client_root_open(process, client->user);
    rights_assume(owner);
    files->executable = file_pool_add(process_open(process->pid, "exe", O_RDONLY));
    rights_resume();
}

void module_files_close(struct module_files *files)
{
    client_root_release(files->root);
    file_pool_release(files->executable);
    rights_free(&files->client);
}

static int open_by_path(const struct module_files *files, const char *path)
{
    rights_assume(&files->client);
    int fd = file_pool_add(client_root_open_file(files->root, path, 0));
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
    fd = file_pool_add(client_root_open_place(place));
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
