// `heaptap`: picks the command.
#include <stdio.h>
#include <string.h>

#include "daemon/cli/commands/commands.h"

static const struct command *const COMMANDS[] = {
    &RECORD_COMMAND, &REPORT_COMMAND,   &FLAMEGRAPH_COMMAND, &DIFF_COMMAND,
    &MERGE_COMMAND,  &CHECK_COMMAND,    &EXEC_COMMAND,       &PS_COMMAND,
    &START_COMMAND,  &SESSIONS_COMMAND, &DUMP_COMMAND,       &STOP_COMMAND,
    &TOP_COMMAND,    &INSPECT_COMMAND,  &SYMBOLIZE_COMMAND,  NULL,
};

static void print_commands(FILE *stream)
{
    fputs("Usage: heaptap COMMAND [OPTIONS]\n\nA sampling heap profiler.\n\nCommands:\n", stream);
    for (const struct command *const *command = COMMANDS; *command; command++)
        fprintf(stream, "  %-12s%s\n", (*command)->name, (*command)->summary);
    fputs("\n"
          "Options:\n"
          "      --version             show the version\n"
          "  -h, --help                show this help\n"
          "\n"
          "'heaptap COMMAND --help' gives a command's options.\n"
          "\n"
          "Example:\n"
          "  heaptap record -- ./server\n"
          "  heaptap flamegraph\n",
          stream);
}

int main(int argc, char **argv)
{
    if (argc < 2) {
        print_commands(stderr);
        return 2;
    }

    // `heaptap help COMMAND` is `heaptap COMMAND --help`.
    if (argc == 3 && strcmp(argv[1], "help") == 0) {
        argv[1] = argv[2];
        argv[2] = "--help";
    }

    const char *word = argv[1];
    if (strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0 || strcmp(word, "help") == 0) {
        print_commands(stdout);
        return 0;
    }
    if (strcmp(word, "--version") == 0) {
        puts("heaptap " HEAPTAP_VERSION);
        return 0;
    }

    for (const struct command *const *command = COMMANDS; *command; command++)
        if (strcmp(word, (*command)->name) == 0)
            return (*command)->run(*command, argc - 1, argv + 1);

    error_print("unknown %s '%s'; see 'heaptap --help'", word[0] == '-' ? "option" : "command",
                word);
    return 2;
}
