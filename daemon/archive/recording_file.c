#include "daemon/archive/recording_file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "daemon/base/memory.h"
#include "daemon/base/output_file.h"
#include "daemon/base/units.h"
#include "daemon/process/descriptor.h"
#include "daemon/profile/recording.h"

enum { OLDER_FILES = 3, LEAST_OUTDATED = 4 << 20 };

struct recording_file {
    int folder;
    char *name;
    char *label;
    char *current_name; // `name`, or NAME.partial; NULL before the first write
    uint64_t max_size;

    int fd;
    struct recording_writer *writer; // NULL if the file must be written afresh
    uint64_t size;
    uint64_t fresh_size;   // when it was last written afresh
    uint64_t renamings;    // the profile's, at that time
    uint64_t rotated_size; // just after the last rotation
};

struct recording_file *recording_file_create(int folder, const char *name, const char *label,
                                             uint64_t max_size)
{
    struct recording_file *file = memory_zeroed(1, sizeof *file);

    *file = (struct recording_file){folder, memory_copy_text(name), memory_copy_text(label),
                                    .max_size = max_size, .fd = -1};
    return file;
}

static void close_file(struct recording_file *file)
{
    if (file->writer)
        recording_writer_destroy(file->writer);
    file->writer = NULL;
    descriptor_close(descriptor_take(&file->fd));
}

void recording_file_destroy(struct recording_file *file)
{
    if (!file)
        return;
    close_file(file);
    close(file->folder);
    free(file->name);
    free(file->label);
    free(file->current_name);
    free(file);
}

static int fail(const struct recording_file *file, int code, struct error *error)
{
    return error_set(error, code, "cannot write %s: %m", file->label);
}

static int write_afresh(struct recording_file *file, const struct profile *profile)
{
    if (!file->current_name) {
        bool is_taken = faccessat(file->folder, file->name, F_OK, AT_EACCESS) == 0;
        file->current_name = memory_format("%s%s", file->name, is_taken ? ".partial" : "");
    }

    char *temporary = memory_format(".heaptap-%d-%llx", gettid(), (unsigned long long)units_now());
    int fd =
        openat(file->folder, temporary, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, PRIVATE_FILE_MODE);
    if (fd >= 0)
        fchmod(fd, PRIVATE_FILE_MODE); // whatever the daemon's umask

    struct recording_writer *writer = fd < 0 ? NULL : recording_writer_create(fd);
    int result = writer ? recording_write(writer, profile, RECORDING_OPEN) : -errno;

    if (result == 0)
        flock(fd, LOCK_EX | LOCK_NB); // tells readers and other sessions that it is in use
    if (result == 0 && renameat(file->folder, temporary, file->folder, file->current_name) < 0)
        result = -errno;
    if (result == 0) {
        close_file(file);
        file->fd = fd;
        file->writer = writer;
        file->size = file->fresh_size = recording_writer_size(writer);
        file->renamings = profile->renamings;
    } else if (writer) {
        recording_writer_destroy(writer);
        close(fd);
        unlinkat(file->folder, temporary, 0);
    }
    free(temporary);
    return result;
}

static int append(struct recording_file *file, const struct profile *profile)
{
    int result = recording_append(file->writer, profile);

    if (result == 0) {
        file->size = recording_writer_size(file->writer);
    } else {
        if (ftruncate(file->fd, (off_t)file->size) < 0)
            result = -errno;
        close_file(file);
    }
    return result;
}

// Appending cannot change a location's names.
static bool is_outdated(const struct recording_file *file, const struct profile *profile)
{
    return file->size > 2 * file->fresh_size + LEAST_OUTDATED ||
           file->renamings != profile->renamings;
}

// Someone has deleted it, or put another file in its place.
static bool is_displaced(const struct recording_file *file)
{
    struct stat ours;
    struct stat named;

    return fstat(file->fd, &ours) == 0 &&
           (fstatat(file->folder, file->current_name, &named, 0) < 0 ? errno == ENOENT
                                                                     : named.st_ino != ours.st_ino);
}

int recording_file_update(struct recording_file *file, const struct profile *profile,
                          struct error *error)
{
    if (file->writer && is_displaced(file)) {
        close_file(file);
        free(file->current_name);
        file->current_name = NULL;
    }

    // If there is no room for a fresh copy, there may still be room to append.
    int result =
        !file->writer || is_outdated(file, profile) ? write_afresh(file, profile) : -EAGAIN;

    if (result < 0 && file->writer)
        result = append(file, profile);
    return result < 0 ? fail(file, -result, error) : 0;
}

static uint64_t size_limit(const struct recording_file *file)
{
    uint64_t share = file->max_size / (OLDER_FILES + 1);
    uint64_t needed = file->rotated_size + file->rotated_size / 2;
    return share > needed ? share : needed;
}

bool recording_file_is_full(const struct recording_file *file)
{
    return file->max_size && file->writer && file->size > size_limit(file);
}

static char *older_name(const struct recording_file *file, int age)
{
    const char *dot = strrchr(file->name, '.');
    int stem = dot ? (int)(dot - file->name) : (int)strlen(file->name);
    return memory_format("%.*s.%d%s", stem, file->name, age, dot ? dot : "");
}

// Keeps the older files from age `first` on while they leave `total` bytes for those before them.
static void remove_excess(const struct recording_file *file, int first, uint64_t total)
{
    for (int age = first; age <= OLDER_FILES; age++) {
        char *name = older_name(file, age);
        struct stat status;
        if (fstatat(file->folder, name, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
            (total += (uint64_t)status.st_size) > file->max_size)
            unlinkat(file->folder, name, 0);
        free(name);
    }
}

int recording_file_rotate(struct recording_file *file, const struct profile *profile,
                          struct error *error)
{
    recording_end(file->writer, profile); // if that fails, the file reads as cut
    for (int age = OLDER_FILES; age >= 1; age--) {
        char *from = age > 1 ? older_name(file, age - 1) : memory_copy_text(file->current_name);
        char *to = older_name(file, age);
        renameat(file->folder, from, file->folder, to);
        free(from);
        free(to);
    }
    close_file(file);

    int result = write_afresh(file, profile);
    if (result < 0)
        return fail(file, -result, error);
    file->rotated_size = file->size;

    // A session that has outgrown its budget ends here, and its history is then all that it has.
    bool has_outgrown = size_limit(file) > file->max_size;
    remove_excess(file, has_outgrown ? 2 : 1, has_outgrown ? 0 : size_limit(file));
    if (has_outgrown)
        return error_set(error, EFBIG, "its profile takes %s, which is too much for --max-size %s",
                         units_bytes((double)file->size).text,
                         units_bytes((double)file->max_size).text);
    return 0;
}

int recording_file_finish(struct recording_file *file, struct error *error)
{
    if (renameat(file->folder, file->current_name, file->folder, file->name) < 0)
        return fail(file, errno, error);

    flock(file->fd, LOCK_UN);
    return descriptor_take(&file->fd);
}

static bool is_locked(const char *path)
{
    int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);

    if (fd < 0)
        return false;
    bool is_held = flock(fd, LOCK_SH | LOCK_NB) < 0 && errno == EWOULDBLOCK;
    close(fd);
    return is_held;
}

int recording_file_check_unused(const char *path, struct error *error)
{
    char *partial = memory_format("%s.partial", path);
    bool is_used = is_locked(path) || is_locked(partial);

    free(partial);
    if (is_used)
        return error_set(error, EBUSY, "another session is recording to %s; choose another -o",
                         path);
    return 0;
}
