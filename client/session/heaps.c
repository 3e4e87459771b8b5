#include "client/session/heaps.h"

#include <string.h>

#include "client/session/sampler.h"
#include "common/text.h"

static_assert(HEAP_NAME_SIZE == HEAPPROFD_HEAP_NAME_SZ, "the API and the stream agree");

struct AHeapInfo heaps[HEAP_IDS];
_Atomic uint64_t heap_rates[HEAP_IDS];
_Atomic uint64_t heap_quick_rates[LAST_PROGRAM_HEAP + 1] = {SAMPLER_RATE_EXACT};

static _Atomic uint32_t created; // relaxed: it only hands out distinct numbers

static _Atomic bool has_refused;

bool heaps_has_refused(void)
{
    return has_refused;
}

void heaps_refuse(void)
{
    has_refused = true;
}

static struct AHeapInfo *share(const char *name)
{
    for (uint32_t heap = LAST_PROGRAM_HEAP; heap > 0; heap--) {
        if (heaps_is_registered(heap) && text_equals(heaps[heap].name, name)) {
            atomic_store_explicit(&heaps[heap].is_shared, true, memory_order_relaxed);
            return &heaps[heap];
        }
    }
    heaps_refuse();
    return NULL;
}

struct AHeapInfo *heaps_create(const char *name)
{
    size_t length = name ? strnlen(name, HEAP_NAME_SIZE) : 0;
    uint32_t count = atomic_load_explicit(&created, memory_order_relaxed);

    if (length == 0 || length == HEAP_NAME_SIZE)
        return NULL;
    do {
        if (count == LAST_PROGRAM_HEAP)
            return share(name);
    } while (!atomic_compare_exchange_weak_explicit(&created, &count, count + 1,
                                                    memory_order_relaxed, memory_order_relaxed));

    memcpy(heaps[count + 1].name, name, length);
    return &heaps[count + 1];
}

void heaps_add_builtin(uint32_t heap, const char *name, bool is_opt_in)
{
    memcpy(heaps[heap].name, name, strlen(name));
    heaps[heap].is_opt_in = is_opt_in;
    atomic_store_explicit(&heaps[heap].is_registered, true, memory_order_release);
}

void heaps_make_exact(uint32_t heap)
{
    atomic_store_explicit(&heaps[heap].is_exact, true, memory_order_relaxed);
    atomic_store_explicit(&heap_quick_rates[heap], SAMPLER_RATE_EXACT, memory_order_relaxed);
}

void heaps_apply(uint32_t heap, const struct heap_rule *rules, uint32_t count, uint32_t session)
{
    uint64_t interval = heap_rules_choose(rules, count, heaps[heap].name, heaps[heap].is_opt_in);

    heaps_set_interval(heap, interval && heap == HEAP_MMAP ? 1 : interval, session);
}

void heaps_set_interval(uint32_t heap, uint64_t interval, uint32_t session)
{
    heaps[heap].session = interval ? session : 0;
    heaps[heap].is_announced = false;
    atomic_store_explicit(&heaps[heap].interval, interval, memory_order_relaxed);
    atomic_store_explicit(&heap_rates[heap], sampler_rate(interval), memory_order_relaxed);
    if (heap <= LAST_PROGRAM_HEAP && !heaps_is_exact(heap))
        atomic_store_explicit(&heap_quick_rates[heap], sampler_rate(interval),
                              memory_order_relaxed);
}
