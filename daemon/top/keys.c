#include "daemon/top/keys.h"

#include <curses.h>
#include <string.h>

#include "daemon/base/memory.h"

enum { ESCAPE = 27, DELETE = 127, CONTROL_L = 12 };

static void keep_heap(struct view *view, const char *name)
{
    free(view->heap_name);
    view->heap_name = memory_copy_text(name);
}

static void move_cursor(struct view *view, ptrdiff_t distance)
{
    ptrdiff_t last = (ptrdiff_t)view->rows.count - 1;
    ptrdiff_t place = (ptrdiff_t)view->cursor + distance;

    place = place > last ? last : place;
    view->cursor = place > 0 ? (size_t)place : 0;
    view->cursor_key = place > 0 ? view->rows.items[place].key : 0;
}

static void open_row(struct view *view)
{
    const struct activity *row = view->rows.count ? &view->rows.items[view->cursor] : NULL;

    if (!row || (row->caller_count == 0 && !row->has_more_callers))
        return;

    const char *name = frames_function(&view->frames, row->frame)->short_name;
    *array_push(&view->path) = (struct opened_frame){row->key, memory_copy_text(name)};
    keep_heap(view, view->heap->name);
    view->cursor_key = 0;
    view_rebuild(view);
}

static void close_frame(struct view *view)
{
    struct opened_frame *last = &view->path.items[--view->path.count];

    view->cursor_key = last->key;
    free(last->name);
}

static void go_back(struct view *view)
{
    if (view->path.count == 0)
        return;
    close_frame(view);
    view_rebuild(view);
}

static void step_heap(struct view *view, int step)
{
    const struct selected_heap *heaps = view->now.selection.heaps.items;
    ptrdiff_t count = (ptrdiff_t)view->heaps.count;

    if (count < 2)
        return;
    while (view->path.count > 0)
        close_frame(view);
    keep_heap(view, heaps[(view->heap - heaps + step + count) % count].name);
    view->cursor_key = 0;
    view_rebuild(view);
}

static void sort_by(struct view *view, enum column order)
{
    view->order = order;
    view->has_chosen_order = true;
    view->cursor_key = 0;
    view_rebuild(view);
}

// How far a key moves in a table of so many rows, or 0.
static ptrdiff_t distance_of(const struct view *view, int key, size_t rows)
{
    if (key == KEY_UP || key == 'k')
        return -1;
    if (key == KEY_DOWN || key == 'j')
        return 1;
    if (key == KEY_PPAGE || key == KEY_NPAGE)
        return (key == KEY_PPAGE ? -1 : 1) * (ptrdiff_t)view->rows_per_page;
    if (key == KEY_HOME || key == KEY_END)
        return (key == KEY_HOME ? -1 : 1) * (ptrdiff_t)rows;
    return 0;
}

static bool is_back(int key)
{
    return key == KEY_LEFT || key == KEY_BACKSPACE || key == DELETE || key == ESCAPE;
}

static void act_on_resident(struct view *view, int key)
{
    ptrdiff_t first =
        (ptrdiff_t)view->first_resident_row + distance_of(view, key, view->resident.rows.count);

    view->first_resident_row = first > 0 ? (size_t)first : 0;
    if (is_back(key))
        view->shows_resident = false;
}

static void act_on_heaps(struct view *view, int key)
{
    static const char sort_keys[] = "lprb"; // in the order of the columns
    const char *sort_key = key > 0 && key < DELETE ? strchr(sort_keys, key) : NULL;
    ptrdiff_t distance = distance_of(view, key, view->rows.count);

    if (sort_key)
        sort_by(view, (enum column)(sort_key - sort_keys));
    else if (distance)
        move_cursor(view, distance);
    else if (key == '\n' || key == KEY_ENTER || key == KEY_RIGHT)
        open_row(view);
    else if (is_back(key))
        go_back(view);
    else if (key == '\t' || key == KEY_BTAB)
        step_heap(view, key == '\t' ? 1 : -1);
}

bool keys_handle(struct view *view)
{
    for (int key; (key = getch()) != ERR;) {
        if (key == KEY_RESIZE || key == CONTROL_L)
            clearok(curscr, true);
        else if (view->shows_help)
            view->shows_help = false;
        else if (key == 'q')
            return false;
        else if (key == '?' || key == 'h')
            view->shows_help = true;
        else if (key == 'm')
            view->shows_resident = !view->shows_resident;
        else if (view->shows_resident)
            act_on_resident(view, key);
        else
            act_on_heaps(view, key);
    }
    return true;
}
