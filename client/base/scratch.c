#include "client/base/scratch.h"

// Released when a buffer is pushed, acquired by those who walk the list.
static struct scratch *_Atomic first;

struct scratch *scratch_find(void)
{
    struct scratch *head = atomic_load_explicit(&first, memory_order_acquire);

    for (struct scratch *scratch = head; scratch; scratch = scratch->next)
        if (scratch_try(scratch))
            return scratch;

    struct scratch *added = pages_map(sizeof *added);
    if (!added)
        return NULL;
    atomic_init(&added->is_taken, true);
    do
        added->next = head;
    while (!atomic_compare_exchange_weak_explicit(&first, &head, added, memory_order_release,
                                                  memory_order_relaxed));
    return added;
}

void scratch_abandon(void *scratch)
{
    if (scratch)
        scratch_return(scratch);
}
