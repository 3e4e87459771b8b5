// `heaptap ps`.
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "daemon/base/json.h"
#include "daemon/base/memory.h"
#include "daemon/base/phrase.h"
#include "daemon/base/units.h"
#include "daemon/cli/commands/commands.h"
#include "daemon/cli/support/listing.h"
#include "daemon/process/process.h"
#include "daemon/process/registry.h"
#include "daemon/process/usage.h"
#include "daemon/server/socket/endpoint.h"

enum { MOST_HEAPS_IN_TABLE = 3 };

struct candidate {
    struct process process;
    uint64_t rss;
    char *session; // or NULL
    ARRAY(char *) heaps;
};

typedef ARRAY(struct candidate) candidate_list;

// The heap of mappings is left out: every process with the shim has it, and it is off unless named.
static void read_heaps(struct candidate *candidate, const struct presence *presence)
{
    const char *name = presence->heap_names;
    const char *end = name + sizeof presence->heap_names;

    for (uint32_t i = 0; i < presence->heap_count && name < end; i++, name += strlen(name) + 1)
        if (*name && strcmp(name, "mmap") != 0)
            *array_push(&candidate->heaps) = memory_copy_text(name);
}

static void add_candidate(void *context, const struct registry_entry *entry)
{
    struct process process;

    if (!process_read(entry->pid, &process) || !registry_entry_is_credible(entry, process.user) ||
        !process_is_open_to(&process, geteuid()))
        return;

    struct candidate *candidate = array_push((candidate_list *)context);
    const struct session_id *session_id = registry_entry_session(entry);
    candidate->process = process;
    candidate->rss = usage_rss(entry->pid);
    if (session_id)
        candidate->session = memory_copy_text(session_id->name[0] ? session_id->name : "record");
    read_heaps(candidate, &entry->presence);
}

static int compare_pids(const void *left, const void *right)
{
    return ((const struct candidate *)left)->process.pid -
           ((const struct candidate *)right)->process.pid;
}

static void print_json(const candidate_list *candidates)
{
    struct json_writer json = {stdout};

    json_open(&json, NULL, '[');
    array_for_each (candidate, candidates) {
        json_open(&json, NULL, '{');
        json_put_whole(&json, "pid", (uint64_t)candidate->process.pid);
        json_put_text(&json, "user", listing_user(candidate->process.user));
        json_put_text(&json, "name", candidate->process.name);
        json_put_text(&json, "command", candidate->process.command);
        json_put_whole(&json, "rss_bytes", candidate->rss);
        json_put_text(&json, "session", candidate->session);
        json_open(&json, "heaps", '[');
        array_for_each (heap, &candidate->heaps)
            json_put_text(&json, NULL, *heap);
        json_close(&json, ']');
        json_close(&json, '}');
    }
    json_close(&json, ']');
}

static char *join_heaps(const struct candidate *candidate)
{
    size_t count = candidate->heaps.count;
    char *text = memory_copy_text(count ? candidate->heaps.items[0] : "-");

    for (size_t i = 1; i < count && i < MOST_HEAPS_IN_TABLE; i++)
        phrase_add(&text, ",", "%s", candidate->heaps.items[i]);
    if (count > MOST_HEAPS_IN_TABLE)
        phrase_add(&text, ",", "+%zu", count - MOST_HEAPS_IN_TABLE);
    return text;
}

static void print_table(const candidate_list *candidates)
{
    static const struct listing_column columns[] = {
        {"PID", true}, {"USER"}, {"RSS", true}, {"SESSION"}, {"HEAPS"}, {"COMMAND"},
    };
    struct listing listing = {columns, COUNT_OF(columns)};

    array_for_each (candidate, candidates) {
        const struct process *process = &candidate->process;
        listing_add(&listing, memory_format("%d", process->pid));
        listing_add(&listing, memory_copy_text(listing_user(process->user)));
        listing_add(&listing, memory_copy_text(units_bytes((double)candidate->rss).text));
        listing_add(&listing, memory_copy_text(candidate->session ? candidate->session : "-"));
        listing_add(&listing, join_heaps(candidate));
        listing_add(&listing,
                    memory_copy_text(process->command[0] ? process->command : process->name));
    }
    listing_print(&listing);
}

static void free_candidates(candidate_list *candidates)
{
    array_for_each (candidate, candidates) {
        array_for_each (heap, &candidate->heaps)
            free(*heap);
        array_free(&candidate->heaps);
        free(candidate->session);
    }
    array_free(candidates);
}

static int run(const struct command *command, int argc, char **argv)
{
    struct listing_options options = listing_parse(command, argc, argv);
    candidate_list candidates = {0};
    struct runtime_paths paths;
    struct error error;

    if (endpoint_find_paths(&paths, options.remote.socket, &error) < 0)
        return command_fail(command, &error);
    registry_visit(&paths, add_candidate, &candidates);
    if (candidates.count > 0)
        qsort(candidates.items, candidates.count, sizeof *candidates.items, compare_pids);

    if (options.as_json)
        print_json(&candidates);
    else if (candidates.count > 0)
        print_table(&candidates);
    else
        error_print("no process has loaded libheaptap; name any with -p, start one with 'heaptap "
                    "exec -- COMMAND', or link "
                    "it with libheaptap%s",
                    paths.is_default ? "" : ", and give it this socket in $" SOCKET_VARIABLE);
    free_candidates(&candidates);
    return listing_finish(command);
}

const struct command PS_COMMAND = {
    .name = "ps",
    .usage = "[OPTIONS]",
    .summary = "List the processes that have loaded libheaptap, and their heaps",
    .details = "These are your processes, or for root everyone's, that link libheaptap or were\n"
               "started by 'heaptap exec'. Only these can be profiled by name, but -p takes any.\n"
               "It needs no daemon.\n"
               "\n"
               "Example:\n"
               "  heaptap ps --json\n",
    .run = run,
};
