// <heaptap/track.h>: an exact heap for each domain.
#include <heaptap/track.h>
#include <stdatomic.h>
#include <stdio.h>

#include "client/memtrack/setup.h"

enum { MOST_DOMAINS = 255, MOST_DEPTH = 512, FAILED = -1, OFF = -2 };

// These change under the setup lock. Releasing the count publishes a domain, which never changes.
static struct {
    unsigned number;
    uint32_t heap;
} domains[MOST_DOMAINS];
static _Atomic uint32_t domain_count;
static _Atomic uint32_t depth; // 0 when off; released once the heaps have it

static uint32_t current_depth(void)
{
    return atomic_load_explicit(&depth, memory_order_acquire);
}

static uint32_t count_domains(void)
{
    return atomic_load_explicit(&domain_count, memory_order_acquire);
}

uint32_t heaptap_domain_heap(unsigned domain)
{
    for (uint32_t i = 0, count = count_domains(); i < count; i++)
        if (domains[i].number == domain)
            return domains[i].heap;
    return 0;
}

static uint32_t add_domain(unsigned domain)
{
    char name[HEAPPROFD_HEAP_NAME_SZ];
    uint32_t count = count_domains();

    snprintf(name, sizeof name, "domain.%u", domain);
    uint32_t heap = heaptap_register_exact(AHeapInfo_create(name));
    if (heap && count < MOST_DOMAINS) {
        domains[count].number = domain;
        domains[count].heap = heap;
        heaptap_configure(heap, &(struct heaptap_options){.depth = current_depth()});
        atomic_store_explicit(&domain_count, count + 1, memory_order_release);
    }
    return heap;
}

static uint32_t find_or_add_domain(unsigned domain)
{
    uint32_t heap = heaptap_domain_heap(domain);

    if (!heap) {
        setup_lock();
        heap = heaptap_domain_heap(domain);
        if (!heap)
            heap = add_domain(domain);
        setup_unlock();
    }
    return heap;
}

static void forget_blocks(void)
{
    for (uint32_t i = 0; i < count_domains(); i++)
        heaptap_clear(domains[i].heap);
}

int heaptap_track_start(uint32_t new_depth)
{
    if (new_depth == 0 || new_depth > MOST_DEPTH)
        return FAILED;

    setup_lock();
    if (!current_depth())
        forget_blocks(); // of calls that were under way when tracking stopped
    for (uint32_t i = 0; i < count_domains(); i++)
        heaptap_configure(domains[i].heap, &(struct heaptap_options){.depth = new_depth});
    atomic_store_explicit(&depth, new_depth, memory_order_release);
    setup_unlock();
    return 0;
}

void heaptap_track_stop(void)
{
    setup_lock();
    atomic_store_explicit(&depth, 0, memory_order_release);
    forget_blocks();
    setup_unlock();
}

int heaptap_track(unsigned domain, uintptr_t address, size_t size)
{
    struct heaptap_details details = {.caller = CALLER};

    if (!current_depth())
        return OFF;
    return heaptap_report(find_or_add_domain(domain), address, size, &details) < 0 ? FAILED : 0;
}

int heaptap_untrack(unsigned domain, uintptr_t address)
{
    struct heaptap_details details = {.caller = CALLER};

    if (!current_depth())
        return OFF;
    heaptap_free(heaptap_domain_heap(domain), address, &details, NULL);
    return 0;
}

const heaptap_frame *heaptap_get_traceback(unsigned domain, uintptr_t address, uint32_t *count)
{
    struct heaptap_block block;

    if (!current_depth() || heaptap_find(heaptap_domain_heap(domain), address, &block) < 0)
        block = (struct heaptap_block){0};
    if (count)
        *count = block.frame_count;
    return block.frames;
}
