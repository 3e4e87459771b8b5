#include "daemon/inspect/shares.h"

#include <math.h>
#include <sys/mman.h>

#include "common/record.h"
#include "daemon/base/memory.h"
#include "daemon/inspect/glibc/layout.h"

// Where the pages of an unknown allocator are looked at together, in intervals and at least.
enum { WINDOW_INTERVALS = 16, SMALLEST_WINDOW = 64 << 10 };

// A block that stands for no more than this could hardly have been missed.
static const double SURE = 1.01;

static const char HEADERS[] = "headers and rounding";

// What to call the bytes of a total that the samples do not explain.
struct rest {
    uint8_t part;
    const char *label;
    bool is_expected; // so it is no sign that the estimates are low
};

static void add_estimate(struct owners *owners, struct owner_key key, double blocks, double bytes)
{
    if (bytes <= 0)
        return;

    uint32_t index = owners_find(owners, key);
    struct draft_owner *draft = &owners->items.items[index];
    draft->owner.bytes += blocks * bytes;
    draft->owner.variance += blocks * fmax(blocks - 1, 0) * bytes * bytes;
    draft->owner.samples++;
    draft->certain += blocks <= SURE ? blocks * bytes : 0;
}

// Estimates are scaled to the total, as far as chance can explain the difference.
static void fit(struct owners *owners, enum share_group group, double total, struct rest rest)
{
    double certain = 0;
    double uncertain = 0;
    double variance = 0;

    array_for_each (each, &owners->items) {
        if (each->group != group)
            continue;
        certain += each->certain;
        uncertain += each->owner.bytes - each->certain;
        variance += each->owner.variance;
    }

    double missing = total - certain - uncertain;
    if (missing >= 0 &&
        (rest.is_expected || uncertain <= 0 || missing > 3 * sqrt(variance) + uncertain / 50)) {
        uint32_t index =
            owners_find(owners, (struct owner_key){rest.part, rest.label, PROFILE_NONE});
        owners->items.items[index].owner.bytes += missing;
        owners->items.items[index].owner.variance += missing > 0 ? variance : 0;
        return;
    }

    // The heap has changed since the samples were listed, if even the sure ones are too much.
    double sure_scale = certain > total ? total / certain : 1;
    double scale = certain < total ? (total - certain) / uncertain : 0;
    array_for_each (each, &owners->items) {
        if (each->group != group)
            continue;
        each->owner.bytes =
            each->certain * sure_scale + (each->owner.bytes - each->certain) * scale;
        each->owner.variance *= fmax(scale * scale, 1);
    }
}

static double resident_part(const struct owners *owners, const struct account_sample *sample)
{
    return (double)space_resident(owners->space, sample->address, sample->address + sample->size);
}

static struct rest rest_of_live(const struct account_request *request)
{
    if (!request->has_session || !request->interval)
        return (struct rest){PART_LIVE, NULL, true};
    if (request->joined_late)
        return (struct rest){PART_EARLIER, NULL, true};
    return (struct rest){PART_LIVE, "blocks with no sample"};
}

static struct rest rest_of_pins(const struct account_request *request)
{
    if (!request->has_session || !request->interval)
        return (struct rest){PART_FREED, "between live blocks", true};
    if (request->joined_late)
        return (struct rest){PART_FREED, "pinned by blocks from before the session", true};
    return (struct rest){PART_FREED, "pinned by blocks with no sample"};
}

void shares_from_walk(struct owners *owners, const struct account_request *request,
                      const struct walk_request *walked, const struct heap_walk *walk)
{
    const struct owner_key overhead = {PART_OVERHEAD, HEADERS, PROFILE_NONE, .group = WALKED_LIVE};

    for (const struct probe *probe = walked->probes; probe < walked->probes + walked->probe_count;
         probe++) {
        const struct account_sample *sample = &request->samples.items[probe->sample];
        if (!probe->is_found)
            continue;

        double bytes = fmin(resident_part(owners, sample), (double)probe->footprint);
        add_estimate(owners,
                     (struct owner_key){PART_LIVE, NULL, sample->site, .group = WALKED_LIVE},
                     sample->blocks, bytes);
        add_estimate(owners, overhead, sample->blocks, (double)probe->footprint - bytes);
        add_estimate(owners,
                     (struct owner_key){PART_FREED, NULL, sample->site, .group = WALKED_PINS},
                     sample->blocks, probe->pinned);
    }

    fit(owners, WALKED_LIVE, (double)walk->used, rest_of_live(request));
    fit(owners, WALKED_PINS, (double)walk->pinned, rest_of_pins(request));
    owners_add(owners, PART_FREED, "kept for reuse", (double)walk->unpinned);
    owners_add(owners, PART_FREED, "in the allocator's caches", (double)walk->cached);
    owners_add(owners, PART_OVERHEAD, "the allocator's tables", (double)walk->metadata);
    owners_add(owners, PART_UNOWNED, "heap that was changing as it was read",
               (double)walk->unwalked);
}

// Without a walk, it is known only of glibc.
static double overhead_of(const struct account_request *request,
                          const struct account_sample *sample)
{
    return request->is_hurried ? (double)(chunk_size_for(sample->size) - sample->size) : 0;
}

// What its samples do not explain of a window is shared among them, by their bytes.
static void rank_window(struct owners *owners, const struct account_request *request,
                        const struct account_sample *first, const struct account_sample *end,
                        struct range window)
{
    double spare = (double)space_resident(owners->space, window.start, window.end);
    double live = 0;

    for (const struct account_sample *sample = first; sample < end; sample++) {
        if (sample->kind != SAMPLE_OF_MALLOC)
            continue;
        live += sample->blocks * resident_part(owners, sample);
        spare -= sample->blocks * overhead_of(request, sample);
    }

    spare -= live;
    for (const struct account_sample *sample = first; live > 0 && sample < end; sample++)
        if (sample->kind == SAMPLE_OF_MALLOC)
            add_estimate(owners,
                         (struct owner_key){PART_FREED, NULL, sample->site, .group = UNWALKED_PINS},
                         sample->blocks, spare * resident_part(owners, sample) / live);
}

// Returns the sample after the range's last.
static const struct account_sample *estimate_range(struct owners *owners,
                                                   const struct account_request *request,
                                                   const struct account_sample *next,
                                                   struct range range)
{
    const struct account_sample *const end = request->samples.items + request->samples.count;
    uint64_t width =
        (uint64_t)fmax((double)(WINDOW_INTERVALS * request->interval), SMALLEST_WINDOW);
    uint64_t covered = range.start; // by large blocks, and by the windows so far

    while (next < end && next->address < range.start)
        next++;
    while (next < end && next->address < range.end) {
        const struct account_sample *first = next;
        uint64_t start = next->address / width * width;
        struct range window = {start > covered ? start : covered, start + width};

        covered = window.end;
        for (; next < end && next->address < window.end && next->address < range.end; next++) {
            if (next->kind != SAMPLE_OF_MALLOC)
                continue;
            add_estimate(owners,
                         (struct owner_key){PART_LIVE, NULL, next->site, .group = UNWALKED_LIVE},
                         next->blocks, resident_part(owners, next));
            add_estimate(
                owners,
                (struct owner_key){PART_OVERHEAD, HEADERS, PROFILE_NONE, .group = UNWALKED_LIVE},
                next->blocks, overhead_of(request, next));
            if (next->address + next->size > covered)
                covered = next->address + next->size;
        }
        window.end = covered < range.end ? covered : range.end;
        if (!request->joined_late && window.start < window.end)
            rank_window(owners, request, first, next, window);
    }
    return next;
}

static double sum_of(const struct owners *owners, enum share_group group)
{
    double sum = 0;

    array_for_each (each, &owners->items)
        sum += each->group == group ? each->owner.bytes : 0;
    return sum;
}

void shares_from_ranges(struct owners *owners, const struct account_request *request,
                        const range_list *ranges)
{
    const struct account_sample *next = request->samples.items;
    double total = 0;

    array_for_each (range, ranges) {
        total += (double)space_resident(owners->space, range->start, range->end);
        next = estimate_range(owners, request, next, *range);
    }

    double live = fmin(sum_of(owners, UNWALKED_LIVE), total);
    fit(owners, UNWALKED_LIVE, live, (struct rest){PART_LIVE, NULL, true});
    fit(owners, UNWALKED_PINS, total - live,
        request->joined_late
            ? (struct rest){PART_EARLIER, "with the allocator's free memory", true}
            : (struct rest){PART_FREED, "in pages with no sample, or overhead", true});
}

// A block of a custom heap, in the memory of one owner.
struct carving {
    uint32_t from;
    const struct account_sample *sample;
    double blocks;
};

typedef ARRAY(struct carving) carving_list;

// A sampled block of malloc's stands for others, and so does each block that is carved from it. One
// that is a whole block of malloc's has its stack already.
static bool find_container(struct owners *owners, const struct account_sample *sample,
                           const struct account_sample *block, struct carving *carving)
{
    const struct claim *claim = owners_claim_at(owners, sample->address);

    if (!claim)
        return false;
    *carving = (struct carving){claim->owner, sample, sample->blocks};
    if (claim->owner != PROFILE_NONE)
        return owners->items.items[claim->owner].owner.part != PART_PROFILER;
    if (!block || sample->address + sample->size > block->address + block->size ||
        sample->size > block->size / 2)
        return false;

    struct owner_key key = {PART_LIVE, NULL, block->site, .group = WALKED_LIVE};
    carving->from = owners_find(owners, key);
    key.group = UNWALKED_LIVE;
    if (owners->items.items[carving->from].owner.bytes == 0)
        carving->from = owners_find(owners, key);
    carving->blocks *= block->blocks;
    return true;
}

// A heap's ids need not be addresses, and some of those that are not will look like one.
static void find_addressed_heaps(const struct owners *owners, const struct account_request *request,
                                 bool *is_addressed)
{
    long votes[HEAP_IDS] = {0};

    array_for_each (sample, &request->samples) {
        const struct mapping *mapping = maps_find(space_mappings(owners->space), sample->address);
        if (sample->kind == SAMPLE_OF_CUSTOM_HEAP)
            votes[sample->heap] += mapping && mapping->protection & PROT_WRITE ? 1 : -10;
    }
    for (int heap = 0; heap < HEAP_IDS; heap++)
        is_addressed[heap] = votes[heap] > 0;
}

static void list_carvings(struct owners *owners, const struct account_request *request,
                          carving_list *carvings)
{
    const struct account_sample *block = NULL;
    bool is_addressed[HEAP_IDS];
    struct carving carving;

    find_addressed_heaps(owners, request, is_addressed);
    array_for_each (sample, &request->samples) {
        if (sample->kind == SAMPLE_OF_MALLOC)
            block = sample;

        // An allocator that is not known may take its memory from the program's.
        const struct claim *claim = owners_claim_at(owners, sample->address);
        bool may_be_carved =
            sample->kind == SAMPLE_OF_MALLOC
                ? claim && claim->owner != PROFILE_NONE
                : sample->kind == SAMPLE_OF_CUSTOM_HEAP && is_addressed[sample->heap];
        if (may_be_carved && find_container(owners, sample, block, &carving))
            *array_push(carvings) = carving;
    }
}

void shares_carve(struct owners *owners, const struct account_request *request)
{
    carving_list carvings = {0};

    list_carvings(owners, request, &carvings);
    size_t count = owners->items.count;
    double *wanted = memory_zeroed(count + 1, sizeof *wanted);
    array_for_each (carving, &carvings)
        wanted[carving->from] += carving->blocks * resident_part(owners, carving->sample);

    // Heaps that are carved from one another, and chance, may ask for more than an owner has.
    array_for_each (carving, &carvings) {
        const struct owner *from = &owners->items.items[carving->from].owner;
        double scale =
            wanted[carving->from] > from->bytes ? from->bytes / wanted[carving->from] : 1;
        add_estimate(owners, (struct owner_key){from->part, NULL, carving->sample->site, true},
                     carving->blocks, scale * resident_part(owners, carving->sample));
    }
    for (size_t i = 0; i < count; i++)
        owners->items.items[i].owner.bytes -= fmin(wanted[i], owners->items.items[i].owner.bytes);
    free(wanted);
    array_free(&carvings);
}
