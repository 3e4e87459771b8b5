#include "daemon/cli/support/settings.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <unistd.h>

#include "common/record.h"
#include "daemon/archive/recording_file.h"
#include "daemon/base/memory.h"
#include "daemon/process/process.h"

enum { DEFAULT_DEPTH = 512, DEFAULT_MAX_SIZE = 1 << 30, MOST_HEAP_OPTIONS = MAX_HEAP_RULES - 2 };

static int parse_interval(void *field, const char *value, struct error *error)
{
    int result = option_bytes(field, value, error);

    if (result == 0 && *(uint64_t *)field > MAX_INTERVAL)
        return error_set(error, EINVAL, "'%s' is more than the longest interval, 1 GiB", value);
    return result;
}

static int parse_depth(void *field, const char *value, struct error *error)
{
    int result = option_count(field, value, error);

    if (result == 0 && *(uint64_t *)field > MAX_DEPTH)
        return error_set(error, EINVAL, "a stack keeps at most %d frames", MAX_DEPTH);
    return result;
}

static int parse_transport(void *field, const char *value, struct error *error)
{
    *(bool *)field = strcmp(value, "socket") == 0;
    if (!*(bool *)field && strcmp(value, "ring") != 0)
        return error_set(error, EINVAL, "'%s' is neither 'ring' nor 'socket'", value);
    return 0;
}

// "4211", or a list as pgrep and pidof print it.
static int parse_pids(void *field, const char *value, struct error *error)
{
    static const char separators[] = ", \n";
    const char *next = value + strspn(value, separators);

    do {
        char *end;
        long pid = strtol(next, &end, 10);
        if (pid < 1 || pid > INT_MAX || !strchr(separators, *end))
            return error_set(error, EINVAL, "'%s' is not a pid; for a name, use -n", value);
        *array_push((__typeof__(((struct settings *)NULL)->pids) *)field) = (uint32_t)pid;
        next = end + strspn(end, separators);
    } while (*next);
    return 0;
}

#define FIELD(name) offsetof(struct settings, name)

const struct option_spec SAMPLING_OPTIONS[] = {
    {"interval", 'i', "BYTES", parse_interval, FIELD(interval),
     "mean bytes between samples; 1 records everything"},
    {"heap", 0, "GLOB[=BYTES]", option_texts, FIELD(heaps),
     "profile only these heaps, at their own interval if\none is given; malloc's is libc.malloc"},
    {"exclude-heap", 0, "GLOB", option_texts, FIELD(excluded_heaps), "leave these heaps out"},
    {"mmap", 0, NULL, option_flag, FIELD(has_mappings),
     "add the heap mmap: the program's own anonymous\nmappings"},
    {"depth", 0, "FRAMES", parse_depth, FIELD(depth), "the most frames a stack keeps (512)"},
    {"transport", 0, "ring|socket", parse_transport, FIELD(over_socket),
     "how records leave the process (ring)"},
    {"seed", 0, "NUMBER", option_count, FIELD(message.seed), "make the sampling repeatable"},
    {"debug-dir", 0, "FOLDER", option_texts, FIELD(debug_folders),
     "also look here for debug files"},
    {"args", 0, NULL, option_flag, FIELD(keeps_arguments),
     "keep whole command lines, passwords included, and\nnot just the names of programs and "
     "scripts"},
    {0},
};

const struct option_spec SNAPSHOT_OPTIONS[] = {
    {"every", 0, "TIME", option_time, FIELD(message.snapshot_period),
     "take a named snapshot this often"},
    {"dump-above", 0, "BYTES", option_bytes, FIELD(message.snapshot_above),
     "take a snapshot when a live heap passes this size,\nand each time that it doubles"},
    {0},
};

const struct option_spec TARGET_OPTIONS[] = {
    {"pid", 'p', "PID", parse_pids, FIELD(pids),
     "a running process and its descendants, present and\nfuture; heaptap attaches to those that "
     "have not\nloaded its malloc shim"},
    {"force", 0, NULL, option_flag, FIELD(is_forced),
     "attach even if their seccomp filters cannot be read;\none that forbids our calls may kill "
     "them"},
    {"no-children", 0, NULL, option_flag, FIELD(ignores_children),
     "leave out the descendants of a PID or a command"},
    {"name", 'n', "GLOB", option_texts, FIELD(names),
     "processes that have loaded libheaptap, by name, now\nand as they start"},
    {"all", 0, NULL, option_flag, FIELD(all), "all such processes, now and as they start"},
    {"duration", 'd', "TIME", option_time, FIELD(message.duration),
     "end their session after this time"},
    {"max-size", 0, "BYTES", option_bytes, FIELD(max_size),
     "rotate their recording, so that it and up to three\nolder files stay within this size (1G)"},
    {0},
};

struct settings settings_defaults(uint64_t interval)
{
    return (struct settings){
        .interval = interval,
        .depth = DEFAULT_DEPTH,
        .message = CONTROL__SETTINGS__INIT,
        .folder = -1,
    };
}

bool settings_change_sampling(const struct settings *settings, uint64_t default_interval)
{
    return settings->interval != default_interval || settings->depth != DEFAULT_DEPTH ||
           settings->heaps.count || settings->excluded_heaps.count || settings->over_socket ||
           settings->message.seed || settings->debug_folders.count || settings->keeps_arguments;
}

char *settings_describe_descendants(const struct settings *settings, uint32_t count)
{
    if (settings->pids.count == 0 || settings->ignores_children)
        return memory_copy_text("");
    if (count == 0)
        return memory_copy_text(", with any children to come");
    return memory_format(", with %u descendant%s and any to come", count, count == 1 ? "" : "s");
}

static int add_rule(Control__Settings *message, const char *glob, size_t length, uint64_t interval,
                    struct error *error)
{
    if (length == 0 || length >= HEAP_NAME_SIZE)
        return error_set(error, EINVAL, "the heap glob '%.*s' must have 1 to %d bytes", (int)length,
                         glob, HEAP_NAME_SIZE - 1);

    Control__HeapRule *rule = memory_zeroed(1, sizeof *rule);
    control__heap_rule__init(rule);
    rule->glob = memory_format("%.*s", (int)length, glob);
    rule->interval = interval;
    message->heaps[message->n_heaps++] = rule;
    return 0;
}

static int add_picking_rule(Control__Settings *message, const char *option, uint64_t interval,
                            struct error *error)
{
    const char *equals = strrchr(option, '=');

    if (equals && parse_interval(&interval, equals + 1, error) < 0)
        return error_set(error, EINVAL, "--heap %s: %s", option, error->text);
    return add_rule(message, option, equals ? (size_t)(equals - option) : strlen(option), interval,
                    error);
}

// Exclusions come first, and a later --heap before an earlier one, since the first match decides.
static int make_rules(struct settings *settings, struct error *error)
{
    Control__Settings *message = &settings->message;
    int result = 0;

    if (settings->heaps.count + settings->excluded_heaps.count > MOST_HEAP_OPTIONS)
        return error_set(error, EINVAL, "--heap and --exclude-heap may be given %d times in all",
                         MOST_HEAP_OPTIONS);
    message->heaps = memory_zeroed(MAX_HEAP_RULES, sizeof(void *));

    array_for_each (glob, &settings->excluded_heaps)
        if (result == 0)
            result = add_rule(message, *glob, strlen(*glob), 0, error);
    for (size_t i = settings->heaps.count; i-- > 0 && result == 0;)
        result = add_picking_rule(message, settings->heaps.items[i], settings->interval, error);
    if (result == 0 && settings->has_mappings)
        result = add_picking_rule(message, "mmap", settings->interval, error);
    if (result == 0 && settings->heaps.count == 0)
        result = add_picking_rule(message, "*", settings->interval, error);
    return result;
}

// The daemon has a working folder of its own.
static int find_debug_folders(struct settings *settings, struct error *error)
{
    Control__Settings *message = &settings->message;

    message->debug_folders = memory_zeroed(settings->debug_folders.count, sizeof(char *));
    array_for_each (folder, &settings->debug_folders) {
        char *path = realpath(*folder, NULL);
        if (!path)
            return error_set(error, errno, "--debug-dir %s: %m", *folder);
        message->debug_folders[message->n_debug_folders++] = path;
    }
    return 0;
}

void settings_add_allocators(struct settings *settings, const struct custom_allocators *allocators)
{
    Control__Settings *message = &settings->message;

    message->heaps_without_frees = memory_zeroed(allocators->heaps.count, sizeof(char *));
    array_for_each (heap, &allocators->heaps)
        if (!heap->has_frees)
            message->heaps_without_frees[message->n_heaps_without_frees++] = heap->name;
}

int settings_finish(struct settings *settings, struct error *error)
{
    Control__Settings *message = &settings->message;

    if (settings->ignores_children && settings_have_targets(settings) && settings->pids.count == 0)
        return error_set(error, EINVAL,
                         "--no-children is for -p; -n and --all judge each process by itself");

    if (settings->is_forced && settings->pids.count == 0)
        return error_set(error, EINVAL, "--force is for -p, as nothing else attaches to a process");

    message->pids = settings->pids.items;
    message->n_pids = settings->pids.count;
    message->names = (char **)settings->names.items;
    message->n_names = settings->names.count;
    message->all = settings->all;
    message->ignores_children = settings->ignores_children;
    message->max_depth = (uint32_t)settings->depth;
    message->over_socket = settings->over_socket;
    message->keeps_arguments = settings->keeps_arguments;
    if (settings_have_targets(settings))
        message->max_file_size = settings->max_size ? settings->max_size : DEFAULT_MAX_SIZE;

    int result = make_rules(settings, error);
    return result < 0 ? result : find_debug_folders(settings, error);
}

static char *name_targets(const struct settings *settings)
{
    struct process process;
    char *name;

    if (settings->pids.count > 0 && process_read((pid_t)settings->pids.items[0], &process))
        name = memory_format("%s.%d", process.name, process.pid);
    else
        name =
            memory_format("%.100s", settings->names.count > 0 ? settings->names.items[0] : "all");

    for (char *next = name; *next; next++)
        if (!isalnum((unsigned char)*next) && (next == name || !strchr("-+.", *next)))
            *next = '_';
    for (char *last = name + strlen(name) - 1; last > name && *last == '_'; last--)
        *last = '\0';
    return name;
}

char *settings_default_file(const struct settings *settings)
{
    char *name = name_targets(settings);
    char *path = memory_format("%s.heaptap", name);

    for (unsigned number = 2; access(path, F_OK) == 0; number++) {
        free(path);
        path = memory_format("%s-%u.heaptap", name, number);
    }
    free(name);
    return path;
}

int settings_set_file(struct settings *settings, const char *path, struct error *error)
{
    char target[PATH_MAX]; // of a symbolic link, which must stay a link
    char folder[PATH_MAX];

    const char *real = realpath(path, target) ? target : path;
    if (recording_file_check_unused(real, error) < 0)
        return -EBUSY;

    const char *name = basename(real);
    char *given_folder = memory_format("%.*s.", (int)(name - real), real);

    if (realpath(given_folder, folder))
        settings->folder = open(folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
    free(given_folder);
    if (settings->folder < 0)
        return error_set(error, errno, "cannot write %s: %m", path);

    settings->message.file_name = memory_copy_text(name);
    settings->message.file_label = memory_format("%s/%s", folder[1] ? folder : "", name);
    return 0;
}

void settings_free(struct settings *settings)
{
    Control__Settings *message = &settings->message;

    for (size_t i = 0; i < message->n_heaps; i++) {
        free(message->heaps[i]->glob);
        free(message->heaps[i]);
    }
    for (size_t i = 0; i < message->n_debug_folders; i++)
        free(message->debug_folders[i]);
    if (message->file_name != protobuf_c_empty_string) {
        free(message->file_name);
        free(message->file_label);
    }
    free((void *)message->heaps);
    free((void *)message->debug_folders);
    free((void *)message->heaps_without_frees);
    array_free(&settings->heaps);
    array_free(&settings->excluded_heaps);
    array_free(&settings->debug_folders);
    array_free(&settings->pids);
    array_free(&settings->names);
}
