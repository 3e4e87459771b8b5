#include "daemon/top/view.h"

#include <string.h>

#include "daemon/base/memory.h"

static const struct query EVERYTHING = {.with_totals = true};
static const struct query WITH_ALL_FRAMES = {.with_totals = true, .keeps_all_frames = true};

static void refresh_free(struct refresh *refresh)
{
    selection_free(&refresh->selection);
    if (refresh->profile)
        profile_destroy(refresh->profile);
    *refresh = (struct refresh){0};
}

struct span view_span(const struct view *view)
{
    return (struct span){&view->before.selection, &view->now.selection};
}

// Puts losses first. A failure is among the notices too, and the ending need not be said twice.
static void arrange_notices(struct view *view)
{
    notice_list losses = {0};
    notice_list others = {0};

    array_for_each (notice, &view->notices) {
        if (view->ending && strcmp(notice->text, view->ending) == 0)
            free(notice->text);
        else
            *array_push(notice->is_loss ? &losses : &others) = *notice;
    }
    array_free(&view->notices);
    view->notices = losses;
    notices_append(&view->notices, others, NULL);
}

static void gather_notices(struct view *view)
{
    const struct selection *selection = &view->now.selection;
    const struct profile *profile = view->now.profile;

    // A report would explain why nothing was recorded, and it is too early for that.
    if (profile->heaps.count > 0 || profile->notes.count > 0 || profile->is_finished)
        view->notices = notices_of_profile(selection);
    if (selection->heaps.count > 1)
        notices_append(&view->notices, notices_of_heaps(selection), NULL);
    else if (view->heap)
        notices_append(&view->notices, notices_of_heap(selection, view->heap), NULL);
    arrange_notices(view);
}

static void clear_results(struct view *view)
{
    array_free(&view->heaps);
    array_free(&view->rows);
    frames_free(&view->frames);
    view->frames = (struct frames){0};
    notices_free(&view->notices);
    view->cursor = 0;
}

void view_rebuild(struct view *view)
{
    const struct selection *selection = &view->now.selection;

    clear_results(view);
    if (!view->now.profile)
        return;

    view->heap = view->heap_name ? selection_find_heap(selection, view->heap_name) : NULL;
    if (!view->heap && selection->heaps.count > 0)
        view->heap = &selection->heaps.items[0];
    if (view->heap && !view->has_chosen_order)
        view->order = view->heap->metric == METRIC_PEAK ? COLUMN_PEAK : COLUMN_LIVE;
    view->heaps = activity_of_heaps(view_span(view));
    if (view->heap)
        view->rows = activity_of_frames(view_span(view), view->heap, &view->path, view->order,
                                        &view->frames);
    gather_notices(view);

    for (size_t i = 0; i < view->rows.count; i++)
        if (view->rows.items[i].key == view->cursor_key)
            view->cursor = i;
}

void view_show(struct view *view, struct profile *profile)
{
    struct error error;

    if (view->now.profile && profile->duration > view->now.profile->duration) {
        refresh_free(&view->before);
        view->before = view->now;
    } else {
        refresh_free(&view->now);
    }

    // The last instant of a session says little, so a finished one has its mean rates.
    if (profile->is_finished)
        refresh_free(&view->before);

    view->now.profile = profile;
    selection_make(&view->now.selection, profile,
                   view->keeps_all_frames ? &WITH_ALL_FRAMES : &EVERYTHING,
                   &error); // it cannot fail for these
    resident_table_free(&view->resident);
    resident_table_make(&view->resident, profile, view->keeps_all_frames);
    view_rebuild(view);
}

// The command or the only process, as it was after its last exec. NULL if there is no such one.
static const struct profile_process *main_process(const struct profile *profile)
{
    const struct profile_process *found = NULL;

    array_for_each (process, &profile->processes) {
        if (process->pid == profile->processes.items[0].pid)
            found = process;
        else if (!profile->is_launch)
            return NULL;
    }
    return found;
}

void view_end(struct view *view, const char *reason)
{
    const struct profile *profile = view->now.profile;
    const struct profile_process *process = profile ? main_process(profile) : NULL;
    bool is_known =
        process && (process->ending == PROCESS_EXITED || process->ending == PROCESS_KILLED);

    view->ending = is_known ? notices_describe_ending(profile, process) : memory_copy_text(reason);
    arrange_notices(view);
}

void view_free(struct view *view)
{
    clear_results(view);
    resident_table_free(&view->resident);
    refresh_free(&view->before);
    refresh_free(&view->now);
    array_for_each (frame, &view->path)
        free(frame->name);
    array_free(&view->path);
    free(view->heap_name);
    free(view->ending);
}

struct units_text view_figure(const struct activity *row, enum column column)
{
    struct units_text result;

    if (column == COLUMN_PEAK && row->lacks_frees)
        return (struct units_text){"-"};
    if (column == COLUMN_BLOCKS)
        return units_count(row->values[column]);
    snprintf(result.text, sizeof result.text, "%.28s%s", units_bytes(row->values[column]).text,
             column == COLUMN_RATE ? "/s" : "");
    return result;
}
