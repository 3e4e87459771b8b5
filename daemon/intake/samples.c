// The live blocks, as the account of resident memory needs them.
#include <math.h>
#include <string.h>

#include "daemon/base/memory.h"
#include "daemon/intake/state.h"

enum { MOST_SAMPLES = 1 << 18 };

// A shim that was attached beside another core reports malloc as an ordinary heap, and so does any
// for an allocator with a prefix.
enum sample_kind intake_kind_of(const struct intake_heap *heap)
{
    if (heap->id >= HEAP_MMAP)
        return SAMPLE_OF_MAPPING;
    return heap_is_mallocs(heap->name) ? SAMPLE_OF_MALLOC : SAMPLE_OF_CUSTOM_HEAP;
}

// Keeping each sample with a chance in proportion to its bytes is like sampling at a wider
// interval. Returns the bytes from which one is always kept.
static double find_threshold(const struct intake *intake)
{
    double bytes = 0;
    size_t samples = 0;

    for (uint32_t id = 0; id < HEAP_MMAP; id++) {
        const struct intake_heap *heap = intake_find_heap(intake, id);
        bytes += heap ? heap->gauge.live.bytes : 0;
    }
    array_for_each (block, &intake->blocks)
        samples += block->is_live;
    return samples > MOST_SAMPLES ? bytes / MOST_SAMPLES : 0;
}

void intake_list_samples(const struct intake *intake, struct account_request *request)
{
    enum sample_kind kinds[HEAP_IDS] = {0};
    double threshold = find_threshold(intake);

    for (uint32_t id = 0; id < HEAP_IDS; id++) {
        const struct intake_heap *heap = intake_find_heap(intake, id);
        if (heap && (kinds[id] = intake_kind_of(heap)) == SAMPLE_OF_MALLOC &&
            heap->figures.interval)
            request->interval = (uint64_t)fmax(
                fmax((double)heap->figures.widest_interval, threshold), (double)request->interval);
    }

    array_for_each (block, &intake->blocks) {
        const struct site *site =
            block->is_live && block->address ? &intake->sites.items[block->site] : NULL;
        if (!site)
            continue;

        enum sample_kind kind = kinds[site->heap->id];
        const struct tally *tally = intake_tally_of(intake, block);
        double chance =
            kind == SAMPLE_OF_MAPPING || tally->bytes >= threshold ? 1 : tally->bytes / threshold;
        if (chance < 1 && (double)hash_pair(block->birth, intake->options.seed) >= chance * 0x1p64)
            continue;
        if (site->heap->id == HEAP_UNLISTED && !site->has_stack)
            kind = SAMPLE_OF_ALLOCATORS_MAPPING;
        *array_push(&request->samples) = (struct account_sample){
            block->address,           block->size, (float)(tally->blocks / chance), block->site,
            (uint16_t)site->heap->id, kind};
    }
}
