// <heaptap/checker.h>: an exact heap with checks for each type, and one more that holds no blocks,
// for failure injection and for findings that belong to no type.
#include <errno.h>
#include <heaptap/checker.h>
#include <inttypes.h>
#include <stdatomic.h>
#include <stdio.h>

#include "client/memtrack/setup.h"

enum { TYPES = MEMTRACK_NUM_OF_MEMTYPES, GENERAL = TYPES, NATIVE_DEPTH = 16 };

static const char *const HEAP_NAMES[] = {
    [MEMTRACK_KMALLOC] = "memtrack.kmalloc",
    [MEMTRACK_VMALLOC] = "memtrack.vmalloc",
    [MEMTRACK_KMEM_OBJ] = "memtrack.kmem_obj",
    [GENERAL] = "memtrack",
};

static uint32_t heaps[TYPES + 1];
static _Atomic bool is_started;       // releases `heaps`
static _Atomic unsigned tracked;      // released once the heaps have their options
static _Atomic bool has_listed_leaks; // relaxed

static int apply(const struct heaptap_checker_options *options)
{
    struct heaptap_options general = {
        .depth = NATIVE_DEPTH, .fail_one_in = options->fail_one_in, .seed = options->seed};
    int result = heaptap_configure(heaps[GENERAL], &general);

    for (unsigned type = 0; type < TYPES && result == 0; type++) {
        struct heaptap_options checked = {.depth = NATIVE_DEPTH, .checks = HEAPTAP_CHECK_USE};
        if (options->strict & 1u << type)
            checked.checks |= HEAPTAP_CHECK_OVERLAPS;
        result = heaptap_configure(heaps[type], &checked);
    }
    if (result < 0)
        return -ENOMEM;

    atomic_store_explicit(&tracked, options->tracked, memory_order_release);
    for (unsigned type = 0; type < TYPES; type++)
        if (!(options->tracked & 1u << type))
            heaptap_clear(heaps[type]);
    return 0;
}

static void start(void)
{
    const unsigned all = HEAPTAP_CHECKER_ALL_TYPES;
    struct heaptap_checker_options options = {
        .tracked = (unsigned)setup_number("HEAPTAP_MEMTRACK_TRACKED", all, all),
        .strict = (unsigned)setup_number("HEAPTAP_MEMTRACK_STRICT", all, 0),
        .fail_one_in = setup_number("HEAPTAP_MEMTRACK_FAIL_ONE_IN", UINT64_MAX, 0),
        .seed = setup_number("HEAPTAP_MEMTRACK_SEED", UINT64_MAX, 0),
    };

    for (unsigned i = 0; i <= TYPES; i++)
        heaps[i] = heaptap_register_exact(AHeapInfo_create(HEAP_NAMES[i]));
    if (apply(&options) < 0)
        setup_complain(
            "memtrack: nothing is checked, as there is no memory or there are 255 heaps");
    atomic_store_explicit(&is_started, true, memory_order_release);
}

static bool has_started(void)
{
    return atomic_load_explicit(&is_started, memory_order_acquire);
}

static uint32_t heap_of(unsigned type)
{
    if (!has_started()) {
        setup_lock();
        if (!has_started())
            start();
        setup_unlock();
    }
    return heaps[type];
}

struct call {
    const char *function;
    unsigned type;
    unsigned long address;
    const char *file;
    unsigned long line;
    const void *caller;

    heaptap_frame site;
    struct heaptap_details details;
};

static const struct heaptap_details *describe(struct call *call)
{
    uint32_t line = call->line <= UINT32_MAX ? (uint32_t)call->line : 0;

    call->site = call->file ? heaptap_frame_named(call->function, call->file, line) : 0;
    call->details = (struct heaptap_details){
        .frames = &call->site, .frame_count = call->site != 0, .caller = call->caller};
    return &call->details;
}

// Returns 0 if the call is to be ignored.
static uint32_t heap_for(struct call *call)
{
    char text[96];

    if (call->type >= TYPES) {
        snprintf(text, sizeof text, "invalid memory type %d for %#lx", (int)call->type,
                 call->address);
        heaptap_add_finding(heap_of(GENERAL), text, describe(call));
        return 0;
    }

    uint32_t heap = heap_of(call->type);
    bool is_tracked = atomic_load_explicit(&tracked, memory_order_acquire) & 1u << call->type;
    return is_tracked && call->address ? heap : 0;
}

// Its free will look unknown, so this says why.
static void report_unrecorded(uint32_t heap, struct call *call, unsigned long size, int failure)
{
    char text[128];

    snprintf(text, sizeof text, "%s to record %#lx (%lu bytes)",
             failure == -EINVAL ? "too many live bytes" : "no memory", call->address, size);
    if (heaptap_add_finding(heap, text, &call->details) < 0) {
        setup_lock();
        setup_complain("%s: %s", HEAP_NAMES[call->type], text);
        setup_unlock();
    }
}

void memtrack_alloc(memtrack_memtype_t type, unsigned long address, unsigned long size,
                    const char *file, unsigned long line, int flags)
{
    struct call call = {__func__, type, address, file, line, CALLER};
    uint32_t heap = heap_for(&call);
    int result = heap ? heaptap_report(heap, address, size, describe(&call)) : 0;

    (void)flags;
    if (result == -EINVAL || result == -ENOMEM)
        report_unrecorded(heap, &call, size, result);
}

void memtrack_free(memtrack_memtype_t type, unsigned long address, const char *file,
                   unsigned long line)
{
    struct call call = {__func__, type, address, file, line, CALLER};
    uint32_t heap = heap_for(&call);

    if (heap)
        heaptap_free(heap, address, describe(&call), NULL);
}

int heaptap_checker_configure(const struct heaptap_checker_options *options)
{
    if (!options || (options->tracked | options->strict) & ~HEAPTAP_CHECKER_ALL_TYPES)
        return -EINVAL;

    setup_lock();
    if (!has_started())
        start();
    int result = apply(options);
    setup_unlock();
    return result;
}

bool heaptap_checker_should_fail(void)
{
    return heaptap_should_fail(heap_of(GENERAL));
}

struct heaptap_totals heaptap_checker_totals(memtrack_memtype_t type)
{
    struct heaptap_totals totals = {0};

    if ((unsigned)type < TYPES)
        heaptap_get_totals(heap_of(type), HEAPTAP_ALL_TAGS, &totals);
    return totals;
}

uint64_t heaptap_checker_list_leaks(void)
{
    uint64_t count = 0;

    atomic_store_explicit(&has_listed_leaks, true, memory_order_relaxed);
    for (unsigned type = 0; type < TYPES; type++) {
        uint64_t live = heaptap_checker_totals(type).blocks;
        int listed = live ? heaptap_check_leaks(heap_of(type)) : 0;
        if (listed < 0)
            setup_complain("%s: %" PRIu64 " leaked, and there is no memory to list them",
                           HEAP_NAMES[type], live);
        count += listed < 0 ? live : (uint64_t)listed;
    }
    return count;
}

uint64_t heaptap_checker_count_findings(void)
{
    uint64_t count = 0;

    for (unsigned i = 0; i <= TYPES; i++)
        count += heaptap_count_findings(heap_of(i));
    return count;
}

// In the static library too, the priority puts it after the program's own destructors.
__attribute__((destructor(101))) static void list_leaks_at_exit(void)
{
    if (has_started() && !atomic_load_explicit(&has_listed_leaks, memory_order_relaxed))
        heaptap_checker_list_leaks();
}
