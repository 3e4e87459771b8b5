// An account in the making: the owners so far, and the addresses that they have been given.
//
// Ranges are claimed in rounds, and what an earlier round has claimed is passed over. The kernel
// merges neighbouring mappings, so it is ranges that have owners, and never lines of
// /proc/PID/maps.
#pragma once

#include "daemon/base/table.h"
#include "daemon/inspect/account.h"

// Owners whose estimates are fitted to one total. A group's have a `site`, or else are overhead.
enum share_group { UNSAMPLED, WALKED_LIVE, WALKED_PINS, UNWALKED_LIVE, UNWALKED_PINS };

struct owner_key {
    uint8_t part;
    const char *label; // or NULL
    uint32_t site;
    bool is_carved;
    uint8_t group;
};

struct draft_owner {
    struct owner owner;
    uint8_t group;
    double certain; // of its bytes, those of blocks that could hardly have been missed
};

struct claim {
    struct range range;
    uint32_t owner; // or PROFILE_NONE if it is an allocator's, whose bytes are shared out later
};

struct owners {
    struct space *space;
    ARRAY(struct draft_owner) items;
    struct table index;
    ARRAY(struct claim) claims;
    size_t settled; // so many claims are from earlier rounds, and in order
    uint64_t shared[PART_COUNT];
};

// Adds the owner if it is new. The index stays valid, and pointers into `items` do not.
uint32_t owners_find(struct owners *owners, struct owner_key key);
void owners_add(struct owners *owners, uint8_t part, const char *label, double bytes);

// Gives an owner what is left of a range. The ranges of one round must not overlap.
void owners_claim(struct owners *owners, struct range range, struct owner_key key);

// The same for an allocator. It adds the pieces to `pieces`, unless that is NULL.
void owners_set_aside(struct owners *owners, struct range range, range_list *pieces);
void owners_end_round(struct owners *owners);

// The claim of an earlier round that holds an address, or NULL.
const struct claim *owners_claim_at(const struct owners *owners, uint64_t address);

// Moves the owners to the account, the smallest folded together, and frees the rest.
void owners_finish(struct owners *owners, struct account *account);
