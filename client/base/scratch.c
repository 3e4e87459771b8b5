#include "client/base/scratch.h"

enum { MOST_OWN_BUFFERS = 64 };

// Released when a buffer is pushed, acquired by those who walk the list.
static struct scratch *_Atomic first;

static struct scratch *first_buffer(void)
{
    return atomic_load_explicit(&first, memory_order_acquire);
}

static struct scratch *add_buffer(const void *holder)
{
    struct scratch *added = pages_map(sizeof *added);

    if (!added)
        return NULL;
    atomic_init(&added->holder, holder);
    added->next = first_buffer();
    while (!atomic_compare_exchange_weak_explicit(&first, &added->next, added, memory_order_release,
                                                  memory_order_relaxed))
        continue;
    return added;
}

struct scratch *scratch_find(const void *holder)
{
    for (struct scratch *scratch = first_buffer(); scratch; scratch = scratch->next)
        if (scratch_try(scratch, holder))
            return scratch;
    return add_buffer(holder);
}

static struct scratch *take_for_new_thread(const void *holder)
{
    static _Atomic uint32_t threads;
    uint32_t number = atomic_fetch_add_explicit(&threads, 1, memory_order_relaxed);
    struct scratch *scratch = first_buffer();

    if (number < MOST_OWN_BUFFERS)
        return add_buffer(holder);
    for (number %= MOST_OWN_BUFFERS; scratch && number > 0; number--)
        scratch = scratch->next;
    return scratch && scratch_try(scratch, holder) ? scratch : NULL;
}

struct scratch *scratch_adopt(const void *holder)
{
    struct scratch *scratch = this_thread.scratch ? NULL : take_for_new_thread(holder);

    return this_thread.scratch = scratch ? scratch : scratch_find(holder);
}

void scratch_abandon(void *holder)
{
    for (struct scratch *scratch = first_buffer(); scratch; scratch = scratch->next)
        if (atomic_load_explicit(&scratch->holder, memory_order_relaxed) == holder)
            scratch_return(scratch);
}
