#include "client/api/core.h"

#include "client/loader/library.h"
#include "client/loader/notes.h"
#include "client/session/live_set.h"
#include "client/session/presence.h"

// Its descriptor is the distance from itself to own_core, which needs no relocation at run time.
__asm__(".pushsection .note.heaptap, \"a\", %note\n"
        ".balign 4\n"
        ".long 8, 4, 1\n"
        ".asciz \"" OWN_NOTE_NAME "\"\n"
        ".long own_core - .\n"
        ".popsection");

const struct core *_Atomic chosen_core;

static bool take_if_primary(const struct library *library, void *result)
{
    const int32_t *distance =
        notes_find(library->base, library->segments, OWN_NOTE_NAME, NOTE_CORE, &(uint32_t){0});
    if (!distance)
        return false;

    struct core *core = (struct core *)((uintptr_t)distance + (uintptr_t)(intptr_t)*distance);
    *(struct core **)result = core;
    return atomic_load_explicit(&core->is_primary, memory_order_acquire);
}

const struct core *core_become_primary(void)
{
    atomic_store_explicit(&own_core.is_primary, true, memory_order_release);
    atomic_store_explicit(&chosen_core, &own_core, memory_order_release);
    return &own_core;
}

void core_need_every_call(void)
{
    presence_stay_awake();
    live_filter_admit_all_of_programs();
}

const struct core *core_choose(void)
{
    struct core *core = NULL;

    if (!library_search(take_if_primary, &core) || core == &own_core)
        return core_become_primary();

    // This sends all of a forwarding copy's calls off their fast paths.
    live_filter_admit_all();
    core_need_every_call();
    presence_announce_change();
    atomic_store_explicit(&chosen_core, core, memory_order_release);
    return core;
}
