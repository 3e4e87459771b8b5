// Where the resident memory is: each part with its top owners, and what would help.
//
//     struct query asked = *query;
//     asked.derivation = DERIVED_RESIDENT;
//     if (selection_make(&selection, profile, &asked, &error) == 0)
//         resident_summary_make(&summary, &selection, CALLERS, OWNERS);
//
// `selection.derived->choice` has the total, the swap and which account it is, and
// notices_of_profile() the caveats.
#pragma once

#include "daemon/analysis/totals/ranking.h"

// At least one of its three names is there.
struct resident_owner {
    uint32_t node;     // in the summary's tree, the innermost frame of a stack; or 0
    const char *label; // a thread's name, a path or a kind of memory; or empty
    const char *heap;  // the custom heap whose blocks these are; or empty
    struct tally tally;
};

typedef ARRAY(struct resident_owner) resident_owners;

struct resident_summary_part {
    enum resident_part part;
    struct tally tally;     // with no variance if it was measured
    resident_owners heaps;  // the custom heaps carved from it, the largest first
    resident_owners owners; // the largest first; those of the heaps are among them
    size_t rest_count;      // the owners beyond the limit
    struct tally rest;
};

enum advice_kind {
    ADVICE_MOVE_SITE, // `site` pins the bytes
    ADVICE_TRIM,      // malloc_trim() would give them back
    ADVICE_ARENAS,    // they are free in glibc's other `arenas`
    ADVICE_DECAY,     // jemalloc would give them back sooner
};

struct advice {
    enum advice_kind kind;
    double bytes;
    struct resident_owner site;
    uint32_t arenas;
};

struct resident_summary {
    const struct selection *selection;
    const struct selected_heap *heap; // the only one; its live total is the whole
    struct call_tree tree;
    ARRAY(struct resident_summary_part) parts; // those with any bytes, the largest first
    ARRAY(struct advice) advice;
    bool ranks_pins; // the stacks of PART_FREED are a ranking, and must be worded so
};

// Advice is the same in every output that groups owners by this many callers.
enum { RESIDENT_CALLERS = 1 };

// Owners are grouped by their innermost frame and the names of so many callers, and each part
// keeps so many. The selection must be of DERIVED_RESIDENT, and outlive the summary.
void resident_summary_make(struct resident_summary *summary, const struct selection *selection,
                           uint32_t callers, size_t most_owners);
void resident_summary_free(struct resident_summary *summary);

// Moves the owners that are too small to list into the rest of their parts.
void resident_drop_minor_owners(struct resident_summary *summary);

// Whether a report that did not ask for the account opens with it: the query asks about whole
// processes, and live blocks are under half of their memory.
bool resident_leads(const struct selection *selection);

// Whether the processes are so small that their account is of little interest.
bool resident_is_small(const struct selection *selection);

// Whether a part is worth a line in a short summary, and a second owner another.
bool resident_matters(const struct resident_summary *summary, const struct tally *tally);
bool resident_stands_out(const struct resident_summary *summary, const struct tally *tally);

// Whether a part's error is more than a summary's rounding.
bool resident_error_shows(const struct resident_summary *summary, const struct tally *tally);

// Whether the owner's bytes are not its own, but the freed memory that its blocks pin.
static inline bool resident_is_pin(enum resident_part part, const struct resident_owner *owner)
{
    return part == PART_FREED && owner->node && !*owner->label && !*owner->heap;
}
