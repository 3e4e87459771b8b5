#include "daemon/intake/inherit.h"

#include <string.h>

#include "daemon/base/memory.h"
#include "daemon/base/units.h"
#include "daemon/intake/state.h"

enum { LONGEST_LOG = 1 << 20, MOST_UNCHECKED_SLOTS = 1 << 26 };

static const uint64_t CLAIM_PERIOD = 3 * SECOND;

struct family {
    ARRAY(struct intake *) members; // that are still clients, the oldest first
    unsigned references;
};

// The parent's side

void intake_watch_forks(struct intake *intake, const _Atomic uint32_t *forks)
{
    intake->bequest.forks = forks;
}

// The records in hand were published before this load, so none of them follows a fork that it
// misses.
void intake_notice_forks(struct intake *intake)
{
    struct bequest *bequest = &intake->bequest;
    uint32_t forks = bequest->forks ? *bequest->forks : bequest->forks_seen;

    if (forks == bequest->forks_seen)
        return;
    if (!bequest->unsettled)
        array_for_each (stream, &intake->streams)
            stream->log_start = stream->position;
    bequest->unsettled += forks - bequest->forks_seen;
    bequest->forks_seen = forks;
}

static void drop_log_before(struct intake *intake, uint64_t total_position)
{
    struct bequest *bequest = &intake->bequest;
    size_t dropped = 0;

    for (; dropped < bequest->log.count; dropped++) {
        const struct undo *undo = &bequest->log.items[dropped];
        if (undo->total_position >= total_position)
            break;
        intake->streams.items[undo->shard].log_start = undo->position + 1;
    }
    bequest->log.count -= dropped;
    if (bequest->log.count == 0)
        array_free(&bequest->log);
    else
        memmove(bequest->log.items, bequest->log.items + dropped,
                bequest->log.count * sizeof *bequest->log.items);
}

void intake_log_change(struct intake *intake, uint32_t slot)
{
    struct bequest *bequest = &intake->bequest;

    if (bequest->log.count == LONGEST_LOG)
        drop_log_before(intake, bequest->log.items[LONGEST_LOG / 2].total_position);
    *array_push(&bequest->log) = (struct undo){intake->stream->position, intake->position,
                                               (uint32_t)(intake->stream - intake->streams.items),
                                               slot, intake->blocks.items[slot]};
}

static void limit_unsettled(struct intake *intake, uint32_t most)
{
    if (intake->bequest.unsettled > most)
        intake->bequest.unsettled = most;
    if (intake->bequest.unsettled == 0)
        drop_log_before(intake, intake->position);
}

bool intake_has_heirs(struct intake *intake)
{
    intake_notice_forks(intake);
    return intake->bequest.unsettled > 0;
}

bool intake_is_before_fork(const struct intake *intake, const struct intake *heir)
{
    bool is_before = intake->awaits_inheritance;

    for (size_t shard = 0; shard < MOST_SHARDS; shard++)
        is_before |= (shard < intake->streams.count ? intake->streams.items[shard].position : 0) <
                     heir->claimed_positions[shard];
    return is_before;
}

bool intake_has_long_log(const struct intake *intake)
{
    return intake->bequest.log.count > LONGEST_LOG / 16;
}

void intake_expire_forks(struct intake *intake, uint64_t time)
{
    struct bequest *bequest = &intake->bequest;

    if (time - bequest->mark_time < CLAIM_PERIOD)
        return;
    intake_notice_forks(intake);
    limit_unsettled(intake, bequest->forks_seen - bequest->mark_forks);
    drop_log_before(intake, bequest->mark_position);
    bequest->mark_time = time;
    bequest->mark_position = intake->position;
    bequest->mark_forks = bequest->forks_seen;
}

void intake_hold(struct intake *intake)
{
    intake->holders++;
}

// The family

static void join_family(struct intake *intake, struct family *family, bool is_member)
{
    intake->family = family;
    family->references++;
    if (is_member)
        *array_push(&family->members) = intake;
}

static void leave_members(struct intake *intake)
{
    struct family *family = intake->family;
    size_t kept = 0;

    array_for_each (member, &family->members)
        if (*member != intake)
            family->members.items[kept++] = *member;
    family->members.count = kept;
}

void intake_drop_family(struct intake *intake)
{
    if (!intake->family)
        return;
    leave_members(intake);
    if (--intake->family->references == 0) {
        array_free(&intake->family->members);
        free(intake->family);
    }
}

// A block keeps its slot and its birth in every heir.
static bool holds(const struct intake *intake, uint32_t slot, uint64_t birth)
{
    return slot < intake->blocks.count && intake->blocks.items[slot].is_live &&
           intake->blocks.items[slot].birth == birth;
}

static struct intake *find_other_holder(const struct intake *intake, uint32_t slot)
{
    array_for_each (member, &intake->family->members)
        if (*member != intake && holds(*member, slot, intake->blocks.items[slot].birth))
            return *member;
    return NULL;
}

void intake_hand_over(struct intake *intake, uint32_t slot)
{
    enum ownership ownership = intake->sites.items[intake->blocks.items[slot].site].ownership;

    if (ownership == SHARED)
        return;
    if (intake->has_ended)
        ownership = BEQUEATHED;

    struct intake *next = find_other_holder(intake, slot);
    struct block *block = next ? &next->blocks.items[slot] : NULL;
    if (block && next->sites.items[block->site].ownership == SHARED)
        intake_move_block(next, block,
                          intake_derive_site(next, next, block->site,
                                             next->sites.items[block->site].tag,
                                             ownership == OWN ? INHERITED : ownership));
}

void intake_leave(struct intake *intake, bool has_ended)
{
    intake_notice_forks(intake);
    intake->bequest.forks = NULL;
    intake->has_ended = has_ended;
    if (!intake->family)
        return;
    leave_members(intake);
    for (uint32_t slot = 0; has_ended && slot < intake->blocks.count; slot++)
        if (intake->blocks.items[slot].is_live && intake->blocks.items[slot].is_lent)
            intake_hand_over(intake, slot);
}

// The child's side

const char *intake_inherit(struct intake *intake, const char *bytes, size_t size)
{
    const size_t start = offsetof(struct record_inherit, position);

    if (size > start + sizeof intake->claimed_positions || intake->position != 0 ||
        intake->stream != intake->streams.items)
        return "an inheritance that makes no sense";
    memcpy(&intake->claim, bytes, sizeof intake->claim);
    memcpy(intake->claimed_positions, bytes + start, size - start);
    if (intake->claim.slots > MOST_UNCHECKED_SLOTS)
        intake->claim.slots = MOST_UNCHECKED_SLOTS;
    intake->stream->slots_seen = intake->claim.parent ? intake->claim.slots : 0;
    intake->awaits_inheritance = true;
    return NULL;
}

const struct record_inherit *intake_claim(const struct intake *intake)
{
    return intake->awaits_inheritance ? &intake->claim : NULL;
}

static void settle(struct intake *parent)
{
    if (parent && intake_has_heirs(parent))
        limit_unsettled(parent, parent->bequest.unsettled - 1);
}

void intake_forgo(struct intake *heir, struct intake *parent)
{
    heir->awaits_inheritance = false;
    settle(parent);
}

static void copy_heaps(struct intake *heir, const struct intake *parent)
{
    for (uint32_t id = 0; id < HEAP_IDS; id++) {
        const struct intake_heap *old = intake_find_heap(parent, id);
        if (old && old->position < heir->claim.position)
            intake_add_heap(heir, id, old->name, old->figures.interval)->figures.widest_interval =
                old->figures.widest_interval;
    }
}

static bool can_go_back(const struct intake *parent, const struct intake *heir)
{
    array_for_each (stream, &parent->streams)
        if (heir->claimed_positions[stream - parent->streams.items] <
            (parent->bequest.unsettled ? stream->log_start : stream->position))
            return false;
    return true;
}

// The child goes on from its parent's slots, in the same places.
static void copy_blocks(struct intake *heir, const struct intake *parent)
{
    const struct bequest *bequest = &parent->bequest;

    array_for_each (old, &parent->streams) {
        struct stream *stream = intake_stream(heir, (uint32_t)(old - parent->streams.items));
        stream->slots_seen = old->slots_seen + MOST_SKIPPED_SLOTS;
        if (old->pages.count)
            memcpy(array_extend(&stream->pages, old->pages.count), old->pages.items,
                   old->pages.count * sizeof *old->pages.items);
    }
    heir->stream = heir->streams.items;
    if (parent->blocks.count == 0)
        return;

    heir->blocks.items = memory_untouched(parent->blocks.count, sizeof *heir->blocks.items);
    heir->blocks.count = heir->blocks.capacity = parent->blocks.count;
    memcpy(heir->blocks.items, parent->blocks.items,
           parent->blocks.count * sizeof *heir->blocks.items);
    for (size_t i = bequest->log.count; i-- > 0;) {
        const struct undo *undo = &bequest->log.items[i];
        if (undo->position >= heir->claimed_positions[undo->shard])
            heir->blocks.items[undo->slot] = undo->block;
    }
}

static enum ownership find_ownership(struct intake *heir, const struct intake *parent,
                                     uint32_t slot)
{
    struct intake *holder = find_other_holder(heir, slot);

    if (holder) {
        holder->blocks.items[slot].is_lent = true;
        return SHARED;
    }
    return parent->has_ended && holds(parent, slot, heir->blocks.items[slot].birth) ? BEQUEATHED
                                                                                    : INHERITED;
}

// Until now each block names one of the parent's sites.
static void adopt_blocks(struct intake *heir, const struct intake *parent)
{
    uint32_t(*sites)[SHARED + 1] = memory_zeroed(parent->sites.count + 1, sizeof *sites); // plus 1

    for (uint32_t slot = 0; slot < heir->blocks.count; slot++) {
        struct block *block = &heir->blocks.items[slot];

        // Only a false claim has a block without its heap.
        if (block->is_live && !heir->heaps[parent->sites.items[block->site].heap->id])
            block->is_live = false;
        if (!block->is_live)
            continue;

        enum ownership ownership = find_ownership(heir, parent, slot);
        uint32_t *site = &sites[block->site][ownership];
        if (!*site)
            *site = 1 + intake_derive_site(heir, parent, block->site,
                                           parent->sites.items[block->site].tag, ownership);
        block->site = *site - 1;
        block->is_lent = true;
        intake_count_block(heir, block, 0);
    }
    free(sites);
    free(intake_take_snapshot_name(heir)); // the parent has passed those thresholds already
}

struct inheritance_size intake_size_up(const struct intake *parent)
{
    return (struct inheritance_size){parent->blocks.count,
                                     parent->blocks.count * sizeof(struct block) +
                                         parent->sites.count * MEMORY_PER_SITE};
}

bool intake_inherit_from(struct intake *heir, struct intake *parent)
{
    if (parent)
        intake_notice_forks(parent);
    bool is_known = parent && can_go_back(parent, heir);

    heir->awaits_inheritance = false;
    if (is_known) {
        if (!parent->family)
            join_family(parent, memory_zeroed(1, sizeof(struct family)), parent->bequest.forks);
        join_family(heir, parent->family, true);
        copy_heaps(heir, parent);
        copy_blocks(heir, parent);
        adopt_blocks(heir, parent);
    }
    settle(parent);
    return is_known;
}
