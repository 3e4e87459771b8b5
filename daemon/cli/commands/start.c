// `heaptap start`.
#include <errno.h>
#include <stdio.h>

#include "daemon/cli/commands/commands.h"
#include "daemon/cli/support/final_report.h"
#include "daemon/cli/support/remote.h"

struct start {
    struct settings settings;
    struct remote remote;
    const char *output;
};

static const struct option_spec START_OPTIONS[] = {
    {"output", 'o', "FILE", option_text, offsetof(struct start, output),
     "the .heaptap file that the session keeps up to date"},
    {0},
};

static int set_file(struct settings *settings, const char *path, struct error *error)
{
    struct outputs outputs = {0};

    *array_push(&outputs.paths) = path;
    int result = outputs_check(&outputs, error);
    if (result == 0 && !final_report_live_output(&outputs))
        result = error_set(error, EINVAL,
                           "a session writes a .heaptap file as it runs, which %s is not; 'heaptap "
                           "dump' and 'heaptap stop' write the other formats",
                           path);
    outputs_free(&outputs);
    return result < 0 ? result : settings_set_file(settings, path, error);
}

static int start_session(struct start *start, struct error *error)
{
    char *default_output = start->output ? NULL : settings_default_file(&start->settings);
    const char *path = start->output ? start->output : default_output;
    Control__Request request = CONTROL__REQUEST__INIT;
    struct answer answer;

    request.action = CONTROL__REQUEST__ACTION__START;
    request.settings = &start->settings.message;
    int result = set_file(&start->settings, path, error);
    if (result == 0)
        result = remote_call(&start->remote, &request, start->settings.folder, &answer, error);
    if (result == 0) {
        const char *id = answer.reply->sessions[0]->id;
        char *descendants =
            settings_describe_descendants(&start->settings, answer.reply->sessions[0]->descendants);
        puts(id);
        fflush(stdout);
        error_print("recording to %s%s; 'heaptap stop %s' ends the session", path, descendants, id);
        free(descendants);
        answer_free(&answer);
    }
    free(default_output);
    return result;
}

static int run(const struct command *command, int argc, char **argv)
{
    struct start start = {.settings = settings_defaults(DAEMON_DEFAULT_INTERVAL)};
    const struct option_group groups[] = {
        {TARGET_OPTIONS, &start.settings},   {START_OPTIONS, &start},
        {SAMPLING_OPTIONS, &start.settings}, {SNAPSHOT_OPTIONS, &start.settings},
        {REMOTE_OPTIONS, &start.remote},     {0},
    };
    struct error error;

    char **operands = options_parse(command, groups, argc, argv);
    if (operands[0])
        options_refuse(command, "unexpected '%s'; name a process with -p or -n", operands[0]);
    if (!settings_have_targets(&start.settings))
        options_refuse(command, "say what to profile, with -p, -n or --all");
    if (settings_finish(&start.settings, &error) < 0)
        options_refuse(command, "%s", error.text);

    int result = start_session(&start, &error);
    settings_free(&start.settings);
    return result < 0 ? command_fail(command, &error) : 0;
}

const struct command START_COMMAND = {
    .name = "start",
    .usage = "[OPTIONS] -p PID | -n NAME | --all",
    .summary = "Start a session in the daemon, and print its id",
    .details = "The interval is 512 KiB unless -i gives another. The session keeps its recording\n"
               "up to date, by default in this folder, so a process that is killed leaves its\n"
               "profile behind.\n"
               "\n"
               "Examples:\n"
               "  heaptap start -p 4211\n"
               "  heaptap start -n 'nginx*' --every 10m --dump-above 2G -o nginx.heaptap\n",
    .run = run,
};
