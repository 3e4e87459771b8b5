#include "daemon/analysis/select/accounts.h"

#include <math.h>
#include <string.h>

#include "daemon/analysis/select/filter.h"
#include "daemon/analysis/select/holders.h"
#include "daemon/base/memory.h"

static const struct {
    const char *key, *name;
} PARTS[PART_COUNT] = {
    [PART_LIVE] = {"live", "live blocks"},
    [PART_EARLIER] = {"earlier", "blocks from before the session"},
    [PART_OVERHEAD] = {"overhead", "allocator overhead"},
    [PART_FREED] = {"freed", "freed but resident"},
    [PART_MAPPINGS] = {"mappings", "anonymous mappings"},
    [PART_STACKS] = {"stacks", "thread stacks"},
    [PART_GLOBALS] = {"globals", "globals"},
    [PART_FILES] = {"files", "code and files"},
    [PART_SHARED] = {"shared", "shared memory"},
    [PART_PROFILER] = {"profiler", "heaptap itself"},
    [PART_UNOWNED] = {"unowned", "no known owner"},
};

const char *part_name(enum resident_part part)
{
    return PARTS[part].name;
}

const char *part_key(enum resident_part part)
{
    return PARTS[part].key;
}

static const struct snapshot_rss *find_pss(const struct profile_snapshot *snapshot,
                                           uint32_t process)
{
    array_for_each (rss, &snapshot->rss)
        if (rss->process == process)
            return rss->proportional_bytes ? rss : NULL;
    return NULL;
}

// From the first snapshot that is not before the account, or else the one before that.
static const struct snapshot_rss *nearest_pss(const struct profile *profile,
                                              const struct profile_account *account)
{
    const struct profile_snapshot *snapshots = profile->snapshots.items;
    const struct snapshot_rss *found = NULL;
    size_t next = 0;

    while (next < profile->snapshots.count && snapshots[next].time < account->time)
        next++;
    if (next < profile->snapshots.count)
        found = find_pss(&snapshots[next], account->process);
    return found || next == 0 ? found : find_pss(&snapshots[next - 1], account->process);
}

bool account_proportional_parts(const struct profile *profile,
                                const struct profile_account *account, uint64_t parts[PART_COUNT])
{
    const struct account_figures *figures = &account->figures;
    double shared = 0;

    memcpy(parts, figures->parts, sizeof figures->parts);
    for (int part = 0; part < PART_COUNT; part++)
        shared += (double)figures->shared[part];
    if (shared == 0)
        return true;

    const struct snapshot_rss *rss = nearest_pss(profile, account);
    if (!rss)
        return false;

    // The two were measured at different times. Pages that came or went between are mostly private.
    double of_others = fmin(fmax((double)rss->bytes - (double)rss->proportional_bytes, 0), shared);
    for (int part = 0; part < PART_COUNT; part++)
        parts[part] -= (uint64_t)((double)figures->shared[part] * of_others / shared);
    return true;
}

static uint64_t total_of(const struct profile_account *account)
{
    return account_total(&account->figures);
}

// Returns one for each process, or NULL, in an array that the caller frees.
static const struct profile_account **find_each(const struct profile *profile,
                                                const struct query *query, bool wants_highest)
{
    const struct profile_account **found =
        memory_zeroed(profile->processes.count + 1, sizeof(struct profile_account *));
    uint64_t time = query->moment == MOMENT_SNAPSHOT
                        ? profile->snapshots.items[query->snapshot].time
                        : UINT64_MAX;

    array_for_each (account, &profile->accounts) {
        const struct profile_account *known = found[account->process];
        if (account->time > time ||
            !filter_wants_process(query, profile, &profile->processes.items[account->process]))
            continue;
        if (!known ||
            (wants_highest ? total_of(account) > total_of(known) ||
                                 (total_of(account) == total_of(known) && account->rows.count)
                           : account->time > known->time || account->rows.count))
            found[account->process] = account;
    }
    return found;
}

static void choose_one(struct account_choice *choice, const struct profile *profile,
                       const struct query *query)
{
    const struct profile_account **found = find_each(profile, query, choice->is_highest);
    const struct profile_account *best = NULL;

    for (size_t i = 0; i < profile->processes.count; i++) {
        if (!found[i])
            continue;
        choice->rivals++;
        if (!best || (choice->is_highest ? total_of(found[i]) > total_of(best)
                                         : found[i]->time > best->time))
            best = found[i];
    }
    if (best)
        array_push(&choice->accounts)->account = best;
    free((void *)found);
}

// A snapshot named end-PID shows that process as it ended.
static bool is_running(const struct profile *profile, const struct query *query,
                       const struct profile_process *process)
{
    if (query->moment != MOMENT_SNAPSHOT)
        return process->ending == PROCESS_RUNNING;

    uint64_t time = profile->snapshots.items[query->snapshot].time;
    if (process->start_time > time)
        return false;
    return process->ending == PROCESS_RUNNING || process->end_time > time ||
           (process->ending != PROCESS_REPLACED &&
            process->pid == holders_pid_of_moment(profile, query));
}

// Returns whether any is running.
static bool choose_running(struct account_choice *choice, const struct profile *profile,
                           const struct query *query)
{
    const struct profile_account **found = find_each(profile, query, false);

    for (size_t i = 0; i < profile->processes.count; i++) {
        const struct profile_process *process = &profile->processes.items[i];
        if (!is_running(profile, query, process) || !filter_wants_process(query, profile, process))
            continue;
        if (found[i])
            array_push(&choice->accounts)->account = found[i];
        else
            choice->missing++;
    }
    free((void *)found);
    return choice->accounts.count + choice->missing > 0;
}

static void add_up(struct account_choice *choice, const struct profile *profile,
                   const struct query *query)
{
    bool is_sum = choice->accounts.count > 1;

    choice->has_owners = !query->wants_no_owners;
    array_for_each (chosen, &choice->accounts) {
        const struct profile_account *account = chosen->account;
        memcpy(chosen->parts, account->figures.parts, sizeof chosen->parts);
        if (is_sum && !account_proportional_parts(profile, account, chosen->parts))
            choice->counts_twice = true;

        for (int part = 0; part < PART_COUNT; part++) {
            choice->parts[part] += chosen->parts[part];
            choice->total += chosen->parts[part];
        }
        choice->swapped += account->figures.swapped;
        choice->time = account->time > choice->time ? account->time : choice->time;
        choice->has_owners &= account->rows.count > 0;
    }
    choice->is_proportional = is_sum && !choice->counts_twice;
}

void accounts_choose(struct account_choice *choice, const struct profile *profile,
                     const struct query *query)
{
    bool is_whole = query->moment == MOMENT_WHOLE_RUN;

    *choice = (struct account_choice){0};
    if ((is_whole && profile->is_launch && profile->is_finished) ||
        !choose_running(choice, profile, query)) {
        choice->is_highest = is_whole;
        choose_one(choice, profile, query);
    }
    add_up(choice, profile, query);
}

void account_choice_free(struct account_choice *choice)
{
    array_free(&choice->accounts);
}
