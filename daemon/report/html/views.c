#include "daemon/report/html/views.h"

#include "daemon/analysis/select/derived.h"
#include "daemon/base/memory.h"
#include "daemon/report/html/parts.h"
#include "daemon/report/shared/wording.h"

static void free_view(struct html_view *view)
{
    selection_free(&view->selection);
    if (view->process != PROFILE_NONE)
        array_free(&view->query.pids);
    free(view);
}

struct html_view *html_views_add(html_views *views, const struct profile *profile,
                                 const struct query *query, uint32_t process)
{
    struct html_view *view = memory_zeroed(1, sizeof *view);
    struct error error;

    *view = (struct html_view){*query, .process = process};
    if (process != PROFILE_NONE) {
        view->query.pids = (__typeof__(query->pids)){0};
        *array_push(&view->query.pids) = profile->processes.items[process].pid;
    }
    if (selection_make(&view->selection, profile, &view->query, &error) < 0 ||
        view->selection.heaps.count == 0) {
        free_view(view);
        return NULL;
    }
    *array_push(views) = view;
    return view;
}

html_views html_views_make(const struct selection *selection)
{
    struct query query = *selection->query;
    html_views views = {0};

    // What is derived is of whole processes, and in bytes.
    query.heaps = (glob_list){0};
    query.in_blocks = false;
    for (query.derivation = DERIVED_NONE + 1; query.derivation < DERIVED_COUNT;
         query.derivation++) {
        struct html_view *usual =
            html_views_add(&views, selection->filter.profile, &query, PROFILE_NONE);
        if (!usual)
            continue;
        usual->is_usual = true;
        if (query.derivation == DERIVED_RESIDENT)
            html_add_accounts(&views, usual);
        else
            html_add_searched_processes(&views, usual);
    }
    return views;
}

void html_views_free(html_views *views)
{
    array_for_each (view, views)
        free_view(*view);
    array_free(views);
}

void html_put_pick(struct json_writer *json, const struct call_tree *tree, uint32_t node,
                   size_t callers)
{
    if (!node)
        return;

    struct shown_site site = shown_site_make(tree, node, callers);
    html_open_pick(json, &site, callers);
    json_open(json, "labels", '[');
    for (; node; node = tree->nodes.items[node].parent)
        if (call_tree_frame(tree, node)->kind == FRAME_LABEL)
            json_put_text(json, NULL, call_tree_function(tree, node)->name);
    json_close(json, ']');
    json_close(json, '}');
    shown_site_free(&site);
}

static void put_known_groups(struct json_writer *json, const struct derived *derived)
{
    json_open(json, "known", '[');
    array_for_each (group, &derived->known_groups)
        html_put_known(json, profile_text(derived->profile, group->label), group->variance);
    if (derived->has_exact_total)
        html_put_known(json, "", 0);
    json_close(json, ']');
}

static void put_view(struct json_writer *json, const struct html_view *view)
{
    const struct selection *selection = &view->selection;
    const struct selected_heap *heap = &selection->heaps.items[0];
    notice_list notices = notices_of_derivation(selection);

    notices_append(&notices, notices_of_heap(selection, heap), NULL);
    json_open(json, NULL, '{');
    html_put_heap(json, selection, heap, notices);
    if (view->process != PROFILE_NONE)
        json_put_whole(json, "process", view->process);
    html_put_time(json, "time", selection->time);
    json_put_and_free(json, "moment", wording_metric(selection, METRIC_LIVE));
    put_known_groups(json, selection->derived);
    if (view->query.derivation == DERIVED_RESIDENT)
        html_put_account(json, view);
    else
        html_put_scan(json, selection);
    json_close(json, '}');
}

void html_put_views(struct json_writer *json, const html_views *views)
{
    json_open(json, "derived", '[');
    array_for_each (view, views)
        put_view(json, *view);
    json_close(json, ']');
}
