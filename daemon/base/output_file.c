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

static FILE *open_temporary(struct output_file *file)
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

    FILE *stream = fopen(file->temporary, "wxe");
    if (stream && replaces)
        fchmod(fileno(stream), old.st_mode & ACCESSPERMS);
    return stream;
}

int output_file_open(struct output_file *file, const char *path, struct error *error)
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
        file->stream = open_temporary(file);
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

    int result = output_file_open(&file, path, error);
    if (result == 0)
        output_file_discard(&file);
    return result;
}
