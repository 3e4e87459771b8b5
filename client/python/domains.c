// An interpreter that is linked statically comes before any preload, so its functions cannot be
// interposed. Instead its symbol table is made to name ours, for extensions yet to be loaded, and
// the pointers of those that are loaded are overwritten.
#include "client/python/traces.h"

#include "client/loader/redirect.h"
#include "client/python/domains.h"
#include "client/python/provider.h"

enum { NUMPY_DOMAIN = 389047, MOST_DOMAINS = 64, NO_MEMORY = -1 };

static struct {
    int (*track)(unsigned domain, uintptr_t address, size_t size);
    int (*untrack)(unsigned domain, uintptr_t address);
    PyObject *(*get_traceback)(unsigned domain, uintptr_t address);
} original;

// Each is a domain above its heap, or 0. The last takes all further domains. Relaxed, since the
// core orders a heap's registration.
static _Atomic uint64_t known[MOST_DOMAINS];

static _Atomic bool is_paused; // relaxed: it changes only between sessions

static uint32_t register_domain(unsigned domain, bool is_last)
{
    char name[HEAPPROFD_HEAP_NAME_SZ];

    snprintf(name, sizeof name, "python.%u", domain);
    return AHeapProfile_registerHeap(AHeapInfo_create(is_last                  ? "python.other"
                                                      : domain == NUMPY_DOMAIN ? "python.numpy"
                                                                               : name));
}

static uint32_t heap_of(unsigned domain)
{
    for (size_t i = 0;; i++) {
        bool is_last = i == MOST_DOMAINS - 1;
        uint64_t entry = atomic_load_explicit(&known[i], memory_order_relaxed);

        // The loser of a race leaves an empty heap behind, which costs less than a lock would.
        if (!entry) {
            uint64_t made = (uint64_t)domain << 32 | register_domain(domain, is_last);
            if (atomic_compare_exchange_strong_explicit(&known[i], &entry, made,
                                                        memory_order_relaxed, memory_order_relaxed))
                entry = made;
        }
        if (entry >> 32 == domain || is_last)
            return (uint32_t)entry;
    }
}

static void forget(uint32_t heap, uint64_t id)
{
    AHeapProfile_reportFree(heap, id);
    if (traces_are_on())
        traces_remove(id, NULL);
}

static int track(unsigned domain, uintptr_t address, size_t size)
{
    struct heaptap_details details = {.caller = __builtin_return_address(0)};
    int result = original.track(domain, address, size);

    // numpy 1 reports an allocation that failed.
    if (atomic_load_explicit(&is_paused, memory_order_relaxed) ||
        (domain == NUMPY_DOMAIN && !address))
        return result;

    // Tracking again replaces a block, even if only the old one is a sample.
    uint32_t heap = heap_of(domain);
    forget(heap, traces_id(domain, address));
    if (!provider_is_replaced())
        heaptap_report(heap, traces_id(domain, address), size, &details);
    if (!traces_are_on())
        return result;
    return traces_add(domain, address, size, false) ? 0 : NO_MEMORY;
}

static int untrack(unsigned domain, uintptr_t address)
{
    int result = original.untrack(domain, address);

    if (atomic_load_explicit(&is_paused, memory_order_relaxed))
        return result;
    forget(heap_of(domain), traces_id(domain, address));

    // When numpy resizes an array and hears that nobody traces, it does not report the new block.
    return traces_are_on() || domain == NUMPY_DOMAIN ? 0 : result;
}

static PyObject *get_traceback(unsigned domain, uintptr_t address)
{
    return (traces_are_on() ? traces_traceback : original.get_traceback)(domain, address);
}

bool domains_redirect(uint32_t heap)
{
    const struct replacement replacements[] = {
        {"PyTraceMalloc_Untrack", untrack, (void **)&original.untrack},
        {"PyTraceMalloc_Track", track, (void **)&original.track},
        {"_PyTraceMalloc_GetTraceback", get_traceback, (void **)&original.get_traceback},
        {0},
    };

    atomic_store_explicit(&known[0], (uint64_t)OWN_DOMAIN << 32 | heap, memory_order_relaxed);
    return redirect_by_name(replacements);
}

void domains_pause(bool pauses)
{
    atomic_store_explicit(&is_paused, pauses, memory_order_relaxed);
}
