#include "daemon/fleet/shared/tag_quota.h"

#include <string.h>

#include "daemon/base/memory.h"
#include "daemon/base/units.h"

// Pyroscope forgets a series after 10 minutes.
static const uint64_t PLACE_LIFETIME = 900 * SECOND;

// Frees the places that have expired, and moves the owner's out of the quota.
static tag_quota take_places(tag_quota *quota, uint64_t owner, uint64_t now)
{
    tag_quota owned = {0};
    size_t left = 0;

    array_for_each (place, quota) {
        if (now - place->last_use > PLACE_LIFETIME)
            continue;
        if (place->owner == owner)
            *array_push(&owned) = *place;
        else
            quota->items[left++] = *place;
    }
    quota->count = left;
    return owned;
}

static bool claim(tag_quota *owned, struct tag_place wanted)
{
    array_for_each (place, owned) {
        if (place->tag == wanted.tag) {
            *place = wanted;
            return true;
        }
    }
    if (owned->count == MOST_TAGS)
        return false;
    *array_push(owned) = wanted;
    return true;
}

bool *tag_quota_admit(tag_quota *quota, uint64_t owner, const struct profile *profile,
                      const sample_list *samples)
{
    uint64_t now = units_now();
    tag_quota owned = take_places(quota, owner, now);
    bool *is_admitted = memory_zeroed(profile->strings.count, sizeof *is_admitted);

    array_for_each (sample, samples) {
        uint32_t tag = profile->sites.items[sample->site].tag;
        const char *text = profile_text(profile, tag);
        if (tag && !is_admitted[tag])
            is_admitted[tag] =
                claim(&owned, (struct tag_place){owner, hash_bytes(text, strlen(text)), now});
    }

    array_for_each (place, &owned)
        *array_push(quota) = *place;
    array_free(&owned);
    return is_admitted;
}
