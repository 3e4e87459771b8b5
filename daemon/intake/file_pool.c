#include "daemon/intake/file_pool.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdint.h>
#include <sys/stat.h>

#include "daemon/base/array.h"
#include "daemon/process/descriptor.h"

struct pooled_file {
    uint64_t mount, inode;
    uint32_t major, minor;
    int fd;
    unsigned users;
};

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static ARRAY(struct pooled_file) files;

// One folder can have other things mounted below it in each namespace, so a folder is shared only
// where the kernel tells its mount. The inode is 0 for a file that is not to be shared.
static struct pooled_file identify(int fd)
{
    struct statx status = {0};

    if (statx(fd, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_TYPE | STATX_INO | STATX_MNT_ID,
              &status) < 0 ||
        (S_ISDIR(status.stx_mode) && !(status.stx_mask & STATX_MNT_ID)))
        status.stx_ino = 0;
    return (struct pooled_file){status.stx_mnt_id, status.stx_ino, status.stx_dev_major,
                                status.stx_dev_minor, fd};
}

static struct pooled_file *find(const struct pooled_file *wanted)
{
    array_for_each (file, &files)
        if (wanted->inode && file->inode == wanted->inode && file->mount == wanted->mount &&
            file->major == wanted->major && file->minor == wanted->minor)
            return file;
    return NULL;
}

int file_pool_add(int fd)
{
    if (fd < 0)
        return fd;

    struct pooled_file opened = identify(fd);
    int result = -EMFILE;

    pthread_mutex_lock(&mutex);
    struct pooled_file *file = find(&opened);
    if (!file && descriptor_may_keep(fd, DESCRIPTOR_NEEDED))
        *(file = array_push(&files)) = opened;
    if (file) {
        file->users++;
        result = file->fd;
    }
    pthread_mutex_unlock(&mutex);

    if (result != fd)
        close(fd);
    return result;
}

void file_pool_release(int fd)
{
    bool is_unused = false;

    if (fd < 0)
        return;
    pthread_mutex_lock(&mutex);
    array_for_each (file, &files) {
        if (file->fd == fd && --file->users == 0) {
            is_unused = true;
            *file = files.items[--files.count];
        }
    }
    pthread_mutex_unlock(&mutex);

    if (is_unused)
        close(fd);
}
