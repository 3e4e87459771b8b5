// An empty bin points at itself, and an arena's last bin is never used, so that is what the search
// looks for. `next` then tells the last bin from other empty ones: it leads back to the start of
// the arena, or to an arena just inside a heap.
#include "daemon/inspect/glibc/arenas.h"

#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>

#include "daemon/base/memory.h"

enum {
    MOST_BYTES_SEARCHED = 16 << 20,
    MOST_MAIN_ARENAS = 17, // one for each namespace of dlmopen(), and a static program's own
    SMALLEST_HEAP_ALIGNMENT = 1 << 18,
};

// Arenas are tested for these in this order.
static const uint64_t TOP_OFFSETS[] = {TOP_AFTER_FASTBINS, TOP_WITHOUT_FASTBINS};

// A copy of part of a module's data.
struct data {
    uint64_t start, size;
    uint8_t *bytes;
};

struct search {
    struct space *space;
    arena_list *arenas;
    uint64_t threads_top_offset; // or 0, if no thread has an arena
    uint64_t bytes_left;
    unsigned found;
    bool has_break;
};

static bool has_empty_last_bin(const struct arena_tail *tail, uint64_t address)
{
    uint64_t bin = address + offsetof(struct arena_tail, bins[BINS - 1]) - CHUNK_HEADER;

    return tail->bins[BINS - 1].forward == bin && tail->bins[BINS - 1].back == bin;
}

static bool is_arena_tail(const struct arena_tail *tail, uint64_t address)
{
    return has_empty_last_bin(tail, address) && tail->top && tail->attached_threads <= UINT32_MAX &&
           tail->system_bytes >> 46 == 0;
}

bool arena_read(struct space *space, uint64_t address, struct arena *arena)
{
    struct arena_tail tail;

    for (size_t i = 0; i < COUNT_OF(TOP_OFFSETS); i++) {
        uint64_t at = address + TOP_OFFSETS[i];
        if (space_read(space, at, &tail, sizeof tail) && is_arena_tail(&tail, at) &&
            tail.system_bytes % (uint64_t)getpagesize() == 0) {
            *arena = (struct arena){.address = address, .tail = at, .top = tail.top};
            return true;
        }
    }
    return false;
}

// 0 if this is not a main arena, or its layout cannot be told.
static uint64_t find_top_offset(const struct search *search, const struct arena_tail *tail,
                                uint64_t address)
{
    uint64_t into_heap = tail->next % SMALLEST_HEAP_ALIGNMENT;

    for (size_t i = 0; i < COUNT_OF(TOP_OFFSETS); i++)
        if (tail->next == address - TOP_OFFSETS[i])
            return TOP_OFFSETS[i];
    if (into_heap == sizeof(struct heap_info) || into_heap == sizeof(struct heap_info) + 16)
        return search->threads_top_offset;
    return 0;
}

// The break is kept on a page boundary, so the heap's start is known to within whole pages.
static bool are_parameters(const struct search *search, const struct parameters *parameters,
                           const struct arena *arena)
{
    uint64_t base = parameters->sbrk_base;

    if (parameters->tcache_bins - 1 >= TCACHE_MOST_BINS || parameters->tcache_fill > UINT16_MAX ||
        parameters->tcache_largest > 8 << 20 ||
        (parameters->mapped_bytes | parameters->most_mapped_bytes) % CHUNK_ALIGNMENT ||
        !maps_find(space_mappings(search->space), base))
        return false;
    return arena->is_scattered || ((base + arena->system_bytes) % (uint64_t)getpagesize() == 0 &&
                                   arena->top - base < arena->system_bytes);
}

// The same file defines them and the arena, so the nearest match is the one.
static bool find_parameters(const struct search *search, const struct data *data,
                            struct arena *arena)
{
    uint64_t nearest = UINT64_MAX;

    for (uint64_t offset = 0; offset + sizeof(struct parameters) <= data->size; offset += WORD) {
        const struct parameters *parameters = (const void *)(data->bytes + offset);
        uint64_t at = data->start + offset;
        uint64_t distance = at < arena->address ? arena->address - at : at - arena->address;
        if (distance < nearest && are_parameters(search, parameters, arena)) {
            nearest = distance;
            arena->sbrk_base = parameters->sbrk_base;
            arena->mapped_bytes = parameters->mapped_bytes;
        }
    }
    return nearest != UINT64_MAX;
}

static bool add_main_arena(struct search *search, const struct data *data, uint64_t offset)
{
    const struct arena_tail *tail = (const void *)(data->bytes + offset);
    uint64_t address = data->start + offset;
    uint32_t flags;

    if (!is_arena_tail(tail, address))
        return false;
    uint64_t top_offset = find_top_offset(search, tail, address);
    if (!top_offset || top_offset > offset)
        return false;
    memcpy(&flags, data->bytes + offset - top_offset + ARENA_FLAGS_OFFSET, sizeof flags);

    struct arena arena = {
        .address = address - top_offset,
        .tail = address,
        .top = tail->top,
        .is_main = true,
        .system_bytes = tail->system_bytes,
        .is_scattered = tail->system_bytes && flags & NONCONTIGUOUS,
    };
    search->found++;
    if (arena.system_bytes && !find_parameters(search, data, &arena))
        return true;
    search->has_break |= arena.system_bytes && !arena.is_scattered;
    *array_push(search->arenas) = arena;
    return true;
}

// It goes downwards, so as to meet an arena's last bin before its other empty ones.
static void search_mapping(struct search *search, const struct mapping *mapping)
{
    struct data data = {mapping->start, mapping->end - mapping->start};

    if (data.size > search->bytes_left || search->found >= MOST_MAIN_ARENAS)
        return;
    search->bytes_left -= data.size;
    data.bytes = memory_resize(NULL, data.size, 1);
    space_read(search->space, data.start, data.bytes, data.size);

    for (uint64_t end = data.size; end >= sizeof(struct arena_tail); end -= WORD)
        if (add_main_arena(search, &data, end - sizeof(struct arena_tail)))
            break;
    free(data.bytes);
}

static bool is_module_data(const struct mapping *mapping)
{
    return mapping->inode && !mapping->is_shared && mapping->protection & PROT_WRITE;
}

static bool is_c_library(const struct mapping *mapping)
{
    return strstr(mapping->name, "/libc.so") || strstr(mapping->name, "/libc-2.");
}

void arenas_find_main(struct space *space, arena_list *arenas)
{
    struct search search = {space, arenas, .bytes_left = MOST_BYTES_SEARCHED};
    bool has_library = false, uses_break = false;

    if (arenas->count)
        search.threads_top_offset = arenas->items[0].tail - arenas->items[0].address;
    array_for_each (mapping, space_mappings(space)) {
        uses_break |= strcmp(mapping->name, "[heap]") == 0;
        if (is_module_data(mapping) && is_c_library(mapping)) {
            has_library = true;
            search_mapping(&search, mapping);
        }
    }

    // A static program, which may also have loaded the shared library to look up a name.
    array_for_each (mapping, space_mappings(space))
        if ((!has_library || uses_break) && !search.has_break && is_module_data(mapping) &&
            !is_c_library(mapping))
            search_mapping(&search, mapping);
}
