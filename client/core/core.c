#include "client/core/core.h"

#include <link.h>

#include "client/core/live_set.h"
#include "client/core/presence.h"
#include "client/unwind/notes.h"

// Its descriptor is the distance from itself to own_core, which needs no relocation at run time.
__asm__(".pushsection .note.heaptap, \"a\", %note\n"
        ".balign 4\n"
        ".long 8, 4, 1\n"
        ".asciz \"" OWN_NOTE_NAME "\"\n"
        ".long own_core - .\n"
        ".popsection");

const struct core *_Atomic chosen_core;

static struct core *core_in_module(const struct dl_phdr_info *module)
{
    for (int i = 0; i < module->dlpi_phnum; i++) {
        const int32_t *distance = notes_find(module->dlpi_addr, &module->dlpi_phdr[i],
                                             OWN_NOTE_NAME, NOTE_CORE, &(uint32_t){0});
        if (distance)
            return (struct core *)((uintptr_t)distance + (uintptr_t)(intptr_t)*distance);
    }
    return NULL;
}

static int consider(struct dl_phdr_info *module, size_t size, void *result)
{
    struct core *core = core_in_module(module);

    (void)size;
    if (!core || !atomic_load_explicit(&core->is_primary, memory_order_acquire))
        return 0;
    *(struct core **)result = core;
    return 1;
}

const struct core *core_choose(void)
{
    struct core *core = &own_core;

    if (!shim_start)
        dl_iterate_phdr(consider, &core);
    atomic_store_explicit(&core->is_primary, true, memory_order_release);

    // This sends all of a forwarding copy's calls off their fast paths.
    if (core != &own_core) {
        live_filter_admit_all();
        presence_announce_change();
    }
    atomic_store_explicit(&chosen_core, core, memory_order_release);
    return core;
}
