#include "client/unwind/rule_cache.h"

#include <string.h>

#include "client/base/pages.h"
#include "client/loader/library.h"
#include "client/stream/journal.h"
#include "client/unwind/unwinder.h"

enum { FIRST_ENTRIES = 2048 };

// No walk goes on from this key, which is no address.
#define UNUSED_FRAME             \
    {                            \
        UINT64_MAX, 0,           \
        {                        \
            .kind = RULE_COMPLEX \
        }                        \
    }

static struct {
    uint64_t mask;
    _Alignas(sizeof(struct frame)) struct frame entries[2];
} empty_table = {POSITION_STEP, {UNUSED_FRAME}};

struct rule_cache *_Atomic rule_cache = (struct rule_cache *)&empty_table;

static uint32_t count;

static uint64_t key_of(uintptr_t return_address, const struct module *module)
{
    uint64_t tag = module->is_permanent ? 0 : module->number + 1;
    return return_address | tag << KEY_ADDRESS_BITS;
}

static const struct frame *place(struct rule_cache *table, uint64_t key, uint32_t number,
                                 struct rule rule)
{
    uint64_t position = rule_cache_position(key);

    while (atomic_load_explicit(&rule_cache_at(table, table->mask, position)->key,
                                memory_order_relaxed))
        position += POSITION_STEP;

    struct frame *frame = rule_cache_at(table, table->mask, position);
    frame->number = number;
    frame->rule = rule;
    atomic_store_explicit(&frame->key, rule.kind == RULE_PLAIN ? key : key | KEY_NOT_PLAIN,
                          memory_order_release);
    return frame;
}

// Returns a table that is at most a third full with one more frame, or NULL.
static struct rule_cache *table_with_room(void)
{
    struct rule_cache *old = atomic_load_explicit(&rule_cache, memory_order_relaxed);
    uint64_t old_entries = old->mask / POSITION_STEP + 1;

    if (3 * ((uint64_t)count + 1) < old_entries)
        return old;

    uint64_t entries = count ? 4 * old_entries : FIRST_ENTRIES;
    struct rule_cache *table = pages_map(sizeof *table + entries * sizeof(struct frame));
    if (!table)
        return NULL;

    table->mask = (entries - 1) * POSITION_STEP;
    table->entries[0] = (struct frame)UNUSED_FRAME;
    for (const struct frame *frame = &old->entries[1]; frame < &old->entries[old_entries];
         frame++) {
        uint64_t key = atomic_load_explicit(&frame->key, memory_order_relaxed);
        if (key)
            place(table, key & ~KEY_NOT_PLAIN, frame->number, frame->rule);
    }
    atomic_store_explicit(&rule_cache, table, memory_order_release);
    return table;
}

// Returns the frame's number, or 0.
static uint32_t announce(const struct module *module, uintptr_t address)
{
    const char *symbol = module->is_deleted ? library_function_at(address) : NULL;
    size_t length = symbol && strlen(symbol) < MAX_SYMBOL_SIZE ? strlen(symbol) : 0;
    struct record_frame *record = journal_reserve(JOURNAL_FRAMES, sizeof *record + length);

    if (!record)
        return 0;
    record->header = record_header_for(RECORD_FRAME, sizeof *record + length);
    if (length)
        memcpy(record->symbol, symbol, length);
    record->module = module->number;
    record->address = address;
    return journal_commit(JOURNAL_FRAMES, &record->header);
}

const struct frame *rule_cache_learn(uintptr_t return_address)
{
    uintptr_t address = return_address - 1;

    const struct module *module = return_address >> KEY_ADDRESS_BITS ? NULL : modules_add(address);
    if (!module)
        return NULL;
    const struct frame *known =
        rule_cache_look_up(rule_cache_current(), key_of(return_address, module));
    if (known)
        return known;

    if (module == &GENERATED_CODE && !system_can_read(address))
        return NULL;
    struct rule_cache *table = table_with_room();
    if (!table)
        return NULL;

    struct rule rule = {.kind = RULE_COMPLEX};
#ifdef HEAPTAP_CACHED_UNWINDER
    rule = rule_learn(address);
#endif
    // No call precedes the address to which a signal handler or a fiber returns.
    bool is_fiber_entry = unwinder_is_fiber_entry(return_address);
    if (is_fiber_entry)
        rule.kind = RULE_OUTERMOST;
    uint32_t number =
        announce(module, is_fiber_entry || rule.kind == RULE_SIGNAL ? return_address : address);
    if (!number)
        return NULL;
    count++;
    return place(table, key_of(return_address, module), number, rule);
}

struct learn_request {
    uintptr_t return_address;
    const struct frame *frame;
};

static void learn_job(void *argument)
{
    struct learn_request *request = argument;
    request->frame = rule_cache_learn(request->return_address);
}

const struct frame *rule_cache_recall(uintptr_t return_address, const struct module **module)
{
    uintptr_t address = return_address - 1;

    if (return_address >> KEY_ADDRESS_BITS)
        return NULL;
    if (!*module || address < (*module)->start || address >= (*module)->end)
        *module = modules_find(address);
    return *module ? rule_cache_look_up(rule_cache_current(), key_of(return_address, *module))
                   : NULL;
}

const struct frame *rule_cache_find(uintptr_t return_address, const struct module **module)
{
    struct learn_request request = {return_address, rule_cache_recall(return_address, module)};

    if (!request.frame && return_address >> KEY_ADDRESS_BITS == 0)
        unwinder_run(learn_job, &request);
    return request.frame;
}
