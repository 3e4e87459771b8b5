#include "daemon/analysis/verdicts/wording.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#include "daemon/base/memory.h"

// Beyond this, an interval is too lopsided to give as one number.
static const double WIDEST_EVEN_PERCENT = 25;

const char *wording_subject(const struct selection *selection)
{
    const struct profile *profile = selection->profile;
    const struct profile_process *first = profile->processes.items;

    if (selection->query->pids.count && selection->processes.count)
        first = selection->processes.items[0];
    if (profile->processes.count == 0 || !(first->command || first->name))
        return "heap profile";
    return profile_text(profile, first->command ? first->command : first->name);
}

char *wording_join(char *text, const char *separator, char *clause)
{
    char *joined = memory_format("%s%s%s", text, *text ? separator : "", clause);

    free(text);
    free(clause);
    return joined;
}

char *wording_circumstances(const struct selection *selection)
{
    const struct profile *profile = selection->profile;
    size_t count = selection->processes.count;
    char *text = memory_copy_text("");
    uint64_t rss = 0;

    array_for_each (process, &selection->processes)
        rss = (*process)->peak_rss > rss ? (*process)->peak_rss : rss;

    if (count > 1)
        text = wording_join(text, " · ", memory_format("%zu processes", count));
    else if (count == 1 && selection->processes.items[0]->pid)
        text =
            wording_join(text, " · ", memory_format("pid %u", selection->processes.items[0]->pid));
    if (profile->duration)
        text = wording_join(text, " · ",
                            memory_format("%s%s", units_time(profile->duration).text,
                                          profile->is_finished ? "" : " so far"));
    if (rss)
        text = wording_join(text, " · ",
                            memory_format("highest RSS seen %s", units_bytes((double)rss).text));
    return text;
}

char *wording_sampling(const struct selected_heap *heap)
{
    if (heap->interval == 0)
        return memory_copy_text("sampling interval unknown");
    if (heap->interval == 1 && (heap->widest_interval > 1 || heap->lost_samples))
        return memory_copy_text("asked to count every allocation, but could not");
    if (heap->interval == 1)
        return memory_copy_text("every allocation counted");
    return memory_format("sampled every %s on average", units_bytes((double)heap->interval).text);
}

char *wording_metric(const struct selection *selection, enum metric metric)
{
    const struct profile *profile = selection->profile;
    const char *name = metric_name(metric);

    if (metric == METRIC_PEAK)
        return memory_copy_text("at the peak");
    if (selection->query->moment != MOMENT_SNAPSHOT) {
        bool is_over = metric == METRIC_LIVE && profile->is_launch && profile->is_finished;
        return memory_copy_text(is_over ? "still live at the end" : name);
    }

    uint32_t label = profile->snapshots.items[selection->query->snapshot].name;
    char *text = memory_format("%s %s %s", name, metric == METRIC_LIVE ? "at" : "in the first",
                               units_time(selection->time).text);
    return label ? wording_join(text, " ", memory_format("(%s)", profile_text(profile, label)))
                 : text;
}

char *wording_peak(const struct selection *selection, const struct selected_heap *heap)
{
    const struct heap_part *part = &heap->parts.items[0];
    char *text = memory_copy_text("");

    if (heap->totals[METRIC_PEAK].blocks == 0)
        return text;

    if (part->heap->peak_time)
        text =
            wording_join(text, " ", memory_format("at %s", units_time(part->heap->peak_time).text));
    if (heap->parts.count > 1)
        text = wording_join(text, " ",
                            memory_format("in %s (pid %u), the highest of %zu",
                                          profile_text(selection->profile, part->process->name),
                                          part->process->pid, heap->parts.count));
    if (heap->widest_interval > 1)
        text = wording_join(text, "; ", memory_copy_text("a sampled peak runs high"));
    return text;
}

// The parts' resident sizes in the last snapshot that has any by the selection's moment.
static uint64_t resident_bytes(const struct selection *selection, const struct selected_heap *heap)
{
    const struct profile *profile = selection->profile;
    size_t count = selection->past ? selection->query->snapshot + 1 : profile->snapshots.count;
    uint64_t bytes = 0;

    while (count > 0 && profile->snapshots.items[count - 1].rss.count == 0)
        count--;
    if (count == 0)
        return 0;

    array_for_each (rss, &profile->snapshots.items[count - 1].rss)
        array_for_each (part, &heap->parts)
            bytes += part->heap->process == rss->process ? rss->bytes : 0;
    return bytes;
}

char *wording_footprint(const struct selection *selection, const struct selected_heap *heap)
{
    bool at_peak = selection->metric != METRIC_LIVE && selection_has(selection, METRIC_PEAK);
    const struct heap_part *highest = &heap->parts.items[0];
    uint64_t rss = at_peak ? highest->process->peak_rss : resident_bytes(selection, heap);
    uint64_t capacity = at_peak ? highest->heap->peak_capacity : 0;

    if (!at_peak && !selection->past)
        array_for_each (part, &heap->parts)
            capacity += part->heap->capacity;
    if (rss == 0 && capacity == 0)
        return memory_copy_text("");

    char *text = memory_format(
        "%s requested", units_bytes(heap->totals[at_peak ? METRIC_PEAK : METRIC_LIVE].bytes).text);
    if (capacity)
        text = wording_join(text, " · ",
                            memory_format("%s reserved", units_bytes((double)capacity).text));
    if (rss)
        text = wording_join(text, " · ",
                            memory_format("%s resident (RSS)", units_bytes((double)rss).text));
    return at_peak ? wording_join(text, ", ", memory_copy_text("each at its highest")) : text;
}

struct units_text wording_number(double amount, bool in_blocks)
{
    return in_blocks ? units_count(amount) : units_bytes(amount);
}

struct units_text wording_change(double amount, bool in_blocks)
{
    struct units_text result;

    snprintf(result.text, sizeof result.text, "%s%.30s", amount > 0 ? "+" : "",
             wording_number(amount, in_blocks).text);
    return result;
}

struct units_text wording_amount(const struct tally *tally, bool in_blocks)
{
    struct units_text result;

    if (!in_blocks)
        return units_bytes(tally->bytes);
    snprintf(result.text, sizeof result.text, "%.24s block%s", units_count(tally->blocks).text,
             rint(tally->blocks) == 1 ? "" : "s");
    return result;
}

static struct units_text relative_interval(double estimate, struct confidence confidence)
{
    double below = estimate > 0 ? 100 * (1 - confidence.low / estimate) : 0;
    double above = estimate > 0 ? 100 * (confidence.high / estimate - 1) : 0;
    struct units_text result;

    if (above > WIDEST_EVEN_PERCENT)
        snprintf(result.text, sizeof result.text, "-%.0f%% +%.0f%%", below, fmin(above, 1e6));
    else
        snprintf(result.text, sizeof result.text, "±%.*f%%", above < 9.95, fmax(above, 0.1));
    return result;
}

static bool loss_exceeds_error(const struct selected_heap *heap, const struct tally *tally)
{
    double lost = (double)heap->lost_bytes + (double)heap->lost_frees * (double)heap->interval;
    return lost > selection_confidence(heap, tally, false).high - tally->bytes;
}

struct units_text wording_uncertainty(const struct selection *selection,
                                      const struct selected_heap *heap, const struct tally *tally,
                                      bool in_blocks)
{
    struct units_text result = {"no samples"};

    if (heap->lost_samples || heap->lost_frees) {
        // An interval tells of sampling alone, so it would mislead beside a larger loss.
        if (heap->widest_interval == 1 || loss_exceeds_error(heap, tally))
            return (struct units_text){"incomplete"};
    } else if (heap->widest_interval == 1 && !(selection->profile->lacks & LACKS_VARIANCE)) {
        return (struct units_text){"exact"};
    }
    if (selection->profile->lacks & LACKS_VARIANCE)
        return (struct units_text){""};

    struct confidence confidence = selection_confidence(heap, tally, in_blocks);
    if (tally->samples)
        return relative_interval(in_blocks ? tally->blocks : tally->bytes, confidence);
    if (!in_blocks)
        snprintf(result.text, sizeof result.text, "< %.20s", units_bytes(confidence.high).text);
    return result;
}

char *wording_ending(const struct profile *profile, const struct profile_process *process)
{
    const char *name = profile_text(profile, process->name);
    uint32_t code = process->ending_code;

    if (process->ending == PROCESS_EXITED)
        return memory_format("%s (pid %u) exited with status %u", name, process->pid, code);
    return memory_format("%s (pid %u) was killed by signal %u (%s)", name, process->pid, code,
                         strsignal((int)code));
}

struct units_text wording_rate(double bytes_per_second)
{
    static const char *const units[] = {"s", "min", "h"};
    struct units_text result;
    double bytes = bytes_per_second;
    size_t unit = 0;

    for (; bytes < 1024 && unit + 1 < COUNT_OF(units); unit++)
        bytes *= 60;
    snprintf(result.text, sizeof result.text, "+%.20s/%s", units_bytes(bytes).text, units[unit]);
    return result;
}
