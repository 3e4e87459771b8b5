#include "daemon/cli/support/input.h"

#include <dirent.h>
#include <errno.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/text.h"
#include "daemon/analysis/select/numbering.h"
#include "daemon/base/memory.h"
#include "daemon/base/units.h"
#include "daemon/cli/support/progress.h"
#include "daemon/profile/load.h"
#include "daemon/report/formats.h"
#include "daemon/symbols/dumps/dump_naming.h"

static int parse_pid(void *field, const char *value, struct error *error)
{
    struct query *query = field;
    uint64_t pid;

    if (option_count(&pid, value, error) < 0 || pid > INT32_MAX)
        return error_set(error, EINVAL, "'%s' is not a process id", value);
    *array_push(&query->pids) = (uint32_t)pid;
    return 0;
}

const struct option_spec INPUT_OPTIONS[] = {
    {"heap", 0, "GLOB", option_texts, offsetof(struct query, heaps),
     "only the heaps that match; this and the other\n"
     "filters may be repeated"},
    {"pid", 0, "PID", parse_pid, 0, "only this process"},
    {"thread", 0, "GLOB", option_texts, offsetof(struct query, threads),
     "only what threads of this name allocated"},
    {"tag", 0, "GLOB", option_texts, offsetof(struct query, tags), "only blocks with this tag"},
    {"focus", 0, "REGEX", option_texts, offsetof(struct query, patterns[FILTER_FOCUS]),
     "only stacks with a function, file or module that\n"
     "matches"},
    {"ignore", 0, "REGEX", option_texts, offsetof(struct query, patterns[FILTER_IGNORE]),
     "leave out such stacks"},
    {"hide", 0, "REGEX", option_texts, offsetof(struct query, patterns[FILTER_HIDE]),
     "leave out such frames, and charge their callers"},
    {0},
};

static bool is_later(struct timespec first, struct timespec second)
{
    if (first.tv_sec != second.tv_sec)
        return first.tv_sec > second.tv_sec;
    return first.tv_nsec > second.tv_nsec;
}

static int find_newest(struct input_profile *input, struct error *error)
{
    struct timespec newest = {0};
    struct stat status;

    DIR *folder = opendir(".");
    if (!folder)
        return error_set(error, errno, "cannot look for a recording here: %m; name a file");

    for (const struct dirent *entry; (entry = readdir(folder));) {
        bool is_recording = format_of_path(entry->d_name) == &FORMATS[FORMAT_RECORDING] &&
                            stat(entry->d_name, &status) == 0 && S_ISREG(status.st_mode);
        if (is_recording && (!input->path || is_later(status.st_mtim, newest))) {
            free(input->path);
            input->path = memory_copy_text(entry->d_name);
            newest = status.st_mtim;
        }
    }
    closedir(folder);

    if (!input->path)
        return error_set(error, ENOENT,
                         "there is no .heaptap file here; name a profile, or make one with "
                         "'heaptap record -- COMMAND'");
    return 0;
}

// Cuts the moment off the path and returns it. Both may hold an @, so the longest name of a file
// that exists is the path.
static const char *split_moment(char *path)
{
    if (access(path, F_OK) == 0)
        return NULL;

    for (char *at = strchr(path, '\0'); at > path; at--) {
        if (*at != '@')
            continue;
        *at = '\0';
        if (access(path, F_OK) == 0 || strcmp(path, "-") == 0)
            return at + 1;
        *at = '@';
    }
    return NULL;
}

static uint64_t distance(uint64_t first, uint64_t second)
{
    return first > second ? first - second : second - first;
}

// Snapshots are seldom at round times, so a time means the nearest one, or the end.
static void pick_nearest(const struct profile *profile, uint64_t time, struct query *query)
{
    uint64_t least = distance(profile->duration, time);

    query->moment = MOMENT_END;
    for (size_t i = 0; i < profile->snapshots.count; i++) {
        if (distance(profile->snapshots.items[i].time, time) <= least) {
            least = distance(profile->snapshots.items[i].time, time);
            query->moment = MOMENT_SNAPSHOT;
            query->snapshot = i;
        }
    }
}

// heaptap names one when a process ends, and when a heap passes a threshold.
static bool is_automatic(const char *name)
{
    return text_matches("end-[0-9]*", name) || text_matches("above-[0-9]*B", name);
}

static int refuse_name(const char *path, const struct profile *profile, const char *name,
                       struct error *error)
{
    enum { MOST_SUGGESTIONS = 5 };
    struct numbering listed = {0};
    struct error names = {""};

    for (int pass = 0; pass < 2; pass++) {
        struct error these = {""};
        for (size_t i = profile->snapshots.count;
             i-- > 0 && listed.keys.count < MOST_SUGGESTIONS;) {
            uint32_t known = profile->snapshots.items[i].name;
            size_t count = listed.keys.count;
            if (known && is_automatic(profile_text(profile, known)) == pass &&
                numbering_of(&listed, known) == count)
                error_set(&these, 0, "@%.64s, %s", profile_text(profile, known), these.text);
        }
        error_set(&names, 0, "%s%s", names.text, these.text);
    }
    numbering_free(&listed);
    return error_set(error, ENOENT,
                     "%s has no snapshot named '%s'; try %sa time such as @90s, or @end", path,
                     name, names.text);
}

static int pick_moment(const struct input_profile *input, const char *moment, struct query *query,
                       struct error *error)
{
    const struct profile *profile = input->profile;
    uint64_t time;

    query->moment = MOMENT_END;
    if (strcmp(moment, "end") == 0)
        return 0;
    if (profile->snapshots.count == 0)
        return error_set(error, ENOENT, "%s has no snapshots; leave out '@%s'", input->path,
                         moment);

    query->moment = MOMENT_SNAPSHOT;
    for (query->snapshot = profile->snapshots.count; query->snapshot-- > 0;) {
        uint32_t name = profile->snapshots.items[query->snapshot].name;
        if (name && strcmp(profile_text(profile, name), moment) == 0)
            return 0;
    }

    if (units_parse_time(moment, &time, error) < 0)
        return refuse_name(input->path, profile, moment, error);
    if (time > profile->duration)
        return error_set(error, ERANGE, "%s covers only %s; try an earlier time than @%s, or @end",
                         input->path, units_time(profile->duration).text, moment);
    pick_nearest(profile, time, query);
    return 0;
}

static bool is_same_file(const char *first, const char *second)
{
    struct stat one;
    struct stat other;

    return stat(first, &one) == 0 && stat(second, &other) == 0 && S_ISREG(one.st_mode) &&
           one.st_dev == other.st_dev && one.st_ino == other.st_ino;
}

int input_read_file(const char *path, const struct query *query, struct profile **profile,
                    struct error *error)
{
    static const enum folded_meaning MEANINGS[METRIC_COUNT] = {[METRIC_PEAK] = FOLDED_PEAK,
                                                               [METRIC_LIVE] = FOLDED_LIVE,
                                                               [METRIC_ALLOCATED] =
                                                                   FOLDED_ALLOCATED};
    struct binary_namer namer = {dump_naming_run, path};
    struct load_options options = {&namer,
                                   query->has_metric ? MEANINGS[query->metric] : FOLDED_UNSTATED};

    return profile_load_with(path, &options, profile, error);
}

static int read_profile(struct input_profile *input, const struct input_profile *other,
                        const struct query *query, struct error *error)
{
    if (other &&
        (strcmp(input->path, other->path) == 0 || is_same_file(input->path, other->path))) {
        input->profile = other->profile;
        return 0;
    }

    // A pipe may be slow because a profiled program is still using the terminal.
    if (strcmp(input->path, "-") != 0)
        progress_begin("reading", input->path);
    int result = input_read_file(input->path, query, &input->profile, error);
    progress_end();
    return result;
}

int input_load(struct input_profile *input, const struct input_profile *other, const char *operand,
               struct query *query, struct error *error)
{
    *input = (struct input_profile){operand ? memory_copy_text(operand) : NULL};

    const char *moment = operand ? split_moment(input->path) : NULL;
    int result = operand ? 0 : find_newest(input, error);
    if (result == 0 && input->path)
        result = read_profile(input, other, query, error);
    if (result == 0 && input->profile && moment)
        result = pick_moment(input, moment, query, error);
    return result;
}

void input_choose_metric(const struct input_profile *input, struct query *query)
{
    if (input->profile && accounts_are_all(input->profile) && !query->has_metric)
        query->derivation = DERIVED_RESIDENT;
}

int input_spare(const struct input_profile *input, const struct outputs *outputs,
                struct error *error)
{
    array_for_each (path, &outputs->paths)
        if (is_same_file(input->path, *path))
            return error_set(error, EINVAL, "%s is the input; give -o another name", *path);
    return 0;
}

int input_convert(const struct input_profile *input, struct outputs *outputs, struct error *error)
{
    int result = input_spare(input, outputs, error);

    outputs->shows_progress = true;
    return result < 0 ? result : outputs_write(outputs, input->profile, error);
}

int input_run(const struct command *command, char **operands, struct outputs *outputs,
              input_user *use)
{
    struct input_profile input = {0};
    struct error error;

    if (operands[0] && operands[1])
        options_refuse(command, "'%s' is one file too many (an output needs -o)", operands[1]);

    int result = outputs_check(outputs, &error);
    if (result == 0)
        result = input_load(&input, NULL, operands[0], &outputs->query, &error);
    input_choose_metric(&input, &outputs->query);
    outputs->query.file = operands[0] ? operands[0] : input.path;
    if (result == 0)
        result = use(&input, outputs, &error);

    profile_destroy(input.profile);
    free(input.path);
    outputs_free(outputs);
    return result < 0 ? command_fail(command, &error) : 0;
}
