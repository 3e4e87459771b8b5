#include "daemon/profile/prune.h"

#include "daemon/base/memory.h"

static uint32_t *prune_processes(struct profile *profile, const bool *is_kept)
{
    uint32_t *numbers = memory_zeroed(profile->processes.count, sizeof *numbers);
    uint32_t kept = 0;

    for (size_t i = 0; i < profile->processes.count; i++) {
        numbers[i] = is_kept[i] ? kept++ : PROFILE_NONE;
        if (is_kept[i])
            profile->processes.items[numbers[i]] = profile->processes.items[i];
    }
    profile->processes.count = kept;

    kept = 0;
    array_for_each (note, &profile->notes) {
        if (note->process != PROFILE_NONE && !is_kept[note->process])
            continue;
        if (note->process != PROFILE_NONE)
            note->process = numbers[note->process];
        profile->notes.items[kept++] = *note;
    }
    profile->notes.count = kept;
    return numbers;
}

static uint32_t *prune_heaps(struct profile *profile, const uint32_t *processes)
{
    uint32_t *numbers = memory_zeroed(profile->heaps.count, sizeof *numbers);
    uint32_t kept = 0;

    for (size_t i = 0; i < profile->heaps.count; i++) {
        struct profile_heap heap = profile->heaps.items[i];
        heap.process = processes[heap.process];
        numbers[i] = heap.process == PROFILE_NONE ? PROFILE_NONE : kept++;
        if (heap.process != PROFILE_NONE)
            profile->heaps.items[numbers[i]] = heap;
    }
    profile->heaps.count = kept;
    return numbers;
}

static uint32_t *prune_groups(struct profile *profile, const uint32_t *heaps)
{
    uint32_t *numbers = memory_zeroed(profile->groups.count, sizeof *numbers);
    uint32_t kept = 0;

    for (size_t i = 0; i < profile->groups.count; i++) {
        struct profile_group group = profile->groups.items[i];
        group.heap = heaps[group.heap];
        numbers[i] = group.heap == PROFILE_NONE ? PROFILE_NONE : kept++;
        if (group.heap != PROFILE_NONE)
            profile->groups.items[numbers[i]] = group;
    }
    profile->groups.count = kept;
    return numbers;
}

// A process that is kept keeps its latest.
static void prune_accounts(struct profile *profile, const uint32_t *processes, size_t process_count)
{
    uint64_t *latest = memory_zeroed(process_count + 1, sizeof *latest);
    size_t kept = 0;

    array_for_each (account, &profile->accounts)
        latest[account->process] = account->number;
    array_for_each (account, &profile->accounts) {
        if (processes[account->process] == PROFILE_NONE ||
            account->number != latest[account->process]) {
            array_free(&account->rows);
            continue;
        }
        account->process = processes[account->process];
        profile->accounts.items[kept++] = *account;
    }
    profile->accounts.count = kept;
    free(latest);
}

static void prune_scans(struct profile *profile, const uint32_t *processes)
{
    size_t kept = 0;

    array_for_each (scan, &profile->scans) {
        scan->process = processes[scan->process];
        if (scan->process == PROFILE_NONE)
            array_free(&scan->rows);
        else
            profile->scans.items[kept++] = *scan;
    }
    profile->scans.count = kept;
}

static void mark_stack(const struct profile *profile, uint32_t node, uint32_t *marks)
{
    for (; node && !marks[node]; node = profile->nodes.items[node].parent)
        marks[node] = PROFILE_NONE;
}

// Keeps the stacks of the accounts and scans, and of the sites and findings whose heaps are kept.
static uint32_t *prune_nodes(struct profile *profile, const uint32_t *heaps)
{
    __typeof__(profile->nodes) old = profile->nodes;
    uint32_t *numbers = memory_zeroed(old.count, sizeof *numbers);

    array_for_each (site, &profile->sites)
        if (heaps[site->heap] != PROFILE_NONE)
            mark_stack(profile, site->node, numbers);
    array_for_each (finding, &profile->findings) {
        if (heaps[finding->heap] != PROFILE_NONE) {
            mark_stack(profile, finding->node, numbers);
            mark_stack(profile, finding->other_node, numbers);
        }
    }

    array_for_each (account, &profile->accounts)
        array_for_each (row, &account->rows)
            mark_stack(profile, row->node, numbers);
    array_for_each (scan, &profile->scans)
        array_for_each (row, &scan->rows)
            mark_stack(profile, row->root_node, numbers);

    profile->nodes = (__typeof__(old)){0};
    table_free(&profile->node_index);
    array_push(&profile->nodes);
    for (size_t i = 1; i < old.count; i++)
        if (numbers[i])
            numbers[i] = profile_node(profile, numbers[old.items[i].parent], old.items[i].location);
    array_free(&old);

    array_for_each (account, &profile->accounts)
        array_for_each (row, &account->rows)
            row->node = numbers[row->node];
    return numbers;
}

static void prune_findings(struct profile *profile, const uint32_t *heaps, const uint32_t *nodes)
{
    size_t kept = 0;

    array_for_each (old, &profile->findings)
        if (heaps[old->heap] != PROFILE_NONE)
            profile->findings.items[kept++] = (struct profile_finding){
                heaps[old->heap], old->text, nodes[old->node], nodes[old->other_node], old->time};
    profile->findings.count = kept;
}

static uint32_t *prune_sites(struct profile *profile, const uint32_t *heaps, const uint32_t *nodes)
{
    __typeof__(profile->sites) old = profile->sites;
    uint32_t *numbers = memory_zeroed(old.count, sizeof *numbers);

    profile->sites = (__typeof__(old)){0};
    profile->changed_sites.count = 0;
    table_free(&profile->site_index);
    for (size_t i = 0; i < old.count; i++) {
        struct profile_site *site = &old.items[i];
        site->heap = heaps[site->heap];
        site->node = nodes[site->node];
        numbers[i] = site->heap == PROFILE_NONE ? PROFILE_NONE : profile_site(profile, site);
        if (site->heap != PROFILE_NONE)
            profile_set_totals(profile, numbers[i], site->totals);
        totals_store_let_go(&profile->totals_store, site->totals);
    }
    array_free(&old);
    return numbers;
}

struct renumbering profile_prune(struct profile *profile, const bool *is_kept)
{
    struct renumbering renumbering;

    array_for_each (snapshot, &profile->snapshots) {
        array_free(&snapshot->changes);
        array_free(&snapshot->rss);
    }
    profile->snapshots.count = 0;

    size_t process_count = profile->processes.count;
    renumbering.processes = prune_processes(profile, is_kept);
    prune_accounts(profile, renumbering.processes, process_count);
    prune_scans(profile, renumbering.processes);
    renumbering.heaps = prune_heaps(profile, renumbering.processes);
    renumbering.groups = prune_groups(profile, renumbering.heaps);

    uint32_t *nodes = prune_nodes(profile, renumbering.heaps);
    renumbering.sites = prune_sites(profile, renumbering.heaps, nodes);
    prune_findings(profile, renumbering.heaps, nodes);
    array_for_each (scan, &profile->scans) {
        array_for_each (row, &scan->rows) {
            row->site = renumbering.sites[row->site];
            row->root_node = nodes[row->root_node];
        }
    }
    free(nodes);
    return renumbering;
}

void renumbering_free(struct renumbering *renumbering)
{
    free(renumbering->processes);
    free(renumbering->heaps);
    free(renumbering->sites);
    free(renumbering->groups);
}
