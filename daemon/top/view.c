#include "daemon/top/view.h"

#include <string.h>

#include "daemon/analysis/verdicts/wording.h"
#include "daemon/base/memory.h"

static const struct query EVERYTHING;

static void picture_free(struct picture *picture)
{
    selection_free(&picture->selection);
    if (picture->profile)
        profile_destroy(picture->profile);
    *picture = (struct picture){0};
}

struct span view_span(const struct view *view)
{
    return (struct span){view->before.profile ? &view->before.selection : NULL,
                         &view->now.selection};
}

static void put_losses_first(notice_list *notices)
{
    size_t losses = 0;

    array_for_each (notice, notices) {
        if (!notice->is_loss)
            continue;
        struct notice loss = *notice;
        struct notice *place = &notices->items[losses++];
        memmove(place + 1, place, (size_t)(notice - place) * sizeof loss);
        *place = loss;
    }
}

// A failure is among the notices too, and the ending need not be said twice.
static void drop_notice(notice_list *notices, const char *text)
{
    size_t kept = 0;

    array_for_each (notice, notices) {
        if (strcmp(notice->text, text) == 0)
            free(notice->text);
        else
            notices->items[kept++] = *notice;
    }
    notices->count = kept;
}

static void gather_notices(struct view *view)
{
    const struct selection *selection = &view->now.selection;
    const struct profile *profile = view->now.profile;

    // A report would explain why nothing was recorded, and it is too early for that.
    if (profile->heaps.count > 0 || profile->notes.count > 0 || profile->is_finished)
        notices_of_profile(&view->notices, selection);
    if (selection->heaps.count > 1)
        notices_of_heaps(&view->notices, selection);
    else if (view->heap)
        notices_of_heap(&view->notices, selection, view->heap);
    if (view->ending)
        drop_notice(&view->notices, view->ending);
    put_losses_first(&view->notices);
}

static void clear_results(struct view *view)
{
    rows_free(&view->heaps);
    rows_free(&view->rows);
    notices_free(&view->notices);
    view->cursor = 0;
}

void view_rebuild(struct view *view)
{
    const struct selection *selection = &view->now.selection;

    clear_results(view);
    if (!view->now.profile)
        return;

    view->heap = rows_find_heap(selection, view->heap_name);
    if (!view->heap && selection->heaps.count > 0)
        view->heap = &selection->heaps.items[0];
    view->heaps = rows_of_heaps(view_span(view));
    if (view->heap)
        view->rows = rows_of_frames(view_span(view), view->heap, &view->path, view->order);
    gather_notices(view);

    for (size_t i = 0; i < view->rows.count; i++)
        if (view->rows.items[i].key == view->cursor_key)
            view->cursor = i;
}

void view_show(struct view *view, struct profile *profile)
{
    struct error error;

    if (view->now.profile && profile->duration > view->now.profile->duration) {
        picture_free(&view->before);
        view->before = view->now;
    } else {
        picture_free(&view->now);
    }

    // The last instant of a session says little, so a finished one has its mean rates.
    if (profile->is_finished)
        picture_free(&view->before);

    view->now.profile = profile;
    selection_make(&view->now.selection, profile, &EVERYTHING, &error); // it cannot fail for this
    if (!view->has_chosen_order && view->now.selection.metric == METRIC_PEAK)
        view->order = COLUMN_PEAK;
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

static char *describe_ending(const struct profile *profile, const char *reason)
{
    const struct profile_process *process = profile ? main_process(profile) : NULL;

    if (!process || (process->ending != PROCESS_EXITED && process->ending != PROCESS_KILLED))
        return memory_copy_text(reason);
    return wording_ending(profile, process);
}

void view_end(struct view *view, const char *reason)
{
    view->ending = describe_ending(view->now.profile, reason);
    drop_notice(&view->notices, view->ending);
}

void view_free(struct view *view)
{
    clear_results(view);
    picture_free(&view->before);
    picture_free(&view->now);
    array_for_each (frame, &view->path)
        free(frame->name);
    array_free(&view->path);
    free(view->heap_name);
    free(view->ending);
}
