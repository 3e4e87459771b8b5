#include "common/survey.h"

#include <string.h>

#include "common/text.h"

#define TAKES_BLOCK(shape) ((shape) >= SHAPE_FREE)

const struct entry_point ENTRY_POINTS[] = {
#define ENTRY(shape, name, size, count) \
    {#name, {SHAPE_##shape, size, count, TAKES_BLOCK(SHAPE_##shape)}},
#include "common/entry_points.h"
#undef ENTRY
};
const size_t ENTRY_POINT_COUNT = sizeof ENTRY_POINTS / sizeof *ENTRY_POINTS;

// How the symbols of an allocator begin, when it is built to stand beside the C library's.
static const struct prefix {
    const char *text, *heap;
    bool is_in_name; // as entry_points.h has it
} PREFIXES[] = {
    {"je_", "jemalloc"},
    {"_rjem_", "jemalloc"},
    {"mi_", "mimalloc", true},
    {"tc_", "tcmalloc", true},
};

// A large executable has a million symbols, so most are turned away after a few letters.
static unsigned filter_bit(const char *name)
{
    unsigned hash = 0;

    for (int i = 0; i < 8 && name[i]; i++)
        hash = hash * 37 + (unsigned char)name[i];
    return hash % (64 * 64);
}

static void add(struct hook_list *list, size_t row, const struct definition *definition,
                enum hook_route route, int heap)
{
    if (heap < 0 || list->count == MOST_HOOKS || hook_list_find(list, definition->address))
        return;
    list->specs[list->count++] = (struct hook_spec){
        .address = definition->address,
        .size = (uint32_t)definition->size,
        .signature = ENTRY_POINTS[row].signature,
        .route = (uint8_t)route,
        .heap = (uint8_t)heap,
        .entry = (uint16_t)(row + 1),
    };
}

void survey_exports(struct survey *survey, definition_finder *find, void *context)
{
    struct definition allocator;
    struct definition found;

    for (size_t row = 0; row < ENTRY_POINT_COUNT; row++) {
        unsigned bit = filter_bit(ENTRY_POINTS[row].name);
        survey->name_filter[bit / 64] |= UINT64_C(1) << bit % 64;
    }
    if (!find(context, NULL, "malloc", &allocator))
        return;
    survey->executable_has_malloc = allocator.is_in_executable;

    // The malloc of these two never calls another of their entry points.
    bool is_flat = allocator.is_in_glibc || find(context, allocator.module, "mallocx", &found);
    for (size_t row = 0; row < (allocator.is_in_glibc ? STANDARD_ENTRIES : ENTRY_POINT_COUNT);
         row++) {
        if (!find(context, row < STANDARD_ENTRIES ? NULL : allocator.module, ENTRY_POINTS[row].name,
                  &found) ||
            found.is_redirected || (found.is_behind_shim && row < FAMILY_ENTRIES))
            continue;

        enum hook_route route = is_flat && row <= ENTRY_FREE ? ROUTE_DIRECT : ROUTE_WRAPPER;
        add(survey->list, row, &found, found.is_in_executable ? ROUTE_CAREFUL : route,
            MALLOC_HOOKS);
    }
}

#define PYTHONS_MIMALLOC "_PyMem_MiMalloc"

static const struct prefix *find_prefix(const char *name)
{
    for (size_t i = 0; i < sizeof PREFIXES / sizeof *PREFIXES; i++)
        if (name[0] == PREFIXES[i].text[0] && name[1] == PREFIXES[i].text[1] &&
            strncmp(name, PREFIXES[i].text, strlen(PREFIXES[i].text)) == 0)
            return &PREFIXES[i];
    return NULL;
}

void survey_symbol(struct survey *survey, const char *name, uint64_t address, uint64_t size)
{
    const struct prefix *prefix = find_prefix(name);

    // CPython has a copy for its own objects, which it takes by functions that are no entry points.
    if (name[0] == '_' && name[1] == 'P' &&
        strncmp(name, PYTHONS_MIMALLOC, strlen(PYTHONS_MIMALLOC)) == 0)
        survey->has_pythons_mimalloc = true;
    if (!prefix && !survey->executable_has_malloc)
        return;
    if (prefix && !prefix->is_in_name)
        name += strlen(prefix->text);
    unsigned bit = filter_bit(name);
    if (!(survey->name_filter[bit / 64] >> bit % 64 & 1))
        return;

    for (size_t row = 0; row < ENTRY_POINT_COUNT; row++)
        if (text_equals(ENTRY_POINTS[row].name, name))
            add(survey->list, row, &(struct definition){address, size}, ROUTE_CAREFUL,
                survey->executable_has_malloc ? MALLOC_HOOKS
                                              : hook_list_heap(survey->list, prefix->heap));
}

void survey_finish(struct survey *survey)
{
    struct hook_list *list = survey->list;
    uint32_t kept = 0;
    unsigned dropped = 0;

    for (unsigned heap = 0; heap < list->heap_count; heap++)
        if (!hook_list_can_free(list, heap) ||
            (survey->has_pythons_mimalloc && text_equals(list->heaps[heap], "mimalloc")))
            dropped |= 1U << heap;
    for (uint32_t i = 0; i < list->count; i++)
        if (!list->specs[i].entry || !(dropped >> list->specs[i].heap & 1))
            list->specs[kept++] = list->specs[i];
    list->count = kept;
}
