#include "daemon/analysis/select/holders.h"

#include <string.h>

#include "daemon/analysis/select/numbering.h"
#include "daemon/base/memory.h"

static bool has_ended(const struct selection *selection, const struct profile_process *process)
{
    return process->ending != PROCESS_RUNNING &&
           (selection->query->moment != MOMENT_SNAPSHOT || process->end_time <= selection->time);
}

// Such a file does not say whether its process had ended.
static bool is_from_pprof(const struct selection *selection, const struct profile_process *process)
{
    return selection->profile->lacks & LACKS_VARIANCE && process->peak_rss == 0;
}

uint32_t holders_pid_of_moment(const struct profile *profile, const struct query *query)
{
    const char prefix[] = "end-";

    if (query->moment != MOMENT_SNAPSHOT)
        return 0;
    const char *name = profile_text(profile, profile->snapshots.items[query->snapshot].name);
    return strncmp(name, prefix, strlen(prefix)) == 0 ? strtoul(name + strlen(prefix), NULL, 10)
                                                      : 0;
}

// One that was replaced by exec has not ended as its user sees it.
static bool is_end_wanted(const struct selection *selection, const struct profile_process *process)
{
    if (process->pid == holders_pid_of_moment(selection->profile, selection->query))
        return process->ending != PROCESS_REPLACED || selection->query->pids.count;
    return process->ending != PROCESS_REPLACED && selection->query->pids.count;
}

// A comparison with a snapshot must not take what was gone by then for growth. In a session on
// running processes, the same goes for those that came and went later.
static bool is_comparable(const struct selection *selection, const struct profile_process *process)
{
    const struct query *query = selection->query;

    return !query->is_compared ||
           (process->end_time > query->compared_time &&
            (selection->is_after_run || process->start_time <= query->compared_time));
}

struct families {
    struct numbering numbers;
    ARRAY(bool) are_as_charged;
};

// The profile charges each block to one of a family's running processes, and that serves a sum over
// all of them. In any other sum the eldest's blocks stand for those that the others got from it.
// Call it for the processes that count, the oldest first.
static enum holding choose(struct families *families, const struct profile_process *process,
                           bool is_as_charged)
{
    uint32_t number = numbering_of(&families->numbers, process->family);
    bool is_eldest = number >= families->are_as_charged.count;
    bool *is_family_as_charged = numbered_item(&families->are_as_charged, number);

    if (is_eldest)
        *is_family_as_charged = is_as_charged;
    if (*is_family_as_charged)
        return HOLDS_UNSHARED;
    return is_eldest ? HOLDS_ALL : HOLDS_UNCLAIMED;
}

static void families_free(struct families *families)
{
    numbering_free(&families->numbers);
    array_free(&families->are_as_charged);
}

static void find_on_timeline(struct selection *selection, bool is_whole)
{
    struct families families = {0};

    array_for_each (process, &selection->processes)
        selection->holders[*process - selection->profile->processes.items].while_running =
            choose(&families, *process, is_whole);
    families_free(&families);
}

static void find_at_moment(struct selection *selection, bool is_whole)
{
    struct families families = {0};
    bool have_all_ended =
        selection->query->moment != MOMENT_SNAPSHOT || selection->processes.count == 1;

    array_for_each (process, &selection->processes)
        have_all_ended &= has_ended(selection, *process) || is_from_pprof(selection, *process);
    bool shows_all_ends = have_all_ended || selection->is_after_run;

    array_for_each (each, &selection->processes) {
        const struct profile_process *process = *each;
        struct holder *holder = &selection->holders[process - selection->profile->processes.items];
        bool is_over = has_ended(selection, process);

        // What a run never freed is judged in the process that allocated it.
        bool has_run = selection->is_after_run && is_over && process->ending != PROCESS_KILLED;
        holder->alone = has_run ? HOLDS_OWN : HOLDS_ALL;
        if (is_over && !(shows_all_ends && is_comparable(selection, process)) &&
            !is_end_wanted(selection, process))
            continue;

        holder->now = choose(&families, process, is_whole && !is_over);
        if (holder->now > holder->alone)
            holder->now = holder->alone;
    }
    families_free(&families);
}

void holders_find(struct selection *selection)
{
    const struct profile *profile = selection->profile;
    bool is_whole = true;

    selection->holders = memory_zeroed(profile->processes.count + 1, sizeof *selection->holders);

    // A derived profile has only what counts.
    for (size_t i = 0; selection->derived && i < profile->processes.count; i++)
        selection->holders[i] = (struct holder){HOLDS_ALL, HOLDS_ALL, HOLDS_ALL};
    if (selection->derived)
        return;

    array_for_each (process, &profile->processes)
        is_whole &= filter_wants_process(selection->query, profile, process);
    find_on_timeline(selection, is_whole);
    find_at_moment(selection, is_whole);
}
