// `heaptap check`: a gate for CI.
#include <errno.h>
#include <math.h>
#include <string.h>

#include "daemon/base/output_file.h"
#include "daemon/base/units.h"
#include "daemon/check/gate.h"
#include "daemon/cli/commands/commands.h"
#include "daemon/cli/support/input.h"
#include "daemon/cli/support/listing.h"

enum { USUAL_ROWS = 5 };

struct check {
    struct limits limits;
    const char *baseline_path, *new_baseline_path;
    text_list suppression_paths;
    struct leak_rules rules;
    bool as_json;
    struct outputs outputs; // only its query
    struct baseline baseline;
};

static bool parse_percent(const char *text, double *percent)
{
    char *end;

    *percent = strtod(text, &end);
    return end > text && strcmp(end + strspn(end, " "), "%") == 0 && isfinite(*percent) &&
           *percent >= 0;
}

static int parse_limit(void *field, const char *value, struct error *error)
{
    struct limit *limit = field;
    const char *text = value + strspn(value, " ");
    bool is_rise = *text == '+';
    uint64_t bytes;

    // A bare 5% might mean a twentieth of the baseline.
    if (is_rise && parse_percent(text + 1, &limit->amount))
        limit->kind = LIMIT_RISE_PERCENT;
    else if (units_parse_bytes(text + is_rise, &bytes, error) == 0)
        *limit = (struct limit){is_rise ? LIMIT_RISE_BYTES : LIMIT_SIZE, (double)bytes};
    else
        return error_set(
            error, EINVAL,
            "'%s' is not a limit; try a size such as 64M, or a rise such as +5%% or +1M", value);
    return 0;
}

static const struct option_spec CHECK_OPTIONS[] = {
    {"max-peak", 0, "LIMIT", parse_limit, offsetof(struct check, limits.of_heaps[FIGURE_PEAK]),
     "the most that may be live at once"},
    {"max-leaked", 0, "LIMIT", parse_limit, offsetof(struct check, limits.of_heaps[FIGURE_LEAKED]),
     "the most that may be unreachable; in a heap that was\n"
     "not searched for leaks, the most that is never freed"},
    {"max-live-at-exit", 0, "LIMIT", parse_limit,
     offsetof(struct check, limits.of_heaps[FIGURE_LIVE_AT_EXIT]),
     "the most that may be live when a process exits"},
    {"max-allocated", 0, "LIMIT", parse_limit,
     offsetof(struct check, limits.of_heaps[FIGURE_ALLOCATED]),
     "the most that may be allocated, freed or not"},
    {"max-resident", 0, "LIMIT", parse_limit, offsetof(struct check, limits.resident),
     "the highest RSS that a process may have, apart\n"
     "from heaptap's own share"},
    {"baseline", 0, "FILE", option_text, offsetof(struct check, baseline_path),
     "what a rise is measured from: a recording, or a\n"
     "file from --write-baseline"},
    {"write-baseline", 0, "FILE", option_text, offsetof(struct check, new_baseline_path),
     "if the check passes, save its figures as JSON"},
    {"suppressions", 0, "FILE", option_texts, offsetof(struct check, suppression_paths),
     "leak:PATTERN lines, as for LeakSanitizer, of stacks\n"
     "that do not count as leaked; may be repeated"},
    {"count-runtime", 0, NULL, option_flag, offsetof(struct check, rules.counts_runtime_blocks),
     "count what the C and C++ runtimes keep until exit"},
    {"exclude-process", 0, "GLOB", option_texts,
     offsetof(struct check, outputs.query.excluded_processes),
     "do not judge processes of this name, nor mind that\n"
     "they are missing; may be repeated"},
    {"top", 0, "N", option_count, offsetof(struct check, outputs.query.top),
     "the stacks to show for each failure (default: 5)"},
    {"json", 0, NULL, option_flag, offsetof(struct check, as_json), "print JSON"},
    {0},
};

// Returns whether the limit is a rise.
static bool check_rise(const struct command *command, const struct check *check,
                       const struct limit *limit, const char *name)
{
    bool is_rise = limit->kind == LIMIT_RISE_BYTES || limit->kind == LIMIT_RISE_PERCENT;

    if (is_rise && !check->baseline_path)
        options_refuse(command, "--max-%s is a rise, which needs --baseline FILE", name);
    return is_rise;
}

static enum resident_interest interest_of(const struct limits *limits)
{
    if (limits->resident.kind == LIMIT_NONE)
        return RESIDENT_IGNORED;
    for (enum figure figure = 0; figure < FIGURE_COUNT; figure++)
        if (limits->of_heaps[figure].kind != LIMIT_NONE)
            return RESIDENT_TOO;
    return RESIDENT_ALONE;
}

static void refuse_misuse(const struct command *command, const struct check *check, char **operands)
{
    bool has_rise = false;

    if (!operands[0])
        options_refuse(command, "name the profile to check");
    if (operands[1])
        options_refuse(command, "'%s' is one file too many", operands[1]);

    for (enum figure figure = 0; figure < FIGURE_COUNT; figure++)
        has_rise |=
            check_rise(command, check, &check->limits.of_heaps[figure],
                       figure == FIGURE_LIVE_AT_EXIT ? "live-at-exit" : figure_name(figure));
    has_rise |= check_rise(command, check, &check->limits.resident, "resident");
    if (check->baseline_path && !has_rise)
        options_refuse(command, "--baseline needs a limit that is a rise, such as --max-peak +5%%");
}

static int read_inputs(struct check *check, const char *operand, struct input_profile *input,
                       struct error *error)
{
    const char *destination = check->new_baseline_path;
    int result = destination ? output_file_check(destination, error) : 0;

    array_for_each (path, &check->suppression_paths)
        if (result == 0)
            result = suppressions_read(&check->rules.suppressions, *path, error);
    if (result == 0)
        result = input_load(input, NULL, operand, &check->outputs.query, error);
    if (result == 0 && destination)
        result = input_spare(input, &(struct outputs){.paths = {&destination, 1}}, error);
    if (result == 0 && check->baseline_path)
        result = baseline_load(&check->baseline, check->baseline_path, &check->outputs.query,
                               &check->rules, interest_of(&check->limits), error);
    return result;
}

// Returns the verdict, or a negative errno.
static int check_profile(const struct check *check, const struct profile *profile,
                         struct error *error)
{
    const struct query *query = &check->outputs.query;
    const char *destination = check->new_baseline_path;
    struct measurements measurements;
    struct gate gate = {0};

    int result = measurements_make(&measurements, profile, query, &check->rules,
                                   interest_of(&check->limits), error);
    if (result == 0)
        gate_judge(&gate, &measurements, &check->limits, &check->baseline);
    if (result == 0 && destination && gate.verdict == VERDICT_PASS)
        result = baseline_save(&measurements, destination, error);

    if (result == 0) {
        FILE *stream = destination && strcmp(destination, "-") == 0 ? stderr : stdout;
        size_t rows = query->top ? query->top : USUAL_ROWS;
        (check->as_json ? verdict_json_write : verdict_text_write)(stream, &gate, rows);
        result = (int)gate.verdict;
    }
    gate_free(&gate);
    measurements_free(&measurements);
    return result;
}

static int run_check(const struct command *command, int argc, char **argv)
{
    struct check check = {0};
    const struct option_group groups[] = {
        {CHECK_OPTIONS, &check},
        {INPUT_OPTIONS, &check.outputs.query},
        {0},
    };
    struct input_profile input = {0};
    struct error error;

    char **operands = options_parse(command, groups, argc, argv);
    refuse_misuse(command, &check, operands);

    int result = read_inputs(&check, operands[0], &input, &error);
    if (result == 0)
        result = check_profile(&check, input.profile, &error);

    profile_destroy(input.profile);
    free(input.path);
    baseline_free(&check.baseline);
    suppressions_free(&check.rules.suppressions);
    array_free(&check.suppression_paths);
    outputs_free(&check.outputs);
    if (result < 0)
        return command_fail(command, &error);

    int status = listing_finish(command);
    return status ? status : result;
}

const struct command CHECK_COMMAND = {
    .name = "check",
    .usage = "[OPTIONS] FILE",
    .summary = "Fail a build that leaks or uses too much memory",
    .details = "A LIMIT is a size such as 64M or, with --baseline, a rise such as +5% or +1M. It\n"
               "applies to each heap of each process, and --max-resident to each process.\n"
               "Misuse that a heap's checks caught fails with or without limits.\n"
               "\n"
               "It exits with 0 for a pass, 1 for a failure, and 2 for an error or no verdict,\n"
               "as when the sampling error straddles a limit, or heaptap did not see all of\n"
               "the run. Record with -i 1 for exact figures, and a search for leaks.\n"
               "\n"
               "Examples:\n"
               "  heaptap record -i 1 -o test.heaptap -- ./run-tests\n"
               "  heaptap check test.heaptap --max-leaked 0 --suppressions lsan.supp\n"
               "  heaptap check test.heaptap --write-baseline heap.json\n"
               "  heaptap check test.heaptap --baseline heap.json --max-peak +5%\n",
    .run = run_check,
};
