#include "daemon/check/gate.h"

#include <math.h>

#include "daemon/analysis/verdicts/findings.h"
#include "daemon/base/memory.h"

static double raise_by(const struct limit *limit, double base)
{
    return floor(base +
                 (limit->kind == LIMIT_RISE_BYTES ? limit->amount : base * limit->amount / 100));
}

static void set_limit(struct judgement *judgement, const struct limit *limit,
                      const struct baseline_entry *entry)
{
    judgement->has_limit = limit->kind == LIMIT_SIZE || (entry && entry->has[judgement->metric]);
    if (limit->kind == LIMIT_SIZE) {
        judgement->limit = (struct estimate){limit->amount, limit->amount, limit->amount};
    } else if (judgement->has_limit) {
        const struct estimate *base = &entry->of[judgement->metric];
        judgement->base = base;
        judgement->limit = (struct estimate){
            raise_by(limit, base->bytes), raise_by(limit, base->low), raise_by(limit, base->high)};
    }
}

static void decide(struct judgement *judgement)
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
    } else if (judgement->metric == METRIC_PEAK && !judgement->row->part->own_peak.is_known) {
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
    decide(&judgement);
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

        for (enum metric metric = 0; metric < METRIC_COUNT; metric++)
            judge(gate, (struct judgement){row, metric, &row->of[metric], row->part->process},
                  &limits->of_heaps[metric], entry);
    }
    array_for_each (row, &measurements->processes) {
        const char *process = profile_text(measurements->profile, row->process->name);
        judge(gate, (struct judgement){NULL, METRIC_PEAK, &row->resident, row->process},
              &limits->resident,
              baseline_find(baseline, &current, BASELINE_WHOLE_PROCESS, process));
    }
    baseline_free(&current);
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
    if (counts[VERDICT_SKIPPED] && counts[VERDICT_SKIPPED] == measurements->parts.count)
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
}

enum metric gate_ranked_metric(const struct judgement *judgement)
{
    const struct heap_part *part = judgement->row->part;
    bool is_elsewhere = part->own_peak.least.bytes > part->totals[METRIC_PEAK].bytes;

    return judgement->metric == METRIC_PEAK && is_elsewhere ? METRIC_ALLOCATED : judgement->metric;
}

struct ranking gate_rank_stacks(const struct gate *gate, const struct judgement *judgement,
                                struct call_tree *tree, size_t limit)
{
    struct heap_part part = {judgement->row->part->heap, judgement->row->part->process};
    struct selected_heap heap = *judgement->row->heap;

    array_for_each (site, &judgement->row->part->sites)
        if (measurements_count_site(gate->measurements, *site, judgement->metric))
            *array_push(&part.sites) = *site;
    heap.parts.items = &part;
    heap.parts.count = 1;

    struct ranking stacks =
        ranking_of_stacks(tree, &heap, gate_ranked_metric(judgement), RANKING_WHOLE_STACKS, limit);
    array_free(&part.sites);
    return stacks;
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
