#include "daemon/check/baseline.h"

#include <errno.h>
#include <jansson.h>
#include <math.h>
#include <string.h>
#include <sys/stat.h>

#include "daemon/base/escape.h"
#include "daemon/base/output_file.h"
#include "daemon/base/text_file.h"
#include "daemon/base/units.h"
#include "daemon/profile/load.h"

// In version 1, "leaked" is what was never freed, and there is no "live_at_exit".
enum { BASELINE_VERSION = 2 };

static const char FORMAT[] = "heaptap-baseline";
static const char REMEDY[] = "correct it, or make it again with --write-baseline";

// The entry with those names, if there is exactly one. A process that is NULL stands for any.
static struct baseline_entry *find_only(const struct baseline *baseline, const char *heap,
                                        const char *process)
{
    struct baseline_entry *found = NULL;

    array_for_each (entry, &baseline->entries) {
        if (strcmp(entry->heap, heap) != 0 || (process && strcmp(entry->process, process) != 0))
            continue;
        if (found)
            return NULL;
        found = entry;
    }
    return found;
}

const struct baseline_entry *baseline_find(const struct baseline *baseline,
                                           const struct baseline *current, const char *heap,
                                           const char *process)
{
    char *heap_key = escape_copy(ESCAPE_TERMINAL, heap);
    char *process_key = escape_copy(ESCAPE_TERMINAL, process);
    const struct baseline_entry *entry = find_only(baseline, heap_key, process_key);

    if (!entry && find_only(current, heap_key, NULL))
        entry = find_only(baseline, heap_key, NULL);
    free(heap_key);
    free(process_key);
    return entry;
}

static struct baseline_entry *entry_for(struct baseline *baseline, const char *heap,
                                        const char *process)
{
    struct baseline_entry key = {escape_copy(ESCAPE_TERMINAL, heap),
                                 escape_copy(ESCAPE_TERMINAL, process)};
    struct baseline_entry *entry = find_only(baseline, key.heap, key.process);

    if (entry) {
        free(key.heap);
        free(key.process);
        return entry;
    }
    entry = array_push(&baseline->entries);
    *entry = key;
    entry->is_searched = true;
    return entry;
}

// The order is by name, so that a file that is written again differs only where the figures do.
static int compare_entries(const void *left, const void *right)
{
    const struct baseline_entry *first = left;
    const struct baseline_entry *second = right;
    int order = strcmp(first->heap, second->heap);

    return order ? order : strcmp(first->process, second->process);
}

static void raise_to(struct baseline_entry *entry, enum figure figure,
                     const struct measure *measure)
{
    const struct estimate *part = &measure->estimate;
    struct estimate *highest = &entry->of[figure];

    if (measure->problem || measure->is_skipped)
        return;
    entry->has[figure] = true;
    *highest = (struct estimate){fmax(highest->bytes, part->bytes), fmax(highest->low, part->low),
                                 fmax(highest->high, part->high)};
}

static void copy_figure(struct baseline_entry *entry, enum figure to, enum figure from)
{
    entry->has[to] = entry->has[from];
    entry->of[to] = entry->of[from];
}

void baseline_from(struct baseline *baseline, const struct measurements *measurements)
{
    array_for_each (row, &measurements->parts) {
        struct baseline_entry *entry =
            entry_for(baseline, row->heap->name,
                      profile_text(measurements->profile, row->part->process->name));

        for (enum figure figure = 0; figure < FIGURE_COUNT; figure++)
            raise_to(entry, figure, &row->of[figure]);
        entry->is_searched &= row->of[FIGURE_LEAKED].is_skipped ||
                              (row->scan && !row->scan->doubt && !scan_is_outdated(row));
    }
    array_for_each (entry, &baseline->entries)
        if (!entry->is_searched)
            copy_figure(entry, FIGURE_LEAKED, FIGURE_LIVE_AT_EXIT);
    array_for_each (row, &measurements->processes)
        raise_to(entry_for(baseline, BASELINE_WHOLE_PROCESS,
                           profile_text(measurements->profile, row->process->name)),
                 FIGURE_PEAK, &row->resident);
    if (baseline->entries.count)
        qsort(baseline->entries.items, baseline->entries.count, sizeof(struct baseline_entry),
              compare_entries);
}

// A person who edits the file may write "1.5M".
static bool read_size(const json_t *value, double *bytes)
{
    struct error ignored;
    uint64_t size;

    if (json_is_string(value) && units_parse_bytes(json_string_value(value), &size, &ignored) == 0)
        *bytes = (double)size;
    else
        *bytes = json_is_number(value) ? json_number_value(value) : -1;
    return *bytes >= 0;
}

static bool read_estimate(const json_t *value, struct estimate *estimate)
{
    bool is_range = json_is_object(value);

    return read_size(is_range ? json_object_get(value, "bytes") : value, &estimate->bytes) &&
           read_size(is_range ? json_object_get(value, "low") : value, &estimate->low) &&
           read_size(is_range ? json_object_get(value, "high") : value, &estimate->high) &&
           estimate->low <= estimate->bytes && estimate->bytes <= estimate->high;
}

static int read_entry(struct baseline *baseline, const json_t *object, double version,
                      const char *path, struct error *error)
{
    const char *heap = json_string_value(json_object_get(object, "heap"));
    const char *process = json_string_value(json_object_get(object, "process"));
    size_t count = baseline->entries.count;

    if (!heap || !process)
        return error_set(error, EINVAL, "%s: entry %zu needs a \"heap\" and a \"process\"; %s",
                         path, count + 1, REMEDY);
    struct baseline_entry *entry = entry_for(baseline, heap, process);
    if (baseline->entries.count == count)
        return error_set(error, EINVAL, "%s: entry %zu repeats %s in %s; %s", path, count + 1, heap,
                         process, REMEDY);

    for (enum figure figure = 0; figure < FIGURE_COUNT; figure++) {
        const json_t *value = json_object_get(object, figure_name(figure));
        entry->has[figure] = value && !json_is_null(value);
        if (entry->has[figure] && !read_estimate(value, &entry->of[figure]))
            return error_set(error, EINVAL, "%s: \"%s\" in entry %zu is not a size; %s", path,
                             figure_name(figure), count + 1, REMEDY);
    }

    const json_t *searched = json_object_get(object, "searched");
    if (searched && !json_is_boolean(searched))
        return error_set(error, EINVAL, "%s: \"searched\" in entry %zu is not true or false; %s",
                         path, count + 1, REMEDY);
    entry->is_searched = version > 1 && !json_is_false(searched);
    if (!entry->is_searched && !entry->has[FIGURE_LIVE_AT_EXIT])
        copy_figure(entry, FIGURE_LIVE_AT_EXIT, FIGURE_LEAKED);
    return 0;
}

static int read_resident(struct baseline *baseline, const json_t *list, const char *path,
                         struct error *error)
{
    if (list && !json_is_array(list))
        return error_set(error, EINVAL, "%s: \"resident\" is not a list; %s", path, REMEDY);

    for (size_t i = 0; i < json_array_size(list); i++) {
        const json_t *object = json_array_get(list, i);
        const char *process = json_string_value(json_object_get(object, "process"));
        struct baseline_entry *entry =
            process ? entry_for(baseline, BASELINE_WHOLE_PROCESS, process) : NULL;

        if (!entry || entry->has[FIGURE_PEAK] ||
            !read_estimate(json_object_get(object, "peak"), &entry->of[FIGURE_PEAK]))
            return error_set(error, EINVAL,
                             "%s: entry %zu of \"resident\" needs a \"process\" of its own, and a "
                             "size as its \"peak\"; %s",
                             path, i + 1, REMEDY);
        entry->has[FIGURE_PEAK] = true;
    }
    return 0;
}

static int read_document(struct baseline *baseline, const json_t *document, const char *path,
                         struct error *error)
{
    const char *format = json_string_value(json_object_get(document, "format"));
    const json_t *entries = json_object_get(document, "heaps");
    double version = 0;

    if (!format || strcmp(format, FORMAT) != 0)
        return error_set(error, EINVAL, "%s is not a baseline; make one with --write-baseline",
                         path);
    if (read_size(json_object_get(document, "version"), &version) && version > BASELINE_VERSION)
        return error_set(error, ENOTSUP,
                         "the baseline %s has format version %.0f, and this heaptap reads up to "
                         "version %d; upgrade heaptap",
                         path, version, BASELINE_VERSION);
    if ((version != 1 && version != BASELINE_VERSION) || !json_is_array(entries))
        return error_set(error, EINVAL,
                         "%s needs a \"version\" of 1 or 2 and a list of \"heaps\"; %s", path,
                         REMEDY);

    int result = 0;
    for (size_t i = 0; i < json_array_size(entries) && result == 0; i++)
        result = read_entry(baseline, json_array_get(entries, i), version, path, error);
    if (result == 0)
        result = read_resident(baseline, json_object_get(document, "resident"), path, error);
    return result;
}

static int read_json(struct baseline *baseline, const char *text, const char *path,
                     struct error *error)
{
    json_error_t problem;
    json_t *document = json_loads(text, JSON_REJECT_DUPLICATES | JSON_DECODE_INT_AS_REAL, &problem);

    if (!document)
        return error_set(error, EINVAL, "%s, line %d: %s; %s", path, problem.line, problem.text,
                         REMEDY);
    int result = read_document(baseline, document, path, error);
    json_decref(document);
    return result;
}

static int measure_profile(struct baseline *baseline, const struct profile *profile,
                           struct query query, const struct leak_rules *rules,
                           enum resident_interest interest, struct error *error)
{
    struct measurements measurements;

    query.pids.count = 0;
    query.moment = MOMENT_WHOLE_RUN;
    int result = measurements_make(&measurements, profile, &query, rules, interest, error);
    if (result == 0 && measurements.problems.count)
        result = error_set(error, EINVAL, "%s", measurements.problems.items[0].text);
    if (result == 0)
        baseline_from(baseline, &measurements);
    measurements_free(&measurements);
    return result;
}

// `*error` already says why the file is no profile, unless it is a pipe.
static int load_json(struct baseline *baseline, const char *path, int profile_result,
                     struct error *error)
{
    struct error cause;
    char *text = NULL;

    int result = text_file_read(path, &text, profile_result == 0 ? error : &cause);
    if (result == 0)
        result = read_json(baseline, text, path, error);
    else if (result == -EILSEQ && profile_result < 0)
        error_set(error, EILSEQ, "%s; if it is a JSON baseline, save it as UTF-8", error->text);
    free(text);
    return result;
}

int baseline_load(struct baseline *baseline, const char *path, const struct query *query,
                  const struct leak_rules *rules, enum resident_interest interest,
                  struct error *error)
{
    struct profile *profile = NULL;
    struct error cause;
    struct stat status;

    // A pipe can be read only once, and is taken to be JSON.
    bool is_pipe = stat(path, &status) == 0 && S_ISFIFO(status.st_mode);
    int result = is_pipe ? 0 : profile_load(path, &profile, error);
    if (!profile)
        return load_json(baseline, path, result, error);

    if ((result = measure_profile(baseline, profile, *query, rules, interest, &cause)) < 0)
        error_set(error, -result, "cannot use %s as a baseline: %s", path, cause.text);
    profile_destroy(profile);
    return result;
}

static void put_figure(struct json_writer *json, const char *key, const struct estimate *estimate)
{
    struct estimate whole = {trunc(fmin(estimate->bytes, 0x1p62)),
                             trunc(fmin(estimate->low, 0x1p62)),
                             trunc(fmin(estimate->high, 0x1p62))};

    if (whole.low == whole.high)
        json_put_number(json, key, whole.bytes);
    else
        estimate_put(json, key, &whole);
}

static void put_entries(struct json_writer *json, const struct baseline *baseline,
                        bool of_processes)
{
    json_open(json, of_processes ? "resident" : "heaps", '[');
    array_for_each (entry, &baseline->entries) {
        bool is_whole = strcmp(entry->heap, BASELINE_WHOLE_PROCESS) == 0;
        if (is_whole != of_processes || (is_whole && !entry->has[FIGURE_PEAK]))
            continue;

        json_open(json, NULL, '{');
        if (!is_whole)
            json_put_text(json, "heap", entry->heap);
        json_put_text(json, "process", entry->process);
        for (enum figure figure = 0; figure < FIGURE_COUNT; figure++)
            if (entry->has[figure])
                put_figure(json, figure_name(figure), &entry->of[figure]);
        if (entry->has[FIGURE_LEAKED])
            json_put_flag(json, "searched", entry->is_searched);
        json_close(json, '}');
    }
    json_close(json, ']');
}

int baseline_save(const struct measurements *measurements, const char *path, struct error *error)
{
    struct baseline baseline = {0};
    struct output_file file;

    int result = output_file_open(&file, path, OUTPUT_ORDINARY, error);
    if (result < 0)
        return result;

    struct json_writer json = {file.stream};
    baseline_from(&baseline, measurements);
    json_open(&json, NULL, '{');
    json_put_text(&json, "format", FORMAT);
    json_put_whole(&json, "version", BASELINE_VERSION);
    put_entries(&json, &baseline, false);
    if (measurements->processes.count)
        put_entries(&json, &baseline, true);
    json_close(&json, '}');
    baseline_free(&baseline);
    return output_file_commit(&file, error);
}

void baseline_free(struct baseline *baseline)
{
    array_for_each (entry, &baseline->entries) {
        free(entry->heap);
        free(entry->process);
    }
    array_free(&baseline->entries);
}
