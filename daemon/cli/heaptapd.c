// `heaptapd`.
#include <stdio.h>

#include "daemon/cli/remote.h"
#include "daemon/server/server.h"

struct daemon_options {
    struct server_options server;
    bool wants_version;
};

static const struct option_spec DAEMON_OPTIONS[] = {
    {"max-memory", 0, "BYTES", option_bytes, offsetof(struct daemon_options, server.max_memory),
     "near this, the largest session is sampled more\ncoarsely; at it, that session ends (2G)"},
    {"version", 0, NULL, option_flag, offsetof(struct daemon_options, wants_version),
     "show the version"},
    {0},
};

static const struct command DAEMON_COMMAND = {
    .usage = "[OPTIONS]",
    .summary = "Hold profiling sessions on running processes",
    .details =
        "It runs in the foreground and logs to standard error. SIGTERM writes every session\n"
        "out and ends it. Run by root it serves every user, each for their own processes.\n"
        "\n"
        "Example:\n"
        "  heaptapd &\n"
        "  heaptap start -n my-service\n",
    .failure_status = 1,
};

int main(int argc, char **argv)
{
    struct daemon_options options = {.server.max_memory = DEFAULT_MAX_MEMORY};
    struct remote remote = {0};
    const struct option_group groups[] = {
        {REMOTE_OPTIONS, &remote}, {DAEMON_OPTIONS, &options}, {0}};
    struct runtime_paths paths;
    struct endpoint endpoint;
    struct error error;

    char **operands = options_parse(&DAEMON_COMMAND, groups, argc, argv);
    if (operands[0])
        options_refuse(&DAEMON_COMMAND, "unexpected '%s'", operands[0]);
    if (options.wants_version) {
        puts("heaptapd " HEAPTAP_VERSION);
        return 0;
    }

    if (endpoint_find_paths(&paths, remote.socket, &error) < 0 ||
        endpoint_open(&endpoint, &paths, &error) < 0)
        return command_fail(&DAEMON_COMMAND, &error);
    return server_run(&endpoint, &options.server) < 0;
}
