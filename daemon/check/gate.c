#include "daemon/check/gate.h"

#include <math.h>

#include "daemon/analysis/verdicts/findings.h"
#include "daemon/base/memory.h"

static double raise_by(const struct limit *limit, double base)
{
    return floor(base +
                 (limit->kind == LIMIT_RISE_BYTES ? limit->amount : base * limit->amount / 100));
}

// A rise in what leaked compares like with like: unless both runs were searched, what was never
// freed. Returns the baseline's figure to rise from.
static enum figure match_baseline(struct judgement *judgement, const struct baseline_entry *entry)
{
    if (judgement->figure != FIGURE_LEAKED || (entry->is_searched && judgement->row->scan))
        return judgement->figure;
    judgement->measure = &judgement->row->of[FIGURE_LIVE_AT_EXIT];
    return entry->is_searched ? FIGURE_LIVE_AT_EXIT : FIGURE_LEAKED;
}

static void set_limit(struct judgement *judgement, const struct limit *limit,
                      const struct baseline_entry *entry)
{
    enum figure figure =
        entry && limit->kind != LIMIT_SIZE ? match_baseline(judgement, entry) : judgement->figure;

    judgement->has_limit = limit->kind == LIMIT_SIZE || (entry && entry->has[figure]);
    if (limit->kind == LIMIT_SIZE) {
        judgement->limit = (struct estimate){limit->amount, limit->amount, limit->amount};
    } else if (judgement->has_limit) {
        const struct estimate *base = &entry->of[figure];
        judgement->base = base;
        judgement->limit = (struct estimate){
            raise_by(limit, base->bytes), raise_by(limit, base->low), raise_by(limit, base->high)};
    }
}

static const char *explain_doubt(struct gate *gate, const struct measured_part *row)
{
    if (scan_is_outdated(row))
        return "it went on after the search for leaks, and left more live than the limit; record "
               "it "
               "to its end with 'heaptap record --leaks -- COMMAND'";
    return *array_push(&gate->reasons) =
               memory_format("its leaks are unknown, because %s",
                             profile_text(gate->measurements->profile, row->scan->doubt));
}

static void decide(struct gate *gate, struct judgement *judgement)
{
    const struct measure *measure = judgement->measure;

    judgement->verdict = VERDICT_NONE;
    if (measure->is_skipped) {
        judgement->verdict = VERDICT_SKIPPED;
        judgement->reason = "it ran another program, which took the place of its heap";
    } else if (judgement->has_limit && measure->estimate.low > judgement->limit.high &&
               (!measure->problem || measure->is_lower_bound)) {
        judgement->verdict = VERDICT_FAIL;
        judgement->excess = measure->estimate.bytes - judgement->limit.bytes;
    } else if (measure->problem) {
        judgement->reason = measure->problem;
    } else if (measure->estimate.high <= judgement->limit.low) {
        // With no limit known, that is 0, which no baseline could be under.
        judgement->verdict = VERDICT_PASS;
    } else if (!judgement->has_limit) {
        judgement->reason =
            judgement->row ? "the baseline has no such figure; make it again with --write-baseline"
                           : "the baseline has no such figure; make it again with --write-baseline "
                             "and a size for --max-resident";
    } else if (!judgement->row) {
        judgement->reason = "a heap peaked between two readings of the RSS, and may have been "
                            "resident; take a snapshot at the peak, or use --max-peak";
    } else if (judgement_is_of_search(judgement) &&
               (judgement->row->scan->doubt || scan_is_outdated(judgement->row))) {
        judgement->reason = explain_doubt(gate, judgement->row);
    } else if (judgement->figure == FIGURE_PEAK && !judgement->row->part->own_peak.is_known) {
        judgement->reason = "only bounds are known for the peak of these blocks; a recording has "
                            "the peak of a heap, of each tag and of each thread name";
    } else {
        judgement->reason = judgement->limit.low == judgement->limit.high
                                ? "the sampling error straddles the limit; record with -i 1"
                                : "the sampling error straddles the limit; record this and the "
                                  "baseline with -i 1";
    }
}

static void judge(struct gate *gate, struct judgement judgement, const struct limit *limit,
                  const struct baseline_entry *entry)
{
    if (limit->kind == LIMIT_NONE)
        return;
    set_limit(&judgement, limit, entry);
    decide(gate, &judgement);
    *array_push(&gate->judgements) = judgement;
}

static void judge_all(struct gate *gate, const struct limits *limits,
                      const struct baseline *baseline)
{
    const struct measurements *measurements = gate->measurements;
    struct baseline current = {0};

    baseline_from(&current, measurements);
    array_for_each (row, &measurements->parts) {
        const char *process = profile_text(measurements->profile, row->part->process->name);
        const struct baseline_entry *entry =
            baseline_find(baseline, &current, row->heap->name, process);

        for (enum figure figure = 0; figure < FIGURE_COUNT; figure++)
            judge(gate, (struct judgement){row, figure, &row->of[figure], row->part->process},
                  &limits->of_heaps[figure], entry);
    }
    array_for_each (row, &measurements->processes) {
        const char *process = profile_text(measurements->profile, row->process->name);
        judge(gate, (struct judgement){NULL, FIGURE_PEAK, &row->resident, row->process},
              &limits->resident,
              baseline_find(baseline, &current, BASELINE_WHOLE_PROCESS, process));
    }
    baseline_free(&current);
}

static bool have_all_run_others(const struct measurements *measurements)
{
    array_for_each (row, &measurements->parts)
        if (!row->of[FIGURE_LEAKED].is_skipped)
            return false;
    return true;
}

void gate_judge(struct gate *gate, struct measurements *measurements, const struct limits *limits,
                const struct baseline *baseline)
{
    size_t counts[VERDICT_SKIPPED + 1] = {0};

    *gate = (struct gate){measurements};
    judge_all(gate, limits, baseline);
    array_for_each (heap, &measurements->selection.heaps)
        notices_append(&gate->findings, findings_of_heap(&measurements->selection, heap),
                       heap->name);

    array_for_each (judgement, &gate->judgements)
        counts[judgement->verdict]++;
    if (counts[VERDICT_SKIPPED] && have_all_run_others(measurements))
        notices_add(&measurements->problems, true,
                    memory_copy_text("every process ran another program, so none can have "
                                     "leaked; profile that program"));

    if (counts[VERDICT_FAIL] || gate->findings.count)
        gate->verdict = VERDICT_FAIL;
    else if (counts[VERDICT_NONE] || measurements->problems.count)
        gate->verdict = VERDICT_NONE;
}

void gate_free(struct gate *gate)
{
    array_free(&gate->judgements);
    notices_free(&gate->findings);
    array_for_each (reason, &gate->reasons)
        free(*reason);
    array_free(&gate->reasons);
}

enum figure gate_ranked_figure(const struct judgement *judgement)
{
    const struct heap_part *part = judgement->row->part;
    bool is_elsewhere = part->own_peak.least.bytes > part->totals[METRIC_PEAK].bytes;

    if (judgement->figure == FIGURE_PEAK && is_elsewhere)
        return FIGURE_ALLOCATED;
    return (enum figure)(judgement->measure - judgement->row->of);
}

struct ranking gate_rank_stacks(const struct gate *gate, const struct judgement *judgement,
                                struct call_tree *tree, size_t limit)
{
    site_tallies sites =
        measurements_list_sites(gate->measurements, judgement->row, gate_ranked_figure(judgement));

    call_tree_build_from(tree, &sites);
    array_free(&sites);
    return ranking_under(tree, 0, WHOLE_STACKS, limit);
}

notice_list gate_notices(const struct gate *gate)
{
    notice_list notices = notices_of_profile(&gate->measurements->selection);
    notice_list of_heaps = notices_of_heaps(&gate->measurements->selection);

    array_for_each (notice, &of_heaps)
        if (notice->is_loss)
            notices_add(&notices, true, memory_copy_text(notice->text));
    notices_free(&of_heaps);
    return notices;
}
