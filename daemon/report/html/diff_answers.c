// The first screen of a diff's page, from the rankings that the text has.
#include "daemon/analysis/verdicts/answers.h"
#include "daemon/analysis/verdicts/diff_ranking.h"
#include "daemon/base/memory.h"
#include "daemon/report/html/diff_parts.h"
#include "daemon/report/shared/wording.h"

static void put_change(struct json_writer *json, const struct diff *diff,
                       const struct diff_heap *heap, const struct change *change)
{
    bool in_blocks = diff->after->query->in_blocks;
    double margin = diff_margin(heap, change);

    json_put_and_free(json, "figure",
                      memory_format("%s%s", diff_is_noise(heap, change) ? "~" : "",
                                    wording_change(change_amount(change), in_blocks).text));
    if (margin > 0)
        json_put_and_free(json, "error",
                          memory_format("±%s", wording_number(margin, in_blocks).text));
    else
        json_put_text(json, "error",
                      heap->precision == PRECISION_SAMPLED ? "exact"
                                                           : wording_precision(heap->precision));
    json_put_and_free(json, "ends",
                      memory_format("%s → %s", wording_number(change->before, in_blocks).text,
                                    wording_number(change->after, in_blocks).text));
}

static struct shown_frame frame_of(const struct diff *diff, uint32_t index)
{
    const struct diff_function *function = &diff->functions.items[index];

    return (struct shown_frame){(char *)function->name, (char *)function->short_name,
                                function->file, function->module};
}

static void put_pick(struct json_writer *json, const struct diff *diff, const struct diff_site *row)
{
    struct shown_site site = {{frame_of(diff, row->function)}, 1, ""};

    if (row->caller != PROFILE_NONE)
        site.frames[site.count++] = frame_of(diff, row->caller);
    html_open_pick(json, &site, 1);
    json_close(json, '}');
}

// Its bar is to the scale of the `largest` change.
static void put_row(struct json_writer *json, const struct diff *diff, const struct diff_site *row,
                    double largest)
{
    json_open(json, NULL, '{');
    put_change(json, diff, row->heap, &row->change);
    json_put_rounded(json, "share", change_amount(&row->change) / largest);
    json_put_whole(json, "heap", (uint64_t)(row->heap - diff->heaps.items));
    json_put_text(json, "metric", metric_name(row->heap->metric));
    if (row->heap->metric != diff->after->metric)
        json_put_text(json, "detail", "allocated: this heap's frees are not known");
    put_pick(json, diff, row);
    json_close(json, '}');
}

static void put_ranking(struct json_writer *json, const struct diff *diff,
                        enum diff_direction direction, const struct diff_ranking *ranking,
                        double largest)
{
    json_open(json, NULL, '{');
    json_put_text(json, "id", direction == DIFF_GREW ? "grew" : "shrank");
    json_put_text(json, "title", direction == DIFF_GREW ? "Grew" : "Shrank");
    json_open(json, "rows", '[');
    array_for_each (row, &ranking->rows)
        put_row(json, diff, row, largest);
    json_close(json, ']');
    json_put_whole(json, "more", ranking->rest_count);
    json_close(json, '}');
}

static void put_no_change(struct json_writer *json, const struct diff *diff)
{
    bool is_sampled = false;

    array_for_each (heap, &diff->heaps)
        is_sampled |= heap->precision == PRECISION_SAMPLED;
    json_open(json, NULL, '{');
    json_put_text(json, "id", "unchanged");
    json_put_text(json, "title", "No site changed");
    json_put_text(json, "scope", is_sampled ? "beyond the sampling error" : "");
    html_put_empty(json, (const char *[]){"rows", NULL});
    json_put_whole(json, "more", 0);
    json_close(json, '}');
}

static void put_rankings(struct json_writer *json, const struct diff *diff)
{
    struct diff_ranking rankings[DIFF_DIRECTIONS];
    double largest = 0;

    diff_rank_heaps(diff, ANSWER_ROWS, rankings);
    for (enum diff_direction direction = 0; direction < DIFF_DIRECTIONS; direction++)
        array_for_each (row, &rankings[direction].rows)
            largest = fmax(largest, fabs(change_amount(&row->change)));

    if (largest == 0)
        put_no_change(json, diff);
    for (enum diff_direction direction = 0; direction < DIFF_DIRECTIONS; direction++) {
        if (rankings[direction].rows.count)
            put_ranking(json, diff, direction, &rankings[direction], largest);
        array_free(&rankings[direction].rows);
    }
}

void html_put_diff_answers(struct json_writer *json, const struct diff *diff)
{
    json_open(json, "answers", '[');
    if (!diff->after->derived)
        put_rankings(json, diff);
    json_close(json, ']');
}

static void put_owner(struct json_writer *json, const struct diff *diff,
                      const struct diff_site *site)
{
    const struct diff_function *function = &diff->functions.items[site->function];
    bool is_label = html_is_label(diff, site->function);

    json_open(json, NULL, '{');
    json_put_text(json, "label", is_label ? function->name : "");
    json_put_text(json, "text", is_label ? function->short_name : "");
    if (!is_label)
        put_pick(json, diff, site);
    put_change(json, diff, site->heap, &site->change);
    json_close(json, '}');
}

// Its bar is to the scale of the `largest` change.
static void put_group(struct json_writer *json, const struct diff *diff,
                      const struct diff_heap *heap, uint32_t group, double largest)
{
    const struct change *change = &heap->nodes.items[group].total;
    const char *label = diff->functions.items[heap->nodes.items[group].function].name;
    struct diff_ranking owners = diff_rank_group(heap, group, HTML_MOST_OWNERS);

    json_open(json, NULL, '{');
    json_put_text(json, "label", label);
    json_put_text(json, "name", label);
    put_change(json, diff, heap, change);
    json_put_rounded(json, "share", change_amount(change) / largest);

    json_open(json, "owners", '[');
    array_for_each (site, &owners.rows)
        put_owner(json, diff, site);
    json_close(json, ']');
    json_put_whole(json, "moreOwners", owners.rest_count);
    json_close(json, '}');
    array_free(&owners.rows);
}

void html_put_diff_breakdown(struct json_writer *json, const struct diff *diff,
                             const struct diff_heap *heap)
{
    const struct diff_node *nodes = heap->nodes.items;
    diff_groups groups = diff_changed_groups(heap);

    json_open(json, "breakdown", '{');
    json_put_and_free(json, "title", memory_format("What changed in %s memory", heap->name));
    put_change(json, diff, heap, &nodes[0].total);
    json_put_and_free(json, "remark", wording_diff_heap(diff, heap));
    json_open(json, "groups", '[');
    array_for_each (group, &groups)
        put_group(json, diff, heap, *group, fabs(change_amount(&nodes[groups.items[0]].total)));
    json_close(json, ']');
    html_put_empty(json, (const char *[]){"advice", NULL});
    json_close(json, '}');
    array_free(&groups);
}
