// <heaptap/checker.h>: an exact heap with checks for each type, and one more that holds no blocks,
// for failure injection and for findings that belong to no type.
#include <errno.h>
#include <heaptap/checker.h>
#include <inttypes.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>

#include "client/memtrack/setup.h"

enum { TYPES = MEMTRACK_NUM_OF_MEMTYPES, GENERAL = TYPES, NATIVE_DEPTH = 16 };

static const char *const HEAP_NAMES[] = {
    [MEMTRACK_KMALLOC] = "memtrack.kmalloc",
    [MEMTRACK_VMALLOC] = "memtrack.vmalloc",
    [MEMTRACK_KMEM_OBJ] = "memtrack.kmem_obj",
    [GENERAL] = "memtrack",
};

// These change under the setup lock. Storing either flag releases what was written before it.
static struct heaptap_checker_options options;
static _Atomic bool has_options;
static struct {
    uint32_t id; // 0 if it could not be made
    _Atomic bool is_made;
} heaps[TYPES + 1];

// Copies of options for calls that take no lock, and a flag. All are relaxed.
static _Atomic unsigned tracked;
static _Atomic bool injects_failures;
static _Atomic bool has_listed_leaks;

static uint32_t heap_if_made(unsigned type)
{
    return atomic_load_explicit(&heaps[type].is_made, memory_order_acquire) ? heaps[type].id : 0;
}

static int configure_heap(unsigned type)
{
    struct heaptap_options wanted = {
        .depth = NATIVE_DEPTH,
        .checks = HEAPTAP_CHECK_USE | (options.strict & 1u << type ? HEAPTAP_CHECK_OVERLAPS : 0),
        .fail_one_in = options.fail_one_in,
        .seed = options.seed,
    };
    return heaptap_configure(heaps[type].id, &wanted);
}

// Heaps are made on first use, so that reports do not list empty ones.
static uint32_t heap_of(unsigned type)
{
    if (heap_if_made(type))
        return heaps[type].id;

    setup_lock();
    if (!atomic_load_explicit(&heaps[type].is_made, memory_order_relaxed)) {
        heaps[type].id = heaptap_register_exact(AHeapInfo_create(HEAP_NAMES[type]));
        if (configure_heap(type) < 0) {
            setup_complain("%s: nothing is checked, as there is no memory or there are 255 heaps",
                           HEAP_NAMES[type]);
            heaps[type].id = 0;
        }
        atomic_store_explicit(&heaps[type].is_made, true, memory_order_release);
    }
    setup_unlock();
    return heaps[type].id;
}

static int set_options(const struct heaptap_checker_options *wanted)
{
    int result = 0;

    options = *wanted;
    atomic_store_explicit(&tracked, options.tracked, memory_order_relaxed);
    atomic_store_explicit(&injects_failures, options.fail_one_in != 0, memory_order_relaxed);
    atomic_store_explicit(&has_options, true, memory_order_release);

    for (unsigned type = 0; type <= TYPES; type++) {
        if (heap_if_made(type) && configure_heap(type) < 0)
            result = -ENOMEM;
        if (!(options.tracked & 1u << type))
            heaptap_clear(heap_if_made(type));
    }
    return result;
}

static void read_environment_once(void)
{
    const unsigned all = HEAPTAP_CHECKER_ALL_TYPES;

    if (atomic_load_explicit(&has_options, memory_order_acquire))
        return;
    setup_lock();
    if (!atomic_load_explicit(&has_options, memory_order_relaxed))
        set_options(&(struct heaptap_checker_options){
            .tracked = (unsigned)setup_number("HEAPTAP_MEMTRACK_TRACKED", all, all),
            .strict = (unsigned)setup_number("HEAPTAP_MEMTRACK_STRICT", all, 0),
            .fail_one_in = setup_number("HEAPTAP_MEMTRACK_FAIL_ONE_IN", UINT64_MAX, 0),
            .seed = setup_number("HEAPTAP_MEMTRACK_SEED", UINT64_MAX, 0),
        });
    setup_unlock();
}

struct call {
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

    call->site = call->file ? heaptap_frame_named(NULL, call->file, line) : 0;
    call->details = (struct heaptap_details){
        .frames = &call->site, .frame_count = call->site != 0, .caller = call->caller};
    return &call->details;
}

// Returns 0 if the call is to be ignored.
static uint32_t heap_for(struct call *call)
{
    char text[96];

    read_environment_once();
    if (call->type >= TYPES) {
        snprintf(text, sizeof text, "invalid memory type %d for %#lx", (int)call->type,
                 call->address);
        heaptap_add_finding(heap_of(GENERAL), text, describe(call));
        return 0;
    }

    bool is_tracked = atomic_load_explicit(&tracked, memory_order_relaxed) & 1u << call->type;
    return is_tracked && call->address ? heap_of(call->type) : 0;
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
    struct call call = {type, address, file, line, CALLER};
    uint32_t heap = heap_for(&call);
    int result = heap ? heaptap_report(heap, address, size, describe(&call)) : 0;

    (void)flags;
    if (result == -EINVAL || result == -ENOMEM)
        report_unrecorded(heap, &call, size, result);
}

void memtrack_free(memtrack_memtype_t type, unsigned long address, const char *file,
                   unsigned long line)
{
    struct call call = {type, address, file, line, CALLER};
    uint32_t heap = heap_for(&call);

    if (heap)
        heaptap_free(heap, address, describe(&call), NULL);
}

int heaptap_checker_configure(const struct heaptap_checker_options *wanted)
{
    if (!wanted || (wanted->tracked | wanted->strict) & ~HEAPTAP_CHECKER_ALL_TYPES)
        return -EINVAL;

    setup_lock();
    int result = set_options(wanted);
    setup_unlock();
    return result;
}

bool heaptap_checker_should_fail(void)
{
    read_environment_once();
    return atomic_load_explicit(&injects_failures, memory_order_relaxed) &&
           heaptap_should_fail(heap_of(GENERAL));
}

struct heaptap_totals heaptap_checker_totals(memtrack_memtype_t type)
{
    struct heaptap_totals totals = {0};

    if ((unsigned)type < TYPES)
        heaptap_get_totals(heap_if_made(type), HEAPTAP_ALL_TAGS, &totals);
    return totals;
}

uint64_t heaptap_checker_list_leaks(void)
{
    uint64_t count = 0;

    atomic_store_explicit(&has_listed_leaks, true, memory_order_relaxed);
    for (unsigned type = 0; type < TYPES; type++) {
        uint64_t live = heaptap_checker_totals(type).blocks;
        int listed = live ? heaptap_check_leaks(heap_if_made(type)) : 0;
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
        count += heaptap_count_findings(heap_if_made(i));
    return count;
}

// In the static library too, the priority puts it after the program's own destructors.
__attribute__((destructor(101))) static void list_leaks_at_exit(void)
{
    if (!atomic_load_explicit(&has_listed_leaks, memory_order_relaxed))
        heaptap_checker_list_leaks();
}
