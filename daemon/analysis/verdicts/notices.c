#include "daemon/analysis/verdicts/notices.h"

#include <string.h>

#include "daemon/analysis/verdicts/findings.h"
#include "daemon/analysis/verdicts/missing_names.h"
#include "daemon/analysis/verdicts/unseen.h"
#include "daemon/base/memory.h"
#include "daemon/base/phrase.h"
#include "daemon/base/units.h"

enum {
    FEW_SAMPLES = 30, // with fewer, the 95% interval is wider than about a third of the estimate
    MOST_ENDINGS = 5,
    MOST_UNSEEN = 5,
    MOST_MISSING = 20,
};

void notices_add(notice_list *notices, bool is_loss, char *text)
{
    *array_push(notices) = (struct notice){text, is_loss};
}

// Adds a notice that names the first of the processes that it concerns.
static void add_about(notice_list *notices, const struct profile *profile, uint32_t process,
                      size_t others, bool is_loss, const char *text)
{
    char *whole = memory_copy_text("");

    if (process != PROFILE_NONE && (is_loss || profile->processes.count > 1)) {
        const struct profile_process *first = &profile->processes.items[process];
        phrase_add(&whole, "", "%s (pid %u)", profile_text(profile, first->name), first->pid);
        if (others)
            phrase_add(&whole, " ", "and %zu more", others);
    }
    phrase_add(&whole, ": ", "%s", text);
    notices_add(notices, is_loss, whole);
}

// A build may have thousands of processes with the same note, which is said once.
static void add_notes(notice_list *notices, const struct profile *profile)
{
    uint32_t *counts = memory_zeroed(profile->strings.count, sizeof *counts);
    size_t missing = 0;

    array_for_each (note, &profile->notes)
        counts[note->text]++;
    array_for_each (note, &profile->notes) {
        if (counts[note->text] && (!note->program || ++missing <= MOST_MISSING))
            add_about(notices, profile, note->process, counts[note->text] - 1, note->is_loss,
                      profile_text(profile, note->text));
        counts[note->text] = 0;
    }
    if (missing > MOST_MISSING)
        notices_add(
            notices, true,
            memory_format("%zu more programs are not in this profile", missing - MOST_MISSING));
    free(counts);
}

notice_list notices_of_derivation(const struct selection *selection)
{
    struct profile added = *selection->profile;
    notice_list notices = {0};

    if (added.notes.count == selection->derived->source->notes.count)
        return notices;
    added.notes.items += selection->derived->source->notes.count;
    added.notes.count -= selection->derived->source->notes.count;
    add_notes(&notices, &added);
    return notices;
}

notice_list notices_of_unseen_memory(const struct selection *selection)
{
    unseen_list list = unseen_find(selection);
    notice_list notices = {0};

    for (size_t i = 0; i < list.count && i < MOST_UNSEEN; i++) {
        const struct unseen_memory *unseen = &list.items[i];
        notices_add(
            &notices, true,
            memory_format("%s (pid %u) took %s of anonymous memory, and only %s was seen in its "
                          "heaps: it has an allocator of its own, or maps memory itself; "
                          "%s, or name the heaps that matter with --heap",
                          profile_text(selection->profile, unseen->process->name),
                          unseen->process->pid, units_bytes(unseen->anonymous).text,
                          units_bytes(unseen->seen).text,
                          selection->profile->accounts.count
                              ? "see where it is with --metric resident, record with --mmap"
                              : "record with --mmap"));
    }
    if (list.count > MOST_UNSEEN)
        notices_add(
            &notices, true,
            memory_format("%zu more took far more memory than was seen", list.count - MOST_UNSEEN));
    array_free(&list);
    return notices;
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
                  "profile, so replacing them raises its live figures");
}

char *notices_describe_ending(const struct profile *profile, const struct profile_process *process)
{
    const char *name = profile_text(profile, process->name);
    uint32_t code = process->ending_code;

    if (process->ending == PROCESS_EXITED)
        return memory_format("%s (pid %u) exited with status %u", name, process->pid, code);
    return memory_format("%s (pid %u) was killed by signal %u (%s)", name, process->pid, code,
                         strsignal((int)code));
}

static void add_endings(notice_list *notices, const struct profile *profile)
{
    size_t count = 0;

    array_for_each (process, &profile->processes) {
        bool failed = process->ending == PROCESS_KILLED ||
                      (process->ending == PROCESS_EXITED && process->ending_code != 0);
        if (failed && ++count <= MOST_ENDINGS)
            notices_add(notices, false, notices_describe_ending(profile, process));
    }
    if (count > MOST_ENDINGS)
        notices_add(notices, false,
                    memory_format("%zu more failed or were killed", count - MOST_ENDINGS));
}

notice_list notices_of_processes(const struct profile *profile)
{
    notice_list notices = {0};

    add_late_joiners(&notices, profile);
    add_endings(&notices, profile);
    return notices;
}

notice_list notices_of_profile(const struct selection *selection)
{
    const struct profile *profile = selection->profile;
    char *filters = filter_describe(selection->query);
    notice_list notices = {0};

    add_notes(&notices, profile);
    notices_append(&notices, notices_of_unseen_memory(selection), NULL);
    notices_append(&notices, notices_of_processes(profile), NULL);
    notices_append(&notices, missing_names_notices(selection), NULL);
    if (*filters)
        notices_add(&notices, false, memory_format("filtered by %s", filters));
    free(filters);

    if (accounts_are_all(profile))
        return notices;
    if (profile->heaps.count == 0 && profile->processes.count > 0)
        notices_add(
            &notices, false,
            memory_copy_text("nothing was recorded, because no heap was registered or none matched "
                             "--heap; a program's own allocator must call "
                             "AHeapProfile_registerHeap()"));
    else if (profile->heaps.count == 0 && !profile->is_finished)
        notices_add(
            &notices, false,
            memory_copy_text("the recording stops before any process joined: its session is "
                             "still running, or was killed, or found the disk full"));
    else if (profile->heaps.count == 0 && profile->notes.count == 0)
        notices_add(
            &notices, false,
            memory_copy_text("nothing was recorded, because no process loaded libheaptap; link the "
                             "program dynamically, or with libheaptap"));
    return notices;
}

static void add_losses(notice_list *notices, const struct selected_heap *heap)
{
    if (heap->lost_samples)
        notices_add(notices, true,
                    memory_format("lost %s sample%s, standing for %s that the figures leave out",
                                  units_count((double)heap->lost_samples).text,
                                  phrase_plural(heap->lost_samples),
                                  units_bytes((double)heap->lost_bytes).text));
    if (heap->lost_frees)
        notices_add(notices, true,
                    memory_format("lost %s free%s, so live and peak figures may be too high",
                                  units_count((double)heap->lost_frees).text,
                                  phrase_plural(heap->lost_frees)));

    uint64_t widened = 0;
    array_for_each (part, &heap->parts)
        if (part->heap->widest_interval > part->heap->interval &&
            part->heap->widest_interval > widened)
            widened = part->heap->widest_interval;
    if (widened)
        notices_add(
            notices, false,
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
        notices_add(
            notices, false,
            memory_format("stacks are cut short for %s of the %s allocated: their outer frames "
                          "are missing",
                          units_bytes(cut.bytes).text,
                          units_bytes(heap->totals[METRIC_ALLOCATED].bytes).text));
}

static void add_thin_sampling(notice_list *notices, const struct selection *selection,
                              const struct selected_heap *heap)
{
    const struct tally *shown = &heap->totals[heap->metric];
    bool is_empty = !heap->lost_samples && !heap->has_figures;

    // A few blocks that are each far above the interval are known well.
    bool is_rough = shown->samples < FEW_SAMPLES &&
                    shown->bytes_variance * FEW_SAMPLES * 4 > shown->bytes * shown->bytes;

    if (is_empty && query_filters_sites(selection->query))
        notices_add(notices, false, memory_copy_text("no recorded allocation passes the filters"));
    else if (is_empty && heap->is_sampled)
        notices_add(notices, false,
                    memory_format(
                        "no samples: nothing was reported, or too few bytes for an interval of %s; "
                        "record with -i 1 to see every allocation",
                        units_bytes((double)heap->widest_interval).text));
    else if (is_empty)
        notices_add(notices, false, memory_copy_text("no allocation was reported on this heap"));
    else if (is_rough)
        notices_add(
            notices, false,
            memory_format("the %s figure rests on only %u sample%s; record with a smaller -i, or "
                          "-i 1 for exact figures",
                          metric_name(heap->metric), (unsigned)shown->samples,
                          phrase_plural(shown->samples)));
}

notice_list notices_of_heap(const struct selection *selection, const struct selected_heap *heap)
{
    notice_list notices = findings_of_heap(selection, heap);

    if (selection->derived && !heap->has_figures && query_filters_sites(selection->query))
        notices_add(&notices, false, memory_copy_text("nothing passes the filters"));
    if (selection->derived) {
        add_losses(&notices, heap);
        return notices;
    }

    if (heap->lacks_frees)
        notices_add(&notices, false,
                    memory_copy_text("this heap has allocated figures only, as --allocator named "
                                     "no function that frees"));
    add_losses(&notices, heap);
    add_cut_stacks(&notices, selection, heap);
    add_thin_sampling(&notices, selection, heap);
    return notices;
}

notice_list notices_of_heaps(const struct selection *selection)
{
    notice_list notices = {0};

    array_for_each (heap, &selection->heaps)
        notices_append(&notices, notices_of_heap(selection, heap), heap->name);
    return notices;
}

void notices_append(notice_list *notices, notice_list added, const char *name)
{
    array_for_each (notice, &added) {
        char *text = memory_format("%s%s%s", name ? name : "", name ? ": " : "", notice->text);
        *array_push(notices) = (struct notice){text, notice->is_loss, notice->is_finding};
    }
    notices_free(&added);
}

void notices_free(notice_list *notices)
{
    array_for_each (notice, notices)
        free(notice->text);
    array_free(notices);
}
