#include "daemon/cli/support/outputs.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "daemon/analysis/verdicts/notices.h"
#include "daemon/base/output_file.h"
#include "daemon/cli/support/progress.h"
#include "daemon/report/formats.h"

int option_format(void *field, const char *value, struct error *error)
{
    const struct format **format = field;

    *format = format_named(value);
    if (*format)
        return 0;

    char *names = formats_list(false);
    int result = error_set(error, EINVAL, "'%s' is not one of %s", value, names);
    free(names);
    return result;
}

static int parse_metric(void *field, const char *value, struct error *error)
{
    struct query *query = field;

    query->has_metric = false;
    for (query->derivation = DERIVED_COUNT - 1; query->derivation; query->derivation--)
        if (strcmp(value, derivation_name(query->derivation)) == 0)
            return 0;

    for (query->metric = 0; query->metric < METRIC_COUNT; query->metric++) {
        query->has_metric = strcmp(value, metric_name(query->metric)) == 0;
        if (query->has_metric)
            return 0;
    }
    return error_set(error, EINVAL,
                     "'%s' is not one of live, peak, allocated, resident, leaked or held", value);
}

const struct option_spec OUTPUT_OPTIONS[] = {
    {"output", 'o', "FILE", option_texts, offsetof(struct outputs, paths),
     "write FILE in the format that its extension names:\n"
     ".heaptap, .html, .svg, .txt, .folded, .json,\n"
     ".pb.gz (pprof) or .pftrace (Perfetto); - is\n"
     "standard output; may be repeated"},
    {"format", 0, "FORMAT", option_format, offsetof(struct outputs, format),
     "the format of an output with no such extension:\n"
     "heaptap, html, svg, text, folded, json, pprof or\n"
     "perfetto"},
    {"metric", 0, "METRIC", parse_metric, offsetof(struct outputs, query),
     "live, peak, allocated, resident, leaked or held\n"
     "(default: the peak of a finished run, otherwise\n"
     "what is live)"},
    {"blocks", 0, NULL, option_flag, offsetof(struct outputs, query.in_blocks),
     "count blocks instead of bytes"},
    {"all-frames", 0, NULL, option_flag, offsetof(struct outputs, query.keeps_all_frames),
     "take the innermost frame for a site, even if it is\n"
     "a library's or an allocator wrapper's"},
    {"alloc-fn", 0, "GLOB", option_texts, offsetof(struct outputs, query.wrappers),
     "charge all that a function allocates to its caller,\n"
     "as is done for operator new, xmalloc and the like;\n"
     "may be repeated; pprof files keep whole stacks"},
    {0},
};

const struct option_spec *const VIEW_OPTIONS = &OUTPUT_OPTIONS[2];

const struct format *outputs_format_of(const struct outputs *outputs, const char *path)
{
    const struct format *format = format_of_path(path);

    if (format || outputs->format)
        return format ? format : outputs->format;
    return strcmp(path, "-") == 0 ? &FORMATS[FORMAT_TEXT] : NULL;
}

bool outputs_is_recording(const struct outputs *outputs, const char *path)
{
    return outputs_format_of(outputs, path) == &FORMATS[FORMAT_RECORDING];
}

static int check_format(const struct outputs *outputs, const char *path, struct error *error)
{
    const struct format *format = outputs_format_of(outputs, path);
    const struct query *query = &outputs->query;
    bool is_part = query->heaps.count || query->pids.count || query_filters_sites(query) ||
                   query->patterns[FILTER_HIDE].count || query->moment == MOMENT_SNAPSHOT;

    if (!format) {
        char *extensions = formats_list(true);
        int result = error_set(
            error, EINVAL, "cannot tell the format of %s: end its name with %s, or give --format",
            path, extensions);
        free(extensions);
        return result;
    }
    if (format->is_binary && strcmp(path, "-") == 0 && isatty(STDOUT_FILENO))
        return error_set(error, EINVAL,
                         "the %s format is not for a terminal; redirect it, or give -o FILE%s",
                         format->name, format->extension);
    if (is_part && outputs_is_recording(outputs, path))
        return error_set(error, EINVAL,
                         "cannot write %s: a recording holds every heap and moment; for a part of "
                         "one, write a .pb.gz file",
                         path);
    return 0;
}

int outputs_check(const struct outputs *outputs, struct error *error)
{
    if (selection_check_query(&outputs->query, error) < 0)
        return -EINVAL;
    array_for_each (path, &outputs->paths) {
        int result = check_format(outputs, *path, error);
        if (result == 0)
            result = output_file_check(*path, error);
        if (result < 0)
            return result;
    }
    return 0;
}

// Text for a terminal or a pager is held back until the progress line has gone.
static void show_progress(const struct outputs *outputs, const char *path, FILE *stream)
{
    static char held[1 << 20];

    if (strcmp(path, "-") != 0)
        progress_begin("writing", path);
    else if (outputs_format_of(outputs, path) == &FORMATS[FORMAT_TEXT] &&
             setvbuf(stream, held, _IOFBF, sizeof held) == 0)
        progress_begin("preparing", "the report");
}

static enum output_access readers_of(const struct outputs *outputs, const char *path)
{
    if (!outputs_is_recording(outputs, path))
        return OUTPUT_ORDINARY;
    return outputs->is_rewrite ? OUTPUT_REWRITE : OUTPUT_PRIVATE;
}

// Writes the diff if there is one, and otherwise the selection.
static int write_file(const struct outputs *outputs, const char *path,
                      const struct selection *selection, const struct diff *diff,
                      struct error *error)
{
    const struct format *format = outputs_format_of(outputs, path);
    struct output_file file;

    int result = output_file_open(&file, path, readers_of(outputs, path), error);
    if (result < 0)
        return result;

    if (outputs->shows_progress)
        show_progress(outputs, path, file.stream);
    result = diff ? format->write_diff(file.stream, diff) : format->write(file.stream, selection);
    progress_end();
    if (result == 0)
        return output_file_commit(&file, error);

    error_set(error, -result, "cannot write %s: %m", file.path);
    output_file_discard(&file);
    return result;
}

int outputs_write_diff(const struct outputs *outputs, const char *path, const struct diff *diff,
                       struct error *error)
{
    return write_file(outputs, path, NULL, diff, error);
}

// A file that has no room for words would seem to say that nothing leaked.
static void warn_of_unknown_leaks(const struct format *format, const struct selection *selection)
{
    if (!selection->derived ||
        (format != &FORMATS[FORMAT_FOLDED] && format != &FORMATS[FORMAT_PERFETTO]))
        return;

    notice_list notices = notices_of_derivation(selection);
    array_for_each (notice, &notices)
        if (notice->is_loss)
            error_print("warning: %s", notice->text);
    notices_free(&notices);
}

int outputs_write_one(const struct outputs *outputs, const char *path,
                      const struct profile *profile, struct error *error)
{
    struct query query = outputs->query;
    struct selection selection;

    int result = check_format(outputs, path, error);
    if (result < 0)
        return result;

    // The formats that have diffs are those that people read.
    query.with_totals = outputs_format_of(outputs, path)->write_diff != NULL;

    // A recording holds every metric.
    if (outputs_is_recording(outputs, path))
        query.derivation = DERIVED_NONE;
    result = selection_make(&selection, profile, &query, error);
    if (result == 0)
        result = write_file(outputs, path, &selection, NULL, error);
    if (result == 0)
        warn_of_unknown_leaks(outputs_format_of(outputs, path), &selection);
    selection_free(&selection);
    return result;
}

int outputs_write(const struct outputs *outputs, const struct profile *profile, struct error *error)
{
    int first_failure = 0;
    struct error later;

    array_for_each (path, &outputs->paths) {
        int result = outputs_write_one(outputs, *path, profile, first_failure ? &later : error);
        first_failure = first_failure ? first_failure : result;
    }
    return first_failure;
}

void outputs_free(struct outputs *outputs)
{
    array_free(&outputs->paths);
    array_free(&outputs->query.heaps);
    array_free(&outputs->query.threads);
    array_free(&outputs->query.tags);
    array_free(&outputs->query.pids);
    array_free(&outputs->query.excluded_processes);
    array_free(&outputs->query.wrappers);
    for (enum stack_filter filter = 0; filter < FILTER_COUNT; filter++)
        array_free(&outputs->query.patterns[filter]);
}
