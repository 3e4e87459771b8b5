#include "daemon/profile/load.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "daemon/profile/foreign/dump_reader.h"
#include "daemon/profile/foreign/pprof_reader.h"
#include "daemon/profile/foreign/unread.h"
#include "daemon/profile/recording_format.h"

static void read_text(struct lines *lines, const struct load_options *options,
                      struct profile *profile)
{
    const char *advice = unread_by_first_line(lines->text);

    if (advice)
        lines->status = error_set(lines->error, ENOTSUP, "%s %s", lines->input->name, advice);
    else if (dump_recognise(lines->text))
        dump_read(lines, options->namer, profile);
    else
        folded_read(lines, options->folded, profile);
}

static int load_text(struct input *input, const struct load_options *options,
                     struct profile **profile, struct error *error)
{
    struct lines lines = {input, error};
    struct profile *result = profile_create();

    if (lines_next(&lines))
        read_text(&lines, options, result);
    else if (lines.status == 0)
        lines.status = error_set(error, ENODATA, "%s is empty; give " INPUT_KINDS, input->name);
    lines_free(&lines);

    if (lines.status == 0)
        *profile = result;
    else
        profile_destroy(result);
    return lines.status;
}

static int load_input(struct input *input, const struct load_options *options,
                      struct profile **profile, struct error *error)
{
    const char *advice = unread_by_start(input);

    if (advice)
        return error_set(error, ENOTSUP, "%s %s", input->name, advice);
    if (input->start_size && recording_recognise(input->start, input->start_size))
        return recording_read_input(input, profile, error);
    if (lines_recognise(input))
        return load_text(input, options, profile, error);
    return pprof_read(input, profile, error);
}

static int load_descriptor(int fd, const char *name, const struct load_options *options,
                           struct profile **profile, struct error *error)
{
    struct stat file;
    if (fstat(fd, &file) == 0 && S_ISDIR(file.st_mode))
        return error_set(error, EISDIR, "%s is a folder; give " INPUT_KINDS, name);
    if (isatty(fd))
        return error_set(error, EINVAL, "%s is a terminal; name a profile, or pipe one in", name);

    struct input input;
    int status = input_open(&input, fd, name, error);
    if (status < 0)
        return status;

    status = load_input(&input, options, profile, error);
    input_close(&input);
    return status;
}

int profile_load_with(const char *path, const struct load_options *options,
                      struct profile **profile, struct error *error)
{
    if (strcmp(path, "-") == 0)
        return load_descriptor(STDIN_FILENO, "standard input", options, profile, error);

    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
    if (fd < 0 && errno == ENOENT)
        return error_set(
            error, ENOENT,
            "cannot open %s: %m; check the name, or make a profile with 'heaptap record'", path);
    if (fd < 0)
        return error_set(error, errno, "cannot open %s: %m", path);

    int status = load_descriptor(fd, path, options, profile, error);
    close(fd);
    return status;
}
