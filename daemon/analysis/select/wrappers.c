#include "daemon/analysis/select/wrappers.h"

#include <string.h>

#include "daemon/analysis/select/libraries.h"
#include "daemon/analysis/select/numbering.h"
#include "daemon/base/memory.h"

// Of more sites than this, an even selection tells as much.
enum { MOST_SITES = 20000 };

// The callers that it takes: for a function that is named like an allocator, for any that nearly
// everything passes through, and for the one that reports all of a custom heap's blocks.
enum { CALLERS_IF_NAMED = 3, CALLERS_IF_BUSY = 4, CALLERS_IF_REPORTER = 2 };
static const double NEARLY_ALL = 0.8;

// A function that allocates in more places than this, itself or through others, does work of its
// own.
enum { MOST_INNERMOST = 3, BUSY_DEPTH = 4 };

// One function in the heaps of one name.
struct candidate {
    uint32_t function, heap;
    uint32_t sites, innermost_sites;
    double bytes;
    uint32_t callers, outside_callers, innermost; // distinct functions
    uint32_t last_site;                           // plus one
};

struct heap_sum {
    const char *name;
    uint32_t sites;
    double bytes;
};

struct search {
    struct frames frames;
    ARRAY(struct candidate) candidates;
    ARRAY(struct heap_sum) heaps;
    struct numbering candidate_numbers, heap_numbers;
    struct numbering callers, outside_callers, innermost; // pairs of a candidate and a function
};

struct chain {
    uint32_t frames[WRAPPERS_DEPTH + 1]; // innermost first, without the well-known allocators
    size_t count;
};

static struct chain read_chain(struct frames *frames, uint32_t node)
{
    const struct profile_node *nodes = frames->profile->nodes.items;
    struct chain chain = {0};

    for (; node && chain.count < COUNT_OF(chain.frames); node = nodes[node].parent) {
        uint32_t count;
        const uint32_t *list = frames_of_location(frames, nodes[node].location, &count);
        while (count-- > 0 && chain.count < COUNT_OF(chain.frames))
            if (chain.count || !frames_is_allocator(frames, list[count], false))
                chain.frames[chain.count++] = list[count];
    }
    return chain;
}

static uint32_t function_at(const struct search *search, const struct chain *chain, size_t depth)
{
    return search->frames.frames.items[chain->frames[depth]].function;
}

static bool is_named_like_allocator(const struct frames *frames, uint32_t frame)
{
    const char *name = frames_function(frames, frame)->short_name;

    return strcasestr(name, "alloc") || strcasestr(name, "memalign") || strcasestr(name, "strdup");
}

// How many of the innermost frames are named like allocators. Those with no name may be among them.
static size_t named_length(const struct frames *frames, const struct chain *chain)
{
    size_t length = 0;

    for (size_t depth = 0; depth + 1 < chain->count && depth < length + 3; depth++) {
        if (is_named_like_allocator(frames, chain->frames[depth]))
            length = depth + 1;
        else if (!strstr(frames_function(frames, chain->frames[depth])->name, "+0x"))
            break;
    }
    return length;
}

static bool is_new_pair(struct numbering *pairs, uint32_t first, uint32_t second)
{
    size_t known = pairs->keys.count;
    return numbering_of_pair(pairs, first, second) == known;
}

// What reaches the allocator through a library, as a container does, is no wrapper.
static void add_site(struct search *search, uint32_t index)
{
    const struct profile *profile = search->frames.profile;
    const struct profile_site *site = &profile->sites.items[index];
    uint32_t heap_name = profile->heaps.items[site->heap].name;
    uint32_t heap = numbering_of(&search->heap_numbers, heap_name);
    struct heap_sum *sum = numbered_item(&search->heaps, heap);
    double bytes = site->totals->allocated.bytes + site->totals->live.bytes;
    struct chain chain = read_chain(&search->frames, site->node);
    size_t named = named_length(&search->frames, &chain);

    *sum = (struct heap_sum){profile_text(profile, heap_name), sum->sites + 1, sum->bytes + bytes};
    for (size_t depth = 0; depth + 1 < chain.count && (depth < named || depth < BUSY_DEPTH);
         depth++) {
        if (frames_kind(&search->frames, chain.frames[depth]) != FRAME_NATIVE ||
            (depth >= named &&
             library_of_frame(&search->frames, chain.frames[depth]).owner != CODE_OWN))
            break;

        uint32_t function = function_at(search, &chain, depth);
        uint32_t caller = function_at(search, &chain, depth + 1);
        uint32_t number = numbering_of_pair(&search->candidate_numbers, heap, function);
        struct candidate *candidate = numbered_item(&search->candidates, number);
        if (candidate->last_site != index + 1) {
            candidate->sites++;
            candidate->bytes += bytes;
        }
        candidate->function = function;
        candidate->heap = heap;
        candidate->last_site = index + 1;
        candidate->innermost_sites += depth == 0;
        candidate->callers += caller != function && is_new_pair(&search->callers, number, caller);
        candidate->innermost +=
            is_new_pair(&search->innermost, number, function_at(search, &chain, 0));
        if (depth < named)
            candidate->outside_callers +=
                is_new_pair(&search->outside_callers, number, function_at(search, &chain, named));
    }
}

static bool is_wrapper(const struct search *search, const struct candidate *candidate)
{
    const struct heap_sum *heap = &search->heaps.items[candidate->heap];
    bool is_busy =
        candidate->bytes > NEARLY_ALL * heap->bytes || candidate->sites > NEARLY_ALL * heap->sites;

    return candidate->outside_callers >= CALLERS_IF_NAMED ||
           (is_busy && candidate->callers >= CALLERS_IF_BUSY &&
            candidate->innermost <= MOST_INNERMOST) ||
           (!heap_is_mallocs(heap->name) && candidate->innermost_sites == heap->sites &&
            candidate->callers >= CALLERS_IF_REPORTER);
}

void wrappers_find(struct wrappers *wrappers, const struct profile *profile)
{
    struct search search = {0};
    uint32_t stride = (uint32_t)(profile->sites.count / MOST_SITES) | 1;

    if (wrappers->are_found)
        return;
    wrappers->are_found = true;
    frames_init(&search.frames, profile, NULL);
    for (uint32_t site = 0; site < profile->sites.count; site += stride)
        add_site(&search, site);
    array_for_each (candidate, &search.candidates)
        if (is_wrapper(&search, candidate))
            *array_push(&wrappers->names) =
                memory_copy_text(search.frames.functions.items[candidate->function].name);

    frames_free(&search.frames);
    array_free(&search.candidates);
    array_free(&search.heaps);
    struct numbering *numberings[] = {&search.candidate_numbers, &search.heap_numbers,
                                      &search.callers, &search.outside_callers, &search.innermost};
    for (size_t i = 0; i < COUNT_OF(numberings); i++)
        numbering_free(numberings[i]);
}

void wrappers_free(struct wrappers *wrappers)
{
    array_for_each (name, &wrappers->names)
        free(*name);
    array_free(&wrappers->names);
}

bool wrappers_include(const struct wrappers *wrappers, const char *function)
{
    array_for_each (name, &wrappers->names)
        if (strcmp(*name, function) == 0)
            return true;
    return false;
}
