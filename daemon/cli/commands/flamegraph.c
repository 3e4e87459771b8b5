// `heaptap flamegraph`: writes a profile's flamegraph, and shows it when there is a desktop.
#include <fcntl.h>
#include <spawn.h>
#include <string.h>
#include <unistd.h>

#include "daemon/base/memory.h"
#include "daemon/cli/commands/commands.h"
#include "daemon/cli/support/input.h"
#include "daemon/report/formats.h"

// The input's name with another extension, in the working directory.
static char *name_after(const char *input, const struct format *format)
{
    const char *name = strcmp(input, "-") == 0 ? "flamegraph" : basename(input);
    const struct format *old = format_of_path(name);
    size_t length = strlen(name) - (old ? strlen(old->extension) : 0);

    return memory_format("%.*s%s", (int)length, name, format->extension);
}

static bool is_set(const char *variable)
{
    const char *value = getenv(variable);
    return value && *value;
}

// The browser is neither waited for nor missed: the file's name has been printed.
static void open_on_desktop(const char *path)
{
    if (!isatty(STDERR_FILENO) || !(is_set("DISPLAY") || is_set("WAYLAND_DISPLAY")))
        return;

    char *arguments[] = {"xdg-open", memory_format("./%s", path), NULL};
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    pid_t child;

    posix_spawn_file_actions_init(&actions);
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        posix_spawn_file_actions_addopen(&actions, fd, "/dev/null", O_RDWR, 0);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID);

    posix_spawnp(&child, arguments[0], &actions, &attributes, arguments, environ);

    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    free(arguments[1]);
}

static int draw(const struct input_profile *input, struct outputs *outputs, struct error *error)
{
    // Set any sooner, this default would let an unknown extension pass the check.
    if (!outputs->format)
        outputs->format = &FORMATS[FORMAT_HTML];
    if (outputs->paths.count)
        return input_convert(input, outputs, error);

    char *path = name_after(input->path, outputs->format);
    *array_push(&outputs->paths) = path;
    int result = input_convert(input, outputs, error);
    if (result == 0) {
        error_print("wrote %s", path);
        open_on_desktop(path);
    }
    free(path);
    return result;
}

static int run_flamegraph(const struct command *command, int argc, char **argv)
{
    struct outputs outputs = {0};
    const struct option_group groups[] = {
        {OUTPUT_OPTIONS, &outputs},
        {INPUT_OPTIONS, &outputs.query},
        {0},
    };

    return input_run(command, options_parse(command, groups, argc, argv), &outputs, draw);
}

const struct command FLAMEGRAPH_COMMAND = {
    .name = "flamegraph",
    .usage = "[OPTIONS] [FILE[@MOMENT]]",
    .summary = "Draw a profile as a flamegraph",
    .details = INPUT_HELP
    "\n"
    "With no -o it writes NAME.html here, named after FILE, and opens it if there is\n"
    "a desktop. The page holds every heap and metric, and works offline.\n"
    "\n"
    "Examples:\n"
    "  heaptap flamegraph                        the last run, in the browser\n"
    "  heaptap flamegraph app.heaptap@90s        the heap at that moment\n"
    "  heaptap flamegraph --metric live -o leaks.svg\n",
    .run = run_flamegraph,
};
