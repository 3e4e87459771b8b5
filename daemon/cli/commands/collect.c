// `heaptap dump` and `heaptap stop`, which both fetch a session's profile.
#include "daemon/cli/commands/commands.h"
#include "daemon/cli/support/final_report.h"
#include "daemon/cli/support/scanning.h"

struct collect {
    struct outputs outputs;
    struct remote remote;
    const char *snapshot_name;
    bool finds_leaks;
};

static const struct option_spec DUMP_OPTIONS[] = {
    {"name", 0, "NAME", option_text, offsetof(struct collect, snapshot_name),
     "the snapshot's name, for FILE@NAME (dump-1, ...)"},
    {"leaks", 0, NULL, option_flag, offsetof(struct collect, finds_leaks),
     "find the blocks that nothing points to; this stops each\nprocess for a moment"},
    {0},
};

static int write_dump(struct outputs *outputs, const struct answer *answer)
{
    struct error error;

    if (outputs->paths.count == 0)
        *array_push(&outputs->paths) = "-";
    int result = outputs_write(outputs, answer->profile, &error);
    if (result < 0)
        error_print("%s", error.text);
    return result;
}

// If the session's own file failed, the profile is lost unless an -o has taken it.
static int write_last(const struct outputs *outputs, const struct answer *answer)
{
    const char *file = answer->reply->sessions[0]->file;
    bool has_failed = answer->reply->error[0];
    int result = final_report_write(outputs, has_failed || !file[0] ? NULL : file, answer->profile);

    return has_failed && outputs->paths.count == 0 ? -1 : result;
}

static int run(const struct command *command, int argc, char **argv)
{
    bool stops = command == &STOP_COMMAND;
    struct collect collect = {0};
    const struct option_group groups[] = {
        {OUTPUT_OPTIONS, &collect.outputs},
        {REMOTE_OPTIONS, &collect.remote},
        {stops ? NULL : DUMP_OPTIONS, &collect},
        {0},
    };
    struct answer answer;
    struct error error;

    char **operands = options_parse(command, groups, argc, argv);
    if (!operands[0] || operands[1])
        options_refuse(command, "name one session, as 'heaptap sessions' lists them");

    int result = outputs_check(&collect.outputs, &error);
    if (result == 0 && collect.finds_leaks)
        result = scanning_search_session(&collect.remote, operands[0], &error);
    if (result == 0)
        result = remote_ask(&collect.remote,
                            stops ? CONTROL__REQUEST__ACTION__STOP : CONTROL__REQUEST__ACTION__DUMP,
                            operands[0], collect.snapshot_name, &answer, &error);
    if (result == 0) {
        if (answer.reply->error[0])
            error_print("%s", answer.reply->error);
        result =
            stops ? write_last(&collect.outputs, &answer) : write_dump(&collect.outputs, &answer);
        answer_free(&answer);
    } else {
        error_print("%s", error.text);
    }
    outputs_free(&collect.outputs);
    return result < 0 ? 2 : 0;
}

const struct command DUMP_COMMAND = {
    .name = "dump",
    .usage = "ID [-o OUT]...",
    .summary = "Take a snapshot of a session, and write its profile so far",
    .details = "The session goes on. With no -o, a text report goes to standard output.\n"
               "\n"
               "Examples:\n"
               "  heaptap dump s1 -o now.html\n"
               "  heaptap dump s1 --leaks\n"
               "  heaptap dump s1 --name before-deploy -o so-far.heaptap\n",
    .run = run,
};

const struct command STOP_COMMAND = {
    .name = "stop",
    .usage = "ID [-o OUT]...",
    .summary = "End a session",
    .details = "The session's recording is completed, and each -o is written as well. It also\n"
               "collects a session that has ended by itself.\n"
               "\n"
               "Examples:\n"
               "  heaptap stop s1\n"
               "  heaptap stop s1 -o leak.html -o leak.pb.gz\n",
    .run = run,
};
