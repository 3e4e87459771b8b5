// An account of resident memory on a page: its parts with their top owners, what would help, and
// the parts over time.
#include "daemon/analysis/select/resident_view.h"
#include "daemon/analysis/totals/resident_timeline.h"
#include "daemon/base/memory.h"
#include "daemon/base/phrase.h"
#include "daemon/report/html/parts.h"
#include "daemon/report/shared/resident_wording.h"
#include "daemon/report/shared/wording.h"

enum { PARTS_IN_ANSWER = 3 };

// What goes before the owner's site, or stands for an owner that is no code.
static char *introduce(const struct resident_summary *summary, enum resident_part part,
                       const struct resident_owner *owner)
{
    char *text = wording_owner_label(owner);

    if (owner->node)
        phrase_add(&text, ": ", "%s", wording_owner_role(summary, part, owner));
    return text;
}

static void put_owner(struct json_writer *json, const char *key,
                      const struct resident_summary *summary, enum resident_part part,
                      struct resident_owner owner)
{
    if (part == PART_FILES && *owner.label)
        owner.node = 0;

    json_open(json, key, '{');
    json_put_and_free(json, "text", introduce(summary, part, &owner));
    json_put_text(json, "figure", units_bytes(owner.tally.bytes).text);
    json_put_text(json, "error", wording_owner_uncertainty(summary, part, &owner).text);
    json_put_text(json, "label", owner.node ? "" : owner.label);
    html_put_pick(json, &summary->tree, owner.node, RESIDENT_CALLERS);
    json_close(json, '}');
}

static char *describe_heaps(const struct resident_summary_part *part)
{
    char *text = memory_copy_text(part->heaps.count ? "of which" : "");

    for (size_t i = 0; i < part->heaps.count && i < HTML_MOST_OWNERS; i++)
        phrase_add(&text, i ? ", " : " ", "%s %s", part->heaps.items[i].heap,
                   units_bytes(part->heaps.items[i].tally.bytes).text);
    return text;
}

static void open_part(struct json_writer *json, const struct resident_summary *summary,
                      const struct resident_summary_part *part)
{
    double percent = percent_of(part->tally.bytes, summary->heap->totals[METRIC_LIVE].bytes);

    json_open(json, NULL, '{');
    json_put_and_free(json, "label", resident_view_label(part->part));
    json_put_text(json, "name", part_name(part->part));
    json_put_text(json, "colour", part_key(part->part));
    json_put_text(json, "figure", units_bytes(part->tally.bytes).text);
    json_put_text(
        json, "error",
        resident_error_shows(summary, &part->tally)
            ? wording_uncertainty(summary->selection, summary->heap, &part->tally, false).text
            : "");
    json_put_and_free(json, "percent", memory_format("%.1f%%", percent));
    json_put_rounded(json, "share", percent / 100);
}

static void put_part(struct json_writer *json, const struct resident_summary *summary,
                     const struct resident_summary_part *part)
{
    open_part(json, summary, part);
    json_put_flag(json, "isMinor", !resident_matters(summary, &part->tally));
    json_put_and_free(json, "remark", describe_heaps(part));

    json_open(json, "owners", '[');
    array_for_each (owner, &part->owners)
        put_owner(json, NULL, summary, part->part, *owner);
    json_close(json, ']');
    json_put_whole(json, "moreOwners", part->rest_count);
    json_close(json, '}');
}

static void put_advice(struct json_writer *json, const struct resident_summary *summary)
{
    json_open(json, "advice", '[');
    array_for_each (advice, &summary->advice)
        json_put_and_free(json, NULL, wording_advice(summary, advice));
    json_close(json, ']');
}

static void put_breakdown(struct json_writer *json, const struct selection *selection)
{
    struct resident_summary summary;

    resident_summary_make(&summary, selection, RESIDENT_CALLERS, HTML_MOST_OWNERS);
    resident_drop_minor_owners(&summary);

    json_open(json, "breakdown", '{');
    json_put_text(json, "title", "Where the resident memory is");
    json_put_text(json, "figure", units_bytes(summary.heap->totals[METRIC_LIVE].bytes).text);
    json_put_and_free(json, "remark", wording_resident(selection));
    json_open(json, "groups", '[');
    array_for_each (part, &summary.parts)
        put_part(json, &summary, part);
    json_close(json, ']');

    put_advice(json, &summary);
    json_close(json, '}');
    resident_summary_free(&summary);
}

static void put_point(struct json_writer *json, const struct resident_point *point)
{
    json_open(json, NULL, '{');
    html_put_time(json, "time", point->time);
    json_put_whole(json, "total", point->total);
    json_put_whole(json, "swapped", point->swapped);
    json_put_whole(json, "processes", point->processes);
    json_open(json, "bytes", '[');
    for (enum resident_part part = 0; part < PART_COUNT; part++)
        json_put_whole(json, NULL, point->parts[part]);
    json_close(json, ']');
    json_close(json, '}');
}

static void put_history(struct json_writer *json, const struct derived *derived)
{
    resident_timeline timeline = resident_timeline_of(derived->source, derived->asked);

    json_open(json, "history", '{');
    json_open(json, "layers", '[');
    for (enum resident_part part = 0; part < PART_COUNT; part++) {
        json_open(json, NULL, '{');
        json_put_text(json, "name", part_name(part));
        json_put_text(json, "colour", part_key(part));
        json_close(json, '}');
    }
    json_close(json, ']');

    json_open(json, "points", '[');
    array_for_each (point, &timeline)
        put_point(json, point);
    json_close(json, ']');
    json_close(json, '}');
    array_free(&timeline);
}

void html_put_account(struct json_writer *json, const struct html_view *view)
{
    json_put_and_free(json, "caption", wording_account(&view->selection));
    put_breakdown(json, &view->selection);
    if (view->is_usual)
        put_history(json, view->selection.derived);
}

void html_put_resident_answer(struct json_writer *json, const struct selection *account)
{
    struct resident_summary summary;
    size_t shown = 0;

    resident_summary_make(&summary, account, RESIDENT_CALLERS, 1);
    json_open(json, NULL, '{');
    json_put_text(json, "id", "resident");
    json_put_text(json, "title", "Resident");
    json_put_text(json, "figure", units_bytes((double)account->derived->choice.total).text);
    json_put_and_free(json, "scope", wording_resident(account));

    json_open(json, "rows", '[');
    array_for_each (part, &summary.parts) {
        if (shown == PARTS_IN_ANSWER || (shown && !resident_stands_out(&summary, &part->tally)))
            break;
        shown++;
        open_part(json, &summary, part);
        json_put_text(json, "metric", derivation_name(DERIVED_RESIDENT));
        if (part->owners.count)
            put_owner(json, "owner", &summary, part->part, part->owners.items[0]);
        json_close(json, '}');
    }
    json_close(json, ']');

    json_put_whole(json, "more", summary.parts.count - shown);
    html_put_notices(json, notices_of_derivation(account), false);
    put_advice(json, &summary);
    json_close(json, '}');
    resident_summary_free(&summary);
}
