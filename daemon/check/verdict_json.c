// A check's verdict for a program. docs/check.md describes it.
#include "daemon/analysis/verdicts/resident.h"
#include "daemon/check/gate.h"
#include "daemon/check/resident.h"
#include "daemon/report/export/export.h"

enum { VERDICT_VERSION = 1 };

static const char *const VERDICTS[] = {"pass", "fail", "none", "skipped"};

static void put_owner(struct json_writer *json, const struct profile *profile,
                      const struct judgement *judgement)
{
    const struct profile_process *process = judgement->process;

    if (judgement->row)
        json_put_text(json, "heap", judgement->row->heap->name);
    json_put_text(json, "process", profile_text(profile, process->name));
    json_put_whole(json, "pid", process->pid);
}

static void put_stack(struct json_writer *json, const struct call_tree *tree, uint32_t node)
{
    json_open(json, "stack", '[');
    for (; node && call_tree_frame(tree, node)->kind != FRAME_LABEL;
         node = tree->nodes.items[node].parent)
        export_frame(json, &tree->frames, tree->nodes.items[node].frame);
    json_close(json, ']');
}

static void put_sites(struct json_writer *json, const struct call_tree *tree, struct ranking stacks)
{
    json_open(json, "sites", '[');
    array_for_each (row, &stacks.rows) {
        json_open(json, NULL, '{');
        json_put_number(json, "bytes", row->tally.bytes);
        json_put_number(json, "blocks", row->tally.blocks);
        put_stack(json, tree, row->id);
        json_close(json, '}');
    }
    json_close(json, ']');
    array_free(&stacks.rows);
}

static void put_part(struct json_writer *json, const struct resident_summary *summary,
                     const struct resident_summary_part *part)
{
    json_open(json, NULL, '{');
    json_put_text(json, "part", part_key(part->part));
    json_put_number(json, "bytes", part->tally.bytes);
    json_open(json, "owners", '[');
    array_for_each (owner, &part->owners) {
        json_open(json, NULL, '{');
        json_put_number(json, "bytes", owner->tally.bytes);
        if (*owner->label)
            json_put_text(json, "name", owner->label);
        if (*owner->heap)
            json_put_text(json, "heap", owner->heap);
        if (summary->ranks_pins && resident_is_pin(part->part, owner))
            json_put_flag(json, "ranked", true);
        if (owner->node)
            put_stack(json, &summary->tree, owner->node);
        json_close(json, '}');
    }
    json_close(json, ']');
    json_close(json, '}');
}

static void put_account(struct json_writer *json, const struct gate *gate,
                        const struct judgement *judgement, size_t rows)
{
    struct resident_summary summary;
    struct selection selection;
    struct query query;

    json_open(json, "parts", '[');
    if (resident_select_highest(&selection, &query, gate->measurements->profile,
                                judgement->process)) {
        resident_summary_make(&summary, &selection, WHOLE_STACKS, rows);
        array_for_each (part, &summary.parts)
            put_part(json, &summary, part);
        resident_summary_free(&summary);
    }
    json_close(json, ']');
    selection_free(&selection);
}

static void put_figures(struct json_writer *json, const struct judgement *judgement)
{
    const struct measure *measure = judgement->measure;

    json_put_text(json, "metric", judgement->row ? figure_name(judgement->figure) : "resident");
    if (judgement->figure == FIGURE_LEAKED)
        json_put_text(json, "basis",
                      judgement_is_of_search(judgement) ? "unreachable" : "never_freed");
    json_put_text(json, "verdict", VERDICTS[judgement->verdict]);
    if (judgement->reason)
        json_put_text(json, "reason", judgement->reason);
    if (!judgement_has_figures(judgement))
        return;

    estimate_put(json, "measured", &measure->estimate);
    if (judgement->has_limit)
        estimate_put(json, "limit", &judgement->limit);
    if (judgement->base)
        estimate_put(json, "baseline", judgement->base);
    if (judgement_is_of_search(judgement))
        json_put_flag(json, "lower_bound", judgement->row->scan->is_lower_bound);
    if (judgement->figure == FIGURE_LEAKED || judgement->figure == FIGURE_LIVE_AT_EXIT) {
        json_put_number(json, "runtime_bytes", measure->runtime_bytes);
        json_put_number(json, "suppressed_bytes", measure->suppressed_bytes);
    }
}

static void put_texts(struct json_writer *json, const char *key, const notice_list *notices)
{
    json_open(json, key, '[');
    array_for_each (notice, notices)
        json_put_text(json, NULL, notice->text);
    json_close(json, ']');
}

void verdict_json_write(FILE *stream, const struct gate *gate, size_t rows)
{
    const struct selection *selection = &gate->measurements->selection;
    struct json_writer json = {stream};
    struct call_tree tree;

    json_open(&json, NULL, '{');
    json_put_text(&json, "format", "heaptap-check");
    json_put_whole(&json, "version", VERDICT_VERSION);
    json_put_text(&json, "verdict", VERDICTS[gate->verdict]);
    put_texts(&json, "reasons", &gate->measurements->problems);
    export_notices(&json, gate_notices(gate));

    call_tree_init(&tree, selection, CALL_TREE_BY_LINE);
    json_open(&json, "checks", '[');
    array_for_each (judgement, &gate->judgements) {
        json_open(&json, NULL, '{');
        put_owner(&json, selection->profile, judgement);
        put_figures(&json, judgement);
        if (judgement->verdict == VERDICT_FAIL && !judgement->row)
            put_account(&json, gate, judgement, rows);
        else if (judgement->verdict == VERDICT_FAIL)
            put_sites(&json, &tree, gate_rank_stacks(gate, judgement, &tree, rows));
        json_close(&json, '}');
    }
    json_close(&json, ']');
    put_texts(&json, "findings", &gate->findings);
    json_close(&json, '}');
    call_tree_free(&tree);
}
