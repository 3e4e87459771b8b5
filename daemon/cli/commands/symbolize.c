// `heaptap symbolize`: names a profile's addresses after the fact.
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "daemon/base/escape.h"
#include "daemon/cli/commands/commands.h"
#include "daemon/cli/support/input.h"
#include "daemon/profile/recording.h"
#include "daemon/report/formats.h"
#include "daemon/symbols/late_naming.h"

struct request {
    struct outputs outputs; // first, so that an input_user can find the rest
    text_list debug_folders;
    bool uses_debuginfod;
};

struct findings {
    const struct profile *profile;
    size_t improved;
    ARRAY(uint32_t) missing; // modules
};

static int parse_folder(void *field, const char *value, struct error *error)
{
    struct stat status;

    if (stat(value, &status) < 0)
        return error_set(error, errno, "%s: %m", value);
    if (!S_ISDIR(status.st_mode))
        return error_set(error, ENOTDIR, "%s is a file; name the folder that holds it", value);
    return option_texts(field, value, error);
}

static const struct option_spec SEARCH_OPTIONS[] = {
    {"debug-dir", 0, "FOLDER", parse_folder, offsetof(struct request, debug_folders),
     "also look here for debug files; may be repeated"},
    {"debuginfod", 0, NULL, option_flag, offsetof(struct request, uses_debuginfod),
     "download what is missing from DEBUGINFOD_URLS"},
    {0},
};

static void say(const char *before, const char *text, const char *after)
{
    fputs(before, stderr);
    escape_write(stderr, ESCAPE_TERMINAL, text);
    fputs(after, stderr);
}

static void tell_outcome(void *context, const struct module_outcome *outcome)
{
    struct findings *findings = context;
    const struct profile_module *module = &findings->profile->modules.items[outcome->module];

    say("", profile_text(findings->profile, module->path), "\n");
    if (outcome->source)
        say("  read ", outcome->source, outcome->needs_dwarf ? ", which has no DWARF\n" : "\n");
    else if (module->build_id)
        fputs("  found no file with its build id\n", stderr);
    else
        fputs("  it has no build id to prove a file by; link it with --build-id\n", stderr);
    if (outcome->is_misplaced)
        fputs("  its mapping in the profile fits neither that file nor its code\n", stderr);
    if (outcome->fetch_failure)
        say("  debuginfod failed: ", strerror(-outcome->fetch_failure), "\n");
    fprintf(stderr, "  %zu of %zu addresses named, %zu with lines; %zu improved\n", outcome->named,
            outcome->total, outcome->with_lines, outcome->improved);

    findings->improved += outcome->improved;
    if (outcome->needs_dwarf && module->build_id)
        *array_push(&findings->missing) = outcome->module;
}

static void tell_missing(const struct findings *findings, const struct request *request)
{
    if (findings->missing.count)
        fprintf(stderr, "\nDebug files are still missing for these build ids; try --debug-dir%s:\n",
                request->uses_debuginfod ? "" : " or --debuginfod");
    array_for_each (index, &findings->missing) {
        const struct profile_module *module = &findings->profile->modules.items[*index];
        say("  ", profile_text(findings->profile, module->build_id), "");
        say("  ", profile_text(findings->profile, module->path), "\n");
    }
}

static bool is_recording_file(const char *path)
{
    struct stat status;
    char start[64];

    if (strcmp(path, "-") == 0 || stat(path, &status) < 0 || !S_ISREG(status.st_mode))
        return false;
    FILE *stream = fopen(path, "re");
    if (!stream)
        return false;

    size_t size = fread(start, 1, sizeof start, stream);
    fclose(stream);
    return recording_recognise(start, size);
}

// A file is replaced only by one that holds all that it did.
static int plan_rewrite(const struct input_profile *input, struct outputs *outputs,
                        struct error *error)
{
    outputs->format = &FORMATS[FORMAT_RECORDING];
    if (!is_recording_file(input->path) || !outputs_is_recording(outputs, input->path))
        return error_set(error, EINVAL,
                         "cannot rewrite %s in place: it is not a .heaptap file; give -o FILE",
                         input->path);
    if (input->profile->is_read_in_part)
        return error_set(error, EINVAL,
                         "cannot rewrite %s in place: it is damaged, cut short or still being "
                         "written; give -o FILE",
                         input->path);

    *array_push(&outputs->paths) = input->path;
    outputs->is_rewrite = true;
    return outputs_check(outputs, error);
}

static int symbolize(const struct input_profile *input, struct outputs *outputs,
                     struct error *error)
{
    const struct request *request = (const struct request *)outputs;
    struct symbolizer_options options = {request->debug_folders.items,
                                         request->debug_folders.count};
    struct findings findings = {input->profile};
    bool is_in_place = outputs->paths.count == 0;

    int result = is_in_place ? plan_rewrite(input, outputs, error) : 0;
    if (result == 0 && request->uses_debuginfod)
        result = debuginfod_open(&options.debuginfod, error);
    if (result < 0)
        return result;

    late_naming_run(input->profile, &options, tell_outcome, &findings);
    debuginfod_close(options.debuginfod);
    tell_missing(&findings, request);
    array_free(&findings.missing);

    if (!is_in_place)
        return input_convert(input, outputs, error);
    if (findings.improved)
        result = outputs_write(outputs, input->profile, error);
    if (result == 0)
        say(findings.improved ? "\nRewrote " : "\nFound nothing to add to ", input->path, "\n");
    return result;
}

static int run_symbolize(const struct command *command, int argc, char **argv)
{
    struct request request = {0};
    const struct option_group groups[] = {
        {SEARCH_OPTIONS, &request},
        {OUTPUT_OPTIONS, &request.outputs},
        {0},
    };

    char **operands = options_parse(command, groups, argc, argv);
    int status = input_run(command, operands, &request.outputs, symbolize);
    array_free(&request.debug_folders);
    return status;
}

const struct command SYMBOLIZE_COMMAND = {
    .name = "symbolize",
    .usage = "[OPTIONS] [FILE]",
    .summary = "Add names, files and lines to a profile, from debug files",
    .details = "FILE is a recording or a pprof file; with none, it is the newest .heaptap file\n"
               "here. With no -o, a recording is rewritten in place. Names come only from files\n"
               "with the module's build id, and none that the profile has is lost.\n"
               "\n"
               "Examples:\n"
               "  heaptap symbolize app.heaptap --debug-dir build\n"
               "  heaptap symbolize app.pb.gz --debuginfod -o named.pb.gz\n",
    .run = run_symbolize,
};
