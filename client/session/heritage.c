#include "client/session/heritage.h"

#include "client/session/presence.h"
#include "client/session/shards.h"
#include "client/stream/chunks.h"

static bool can_inherit(void)
{
    bool is_usable = session.is_joined && !session.channel.is_broken;

    shards_for_each (shard, shards_open())
        is_usable &= shard->live.filter && !shard->live.table.is_moving;
    return is_usable;
}

static void make_claim(struct heritage *heritage, bool is_usable)
{
    struct record_inherit *record = &heritage->claim.record;
    size_t others = is_usable ? (size_t)(63 - __builtin_clzll(shards_open())) : 0;

    *record = (struct record_inherit){
        record_header_for(RECORD_INHERIT, sizeof *record + others * sizeof(uint64_t)), 0,
        is_usable ? session.config.seed : 0, MAIN_SHARD->writer.head};
    shards_for_each (shard, shards_open()) {
        if (shard != MAIN_SHARD)
            heritage->claim.positions[shard - shards - 1] = shard->writer.head;
        if (shard->live.table.taken > record->slots)
            record->slots = shard->live.table.taken;
    }
}

// Arrays that another thread was moving or closing are left where they are, and cost nothing until
// the parent changes its own.
static void settle_shards(bool is_usable)
{
    uint64_t kept = is_usable ? shards_open() : 0;

    for (struct shard *shard = shards; shard < shards + MOST_SHARDS; shard++) {
        if (!lock_peek(&shard->lock))
            continue;
        if (kept >> (shard - shards) & 1)
            live_set_repair(&shard->live);
        else
            shard->live = (struct live_set){0};
        shard->session = 0;
        shard->lock = (struct lock){0};
    }
    if (!is_usable)
        shards_close();
}

struct heritage heritage_take(void)
{
    static bool has_started;
    struct heritage heritage = {has_started, session.config.session_id};
    bool is_usable = can_inherit();

    if (!has_started) {
        has_started = true;
        return heritage;
    }
    make_claim(&heritage, is_usable);
    settle_shards(is_usable);

    // Anyone may take the name of a session's socket once it is free.
    if (channel_is_deserted())
        presence_follow(NULL);

    // After a fork that ran no handlers this is late, but in time if the parent has been quiet.
    if (is_usable && !session.is_fork_counted)
        channel_status()->forks++;
    channel_leave_parent(&session.channel);
    memset(&session, 0, sizeof session);
    return heritage;
}

// The parent had yet to send these, and the child will too.
static void count_deferred_frees(const struct live_set *live)
{
    for (uint32_t slot = live->first_deferred; slot != NO_SLOT;
         slot = live->table.entries[slot].next)
        channel_status()->losses[block_table_heap(&live->table, slot)].frees++;
}

bool heritage_open_live_set(const struct heritage *heritage)
{
    if (heritage && heritage->is_forked && channel_status()->takes_heirs) {
        __auto_type claim = heritage->claim;

        // It may be unable to map its shards' pool later, once it has limited itself.
        if (memcmp(&heritage->session_id, &session.config.session_id, sizeof(struct session_id)) !=
                0 ||
            (shards_open() != 1 && !chunks_open()))
            claim.record =
                (struct record_inherit){record_header_for(RECORD_INHERIT, sizeof claim.record)};
        if (channel_send(&session.channel, &claim.record.header) && claim.record.parent) {
            shards_for_each (shard, shards_open())
                count_deferred_frees(&shard->live);
            return true;
        }
    }
    shards_close();
    return live_set_open(&MAIN_SHARD->live, 0);
}
