// The JSON export, which docs/exports.md describes. The tables of stacks and frames come last, so
// that they hold only what the sites before them have used.
#include <math.h>

#include "daemon/analysis/select/replay.h"
#include "daemon/analysis/select/scan_view.h"
#include "daemon/analysis/totals/call_tree.h"
#include "daemon/base/memory.h"
#include "daemon/report/export/export.h"
#include "daemon/report/shared/resident_wording.h"

enum { EXPORT_VERSION = 1 };

struct exporter {
    struct json_writer json;
    const struct selection *selection;
    const struct profile *profile;
    struct call_tree tree;
    struct replay replay;
    uint32_t *process_numbers; // each one's place in "processes", plus one; 0 if it is not there
};

void export_notices(struct json_writer *json, notice_list notices)
{
    json_open(json, "notices", '[');
    array_for_each (notice, &notices) {
        json_open(json, NULL, '{');
        json_put_text(json, "kind", notice_kind(notice));
        json_put_text(json, "text", notice->text);
        json_close(json, '}');
    }
    json_close(json, ']');
    notices_free(&notices);
}

void export_frame(struct json_writer *json, const struct frames *frames, uint32_t frame)
{
    const struct frame *place = &frames->frames.items[frame];

    json_open(json, NULL, '{');
    json_put_text(json, "function", frames_function(frames, frame)->name);
    if (place->module)
        json_put_text(json, "module", profile_text(frames->profile, place->module));
    if (place->file)
        json_put_text(json, "file", profile_text(frames->profile, place->file));
    if (place->line)
        json_put_whole(json, "line", place->line);
    if (place->is_inlined)
        json_put_flag(json, "inlined", true);
    json_close(json, '}');
}

static void put_string(struct exporter *out, const char *key, uint32_t string)
{
    if (string)
        json_put_text(&out->json, key, profile_text(out->profile, string));
}

static void put_seconds(struct exporter *out, const char *key, uint64_t nanoseconds)
{
    json_put_number(&out->json, key, (double)nanoseconds / 1e9);
}

static void put_tally(struct exporter *out, const struct selected_heap *heap, enum metric metric,
                      const struct tally *tally)
{
    struct json_writer *json = &out->json;
    bool has_range = heap->is_sampled && !(out->profile->lacks & LACKS_VARIANCE);

    if (!selection_heap_has(out->selection, heap, metric))
        return;
    json_open(json, selection_metric_name(out->selection, metric), '{');
    json_put_number(json, "bytes", tally->bytes);
    if (!heap->is_measured && !(out->profile->lacks & LACKS_BLOCKS))
        json_put_number(json, "blocks", tally->blocks);
    if (has_range) {
        struct confidence confidence = selection_confidence(heap, tally, false);
        json_put_whole(json, "samples", tally->samples);
        json_put_number(json, "low", floor(confidence.low));
        json_put_number(json, "high", ceil(confidence.high));
    }
    if (has_range && !heap->is_measured) {
        struct confidence confidence = selection_confidence(heap, tally, true);
        json_put_number(json, "blocks_low", floor(confidence.low));
        json_put_number(json, "blocks_high", ceil(confidence.high));
    }
    json_close(json, '}');
}

static void put_processes(struct exporter *out)
{
    static const char *const endings[] = {"running", "ended", "exited", "killed", "replaced"};
    struct json_writer *json = &out->json;

    json_open(json, "processes", '[');
    for (uint32_t i = 0; i < out->selection->processes.count; i++) {
        const struct profile_process *process = out->selection->processes.items[i];
        out->process_numbers[process - out->profile->processes.items] = i + 1;

        json_open(json, NULL, '{');
        json_put_whole(json, "pid", process->pid);
        json_put_whole(json, "parent_pid", process->parent_pid);
        put_string(out, "name", process->name);
        put_string(out, "command", process->command);
        json_put_text(json, "ending", endings[process->ending]);
        if (process->ending == PROCESS_EXITED || process->ending == PROCESS_KILLED)
            json_put_whole(json, process->ending == PROCESS_EXITED ? "status" : "signal",
                           process->ending_code);
        if (process->peak_rss)
            json_put_whole(json, "peak_rss", process->peak_rss);
        if (process->peak_own_rss)
            json_put_whole(json, "peak_own_rss", process->peak_own_rss);
        json_close(json, '}');
    }
    json_close(json, ']');
}

static void put_snapshots(struct exporter *out)
{
    struct json_writer *json = &out->json;

    json_open(json, "snapshots", '[');
    for (size_t i = 0; i < out->selection->snapshot_count; i++) {
        const struct profile_snapshot *snapshot = &out->profile->snapshots.items[i];
        json_open(json, NULL, '{');
        put_seconds(out, "time", snapshot->time);
        put_string(out, "name", snapshot->name);
        json_open(json, "rss", '[');
        array_for_each (rss, &snapshot->rss) {
            if (out->process_numbers[rss->process] == 0)
                continue;
            json_open(json, NULL, '{');
            json_put_whole(json, "process", out->process_numbers[rss->process] - 1);
            json_put_whole(json, "bytes", rss->bytes);
            if (rss->own_bytes)
                json_put_whole(json, "own_bytes", rss->own_bytes);
            if (rss->proportional_bytes)
                json_put_whole(json, "pss", rss->proportional_bytes);
            json_close(json, '}');
        }
        json_close(json, ']');
        json_close(json, '}');
    }
    json_close(json, ']');
}

static void put_parts(struct json_writer *json, const uint64_t parts[PART_COUNT])
{
    json_open(json, "parts", '{');
    for (enum resident_part part = 0; part < PART_COUNT; part++)
        json_put_whole(json, part_key(part), parts[part]);
    json_close(json, '}');
}

static void put_account(struct exporter *out, const struct profile *source,
                        const struct profile_account *account)
{
    struct json_writer *json = &out->json;

    json_open(json, NULL, '{');
    json_put_whole(json, "process", out->process_numbers[account->process] - 1);
    put_seconds(out, "time", account->time);
    if (account->name)
        json_put_text(json, "name", profile_text(source, account->name));
    json_put_whole(json, "bytes", account_total(&account->figures));
    json_put_whole(json, "swapped", account->figures.swapped);
    put_parts(json, account->figures.parts);
    json_close(json, '}');
}

static void put_accounts(struct exporter *out)
{
    const struct derived *derived = out->selection->derived;
    const struct profile *source = derived ? derived->source : out->profile;
    uint64_t until = accounts_until(source, derived ? derived->asked : out->selection->query);

    if (source->accounts.count == 0)
        return;
    json_open(&out->json, "accounts", '[');
    array_for_each (account, &source->accounts)
        if (out->process_numbers[account->process] && account->time <= until)
            put_account(out, source, account);
    json_close(&out->json, ']');
}

static void put_search(struct exporter *out, const struct profile *source,
                       const struct profile_scan *scan)
{
    static const char *const keys[REACHABILITY_COUNT] = {"undecided", "held", "lost",
                                                         "lost_with_owner"};
    struct json_writer *json = &out->json;
    double bytes[REACHABILITY_COUNT] = {0};

    array_for_each (row, &scan->rows)
        bytes[row->reachability] += row->tally.bytes;

    json_open(json, NULL, '{');
    json_put_whole(json, "process", out->process_numbers[scan->process] - 1);
    put_seconds(out, "time", scan->time);
    put_seconds(out, "pause", scan->pause);
    json_put_flag(json, "at_exit", scan->is_at_exit);
    json_put_flag(json, "lower_bound", scan->is_lower_bound);
    if (scan->doubt)
        json_put_text(json, "unknown", profile_text(source, scan->doubt));
    for (int i = 0; i < REACHABILITY_COUNT; i++)
        json_put_number(json, keys[i], bytes[i]);
    json_close(json, '}');
}

static void put_searches(struct exporter *out)
{
    const struct derived *derived = out->selection->derived;
    const struct profile *source = derived ? derived->source : out->profile;
    const struct query *query = derived ? derived->asked : out->selection->query;

    if (source->scans.count == 0)
        return;
    json_open(&out->json, "searches", '[');
    array_for_each (scan, &source->scans)
        if (out->process_numbers[scan->process] && scan_at(source, query, scan->process))
            put_search(out, source, scan);
    json_close(&out->json, ']');
}

static void put_advice(struct json_writer *json, const struct resident_summary *summary)
{
    static const char *const kinds[] = {"move_site", "trim", "arenas", "decay"};

    json_open(json, "advice", '[');
    array_for_each (advice, &summary->advice) {
        char *text = wording_advice(summary, advice);
        json_open(json, NULL, '{');
        json_put_text(json, "kind", kinds[advice->kind]);
        json_put_number(json, "bytes", rint(advice->bytes));
        json_put_text(json, "text", text);
        json_close(json, '}');
        free(text);
    }
    json_close(json, ']');
}

static void put_resident(struct exporter *out)
{
    const struct account_choice *choice = &out->selection->derived->choice;
    struct json_writer *json = &out->json;
    struct resident_summary summary;

    resident_summary_make(&summary, out->selection, RESIDENT_CALLERS, 0);
    json_open(json, "account", '{');
    json_put_text(json, "measure", wording_resident_measure(out->selection));
    json_put_flag(json, "highest", choice->is_highest);
    json_put_whole(json, "bytes", choice->total);
    json_put_whole(json, "swapped", choice->swapped);
    put_parts(json, choice->parts);
    put_advice(json, &summary);
    json_close(json, '}');
    resident_summary_free(&summary);
}

static void put_timeline(struct exporter *out, const struct heap_part *part)
{
    const replay_steps *steps = replay_of_part(&out->replay, part);
    struct json_writer *json = &out->json;

    json_open(json, "timeline", '[');
    array_for_each (step, steps) {
        if (!replay_ends_snapshot(steps, step))
            continue;
        json_open(json, NULL, '{');
        json_put_whole(json, "snapshot", step->snapshot);
        if (!part->heap->lacks_frees)
            json_put_number(json, "live_bytes", step->live_bytes);
        json_put_number(json, "allocated_bytes", step->allocated_bytes);
        json_close(json, '}');
    }
    json_close(json, ']');
}

static void put_site(struct exporter *out, const struct selected_heap *heap, uint32_t index)
{
    const struct profile_site *site = &out->profile->sites.items[index];

    json_open(&out->json, NULL, '{');
    // The tree's root is no stack, so the file's numbers are one less than the tree's.
    json_put_whole(&out->json, "stack", call_tree_place(&out->tree, site->node) - 1);
    put_string(out, "thread", site->thread);
    put_string(out, "tag", site->tag);
    if (site->is_inherited)
        json_put_flag(&out->json, "inherited", true);
    for (enum metric metric = 0; metric < METRIC_COUNT; metric++)
        put_tally(out, heap, metric, selection_tally(out->selection, index, metric));
    json_close(&out->json, '}');
}

static void put_part(struct exporter *out, const struct selected_heap *heap,
                     const struct heap_part *part)
{
    struct json_writer *json = &out->json;

    json_open(json, NULL, '{');
    json_put_whole(json, "process", out->process_numbers[part->heap->process] - 1);
    for (enum metric metric = 0; metric < METRIC_COUNT; metric++)
        put_tally(out, heap, metric, &part->totals[metric]);
    if (selection_heap_has(out->selection, heap, METRIC_PEAK))
        put_seconds(out, "peak_time", part->heap->peak_time);
    put_timeline(out, part);

    json_open(json, "sites", '[');
    array_for_each (site, &part->sites)
        put_site(out, heap, *site);
    json_close(json, ']');
    json_close(json, '}');
}

static void put_heap(struct exporter *out, const struct selected_heap *heap)
{
    struct json_writer *json = &out->json;

    json_open(json, NULL, '{');
    json_put_text(json, "name", heap->name);
    json_put_whole(json, "interval", heap->interval);
    for (enum metric metric = 0; metric < METRIC_COUNT; metric++)
        put_tally(out, heap, metric, &heap->totals[metric]);
    json_put_whole(json, "lost_samples", heap->lost_samples);
    json_put_whole(json, "lost_bytes", heap->lost_bytes);
    json_put_whole(json, "lost_frees", heap->lost_frees);
    export_notices(json, notices_of_heap(out->selection, heap));

    json_open(json, "parts", '[');
    array_for_each (part, &heap->parts)
        put_part(out, heap, part);
    json_close(json, ']');
    json_close(json, '}');
}

static void put_stacks_and_frames(struct exporter *out)
{
    struct json_writer *json = &out->json;

    json_open(json, "stacks", '[');
    for (size_t i = 1; i < out->tree.nodes.count; i++) {
        const struct call_node *node = &out->tree.nodes.items[i];
        json_open(json, NULL, '{');
        json_put_whole(json, "frame", node->frame - 1);
        if (node->parent)
            json_put_whole(json, "caller", node->parent - 1);
        json_close(json, '}');
    }
    json_close(json, ']');

    // Frame 0 is the root's label.
    json_open(json, "frames", '[');
    for (uint32_t frame = 1; frame < out->tree.frames.frames.count; frame++)
        export_frame(json, &out->tree.frames, frame);
    json_close(json, ']');
}

static void put_heading(struct exporter *out)
{
    json_put_text(&out->json, "format", "heaptap-profile");
    json_put_whole(&out->json, "version", EXPORT_VERSION);
    put_string(out, "host", out->profile->host);
    if (out->profile->start_time)
        put_seconds(out, "start_time", out->profile->start_time);
    put_seconds(out, "time", out->selection->time);
    json_put_flag(&out->json, "finished", out->profile->is_finished);
    export_notices(&out->json, notices_of_profile(out->selection));
}

int json_write(FILE *stream, const struct selection *selection)
{
    struct exporter out = {{stream}, selection, selection->profile};

    out.process_numbers = memory_zeroed(out.profile->processes.count + 1, sizeof(uint32_t));
    replay_init(&out.replay, selection);
    call_tree_init(&out.tree, selection, CALL_TREE_BY_LINE);
    call_tree_begin(&out.tree, ""); // No frame of a program has an empty name.

    json_open(&out.json, NULL, '{');
    put_heading(&out);
    put_processes(&out);
    put_snapshots(&out);
    put_accounts(&out);
    put_searches(&out);
    if (selection_is_resident(selection))
        put_resident(&out);
    json_open(&out.json, "heaps", '[');
    array_for_each (heap, &selection->heaps)
        put_heap(&out, heap);
    json_close(&out.json, ']');
    put_stacks_and_frames(&out);
    json_close(&out.json, '}');

    call_tree_free(&out.tree);
    replay_free(&out.replay);
    free(out.process_numbers);
    return 0;
}
