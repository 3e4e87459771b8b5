#include "client/loader/module_list.h"

#include <pthread.h>
#include <string.h>
#include <sys/auxv.h>

#include "client/base/system.h"
#include "client/loader/library.h"

// These glibcs will not change, but distributions have added fields to them. So the private ones
// are found by their values, among so many words of an entry.
enum { SEARCHED_WORDS = 128, MOST_TRIES = 16 };

enum { SEGMENTS_AT_ONCE = 8, KEPT_ANSWERS = 128 };

// How `_rtld_global` starts.
struct first_namespace {
    const struct link_map *first;
    _Atomic unsigned count;
};

// From `l_phdr` on.
struct program_headers {
    const ElfW(Phdr) * items;
    uintptr_t entry;
    ElfW(Half) count;
};

struct layout {
    size_t headers_word, range_word; // in an entry
    const struct first_namespace *namespace;
    const pthread_mutex_t *load_lock;
    const _Atomic uint64_t *additions;
};

enum knowledge { LAYOUT_NOT_SOUGHT, LAYOUT_KNOWN, LAYOUT_FOREIGN };

// Threads that find it at once find the same. It is released by `knowledge`.
static struct layout layout;
static _Atomic enum knowledge knowledge;

static bool find_fields(const struct link_map *libc)
{
    const ElfW(Ehdr) *header = (const void *)libc->l_addr;
    const ElfW(Phdr) *segments = (const void *)(libc->l_addr + header->e_phoff);
    const uintptr_t *words = (const uintptr_t *)libc;
    uintptr_t end = 0;

    for (size_t i = 0; i < header->e_phnum; i++)
        if (segments[i].p_type == PT_LOAD)
            end = libc->l_addr + segments[i].p_vaddr + segments[i].p_memsz;
    for (size_t i = sizeof *libc / sizeof *words; i < SEARCHED_WORDS; i++) {
        if (words[i] == (uintptr_t)segments)
            layout.headers_word = i;
        if (words[i] == libc->l_addr && words[i + 1] == end) {
            layout.range_word = i;
            return layout.headers_word != 0;
        }
    }
    return false;
}

static bool is_recursive(const pthread_mutex_t *mutex)
{
    return mutex->__data.__kind == PTHREAD_MUTEX_RECURSIVE;
}

// The loader's locks are the only recursive mutexes in a row, and its count of additions follows.
static bool find_counts(const struct link_map *loader)
{
    struct library library = library_of(loader);
    const ElfW(Sym) *symbol = library_find(&library, "_rtld_global");
    const uintptr_t start = symbol ? library.base + symbol->st_value : 0;

    for (uintptr_t at = start;
         symbol && at + 4 * sizeof(pthread_mutex_t) <= start + symbol->st_size;
         at += sizeof(uintptr_t)) {
        const pthread_mutex_t *locks = (const void *)at;
        if (!is_recursive(&locks[0]) || !is_recursive(&locks[1]))
            continue;
        layout.namespace = (const void *)start;
        layout.load_lock = locks;
        layout.additions = (const void *)&locks[is_recursive(&locks[2]) ? 3 : 2];
        return layout.namespace->first == _r_debug.r_map;
    }
    return false;
}

// The C library and the loader come before anything that can be unloaded.
static bool find_layout(void)
{
    bool has_fields = false;
    bool has_counts = false;

    for (const struct link_map *map = _r_debug.r_map; map && !(has_fields && has_counts);
         map = map->l_next) {
        struct library library = library_of(map);
        if (map->l_addr && map->l_addr == _r_debug.r_ldbase)
            has_counts = find_counts(map);
        else if (map->l_addr && library_find(&library, "gnu_get_libc_version"))
            has_fields = find_fields(map);
    }
    return has_fields && has_counts;
}

// A search that fails reads every module, which is safe only at start-up. So it is not repeated.
static bool know_layout(void)
{
    enum knowledge known = atomic_load_explicit(&knowledge, memory_order_acquire);

    if (unlikely(known == LAYOUT_NOT_SOUGHT) && _r_debug.r_map) {
        known = find_layout() ? LAYOUT_KNOWN : LAYOUT_FOREIGN;
        atomic_store_explicit(&knowledge, known, memory_order_release);
    }
    return known == LAYOUT_KNOWN;
}

// It rises with each addition and each removal. What was read before it is ordered before it.
// The additions are read last, or one that came between the two reads would hide a removal.
static uint64_t count_changes(void)
{
    atomic_thread_fence(memory_order_acquire);
    unsigned count = atomic_load_explicit(&layout.namespace->count, memory_order_acquire);

    return 2 * atomic_load_explicit(layout.additions, memory_order_acquire) - count;
}

// Where a search stands in the list.
struct cursor {
    const struct link_map *map;
    bool may_be_freed;
};

static bool fetch(const struct cursor *at, void *copy, const void *address, size_t size)
{
    if (at->may_be_freed)
        return system_copy(copy, address, size);
    memcpy(copy, address, size);
    return true;
}

// dlclose() unmaps a module before it takes it off the list. A signal handler that comes between
// the two sees the entry, and a child that was forked then keeps it.
static bool is_unmapped(struct program_headers headers)
{
    return __atomic_load_n(&_r_debug.r_state, __ATOMIC_ACQUIRE) == RT_DELETE &&
           !system_can_read((uintptr_t)headers.items);
}

// The kernel leaves a hole where the executable or the loader has a gap, and other modules may lie
// in it. So there the module is cut down to the piece that holds the address. False if none does.
static bool describe(const struct cursor *at, struct loaded_module *module, uintptr_t bias,
                     const void *address)
{
    const uintptr_t page_mask = getauxval(AT_PAGESZ) - 1;
    struct loaded_module piece = {0};
    struct program_headers headers;
    ElfW(Phdr) segments[SEGMENTS_AT_ONCE];

    if (!fetch(at, &headers, (const uintptr_t *)at->map + layout.headers_word, sizeof headers) ||
        is_unmapped(headers))
        return false;
    for (size_t i = 0; i < headers.count; i++) {
        size_t count = headers.count - i < SEGMENTS_AT_ONCE ? headers.count - i : SEGMENTS_AT_ONCE;
        if (i % SEGMENTS_AT_ONCE == 0 &&
            !fetch(at, segments, headers.items + i, count * sizeof *segments))
            return false;

        const ElfW(Phdr) *segment = &segments[i % SEGMENTS_AT_ONCE];
        uintptr_t start = (bias + segment->p_vaddr) & ~page_mask;
        if (segment->p_type == PT_GNU_EH_FRAME)
            module->unwind_table = (const void *)(bias + segment->p_vaddr);
        if (segment->p_type != PT_LOAD || (start > piece.end && module_holds(&piece, address)))
            continue;
        piece.start = start > piece.end ? start : piece.start;
        piece.end = (bias + segment->p_vaddr + segment->p_memsz + page_mask) & ~page_mask;
    }
    if (at->map == _r_debug.r_map || bias == _r_debug.r_ldbase) {
        module->start = piece.start;
        module->end = piece.end;
    }
    return module_holds(&piece, address);
}

// Shrinks a range of addresses that no module has, so that it leaves this one out.
static void leave_out(struct loaded_module *gap, const struct loaded_module *module,
                      uintptr_t address)
{
    if (module_holds(module, (const void *)address))
        *gap = (struct loaded_module){address, address + 1};
    else if (module->end <= address && module->end > gap->start)
        gap->start = module->end;
    else if (module->start > address && module->start < gap->end)
        gap->end = module->start;
}

// Sets `answer` to the module, or else to the gap around the address, which has no `map`. False if
// the list could not be read, or did not stay at `changes`.
static bool search(const void *address, const struct link_map *last_permanent, uint64_t changes,
                   struct loaded_module *answer)
{
    *answer = (struct loaded_module){0, UINTPTR_MAX};
    for (struct cursor at = {_r_debug.r_map}; at.map;) {
        struct link_map entry;
        uintptr_t range[2];
        if (!fetch(&at, &entry, at.map, sizeof entry) ||
            !fetch(&at, range, (const uintptr_t *)at.map + layout.range_word, sizeof range) ||
            count_changes() != changes)
            return false;

        struct loaded_module module = {range[0], range[1], NULL, at.map};
        if (module_holds(&module, address) && describe(&at, &module, entry.l_addr, address)) {
            *answer = module;
            break;
        }
        leave_out(answer, &module, (uintptr_t)address);
        if (last_permanent ? at.map == last_permanent : entry.l_addr == _r_debug.r_ldbase)
            at.may_be_freed = !system_has_one_thread();
        at.map = entry.l_next;
    }
    return count_changes() == changes;
}

// ---- Answers that are kept ---------------------------------------------------------------------

// A search takes system calls, so its answer is kept. `stamp` is the count of changes for which it
// holds, or BEING_WRITTEN. All of these atomics are sequentially consistent.
#define BEING_WRITTEN UINT64_MAX

static struct kept_answer {
    _Atomic uint64_t stamp;
    _Atomic uintptr_t start, end, unwind_table, map;
    _Atomic uint32_t writes; // raised before the answer changes
} kept[KEPT_ANSWERS];
static _Atomic uint32_t answers_kept;

static bool recall(const void *address, uint64_t changes, struct loaded_module *answer)
{
    for (const struct kept_answer *at = kept; at < kept + KEPT_ANSWERS; at++) {
        uint32_t writes = at->writes;
        if (at->stamp != changes)
            continue;
        *answer = (struct loaded_module){at->start, at->end, (const void *)at->unwind_table,
                                         (const void *)at->map};
        if (module_holds(answer, address) && at->writes == writes)
            return true;
    }
    return false;
}

// A place whose writer never finishes stays unused.
static void keep(const struct loaded_module *answer, uint64_t changes)
{
    struct kept_answer *at = &kept[answers_kept++ % KEPT_ANSWERS];

    if (atomic_exchange(&at->stamp, BEING_WRITTEN) == BEING_WRITTEN)
        return;
    at->writes++;
    at->start = answer->start;
    at->end = answer->end;
    at->unwind_table = (uintptr_t)answer->unwind_table;
    at->map = (uintptr_t)answer->map;
    at->stamp = changes;
}

// While the loader is at work, its counts lag behind the list, and can repeat an earlier value.
static bool is_settled(uint64_t changes)
{
    return __atomic_load_n(&_r_debug.r_state, __ATOMIC_ACQUIRE) == RT_CONSISTENT &&
           count_changes() == changes;
}

bool module_list_find(const void *address, const struct link_map *last_permanent,
                      struct loaded_module *module)
{
    struct loaded_module answer;

    for (int tries = 0; tries < MOST_TRIES && know_layout(); tries++) {
        uint64_t changes = count_changes();
        bool was_settled = is_settled(changes);
        if (!was_settled || !recall(address, changes, &answer)) {
            if (!search(address, last_permanent, changes, &answer)) {
                if (was_settled && is_settled(changes))
                    return false;
                continue;
            }
            if (was_settled && is_settled(changes))
                keep(&answer, changes);
        }
        if (answer.map)
            *module = answer;
        return answer.map != NULL;
    }
    return false;
}

// In a program with no libpthread, the lock has no owner.
bool module_list_is_changing(void)
{
    int owner =
        know_layout() ? __atomic_load_n(&layout.load_lock->__data.__owner, __ATOMIC_ACQUIRE) : 0;

    return owner && owner != system_call(SYS_gettid);
}
