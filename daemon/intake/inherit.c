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

    if (!bequest->unsettled)
        bequest->log_start = intake->position;
    bequest->unsettled += forks - bequest->forks_seen;
    bequest->forks_seen = forks;
}

static void drop_log_before(struct bequest *bequest, uint64_t position)
{
    size_t dropped = 0;

    while (dropped < bequest->log.count && bequest->log.items[dropped].position < position)
        dropped++;
    bequest->log.count -= dropped;
    if (bequest->log.count == 0)
        array_free(&bequest->log);
    else
        memmove(bequest->log.items, bequest->log.items + dropped,
                bequest->log.count * sizeof *bequest->log.items);
    if (position > bequest->log_start)
        bequest->log_start = position;
}

void intake_log_change(struct intake *intake, uint32_t slot)
{
    struct bequest *bequest = &intake->bequest;

    if (bequest->log.count == LONGEST_LOG)
        drop_log_before(bequest, bequest->log.items[LONGEST_LOG / 2].position);
    *array_push(&bequest->log) = (struct undo){intake->position, slot, intake->blocks.items[slot]};
}

static void limit_unsettled(struct intake *intake, uint32_t most)
{
    if (intake->bequest.unsettled > most)
        intake->bequest.unsettled = most;
    if (intake->bequest.unsettled == 0)
        drop_log_before(&intake->bequest, intake->position);
}

bool intake_has_heirs(struct intake *intake)
{
    intake_notice_forks(intake);
    return intake->bequest.unsettled > 0;
}

bool intake_is_before(const struct intake *intake, uint64_t position)
{
    return intake->position < position || intake->awaits_inheritance;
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
    drop_log_before(bequest, bequest->mark_position);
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
    if (size != sizeof intake->claim || intake->position != 0)
        return "an inheritance that makes no sense";
    memcpy(&intake->claim, bytes, sizeof intake->claim);
    intake->awaits_inheritance = true;
    return NULL;
}

const struct record_inherit *intake_claim(const struct intake *intake)
{
    return intake->awaits_inheritance ? &intake->claim : NULL;
}

// The child goes on from its parent's slots. Their memory is not touched until they are used.
static void make_slots(struct intake *heir, const struct intake *parent)
{
    size_t most = parent ? parent->blocks.count + MOST_SKIPPED_SLOTS : MOST_UNCHECKED_SLOTS;
    size_t slots = heir->claim.slots < most ? heir->claim.slots : most;

    heir->awaits_inheritance = false;
    if (!heir->claim.parent || slots == 0)
        return;
    heir->blocks.items = memory_untouched(slots, sizeof *heir->blocks.items);
    heir->blocks.count = heir->blocks.capacity = slots;
}

static void settle(struct intake *parent)
{
    if (parent && intake_has_heirs(parent))
        limit_unsettled(parent, parent->bequest.unsettled - 1);
}

void intake_forgo(struct intake *heir, struct intake *parent)
{
    make_slots(heir, parent);
    heir->untouched_slots = heir->blocks.count;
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

static void copy_blocks(struct intake *heir, const struct intake *parent)
{
    const struct bequest *bequest = &parent->bequest;
    size_t count =
        heir->blocks.count < parent->blocks.count ? heir->blocks.count : parent->blocks.count;

    if (count)
        memcpy(heir->blocks.items, parent->blocks.items, count * sizeof *heir->blocks.items);
    for (size_t i = bequest->log.count;
         i-- > 0 && bequest->log.items[i].position >= heir->claim.position;)
        if (bequest->log.items[i].slot < count)
            heir->blocks.items[bequest->log.items[i].slot] = bequest->log.items[i].block;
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
    bool is_known = parent && heir->claim.position >= parent->bequest.log_start;

    make_slots(heir, parent);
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
