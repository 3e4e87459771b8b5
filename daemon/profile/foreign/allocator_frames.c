#include "daemon/profile/foreign/allocator_frames.h"

#include <string.h>

#include "common/text.h"
#include "daemon/base/memory.h"

// Between two of the allocator's frames lie at most so many that we do not know for its own.
enum { LONGEST_GAP = 8 };

static const char *const LIBRARIES[] = {"libjemalloc*.so*", "libtcmalloc*.so*", NULL};

// For an allocator that is linked into the program, perhaps with a prefix.
static const char *const FUNCTIONS[] = {
    // Entry points
    "[mcv]alloc", "realloc", "pvalloc", "memalign", "posix_memalign", "aligned_alloc",
    "[mrx]allocx", "operator new*",
    // jemalloc
    "je_*", "_rjem_*", "prof_backtrace*", "prof_tctx_create", "malloc_default", "do_rallocx",
    "*newImpl<*", "*fallback_impl<*", "*fallbackNewImpl<*",
    // tcmalloc
    "tc_*alloc*", "tc_*memalign", "tc_new*", "tcmalloc::*", "void\\* tcmalloc::*",
    "*DoSampledAllocation*", "*::do_malloc*", "MallocHook*", NULL};

static bool is_among(const char *const *globs, const char *name)
{
    for (; *globs; globs++)
        if (text_matches(*globs, name))
            return true;
    return false;
}

// The allocator's code may be inlined into a caller, whose frame must stay.
static bool is_inside(const struct profile *profile, const struct profile_location *location)
{
    const char *path = profile_text(profile, profile->modules.items[location->module].path);

    if (is_among(LIBRARIES, basename(path)))
        return true;
    if (location->line_count == 0)
        return false;

    uint32_t outermost = location->first_line + location->line_count - 1;
    return is_among(FUNCTIONS, profile_text(profile, profile->lines.items[outermost].function));
}

void allocator_frames_init(struct allocator_frames *frames, const struct profile *profile)
{
    frames->is_inside = memory_zeroed(profile->locations.count + 1, sizeof *frames->is_inside);
    for (size_t i = 0; i < profile->locations.count; i++)
        frames->is_inside[i] = is_inside(profile, &profile->locations.items[i]);
}

void allocator_frames_free(struct allocator_frames *frames)
{
    free(frames->is_inside);
}

size_t allocator_frames_count(const struct allocator_frames *frames, const uint32_t *locations,
                              size_t count)
{
    size_t inside = 0;

    for (size_t i = 0; i < count && i <= inside + LONGEST_GAP; i++)
        if (frames->is_inside[locations[i]])
            inside = i + 1;
    return inside < count ? inside : 0;
}
