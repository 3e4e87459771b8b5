#include "daemon/leaks/roots.h"

#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>

#include "daemon/inspect/ranges.h"
#include "daemon/inspect/thread_stacks.h"
#include "daemon/leaks/root_names.h"

enum { RED_ZONE = 128, DESCRIPTOR_SIZE = 2560, DESCRIPTOR_PAGE = 4096, WORD = sizeof(uint64_t) };

// The most stack that realloc() and its callees use.
enum { ALLOCATOR_FRAMES = 512 };

struct thread {
    const struct frozen_thread *stopped; // NULL for the one that waits in exit()
    uint64_t live_from;                  // in the stack that it runs on
    uint64_t pointer;
    const char *name;
};

struct dead_stack {
    struct range range;
    const char *name;
};

struct work {
    const struct root_search *search;
    struct root_names names;
    range_list done; // tidy between rounds
    range_list round;
    module_data_list modules;
    thread_stack_list stacks;
    ARRAY(struct thread) threads;
    ARRAY(struct dead_stack) dead_stacks;
};

static bool holds(struct range range, uint64_t address)
{
    return address >= range.start && address < range.end;
}

static void read_root(struct work *work, struct range range, struct root_namer namer)
{
    if (marker_add_range(work->search->marker, range, namer))
        return;

    const struct mapping *mapping = maps_find(space_mappings(work->search->space), range.start);
    scan_doubt(work->search->scan, "its mapping %s cannot be read, and may hold pointers",
               mapping && mapping->name[0] ? mapping->name : "of anonymous memory");
}

static void add_root(struct work *work, struct range range, struct root_namer namer)
{
    *array_push(&work->round) = range;
    for (struct range piece; ranges_take_outside(&work->done, &range, &piece);)
        read_root(work, piece, namer);
}

static void end_round(struct work *work)
{
    array_for_each (range, &work->round)
        *array_push(&work->done) = *range;
    work->round.count = 0;
    ranges_tidy(&work->done);
    marker_spread(work->search->marker);
}

static void add_thread(struct work *work, struct thread thread)
{
    thread.name = "";
    array_for_each (stack, &work->stacks)
        if (thread.stopped
                ? stack->thread == thread.stopped->id
                : holds(stack->range, thread.live_from) || holds(stack->range, thread.pointer))
            thread.name = stack->name;
    *array_push(&work->threads) = thread;
}

static void list_threads(struct work *work)
{
    const struct scan_facts *facts = &work->search->scan->facts;

    thread_stacks_find(work->search->space, facts->pid, &work->stacks);
    if (facts->exit_stack)
        add_thread(work, (struct thread){NULL, facts->exit_stack, facts->exit_thread_pointer});
    array_for_each (thread, &work->search->frozen->threads)
        add_thread(work, (struct thread){thread, thread->stack_pointer - RED_ZONE,
                                         thread->thread_pointer});
}

// A thread that runs on another stack, as in a fiber or a signal's handler, may use all of its own.
// Of one that has ended, glibc still uses the descriptor.
static uint64_t find_live_start(const struct work *work, const struct thread_stack *stack)
{
    bool has_thread = stack->thread == work->search->scan->facts.pid;
    uint64_t start = stack->range.end;

    array_for_each (thread, &work->threads) {
        has_thread |= holds(stack->range, thread->pointer);
        if (holds(stack->range, thread->live_from))
            start = MIN(start, thread->live_from);
    }
    if (start < stack->range.end)
        return start;
    return has_thread ? stack->range.start
                      : MAX(stack->range.start, stack->range.end - DESCRIPTOR_PAGE);
}

static void set_aside(struct work *work)
{
    array_for_each (range, &work->search->scan->own)
        *array_push(&work->round) = *range;
    array_for_each (range, &work->search->heap->allocators)
        *array_push(&work->round) = *range;
    array_for_each (stack, &work->stacks) {
        struct range dead = {stack->range.start, find_live_start(work, stack)};
        *array_push(&work->round) = dead;
        *array_push(&work->dead_stacks) = (struct dead_stack){dead, stack->name};
    }
    end_round(work);
}

// What a name is given to by a guess is a root all the same.
static void add_globals(struct work *work)
{
    array_for_each (module, &work->modules)
        add_root(work, module->range, root_names_of_module(&work->names, module));
    end_round(work);
}

static void add_thread_locals(struct work *work)
{
    uint64_t size = 0;

    array_for_each (module, &work->modules)
        size += module->thread_local_size;
    array_for_each (thread, &work->threads) {
#ifdef __x86_64__
        struct range range = {thread->pointer - MIN(size, thread->pointer),
                              thread->pointer + DESCRIPTOR_SIZE};
#else
        struct range range = {thread->pointer - MIN(DESCRIPTOR_SIZE, thread->pointer),
                              thread->pointer + size};
#endif
        add_root(work, range, root_names_fixed(&work->names, ROOT_THREAD_LOCAL, thread->name));
    }
    end_round(work);
}

// A thread may have been stopped with a block that it had yet to report, such as realloc()'s.
static void add_unreported_block(struct work *work, uint64_t pointer, struct root_namer namer)
{
    const struct frozen_heap *heap = work->search->heap;
    const struct mapping *mapping = maps_find(space_mappings(work->search->space), pointer);

    if (!mapping || !ranges_hold(&heap->listed, pointer))
        return;

    struct range range = {pointer, pointer < heap->map.low ? MIN(heap->map.low, mapping->end)
                                                           : mapping->end};
    if (block_map_spans(&heap->map, pointer)) {
        struct place place = block_map_find(&heap->map, pointer, 0);
        bool is_gap = heap->map.cells.items[place.cell].state == CELL_GAP;
        range.end = is_gap ? MIN(range.end, block_map_range(&heap->map, place).end) : pointer;
    }
    read_root(work, range, namer);
}

// In the middle of realloc(), glibc may know a block only by the header that comes before it. What
// the block points to is then held. The pointer may be stale, so the block itself is not.
static void add_moving_block(struct work *work, uint64_t pointer, struct root_namer namer)
{
    enum { CHUNK_HEADER = 16 };
    const struct block_map *map = &work->search->heap->map;

    if (!block_map_spans(map, pointer + CHUNK_HEADER))
        return;
    struct place place = block_map_find(map, pointer + CHUNK_HEADER, 0);
    struct range block = block_map_range(map, place);
    if (map->cells.items[place.cell].state == CELL_UNSEEN && block.start == pointer + CHUNK_HEADER)
        read_root(work, block, namer);
}

static void add_unreported_blocks(struct work *work, const struct thread *thread)
{
    struct root_namer namer = root_names_fixed(&work->names, ROOT_STACK, thread->name);
    uint64_t innermost[256];

    space_read(work->search->space, thread->live_from / WORD * WORD, innermost, sizeof innermost);
    for (size_t i = 0; i < sizeof innermost / WORD; i++)
        add_unreported_block(work, innermost[i], namer);
    array_for_each (word, &thread->stopped->registers)
        add_unreported_block(work, *word, namer);

    for (size_t i = 0; i < (RED_ZONE + ALLOCATOR_FRAMES) / WORD; i++)
        add_moving_block(work, innermost[i], namer);
    array_for_each (word, &thread->stopped->registers)
        add_moving_block(work, *word, namer);
}

static void add_stacks(struct work *work)
{
    array_for_each (stack, &work->stacks)
        add_root(work, stack->range, root_names_fixed(&work->names, ROOT_STACK, stack->name));
    array_for_each (thread, &work->threads) {
        struct root_namer namer = root_names_fixed(&work->names, ROOT_STACK, thread->name);
        marker_add_words(work->search->marker, 0,
                         (uint64_t[]){thread->live_from + RED_ZONE, thread->pointer}, 2, namer);
        if (thread->stopped)
            marker_add_words(work->search->marker, 0, thread->stopped->registers.items,
                             thread->stopped->registers.count, namer);
    }
    end_round(work);
}

static void add_mappings(struct work *work)
{
    const struct root_search *search = work->search;

    array_for_each (mapping, space_mappings(search->space))
        add_root(work, (struct range){mapping->start, mapping->end},
                 root_names_of_mapping(&work->names, mapping->name));
    array_for_each (saved, &search->frozen->saved)
        marker_add_words(search->marker, saved->address, saved->words, saved->size / WORD,
                         root_names_of_mapping(&work->names, ""));
    end_round(work);
}

static void read_code(struct work *work, struct range range, struct root_namer namer)
{
    struct space *space = work->search->space;
    uint8_t bytes[16384 + WORD];

    for (uint64_t at = range.start; (at = space_next_resident(space, at, range.end)) < range.end;
         at += sizeof bytes - WORD) {
        space_read(space, at, bytes, sizeof bytes);
        marker_add_code(work->search->marker, at, bytes, MIN(sizeof bytes, range.end - at), namer);
    }
}

// A compiler such as Java's writes the only pointer to some of its records into an instruction.
static void add_generated_code(struct work *work)
{
    const struct root_search *search = work->search;

    array_for_each (mapping, space_mappings(search->space))
        if (mapping->protection & PROT_EXEC && !mapping->inode &&
            (!mapping->name[0] || strncmp(mapping->name, "[anon:", 6) == 0) &&
            !ranges_hold(&search->scan->own, mapping->start))
            read_code(work, (struct range){mapping->start, mapping->end},
                      root_names_of_mapping(&work->names, mapping->name));
    array_for_each (saved, &search->frozen->saved)
        if (saved->is_code)
            marker_add_code(search->marker, saved->address, saved->words, saved->size,
                            root_names_of_mapping(&work->names, ""));
    end_round(work);
}

static void add_the_rest(struct work *work)
{
    const struct root_search *search = work->search;

    marker_add_words(search->marker, 0, search->kernel->of_epoll.items,
                     search->kernel->of_epoll.count,
                     root_names_fixed(&work->names, ROOT_KERNEL, "an epoll set"));
    marker_add_words(search->marker, 0, search->kernel->of_timers.items,
                     search->kernel->of_timers.count,
                     root_names_fixed(&work->names, ROOT_KERNEL, "a timer"));
    marker_add_words(search->marker, 0, search->kernel->in_transit.items,
                     search->kernel->in_transit.count,
                     root_names_fixed(&work->names, ROOT_KERNEL, "a message to itself"));
    end_round(work);
    array_for_each (range, &search->heap->unwalked)
        read_root(work, *range, root_names_fixed(&work->names, ROOT_UNKNOWN, ""));
    array_for_each (thread, &work->threads)
        if (thread->stopped)
            add_unreported_blocks(work, thread);
    end_round(work);
}

// A fiber's stack may be an array in a frame of the thread's, with live frames below it.
static void add_suspended_frames(struct work *work)
{
    for (uint64_t pointer; (pointer = marker_take_saved_stack(work->search->marker));) {
        array_for_each (dead, &work->dead_stacks) {
            if (!holds(dead->range, pointer))
                continue;
            read_root(work, (struct range){pointer, dead->range.end},
                      root_names_fixed(&work->names, ROOT_STACK, dead->name));
            dead->range.end = pointer;
            marker_spread(work->search->marker);
        }
    }
}

void roots_mark(const struct root_search *search)
{
    struct work work = {search, {search->scan}};

    modules_find_data(search->space, &work.modules);
    list_threads(&work);
    set_aside(&work);
    add_globals(&work);
    add_thread_locals(&work);
    add_stacks(&work);
    add_mappings(&work);
    add_generated_code(&work);
    add_the_rest(&work);
    add_suspended_frames(&work);

    root_names_free(&work.names);
    array_free(&work.done);
    array_free(&work.round);
    array_free(&work.modules);
    array_free(&work.stacks);
    array_free(&work.threads);
    array_free(&work.dead_stacks);
}
