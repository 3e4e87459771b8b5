#include "client/loader/module_list.h"

#include <pthread.h>
#include <sys/auxv.h>

#include "client/base/system.h"
#include "client/loader/library.h"

// These glibcs will not change, but distributions have added fields to them. So the private ones
// are found by their values, among so many words of an entry.
enum { SEARCHED_WORDS = 128, MOST_TRIES = 16 };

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

// dlclose() unmaps a module before it takes it off the list. A child that was forked between the
// two keeps the entry.
static bool is_unmapped(struct program_headers headers)
{
    return __atomic_load_n(&_r_debug.r_state, __ATOMIC_ACQUIRE) == RT_DELETE &&
           !system_can_read((uintptr_t)headers.items);
}

// The kernel leaves a hole where the executable or the loader has a gap, and other modules may lie
// in it. So there the module is cut down to the piece that holds the address. False if none does.
static bool describe(struct loaded_module *module, uintptr_t bias, struct program_headers headers,
                     const void *address)
{
    const uintptr_t page_mask = getauxval(AT_PAGESZ) - 1;
    const bool may_have_holes = module->map == _r_debug.r_map || bias == _r_debug.r_ldbase;
    struct loaded_module piece = {0};

    for (const ElfW(Phdr) *segment = headers.items; segment < headers.items + headers.count;
         segment++) {
        uintptr_t start = (bias + segment->p_vaddr) & ~page_mask;
        if (segment->p_type == PT_GNU_EH_FRAME)
            module->unwind_table = (const void *)(bias + segment->p_vaddr);
        if (segment->p_type != PT_LOAD || (start > piece.end && module_holds(&piece, address)))
            continue;
        piece.start = start > piece.end ? start : piece.start;
        piece.end = (bias + segment->p_vaddr + segment->p_memsz + page_mask) & ~page_mask;
    }
    if (may_have_holes) {
        module->start = piece.start;
        module->end = piece.end;
    }
    return module_holds(module, address);
}

// Returns false if the list changed. Nothing that was read of an entry is used before that is
// known.
static bool search(const void *address, struct loaded_module *module)
{
    const uint64_t changes = count_changes();

    for (const struct link_map *map = _r_debug.r_map; map;) {
        const uintptr_t *words = (const uintptr_t *)map;
        const struct program_headers headers =
            *(const struct program_headers *)&words[layout.headers_word];
        const uintptr_t bias = map->l_addr;

        *module = (struct loaded_module){words[layout.range_word], words[layout.range_word + 1],
                                         NULL, map};
        map = map->l_next;
        if (count_changes() != changes)
            return false;
        if (module_holds(module, address) && !is_unmapped(headers) &&
            describe(module, bias, headers, address))
            return true;
    }
    module->map = NULL;
    return true;
}

bool module_list_find(const void *address, struct loaded_module *module)
{
    struct loaded_module found;

    for (int tries = 0; tries < MOST_TRIES && know_layout(); tries++) {
        if (!search(address, &found))
            continue;
        if (found.map)
            *module = found;
        return found.map != NULL;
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
