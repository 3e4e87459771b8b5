// `heaptap record`.
#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "daemon/archive/recording_file.h"
#include "daemon/base/memory.h"
#include "daemon/base/output_file.h"
#include "daemon/cli/commands/commands.h"
#include "daemon/cli/commands/record_running.h"
#include "daemon/cli/support/final_report.h"
#include "daemon/cli/support/program.h"

struct record {
    struct settings settings;
    struct outputs outputs;
    struct remote remote;
    struct preloads preloads;
    struct launch_options launch;
    bool finds_leaks, spares_leaks;
    char *default_output;
};

static const struct option_spec RECORD_OPTIONS[] = {
    {"leaks", 0, NULL, option_flag, offsetof(struct record, finds_leaks),
     "find the blocks that nothing points to, as each process\nof a command exits; a running "
     "process is stopped for a\nmoment at the session's end"},
    {"no-leaks", 0, NULL, option_flag, offsetof(struct record, spares_leaks),
     "do not, though a command has -i 1"},
    {"wait-all", 0, NULL, option_flag, offsetof(struct record, launch.waits_for_all),
     "go on until all that it started has ended too"},
    {"max-memory", 0, "BYTES", option_bytes, offsetof(struct record, launch.max_memory),
     "near this much of heaptap's own memory, sample more\ncoarsely; at it, stop profiling (2G at "
     "most)"},
    {0},
};

static char *default_output(const char *name, pid_t pid)
{
    return memory_format("%.100s.%d.heaptap", basename(name), pid);
}

// The default name has a pid that is not known yet, but any name in that folder tells as much.
static int check_outputs(const struct outputs *outputs, const char *name, struct error *error)
{
    const char *live_output = final_report_live_output(outputs);

    if (live_output && recording_file_check_unused(live_output, error) < 0)
        return -EBUSY;
    if (outputs->paths.count > 0)
        return outputs_check(outputs, error);

    char *path = default_output(name, getpid());
    int result = output_file_check(path, error);
    free(path);
    if (result < 0)
        error_set(error, -result, "cannot write a recording in this folder: %m; name one with -o");
    return result;
}

// Returns the output that the session writes as it runs, or NULL.
static const char *choose_file(struct record *record, const char *name, pid_t pid)
{
    struct error error;

    if (record->outputs.paths.count == 0)
        *array_push(&record->outputs.paths) = record->default_output = default_output(name, pid);

    // If this fails, so will the write at the end, which then reports it.
    const char *path = final_report_live_output(&record->outputs);
    return path && settings_set_file(&record->settings, path, &error) == 0 ? path : NULL;
}

// Returns the exit status.
static int record_command(const struct command *command, struct record *record, char **argv)
{
    struct launch_options *launch = &record->launch;
    struct launch_result result = {0};
    struct error error;

    if (check_outputs(&record->outputs, argv[0], &error) < 0)
        return command_fail(command, &error);
    record->settings.message.scans_at_exit =
        record->finds_leaks || (record->settings.interval == 1 && !record->spares_leaks);
    launch->settings = &record->settings.message;
    int status = program_start(launch, &record->preloads, argv, &error);
    if (status != 0) {
        error_print("%s", error.text);
        return status;
    }

    const char *live_output = choose_file(record, argv[0], launch->command);
    launch->folder = record->settings.folder;
    if (!program_serve(launch, argv[0], &result))
        return EXIT_OWN_FAILURE;

    // A recording that could not be kept up gets one more try, now that the command has ended.
    status = final_report_write(&record->outputs, result.write_status < 0 ? NULL : live_output,
                                result.profile);
    profile_destroy(result.profile);
    return status < 0 || result.was_refused ? EXIT_OWN_FAILURE
                                            : program_exit_status(result.wait_status);
}

static void check_combination(const struct command *command, const struct record *record,
                              const char *program)
{
    const struct settings *settings = &record->settings;

    if (!program && !settings_have_targets(settings))
        options_refuse(command, "there is no command to record, and no -p, -n or --all");
    if (program && settings_have_targets(settings))
        options_refuse(command, "give either a command ('%s') or -p, -n or --all", program);
    if (program && (settings->message.duration || settings->max_size || record->remote.socket))
        options_refuse(command,
                       "-d, --max-size and --socket are for running processes, not a command");
    if (record->finds_leaks && record->spares_leaks)
        options_refuse(command, "give either --leaks or --no-leaks");
    if (!program)
        attaching_check_options(command, settings, &record->preloads);
    if (!program && (record->launch.waits_for_all || record->launch.max_memory))
        options_refuse(command,
                       "--wait-all and --max-memory are for a command, not running processes");
}

static int run(const struct command *command, int argc, char **argv)
{
    struct record record = {.settings = settings_defaults(FINE_DEFAULT_INTERVAL)};
    const struct option_group groups[] = {
        {OUTPUT_OPTIONS, &record.outputs},    {SAMPLING_OPTIONS, &record.settings},
        {PRELOAD_OPTIONS, &record.preloads},  {RECORD_OPTIONS, &record},
        {SNAPSHOT_OPTIONS, &record.settings}, {TARGET_OPTIONS, &record.settings},
        {REMOTE_OPTIONS, &record.remote},     {0},
    };
    struct error error;

    char **operands = options_parse(command, groups, argc, argv);
    check_combination(command, &record, operands[0]);
    settings_add_allocators(&record.settings, &record.preloads.allocators);
    if (settings_finish(&record.settings, &error) < 0)
        options_refuse(command, "%s", error.text);

    int status = operands[0]
                     ? record_command(command, &record, operands)
                     : record_running(command, &record.remote, &record.settings, &record.preloads,
                                      &record.outputs, record.finds_leaks);
    free(record.default_output);
    custom_allocators_free(&record.preloads.allocators);
    settings_free(&record.settings);
    outputs_free(&record.outputs);
    return status;
}

const struct command RECORD_COMMAND = {
    .name = "record",
    .usage = "[OPTIONS] [--] COMMAND...\n[OPTIONS] -p PID | -n NAME | --all [-d TIME]",
    .summary = "Profile a command, or running processes",
    .details = "The interval is 4096 bytes unless -i gives another. With no -o, the recording is\n"
               "NAME.PID.heaptap. The summary goes to standard error, and heaptap exits as the\n"
               "command did. Running processes are profiled through the daemon if there is one,\n"
               "until they end or you press Ctrl-C. -p needs no preparation: it attaches, and\n"
               "stops no thread.\n"
               "\n"
               "Examples:\n"
               "  heaptap record -- ./server --port 8080\n"
               "  heaptap record -i 1 -o exact.heaptap -o exact.html -- ./tests\n"
               "  heaptap record --leaks -- ./server\n"
               "  heaptap record --heap 'game.*' --heap game.frame=64k -- ./game\n"
               "  heaptap record --allocator 'pool=take(_,size),give(_,block)' -- ./server\n"
               "  heaptap record --python -- python3 script.py\n"
               "  heaptap record -p 4211 -d 30s\n",
    .runs_command = true,
    .failure_status = EXIT_OWN_FAILURE,
    .run = run,
};
