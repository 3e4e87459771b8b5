#include <string.h>

#include "daemon/profile/profile.h"

// They are in the order of their processes.
static size_t place_of(const struct profile *profile, uint32_t process)
{
    size_t low = 0;

    for (size_t high = profile->scans.count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (profile->scans.items[middle].process < process)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

struct profile_scan *profile_find_scan(const struct profile *profile, uint32_t process)
{
    size_t place = place_of(profile, process);

    return place < profile->scans.count && profile->scans.items[place].process == process
               ? &profile->scans.items[place]
               : NULL;
}

struct profile_scan *profile_add_scan(struct profile *profile, const struct profile_scan *scan)
{
    struct profile_scan *stored = profile_find_scan(profile, scan->process);

    if (stored) {
        array_free(&stored->rows);
    } else {
        size_t place = place_of(profile, scan->process);
        array_push(&profile->scans);
        stored = &profile->scans.items[place];
        memmove(stored + 1, stored, (profile->scans.count - 1 - place) * sizeof *stored);
    }
    *stored = *scan;
    stored->number = ++profile->scans_given;
    return stored;
}
