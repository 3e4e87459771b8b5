#include "daemon/analysis/select/accounts.h"

#include <math.h>

#include "daemon/analysis/select/filter.h"
#include "daemon/analysis/select/holders.h"
#include "daemon/base/memory.h"

static const struct {
    const char *key, *name;
} PARTS[PART_COUNT] = {
    [PART_LIVE] = {"live", "live blocks"},
    [PART_EARLIER] = {"earlier", "earlier blocks"},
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

static uint64_t find_of_others(const struct profile_snapshot *snapshot, uint32_t process)
{
    array_for_each (rss, &snapshot->rss)
        if (rss->process == process)
            return account_of_others(rss);
    return 0;
}

uint64_t accounts_of_others_at(const struct profile *profile, const struct profile_account *account,
                               uint64_t time)
{
    const struct profile_snapshot *snapshots = profile->snapshots.items;
    uint64_t found = 0;
    size_t next = 0;

    while (next < profile->snapshots.count && snapshots[next].time <= time)
        next++;
    if (next > 0)
        found = find_of_others(&snapshots[next - 1], account->process);
    if (!found && next < profile->snapshots.count)
        found = find_of_others(&snapshots[next], account->process);
    return found ? found : account->of_others;
}

// More than it shared when the account was taken is taken to be shared since, as after a fork.
void account_proportional_parts(const struct profile_account *account, uint64_t of_others,
                                uint64_t parts[PART_COUNT])
{
    const struct account_figures *figures = &account->figures;
    double total = (double)account_total(figures);
    double shared = (double)account_shared(figures);
    double taken = fmin((double)of_others, total);
    double of_shared = shared > 0 ? fmin(taken / shared, 1) : 0;
    double of_private = taken > shared ? (taken - shared) / (total - shared) : 0;

    for (int part = 0; part < PART_COUNT; part++) {
        double private = (double)(figures->parts[part] - figures->shared[part]);
        parts[part] = (uint64_t)rint(private * (1 - of_private) +
                                     (double)figures->shared[part] * (1 - of_shared));
    }
}

uint64_t account_shared(const struct account_figures *figures)
{
    uint64_t shared = 0;

    for (int part = 0; part < PART_COUNT; part++)
        shared += figures->shared[part];
    return shared;
}

uint64_t accounts_until(const struct profile *profile, const struct query *query)
{
    return query->moment == MOMENT_SNAPSHOT ? profile->snapshots.items[query->snapshot].time
                                            : UINT64_MAX;
}

typedef bool account_order(const struct profile_account *first,
                           const struct profile_account *second);

static bool is_higher(const struct profile_account *first, const struct profile_account *second)
{
    uint64_t (*measure)(const struct account_figures *) =
        first->process == second->process ? account_height : account_total;

    if (measure(&first->figures) != measure(&second->figures))
        return measure(&first->figures) > measure(&second->figures);
    return first->rows.count && !second->rows.count;
}

static bool is_later(const struct profile_account *first, const struct profile_account *second)
{
    return first->time != second->time ? first->time > second->time : first->rows.count > 0;
}

// Returns the best of each of the query's processes, or NULL, in an array that the caller frees.
static const struct profile_account **find_each(const struct profile *profile,
                                                const struct query *query, account_order *is_better)
{
    const struct profile_account **found =
        memory_zeroed(profile->processes.count + 1, sizeof(struct profile_account *));
    uint64_t until = accounts_until(profile, query);

    array_for_each (account, &profile->accounts) {
        const struct profile_account **best = &found[account->process];
        if (account->time <= until && (!*best || is_better(account, *best)) &&
            filter_wants_process(query, profile, &profile->processes.items[account->process]))
            *best = account;
    }
    return found;
}

// Returns the best of all, or NULL, and counts the processes that have one.
static const struct profile_account *find_best(const struct profile *profile,
                                               const struct query *query, account_order *is_better,
                                               size_t *count)
{
    const struct profile_account **found = find_each(profile, query, is_better);
    const struct profile_account *best = NULL;

    for (size_t i = 0; i < profile->processes.count; i++) {
        *count += found[i] != NULL;
        if (found[i] && (!best || is_better(found[i], best)))
            best = found[i];
    }
    free((void *)found);
    return best;
}

static bool is_running(const struct profile_process *process, uint64_t time)
{
    return process->start_time <= time &&
           (process->ending == PROCESS_RUNNING || process->end_time > time);
}

// The processes that were running count, and so does that of `also`, unless it is NULL.
static void choose_at(struct account_choice *choice, const struct profile *profile,
                      const struct query *query, uint64_t time, const struct profile_account *also)
{
    const struct profile_account **found = find_each(profile, query, is_later);
    uint32_t ending_pid = holders_pid_of_moment(profile, query);

    for (size_t i = 0; i < profile->processes.count; i++) {
        const struct profile_process *process = &profile->processes.items[i];
        bool is_ending = ending_pid && process->pid == ending_pid && found[i] &&
                         process->ending != PROCESS_REPLACED;
        if (!is_running(process, time) && !is_ending && !(also && also->process == i))
            continue;
        if (found[i])
            array_push(&choice->accounts)->account = found[i];
        else
            choice->missing += filter_wants_process(query, profile, process);
    }
    free((void *)found);
}

static void add_up(struct account_choice *choice, const struct profile *profile,
                   const struct query *query, uint64_t moment)
{
    bool is_sum = choice->accounts.count > 1;

    choice->has_owners = !query->wants_no_owners;
    array_for_each (chosen, &choice->accounts) {
        const struct profile_account *account = chosen->account;
        uint64_t of_others = is_sum ? accounts_of_others_at(profile, account, moment) : 0;
        account_proportional_parts(account, of_others, chosen->parts);
        choice->counts_twice |= is_sum && !of_others && account_shared(&account->figures);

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
    uint64_t moment = accounts_until(profile, query);

    *choice = (struct account_choice){0};
    if (!(is_whole && profile->is_launch && profile->is_finished) && !query->highest_of)
        choose_at(choice, profile, query, moment, NULL);

    if (choice->accounts.count + choice->missing == 0) {
        const struct profile_account *best =
            find_best(profile, query, is_whole ? is_higher : is_later, &choice->rivals);
        choice->is_highest = is_whole;
        if (best && is_whole)
            array_push(&choice->accounts)->account = best;
        else if (best)
            choose_at(choice, profile, query, moment = best->time, best);
    }
    add_up(choice, profile, query, moment);
}

bool accounts_are_all(const struct profile *profile)
{
    return profile->accounts.count > 0 && profile->heaps.count == 0 && profile->duration == 0;
}

void account_choice_free(struct account_choice *choice)
{
    array_free(&choice->accounts);
}
