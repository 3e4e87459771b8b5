#include "client/hooks/hooks.h"

#include <string.h>

#include "client/base/lock.h"
#include "client/base/pages.h"
#include "client/hooks/careful.h"
#include "client/hooks/trampoline.h"
#include "client/loader/code.h"
#include "client/loader/library.h"
#include "client/malloc/shim.h"
#include "client/malloc/wrappers.h"
#include "client/stream/channel.h"
#include "common/text.h"

enum { MOST_KEPT_HOOKS = MOST_HOOK_WORDS / 2, MOST_HEAP_NAMES = 64 };

static const uint64_t LOCK_TIMEOUT = MILLISECONDS(1000);

struct hook {
    struct careful_hook careful;
    struct hook_spec spec;
    char heap_name[HEAP_NAME_SIZE];
    struct detour detour;
    uint32_t checksum; // of the instructions that were copied
    struct code_word site, padding;
    bool is_wanted; // in this session
};

struct hook_words hook_words;

static struct hook *hooks; // every one that was ever prepared
static size_t hook_count;

// Held while hooks go in or come out. A forked child may have to go on without it.
static struct lock lock;
static bool are_in;
static struct ring_hooks outcome;

static enum hook_fault fail(enum hook_fault fault, const char *heap)
{
    if (fault > outcome.fault) {
        text_add(&TEXT_IN(outcome.heap), heap);
        outcome.fault = fault;
    }
    return fault;
}

static void publish(void)
{
    struct ring_status *status = channel_status(); // NULL if another core has the session

    if (!status)
        return;
    memcpy(status->hooks.heap, outcome.heap, sizeof outcome.heap);
    status->hooks.fault = outcome.fault;
    status->hooks.cover_malloc = outcome.cover_malloc;
}

// The program may have closed a library since.
static bool is_still_loaded(uintptr_t address)
{
    return module_find((void *)address, &(struct loaded_module){0}) && system_can_read(address);
}

static void remove_all(void)
{
    if (!are_in)
        return;
    system_set_forbidden_calls(system_forbidden_calls() | core_primary()->forbidden_calls());
    for (size_t i = hook_count; i-- > 0;)
        if (hooks[i].is_wanted && is_still_loaded(hooks[i].site.address))
            code_change(&hooks[i].site, true);
    are_in = false;
    outcome.cover_malloc = false;
}

static void on_session_change(bool is_joined)
{
    if (is_joined) {
        publish();
        return;
    }

    lock_acquire(&lock, LOCK_TIMEOUT);
    remove_all();
    outcome.fault = HOOK_FAULT_NONE;
    lock_release(&lock);
}

// A heap keeps its id from one session to the next.
static uint32_t heap_id_of(const char *name)
{
    static struct {
        char name[HEAP_NAME_SIZE];
        uint32_t id;
    } known[MOST_HEAP_NAMES];
    size_t i = 0;

    while (i < MOST_HEAP_NAMES - 1 && known[i].id && strcmp(known[i].name, name) != 0)
        i++;
    if (strcmp(known[i].name, name) != 0) {
        text_add(&TEXT_IN(known[i].name), name);
        known[i].id = core_primary()->register_heap(core_primary()->create(name), false);
    }
    return known[i].id;
}

struct reading {
    const uint8_t *start;
    uint8_t *bytes;
    size_t size;
};

static bool copy_if_code(const struct library *library, void *context)
{
    const struct reading *reading = context;

    return (library_protection(library, reading->start) == (PROT_READ | PROT_EXEC) ||
            library_protection(library, reading->start + reading->size - 1) ==
                (PROT_READ | PROT_EXEC)) &&
           memcpy(reading->bytes, reading->start, reading->size);
}

// NOLINTNEXTLINE(readability-non-const-parameter): the search writes to it
static bool read_code(const void *unused, uint64_t address, uint8_t *bytes, size_t size)
{
    (void)unused;
    return library_search(copy_if_code, &(struct reading){(const uint8_t *)address, bytes, size});
}

struct search {
    const struct hook_spec *spec;
    struct function_code function;
};

static bool find_code(const struct library *library, void *context)
{
    struct search *search = context;
    const uint8_t *start = (const uint8_t *)search->spec->address;
    uintptr_t end = search->spec->address + search->spec->size;
    size_t rest_of_page = -end % SMALLEST_PAGE;
    size_t readable = search->spec->size + DETOUR_MARGIN;

    if (library_protection(library, start) != (PROT_READ | PROT_EXEC) ||
        library_protection(library, start + search->spec->size - 1) != (PROT_READ | PROT_EXEC))
        return false;
    if (rest_of_page < DETOUR_MARGIN && !library_holds(library, start + readable - 1))
        readable = search->spec->size + rest_of_page;
    search->function = hook_function(search->spec, start, readable, read_code, NULL);
    return true;
}

// Its `bytes` are NULL if it is not in a module's code.
static struct function_code function_of(const struct hook_spec *spec)
{
    struct search search = {spec};

    library_search(find_code, &search);
    return search.function;
}

// A library that has been loaded again has lost it.
static bool has_jump_in_padding(const struct hook *hook)
{
    uint64_t word;

    memcpy(&word, (const void *)hook->padding.address, sizeof word);
    return code_word_apply(&hook->padding, true, &word);
}

// A function whose padding has our jump in it would not get the same plan again.
static const struct hook *find_earlier(const struct function_code *function)
{
    for (const struct hook *hook = hooks + hook_count; hook-- > hooks;)
        if (hook->spec.address == function->address && hook->spec.size == function->size &&
            hook->checksum == hook_checksum(function->bytes, hook->detour.end) &&
            (!hook->detour.padding || has_jump_in_padding(hook)) &&
            (!hook->detour.needs_solitude || system_has_one_thread()))
            return hook;
    return NULL;
}

static bool plan(const struct function_code *function, struct detour *detour)
{
    unsigned freedom = DETOUR_THROUGH_PADDING | (system_has_one_thread() ? DETOUR_ALONE : 0);
    const struct hook *earlier = function->bytes ? find_earlier(function) : NULL;
    const struct prologue *undone = earlier ? &earlier->detour.undone : NULL;

    if (earlier && !(undone->written & ~undone->needed & function->kept)) {
        *detour = earlier->detour;
        return true;
    }
    return function->bytes && detour_plan(function, freedom, detour) == DETOUR_POSSIBLE;
}

static struct trampoline route(const struct hook *hook)
{
    const struct hook_spec *spec = &hook->spec;

    if (spec->route == ROUTE_CAREFUL)
        return (struct trampoline){(uintptr_t)careful_enter, &hook->careful};
    if (spec->route == ROUTE_DIRECT)
        return (struct trampoline){hook_releases(spec) ? (uintptr_t)shim_own_free
                                                       : (uintptr_t)shim_own_malloc};
    return (struct trampoline){
        (uintptr_t)WRAPPERS[spec->entry - 1].function,
        .guard = spec->signature.shape == SHAPE_NEW ? (uintptr_t)call_forwarding : 0};
}

static void point_at_original(const struct hook *hook)
{
    uintptr_t original = hook->careful.original;

    if (hook->spec.route == ROUTE_WRAPPER)
        *WRAPPERS[hook->spec.entry - 1].original = (wrapped_function *)original;
    else if (hook->spec.route == ROUTE_DIRECT && !hook_releases(&hook->spec))
        next.malloc = (void *)original;
    else if (hook->spec.route == ROUTE_DIRECT)
        shim_set_next_free((void *)original);
}

static void list_word(const struct code_word *change, bool is_padding)
{
    hook_words.items[hook_words.count] = (struct hook_word){*change, is_padding};
    atomic_signal_fence(memory_order_seq_cst);
    hook_words.count++;
}

static bool make_code(struct hook *hook, const struct function_code *function)
{
    struct trampoline trampoline = route(hook);
    struct loaded_module module;

    if (!module_find(function->bytes, &module) ||
        !trampoline_make(&trampoline, &module, function, &hook->detour))
        return false;
    hook->careful.original = trampoline.original;
    if (hook->detour.padding) {
        if (!detour_padding_word(function, &hook->detour, trampoline.target, &hook->padding))
            return false;
        list_word(&hook->padding, true);
        if (!code_change(&hook->padding, false))
            return false;
    }
    if (!detour_site_word(function, &hook->detour, trampoline.target, &hook->site))
        return false;
    list_word(&hook->site, false);
    return true;
}

static bool is_same_use(const struct hook *one, const struct hook *other)
{
    return memcmp(&one->spec, &other->spec, sizeof one->spec) == 0 &&
           one->detour.site == other->detour.site && one->detour.end == other->detour.end &&
           one->careful.heap == other->careful.heap &&
           one->careful.is_never_freed == other->careful.is_never_freed;
}

static bool want(const struct hook *wanted, const struct function_code *function)
{
    struct hook *hook = (struct hook *)find_earlier(function);

    if (!hook || !is_same_use(hook, wanted)) {
        if (hook_count == MOST_KEPT_HOOKS || hook_words.count + 2 > MOST_HOOK_WORDS)
            return false;
        hook = &hooks[hook_count];
        *hook = *wanted;
        hook->checksum = hook_checksum(function->bytes, hook->detour.end);
        if (!make_code(hook, function))
            return false;
        hook_count++;
    }
    point_at_original(hook);
    hook->is_wanted = true;
    return true;
}

static enum hook_fault prepare_hook(const struct hook_list *list, const struct hook_spec *spec,
                                    const char *heap_name)
{
    bool is_malloc = spec->heap == MALLOC_HOOKS;
    struct function_code function = function_of(spec);
    struct hook hook = {.spec = *spec};

    if (!plan(&function, &hook.detour)) {
        if (function.bytes && hook_is_covered(list, spec, &function))
            return HOOK_FAULT_NONE;
        return hook_is_essential(spec) ? HOOK_FAULT_IMMOVABLE : HOOK_FAULT_INCOMPLETE;
    }

    text_add(&TEXT_IN(hook.heap_name), heap_name);
    if (spec->route == ROUTE_DIRECT && !shim_can_serve_hooks())
        hook.spec.route = ROUTE_WRAPPER;
    hook.careful = (struct careful_hook){
        .signature = spec->signature,
        .heap = is_malloc ? shim_heap : heap_id_of(heap_name),
        .heap_bit = is_malloc ? 0 : (uint16_t)(1 << spec->heap),
        .is_never_freed = !is_malloc && !hook_list_can_free(list, spec->heap),
    };
    return hook.careful.heap && want(&hook, &function) ? HOOK_FAULT_NONE : HOOK_FAULT_UNWRITABLE;
}

static void prepare_heap(const struct hook_list *list, unsigned heap, const char *name)
{
    enum hook_fault worst = HOOK_FAULT_NONE;

    for (const struct hook_spec *spec = list->specs; spec < list->specs + list->count; spec++) {
        enum hook_fault fault =
            spec->heap == heap ? prepare_hook(list, spec, name) : HOOK_FAULT_NONE;
        worst = fault > worst ? fault : worst;
    }
    if (fail(worst, name) > HOOK_FAULT_INCOMPLETE)
        for (struct hook *hook = hooks; hook < hooks + hook_count; hook++)
            hook->is_wanted &= hook->spec.heap != heap;
}

// A call that the copy of a prologue makes would return to where the processor does not expect.
static bool has_shadow_stack(void)
{
    uint64_t pointer = 0;

    __asm__ volatile("rdsspq %0" : "+r"(pointer));
    return pointer;
}

enum hook_fault hooks_prepare(const struct hook_list *list)
{
    on_session_change(false);
    for (size_t i = 0; i < hook_count; i++)
        hooks[i].is_wanted = false;
    if (list->count == 0)
        return HOOK_FAULT_NONE;
    if (!hooks) {
        hooks = pages_map(MOST_KEPT_HOOKS * sizeof *hooks);
        careful_start();
    }
    if (!hooks || has_shadow_stack())
        return fail(HOOK_FAULT_UNWRITABLE, hook_heap_name(list, list->specs[0].heap));

    for (unsigned heap = 0; heap <= MALLOC_HOOKS; heap++)
        prepare_heap(list, heap, hook_heap_name(list, heap));
    return outcome.fault;
}

// A block must not be counted before its free can be, so those that only free come first, and then
// those that reallocate.
static int turn_of(const struct hook_spec *spec)
{
    return spec->signature.shape == SHAPE_FREE ? 0 : 2 - hook_releases(spec);
}

static bool insert(int turn, const char **heap_name)
{
    for (const struct hook *hook = hooks; hook < hooks + hook_count; hook++) {
        if (!hook->is_wanted || turn_of(&hook->spec) != turn)
            continue;
        *heap_name = hook->heap_name;
        if (!is_still_loaded(hook->site.address) || !code_change(&hook->site, false))
            return false;
        outcome.cover_malloc |= hook->spec.heap == MALLOC_HOOKS;
    }
    return true;
}

enum hook_fault hooks_install(void)
{
    lock_acquire(&lock, LOCK_TIMEOUT);
    if (core_primary()->observe(on_session_change)) {
        are_in = true;
        const char *heap = "";
        if (!insert(0, &heap) || !insert(1, &heap) || !insert(2, &heap)) {
            remove_all();
            fail(HOOK_FAULT_UNWRITABLE, heap);
        }
        publish();
    }
    enum hook_fault fault = outcome.fault;
    lock_release(&lock);
    return fault;
}
