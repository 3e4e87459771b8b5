// `heaptap exec`.
#include <stdlib.h>

#include "daemon/cli/commands/commands.h"
#include "daemon/cli/support/program.h"
#include "daemon/cli/support/remote.h"
#include "daemon/server/socket/endpoint.h"

static int run(const struct command *command, int argc, char **argv)
{
    struct remote remote = {0};
    struct preloads preloads = {0};
    const struct option_group groups[] = {
        {REMOTE_OPTIONS, &remote}, {PRELOAD_OPTIONS, &preloads}, {0}};
    struct runtime_paths paths;
    struct error error;

    char **operands = options_parse(command, groups, argc, argv);
    if (!operands[0])
        options_refuse(command, "there is no command to run");
    if (custom_allocators_are_given(&preloads.allocators))
        options_refuse(command, "an allocator is hooked only while a session runs, so give "
                                "--allocator to 'heaptap record -p' instead");
    if (endpoint_find_paths(&paths, remote.socket, &error) < 0 ||
        program_preload(&preloads, &error) < 0)
        return command_fail(command, &error);

    // The absolute path holds for children that change their folder.
    if (paths.is_default)
        unsetenv(SOCKET_VARIABLE);
    else
        setenv(SOCKET_VARIABLE, paths.socket, 1);
    int status = program_execute(operands, &error);
    error_print("%s", error.text);
    return status;
}

const struct command EXEC_COMMAND = {
    .name = "exec",
    .usage = "[--socket PATH] [--python] [--ucx] [--] COMMAND...",
    .summary = "Run a command so that it can be profiled later",
    .details = "The command takes heaptap's place, with the malloc shim loaded and idle.\n"
               "\n"
               "Example:\n"
               "  heaptap exec -- ./server &\n"
               "  heaptap record -p $! -d 30s\n",
    .runs_command = true,
    .failure_status = EXIT_OWN_FAILURE,
    .run = run,
};
