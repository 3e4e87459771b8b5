#include "daemon/analysis/select/resident_view.h"

#include <errno.h>
#include <math.h>

#include "daemon/analysis/select/filter.h"
#include "daemon/base/memory.h"
#include "daemon/base/units.h"

// An account that is under this share of the highest RSS seen has missed the peak.
static const double NEAR_THE_PEAK = 0.8;

char *resident_view_label(enum resident_part part)
{
    return memory_format("[%s]", part_name(part));
}

bool resident_view_ranks_pins(const struct derived *derived)
{
    array_for_each (chosen, &derived->choice.accounts)
        if (chosen->account->figures.allocator == ALLOCATOR_UNKNOWN && chosen->parts[PART_FREED])
            return true;
    return false;
}

// Frees the text.
static uint32_t add_label(struct derived *derived, uint32_t parent, char *text)
{
    uint32_t node = derived_label(derived, parent, text);

    free(text);
    return node;
}

static uint32_t stack_of(struct derived *derived, const struct profile_account *account,
                         const struct account_row *row)
{
    const struct profile *source = derived->source;
    bool is_ranked = account->figures.allocator == ALLOCATOR_UNKNOWN;
    uint32_t node = add_label(derived, 0, resident_view_label(row->part));

    if (row->heap)
        node =
            add_label(derived, node, memory_format("[heap %s]", profile_text(source, row->heap)));
    else if (row->label)
        node = derived_label(derived, node, profile_text(source, row->label));
    else if (row->part == PART_FREED && row->node)
        node = derived_label(derived, node, is_ranked ? "[likely pinned by]" : "[pinned by]");
    return derived_stack(derived, node, row->node);
}

static void add_row(struct derived *derived, uint32_t heap, const struct profile_account *account,
                    const struct account_row *row, struct tally tally)
{
    if (tally.bytes <= 0)
        return;

    struct profile_site key = {heap, stack_of(derived, account, row)};
    key.thread = derived_string(derived, row->part == PART_STACKS ? row->label : row->thread);
    key.tag = derived_string(derived, row->tag);
    if (derived_charge(derived, &key, &tally) < derived->resident_sites.count)
        return;

    struct resident_site *site = array_push(&derived->resident_sites);
    *site = (struct resident_site){row->part, row->node != 0};
    site->heap = derived_string(derived, row->heap);
    site->label = row->heap ? 0 : derived_string(derived, row->label);
}

// Rounding the running sum keeps the part's total. What its rows leave goes to the part itself.
static void add_part(struct derived *derived, uint32_t heap, const struct chosen_account *chosen,
                     enum resident_part part)
{
    const struct profile_account *account = chosen->account;
    double total = (double)chosen->parts[part];
    double weight = total / (double)account->figures.parts[part];
    double sum = 0;
    double given = 0;

    array_for_each (row, &account->rows) {
        if (row->part != part || !derived->choice.has_owners)
            continue;
        sum += row->bytes * weight;
        double reached = sum < total - 1 ? rint(sum) : total;
        add_row(derived, heap, account, row,
                (struct tally){.bytes = reached - given,
                               .bytes_variance = rint(row->variance * weight * weight),
                               .samples = row->samples});
        given = reached;
    }
    add_row(derived, heap, account, &(struct account_row){part},
            (struct tally){.bytes = total - given});
}

// Frees the text.
static void add_note(struct derived *derived, uint32_t process, char *text)
{
    profile_note(derived->profile, process, false, text);
    free(text);
}

static void add_account(struct derived *derived, const struct chosen_account *chosen)
{
    const struct profile_account *account = chosen->account;
    uint64_t interval = account->figures.interval;
    uint32_t heap = derived_add_heap(derived, account->process, interval ? interval : 1);

    for (enum resident_part part = 0; part < PART_COUNT; part++)
        if (chosen->parts[part])
            add_part(derived, heap, chosen, part);
    if (account->caveat)
        profile_note(derived->profile, account->process, false,
                     profile_text(derived->source, account->caveat));
}

// The walk of glibc's heap tells live chunks from free ones. But only samples tell a block from its
// header, a session's blocks from earlier ones, and another allocator's from the memory around
// them.
static void find_variances(const struct derived *derived, double variances[PART_COUNT])
{
    const struct profile *profile = derived->profile;

    for (size_t i = 0; i < profile->sites.count; i++) {
        const struct profile_site *site = &profile->sites.items[i];
        const struct account_figures *figures =
            &derived->choice.accounts.items[site->heap].account->figures;
        const struct resident_site *owner = &derived->resident_sites.items[i];
        double variance = site->totals->live.bytes_variance;
        bool is_glibc = figures->allocator == ALLOCATOR_GLIBC;

        if (owner->part == PART_OVERHEAD || owner->part == PART_EARLIER)
            variances[owner->part] += variance;
        if (is_glibc &&
            owner->part == (figures->parts[PART_EARLIER] ? PART_EARLIER : PART_OVERHEAD))
            variances[PART_LIVE] += variance;
        if (!is_glibc && owner->part == PART_LIVE && owner->has_stack) {
            variances[PART_LIVE] += variance;
            variances[PART_FREED] += variance;
        }
    }
}

static void add_known_totals(struct derived *derived)
{
    double variances[PART_COUNT] = {0};

    find_variances(derived, variances);
    for (enum resident_part part = 0; part < PART_COUNT; part++) {
        char *label = resident_view_label(part);
        *array_push(&derived->known_groups) =
            (struct known_group){profile_string(derived->profile, label), variances[part]};
        free(label);
    }
    derived->has_exact_total = true;
}

static void note_missed_peak(struct derived *derived)
{
    const struct profile_process *highest = NULL;

    array_for_each (process, &derived->source->processes)
        if (filter_wants_process(derived->asked, derived->source, process) &&
            (!highest || process->peak_rss > highest->peak_rss))
            highest = process;
    if (highest && (double)derived->choice.total < NEAR_THE_PEAK * (double)highest->peak_rss)
        add_note(derived, (uint32_t)(highest - derived->source->processes.items),
                 memory_format("the RSS reached %s, but no account could be taken then",
                               units_bytes((double)highest->peak_rss).text));
}

static void add_notes(struct derived *derived)
{
    const struct account_choice *choice = &derived->choice;

    if (choice->is_highest)
        note_missed_peak(derived);
    if (choice->missing)
        add_note(derived, PROFILE_NONE,
                 memory_format("this leaves out %zu running process%s with no account by then",
                               choice->missing, choice->missing == 1 ? "" : "es"));
    if (choice->counts_twice)
        profile_note(derived->profile, PROFILE_NONE, false,
                     "a PSS is not known yet, so pages that processes share count more than once");
    if (!choice->has_owners && !derived->asked->wants_no_owners)
        profile_note(derived->profile, PROFILE_NONE, false,
                     "only this account's parts were kept; owners are kept at the highest RSS, at "
                     "named snapshots and at the end");
    if (choice->has_owners && resident_view_ranks_pins(derived))
        profile_note(derived->profile, PROFILE_NONE, false,
                     "with no walk of the allocator, the sites that pin freed memory are a "
                     "ranking, and their bytes are rough");
}

static int refuse(const struct derived *derived, struct error *error)
{
    const struct query *query = derived->asked;
    const struct profile_account *first = NULL;

    array_for_each (account, &derived->source->accounts)
        if ((!first || account->time < first->time) &&
            filter_wants_process(query, derived->source,
                                 &derived->source->processes.items[account->process]))
            first = account;

    if (derived->source->accounts.count == 0)
        return error_set(error, ENODATA,
                         "this profile has no account of resident memory; leave out --metric "
                         "resident, or make a new recording with 'heaptap record'");
    if (!first)
        return error_set(
            error, ENODATA,
            "no account of resident memory was taken of that process; leave out --pid");
    if (query->moment == MOMENT_SNAPSHOT &&
        first->time > derived->source->snapshots.items[query->snapshot].time)
        return error_set(error, ENODATA,
                         "the first account of resident memory was taken at %s; try a later moment",
                         units_time(first->time).text);
    return error_set(error, ENODATA,
                     "no process that was running then has an account of resident memory; pick one "
                     "that has with --pid %u",
                     derived->source->processes.items[first->process].pid);
}

int resident_view_fill(struct derived *derived, struct error *error)
{
    accounts_choose(&derived->choice, derived->source, derived->asked);
    if (derived->choice.accounts.count == 0)
        return refuse(derived, error);

    // Earlier blocks are a part here, so a late start leaves nothing out.
    array_for_each (process, &derived->profile->processes)
        process->joined_late = false;
    array_for_each (chosen, &derived->choice.accounts)
        add_account(derived, chosen);
    derived->time = derived->choice.time;
    if (!query_filters_sites(derived->asked))
        add_known_totals(derived);
    add_notes(derived);
    return 0;
}
