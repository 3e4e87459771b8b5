// `heaptap diff`: compares two profiles, or two moments of one.
#include "daemon/analysis/verdicts/diff.h"

#include <errno.h>

#include "daemon/cli/commands/commands.h"
#include "daemon/cli/support/input.h"
#include "daemon/cli/support/progress.h"
#include "daemon/profile/heap_names.h"
#include "daemon/profile/nameless.h"
#include "daemon/report/formats.h"

static const struct option_spec DIFF_OPTIONS[] = {
    {"output", 'o', "FILE", option_texts, offsetof(struct outputs, paths),
     "write FILE as .txt, .html or .svg; - is standard\n"
     "output; may be repeated"},
    {"format", 0, "FORMAT", option_format, offsetof(struct outputs, format),
     "the format of an output with no such extension:\n"
     "text, html or svg"},
    {"top", 0, "N", option_count, offsetof(struct outputs, query.top),
     "the rows in each table of the text (default: 10)"},
    {0},
};

struct side {
    const char *operand;
    struct input_profile input;
    struct query query; // the lists are shared with the outputs' query
    struct selection selection;
};

static int check_outputs(const struct outputs *outputs, struct error *error)
{
    array_for_each (path, &outputs->paths) {
        const struct format *format = outputs_format_of(outputs, *path);
        if (!format || !format->write_diff)
            return error_set(error, EINVAL,
                             "cannot write %s: a diff is text, html or svg; end the name with "
                             ".txt, .html or .svg",
                             *path);
    }
    return outputs_check(outputs, error);
}

static int select_side(struct side *side, struct error *error)
{
    struct error cause;

    selection_free(&side->selection);
    int result = selection_make(&side->selection, side->input.profile, &side->query, &cause);
    return result < 0 ? error_set(error, -result, "%s: %s", side->operand, cause.text) : 0;
}

static int select_both(struct side *before, struct side *after, struct error *error)
{
    struct error second_error;
    int first = select_side(before, error);
    int second = select_side(after, first < 0 ? &second_error : error);

    // A heap that only one side has is a change like any other.
    if (first == -ENOENT && second == 0 && before->selection.processes.count)
        return 0;
    if (second == -ENOENT && first == 0 && after->selection.processes.count)
        return 0;
    return first < 0 ? first : second;
}

// Against an account that has only its parts, every owner would seem to be new.
static int select_derived(struct side *before, struct side *after, struct error *error)
{
    int result = select_side(before, error);

    if (result == 0)
        result = select_side(after, error);
    if (result < 0 || !selection_is_resident(&after->selection) ||
        before->selection.derived->choice.has_owners == after->selection.derived->choice.has_owners)
        return result;

    struct side *fuller = before->selection.derived->choice.has_owners ? before : after;
    fuller->query.wants_no_owners = true;
    return select_side(fuller, error);
}

// Each side has its own usual metric. If they differ, this takes one that both have.
static int select_alike(struct side *before, struct side *after, struct error *error)
{
    int result = select_both(before, after, error);
    if (result < 0 || before->selection.metric == after->selection.metric)
        return result;

    for (enum metric metric = METRIC_LIVE; metric < METRIC_COUNT; metric++) {
        if (selection_has(&before->selection, metric) && selection_has(&after->selection, metric)) {
            before->query.has_metric = after->query.has_metric = true;
            before->query.metric = after->query.metric = metric;
            return select_both(before, after, error);
        }
    }
    return error_set(error, EINVAL, "%s and %s have no metric in common; record them alike",
                     before->operand, after->operand);
}

static void compare_with(struct side *side, const struct side *other)
{
    side->query.is_compared = side->input.profile == other->input.profile &&
                              other->query.moment == MOMENT_SNAPSHOT &&
                              side->query.moment != MOMENT_SNAPSHOT;
    if (side->query.is_compared)
        side->query.compared_time =
            other->input.profile->snapshots.items[other->query.snapshot].time;
}

static bool has_total(const struct profile *profile)
{
    array_for_each (heap, &profile->heaps)
        if (heap_is_total(profile_text(profile, heap->name)))
            return true;
    return false;
}

static int compare(struct side *before, struct side *after, const struct outputs *outputs,
                   struct error *error)
{
    nameless_make_alike(before->input.profile, after->input.profile);
    compare_with(before, after);
    compare_with(after, before);
    input_choose_metric(&before->input, &after->query);
    input_choose_metric(&after->input, &after->query);
    before->query.derivation = after->query.derivation;
    before->query.with_totals = after->query.with_totals =
        has_total(before->input.profile) && has_total(after->input.profile);
    int result = input_spare(&before->input, outputs, error);
    if (result == 0)
        result = input_spare(&after->input, outputs, error);
    if (result == 0)
        result = (after->query.derivation ? select_derived : select_alike)(before, after, error);
    if (result < 0)
        return result;

    for (size_t i = 0; i < outputs->paths.count && result == 0; i++) {
        const char *path = outputs->paths.items[i];
        struct diff diff = {&before->selection, &after->selection, before->operand, after->operand};

        progress_begin("comparing with", before->operand);
        diff_make(&diff);
        progress_end();
        result = outputs_write_diff(outputs, path, &diff, error);
        diff_free(&diff);
    }
    return result;
}

static int run_diff(const struct command *command, int argc, char **argv)
{
    struct outputs outputs = {.shows_progress = true};
    const struct option_group groups[] = {
        {DIFF_OPTIONS, &outputs},
        {VIEW_OPTIONS, &outputs},
        {INPUT_OPTIONS, &outputs.query},
        {0},
    };
    struct error error;

    char **operands = options_parse(command, groups, argc, argv);
    if (!operands[0] || !operands[1] || operands[2])
        options_refuse(command, "name two profiles, such as OLD NEW or FILE@10s FILE@end");
    if (outputs.paths.count == 0)
        *array_push(&outputs.paths) = "-";

    outputs.query.with_totals = true;
    struct side before = {operands[0], .query = outputs.query};
    struct side after = {operands[1], .query = outputs.query};
    int result = check_outputs(&outputs, &error);
    if (result == 0)
        result = input_load(&before.input, NULL, before.operand, &before.query, &error);
    if (result == 0)
        result = input_load(&after.input, &before.input, after.operand, &after.query, &error);
    if (result == 0)
        result = compare(&before, &after, &outputs, &error);

    selection_free(&before.selection);
    selection_free(&after.selection);
    if (after.input.profile != before.input.profile)
        profile_destroy(after.input.profile);
    profile_destroy(before.input.profile);
    free(before.input.path);
    free(after.input.path);
    outputs_free(&outputs);
    return result < 0 ? command_fail(command, &error) : 0;
}

const struct command DIFF_COMMAND = {
    .name = "diff",
    .usage = "[OPTIONS] OLD[@MOMENT] NEW[@MOMENT]",
    .summary = "Show what grew and shrank between two profiles or moments",
    .details = "OLD and NEW are recordings, or any other profiles that 'heaptap report' reads.\n"
               "FILE@90s picks the snapshot nearest to a time, FILE@NAME a named one, and\n"
               "FILE@end the end. Calls are matched by function and file, so the program may\n"
               "have been rebuilt. A change that lies within the sampling error is marked\n"
               "with ~, and is grey in a flamegraph.\n"
               "\n"
               "Examples:\n"
               "  heaptap diff old.heaptap new.heaptap      how the peak changed\n"
               "  heaptap diff app.heaptap@10s app.heaptap@end -o growth.html\n"
               "  heaptap diff app.heaptap@warm app.heaptap@end --metric resident\n",
    .run = run_diff,
};
