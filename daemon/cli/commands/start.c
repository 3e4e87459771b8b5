// `heaptap start`.
#include <errno.h>
#include <stdio.h>

#include "daemon/cli/commands/commands.h"
#include "daemon/cli/support/attaching.h"
#include "daemon/cli/support/final_report.h"

struct start {
    struct settings settings;
    struct remote remote;
    struct preloads preloads;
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

static int attach(struct start *start, struct attaching *attaching, const char *id,
                  struct error *error)
{
    struct answer answer;
    int result = attaching_begin(attaching, id, error);

    if (result < 0 && remote_ask(&start->remote, CONTROL__REQUEST__ACTION__STOP, id, NULL, &answer,
                                 &(struct error){""}) == 0)
        answer_free(&answer);
    return result;
}

static void announce(const struct start *start, const Control__Session *session, const char *path)
{
    char *descendants = settings_describe_descendants(&start->settings, session->descendants);

    puts(session->id);
    fflush(stdout);
    error_print("recording to %s%s; 'heaptap stop %s' ends the session", path, descendants,
                session->id);
    free(descendants);
}

static int start_session(struct start *start, struct error *error)
{
    char *default_output = start->output ? NULL : settings_default_file(&start->settings);
    const char *path = start->output ? start->output : default_output;
    struct attaching attaching = NOT_ATTACHING;
    struct answer answer;

    int result = set_file(&start->settings, path, error);
    if (result == 0)
        result =
            attaching_plan(&attaching, &start->remote, &start->settings, &start->preloads, error);
    if (result == 0)
        result = remote_start(&start->remote, &start->settings, &answer, error);
    if (result == 0) {
        result = attach(start, &attaching, answer.reply->sessions[0]->id, error);
        if (result == 0)
            announce(start, answer.reply->sessions[0], path);
        answer_free(&answer);
    }
    attaching_end(&attaching, result < 0);
    free(default_output);
    return result;
}

static int run(const struct command *command, int argc, char **argv)
{
    struct start start = {.settings = settings_defaults(DAEMON_DEFAULT_INTERVAL)};
    const struct option_group groups[] = {
        {TARGET_OPTIONS, &start.settings},
        {START_OPTIONS, &start},
        {SAMPLING_OPTIONS, &start.settings},
        {SNAPSHOT_OPTIONS, &start.settings},
        {PRELOAD_OPTIONS, &start.preloads},
        {REMOTE_OPTIONS, &start.remote},
        {0},
    };
    struct error error;

    char **operands = options_parse(command, groups, argc, argv);
    if (operands[0])
        options_refuse(command, "unexpected '%s'; name a process with -p or -n", operands[0]);
    if (!settings_have_targets(&start.settings))
        options_refuse(command, "say what to profile, with -p, -n or --all");
    attaching_check_options(command, &start.settings, &start.preloads);
    settings_add_allocators(&start.settings, &start.preloads.allocators);
    if (settings_finish(&start.settings, &error) < 0)
        options_refuse(command, "%s", error.text);

    int result = start_session(&start, &error);
    custom_allocators_free(&start.preloads.allocators);
    settings_free(&start.settings);
    return result < 0 ? command_fail(command, &error) : 0;
}

const struct command START_COMMAND = {
    .name = "start",
    .usage = "[OPTIONS] -p PID | -n NAME | --all",
    .summary = "Start a session in the daemon, and print its id",
    .details = "The interval is 512 KiB unless -i gives another. The session keeps its recording\n"
               "up to date, by default in this folder, so a process that is killed leaves its\n"
               "profile behind. With -p and no daemon, one runs for as long as the session does.\n"
               "\n"
               "Examples:\n"
               "  heaptap start -p 4211\n"
               "  heaptap start -n 'nginx*' --every 10m --dump-above 2G -o nginx.heaptap\n",
    .run = run,
};
