// Which accounts of resident memory a page carries: those that have owners, of all processes
// together and of the largest ones alone.
#include "daemon/analysis/select/derived.h"
#include "daemon/analysis/select/filter.h"
#include "daemon/analysis/select/numbering.h"
#include "daemon/base/memory.h"
#include "daemon/report/html/parts.h"

// The moments are beside the usual one and the end.
enum { MOST_PROCESSES = 8, MOST_MOMENTS = 20, MOST_MOMENTS_OF_PROCESS = 2 };

struct candidate {
    size_t snapshot;
    uint64_t time, total;
};

typedef ARRAY(struct candidate) candidate_list;

// Flags the first snapshot that follows each account with owners. The caller frees the flags.
static bool *flag_snapshots(const struct profile *profile, const struct query *query)
{
    const struct profile_snapshot *snapshots = profile->snapshots.items;
    size_t count = query->moment == MOMENT_SNAPSHOT ? query->snapshot : profile->snapshots.count;
    bool *flags = memory_zeroed(profile->snapshots.count + 1, sizeof *flags);

    array_for_each (account, &profile->accounts) {
        if (account->rows.count == 0 ||
            !filter_wants_process(query, profile, &profile->processes.items[account->process]))
            continue;
        size_t next = 0;
        while (next < count && snapshots[next].time < account->time)
            next++;
        flags[next] |= next < count;
    }
    return flags;
}

// Lists the query's accounts if they have owners, and are not listed yet.
static bool consider(candidate_list *list, const struct profile *profile, const struct query *query)
{
    struct account_choice choice;

    accounts_choose(&choice, profile, query);
    bool is_new = choice.accounts.count && choice.has_owners;
    array_for_each (known, list)
        is_new &= known->time != choice.time || known->total != choice.total;
    if (is_new)
        *array_push(list) = (struct candidate){query->snapshot, choice.time, choice.total};
    account_choice_free(&choice);
    return is_new;
}

// Of too many, each stretch gives its highest.
static void add_candidates(html_views *views, const struct html_view *usual,
                           const struct candidate *candidates, size_t count, size_t limit)
{
    size_t stretches = count < limit ? count : limit;
    struct query query = usual->query;

    query.moment = MOMENT_SNAPSHOT;
    for (size_t stretch = 0, next = 0; stretch < stretches; stretch++) {
        const struct candidate *highest = &candidates[next];
        for (; next < (stretch + 1) * count / stretches; next++)
            highest = candidates[next].total > highest->total ? &candidates[next] : highest;
        query.snapshot = highest->snapshot;
        html_views_add(views, usual->selection.derived->source, &query, usual->process);
    }
}

static void add_moments(html_views *views, const struct html_view *usual, size_t limit)
{
    const struct derived *derived = usual->selection.derived;
    const struct profile *profile = derived->source;
    bool *is_flagged = flag_snapshots(profile, &usual->query);
    struct query query = usual->query;
    candidate_list list = {0};

    *array_push(&list) = (struct candidate){0, derived->choice.time, derived->choice.total};
    query.moment = MOMENT_SNAPSHOT;
    for (query.snapshot = 0; query.snapshot < profile->snapshots.count; query.snapshot++)
        if (is_flagged[query.snapshot])
            consider(&list, profile, &query);
    add_candidates(views, usual, list.items + 1, list.count - 1, limit);

    // The end is offered even if a snapshot that shows the same was passed over.
    list.count = 0;
    array_for_each (view, views) {
        const struct account_choice *choice = &(*view)->selection.derived->choice;
        if ((*view)->process == usual->process)
            *array_push(&list) = (struct candidate){0, choice->time, choice->total};
    }
    query.moment = MOMENT_END;
    if (usual->query.moment != MOMENT_SNAPSHOT && consider(&list, profile, &query))
        html_views_add(views, profile, &query, usual->process);

    array_free(&list);
    free(is_flagged);
}

static int compare_accounts(const void *left, const void *right)
{
    const struct profile_account *first = ((const struct chosen_account *)left)->account;
    const struct profile_account *second = ((const struct chosen_account *)right)->account;

    return order_by_amount((double)account_total(&first->figures),
                           (double)account_total(&second->figures), first->process,
                           second->process);
}

// The programs that one pid ran are one choice, as they are for --pid.
static void add_processes(html_views *views, const struct html_view *whole)
{
    const struct profile *profile = whole->selection.derived->source;
    uint64_t until = accounts_until(profile, &whole->query);
    ARRAY(struct chosen_account) highest = {0};
    struct numbering pids = {0};

    array_for_each (account, &profile->accounts) {
        const struct profile_process *process = &profile->processes.items[account->process];
        if (account->time > until || !filter_wants_process(&whole->query, profile, process))
            continue;
        struct chosen_account *best = numbered_item(&highest, numbering_of(&pids, process->pid));
        if (!best->account ||
            account_total(&account->figures) > account_total(&best->account->figures))
            best->account = account;
    }
    if (highest.count > 1)
        qsort(highest.items, highest.count, sizeof *highest.items, compare_accounts);

    for (size_t i = 0; highest.count > 1 && i < highest.count && i < MOST_PROCESSES; i++) {
        struct html_view *usual =
            html_views_add(views, profile, &whole->query, highest.items[i].account->process);
        if (!usual)
            continue;
        usual->is_usual = true;
        add_moments(views, usual, MOST_MOMENTS_OF_PROCESS);
    }
    numbering_free(&pids);
    array_free(&highest);
}

void html_add_accounts(html_views *views, const struct html_view *usual)
{
    add_moments(views, usual, MOST_MOMENTS);
    add_processes(views, usual);
}
