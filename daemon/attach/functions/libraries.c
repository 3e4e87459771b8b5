#include "daemon/attach/functions/libraries.h"

#include <errno.h>
#include <fcntl.h>
#include <spawn.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "daemon/base/memory.h"

const char *libraries_find_loader(const struct elf_file *program)
{
    GElf_Phdr segment;

    for (int i = 0; gelf_getphdr(program->elf, i, &segment); i++) {
        if (segment.p_type != PT_INTERP)
            continue;
        Elf_Data *data = elf_getdata_rawchunk(program->elf, (int64_t)segment.p_offset,
                                              segment.p_filesz, ELF_T_BYTE);
        return data && data->d_size && memchr(data->d_buf, '\0', data->d_size) ? data->d_buf : NULL;
    }
    return NULL;
}

// Returns a descriptor for all that it prints, or a negative errno.
static int start_loader(const char *loader, const char *program, pid_t *child)
{
    char *argv[] = {(char *)loader, "--list", (char *)program, NULL};
    posix_spawn_file_actions_t actions;
    int ends[2];

    if (pipe2(ends, O_CLOEXEC) < 0)
        return -errno;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDERR_FILENO);
    int code = posix_spawn(child, loader, &actions, NULL, argv, environ);
    posix_spawn_file_actions_destroy(&actions);
    close(ends[1]);
    if (code == 0)
        return ends[0];
    close(ends[0]);
    return -code;
}

// A library's line is "\tNAME => PATH (0xADDRESS)", or lacks the name if that is the path.
static char *path_in_line(const char *line)
{
    const char *arrow = strstr(line, " => ");
    const char *start = arrow ? arrow + strlen(" => ") : line + 1;
    const char *end = strrchr(line, '(');

    if (line[0] != '\t' || !end || end <= start || (!arrow && !strchr(line, '/')))
        return NULL;
    return memory_format("%.*s", (int)(end - 1 - start), start);
}

int libraries_list(const char *loader, const char *program, path_list *paths, struct error *error)
{
    pid_t child = 0;
    int fd = start_loader(loader, program, &child);
    FILE *output = fd < 0 ? NULL : fdopen(fd, "r");
    size_t before = paths->count, capacity = 0;
    char *line = NULL;

    if (!output)
        return error_set(error, fd < 0 ? -fd : errno, "cannot run %s, the loader of %s: %m", loader,
                         program);
    error_set(error, ENOEXEC, "%s lists no libraries for %s", loader, program);
    while (getline(&line, &capacity, output) > 0) {
        char *path = path_in_line(line);
        if (path)
            *array_push(paths) = path;
        else if (line[0] != '\t')
            error_set(error, ENOEXEC, "%.*s", (int)strcspn(line, "\n"), line);
    }
    free(line);
    fclose(output);
    waitpid(child, NULL, 0);
    return paths->count > before ? 0 : -ENOEXEC;
}
