#include "daemon/inspect/owners.h"

#include <math.h>
#include <string.h>

#include "daemon/base/memory.h"

static bool has_label(const struct owner *owner, const char *label)
{
    return owner->label && label ? strcmp(owner->label, label) == 0 : owner->label == label;
}

uint32_t owners_find(struct owners *owners, struct owner_key key)
{
    uint64_t hash =
        hash_pair(key.label ? hash_bytes(key.label, strlen(key.label)) : 0,
                  (uint64_t)key.site << 24 | key.part << 16 | key.group << 8 | key.is_carved);

    table_for_each_match (match, &owners->index, hash) {
        const struct draft_owner *known = &owners->items.items[match.index];
        if (known->owner.site == key.site && known->owner.part == key.part &&
            known->group == key.group && known->owner.is_carved == key.is_carved &&
            has_label(&known->owner, key.label))
            return match.index;
    }
    table_add(&owners->index, hash, (uint32_t)owners->items.count);
    *array_push(&owners->items) = (struct draft_owner){
        {key.part, key.label ? memory_copy_text(key.label) : NULL, key.site, key.is_carved},
        key.group};
    return (uint32_t)owners->items.count - 1;
}

void owners_add(struct owners *owners, uint8_t part, const char *label, double bytes)
{
    uint32_t index = owners_find(owners, (struct owner_key){part, label, PROFILE_NONE});

    owners->items.items[index].owner.bytes += bytes;
}

// The index of the first settled claim that ends after an address.
static size_t first_after(const struct owners *owners, uint64_t address)
{
    size_t low = 0;

    for (size_t high = owners->settled; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (owners->claims.items[middle].range.end <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

const struct claim *owners_claim_at(const struct owners *owners, uint64_t address)
{
    size_t index = first_after(owners, address);

    return index < owners->settled && owners->claims.items[index].range.start <= address
               ? &owners->claims.items[index]
               : NULL;
}

// Takes the next unclaimed piece off the start of `range`. False if there is none.
static bool take_piece(const struct owners *owners, struct range *range, struct range *piece)
{
    size_t next = first_after(owners, range->start);

    for (; next < owners->settled && owners->claims.items[next].range.start <= range->start; next++)
        range->start = owners->claims.items[next].range.end;
    *piece = *range;
    if (next < owners->settled && owners->claims.items[next].range.start < piece->end)
        piece->end = owners->claims.items[next].range.start;
    range->start = piece->end;
    return piece->start < piece->end;
}

void owners_claim(struct owners *owners, struct range range, struct owner_key key)
{
    for (struct range piece; take_piece(owners, &range, &piece);) {
        uint64_t bytes = space_resident(owners->space, piece.start, piece.end);
        if (bytes == 0)
            continue;

        uint32_t index = owners_find(owners, key);
        owners->items.items[index].owner.bytes += (double)bytes;
        owners->shared[key.part] += space_shared(owners->space, piece.start, piece.end);
        *array_push(&owners->claims) = (struct claim){piece, index};
    }
}

void owners_set_aside(struct owners *owners, struct range range, range_list *pieces)
{
    for (struct range piece; take_piece(owners, &range, &piece);) {
        *array_push(&owners->claims) = (struct claim){piece, PROFILE_NONE};
        if (pieces)
            *array_push(pieces) = piece;
    }
}

static int compare_claims(const void *left, const void *right)
{
    uint64_t first = ((const struct claim *)left)->range.start;
    uint64_t second = ((const struct claim *)right)->range.start;

    return (first > second) - (first < second);
}

void owners_end_round(struct owners *owners)
{
    if (owners->claims.count > owners->settled)
        qsort(owners->claims.items, owners->claims.count, sizeof *owners->claims.items,
              compare_claims);
    owners->settled = owners->claims.count;
}

static int compare_sizes(const void *left, const void *right)
{
    double first = ((const struct draft_owner *)left)->owner.bytes;
    double second = ((const struct draft_owner *)right)->owner.bytes;

    return (first < second) - (first > second);
}

// Rounding the running sum keeps the whole as it was.
static void add_up(struct account *account, const uint64_t shared[PART_COUNT])
{
    double parts[PART_COUNT] = {0};
    double sum = 0;

    array_for_each (owner, &account->owners)
        parts[owner->part] += owner->bytes;
    for (int part = 0; part < PART_COUNT; part++) {
        uint64_t bytes = (uint64_t)(round(sum + parts[part]) - round(sum));
        account->figures.parts[part] = bytes;
        account->figures.shared[part] = shared[part] < bytes ? shared[part] : bytes;
        sum += parts[part];
    }
}

void owners_finish(struct owners *owners, struct account *account)
{
    struct owner small[PART_COUNT] = {0};

    if (owners->items.count)
        qsort(owners->items.items, owners->items.count, sizeof *owners->items.items, compare_sizes);
    array_for_each (each, &owners->items) {
        struct owner *owner = &each->owner;
        if (owner->bytes >= 0.5 && account->owners.count < MOST_ACCOUNT_ROWS - PART_COUNT) {
            *array_push(&account->owners) = *owner;
            continue;
        }
        small[owner->part].bytes += owner->bytes;
        small[owner->part].variance += owner->variance;
        small[owner->part].samples += owner->samples;
        free(owner->label);
    }
    for (int part = 0; part < PART_COUNT; part++)
        if (small[part].bytes >= 0.5)
            *array_push(&account->owners) =
                (struct owner){(uint8_t)part,      memory_copy_text("smaller owners"),
                               PROFILE_NONE,       false,
                               small[part].bytes,  small[part].variance,
                               small[part].samples};
    add_up(account, owners->shared);

    array_free(&owners->items);
    array_free(&owners->claims);
    table_free(&owners->index);
}
