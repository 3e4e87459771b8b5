#include "daemon/profile/site_totals.h"

#include <stdlib.h>
#include <string.h>

#include "daemon/base/memory.h"
#include "daemon/base/table.h"

enum { RECENT_PLACES = 4096 };

// Padding may follow the last field.
static const size_t COMPARED_SIZE =
    offsetof(struct site_totals, lifetimes) + sizeof NO_TOTALS.lifetimes;

struct stored_totals {
    struct site_totals totals;
    uint32_t users;
    uint32_t place; // in `recent`, which may hold another by now
};

const struct site_totals NO_TOTALS;

static uint32_t place_of(const struct site_totals *totals)
{
    uint64_t words[8] = {totals->peak_number};

    memcpy(&words[1], &totals->allocated.bytes, sizeof(double));
    memcpy(&words[2], &totals->live.bytes, sizeof(double));
    memcpy(&words[3], totals->lifetimes, sizeof totals->lifetimes);
    return hash_bytes(words, sizeof words) % RECENT_PLACES;
}

const struct site_totals *totals_store_keep(struct totals_store *store,
                                            const struct site_totals *totals)
{
    uint32_t place = place_of(totals);

    if (!store->recent)
        store->recent = memory_zeroed(RECENT_PLACES, sizeof(struct stored_totals *));

    struct stored_totals *stored = store->recent[place];
    if (!stored || memcmp(&stored->totals, totals, COMPARED_SIZE) != 0) {
        stored = store->recent[place] = memory_resize(NULL, 1, sizeof *stored);
        *stored = (struct stored_totals){*totals, .place = place};
    }
    stored->users++;
    return &stored->totals;
}

void totals_store_let_go(struct totals_store *store, const struct site_totals *kept)
{
    struct stored_totals *stored = (struct stored_totals *)kept;

    if (kept == &NO_TOTALS || --stored->users > 0)
        return;
    if (store->recent[stored->place] == stored)
        store->recent[stored->place] = NULL;
    free(stored);
}

void totals_store_free(struct totals_store *store)
{
    free((void *)store->recent);
}
