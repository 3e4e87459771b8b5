#include "daemon/report/shared/wording.h"

#include <stdio.h>
#include <string.h>

#include "daemon/analysis/totals/footprint.h"
#include "daemon/base/memory.h"
#include "daemon/base/phrase.h"
#include "daemon/report/shared/leak_wording.h"
#include "daemon/report/shared/resident_wording.h"

// Beyond this, an interval is too lopsided to give as one number.
static const double WIDEST_EVEN_PERCENT = 25;

const char *wording_subject(const struct selection *selection)
{
    const struct profile *profile = selection->profile;
    const struct profile_process *first = profile->processes.items;

    if ((selection->query->pids.count || selection->query->excluded_processes.count) &&
        selection->processes.count)
        first = selection->processes.items[0];
    if (profile->processes.count == 0 || !(first->command || first->name))
        return "heap profile";
    return profile_text(profile, first->command ? first->command : first->name);
}

char *wording_circumstances(const struct selection *selection)
{
    const struct profile *profile = selection->profile;
    size_t count = selection->processes.count;
    char *text = memory_copy_text("");

    if (count > 1)
        phrase_add(&text, " · ", "%zu processes", count);
    else if (count == 1 && selection->processes.items[0]->pid)
        phrase_add(&text, " · ", "pid %u", selection->processes.items[0]->pid);
    if (profile->duration)
        phrase_add(&text, " · ", "%s%s", units_time(profile->duration).text,
                   profile->is_finished ? "" : " so far");
    if (selection->peak_rss)
        phrase_add(&text, " · ", "highest RSS seen %s",
                   units_bytes((double)selection->peak_rss).text);
    if (selection->peak_own_rss)
        phrase_add(&text, " ", "(%s of it heaptap's)",
                   units_bytes((double)selection->peak_own_rss).text);
    return text;
}

static char *describe_interval(const struct selected_heap *heap)
{
    if (heap->is_measured && !heap->is_sampled)
        return memory_copy_text("measured");
    if (heap->is_measured)
        return memory_format("totals measured, and shared out by samples every %s",
                             units_bytes((double)heap->interval).text);
    if (heap->interval == 0)
        return memory_copy_text("sampling interval unknown");
    if (heap->interval == 1 && (heap->is_sampled || heap->lost_samples))
        return memory_copy_text("asked to count every allocation, but could not");
    if (heap->interval == 1)
        return memory_copy_text("every allocation counted");
    return memory_format("sampled every %s on average", units_bytes((double)heap->interval).text);
}

char *wording_sampling(const struct selected_heap *heap)
{
    char *text = describe_interval(heap);

    if (heap_describe(heap->name))
        phrase_add(&text, " · ", "%s", heap_describe(heap->name));
    return text;
}

char *wording_metric(const struct selection *selection, enum metric metric)
{
    const struct profile *profile = selection->profile;
    const char *name = metric_name(metric);

    if (selection->derived)
        return (selection_is_resident(selection) ? wording_resident_moment
                                                 : wording_scan)(selection);
    if (metric == METRIC_PEAK)
        return memory_copy_text("at the peak");
    if (selection->query->moment != MOMENT_SNAPSHOT)
        return memory_copy_text(
            metric == METRIC_LIVE && selection->is_after_run ? "still live at the end" : name);

    uint32_t label = profile->snapshots.items[selection->query->snapshot].name;
    char *text = memory_format("%s %s %s", name, metric == METRIC_LIVE ? "at" : "in the first",
                               units_time(selection->time).text);
    if (label)
        phrase_add(&text, " ", "(%s)", profile_text(profile, label));
    return text;
}

char *wording_derived(const struct selection *selection)
{
    return (selection_is_resident(selection) ? wording_resident : wording_scan)(selection);
}

// The filtered sites may have held more at another time than at the heap's peak.
static void add_own_peak(char **text, const struct selected_heap *heap)
{
    double least = 0;
    double most = 0;

    array_for_each (part, &heap->parts) {
        least = fmax(least, part->own_peak.least.bytes);
        most = fmax(most, part->own_peak.is_known ? least : part->own_peak.most);
    }
    if (most <= heap->totals[METRIC_PEAK].bytes)
        return;
    phrase_add(text, "", "their own peak was %s", units_bytes(least).text);
    if (most > least)
        phrase_add(text, " ", "to %s", units_bytes(most).text);
}

char *wording_peak(const struct selection *selection, const struct selected_heap *heap)
{
    const struct heap_part *part = &heap->parts.items[0];
    char *text = memory_copy_text("");

    if (query_filters_sites(selection->query))
        add_own_peak(&text, heap);
    if (heap->totals[METRIC_PEAK].blocks == 0)
        return text;

    if (part->heap->peak_time)
        phrase_add(&text, "; the heap's was ", "at %s", units_time(part->heap->peak_time).text);
    if (heap->parts.count > 1)
        phrase_add(&text, " ", "in %s (pid %u), the highest of %zu",
                   profile_text(selection->profile, part->process->name), part->process->pid,
                   heap->parts.count);
    if (heap->is_sampled && part->heap->peak_spread == 0)
        phrase_add(&text, "; ", "not corrected for sampling");
    return text;
}

char *wording_footprint(const struct selection *selection, const struct selected_heap *heap)
{
    struct footprint footprint = footprint_of(selection, heap);

    if (footprint.reserved == 0 && footprint.resident == 0)
        return memory_copy_text("");

    char *text = memory_format("%s requested", units_bytes(footprint.requested).text);
    if (footprint.reserved)
        phrase_add(&text, " · ", "%s reserved", units_bytes((double)footprint.reserved).text);
    if (footprint.resident)
        phrase_add(&text, " · ", "%s resident (%s)", units_bytes((double)footprint.resident).text,
                   footprint.is_proportional ? "PSS" : "RSS");
    if (footprint.is_at_peak)
        phrase_add(&text, ", ", "each at its highest");
    if (footprint.own_resident)
        phrase_add(&text, "; ", "%s of the RSS is heaptap's",
                   units_bytes((double)footprint.own_resident).text);
    return text;
}

static char *describe_place(const char *name, const char *file, const char *module, uint32_t line)
{
    size_t length = strlen(basename(module));

    if (*file)
        return line ? memory_format("%s:%u", basename(file), line)
                    : memory_copy_text(basename(file));
    bool names_module = strncmp(name, basename(module), length) == 0 && name[length] == '+';
    return memory_copy_text(names_module ? "" : basename(module));
}

char *wording_shown_place(const struct shown_frame *frame)
{
    if (frame->line && strcmp(frame->name, basename(frame->file)) == 0)
        return memory_format("line %u", frame->line);
    return describe_place(frame->name, frame->file, frame->module, frame->line);
}

char *wording_place(const struct frames *frames, uint32_t index, bool with_line)
{
    const struct frame *frame = &frames->frames.items[index];

    return describe_place(
        frames_function(frames, index)->name, profile_text(frames->profile, frame->file),
        profile_text(frames->profile, frame->module), with_line ? frame->line : 0);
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

const char *wording_precision(enum precision precision)
{
    static const char *const words[] = {"exact", "sampled", "incomplete", "", "or more"};
    return words[precision];
}

struct units_text wording_uncertainty(const struct selection *selection,
                                      const struct selected_heap *heap, const struct tally *tally,
                                      bool in_blocks)
{
    enum precision precision = selection_precision(selection, heap, tally);
    struct units_text result = {"no samples"};

    if (precision != PRECISION_SAMPLED) {
        snprintf(result.text, sizeof result.text, "%s", wording_precision(precision));
        return result;
    }

    struct confidence confidence = selection_confidence(heap, tally, in_blocks);
    if (tally->samples || heap->is_measured)
        return relative_interval(in_blocks ? tally->blocks : tally->bytes, confidence);
    if (!in_blocks)
        snprintf(result.text, sizeof result.text, "< %.20s", units_bytes(confidence.high).text);
    return result;
}

char *wording_site(const struct call_tree *tree, uint32_t node, size_t callers)
{
    char *text = memory_copy_text(call_tree_function(tree, node)->short_name);
    char *place = wording_place(&tree->frames, tree->nodes.items[node].frame, true);

    if (*place)
        phrase_add(&text, " ", "%s", place);
    if (*call_tree_via(tree, node))
        phrase_add(&text, " via ", "%s", call_tree_via(tree, node));
    for (size_t i = 0; i < callers && (node = call_tree_shown_caller(tree, node)); i++)
        phrase_add(&text, " ← ", "%s", call_tree_function(tree, node)->short_name);
    free(place);
    return text;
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

const char *wording_lifetime(uint64_t bound)
{
    if (bound >= MILLISECOND)
        return "1 ms";
    return bound >= MILLISECOND / 10 ? "100 µs" : "10 µs";
}

const char *wording_no_churn(const struct trends *trends)
{
    if (trends->churn_basis == TREND_KNOWN)
        return "none: no site has many blocks that live under 1 ms";
    if (trends->churn_basis == TREND_NO_FREES)
        return "cannot tell: this heap's frees are not known";
    if (trends->tree.selection->past)
        return "cannot tell: lifetimes are kept for the whole run, not for a snapshot";
    return "cannot tell: this profile has no lifetimes";
}

char *wording_diff(const struct diff *diff)
{
    char *text = memory_format("%s %s", selection_metric_name(diff->after, diff->after->metric),
                               diff->after->query->in_blocks ? "blocks" : "bytes");

    if (diff->is_one_run && diff->after->metric != METRIC_PEAK)
        phrase_add(&text, ", ", "%s → %s", units_time(diff->before->time).text,
                   units_time(diff->after->time).text);
    return text;
}

static char *describe_accounts(const struct diff *diff)
{
    uint64_t swapped[] = {diff->before->derived->choice.swapped,
                          diff->after->derived->choice.swapped};
    char *text = wording_account(diff->before);
    char *after = wording_account(diff->after);

    phrase_add(&text, " → ", "%s", after);
    if (swapped[0] != swapped[1])
        phrase_add(&text, " · ", "in swap %s → %s", units_bytes((double)swapped[0]).text,
                   units_bytes((double)swapped[1]).text);
    free(after);
    return text;
}

static char *describe_sides(const struct diff *diff, const struct diff_heap *heap)
{
    if (selection_is_resident(diff->after))
        return describe_accounts(diff);
    if (!heap->before || !heap->after)
        return memory_format("only in %s", heap->before ? diff->before_name : diff->after_name);
    if (heap->precision == PRECISION_UNKNOWN)
        return memory_copy_text("sampling error unknown: only a recording gives it");

    char *text = wording_sampling(heap->before);
    if (heap->before->interval == heap->after->interval)
        return text;

    char *after = wording_sampling(heap->after);
    phrase_add(&text, " → ", "%s", after);
    free(after);
    return text;
}

char *wording_diff_heap(const struct diff *diff, const struct diff_heap *heap)
{
    char *text = describe_sides(diff, heap);

    if (heap->metric != diff->after->metric)
        phrase_add(&text, " · ", "compared by what it allocated");
    return text;
}
