// What a search for leaks found, on a page: the two ways of being lost, or the roots, each with its
// top sites.
#include "daemon/analysis/totals/groups.h"
#include "daemon/base/memory.h"
#include "daemon/base/phrase.h"
#include "daemon/report/html/parts.h"
#include "daemon/report/shared/leak_wording.h"
#include "daemon/report/shared/wording.h"

enum { CALLERS = 2, MOST_GROUPS = 8, MOST_PROCESSES = 8 };

static void put_amount(struct json_writer *json, const struct selection *selection,
                       const struct tally *tally)
{
    json_put_text(json, "figure", units_bytes(tally->bytes).text);
    json_put_text(json, "error",
                  wording_uncertainty(selection, &selection->heaps.items[0], tally, false).text);
}

static void put_group(struct json_writer *json, const struct call_tree *tree,
                      const struct group *group)
{
    const struct selection *selection = tree->selection;
    double percent = percent_of(group->tally.bytes, tree->nodes.items[0].total.bytes);

    json_open(json, NULL, '{');
    json_put_text(json, "label", group->label);
    json_put_text(json, "name", group->label);
    put_amount(json, selection, &group->tally);
    json_put_and_free(json, "percent", memory_format("%.1f%%", percent));
    json_put_rounded(json, "share", percent / 100);

    json_open(json, "owners", '[');
    array_for_each (row, &group->sites.rows) {
        json_open(json, NULL, '{');
        json_put_text(json, "text", "");
        put_amount(json, selection, &row->tally);
        json_put_text(json, "label", "");
        html_put_pick(json, tree, row->id, CALLERS);
        json_close(json, '}');
    }
    json_close(json, ']');
    json_put_whole(json, "moreOwners", group->sites.rest_count);
    json_close(json, '}');
}

void html_put_scan(struct json_writer *json, const struct selection *selection)
{
    bool is_leaked = selection->query->derivation == DERIVED_LEAKED;
    char *remark = wording_scan(selection);
    struct groups groups;

    groups_make(&groups, selection, CALLERS, HTML_MOST_OWNERS);
    json_put_text(json, "caption", remark);
    if (groups.all.count > MOST_GROUPS)
        phrase_add(&remark, " · ", "top %d of %zu roots", MOST_GROUPS, groups.all.count);

    json_open(json, "breakdown", '{');
    json_put_text(json, "title", is_leaked ? "What leaked" : "What holds the reachable blocks");
    json_put_and_free(json, "figure", wording_scan_total(selection));
    json_put_and_free(json, "remark", remark);
    json_open(json, "groups", '[');
    for (size_t i = 0; i < groups.all.count && i < MOST_GROUPS; i++)
        put_group(json, &groups.tree, &groups.all.items[i]);
    json_close(json, ']');
    html_put_empty(json, (const char *[]){"advice", NULL});
    json_close(json, '}');
    groups_free(&groups);
}

void html_add_searched_processes(html_views *views, const struct html_view *usual)
{
    const struct selected_heap *heap = &usual->selection.heaps.items[0];

    for (size_t i = 0; heap->parts.count > 1 && i < heap->parts.count && i < MOST_PROCESSES; i++)
        if (!tally_is_empty(&heap->parts.items[i].totals[METRIC_LIVE]))
            html_views_add(views, usual->selection.derived->source, &usual->query,
                           heap->parts.items[i].heap->process);
}
