#include "daemon/base/output_file.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "daemon/base/memory.h"
#include "daemon/base/units.h"

static bool is_special(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 && !S_ISREG(status.st_mode) && !S_ISDIR(status.st_mode);
}

// `old` is the file that it replaces, or NULL. It is never more open than it will end up.
static FILE *create(const char *path, const struct stat *old, enum output_access readers)
{
    mode_t ordinary_mode = old ? old->st_mode & ACCESSPERMS : DEFFILEMODE;
    mode_t mode = readers == OUTPUT_ORDINARY ? ordinary_mode : PRIVATE_FILE_MODE;
    int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);

    if (fd < 0)
        return NULL;
    if (old || readers != OUTPUT_ORDINARY)
        fchmod(fd, mode); // whatever the umask

    bool keeps_owner = old && readers == OUTPUT_REWRITE && geteuid() == 0;
    FILE *stream = keeps_owner && fchown(fd, old->st_uid, old->st_gid) < 0 ? NULL : fdopen(fd, "w");
    if (!stream)
        close(fd);
    return stream;
}

static FILE *open_temporary(struct output_file *file, enum output_access readers)
{
    struct stat old;
    bool replaces = stat(file->path, &old) == 0;

    if (replaces && S_ISDIR(old.st_mode)) {
        errno = EISDIR;
        return NULL;
    }
    if (replaces ? access(file->path, W_OK) < 0 : errno != ENOENT || !*file->path)
        return NULL;

    const char *slash = strrchr(file->path, '/');
    int folder_length = slash ? (int)(slash + 1 - file->path) : 0;
    file->temporary = memory_format("%.*s.heaptap-%d-%llx", folder_length, file->path, getpid(),
                                    (unsigned long long)units_now());
    return create(file->temporary, replaces ? &old : NULL, readers);
}

int output_file_open(struct output_file *file, const char *path, enum output_access readers,
                     struct error *error)
{
    char target[PATH_MAX]; // of a symbolic link, which must stay a link

    *file = (struct output_file){0};
    if (strcmp(path, "-") == 0) {
        file->path = memory_copy_text("standard output");
        file->stream = stdout;
    } else if (is_special(path)) {
        file->path = memory_copy_text(path);
        file->stream = fopen(path, "we");
    } else {
        file->path = memory_copy_text(realpath(path, target) ? target : path);
        file->stream = open_temporary(file, readers);
    }
    if (file->stream)
        return 0;

    int result = error_set(error, errno, "cannot write %s: %m", path);
    output_file_discard(file);
    return result;
}

int output_file_commit(struct output_file *file, struct error *error)
{
    bool failed = fflush(file->stream) != 0 || ferror(file->stream);
    int result = 0;

    if (!failed && file->stream != stdout) {
        failed = fclose(file->stream) != 0;
        file->stream = NULL;
    }
    if (!failed && file->temporary)
        failed = rename(file->temporary, file->path) < 0;
    if (failed)
        result = error_set(error, errno ? errno : EIO, "cannot write %s: %m", file->path);

    output_file_discard(file);
    return result;
}

void output_file_discard(struct output_file *file)
{
    if (file->stream && file->stream != stdout)
        fclose(file->stream);
    if (file->temporary)
        unlink(file->temporary);
    free(file->temporary);
    free(file->path);
    *file = (struct output_file){0};
}

int output_file_check(const char *path, struct error *error)
{
    struct output_file file;

    // Opening a pipe would wait for its reader, and closing it would end that reader.
    if (is_special(path))
        return access(path, W_OK) < 0 ? error_set(error, errno, "cannot write %s: %m", path) : 0;

    int result = output_file_open(&file, path, OUTPUT_PRIVATE, error);
    if (result == 0)
        output_file_discard(&file);
    return result;
}
