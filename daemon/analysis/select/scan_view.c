#include "daemon/analysis/select/scan_view.h"

#include <errno.h>
#include <string.h>
#include <sys/param.h>

#include "daemon/analysis/select/filter.h"
#include "daemon/base/memory.h"
#include "daemon/base/units.h"

const struct profile_scan *scan_at(const struct profile *profile, const struct query *query,
                                   uint32_t process)
{
    const struct profile_scan *scan = profile_find_scan(profile, process);
    bool is_later = scan && query->moment == MOMENT_SNAPSHOT &&
                    scan->time > profile->snapshots.items[query->snapshot].time;

    return is_later ? NULL : scan;
}

static char *describe_mapping(const struct profile *profile, const struct scan_row *row)
{
    const struct profile_location *location =
        row->root_node ? &profile->locations.items[profile->nodes.items[row->root_node].location]
                       : NULL;
    uint32_t maker =
        location && location->line_count ? profile->lines.items[location->first_line].function : 0;

    if (maker)
        return memory_format("a mapping made by %s", profile_text(profile, maker));
    if (row->root_name)
        return memory_format("a mapping of %s", profile_text(profile, row->root_name));
    if (location && location->module)
        return memory_format(
            "a mapping made in %s",
            basename(profile_text(profile, profile->modules.items[location->module].path)));
    return memory_copy_text("an anonymous mapping");
}

char *scan_describe_root(const struct profile *profile, const struct scan_row *row)
{
    const char *name = profile_text(profile, row->root_name);

    switch (row->root_kind) {
    case ROOT_GLOBAL:
    case ROOT_KERNEL:
        return memory_copy_text(name);
    case ROOT_MODULE:
        return memory_format("a global in %s", name);
    case ROOT_THREAD_LOCAL:
        return memory_format("a thread-local variable of thread %s", name);
    case ROOT_STACK:
        return memory_format("the stack of thread %s", name);
    case ROOT_MAPPING:
        return describe_mapping(profile, row);
    default:
        return memory_copy_text("a root with no name");
    }
}

static uint32_t group_of(struct derived *derived, const struct scan_row *row)
{
    if (scan_row_is_lost(row))
        return derived_label(derived, 0,
                             row->reachability == BLOCK_LOST ? LOST_LABEL : LOST_WITH_OWNER_LABEL);

    char *root = scan_describe_root(derived->source, row);
    char *label = memory_format("[held by %s]", root);
    uint32_t node = derived_label(derived, 0, label);
    free(label);
    free(root);
    return node;
}

static bool is_wanted(const struct derived *derived, const struct profile_heap *heap)
{
    const char *name = profile_text(derived->source, heap->name);
    return heap_is_mallocs(name) && filter_globs_allow(&derived->asked->heaps, name);
}

// A process may have several of malloc's heaps. Returns each process's one heap in the view, plus
// one, or 0. The caller frees that.
static uint32_t *add_heaps(struct derived *derived)
{
    const struct profile *source = derived->source;
    uint32_t *heaps = memory_zeroed(source->processes.count + 1, sizeof *heaps);

    array_for_each (old, &source->heaps) {
        const struct profile_process *process = &source->processes.items[old->process];
        if (!is_wanted(derived, old) || !filter_wants_process(derived->asked, source, process) ||
            !scan_at(source, derived->asked, old->process))
            continue;
        if (!heaps[old->process])
            heaps[old->process] = 1 + derived_add_heap(derived, old->process, old->interval);

        struct profile_heap *heap = &derived->profile->heaps.items[heaps[old->process] - 1];
        heap->interval = MAX(heap->interval, old->interval);
        heap->widest_interval = MAX(heap->widest_interval, old->widest_interval);
        heap->lost_samples += old->lost_samples;
        heap->lost_bytes += old->lost_bytes;
    }
    return heaps;
}

// Frees the text.
static void add_note(struct derived *derived, uint32_t process, bool is_loss, char *text)
{
    profile_note(derived->profile, process, is_loss, text);
    free(text);
}

static void add_notes(struct derived *derived, const struct profile_scan *scan, bool is_unknown)
{
    if (is_unknown)
        add_note(derived, scan->process, true,
                 memory_format("its leaks are unknown, because %s",
                               profile_text(derived->source, scan->doubt)));
    else if (scan->is_lower_bound && derived->query.derivation == DERIVED_LEAKED)
        profile_note(derived->profile, scan->process, false,
                     "this is a lower bound: a stale pointer in a block that was not cleared can "
                     "hide a leak");
}

static void add_scan(struct derived *derived, const struct profile_scan *scan, uint32_t heap)
{
    const struct profile *source = derived->source;
    bool wants_lost = derived->query.derivation == DERIVED_LEAKED;
    struct scan_choice *choice = &derived->scans;
    bool is_unknown = scan->doubt != 0;

    array_for_each (row, &scan->rows) {
        const struct profile_site *site = &source->sites.items[row->site];
        if (!is_wanted(derived, &source->heaps.items[site->heap]))
            continue;
        if (!scan_row_is_lost(row))
            tally_add(row->reachability == BLOCK_HELD ? &choice->held : &choice->undecided,
                      &row->tally);
        if (wants_lost ? !scan_row_is_lost(row) : row->reachability != BLOCK_HELD)
            continue;

        struct profile_site key = {heap,
                                   derived_stack(derived, group_of(derived, row), site->node)};
        key.thread = derived_string(derived, site->thread);
        key.tag = derived_string(derived, site->tag);
        derived_charge(derived, &key, &row->tally);
    }

    add_notes(derived, scan, is_unknown);
    derived->time = choice->count ? MAX(derived->time, scan->time) : scan->time;
    choice->is_at_exit = scan->is_at_exit && (choice->is_at_exit || choice->count == 0);
    choice->is_lower_bound |= is_unknown || (scan->is_lower_bound && wants_lost);
    choice->pause = MAX(choice->pause, scan->pause);
    choice->unknown += is_unknown;
    choice->count++;
}

static void note_the_unsearched(struct derived *derived, const uint32_t *heaps)
{
    const struct profile *source = derived->source;

    array_for_each (heap, &source->heaps) {
        const struct profile_process *process = &source->processes.items[heap->process];
        const char *name = profile_text(source, heap->name);
        if (process->ending == PROCESS_REPLACED || heap_is_total(name) ||
            !filter_wants_process(derived->asked, source, process) ||
            !filter_globs_allow(&derived->asked->heaps, name))
            continue;
        if (!heap_is_mallocs(name))
            add_note(derived, PROFILE_NONE, false,
                     memory_format("only malloc's blocks are searched, and not those of %s; "
                                   "--metric live shows what it never freed",
                                   name));
        else if (!heaps[heap->process])
            profile_note(derived->profile, heap->process, false, "it was not searched for leaks");
    }
}

static int refuse(const struct derived *derived, struct error *error)
{
    const struct query *query = derived->asked;
    const struct profile *source = derived->source;
    bool is_of_others = true;

    if (source->scans.count == 0)
        return error_set(error, ENODATA,
                         "this profile has no search for leaks; record with --leaks, or see what "
                         "was never freed with --metric live");
    array_for_each (scan, &source->scans) {
        if (!filter_wants_process(query, source, &source->processes.items[scan->process]))
            continue;
        is_of_others = false;
        if (!scan_at(source, query, scan->process))
            return error_set(error, ENODATA,
                             "the search for leaks was made later, at %s; leave out the @",
                             units_time(scan->time).text);
    }
    if (is_of_others)
        return error_set(error, ENODATA,
                         "that process was not searched for leaks; leave out --pid");
    return error_set(error, ENODATA,
                     "only malloc's blocks are searched for leaks; see what other heaps never "
                     "freed with --metric live");
}

int scan_view_fill(struct derived *derived, struct error *error)
{
    uint32_t *heaps = add_heaps(derived);

    array_for_each (scan, &derived->source->scans)
        if (heaps[scan->process])
            add_scan(derived, scan, heaps[scan->process] - 1);
    note_the_unsearched(derived, heaps);
    free(heaps);
    return derived->scans.count ? 0 : refuse(derived, error);
}
