#include "daemon/profile/load.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "daemon/profile/foreign/pprof_reader.h"
#include "daemon/profile/recording_format.h"

// How gperftools' and Go's text profiles begin.
static const char TEXT_PROFILE[] = "heap pro";

static int load_input(struct input *input, struct profile **profile, struct error *error)
{
    if (input->start_size == 0 && !input->is_damaged)
        return error_set(error, ENODATA, "%s is empty; give a .heaptap recording or a pprof file",
                         input->name);
    if (recording_recognise(input->start, input->start_size))
        return recording_read_input(input, profile, error);
    if (memcmp(input->start, TEXT_PROFILE, strlen(TEXT_PROFILE)) == 0)
        return error_set(error, ENOTSUP,
                         "%s is in pprof's old text format; convert it with 'pprof -proto'",
                         input->name);
    return pprof_read(input, profile, error);
}

static int load_descriptor(int fd, const char *name, struct profile **profile, struct error *error)
{
    struct stat file;
    if (fstat(fd, &file) == 0 && S_ISDIR(file.st_mode))
        return error_set(error, EISDIR, "%s is a folder; give a .heaptap recording or a pprof file",
                         name);
    if (isatty(fd))
        return error_set(error, EINVAL, "%s is a terminal; name a profile, or pipe one in", name);

    struct input input;
    int status = input_open(&input, fd, name, error);
    if (status < 0)
        return status;

    status = load_input(&input, profile, error);
    input_close(&input);
    return status;
}

int profile_load(const char *path, struct profile **profile, struct error *error)
{
    if (strcmp(path, "-") == 0)
        return load_descriptor(STDIN_FILENO, "standard input", profile, error);

    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
    if (fd < 0 && errno == ENOENT)
        return error_set(
            error, ENOENT,
            "cannot open %s: %m; check the name, or make a profile with 'heaptap record'", path);
    if (fd < 0)
        return error_set(error, errno, "cannot open %s: %m", path);

    int status = load_descriptor(fd, path, profile, error);
    close(fd);
    return status;
}
