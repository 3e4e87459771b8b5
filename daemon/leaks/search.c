#include "daemon/leaks/search.h"

#include <errno.h>

#include "daemon/freeze/threads.h"
#include "daemon/inspect/modules.h"
#include "daemon/inspect/ranges.h"
#include "daemon/inspect/thread_stacks.h"
#include "daemon/leaks/own_memory.h"
#include "daemon/leaks/roots.h"
#include "daemon/process/thread_list.h"

struct search {
    struct scan *scan;
    const struct scan_session *session;
    struct kernel_roots kernel;
    struct own_memory own;
    bool must_list_again, is_delivered;
};

static void list_again(struct search *search)
{
    struct scan *scan = search->scan;
    struct scan later = {0};

    if (search->session->list(search->session->context, scan->facts.pid, &later)) {
        scan_free(scan);
        *scan = later;
    } else {
        scan->facts.is_complete = false;
        scan_doubt(scan, "the daemon was slow to list its blocks; try again");
    }
}

// A list from before the stop serves for a walk, since the session drops what has been freed since.
static void note_the_moment(void *context, const struct frozen *frozen)
{
    struct search *search = context;
    struct scan *scan = search->scan;

    if (frozen->threads.count && search->must_list_again)
        list_again(search);
    else if (frozen->threads.count)
        scan->facts.is_complete = false;
    if (!own_memory_read(&search->own, &scan->own) && !scan->facts.exit_stack)
        scan_doubt(scan, "it called exec, or left the session, before it could be searched");
    kernel_roots_read(&search->kernel, scan);
}

static int compare_mappings(const void *left, const void *right)
{
    uint64_t first = ((const struct scan_mapping *)left)->range.start;
    uint64_t second = ((const struct scan_mapping *)right)->range.start;

    return (first > second) - (first < second);
}

static void judge(struct scan *scan, const struct frozen_heap *heap)
{
    static const uint8_t verdicts[] = {[CELL_HELD] = BLOCK_HELD,
                                       [CELL_LOST] = BLOCK_LOST,
                                       [CELL_LOST_WITH_OWNER] = BLOCK_LOST_WITH_OWNER};
    struct place place = {0};

    array_for_each (block, &scan->blocks) {
        if (block_map_spans(&heap->map, block->address)) {
            place = block_map_find(&heap->map, block->address, place.bucket);
            block->reachability = verdicts[heap->map.cells.items[place.cell].state];
            block->root = heap->map.cells.items[place.cell].root;
        }
    }
}

static void mark(struct search *search, struct space *space, const struct frozen *frozen)
{
    struct scan *scan = search->scan;
    struct frozen_heap heap;

    modules_add_profiler(space, &scan->own);
    if (scan->mappings.count)
        qsort(scan->mappings.items, scan->mappings.count, sizeof *scan->mappings.items,
              compare_mappings);
    frozen_heap_find(&heap, space, scan);

    struct marker *marker = marker_create(space, &heap.map);
    roots_mark(&(struct root_search){scan, space, frozen, &heap, &search->kernel, marker});
    marker_sort_the_lost(marker);
    judge(scan, &heap);
    if (!marker_has_read_all(marker) || space_missed(space) || !space_is_current(space))
        scan_doubt(scan, "some of its memory could not be read");
    scan->facts.is_lower_bound =
        !scan->facts.is_cleared || heap.has_other_allocator || heap.unwalked.count;
    marker_destroy(marker);
    frozen_heap_free(&heap);
}

static void deliver(struct search *search)
{
    search->is_delivered = true;
    search->session->deliver(search->session->context, search->scan);
}

static void examine(void *context, const struct frozen *frozen)
{
    struct search *search = context;
    struct space *space;
    struct error error;

    kernel_roots_check(&search->kernel, search->scan);
    int result = space_open_written(&space, frozen->holder, &error);
    if (result < 0 && result != -EACCES)
        scan_doubt(search->scan, "heaptap %s", error.text);
    else if (result < 0 || !space_is_readable(space))
        scan_doubt(search->scan, "heaptap may not read its memory; run heaptap as root");
    else
        mark(search, space, frozen);
    space_close(space);
    if (search->scan->facts.exit_stack)
        deliver(search);
}

static void freeze(struct search *search, pid_t exiting_thread)
{
    struct scan *scan = search->scan;
    struct freeze_request request = {scan->facts.pid, scan->facts.start, exiting_thread, &scan->own,
                                     note_the_moment, examine,           search};
    struct error error;
    uint64_t pause;

    ranges_tidy(&scan->own);
    search->must_list_again =
        scan->facts.is_complete && (exiting_thread || frozen_heap_needs_list(scan));
    own_memory_open(&search->own, thread_list_oldest(request.pid), &scan->own);
    kernel_roots_prepare(&search->kernel, request.pid);
    if (freeze_process(&request, &pause, &error) < 0)
        scan->facts.doubt = error;
    scan->facts.pause = pause;
    kernel_roots_free(&search->kernel);
    own_memory_close(&search->own);
}

void search_for_leaks(struct scan *scan, const struct scan_session *session)
{
    struct search search = {scan, session};
    pid_t exiting_thread = 0;

    if (scan->facts.exit_stack)
        exiting_thread =
            thread_stacks_find_thread(scan->facts.pid, scan->facts.exit_thread_pointer);
    if (scan->facts.exit_stack && !exiting_thread && scan->blocks.count)
        scan_doubt(scan, "heaptap may not look at its threads; run heaptap as root");

    if (scan->blocks.count && !scan->facts.doubt.text[0])
        freeze(&search, exiting_thread);
    if (!search.is_delivered)
        deliver(&search);
    scan_free(scan);
}
