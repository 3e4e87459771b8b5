#include "daemon/analysis/verdicts/notices.h"

#include <stdio.h>
#include <string.h>

#include "daemon/analysis/verdicts/findings.h"
#include "daemon/analysis/verdicts/wording.h"
#include "daemon/base/memory.h"

enum {
    FEW_SAMPLES = 30, // with fewer, the 95% interval is wider than about a third of the estimate
    MOST_ENDINGS = 5,
};

static void add(notice_list *notices, bool is_loss, char *text)
{
    struct notice *notice = array_push(notices);

    notice->text = text;
    notice->is_loss = is_loss;
}

// Adds a notice that names the first of the processes that it concerns.
static void add_about(notice_list *notices, const struct profile *profile, uint32_t process,
                      size_t others, bool is_loss, const char *text)
{
    if (process == PROFILE_NONE || profile->processes.count == 1) {
        add(notices, is_loss, memory_copy_text(text));
        return;
    }

    const struct profile_process *first = &profile->processes.items[process];
    char more[32] = "";
    if (others)
        snprintf(more, sizeof more, " and %zu more", others);
    add(notices, is_loss,
        memory_format("%s (pid %u)%s: %s", profile_text(profile, first->name), first->pid, more,
                      text));
}

// A build may have thousands of processes with the same note, which is said once.
static void add_notes(notice_list *notices, const struct profile *profile)
{
    uint32_t *counts = memory_zeroed(profile->strings.count, sizeof *counts);

    array_for_each (note, &profile->notes)
        counts[note->text]++;
    array_for_each (note, &profile->notes) {
        if (counts[note->text])
            add_about(notices, profile, note->process, counts[note->text] - 1, note->is_loss,
                      profile_text(profile, note->text));
        counts[note->text] = 0;
    }
    free(counts);
}

static void add_late_joiners(notice_list *notices, const struct profile *profile)
{
    uint32_t first = PROFILE_NONE;
    size_t count = 0;

    for (uint32_t i = 0; i < profile->processes.count; i++)
        if (profile->processes.items[i].joined_late && count++ == 0)
            first = i;
    if (count)
        add_about(notices, profile, first, count - 1, false,
                  "profiling began after the program did; earlier allocations are not in this "
                  "profile");
}

static void add_endings(notice_list *notices, const struct profile *profile)
{
    size_t count = 0;

    array_for_each (process, &profile->processes) {
        bool failed = process->ending == PROCESS_KILLED ||
                      (process->ending == PROCESS_EXITED && process->ending_code != 0);
        if (failed && ++count <= MOST_ENDINGS)
            add(notices, false, wording_ending(profile, process));
    }
    if (count > MOST_ENDINGS)
        add(notices, false, memory_format("%zu more failed or were killed", count - MOST_ENDINGS));
}

void notices_of_processes(notice_list *notices, const struct profile *profile)
{
    add_late_joiners(notices, profile);
    add_endings(notices, profile);
}

static void add_filters(notice_list *notices, const struct query *query)
{
    char *filters = filter_describe(query);

    if (*filters)
        add(notices, false, memory_format("filtered by %s", filters));
    free(filters);
}

void notices_of_profile(notice_list *notices, const struct selection *selection)
{
    const struct profile *profile = selection->profile;

    add_notes(notices, profile);
    notices_of_processes(notices, profile);
    add_filters(notices, selection->query);

    if (profile->heaps.count > 0)
        return;
    if (profile->processes.count > 0)
        add(notices, false,
            memory_copy_text("nothing was recorded, because no heap was registered or none matched "
                             "--heap; a program's own allocator must call "
                             "AHeapProfile_registerHeap()"));
    else if (profile->notes.count == 0)
        add(notices, false,
            memory_copy_text("nothing was recorded, because no process loaded libheaptap; link the "
                             "program dynamically, or with libheaptap"));
}

static void add_losses(notice_list *notices, const struct selected_heap *heap)
{
    if (heap->lost_samples)
        add(notices, true,
            memory_format("lost %s sample%s, standing for %s that the figures leave out",
                          units_count((double)heap->lost_samples).text,
                          wording_plural(heap->lost_samples),
                          units_bytes((double)heap->lost_bytes).text));
    if (heap->lost_frees)
        add(notices, true,
            memory_format("lost %s free%s, so live and peak figures may be too high",
                          units_count((double)heap->lost_frees).text,
                          wording_plural(heap->lost_frees)));

    uint64_t widened = 0;
    array_for_each (part, &heap->parts)
        if (part->heap->widest_interval > part->heap->interval &&
            part->heap->widest_interval > widened)
            widened = part->heap->widest_interval;
    if (widened)
        add(notices, false,
            memory_format("the sampling interval was widened to %s for a while, to keep up; the "
                          "figures allow for that",
                          units_bytes((double)widened).text));
}

static void add_cut_stacks(notice_list *notices, const struct selection *selection,
                           const struct selected_heap *heap)
{
    struct tally cut = {0};

    array_for_each (part, &heap->parts)
        array_for_each (site, &part->sites)
            if (selection->profile->sites.items[*site].is_cut)
                tally_add(&cut, selection_tally(selection, *site, METRIC_ALLOCATED));
    if (cut.blocks > 0)
        add(notices, false,
            memory_format("stacks are cut short for %s of the %s allocated: their outer frames "
                          "are missing",
                          units_bytes(cut.bytes).text,
                          units_bytes(heap->totals[METRIC_ALLOCATED].bytes).text));
}

static void add_thin_sampling(notice_list *notices, const struct selection *selection,
                              const struct selected_heap *heap)
{
    const struct tally *shown = &heap->totals[selection->metric];
    bool is_sampled = heap->widest_interval > 1;
    bool is_empty = !heap->lost_samples;

    for (enum metric metric = 0; metric < METRIC_COUNT; metric++)
        is_empty = is_empty && heap->totals[metric].blocks == 0 && heap->totals[metric].bytes == 0;

    // A few blocks that are each far above the interval are known well.
    bool is_rough = shown->samples < FEW_SAMPLES &&
                    shown->bytes_variance * FEW_SAMPLES * 4 > shown->bytes * shown->bytes;

    if (is_empty && query_filters_sites(selection->query))
        add(notices, false, memory_copy_text("no recorded allocation passes the filters"));
    else if (is_empty && is_sampled)
        add(notices, false,
            memory_format(
                "no samples: nothing was reported, or too few bytes for an interval of %s; "
                "record with -i 1 to see every allocation",
                units_bytes((double)heap->widest_interval).text));
    else if (is_empty)
        add(notices, false, memory_copy_text("no allocation was reported on this heap"));
    else if (is_rough)
        add(notices, false,
            memory_format("the %s figure rests on only %u sample%s; record with a smaller -i, or "
                          "-i 1 for exact figures",
                          metric_name(selection->metric), (unsigned)shown->samples,
                          wording_plural(shown->samples)));
}

void notices_of_heap(notice_list *notices, const struct selection *selection,
                     const struct selected_heap *heap)
{
    findings_of_heap(notices, selection, heap);
    add_losses(notices, heap);
    add_cut_stacks(notices, selection, heap);
    add_thin_sampling(notices, selection, heap);
}

void notices_of_heaps(notice_list *notices, const struct selection *selection)
{
    array_for_each (heap, &selection->heaps) {
        size_t first = notices->count;
        notices_of_heap(notices, selection, heap);
        notices_prefix(notices, first, heap->name);
    }
}

void notices_prefix(notice_list *notices, size_t first, const char *name)
{
    for (size_t i = first; i < notices->count; i++) {
        char *text = notices->items[i].text;
        notices->items[i].text = memory_format("%s: %s", name, text);
        free(text);
    }
}

void notices_free(notice_list *notices)
{
    array_for_each (notice, notices)
        free(notice->text);
    array_free(notices);
}
